//! Files on Unix, where a writer reaches them through its open folder and not by their paths.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{self, AtFlags, CWD, Dir, OFlags};

use crate::disk::seam::{Access, FileStatus, FileSystem, Lock, Mode, Permissions, RawFile, Space};

#[derive(Default)]
pub struct Os {
    held: Option<(PathBuf, File)>,
}

impl Os {
    fn resolve<'a>(&'a self, path: &'a Path) -> (BorrowedFd<'a>, &'a Path) {
        if let Some((root, folder)) = &self.held
            && let Ok(below) = path.strip_prefix(root)
        {
            return (folder.as_fd(), if below == Path::new("") { Path::new(".") } else { below });
        }
        (CWD, path)
    }

    fn open_file(&self, path: &Path, access: Access) -> io::Result<File> {
        let (flags, permissions) = match access {
            Access::Read => (OFlags::RDONLY, None),
            Access::Write => (OFlags::RDWR, None),
            Access::Create(new) => (OFlags::RDWR | OFlags::CREATE | OFlags::EXCL, Some(new)),
            Access::Folder => (OFlags::RDONLY | OFlags::DIRECTORY, None),
        };
        let (base, path) = self.resolve(path);
        let mode = permissions.map_or(fs::Mode::empty(), raw_mode);
        let file = File::from(fs::openat(base, path, flags | OFlags::CLOEXEC, mode)?);
        if let Some(permissions) = permissions {
            hand_over(&file, permissions);
        }
        Ok(file)
    }
}

fn raw_mode(permissions: Permissions) -> fs::Mode {
    let (Mode::Exactly(bits) | Mode::AtMost(bits)) = permissions.mode;
    fs::Mode::from_bits_truncate(bits as _)
}

/// Only root may give a file away, and some file systems have no modes, so failures are expected.
/// The file is then no more open than was asked.
fn hand_over(file: &File, permissions: Permissions) {
    if let Some((user, group)) = permissions.owner
        && std::os::unix::fs::fchown(file, Some(user), Some(group)).is_err()
    {
        let _ = std::os::unix::fs::fchown(file, None, Some(group));
    }
    if let Mode::Exactly(_) = permissions.mode {
        let _ = fs::fchmod(file, raw_mode(permissions));
    }
}

impl FileSystem for Os {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        Ok(Box::new(self.open_file(path, access)?))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_base, from), (to_base, to)) = (self.resolve(from), self.resolve(to));
        Ok(fs::renameat(from_base, from, to_base, to)?)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let ((from_base, from), (to_base, to)) = (self.resolve(from), self.resolve(to));
        Ok(fs::linkat(from_base, from, to_base, to, AtFlags::empty())?)
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        let (base, path) = self.resolve(path);
        Ok(fs::unlinkat(base, path, AtFlags::empty())?)
    }

    fn create_folder(&self, path: &Path, permissions: Permissions) -> io::Result<()> {
        let (base, below) = self.resolve(path);
        fs::mkdirat(base, below, raw_mode(permissions))?;
        hand_over(&self.open_file(path, Access::Folder)?, permissions);
        Ok(())
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let mut names = Vec::new();
        for entry in Dir::new(self.open_file(folder, Access::Folder)?)? {
            names.push(entry?.file_name().to_string_lossy().into_owned());
        }
        names.retain(|name| name != "." && name != "..");
        Ok(names)
    }

    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        let (base, path) = self.resolve(path);
        Ok(convert(fs::statat(base, path, AtFlags::empty())?))
    }

    fn hold(&self, folder: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)> {
        let file = self.open_file(folder, Access::Folder)?;
        // Not through `file`, which a forked child keeps.
        let own = fs::openat(&file, ".", OFlags::RDONLY | OFlags::CLOEXEC, fs::Mode::empty())?;
        let lock = RawFile::lock(&File::from(own))?;
        Ok((Arc::new(Self { held: Some((folder.into(), file)) }), lock))
    }
}

// The fields' types differ between systems.
#[allow(clippy::unnecessary_cast)]
fn convert(stat: fs::Stat) -> FileStatus {
    FileStatus {
        len: stat.st_size as u64,
        links: stat.st_nlink as u64,
        inode: (stat.st_dev as u64, stat.st_ino as u64),
        owner: (stat.st_uid, stat.st_gid),
        mode: stat.st_mode as u32,
    }
}

pub fn status(file: &File) -> io::Result<FileStatus> {
    Ok(convert(fs::fstat(file)?))
}

pub fn space(file: &File) -> Option<Space> {
    let stat = fs::fstatvfs(file).ok().filter(|stat| stat.f_blocks > 0)?;
    let bytes = |blocks: u64| blocks.saturating_mul(stat.f_frsize);
    Some(Space { available: bytes(stat.f_bavail), total: bytes(stat.f_blocks) })
}
