//! What passes between a pipeline's stages.

use std::sync::Arc;

use super::record::{Content, MAX_LOADED_LEN, Record};
use super::reject::{Origin, Rejection};
use crate::error::Error;

/// What an item weighs beside its bytes, so that a queue of empty ones is bounded too.
const RECORD_OVERHEAD: usize = 256;
const REJECTION_WEIGHT: usize = 512;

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
