//! Room on the disk for what does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use super::record::{Content, Value};
use crate::error::{Error, Result};
use crate::threads::lock;

/// A folder in which to make files that have no name, so that not even a kill leaves one behind.
#[derive(Clone)]
pub struct Scratch(Arc<Path>);

impl Scratch {
    pub fn new(folder: PathBuf) -> Self {
        Self(folder.into())
    }

    pub fn file(&self) -> io::Result<File> {
        tempfile::tempfile_in(&self.0)
    }

    /// A file that stays in memory until it is longer than `memory_len`.
    pub fn buffer(&self, memory_len: usize) -> SpooledTempFile {
        SpooledTempFile::new_in(memory_len, &self.0)
    }

    /// All that `input` yields, in memory if it has at most `memory_len` bytes. The inner error is the
    /// input's.
    pub fn collect(&self, input: &mut dyn Read, memory_len: u64) -> Result<io::Result<Value>> {
        let (mut bytes, mut spool, mut len) = (Vec::new(), None, 0);
        loop {
            let count = match input.take(memory_len + 1).read_to_end(&mut bytes) {
                Ok(count) => count as u64,
                Err(cause) => return Ok(Err(cause)),
            };
            if spool.is_none() && count <= memory_len {
                return Ok(Ok(bytes.into()));
            }
            let mut file =
                spool.take().map_or_else(|| self.file(), Ok).map_err(|it| self.error(it))?;
            file.write_all(&bytes).map_err(|cause| self.error(cause))?;
            len += count;
            if count <= memory_len {
                return Ok(Ok(Value::new(Content::Spooled(Spooled::new(file, len)))));
            }
            spool = Some(file);
            bytes.clear();
        }
    }

    pub fn error(&self, cause: io::Error) -> Error {
        Error::io("use a scratch file in", &self.0, cause)
    }
}

/// A value in a scratch file. Each clone reads from a position of its own.
#[derive(Clone)]
pub struct Spooled {
    file: Arc<Mutex<File>>,
    /// The part of the file that is left.
    pub start: u64,
    end: u64,
}

impl Spooled {
    pub fn new(file: File, len: u64) -> Self {
        Self { file: Arc::new(Mutex::new(file)), start: 0, end: len }
    }

    pub fn len(&self) -> u64 {
        self.end - self.start
    }
}

impl Read for Spooled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.start))?;
        file.read(buffer).inspect(|count| self.start += *count as u64)
    }
}
