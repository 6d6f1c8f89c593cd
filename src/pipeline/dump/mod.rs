//! The dump: lossless JSON Lines.

mod parts;
mod read;

use std::io::{self, Read};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};

use self::parts::Checksum;
pub(super) use self::parts::{LIST_NAME, find_parts};
pub(super) use self::read::DumpLines;
use super::{Record, RollingFiles, Sink, Written};
use crate::error::{Error, Result};

const PIECE_LEN: u64 = 1 << 20;

/// A [`Sink`] that writes all of each record, for [`Source::dump`](super::Source::dump) to read.
///
/// A record is `{"key":…,"time_ms":…,"metadata":…,"length":…,"value":…}`, with `_base64` after the
/// name of a field whose bytes are not UTF-8. A value over 1 MiB goes on in lines of
/// `{"offset":…,"value":…}`. The file `_PARTS` lists the others, with their lengths and checksums.
#[derive(Debug)]
pub struct Dump {
    files: RollingFiles,
    parts: Vec<(String, Checksum)>,
}

impl Dump {
    /// A dump in these files.
    pub fn new(files: RollingFiles) -> Self {
        Self { files, parts: Vec::new() }
    }

    /// Each file is read back as soon as it is closed, while it is still in the cache.
    fn list_closed_files(&mut self) -> Result<()> {
        for (name, path) in self.files.closed_files(self.parts.len()) {
            let checksum = Checksum::of(&path).map_err(|cause| Error::io("read", &path, cause))?;
            self.parts.push((name, checksum));
        }
        Ok(())
    }
}

fn member(name: &str, bytes: &[u8]) -> String {
    match str::from_utf8(bytes) {
        Ok(text) => format!("\"{name}\":{}", serde_json::Value::from(text)),
        Err(_) => format!("\"{name}_base64\":\"{}\"", BASE64_STANDARD.encode(bytes)),
    }
}

impl Sink for Dump {
    fn write(&mut self, record: Record) -> Result<Written> {
        if record.value.as_bytes().is_none() {
            // Lines cannot be taken back, so damage has to show before the first is written.
            io::copy(&mut record.value.reader()?, &mut io::sink()).map_err(|cause| match cause
                .kind()
            {
                io::ErrorKind::InvalidData => Error::Rejected(cause.to_string()),
                _ => Error::External(cause.into()),
            })?;
        }
        let (mut value, len) = (record.value.reader()?, record.value.size_hint());
        let time_ms = match record.time.unwrap_or_else(SystemTime::now).duration_since(UNIX_EPOCH) {
            Ok(after) => after.as_millis() as i128,
            Err(before) => -(before.duration().as_millis() as i128),
        };
        self.files.write_with(|out| {
            let (key, metadata) =
                (member("key", &record.key), member("metadata", &record.metadata));
            for offset in (0..len.max(1)).step_by(PIECE_LEN as usize) {
                let mut piece = vec![0; PIECE_LEN.min(len - offset) as usize];
                value.read_exact(&mut piece)?;
                match offset {
                    0 => write!(out, "{{{key},\"time_ms\":{time_ms},{metadata},\"length\":{len},")?,
                    _ => write!(out, "{{\"offset\":{offset},")?,
                }
                writeln!(out, "{}}}", member("value", &piece))?;
            }
            Ok(())
        })?;
        self.list_closed_files().map(|()| Written::New)
    }

    fn finish(&mut self) -> Result<()> {
        self.files.close_file()?;
        self.list_closed_files()?;
        let path = self.files.draft_folder().join(LIST_NAME);
        std::fs::write(&path, parts::encode_list(&self.parts))
            .map_err(|cause| Error::io("write", &path, cause))?;
        self.files.finish()
    }
}
