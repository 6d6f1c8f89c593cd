//! The dump: lossless JSON Lines.

mod lines;
mod list;
mod read;

use self::list::FileChecksum;
use self::list::LIST_NAME;
pub(super) use self::list::find_files;
pub(super) use self::read::DumpLines;
use super::output::{FormatOf, OutputFormat};
use super::record::Record;
use super::rolling::RollingFiles;
use super::sink::{Sink, Written};
use crate::error::{Error, Result};

/// A [`Sink`] that writes all of each record, for [`Source::dump`](super::Source::dump) to read.
///
/// A record is `{"key":…,"time_ms":…,"metadata":…,"length":…,"value":…}`, with `_base64` after the
/// name of a field whose bytes are not UTF-8. A value over 1 MiB goes on in lines of
/// `{"offset":…,"value":…}`. The file `_PARTS` lists the others, with their lengths and checksums.
#[derive(Debug)]
pub struct Dump {
    files: RollingFiles,
    listed: Vec<(String, FileChecksum)>,
}

impl Dump {
    /// A dump in these files.
    pub fn new(files: RollingFiles) -> Self {
        Self { files: files.format(OutputFormat::Dump), listed: Vec::new() }
    }

    /// Each file is read back as soon as it is closed, while it is still in the cache.
    fn list_closed_files(&mut self) -> Result<()> {
        for (name, path) in self.files.closed_files(self.listed.len()) {
            let checksum =
                FileChecksum::of(&path).map_err(|cause| Error::io("read", &path, cause))?;
            self.listed.push((name, checksum));
        }
        Ok(())
    }
}

impl Sink for Dump {
    fn write(&mut self, record: Record) -> Result<Written> {
        self.files.write(record)?;
        self.list_closed_files().map(|()| Written::New)
    }

    fn output_format(&self) -> Option<FormatOf> {
        self.files.output_format()
    }

    fn finish(&mut self) -> Result<()> {
        self.files.close_file()?;
        self.list_closed_files()?;
        let path = self.files.draft_folder().join(LIST_NAME);
        std::fs::write(&path, list::encode_list(&self.listed))
            .map_err(|cause| Error::io("write", &path, cause))?;
        self.files.finish()
    }
}
