//! Where records come from.

use std::fmt;
use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use super::dump::{self, DumpLines};
use super::input::{AfterDamage, Files, Opener, unopened};
use super::item::Item;
use super::json_stream;
use super::record::{Content, Record, Value};
use super::reject::Origin;
use super::scratch::Scratch;
use crate::codec::CodecFactory;
use crate::error::{Result, catch_panic};
use crate::store::{Entry, Stat};

/// Takes a source's items in turn. An error ends the source, which passes it on.
pub(super) type Emit<'a> = &'a mut dyn FnMut(Item) -> Result<()>;

type Produce = Box<dyn FnOnce(&Scratch, Emit<'_>) -> Result<()> + Send>;

/// The input of a [`Pipeline`](super::Pipeline).
#[must_use]
pub struct Source {
    produce: Produce,
    pub(super) keys: Keys,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keys {
    Unique,
    MayRepeat,
}

/// A source that is ready to run.
pub(super) struct Producer(Produce, Scratch);

impl Producer {
    pub fn run(self, emit: Emit<'_>) -> Result<()> {
        let mut until_failure = |item| match item {
            Item::Failed(error) => Err(error),
            item => emit(item),
        };
        catch_panic(|| self.0(&self.1, &mut until_failure))
    }
}

impl Source {
    fn new(produce: impl FnOnce(&Scratch, Emit<'_>) -> Result<()> + Send + 'static) -> Self {
        Self { produce: Box::new(produce), keys: Keys::MayRepeat }
    }

    fn opening(
        codecs: CodecFactory,
        produce: impl FnOnce(Opener<'_>, Emit<'_>) -> Result<()> + Send + 'static,
    ) -> Self {
        Self::new(|scratch, emit| {
            produce(Opener { codecs, scratch, after_damage: AfterDamage::Stop }, emit)
        })
    }

    pub(super) fn into_producer(self, scratch: Scratch) -> Producer {
        Producer(self.produce, scratch)
    }

    /// Each file's exact bytes, under its path below the folder. A tar archive, compressed or not, is
    /// a folder if it is the path itself.
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if the file or folder does not exist, and
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) if it is itself excluded, or is a store
    /// or an export that did not finish.
    pub fn files(files: Files) -> Result<Self> {
        files.check()?;
        let source =
            Self::opening(CodecFactory::new(), |opener, emit| opener.read_whole(files, emit));
        Ok(Self { keys: Keys::Unique, ..source })
    }

    /// Each JSON object of some files, under the string or number in its `key_field`. That is the name
    /// of a top-level field, or a JSON pointer such as `/user/id`.
    ///
    /// The objects may be on lines, pretty-printed, joined or the elements of arrays, in UTF-8 or in
    /// UTF-16 with a byte order mark. One that lies on one line stays as written, but for a carriage
    /// return, which becomes a space. Any other is minified. Each may have up to 64 MiB.
    ///
    /// Compression is known by its first bytes, or else by the extension, and no object is passed on
    /// until its member has passed its checksum. tar archives are folders. In a folder, the names that
    /// start with `.` or `_` are left out, as in Spark.
    ///
    /// # Errors
    /// As for [`Self::files`].
    pub fn json_lines(files: Files, key_field: &str, codecs: CodecFactory) -> Result<Self> {
        files.check().map(|()| Self::json(files, key_field.into(), codecs))
    }

    /// The same for one stream, which rejections call `name`.
    pub fn json_lines_from(input: impl Read + Send + 'static, name: &str, key_field: &str) -> Self {
        Self::json(Files::stream(input, name), key_field.into(), CodecFactory::new())
    }

    fn json(mut files: Files, key_field: Arc<str>, codecs: CodecFactory) -> Self {
        Self::opening(codecs, move |opener, emit| {
            opener.parse_all(&mut files, emit, &|text, emit| {
                json_stream::read(text, &key_field, emit)
            })
        })
    }

    /// The pages of WARC files, each under its URI and with its `WARC-Date`, as a browser gets them. Run
    /// it into [`Newest`](super::Newest), so that the newest capture wins and revisits count. Needs the
    /// feature `warc`.
    ///
    /// Files are found and decompressed as for [`Self::json_lines`]. `docs/command-line.md` has the form
    /// of the metadata.
    ///
    /// # Errors
    /// As for [`Self::files`].
    #[cfg(feature = "warc")]
    pub fn warc(files: Files, codecs: CodecFactory) -> Result<Self> {
        files.check()?;
        Ok(Self::opening(codecs, |opener, emit| {
            super::warc::read_all(
                &Opener { after_damage: AfterDamage::Resume, ..opener },
                files,
                emit,
            )
        }))
    }

    /// The records of a [`Dump`](super::Dump): its folder, or one of its files.
    ///
    /// In a folder, a file that is missing, changed or not part of the dump is rejected whole.
    ///
    /// # Errors
    /// [`Error::Io`](crate::Error::Io) if `path` cannot be read, and
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) if the folder holds no dump, one
    /// that did not finish, or one whose list of files is damaged.
    pub fn dump(path: impl AsRef<Path>, codecs: CodecFactory) -> Result<Self> {
        let files = dump::find_files(path.as_ref())?;
        Ok(Self::opening(codecs, |opener, emit| {
            files.into_iter().try_for_each(|file| match file.open(&opener) {
                Ok(input) => DumpLines::new(input, file.path, opener.scratch.clone())
                    .try_for_each(&mut *emit),
                Err(error) => emit(Item::from_error(Origin::file(&file.path), error)),
            })
        }))
    }

    /// The same for one stream, which rejections call `name`.
    pub fn dump_from(input: impl Read + Send + 'static, name: &str) -> Self {
        let path: Arc<Path> = Path::new(name).into();
        Self::opening(CodecFactory::new(), move |opener, emit| {
            match opener.open_stream(Box::new(input), &path) {
                Ok(text) => DumpLines::new(Box::new(text.input), path, opener.scratch.clone())
                    .try_for_each(emit),
                Err(cause) => emit(unopened(&path, cause)),
            }
        })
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

    /// Any records. An error other than [`Error::Rejected`](crate::Error::Rejected) ends the run.
    pub fn records(
        records: impl IntoIterator<Item = Result<Record>, IntoIter: Send + 'static>,
    ) -> Self {
        let mut items = records.into_iter().map(|record| {
            record.map_or_else(|error| Item::from_error(Origin::Key, error), Item::Record)
        });
        Self::new(move |_, emit| items.try_for_each(emit))
    }

    /// Puts `prefix` before every key.
    pub fn key_prefix(self, prefix: impl Into<Vec<u8>>) -> Self {
        let prefix = prefix.into();
        let add_prefix = move |mut item| {
            let add = |key: &mut Vec<u8>| drop(key.splice(..0, prefix.iter().copied()));
            match &mut item {
                Item::Record(record) | Item::Line(record, _) => add(&mut record.key),
                #[cfg(feature = "warc")]
                Item::Capture(record, _) => add(&mut record.key),
                #[cfg(feature = "warc")]
                Item::Revisit(revisit) => {
                    [&mut revisit.0.key, &mut revisit.0.original].into_iter().for_each(add)
                }
                _ => {}
            }
            item
        };
        let Self { produce, keys } = self;
        Self {
            keys,
            ..Self::new(move |scratch, emit| produce(scratch, &mut |item| emit(add_prefix(item))))
        }
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Source").finish_non_exhaustive()
    }
}
