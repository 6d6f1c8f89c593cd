//! Where records go.

use super::record::Record;
use super::reject::{rejected, unreadable};
use crate::error::{Error, Result};
use crate::store::{Attributes, GzStore};

/// What a [`Sink`] did with a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Written {
    /// It was added.
    New,
    /// It took the place of one with the same key.
    Replaced,
}

/// The one writer at the end of a pipeline: a `&GzStore`, [`RollingFiles`](super::RollingFiles),
/// [`Dump`](super::Dump), [`FileTree`](super::FileTree), or your own.
pub trait Sink {
    /// Takes the next record.
    ///
    /// # Errors
    /// [`Error::Rejected`] turns down this record only. Any other error ends the run.
    fn write(&mut self, record: Record) -> Result<Written>;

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
