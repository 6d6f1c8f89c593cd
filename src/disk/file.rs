//! An open file, whose errors name the operation and the path.

use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::map::Map;
use super::memory::Excerpts;
use super::remote::Stream;
use super::seam::{FileStatus, RawFile};
use crate::error::{Error, Result};

const COPY_STEP: u64 = 1 << 20;

/// How a read gets its bytes from object storage. On a disk all are the same.
pub enum Way<'a> {
    /// One request for just those.
    Direct,
    /// Those around them are fetched too, and kept.
    WithNeighbours,
    Ahead(&'a mut Stream),
}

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

    pub fn from_excerpts(path: PathBuf, excerpts: Excerpts) -> Self {
        Self { raw: Box::new(excerpts), path }
    }

    pub fn is_remote(&self) -> bool {
        self.raw.as_remote().is_some()
    }

    /// What reads ahead up to `end`, where the system does not.
    pub fn stream(&self, end: u64) -> Option<Stream> {
        self.raw.as_remote().map(|remote| Stream::new(remote, end))
    }

    pub fn status(&self) -> Result<FileStatus> {
        self.raw.status().map_err(|cause| Error::io("examine", &self.path, cause))
    }

    pub fn len(&self) -> Result<u64> {
        Ok(self.status()?.len)
    }

    /// Reads `len` bytes, or fewer where the file ends.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        self.read_by(Way::Direct, offset, len)
    }

    pub fn read_by(&self, way: Way<'_>, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut buffer = vec![0; len];
        let filled = self.fill(way, offset, &mut buffer)?;
        buffer.truncate(filled);
        Ok(buffer)
    }

    /// Fills `buffer` as far as the file allows, and returns how far that is.
    pub fn fill(&self, mut way: Way<'_>, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            let (rest, at) = (&mut buffer[filled..], offset + filled as u64);
            let outcome = match (&mut way, self.raw.as_remote()) {
                (Way::Ahead(stream), _) => stream.read_at(rest, at),
                (Way::WithNeighbours, Some(remote)) => remote.read_with_neighbours(rest, at),
                _ => self.raw.read_at(rest, at),
            };
            match outcome {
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
            let filled = source.fill(Way::Direct, range.start + offset, piece)?;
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
