//! Journals: recent writes, uncompressed, with a table in memory that finds them.

mod replay;
mod table;
mod writer;

use std::borrow::Cow;
use std::path::Path;
use std::sync::{Arc, RwLock, RwLockReadGuard};

pub use replay::{JournalFiles, read_header};
pub use table::{Reach, Table, TableCursor};
pub use writer::JournalWriter;

use crate::blocks::{BlockFile, Encoding};
use crate::disk::File;
use crate::error::Result;
use crate::format::block::{Binding, Envelope};
use crate::threads::unpoisoned;

/// Set in the position of an address that lies in a journal; the rest is the journal's number.
const IN_JOURNAL: u64 = 1 << 63;

/// One journal file. It only grows, and is deleted once its writes are in the segments and the
/// index.
pub struct Journal {
    pub first_seq: u64,
    file: Arc<File>,
    binding: Binding,
    table: RwLock<Table>,
}

impl Journal {
    pub fn new(file: Arc<File>, store_id: u64, first_seq: u64) -> Self {
        // The identity needs no header, so that one damaged block cannot hide the others.
        let file_id = store_id.wrapping_add(first_seq.wrapping_mul(0x9e37_79b9));
        let binding = Binding { envelope: Envelope::Private, file_id };
        Self { first_seq, file, binding, table: RwLock::new(Table::new(first_seq)) }
    }

    /// The position in the addresses of this journal's values.
    pub fn position(&self) -> u64 {
        IN_JOURNAL | self.first_seq
    }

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

    fn binding(&self) -> Binding {
        self.binding
    }

    fn file(&self) -> Result<Arc<File>> {
        Ok(self.file.clone())
    }

    fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        self.file.read(offset, len).map(Cow::Owned)
    }

    fn encoding(&self) -> Result<Option<&Encoding>> {
        Ok(None)
    }
}
