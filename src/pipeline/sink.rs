//! Where records go.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Arc;

use super::record::{Record, unreadable};
use crate::codec::{CompressionCodec, CompressionOutputStream};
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

/// The one writer at the end of a pipeline: a `&GzStore`, [`RollingFiles`], or your own.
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
            Err(error @ Error::TooLarge { .. }) => Err(Error::Rejected(error.to_string())),
            other => other.map(|()| written),
        }
    }

    fn finish(&mut self) -> Result<()> {
        self.sync()
    }
}

/// JSON Lines files named `00001.jsonl`, `00002.jsonl` and so on, with a set number of records
/// each.
///
/// As a [`Sink`] it writes each value as [`Record::minify_json`] leaves it, and rejects one that is
/// not JSON. A file gets its name only when it is whole, and the folder holds a file named
/// [`Self::INCOMPLETE`] until [`Sink::finish`].
pub struct RollingFiles {
    folder: PathBuf,
    records_per_file: u64,
    codec: Option<Arc<dyn CompressionCodec>>,
    records: u64,
    open: Option<Output>,
}

enum Output {
    Plain(BufWriter<File>),
    Compressed(BufWriter<Box<dyn CompressionOutputStream>>),
}

impl RollingFiles {
    /// The name of the file that marks a folder whose run has not finished.
    pub const INCOMPLETE: &str = "_INCOMPLETE";

    /// Starts in `folder`, which must be new or empty. A codec adds its extension to the names.
    ///
    /// # Errors
    /// [`Error::Io`] if the folder cannot be created or holds anything, and
    /// [`Error::InvalidArgument`] if `records_per_file` is 0.
    pub fn create(
        folder: impl Into<PathBuf>,
        records_per_file: u64,
        codec: Option<Arc<dyn CompressionCodec>>,
    ) -> Result<Self> {
        let folder = folder.into();
        if records_per_file == 0 {
            return Err(Error::InvalidArgument("a file must take at least 1 record".into()));
        }
        let occupied =
            fs::create_dir_all(&folder).and_then(|()| Ok(fs::read_dir(&folder)?.next().is_some()));
        if occupied.map_err(|cause| Error::io("create", &folder, cause))? {
            return Err(Error::io("write into", &folder, io::ErrorKind::DirectoryNotEmpty.into()));
        }
        File::create_new(folder.join(Self::INCOMPLETE))
            .map_err(|cause| Error::io("write into", &folder, cause))?;
        Ok(Self { folder, records_per_file, codec, records: 0, open: None })
    }

    /// Lets `write` produce the next record, newline included, for a sink with a format of its own.
    ///
    /// # Errors
    /// [`Error::Io`] if `write` or the file fails.
    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Written> {
        self.append(write).map_err(|cause| Error::io("write", &self.final_path(), cause))?;
        if (self.records + 1).is_multiple_of(self.records_per_file) {
            self.close_file()?;
        }
        self.records += 1;
        Ok(Written::New)
    }

    fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        if self.open.is_none() {
            let file = File::create_new(self.draft_path())?;
            self.open = Some(match &self.codec {
                Some(codec) => Output::Compressed(BufWriter::with_capacity(
                    256 << 10,
                    codec.create_output_stream(Box::new(file))?,
                )),
                None => Output::Plain(BufWriter::with_capacity(256 << 10, file)),
            });
        }
        match &mut self.open {
            Some(Output::Plain(output)) => write(output),
            Some(Output::Compressed(output)) => write(output),
            None => Ok(()),
        }
    }

    fn close_file(&mut self) -> Result<()> {
        let finished = match self.open.take() {
            Some(Output::Plain(mut output)) => output.flush(),
            Some(Output::Compressed(output)) => output
                .into_inner()
                .map_err(io::Error::from)
                .and_then(CompressionOutputStream::finish),
            None => return Ok(()),
        };
        let path = self.final_path();
        finished
            .and_then(|()| fs::rename(self.draft_path(), &path))
            .map_err(|cause| Error::io("write", &path, cause))
    }

    /// Hadoop, Spark and shell patterns all pass over a name that starts with a dot.
    fn draft_path(&self) -> PathBuf {
        self.folder.join(".unfinished")
    }

    fn final_path(&self) -> PathBuf {
        let extension = self.codec.as_ref().map_or("", |codec| codec.default_extension());
        self.folder
            .join(format!("{:05}.jsonl{extension}", self.records / self.records_per_file + 1))
    }
}

impl Sink for RollingFiles {
    fn write(&mut self, record: Record) -> Result<Written> {
        let record = record.minify_json()?;
        let mut value = record.value.reader()?;
        self.write_with(|output| io::copy(&mut value, output).and_then(|_| output.write_all(b"\n")))
    }

    fn finish(&mut self) -> Result<()> {
        self.close_file()?;
        let marker = self.folder.join(Self::INCOMPLETE);
        fs::remove_file(&marker).map_err(|cause| Error::io("remove", &marker, cause))
    }
}

impl Drop for RollingFiles {
    fn drop(&mut self) {
        self.open = None;
        let _ = fs::remove_file(self.draft_path());
    }
}

impl fmt::Debug for RollingFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RollingFiles")
            .field("folder", &self.folder)
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}
