//! The dump: lossless JSON Lines.

mod list;
mod read;

use std::io::{self, Read};
use std::time::SystemTime;

use self::list::FileChecksum;
pub(super) use self::list::{LIST_NAME, find_files};
pub(super) use self::read::DumpLines;
use super::json::json_member;
use super::record::Record;
use super::reject::rejected_if_damaged;
use super::rolling::RollingFiles;
use super::sink::{Sink, Written};
use crate::error::{Error, Result};
use crate::store::to_ms;

const PIECE_LEN: u64 = 1 << 20;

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
        Self { files, listed: Vec::new() }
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
        if record.value.as_bytes().is_none() {
            // Lines cannot be taken back, so damage has to show before the first is written.
            io::copy(&mut record.value.reader()?, &mut io::sink()).map_err(|cause| {
                rejected_if_damaged(cause, |cause| Error::External(cause.into()))
            })?;
        }
        let (mut value, len) = (record.value.reader()?, record.value.size_hint());
        let time_ms = to_ms(record.time.unwrap_or_else(SystemTime::now));
        self.files.write_with(|out| {
            let (key, metadata) =
                (json_member("key", &record.key), json_member("metadata", &record.metadata));
            for offset in (0..len.max(1)).step_by(PIECE_LEN as usize) {
                let mut piece = vec![0; PIECE_LEN.min(len - offset) as usize];
                value.read_exact(&mut piece)?;
                match offset {
                    0 => write!(out, "{{{key},\"time_ms\":{time_ms},{metadata},\"length\":{len},")?,
                    _ => write!(out, "{{\"offset\":{offset},")?,
                }
                writeln!(out, "{}}}", json_member("value", &piece))?;
            }
            Ok(())
        })?;
        self.list_closed_files().map(|()| Written::New)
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
