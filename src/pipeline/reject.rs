//! Turning down one input, and letting the rest go on.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::error::Error;

pub fn rejected(reason: impl Into<String>) -> Error {
    Error::Rejected(reason.into())
}

pub fn unreadable(cause: impl Display) -> Error {
    rejected(format!("cannot be read: {cause}"))
}

/// For a failed copy of a value: a damaged value is rejected, and any other cause is `fatal`.
pub fn rejected_if_damaged(cause: io::Error, fatal: impl FnOnce(io::Error) -> Error) -> Error {
    if cause.kind() == io::ErrorKind::InvalidData {
        rejected(cause.to_string())
    } else {
        fatal(cause)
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

/// An input that was left out, or a record that other tools will misread, and why.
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
