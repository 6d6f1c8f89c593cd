//! Where records come from.

use std::fmt;
use std::io::Read;
use std::iter::{empty, once};
use std::path::Path;
use std::sync::Arc;

use super::checked;
use super::dump::{self, DumpLines};
use super::files::{Files, FoundFile, Streams};
use super::lines::JsonLines;
use super::record::{Content, Item, Origin, Record, Value};
use super::scratch::Scratch;
use crate::codec::CodecFactory;
use crate::error::{Error, Result};
use crate::store::{Entry, Stat};

pub(super) type Items = Box<dyn Iterator<Item = Item> + Send>;

/// The input of a [`Pipeline`](super::Pipeline).
#[must_use]
pub struct Source {
    pub(super) start: Box<dyn FnOnce(Scratch) -> Items + Send>,
    pub(super) keys: Keys,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Unique,
    MayRepeat,
}

impl Source {
    fn new<I>(start: impl FnOnce(Scratch) -> I + Send + 'static) -> Self
    where
        I: Iterator<Item = Item> + Send + 'static,
    {
        Self { start: Box::new(|scratch| Box::new(start(scratch))), keys: Keys::MayRepeat }
    }

    /// Each file's exact bytes, under its path below the folder.
    ///
    /// # Errors
    /// [`Error::Io`] if the file or folder does not exist, and
    /// [`Error::InvalidArgument`] if it is itself excluded, or is
    /// a store or an export that did not finish.
    pub fn files(files: Files) -> Result<Self> {
        let record = |FoundFile { path, relative, len }| {
            let value = Value::new(Content::File(path.clone(), len));
            Item::Record(Record {
                origin: Origin::File(path, None),
                ..Record::new(relative, value)
            })
        };
        let items = files
            .walk(Streams::Rejected)?
            .map(move |found| found.map_or_else(Item::Rejected, record));
        Ok(Self { keys: Keys::Unique, ..Self::new(|_| items) })
    }

    /// Each line of JSON Lines files as written, under the string or number in its `key_field`.
    ///
    /// Files are decompressed by their extension, and no line is passed on until its member has
    /// passed its checksum. A byte order mark, CRLF, blank lines and a missing last newline change
    /// nothing. A carriage return inside a line becomes a space. A line may have up to 64 MiB.
    ///
    /// # Errors
    /// As for [`Self::files`].
    pub fn json_lines(files: Files, key_field: &str, codecs: CodecFactory) -> Result<Self> {
        let key_field: Arc<str> = key_field.into();
        let lines = move |path: Arc<Path>, scratch: &Scratch| -> Items {
            if path.ends_with(dump::LIST_NAME) {
                return Box::new(empty());
            }
            match checked::open(&path, &codecs, scratch) {
                Ok(input) => Box::new(JsonLines::new(input, path, key_field.clone())),
                Err(error) => unopened(path, error),
            }
        };
        let walk = files.walk(Streams::Allowed)?;
        Ok(Self::new(move |scratch| {
            walk.flat_map(move |found| match found {
                Ok(found) => lines(found.path, &scratch),
                Err(rejection) => Box::new(once(Item::Rejected(rejection))),
            })
        }))
    }

    /// The same for one stream, which rejections call `name`.
    pub fn json_lines_from(input: impl Read + Send + 'static, name: &str, key_field: &str) -> Self {
        let lines = JsonLines::new(Box::new(input), Path::new(name).into(), key_field.into());
        Self::new(|_| lines)
    }

    /// The records of a [`Dump`](super::Dump): its folder, or one of its files.
    ///
    /// In a folder, a file that is missing, changed or not part of the dump is rejected whole.
    ///
    /// # Errors
    /// [`Error::Io`] if `path` cannot be read, and
    /// [`Error::InvalidArgument`] if the folder holds no dump, one
    /// that did not finish, or one whose list of files is damaged.
    pub fn dump(path: impl AsRef<Path>, codecs: CodecFactory) -> Result<Self> {
        let files = dump::find_files(path.as_ref())?;
        Ok(Self::new(move |scratch| {
            files.into_iter().flat_map(move |file| -> Items {
                match file.open(&codecs, &scratch) {
                    Ok(input) => Box::new(DumpLines::new(input, file.path, scratch.clone())),
                    Err(error) => unopened(file.path, error),
                }
            })
        }))
    }

    /// The same for one stream, which rejections call `name`.
    pub fn dump_from(input: impl Read + Send + 'static, name: &str) -> Self {
        let path = Path::new(name).into();
        Self::new(|scratch| DumpLines::new(Box::new(input), path, scratch))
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

    /// The same with empty values, which inflates none.
    pub fn without_values(entries: impl Iterator<Item = Result<Entry>> + Send + 'static) -> Self {
        Self::records(entries.map(|entry| {
            let entry = entry?;
            let Stat { metadata, time, .. } = entry.stat()?;
            Ok(Record { metadata, time: Some(time), ..Record::new(entry.key(), []) })
        }))
    }

    /// Any records. An error other than [`Error::Rejected`] ends the run.
    pub fn records(
        records: impl IntoIterator<Item = Result<Record>, IntoIter: Send + 'static>,
    ) -> Self {
        let items = records.into_iter().map(|record| {
            record.map_or_else(|error| Item::from_error(Origin::Key, error), Item::Record)
        });
        Self::new(|_| items)
    }

    /// Puts `prefix` before every key.
    pub fn key_prefix(self, prefix: impl Into<Vec<u8>>) -> Self {
        let prefix = prefix.into();
        let add_prefix = move |mut item| {
            if let Item::Record(record) | Item::Line(record, _) = &mut item {
                record.key.splice(..0, prefix.iter().copied());
            }
            item
        };
        Self { keys: self.keys, ..Self::new(|scratch| (self.start)(scratch).map(add_prefix)) }
    }
}

/// What takes the place of the records of a file that could not be opened.
fn unopened(path: Arc<Path>, error: Error) -> Items {
    Box::new(once(Item::from_error(Origin::File(path, None), error)))
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
