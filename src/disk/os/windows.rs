//! Files on Windows. An open lock file can be neither removed nor moved there, so paths will do,
//! and new files inherit their folder's permissions.

use std::fs::{self, File};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::disk::new_id;
use crate::disk::seam::{Access, FileStatus, FileSystem, Lock, Permissions, RawFile, Space};
use crate::format::names;

/// `FILE_FLAG_BACKUP_SEMANTICS`, without which a folder cannot be opened.
const OPEN_FOLDER: u32 = 0x0200_0000;
/// `FILE_SHARE_READ | FILE_SHARE_WRITE`: no one may delete or rename the file meanwhile.
const SHARE_ALL_BUT_DELETE: u32 = 3;

#[derive(Default)]
pub struct Os {}

impl FileSystem for Os {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let mut options = File::options();
        match access {
            Access::Read => options.read(true),
            Access::Write => options.read(true).write(true),
            Access::Create(_) => options.read(true).write(true).create_new(true),
            Access::Folder => options.read(true).custom_flags(OPEN_FOLDER),
        };
        if path.ends_with(names::LOCK) {
            options.share_mode(SHARE_ALL_BUT_DELETE);
        }
        Ok(Box::new(retry(|| options.open(path))?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        retry(|| fs::rename(from, to))
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        // A mapped file may lose only its name. Under that of a draft, a later open sweeps it up.
        fs::remove_file(path).or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Err(cause),
            _ => self.rename(path, &path.with_file_name(names::draft(new_id()))),
        })
    }

    fn create_folder(&self, path: &Path, _: Permissions) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        fs::metadata(path).map(|file| FileStatus::of_len(file.len()))
    }

    fn hold(&self, _: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)> {
        Ok((Arc::new(Self {}), Box::new(())))
    }
}

/// Virus scanners hold files for a moment, and one that is being deleted cannot be opened.
fn retry<T>(call: impl Fn() -> io::Result<T>) -> io::Result<T> {
    /// `ERROR_ACCESS_DENIED`, `ERROR_SHARING_VIOLATION` and `ERROR_DELETE_PENDING`.
    const PASSING: [Option<i32>; 3] = [Some(5), Some(32), Some(303)];
    for step in 0..8 {
        match call() {
            Err(cause) if PASSING.contains(&cause.raw_os_error()) => {
                std::thread::sleep(Duration::from_millis(1 << step))
            }
            outcome => return outcome,
        }
    }
    call()
}

pub fn status(file: &File) -> io::Result<FileStatus> {
    let facts = winapi_util::file::information(file)?;
    let inode = (facts.volume_serial_number(), facts.file_index());
    Ok(FileStatus {
        links: facts.number_of_links(),
        inode,
        ..FileStatus::of_len(facts.file_size())
    })
}

pub fn space(_: &File) -> Option<Space> {
    None
}
