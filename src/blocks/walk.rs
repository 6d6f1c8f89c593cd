//! The one walk over a segment or a journal. It yields records, ends of writes and damage. Its
//! caller decides what damage means: opening stops at it, `verify` records it, `repair` copies around it.

use std::ops::Range;
use std::path::Path;

use super::{BlockFile, Body, Indexer};
use crate::error::{Error, Result};
use crate::format::block::{Block, Kind};
use crate::format::control::Mark;
use crate::format::directory::Records;
use crate::format::manifest::Contents;
use crate::format::node::Address;
use crate::format::{decode, require};

const INCOMPLETE: &str = "a write is damaged or incomplete";

/// How much of each block is checked.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Check {
    Directory,
    Checksums,
    /// The body is inflated too.
    Everything,
}

/// Where a record's first block starts, and the number of records before it there.
pub type RecordPlace = (u64, u32);

pub enum Event<'a> {
    /// A whole value, a tombstone or a touch. In a journal it comes only once its write is whole.
    Record {
        key: &'a [u8],
        address: Option<Address>,
        place: RecordPlace,
    },
    /// A segment's records so far are whole writes.
    Mark {
        mark: Mark,
        end: u64,
    },
    /// A journal's records since the last such event are one write.
    Write {
        seq: u64,
        end: u64,
    },
    /// A journal says that the writes up to this one had been synced.
    Synced(u64),
    Flaw(Flaw),
}

pub struct Flaw {
    pub bytes: Range<u64>,
    /// Where the value or the write starts that the damage breaks.
    pub unusable_from: u64,
    pub reason: &'static str,
    /// The keys there, as far as directories still name them.
    pub keys: Vec<Vec<u8>>,
    /// A directory is lost, so there may be other keys.
    pub hides_keys: bool,
}

impl Flaw {
    pub fn error(&self, path: &Path) -> Error {
        Error::corrupt(path, self.bytes.start, self.reason)
    }
}

/// A [`walk`] that ends with an error at the first flaw.
pub fn walk_to_flaw(
    file: &dyn BlockFile,
    range: Range<u64>,
    check: Check,
    mut visit: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Contents> {
    walk(file, range, check, |event| match event {
        Event::Flaw(flaw) => Err(flaw.error(file.path())),
        event => visit(event),
    })
}

/// Shows `visit` all that `range` holds, and returns its counts. An error from `visit` ends the walk.
pub fn walk(
    file: &dyn BlockFile,
    range: Range<u64>,
    check: Check,
    mut visit: impl FnMut(Event<'_>) -> Result<()>,
) -> Result<Contents> {
    let mut blocks = file.blocks(range.clone())?;
    let mut walk =
        Walk { indexer: Indexer::new(file.position(), Contents::default()), ..Walk::default() };
    loop {
        let start = blocks.offset;
        let (error, keys) = match blocks.read() {
            Ok(None) => break,
            Ok(Some(block)) => {
                let checked = walk.add(file, &block, check);
                if let Some(seq) = walk.synced.take() {
                    visit(Event::Synced(seq))?;
                }
                match checked {
                    Ok(ending) => {
                        walk.release(ending, &mut visit)?;
                        continue;
                    }
                    Err(error) => (error, keys_of(&block)),
                }
            }
            Err(error) => (error, None),
        };
        let Error::Corrupt { reason, .. } = error else { return Err(error) };
        if blocks.offset == start {
            blocks.skip_damage()?;
        }
        visit(Event::Flaw(walk.abandon(start..blocks.offset, reason, keys)))?;
    }
    if walk.write.is_some() || walk.indexer.unfinished().is_some() {
        visit(Event::Flaw(walk.abandon(range.end..range.end, INCOMPLETE, None)))?;
    }
    Ok(walk.indexer.contents)
}

/// `None` if some cannot be read.
fn keys_of(block: &Block<'_>) -> Option<Vec<Vec<u8>>> {
    let (mut records, mut keys) = (Records::of(block).ok()?, Vec::new());
    while let Some((record, _)) = records.read().ok()? {
        keys.push(record.key.to_vec());
    }
    Some(keys)
}

#[derive(Default)]
struct Walk {
    indexer: Indexer,
    /// The journal's write that has begun and not ended.
    write: Option<OpenWrite>,
    /// The records that have not been shown yet. Their keys lie in `keys`.
    held: Vec<(Range<usize>, Option<Address>, RecordPlace)>,
    keys: Vec<u8>,
    synced: Option<u64>,
    buffer: Vec<u8>,
}

struct OpenWrite {
    seq: u64,
    start: u64,
    blocks: u64,
}

impl Walk {
    /// Checks a block and takes in its records. Returns the mark or write that it ends, if any.
    fn add(
        &mut self,
        file: &dyn BlockFile,
        block: &Block<'_>,
        check: Check,
    ) -> Result<Option<Event<'static>>> {
        let mut records = file.or_corrupt(block.offset, Records::of(block))?;
        let header = records.write_header;
        self.synced = (header.synced_seq > 0).then_some(header.synced_seq);
        let mut body = None;
        if check == Check::Everything && records.plain_len > 0 {
            body = Some(Body::new(file, block, &mut self.buffer)?);
        } else if check >= Check::Checksums {
            file.or_corrupt(block.offset, block.body())?;
        }
        while check == Check::Everything && file.or_corrupt(block.offset, records.advance())? {
            file.or_corrupt(block.offset, records.check_key())?;
            body.as_mut().map(|body| body.data(&records.current)).transpose()?;
        }
        if block.head.kind == Kind::JournalRecords {
            let first = OpenWrite { seq: header.seq, start: block.offset, blocks: 0 };
            let write = self.write.get_or_insert(first);
            let in_turn = (header.seq, header.ordinal) == (write.seq, write.blocks);
            file.or_corrupt(block.offset, require(in_turn, INCOMPLETE))?;
            write.blocks += 1;
        }
        let mut slot = 0;
        let mut hold = |key: &[u8], address: Option<Address>| {
            let place = (address.map_or(block.offset, |address| address.newest_place().1), slot);
            self.held.push((self.keys.len()..self.keys.len() + key.len(), address, place));
            self.keys.extend_from_slice(key);
            slot += 1;
        };
        file.or_corrupt(block.offset, self.indexer.visit(block, &mut hold))?;
        match block.head.kind {
            Kind::Mark => {
                let mark = file.or_corrupt(block.offset, decode::mark(block.content()))?;
                Ok(Some(Event::Mark { mark, end: block.end() }))
            }
            Kind::JournalRecords if header.last => {
                let whole = self.indexer.unfinished().is_none() && !self.held.is_empty();
                file.or_corrupt(block.offset, require(whole, INCOMPLETE))?;
                self.write = None;
                Ok(Some(Event::Write { seq: header.seq, end: block.end() }))
            }
            _ => Ok(None),
        }
    }

    /// Shows the records that are held, and then `ending`, unless their write goes on.
    fn release(
        &mut self,
        ending: Option<Event<'_>>,
        visit: &mut impl FnMut(Event<'_>) -> Result<()>,
    ) -> Result<()> {
        if self.write.is_none() {
            for (key, address, place) in self.held.drain(..) {
                visit(Event::Record { key: &self.keys[key], address, place })?;
            }
            self.keys.clear();
        }
        ending.map_or(Ok(()), visit)
    }

    /// Gives up the value and the write that damage has broken.
    fn abandon(
        &mut self,
        bytes: Range<u64>,
        reason: &'static str,
        keys: Option<Vec<Vec<u8>>>,
    ) -> Flaw {
        let (hides_keys, mut keys) = (keys.is_none(), keys.unwrap_or_default());
        keys.extend(self.held.drain(..).map(|(key, ..)| self.keys[key].to_vec()));
        let mut unusable_from = bytes.start;
        if let Some((key, start)) = self.indexer.abandon() {
            keys.push(key);
            unusable_from = start;
        }
        if let Some(write) = self.write.take() {
            unusable_from = write.start;
        }
        Flaw { bytes, unusable_from, reason, keys, hides_keys }
    }
}
