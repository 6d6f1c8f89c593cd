//! The crate's one error type.

use std::any::Any;
use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

/// The result of every fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. A missing key is not an error: it is `Ok(None)`.
///
/// A message includes its cause, so the cause is a field rather than the error's `source`.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The operating system refused a file operation.
    #[error("cannot {operation} {}: {cause}", path.display())]
    #[non_exhaustive]
    Io {
        /// What was attempted, such as `"write"`.
        operation: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The operating system's answer.
        cause: io::Error,
    },
    /// A file of the store is damaged, missing or from another store.
    #[error("{} is damaged at byte {offset}: {reason} (`repair` saves what is intact; give it a backup if there is one)", path.display())]
    #[non_exhaustive]
    Corrupt {
        /// The file.
        path: PathBuf,
        /// Where the damaged block starts.
        offset: u64,
        /// The check that failed.
        reason: &'static str,
    },
    /// Another handle, in this process or another, has the store open for writing.
    #[error("{} is locked by another writer; only reading works beside one", path.display())]
    #[non_exhaustive]
    Locked {
        /// The store's folder.
        path: PathBuf,
    },
    /// The path holds no store, and none can be created there.
    #[error("{} is not a gzstore: {reason}", path.display())]
    #[non_exhaustive]
    NotAStore {
        /// The folder.
        path: PathBuf,
        /// What was found instead.
        reason: &'static str,
    },
    /// What is in object storage is not one whole, closed store.
    #[error("{} {reason}; close the store and upload all of it", path.display())]
    #[non_exhaustive]
    Incomplete {
        /// The object that shows it.
        path: PathBuf,
        /// What is wrong with that.
        reason: &'static str,
    },
    /// A newer release of gzstore wrote the file.
    #[error("{} needs a newer gzstore: it has format version {version}, feature flags {features:#x}", path.display())]
    #[non_exhaustive]
    NewerFormat {
        /// The file.
        path: PathBuf,
        /// Its format version.
        version: u32,
        /// The features that a reader must support.
        features: u32,
    },
    /// A key, value or metadata is past its limit. Nothing was stored.
    #[error("the {what} has {len} bytes; the limit is {limit}")]
    #[non_exhaustive]
    TooLarge {
        /// Such as `"key"`, `"value"` or `"metadata"`.
        what: &'static str,
        /// Its length in bytes.
        len: u64,
        /// The most bytes allowed.
        limit: u64,
    },
    /// An option or argument has a value that cannot be used.
    #[error("{0}")]
    InvalidArgument(String),
    /// The codec is neither compiled in nor registered.
    #[error("the codec {name:?} is not available: {remedy}")]
    #[non_exhaustive]
    UnknownCodec {
        /// The name that was asked for.
        name: String,
        /// The cargo feature to enable, or the codecs that exist.
        remedy: String,
    },
    /// A codec failed to compress or to set itself up.
    #[error("the codec {name:?} failed: {cause}")]
    #[non_exhaustive]
    Codec {
        /// The codec's name.
        name: String,
        /// The codec's error.
        cause: io::Error,
    },
    /// The reader that was to supply a value failed. Nothing was stored.
    #[error("cannot read the value to store: {0}")]
    Input(io::Error),
    /// A key is not as a [`Batch`](crate::Batch) expects. Nothing was changed.
    #[error("the key {:?} in {} is not as the batch expects", String::from_utf8_lossy(key), path.display())]
    #[non_exhaustive]
    Conflict {
        /// The store's folder.
        path: PathBuf,
        /// The first such key.
        key: Vec<u8>,
    },
    /// Another handle has closed the store.
    #[error("{} has been closed", path.display())]
    #[non_exhaustive]
    Closed {
        /// The store's folder.
        path: PathBuf,
    },
    /// A read-only handle was asked to write.
    #[error("{} is open read-only", path.display())]
    #[non_exhaustive]
    ReadOnly {
        /// The store's folder.
        path: PathBuf,
    },
    /// A writer was used in a child of the process that opened it. Nothing was changed.
    #[error("{} was opened for writing before a fork, so only the parent process can write", path.display())]
    #[non_exhaustive]
    Forked {
        /// The store's folder.
        path: PathBuf,
    },
    /// A sync or the naming of a segment failed, or a worker panicked. Reads go on; writes need a reopen.
    #[error("{} takes no writes until it is reopened, after: {cause}", path.display())]
    #[non_exhaustive]
    Poisoned {
        /// The store's folder.
        path: PathBuf,
        /// The earlier error's message.
        cause: String,
    },
    /// A file that this snapshot or iterator needs was compacted away: before the snapshot or part was
    /// opened from its bytes, or while the process had run out of memory maps.
    #[error("{} was compacted away by the writer; refresh and read again", path.display())]
    #[non_exhaustive]
    Stale {
        /// The segment.
        path: PathBuf,
    },
    /// The value has no location yet, because the writer has not moved it into a segment.
    #[error("the value is still in {}; it gets a location when the writer flushes", path.display())]
    #[non_exhaustive]
    NotFlushed {
        /// The journal.
        path: PathBuf,
    },
    /// The value does not fit in memory.
    #[error("cannot allocate {len} bytes for a value in {}; stream it with `reader`", path.display())]
    #[non_exhaustive]
    OutOfMemory {
        /// The file that holds the value.
        path: PathBuf,
        /// The value's length in bytes.
        len: u64,
    },
    /// [`Progress::cancel`](crate::Progress::cancel) stopped the operation.
    #[error("cancelled")]
    Cancelled,
    /// A pipeline's transform or sink turns down one record, for this reason. The rest go on.
    #[error("{0}")]
    Rejected(String),
    /// An error of your own, from a pipeline's source, transform or sink. `?` makes one of an
    /// [`io::Error`].
    #[error(transparent)]
    External(Box<dyn std::error::Error + Send + Sync>),
    /// A codec, a transform or a background thread panicked.
    #[error("a worker panicked: {0}")]
    Panic(String),
}

impl Error {
    pub(crate) fn io(operation: &'static str, path: &Path, cause: io::Error) -> Self {
        Self::Io { operation, path: path.into(), cause }
    }

    pub(crate) fn corrupt(path: &Path, offset: u64, reason: &'static str) -> Self {
        Self::Corrupt { path: path.into(), offset, reason }
    }

    pub(crate) fn is_corrupt(&self) -> bool {
        matches!(self, Self::Corrupt { .. })
    }

    pub(crate) fn is_io(&self, kind: io::ErrorKind) -> bool {
        matches!(self, Self::Io { cause, .. } if cause.kind() == kind)
    }

    pub(crate) fn is_not_found(&self) -> bool {
        self.is_io(io::ErrorKind::NotFound)
    }

    /// The same error again, for one failure that several calls must report.
    pub(crate) fn duplicate(&self) -> Self {
        match self {
            Self::Io { operation, path, cause } => {
                let by_number = cause.raw_os_error().map(io::Error::from_raw_os_error);
                let by_text = || io::Error::new(cause.kind(), cause.to_string());
                Self::io(operation, path, by_number.unwrap_or_else(by_text))
            }
            Self::Corrupt { path, offset, reason } => Self::corrupt(path, *offset, reason),
            Self::NotAStore { path, reason } => Self::NotAStore { path: path.clone(), reason },
            Self::Closed { path } => Self::Closed { path: path.clone() },
            Self::Stale { path } => Self::Stale { path: path.clone() },
            Self::UnknownCodec { name, remedy } => {
                Self::UnknownCodec { name: name.clone(), remedy: remedy.clone() }
            }
            &Self::NewerFormat { ref path, version, features } => {
                Self::NewerFormat { path: path.clone(), version, features }
            }
            &Self::TooLarge { what, len, limit } => Self::TooLarge { what, len, limit },
            other => Self::External(other.to_string().into()),
        }
    }

    pub(crate) fn is_failed_sync(&self) -> bool {
        matches!(self, Self::Io { operation: "sync", .. })
    }

    fn from_panic(payload: &(dyn Any + Send)) -> Self {
        let literal = payload.downcast_ref::<&str>().copied();
        let message = literal.or(payload.downcast_ref::<String>().map(String::as_str));
        Self::Panic(message.unwrap_or("no message").into())
    }
}

impl From<io::Error> for Error {
    /// Gives back an error of this crate that has passed through a reader or a writer.
    fn from(error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::External(Box::new(error)))
    }
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        let kind = match &error {
            Error::External(cause) => cause.downcast_ref().map_or(io::ErrorKind::Other, Self::kind),
            Error::Io { cause, .. } | Error::Input(cause) => cause.kind(),
            Error::Corrupt { .. } => io::ErrorKind::InvalidData,
            Error::OutOfMemory { .. } => io::ErrorKind::OutOfMemory,
            _ => io::ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// Runs `work`, turning a panic into an error.
pub(crate) fn catch_panic<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(Error::from_panic(&*panic)))
}

/// Separates the errors that a caller can work around from those that it must pass on.
pub(crate) trait ResultExt<T> {
    /// `None` if the file does not exist.
    fn none_if_missing(self) -> Result<Option<T>>;
    /// `None` if the file does not exist or is damaged.
    fn none_if_damaged(self) -> Result<Option<T>>;
}

impl<T> ResultExt<T> for Result<T> {
    fn none_if_missing(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_not_found() => Ok(None),
            other => other.map(Some),
        }
    }

    fn none_if_damaged(self) -> Result<Option<T>> {
        match self {
            Err(error) if error.is_corrupt() => Ok(None),
            other => other.none_if_missing(),
        }
    }
}
