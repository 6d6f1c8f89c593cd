//! Reads journals back, and tells a torn tail from damage.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Journal;
use crate::blocks::{Indexer, Walker};
use crate::disk::{Access, Disk, File, Folder};
use crate::error::{Error, Result, Tolerate};
use crate::format::block::{Binding, Envelope, Kind};
use crate::format::bytes::Reader;
use crate::format::manifest::Tally;
use crate::format::record::Records;
use crate::format::{names, take_version};
use crate::threads::unpoisoned;

/// The journal files of a store, opened, by the sequence number of their first write.
pub struct JournalFiles(pub BTreeMap<u64, Arc<File>>);

/// The writes that follow on from the segments without a gap.
#[derive(Default)]
pub struct Replayed {
    pub journals: Vec<Arc<Journal>>,
    pub last_seq: u64,
    /// Why more writes should have been there.
    pub damage: Option<Error>,
}

impl JournalFiles {
    pub fn open(disk: &Disk) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in disk.list(Folder::Journal)? {
            // One that has just gone is in the segments, as the next manifest will show.
            if let Some(first_seq) = names::parse_journal(&name)
                && let Some(file) = disk.open(Folder::Journal, &name, Access::Read).found()?
            {
                files.insert(first_seq, Arc::new(file));
            }
        }
        Ok(Self(files))
    }

    /// Whether a journal starts right after write `seq`.
    pub fn follow(&self, seq: u64) -> bool {
        self.0.contains_key(&(seq + 1))
    }

    /// Replays the writes after `seq`. Journals in `known` are only read on from where they were
    /// left.
    pub fn replay(&self, store_id: u64, seq: u64, known: &[Arc<Journal>]) -> Result<Replayed> {
        let mut replayed = Replayed { last_seq: seq, ..Replayed::default() };
        let mut stop = None;
        for (&first_seq, file) in self.0.range(seq + 1..) {
            if read_header(file)?.is_some_and(|header| header != (store_id, first_seq)) {
                replayed.damage = Some(Error::corrupt(
                    &file.path,
                    0,
                    "the journal belongs to another store or place",
                ));
                break;
            }
            let (mut journal, len) =
                (Arc::new(Journal::new(file.clone(), store_id, first_seq)), file.len()?);
            // Another length means that the name is another file's now, as after a restore.
            if let Some(known) =
                known.iter().find(|known| known.binding.file_id == journal.binding.file_id)
                && known.file.len()? == len
            {
                journal = known.clone();
            }
            if first_seq == replayed.last_seq + 1 {
                journal.catch_up(len)?;
                let reach = journal.table().reach;
                replayed.last_seq = reach.seq;
                replayed.journals.extend((reach.records > 0).then(|| journal.clone()));
                stop = Some((&file.path, reach.len));
            }
            // Unsynced pages reach the disk in any order, so sound blocks after a bad one prove
            // nothing, unless they say that what is missing had been synced.
            if journal.attested_seq(len)? > replayed.last_seq {
                let (path, offset) = stop.unwrap_or((&file.path, 0));
                replayed.damage = Some(Error::corrupt(
                    path,
                    offset,
                    "writes that had been synced are unreadable or missing",
                ));
                break;
            }
        }
        Ok(replayed)
    }
}

/// The store's identity and the first sequence number, if the journal's header is readable.
pub fn read_header(file: &Arc<File>) -> Result<Option<(u64, u64)>> {
    let binding = Binding { envelope: Envelope::Private, file_id: 0 };
    let mut walker = Walker::new(file.clone(), binding, 0..4096);
    let block = walker.read().intact()?.flatten();
    let Some(block) = block.filter(|block| block.head.kind == Kind::JournalHeader) else {
        return Ok(None);
    };
    let mut input = Reader(block.content());
    take_version(&mut input, &file.path).intact()?;
    Ok(input.u64().ok().zip(input.u64().ok()))
}

impl Journal {
    /// Adds the whole writes between the table's reach and `len`, up to the first flaw.
    fn catch_up(&self, len: u64) -> Result<()> {
        let mut reach = self.table().reach;
        let mut walker = Walker::new(self.file.clone(), self.binding, reach.len..len);
        let mut indexer = Indexer::new(self.position(), Tally::default());
        let (mut pending, mut block_offsets) = (Vec::new(), Vec::new());
        while let Some(block) = walker.read().intact()?.flatten() {
            if block.head.kind != Kind::JournalRecords {
                continue;
            }
            let Ok(stamp) = Records::of(&block).map(|records| records.stamp) else { break };
            let in_turn = stamp.seq == reach.seq + 1 && stamp.ordinal == block_offsets.len() as u64;
            let mut emit = |key: &[u8], address| pending.push((key.into(), address));
            if !in_turn || block.body().is_err() || indexer.visit(&block, &mut emit).is_err() {
                break;
            }
            block_offsets.push(block.offset);
            if stamp.last && indexer.unfinished().is_none() && !pending.is_empty() {
                let mut table = unpoisoned(self.table.write());
                table.commit(&mut pending, &mut block_offsets, block.end());
                reach = table.reach;
            }
        }
        Ok(())
    }

    /// The newest write that a block beyond the table's reach says was synced.
    fn attested_seq(&self, len: u64) -> Result<u64> {
        let mut walker = Walker::new(self.file.clone(), self.binding, self.table().reach.len..len);
        let mut attested = 0;
        while let Some(block) = walker.read_past_damage()? {
            attested =
                attested.max(Records::of(&block).map_or(0, |records| records.stamp.synced_seq));
        }
        Ok(attested)
    }
}
