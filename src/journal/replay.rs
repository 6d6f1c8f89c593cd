//! Reads journals back, and tells a torn tail from damage.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Journal;
use super::table::RecordList;
use crate::blocks::{BlockReader, Check, Event, walk};
use crate::disk::{Disk, Excerpts, File, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::Envelope;
use crate::format::control::JournalHeader;
use crate::format::history::WriteId;
use crate::format::manifest::State;
use crate::format::{decode, names};
use crate::threads::unpoisoned;

const MISSING: &str = "writes that had been synced are unreadable or missing";

pub struct JournalFile {
    pub file: Arc<File>,
    /// `None` if it is torn or damaged.
    pub header: Option<JournalHeader>,
}

/// The journal files of a store, opened, by the sequence number of their first write.
pub struct JournalFiles(pub BTreeMap<u64, JournalFile>);

/// The writes that follow on from the segments without a gap.
#[derive(Default)]
pub struct Replayed {
    pub journals: Vec<Arc<Journal>>,
    /// The newest write that the manifest or a journal says was synced.
    pub synced_seq: u64,
    /// Why more writes should have been there.
    pub damage: Option<Error>,
}

impl JournalFile {
    pub fn of_excerpts(disk: &Disk, first_seq: u64, excerpts: Excerpts) -> Result<Self> {
        let path = disk.path(Folder::Journal, &names::journal(first_seq));
        let file = Arc::new(File::from_excerpts(path, excerpts));
        Ok(Self { header: read_header(&file)?, file })
    }

    /// The journal with none of its writes read yet.
    pub fn journal(&self, store_id: u64, first_seq: u64) -> Journal {
        let epoch = self.header.map_or(0, |header| header.epoch);
        Journal::new(
            self.file.clone(),
            store_id,
            WriteId { epoch, seq: first_seq },
            Default::default(),
        )
    }

    /// Whether the header rules out that the journal comes after `last` in the store `store_id`.
    pub fn is_foreign(&self, store_id: u64, first_seq: u64, last: WriteId) -> bool {
        self.header.is_some_and(|header| {
            (header.store_id, header.first_seq) != (store_id, first_seq) || !header.continues(last)
        })
    }
}

impl JournalFiles {
    pub fn open(disk: &Disk) -> Result<Self> {
        let mut files = BTreeMap::new();
        for name in disk.list(Folder::Journal)? {
            // One that has just gone is in the segments, as the next manifest will show.
            if let Some(first_seq) = names::parse_journal(&name)
                && let Some(file) = disk.open(Folder::Journal, &name).none_if_missing()?
            {
                let file = Arc::new(file);
                files.insert(first_seq, JournalFile { header: read_header(&file)?, file });
            }
        }
        Ok(Self(files))
    }

    /// Journals that are held in memory.
    pub fn of_copies(disk: &Disk, copies: Vec<(u64, &[u8])>) -> Result<Self> {
        let open = |(first_seq, bytes): (u64, &[u8])| {
            Ok((first_seq, JournalFile::of_excerpts(disk, first_seq, [(0, bytes.into())].into())?))
        };
        copies.into_iter().map(open).collect::<Result<_>>().map(Self)
    }

    /// Differs once a writer has started, begun to fill or deleted a journal.
    pub fn headers(&self) -> Vec<(u64, Option<JournalHeader>)> {
        self.0.iter().map(|(&first_seq, found)| (first_seq, found.header)).collect()
    }

    /// Whether a journal starts right after write `seq`.
    pub fn follow(&self, seq: u64) -> bool {
        self.0.contains_key(&(seq + 1))
    }

    /// Replays the writes after those of the segments. Journals in `known` are only read on from
    /// where they were left.
    pub fn replay(&self, disk: &Disk, state: &State, known: &[Arc<Journal>]) -> Result<Replayed> {
        let (mut journals, mut last) = (Vec::new(), state.history.last());
        // Where the next write would be.
        let mut gap = (disk.path(Folder::Journal, &names::journal(last.seq + 1)), 0);
        let mut synced_seq = state.synced_seq;
        for (&first_seq, found) in self.0.range(last.seq + 1..) {
            if found.is_foreign(state.store_id, first_seq, last) {
                let reason =
                    "the journal belongs to another store, or to another state of this one";
                let damage = Some(Error::corrupt(&found.file.path, 0, reason));
                return Ok(Replayed { journals, synced_seq, damage });
            }
            let mut journal = Arc::new(found.journal(state.store_id, first_seq));
            let status = found.file.status()?;
            if let Some(known) = known.iter().find(|known| known.first == journal.first)
                && known.file.status()?.inode == status.inode
            {
                journal = known.clone();
            }
            // A header that was not there a moment ago may be by now, and its epoch is not known.
            let readable = found.header.is_some() && first_seq == last.seq + 1;
            synced_seq = synced_seq.max(journal.catch_up(status.len)?);
            let end = journal.table().end;
            if readable && end.records > 0 {
                last = journal.last_write();
                gap = (found.file.path.clone(), end.len);
                journals.push(journal);
            }
        }
        // Unsynced pages reach the disk in any order, so sound blocks after a bad one prove
        // nothing, unless something says that what is missing had been synced.
        let damage = (synced_seq > last.seq).then(|| Error::corrupt(&gap.0, gap.1, MISSING));
        Ok(Replayed { journals, synced_seq, damage })
    }
}

fn read_header(file: &Arc<File>) -> Result<Option<JournalHeader>> {
    let mut blocks = BlockReader::for_header(file, Envelope::Private);
    let Some(block) = blocks.read().none_if_damaged()?.flatten() else { return Ok(None) };
    decode::journal_header(&block, &file.path).none_if_damaged()
}

impl Journal {
    /// Adds the whole writes between the table's end and `len`, up to the first flaw. Returns the
    /// newest write that any block there says was synced.
    pub fn catch_up(&self, len: u64) -> Result<u64> {
        let mut end = self.table().end;
        let mut pending = RecordList::default();
        let (mut synced_seq, mut unbroken) = (0, true);
        walk(self, end.len..len, Check::Checksums, |event| {
            match event {
                Event::Synced(seq) => synced_seq = synced_seq.max(seq),
                Event::Record { key, address, .. } if unbroken => {
                    pending.push(key, address);
                }
                Event::Write { seq, end: len } if unbroken && seq == end.seq + 1 => {
                    let mut table = unpoisoned(self.table.write());
                    table.commit(&mut pending, len);
                    end = table.end;
                }
                _ => unbroken = false,
            }
            Ok(())
        })?;
        Ok(synced_seq)
    }
}
