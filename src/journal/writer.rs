//! Appends writes to a journal.

use std::sync::Arc;

use super::Journal;
use super::table::Pending;
use crate::blocks::{Indexer, Packer};
use crate::disk::{Access, Disk, Folder};
use crate::error::{Error, Result};
use crate::format::block::Kind;
use crate::format::manifest::Tally;
use crate::format::record::{Record, Stamp};
use crate::format::{names, put_version};
use crate::threads::unpoisoned;

/// A large batch goes to the file in pieces of this length. Any other write is one system call.
const WRITE_LEN: usize = 4 << 20;

pub struct JournalWriter {
    pub journal: Arc<Journal>,
    len: u64,
    packer: Packer,
    indexer: Indexer,
    pending: Pending,
    block_offsets: Vec<u64>,
}

impl JournalWriter {
    pub fn create(disk: &Disk, store_id: u64, first_seq: u64) -> Result<Self> {
        let file = disk.open(Folder::Journal, &names::journal(first_seq), Access::Create)?;
        let journal = Arc::new(Journal::new(Arc::new(file), store_id, first_seq));
        let mut header = Vec::new();
        put_version(&mut header);
        header.extend([store_id, first_seq].map(u64::to_le_bytes).as_flattened());
        let mut packer = Packer::for_journal();
        packer.blocks = journal.binding.control_block(0, Kind::JournalHeader, &header);
        let indexer = Indexer::new(journal.position(), Tally::default());
        Ok(Self {
            journal,
            len: 0,
            packer,
            indexer,
            pending: Vec::new(),
            block_offsets: Vec::new(),
        })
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
        records: impl Iterator<Item = (Record<'a>, &'a [u8])>,
    ) -> Result<()> {
        self.packer.stamp = Stamp { seq, synced_seq, ordinal: 0, last: false };
        for (record, data) in records {
            self.packer.push(&record, data)?;
            if self.packer.blocks.len() >= WRITE_LEN {
                self.write_blocks()?;
            }
        }
        self.packer.stamp.last = true;
        self.packer.finish_block()?;
        self.write_blocks()?;
        unpoisoned(self.journal.table.write()).commit(
            &mut self.pending,
            &mut self.block_offsets,
            self.len,
        );
        Ok(())
    }

    /// Records that the writes up to `seq` are on the disk, so that damage to them cannot pass for
    /// a torn tail even if no other write follows.
    pub fn note_sync(&mut self, seq: u64) -> Result<()> {
        let note = self.journal.binding.control_block(self.len, Kind::SyncNote, &seq.to_le_bytes());
        self.journal.file.write(self.len, &note)?;
        self.len += note.len() as u64;
        Ok(())
    }

    fn write_blocks(&mut self) -> Result<()> {
        let (journal, bytes) = (&self.journal, &mut self.packer.blocks);
        let mut done = 0;
        while done < bytes.len() {
            let offset = self.len + done as u64;
            let damaged = |reason| Error::corrupt(&journal.file.path, offset, reason);
            let block = journal.binding.bind(offset, &mut bytes[done..]).map_err(damaged)?;
            self.indexer
                .visit(&block, &mut |key, address| self.pending.push((key.into(), address)))
                .map_err(damaged)?;
            self.block_offsets.push(offset);
            done += block.head.len;
        }
        journal.file.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        bytes.clear();
        Ok(())
    }
}
