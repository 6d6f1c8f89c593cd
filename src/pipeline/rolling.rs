//! Numbered files of JSON Lines.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::output::{FormatOf, OutputFormat};
use super::record::Record;
use super::sink::{Sink, Written};
use super::staging::{self, Staging, Workspace};
use crate::codec::stream::finishing;
use crate::codec::{CompressionCodec, CompressionOutputStream};
use crate::error::{Error, Result};
use crate::threads::cores;

const BUFFER_LEN: usize = 256 << 10;

/// JSON Lines files named `00001.jsonl`, `00002.jsonl` and so on, with a set number of records
/// each.
///
/// As a [`Sink`] it writes [`OutputFormat::Json`], unless it is given another
/// [`format`](Self::format). The files appear in [`Sink::finish`], once all are whole and on the disk. Until then,
/// and after a failure, the folder holds a file named [`Self::INCOMPLETE`].
pub struct RollingFiles {
    /// Before `staging`, so that the file is closed before the draft is removed.
    open: Option<BufWriter<Box<dyn CompressionOutputStream>>>,
    staging: Staging,
    records_per_file: u64,
    codec: Option<Arc<dyn CompressionCodec>>,
    format: Arc<OutputFormat>,
    records: u64,
    closed_files: u64,
}

impl RollingFiles {
    /// The name of the file that marks a folder whose run has not finished.
    pub const INCOMPLETE: &str = staging::MARKER_NAME;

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
        if records_per_file == 0 {
            return Err(Error::InvalidArgument("a file must take at least 1 record".into()));
        }
        let staging = Staging::create(&folder.into(), Workspace::Inside)?;
        Ok(Self {
            open: None,
            staging,
            records_per_file,
            codec,
            format: Arc::new(OutputFormat::Json),
            records: 0,
            closed_files: 0,
        })
    }

    /// Lets only those read the files who may read everything at and below `source`, such as the
    /// store that the records come from. This follows Unix permissions, and does nothing elsewhere.
    ///
    /// # Errors
    /// [`Error::Io`] if `source` does not exist or the permissions cannot be set.
    pub fn private_like(mut self, source: impl AsRef<Path>) -> Result<Self> {
        self.staging.keep_as_private_as(source.as_ref()).map(|()| self)
    }

    /// Sets the form of the records, and with it the files' extension.
    #[must_use]
    pub fn format(self, format: OutputFormat) -> Self {
        Self { format: Arc::new(format), ..self }
    }

    /// Lets `write` produce the next record, newline included, for a sink with a format of its own.
    ///
    /// # Errors
    /// [`Error::Io`] if `write` or the file fails.
    pub fn write_with(
        &mut self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Written> {
        self.append(write).map_err(|cause| self.failed(self.closed_files + 1, cause))?;
        self.records += 1;
        if self.records.is_multiple_of(self.records_per_file) {
            self.close_file()?;
        }
        Ok(Written::New)
    }

    fn append(&mut self, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
        let output = match self.open.take() {
            Some(output) => output,
            None => self.create_file()?,
        };
        write(self.open.insert(output))
    }

    fn create_file(&self) -> io::Result<BufWriter<Box<dyn CompressionOutputStream>>> {
        let file: Box<dyn Write + Send> =
            Box::new(File::create_new(self.draft_path(self.closed_files + 1))?);
        let stream = match &self.codec {
            Some(codec) => codec.create_parallel_output_stream(file, cores())?,
            None => finishing(file, Ok),
        };
        Ok(BufWriter::with_capacity(BUFFER_LEN, stream))
    }

    pub(super) fn close_file(&mut self) -> Result<()> {
        let Some(output) = self.open.take() else { return Ok(()) };
        let finished = output.into_inner().map_err(io::Error::from).and_then(|file| file.finish());
        finished.map_err(|cause| self.failed(self.closed_files + 1, cause))?;
        self.closed_files += 1;
        staging::start_writeback(&self.draft_path(self.closed_files));
        Ok(())
    }

    /// The final name and the present path of each closed file, from the one at `index` on.
    pub(super) fn closed_files(&self, index: usize) -> impl Iterator<Item = (String, PathBuf)> {
        (index as u64 + 1..=self.closed_files)
            .map(|number| (self.final_name(number), self.draft_path(number)))
    }

    pub(super) fn draft_folder(&self) -> &Path {
        self.staging.draft()
    }

    /// A draft has no extension, as DuckDB's `**/*.jsonl` looks into hidden folders too.
    fn draft_path(&self, number: u64) -> PathBuf {
        self.draft_folder().join(number.to_string())
    }

    fn extension(&self) -> String {
        let compressed = self.codec.as_ref().map_or("", |codec| codec.default_extension());
        format!("{}{compressed}", self.format.extension())
    }

    fn final_name(&self, number: u64) -> String {
        format!("{number:05}{}", self.extension())
    }

    fn failed(&self, number: u64, cause: io::Error) -> Error {
        Error::io("write", &self.staging.name().join(self.final_name(number)), cause)
    }
}

impl Sink for RollingFiles {
    fn write(&mut self, mut record: Record) -> Result<Written> {
        let format = self.format.clone();
        let line = format.check(&mut record)?;
        self.write_with(|output| line.write(output))
    }

    fn output_format(&self) -> Option<FormatOf> {
        Some(FormatOf(OutputFormat::clone(&self.format)))
    }

    fn finish(&mut self) -> Result<()> {
        self.close_file()?;
        self.staging.seal(&self.extension())?;
        for number in 1..=self.closed_files {
            fs::rename(self.draft_path(number), self.draft_folder().join(self.final_name(number)))
                .map_err(|cause| self.failed(number, cause))?;
        }
        self.staging.publish()
    }
}

impl fmt::Debug for RollingFiles {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RollingFiles")
            .field("folder", &self.staging.name())
            .field("records", &self.records)
            .finish_non_exhaustive()
    }
}
