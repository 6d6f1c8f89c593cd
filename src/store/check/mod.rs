//! Finding damage, and salvaging what it left.

mod inspect;
mod repair;
mod verify;

use std::fmt;
use std::ops::Range;
use std::path::{Path, PathBuf};

pub use repair::{RepairReport, repair};
pub use verify::{VerifyReport, verify};

use crate::error::{Error, Result};

/// A damaged range of a file. It displays as one line, and one more for each key.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Damage {
    /// The file.
    pub path: PathBuf,
    /// The damaged bytes. Empty if only the start is known, or the file is missing.
    pub bytes: Range<u64>,
    /// The first check that failed.
    pub reason: &'static str,
    /// The keys whose values lie there, sorted. Without a sound index these are only the keys that
    /// can still be read in the range, and some may have been overwritten since.
    pub keys: Vec<Vec<u8>>,
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, bytes {:?}: {}", self.path.display(), self.bytes, self.reason)?;
        self.keys.iter().try_for_each(|key| write!(f, "\n  {}", key.escape_ascii()))
    }
}

impl Damage {
    fn new(path: &Path, bytes: Range<u64>, reason: &'static str) -> Self {
        Self { path: path.into(), bytes, reason, keys: Vec::new() }
    }

    /// The damage that an error reports. Any other error is passed on.
    fn from_error(error: Error) -> Result<Self> {
        match error {
            Error::Corrupt { path, offset, reason } => Ok(Self::new(&path, offset..offset, reason)),
            other => Err(other),
        }
    }
}
