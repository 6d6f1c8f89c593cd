//! The real file system.

#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

use std::fs::File;
use std::io;

#[cfg(unix)]
use unix as system;
#[cfg(windows)]
use windows as system;

pub use system::Os;

use super::map::Map;
use super::process::Locked;
use super::seam::{FileStatus, Lock, RawFile, Space};

impl RawFile for File {
    fn status(&self) -> io::Result<FileStatus> {
        system::status(self)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::read_at(self, buffer, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_read(self, buffer, offset);
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        #[cfg(unix)]
        return std::os::unix::fs::FileExt::write_at(self, bytes, offset);
        #[cfg(windows)]
        return std::os::windows::fs::FileExt::seek_write(self, bytes, offset);
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.set_len(len)
    }

    fn sync(&self) -> io::Result<()> {
        // Windows has no way to sync a folder.
        if cfg!(windows) && self.metadata()?.is_dir() { Ok(()) } else { self.sync_data() }
    }

    fn map(&self, len: u64) -> Option<Map> {
        Map::new(self, len)
    }

    fn lock(&self) -> io::Result<Lock> {
        Ok(Box::new(Locked::new(self.try_clone()?)?))
    }

    fn space(&self) -> Option<Space> {
        system::space(self)
    }
}
