//! An open file, whose errors name the operation and the path.

use std::io::{self, Read};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::map::Map;
use super::seam::{FileStatus, Lock, RawFile, Space};
use crate::error::{Error, Result};

const COPY_STEP: u64 = 1 << 20;

/// It has no position, so threads share it.
pub struct File {
    pub(super) raw: Box<dyn RawFile>,
    pub path: PathBuf,
}

impl File {
    /// A file that has lost its name, and of which only a map is left.
    pub fn from_map(path: PathBuf, map: Arc<Map>) -> Self {
        Self { raw: Box::new(map), path }
    }

    pub fn status(&self) -> Result<FileStatus> {
        self.raw.status().map_err(|cause| Error::io("examine", &self.path, cause))
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.status()?.len)
    }

    /// Reads `len` bytes, or fewer where the file ends.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut buffer = vec![0; len];
        let filled = self.fill(offset, &mut buffer)?;
        buffer.truncate(filled);
        Ok(buffer)
    }

    /// Fills `buffer` as far as the file allows, and returns how far that is.
    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.raw.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("read", &self.path, cause)),
            }
        }
        Ok(filled)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match self.raw.write_at(&bytes[written..], offset + written as u64) {
                Ok(0) => {
                    return Err(Error::io("write", &self.path, io::ErrorKind::WriteZero.into()));
                }
                Ok(count) => written += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("write", &self.path, cause)),
            }
        }
        Ok(())
    }

    /// Starts this file with a range of `source`. `copied` is told the length of each piece.
    pub fn copy_from(
        &self,
        source: &File,
        range: Range<u64>,
        copied: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        self.copy_at(0, source, range, copied)
    }

    /// The same from `start` in this file on.
    pub fn copy_at(
        &self,
        start: u64,
        source: &File,
        range: Range<u64>,
        mut copied: impl FnMut(u64) -> Result<()>,
    ) -> Result<()> {
        let len = range.end.saturating_sub(range.start);
        let mut buffer = vec![0; COPY_STEP.min(len) as usize];
        for offset in (0..len).step_by(COPY_STEP as usize) {
            let piece = &mut buffer[..COPY_STEP.min(len - offset) as usize];
            let filled = source.fill(range.start + offset, piece)?;
            if filled < piece.len() {
                let end = range.start + offset + filled as u64;
                return Err(Error::corrupt(&source.path, end, "the file is cut short"));
            }
            self.write(start + offset, piece)?;
            copied(filled as u64)?;
        }
        Ok(())
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.raw.truncate(len).map_err(|cause| Error::io("truncate", &self.path, cause))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.raw.sync().map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Maps up to `len` bytes that will never change. `None` means that they must be read instead.
    pub fn map(&self, len: u64) -> Option<Map> {
        self.raw.map(len)
    }
}

impl RawFile for Arc<Map> {
    fn status(&self) -> io::Result<FileStatus> {
        Ok(FileStatus { len: self.len() as u64, mode: 0o777, ..FileStatus::default() })
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let start = offset.min(self.len() as u64) as usize;
        self.prefetch(start..start + buffer.len());
        (&self[start..]).read(buffer)
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn truncate(&self, _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn sync(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn map(&self, _: u64) -> Option<Map> {
        None
    }

    fn lock(&self) -> io::Result<Lock> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn space(&self) -> Option<Space> {
        None
    }
}
