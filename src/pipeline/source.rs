//! Where records come from.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::iter::once;
use std::path::Path;
use std::sync::Arc;

use super::files::{Files, Found};
use super::lines::Lines;
use super::record::{Content, Item, Origin, Record, Value, unreadable};
use crate::codec::CodecFactory;
use crate::error::Result;
use crate::store::Entry;

type Items = Box<dyn Iterator<Item = Item> + Send>;

/// The input of a [`Pipeline`](super::Pipeline).
#[must_use]
pub struct Source(pub(super) Items);

impl Source {
    /// Each file's exact bytes, under its path below the folder.
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if the file or folder does not exist, and
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) if it is itself excluded.
    pub fn files(files: Files) -> Result<Self> {
        let record = |Found { path, relative, len }| {
            let value = Value::new(Content::File(path.clone(), len));
            Item::Record(Record {
                origin: Origin::File(path, None),
                ..Record::new(relative, value)
            })
        };
        Ok(Self(Box::new(
            files.walk(false)?.map(move |found| found.map_or_else(Item::Rejected, record)),
        )))
    }

    /// Each line of JSON Lines files as written, under the string or number in its `key_field`.
    ///
    /// Files are decompressed by their extension. A byte order mark, CRLF, blank lines and a
    /// missing last newline change nothing. A line may have up to 64 MiB.
    ///
    /// # Errors
    /// As for [`Self::files`].
    pub fn json_lines(files: Files, key_field: &str, codecs: CodecFactory) -> Result<Self> {
        let key_field: Arc<str> = key_field.into();
        let lines = move |Found { path, .. }| -> Items {
            match open(&path, &codecs) {
                Ok(input) => Box::new(Lines::new(input, path, key_field.clone())),
                Err(error) => Box::new(once(Item::Rejected(
                    Origin::File(path, None).reject(error.to_string()),
                ))),
            }
        };
        let rejected = |rejection| -> Items { Box::new(once(Item::Rejected(rejection))) };
        Ok(Self(Box::new(
            files.walk(true)?.flat_map(move |found| found.map_or_else(rejected, &lines)),
        )))
    }

    /// The same for one stream, which rejections call `name`.
    pub fn json_lines_from(input: impl Read + Send + 'static, name: &str, key_field: &str) -> Self {
        Self(Box::new(Lines::new(Box::new(input), Path::new(name).into(), key_field.into())))
    }

    /// The records of a store, from a [`Scan`](crate::Scan) or an [`Iter`](crate::Iter), with their
    /// metadata and times. Damaged ones are rejected.
    pub fn entries(entries: impl Iterator<Item = Result<Entry>> + Send + 'static) -> Self {
        Self::records(entries.map(|entry| {
            entry.map(|entry| {
                Record::new(entry.key().to_vec(), Value::new(Content::Stored(entry.into())))
            })
        }))
    }

    /// Any records. An error other than [`Error::Rejected`](crate::Error::Rejected) ends the run.
    pub fn records(
        records: impl IntoIterator<Item = Result<Record>, IntoIter: Send + 'static>,
    ) -> Self {
        Self(Box::new(records.into_iter().map(|record| {
            record.map_or_else(|error| Item::from_error(Origin::Key, error), Item::Record)
        })))
    }

    /// Puts `prefix` before every key.
    pub fn key_prefix(self, prefix: impl Into<Vec<u8>>) -> Self {
        let prefix = prefix.into();
        Self(Box::new(self.0.map(move |mut item| {
            if let Item::Record(record) | Item::Line(record, _) = &mut item {
                record.key.splice(..0, prefix.iter().copied());
            }
            item
        })))
    }
}

fn open(path: &Path, codecs: &CodecFactory) -> Result<Box<dyn Read + Send>> {
    let file = Box::new(File::open(path).map_err(unreadable)?);
    match codecs.by_path(path)? {
        Some(codec) => codec.create_input_stream(file).map_err(unreadable),
        None => Ok(file),
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
