//! Files on Windows. An open lock file can be neither removed nor moved there, so paths will do,
//! and new files inherit their folder's permissions.

use std::fs::{self, File, Metadata};
use std::io;
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::Arc;

use crate::disk::seam::{Access, FileStatus, FileSystem, Lock, Permissions, RawFile, Space};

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
        if path.ends_with(crate::format::names::LOCK) {
            options.share_mode(SHARE_ALL_BUT_DELETE);
        }
        Ok(Box::new(options.open(path)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        fs::hard_link(from, to)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        fs::remove_file(path)
    }

    fn create_folder(&self, path: &Path, _: Permissions) -> io::Result<()> {
        fs::create_dir(path)
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        fs::read_dir(folder)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into())).collect()
    }

    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        fs::metadata(path).map(convert)
    }

    fn hold(&self, _: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)> {
        Ok((Arc::new(Self {}), Box::new(())))
    }
}

fn convert(file: Metadata) -> FileStatus {
    let inode = (0, file.creation_time());
    FileStatus { len: file.len(), links: 1, inode, owner: (0, 0), mode: 0o777 }
}

pub fn status(file: &File) -> io::Result<FileStatus> {
    file.metadata().map(convert)
}

pub fn space(_: &File) -> Option<Space> {
    None
}
