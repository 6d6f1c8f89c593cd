//! Room on the disk for what does not fit in memory.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use tempfile::SpooledTempFile;

use crate::error::Error;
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

    pub fn error(&self, cause: io::Error) -> Error {
        Error::io("use a scratch file in", &self.0, cause)
    }
}

/// A value in a scratch file. Each clone reads from a position of its own.
#[derive(Clone)]
pub struct Spooled {
    file: Arc<Mutex<File>>,
    len: u64,
    position: u64,
}

impl Spooled {
    pub fn new(file: File, len: u64) -> Self {
        Self { file: Arc::new(Mutex::new(file)), len, position: 0 }
    }

    pub fn len(&self) -> u64 {
        self.len
    }
}

impl Read for Spooled {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = lock(&self.file);
        file.seek(SeekFrom::Start(self.position))?;
        file.read(buffer).inspect(|count| self.position += *count as u64)
    }
}
