//! Where records go.

use std::time::SystemTime;

use super::output::FormatOf;
use super::record::Record;
use super::reject::{rejected, unreadable};
use crate::error::{Error, Result};
use crate::store::{Attributes, GzStore, Stat, from_ms, is_newer, to_ms};

/// What a [`Sink`] did with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// It was added.
    New,
    /// It took the place of one with the same key.
    Replaced,
    /// It was left out, as the sink has a newer one.
    Skipped,
    /// It was a revisit, and gave its capture a later time.
    #[doc(hidden)]
    Refreshed,
    /// It was a revisit, of a capture that the sink does not have.
    #[doc(hidden)]
    Unmatched,
    /// The same, but the sink has another capture of that URI. The source looks for the right one.
    #[doc(hidden)]
    Superseded,
}

pub(super) const UNMATCHED_REVISITS: &str = "revisits without their capture";

/// The one writer at the end of a pipeline: a `&GzStore`, [`RollingFiles`](super::RollingFiles),
/// [`Newest`], [`Writer`](super::Writer), [`Dump`](super::Dump), [`FileTree`](super::FileTree), or your own.
pub trait Sink {
    /// Takes the next record.
    ///
    /// # Errors
    /// [`Error::Rejected`] turns down this record only. Any other error ends the run.
    fn write(&mut self, record: Record) -> Result<Written>;

    /// Takes a WARC revisit. Those come after all records, and only [`Newest`] has a use for them.
    #[cfg(feature = "warc")]
    #[doc(hidden)]
    fn revisit(&mut self, revisit: super::Revisit) -> Result<Written> {
        let _ = revisit;
        Ok(Written::Unmatched)
    }

    #[doc(hidden)]
    fn output_format(&self) -> Option<FormatOf> {
        None
    }

    /// Completes the output, after the last record of a run that has not failed.
    ///
    /// # Errors
    /// If the output cannot be completed.
    fn finish(&mut self) -> Result<()> {
        Ok(())
    }
}

impl Sink for &GzStore {
    fn write(&mut self, record: Record) -> Result<Written> {
        let attributes = Attributes::new().metadata(&record.metadata);
        let attributes = record.time.map_or(attributes, |time| attributes.time(time));
        let written = if self.contains(&record.key)? { Written::Replaced } else { Written::New };
        let stored = match record.value.as_bytes() {
            Some(bytes) => self.put_with(&record.key, bytes, attributes),
            None => self.put_from_with(&record.key, record.value.reader()?, attributes).map(drop),
        };
        match stored {
            Err(Error::Input(cause)) => Err(unreadable(cause)),
            Err(error @ Error::TooLarge { .. }) => Err(rejected(error.to_string())),
            other => other.map(|()| written),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.sync()
    }
}

/// A [`Sink`] that stores only the records that are newer than the store's, by the rule of
/// [`GzStore::merge`]. No other thread should write the same keys meanwhile.
#[derive(Debug)]
pub struct Newest<'a>(pub &'a GzStore);

impl Sink for Newest<'_> {
    fn write(&mut self, mut record: Record) -> Result<Written> {
        if let Some(existing) = self.0.entry(&record.key)? {
            let time = from_ms(to_ms(*record.time.get_or_insert_with(SystemTime::now)));
            let stat =
                Stat { len: record.value.size_hint(), time, metadata: record.metadata.clone() };
            if !is_newer(&stat, record.value.reader()?, existing)? {
                return Ok(Written::Skipped);
            }
        }
        Sink::write(&mut self.0, record)
    }

    #[cfg(feature = "warc")]
    fn revisit(&mut self, revisit: super::Revisit) -> Result<Written> {
        revisit.apply(self.0)
    }

    fn finish(&mut self) -> Result<()> {
        self.0.sync()
    }
}
