//! Files that can only be read, and have no name on any disk.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::Arc;

use super::map::Map;
use super::seam::{FileStatus, RawFile};

/// Copies of some ranges of a file, by their offsets. A read ends where they have a gap.
pub type Excerpts = BTreeMap<u64, Vec<u8>>;

impl RawFile for Excerpts {
    fn status(&self) -> io::Result<FileStatus> {
        let end = self.last_key_value().map(|(at, bytes)| at.saturating_add(bytes.len() as u64));
        Ok(FileStatus::of_len(end.unwrap_or(0)))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let before = self.range(..=offset).next_back();
        let rest = before.and_then(|(at, bytes)| bytes.get(usize::try_from(offset - at).ok()?..));
        rest.unwrap_or_default().read(buffer)
    }
}

impl RawFile for Arc<Map> {
    fn status(&self) -> io::Result<FileStatus> {
        Ok(FileStatus::of_len(self.len() as u64))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let start = offset.min(self.len() as u64) as usize;
        self.prefetch(start..start + buffer.len());
        (&self[start..]).read(buffer)
    }
}
