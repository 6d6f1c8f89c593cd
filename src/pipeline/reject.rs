//! The errors that turn down one input and let the rest go on.

use std::fmt::Display;
use std::io;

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
