//! What flows through a pipeline.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use super::json;
use super::reject::unreadable;
use super::scratch::Spooled;
use crate::error::{Error, Result};
use crate::store::Entry;

/// A longer value stays where it is until the sink streams it.
pub const MAX_LOADED_LEN: u64 = 4 << 20;
/// What an item weighs beside its bytes, so that a queue of empty ones is bounded too.
const RECORD_OVERHEAD: usize = 256;
const REJECTION_WEIGHT: usize = 512;

/// A key and a value, with what a store keeps beside them.
#[derive(Clone, Debug)]
pub struct Record {
    /// The key.
    pub key: Vec<u8>,
    /// The value.
    pub value: Value,
    /// The metadata to store with it.
    pub metadata: Vec<u8>,
    /// The write time to store, or `None` for the time of the write.
    pub time: Option<SystemTime>,
    pub(super) origin: Origin,
}

impl Record {
    /// A record without metadata.
    pub fn new(key: impl Into<Vec<u8>>, value: impl Into<Value>) -> Self {
        Self {
            key: key.into(),
            value: value.into(),
            metadata: Vec::new(),
            time: None,
            origin: Origin::Key,
        }
    }

    /// Checks that the value is one JSON document, and puts it on one line without white space.
    /// Numbers, escapes and the order of keys stay as written, and a long value is not loaded.
    ///
    /// # Errors
    /// [`Error::Rejected`], with the line and column, if it is not JSON in UTF-8.
    pub fn minify_json(mut self) -> Result<Self> {
        if !self.value.minified {
            match &mut self.value.content {
                Content::Bytes(bytes) => json::minify(bytes)?,
                _ => json::check_stream(self.value.reader()?)?,
            }
            self.value.minified = true;
        }
        Ok(self)
    }

    /// Brings a short value into memory.
    pub(super) fn load(&mut self) -> Result<()> {
        if let Content::Stored(entry) = &self.value.content {
            let stat = entry.stat()?;
            (self.metadata, self.time) = (stat.metadata, Some(stat.time));
        }
        if self.value.size_hint() <= MAX_LOADED_LEN {
            self.value = std::mem::replace(&mut self.value, Vec::new().into()).into_bytes()?.into();
        }
        Ok(())
    }

    pub(super) fn describe(&self) -> Origin {
        match self.origin.clone() {
            Origin::Key => Origin::Named(self.key.clone()),
            Origin::File { path, line, offset, key: None } if line.or(offset).is_some() => {
                Origin::File { path, line, offset, key: Some(self.key.clone()) }
            }
            known => known,
        }
    }
}

/// A value in memory, or a long one that is still in its file or store.
#[derive(Clone)]
pub struct Value {
    pub(super) content: Content,
    /// It is known to be JSON, and reads as one line.
    minified: bool,
}

#[derive(Clone)]
pub(super) enum Content {
    Bytes(Vec<u8>),
    File(Arc<Path>, u64),
    Stored(Box<Entry>),
    Spooled(Spooled),
}

impl Value {
    pub(super) fn new(content: Content) -> Self {
        Self { content, minified: false }
    }

    /// The rest of a value that is in memory or in a scratch file.
    #[cfg(feature = "warc")]
    pub(super) fn skip(mut self, len: u64) -> Self {
        match &mut self.content {
            Content::Bytes(bytes) => drop(bytes.drain(..len as usize)),
            Content::Spooled(value) => value.start += len,
            Content::File(..) | Content::Stored(_) => debug_assert_eq!(len, 0),
        }
        self
    }

    /// The length in bytes. For a value that is not in memory, it is the length at its source.
    pub fn size_hint(&self) -> u64 {
        match &self.content {
            Content::Bytes(bytes) => bytes.len() as u64,
            Content::File(_, len) => *len,
            Content::Stored(entry) => entry.value_len(),
            Content::Spooled(value) => value.len(),
        }
    }

    /// The bytes, if they are in memory, which those of up to 4 MiB are.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Content::Bytes(bytes) = &self.content { Some(bytes) } else { None }
    }

    /// The bytes, read into memory whatever their length.
    ///
    /// # Errors
    /// [`Error::Rejected`] if the file cannot be read, or the store's error.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match self.content {
            Content::Bytes(bytes) => Ok(bytes),
            Content::Stored(entry) if !self.minified => Ok(entry.into_pair()?.1),
            _ => {
                let mut bytes = Vec::with_capacity(self.size_hint().min(MAX_LOADED_LEN) as usize);
                self.reader()?.read_to_end(&mut bytes).map_err(unreadable)?;
                Ok(bytes)
            }
        }
    }

    /// The bytes as a stream, from their start.
    ///
    /// # Errors
    /// [`Error::Rejected`] if the file cannot be opened.
    pub fn reader(&self) -> Result<Box<dyn Read + Send + '_>> {
        let source: Box<dyn Read + Send> = match &self.content {
            Content::Bytes(bytes) => return Ok(Box::new(&bytes[..])),
            Content::File(path, _) => Box::new(File::open(path).map_err(unreadable)?),
            Content::Stored(entry) => Box::new(entry.clone().into_reader()),
            Content::Spooled(value) => Box::new(value.clone()),
        };
        Ok(if self.minified {
            Box::new(json::Minified::new(source).map_err(unreadable)?)
        } else {
            source
        })
    }
}

impl<T: Into<Vec<u8>>> From<T> for Value {
    fn from(bytes: T) -> Self {
        Self::new(Content::Bytes(bytes.into()))
    }
}

impl fmt::Debug for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Value").field("size_hint", &self.size_hint()).finish_non_exhaustive()
    }
}

/// Where a record came from.
#[derive(Clone, Debug)]
pub(super) enum Origin {
    /// Nothing is known but the record's own key.
    Key,
    Named(Vec<u8>),
    /// A file, or a record in one. Its key is there once that has been read.
    File {
        path: Arc<Path>,
        line: Option<u64>,
        offset: Option<u64>,
        key: Option<Vec<u8>>,
    },
}

impl Origin {
    pub fn file(path: &Path) -> Self {
        Self::File { path: path.into(), line: None, offset: None, key: None }
    }

    pub fn reject(self, reason: String) -> Rejection {
        let bare = Rejection { path: None, line: None, offset: None, key: None, reason };
        match self {
            Self::Key => bare,
            Self::Named(key) => Rejection { key: Some(key), ..bare },
            Self::File { path, line, offset, key } => {
                Rejection { path: Some(path.to_path_buf()), line, offset, key, ..bare }
            }
        }
    }
}

/// An input that was left out, and why.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rejection {
    /// The file that it came from, if any.
    pub path: Option<PathBuf>,
    /// Its line there, counting from 1, if the file is JSON.
    pub line: Option<u64>,
    /// The number of bytes before it, for a WARC record or one of several on a line.
    pub offset: Option<u64>,
    /// Its key, unless it is a whole file or a line from which none could be read.
    pub key: Option<Vec<u8>>,
    /// The cause.
    pub reason: String,
}

impl fmt::Display for Rejection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, _) => {}
        }
        if let Some(offset) = self.offset {
            write!(f, "byte {offset}: ")?;
        }
        if let Some(key) = &self.key {
            write!(f, "key {:?}: ", String::from_utf8_lossy(&key[..key.len().min(2000)]))?;
        }
        f.write_str(&self.reason)
    }
}

/// A record at some stage, or what became of it.
pub(super) enum Item {
    Record(Record),
    /// A record whose key is still to be found in this field of its JSON.
    Line(Record, Arc<str>),
    /// A record whose key the store had before the run, with a hash of its value if that is needed.
    Existing(Record, Option<u64>),
    /// A record whose value is still the block of a WARC record.
    #[cfg(feature = "warc")]
    Capture(Record, Box<super::warc::Capture>),
    #[cfg(feature = "warc")]
    Revisit(Box<(super::warc::Revisit, super::warc::Retry)>),
    Skipped,
    /// An input of this kind, which holds no records.
    LeftOut(&'static str),
    Rejected(Rejection),
    Failed(Error),
}

impl Item {
    /// An error about one input lets the rest go on. Any other ends the run.
    pub fn from_error(origin: Origin, error: Error) -> Self {
        match error {
            Error::Rejected(_) | Error::Corrupt { .. } | Error::TooLarge { .. } => {
                Self::Rejected(origin.reject(error.to_string()))
            }
            fatal => Self::Failed(fatal),
        }
    }

    /// The memory or scratch space that this takes once it is loaded.
    pub fn weight(&self) -> usize {
        let (record, growth) = match self {
            Self::Record(record) | Self::Line(record, _) | Self::Existing(record, _) => (record, 0),
            #[cfg(feature = "warc")]
            Self::Capture(record, _) => {
                (record, super::warc::Capture::weight(&record.value) + 1024)
            }
            _ => return REJECTION_WEIGHT,
        };
        let len = record.value.size_hint();
        let held = match &record.value.content {
            // Trimming and minifying shorten a value without freeing its memory.
            Content::Bytes(bytes) => bytes.capacity(),
            Content::File(..) | Content::Stored(_) if len > MAX_LOADED_LEN => 0,
            // Anything this long fills a queue, and the cap keeps the sum from overflowing.
            _ => len.min(1 << 30) as usize,
        };
        RECORD_OVERHEAD + record.key.len() + record.metadata.len() + held + growth
    }
}
