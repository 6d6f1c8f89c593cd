//! Appends writes to a journal.

use std::sync::Arc;

use super::packer::JournalPacker;
use super::table::RecordList;
use super::{Gaps, Journal};
use crate::blocks::{BlockFile, Indexer};
use crate::disk::{Disk, Folder};
use crate::error::{Error, Result};
use crate::format::block::Kind;
use crate::format::control::{JournalHeader, encode_header};
use crate::format::history::WriteId;
use crate::format::manifest::Contents;
use crate::format::names;
use crate::format::record::{RecordHead, WriteHeader};
use crate::threads::unpoisoned;

/// A large batch goes to the file in pieces of this length. Any other write is one system call.
const WRITE_LEN: usize = 4 << 20;

pub struct JournalWriter {
    pub journal: Arc<Journal>,
    len: u64,
    packer: JournalPacker,
    indexer: Indexer,
    pending: RecordList,
}

impl JournalWriter {
    pub fn create(disk: &Disk, header: JournalHeader, gaps: Gaps) -> Result<Self> {
        let file = Arc::new(disk.create(Folder::Journal, &names::journal(header.first_seq))?);
        let first = WriteId { epoch: header.epoch, seq: header.first_seq };
        let journal = Arc::new(Journal::new(file, header.store_id, first, gaps));
        let mut packer = JournalPacker::default();
        packer.blocks =
            journal.framing.control_block(0, Kind::JournalHeader, &encode_header(header));
        let indexer = Indexer::new(journal.position(), Contents::default());
        Ok(Self { journal, len: 0, packer, indexer, pending: RecordList::default() })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// Appends one write of at least one record, and then shows all of it to readers at once.
    /// After an error the writer must not be used again.
    pub fn append<'a>(
        &mut self,
        seq: u64,
        synced_seq: u64,
        records: impl Iterator<Item = (RecordHead<'a>, &'a [u8])>,
    ) -> Result<()> {
        self.packer.write_header = WriteHeader { seq, synced_seq, ordinal: 0, last: false };
        let mut records = records.peekable();
        while let Some((record, data)) = records.next() {
            self.packer.push(&record, data, records.peek());
            if self.packer.blocks.len() >= WRITE_LEN {
                self.write_blocks()?;
            }
        }
        self.write_blocks()?;
        unpoisoned(self.journal.table.write()).commit(&mut self.pending, self.len);
        Ok(())
    }

    /// Records that the writes up to `seq` are on the disk, so that damage to them cannot pass for
    /// a torn tail even if no other write follows. If that fails, the next write says the same.
    pub fn note_sync(&mut self, seq: u64) {
        if seq > self.packer.write_header.synced_seq {
            let note =
                self.journal.framing.control_block(self.len, Kind::SyncNote, &seq.to_le_bytes());
            if self.journal.file.write(self.len, &note).is_ok() {
                self.len += note.len() as u64;
                self.packer.write_header.synced_seq = seq;
            }
        }
    }

    fn write_blocks(&mut self) -> Result<()> {
        let (journal, bytes) = (&self.journal, &mut self.packer.blocks);
        let mut done = 0;
        while done < bytes.len() {
            let offset = self.len + done as u64;
            let damaged = |reason| Error::corrupt(&journal.file.path, offset, reason);
            let block = journal.framing.bind(offset, &mut bytes[done..]).map_err(damaged)?;
            self.indexer
                .visit(&block, &mut |key, address| self.pending.push(key, address))
                .map_err(damaged)?;
            done += block.head.len;
        }
        journal.file.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        bytes.clear();
        Ok(())
    }
}
