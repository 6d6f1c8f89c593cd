//! A record, and its value wherever that lies.

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use super::json;
use super::json_quirks::Quirks;
use super::reject::{Origin, unreadable};
use super::scratch::Spooled;
use crate::error::Result;
use crate::store::Entry;

/// A longer value stays where it is until the sink streams it.
pub const MAX_LOADED_LEN: u64 = 4 << 20;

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
    /// What a worker has made of it for the sink. The value is then gone.
    pub(super) rendered: Option<Box<Rendered>>,
    /// Why other tools will misread it in the sink's format.
    pub(super) caution: Option<&'static str>,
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
            rendered: None,
            caution: None,
        }
    }

    /// Checks that the value is one JSON document, and puts it on one line without white space.
    /// Numbers, escapes and the order of keys stay as written, and a long value is not loaded.
    ///
    /// # Errors
    /// [`Error::Rejected`](crate::Error::Rejected), with the line and column, if it is not JSON in UTF-8.
    pub fn minify_json(mut self) -> Result<Self> {
        self.value.minify_once().map(|()| self)
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new([], []))
    }

    /// Brings a short value into memory, unless its source has found no room for it there.
    pub(super) fn load(&mut self) -> Result<()> {
        if let Content::Stored(entry) = &self.value.content {
            let stat = entry.stat()?;
            (self.metadata, self.time) = (stat.metadata, Some(stat.time));
        }
        let is_spooled = matches!(self.value.content, Content::Spooled(_));
        if self.value.size_hint() <= MAX_LOADED_LEN && !is_spooled {
            self.value = self.value.take().into_bytes()?.into();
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

/// A record in an [`OutputFormat`](super::OutputFormat).
#[derive(Clone, Debug)]
pub(super) struct Rendered {
    pub bytes: Vec<u8>,
    pub value_len: u64,
}

/// A value in memory, or a long one that is still in its file or store.
#[derive(Clone)]
pub struct Value {
    pub(super) content: Content,
    /// It is known to be JSON, and reads as one line of this length.
    minified_len: Option<u64>,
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
        Self { content, minified_len: None }
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Vec::new().into())
    }

    pub(super) fn minify_once(&mut self) -> Result<()> {
        if self.minified_len.is_none() { self.minify(None) } else { Ok(()) }
    }

    pub(super) fn minify(&mut self, quirks: Option<&mut Quirks>) -> Result<()> {
        self.minified_len = Some(match &mut self.content {
            Content::Bytes(bytes) => json::minify(bytes, quirks).map(|()| bytes.len() as u64)?,
            _ => {
                json::check_stream(self.reader()?)?;
                let minified = json::Minified::new(self.reader()?, quirks);
                minified
                    .and_then(|mut it| io::copy(&mut it, &mut io::sink()))
                    .map_err(unreadable)?
            }
        });
        Ok(())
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

    /// The length in bytes, after any minifying. A file that has not been read may change meanwhile.
    pub fn size_hint(&self) -> u64 {
        self.minified_len.unwrap_or_else(|| match &self.content {
            Content::Bytes(bytes) => bytes.len() as u64,
            Content::File(_, len) => *len,
            Content::Stored(entry) => entry.value_len(),
            Content::Spooled(value) => value.len(),
        })
    }

    /// The bytes, if they are in memory, which those of up to 4 MiB are, but for a WARC body of over
    /// 256 KiB that was sent in a 32nd of its length.
    pub fn as_bytes(&self) -> Option<&[u8]> {
        if let Content::Bytes(bytes) = &self.content { Some(bytes) } else { None }
    }

    /// The bytes, read into memory whatever their length.
    ///
    /// # Errors
    /// [`Error::Rejected`](crate::Error::Rejected) if the file cannot be read, or the store's error.
    pub fn into_bytes(self) -> Result<Vec<u8>> {
        match self.content {
            Content::Bytes(bytes) => Ok(bytes),
            Content::Stored(entry) if self.minified_len.is_none() => Ok(entry.into_pair()?.1),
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
    /// [`Error::Rejected`](crate::Error::Rejected) if the file cannot be opened.
    pub fn reader(&self) -> Result<Box<dyn Read + Send + '_>> {
        let source: Box<dyn Read + Send> = match &self.content {
            Content::Bytes(bytes) => return Ok(Box::new(&bytes[..])),
            Content::File(path, _) => Box::new(File::open(path).map_err(unreadable)?),
            Content::Stored(entry) => Box::new(entry.clone().into_reader()),
            Content::Spooled(value) => Box::new(value.clone()),
        };
        Ok(if self.minified_len.is_some() {
            Box::new(json::Minified::new(source, None).map_err(unreadable)?)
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
