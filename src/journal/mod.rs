//! Journals: recent writes, uncompressed, with a table in memory that finds them.

pub mod gaps;
mod packer;
mod replay;
mod table;
mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, OnceLock, RwLock, RwLockReadGuard};

pub use gaps::Gaps;
pub use replay::{JournalFile, JournalFiles};
pub use table::{JournalEnd, Table, TableCursor};
pub use writer::JournalWriter;

use crate::blocks::{BlockFile, Encoding};
use crate::disk::{File, Map};
use crate::error::Result;
use crate::format::block::{Envelope, Framing};
use crate::format::history::WriteId;
use crate::threads::unpoisoned;

/// Set in the position of an address that lies in a journal; the rest is the journal's number.
const IN_JOURNAL: u64 = 1 << 63;

/// One journal file. It only grows, and is deleted once its writes are in the segments and the
/// index.
pub struct Journal {
    pub first: WriteId,
    file: Arc<File>,
    framing: Framing,
    table: RwLock<Table>,
    map: OnceLock<Option<Map>>,
}

impl Journal {
    fn new(file: Arc<File>, store_id: u64, first: WriteId, gaps: Gaps) -> Self {
        // The identity needs no header, so that one damaged block cannot hide the others.
        let file_id = store_id.wrapping_add(first.seq.wrapping_mul(0x9e37_79b9));
        let framing = Framing { envelope: Envelope::Private, file_id };
        Self {
            first,
            file,
            framing,
            table: RwLock::new(Table::new(first.seq, gaps)),
            map: OnceLock::new(),
        }
    }

    /// Reads through a map from now on. The journal must take no more writes.
    pub fn map(&self) {
        self.map.get_or_init(|| self.file.map(self.table().end.len));
    }

    /// Remembers a range in which no key had a value at `seen`, unless that would mean a wait.
    pub fn add_gap(&self, keys: Range<Arc<[u8]>>, tombstones: u64, seen: JournalEnd) {
        if let Ok(mut table) = self.table.try_write() {
            table.add_gap(keys, tombstones, seen.records);
        }
    }

    pub fn last_write(&self) -> WriteId {
        WriteId { seq: self.table().end.seq, ..self.first }
    }

    /// Whether an address with this position lies in a journal.
    pub fn holds(position: u64) -> bool {
        position & IN_JOURNAL != 0
    }

    pub fn table(&self) -> RwLockReadGuard<'_, Table> {
        unpoisoned(self.table.read())
    }
}

impl BlockFile for Journal {
    fn path(&self) -> &Path {
        &self.file.path
    }

    fn framing(&self) -> Framing {
        self.framing
    }

    fn position(&self) -> u64 {
        IN_JOURNAL | self.first.seq
    }

    fn file(&self) -> Result<Arc<File>> {
        Ok(self.file.clone())
    }

    fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        match self.map.get().and_then(|map| map.as_ref()?.get(offset as usize..)) {
            Some(rest) => Ok(rest.into()),
            None => self.file.read(offset, len).map(Cow::Owned),
        }
    }

    fn encoding(&self) -> Result<Option<Cow<'_, Arc<Encoding>>>> {
        Ok(None)
    }
}
