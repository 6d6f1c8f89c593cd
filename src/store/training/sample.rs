//! The starts of some live values.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::blocks::{BlockFile, Body, value};
use crate::error::{Result, ResultExt};
use crate::format::block::Block;
use crate::format::directory::Records;
use crate::format::filter::mix;
use crate::journal::Journal;
use crate::segment::Segment;
use crate::store::read::points_at;
use crate::store::version::Version;

/// A dictionary helps mostly with the start of a long value.
const BYTES_PER_VALUE: u64 = 16 << 10;
/// Tiny values take memory and training time too.
const MIN_WEIGHT: u64 = 64;
/// One in so many values is kept out of the training, to judge it by.
const HELD_OUT_STEP: usize = 4;
/// Reaching a record costs its block's inflating, so of a block that is picked at least this share is.
const MAX_STEP_IN_BLOCK: u64 = 8;

struct Piece {
    start: Vec<u8>,
    len: u64,
    /// The value had not died before this write.
    alive_before: u64,
}

/// The newest pieces that fit its capacity.
pub struct Sample {
    pieces: VecDeque<Piece>,
    weight: u64,
    capacity: u64,
}

fn weight(len: u64) -> u64 {
    len.clamp(MIN_WEIGHT, BYTES_PER_VALUE)
}

/// A fixed step could keep meeting the same kind of record.
fn is_picked(number: u64, step: u64) -> bool {
    mix(number).is_multiple_of(step.max(1))
}

impl Sample {
    /// Enough for a dictionary of 128 KiB.
    pub const USUAL_BYTES: u64 = 4 << 20;

    pub fn new(capacity: u64) -> Self {
        Self { pieces: VecDeque::new(), weight: 0, capacity }
    }

    pub fn is_half_full(&self) -> bool {
        2 * self.weight >= self.capacity
    }

    pub fn taken_before(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.alive_before).min().unwrap_or(0)
    }

    /// Drops what may have died by the write `last_death`.
    pub fn forget_through(&mut self, last_death: u64) {
        self.pieces.retain(|piece| piece.alive_before > last_death);
        self.weight = self.pieces.iter().map(|piece| weight(piece.len)).sum();
    }

    pub(super) fn for_training(&self) -> Vec<Vec<u8>> {
        let pieces = self.pieces.iter().enumerate().filter(|(at, _)| at % HELD_OUT_STEP != 0);
        pieces.map(|(_, piece)| piece.start.clone()).collect()
    }

    /// The start and the length of each value that is not for training.
    pub(super) fn held_out(&self) -> impl Iterator<Item = (&[u8], u64)> {
        self.pieces.iter().step_by(HELD_OUT_STEP).map(|piece| (&piece.start[..], piece.len))
    }

    fn push(&mut self, data: &[u8], len: u64, as_of: u64) {
        if !data.is_empty() {
            let start = data[..data.len().min(BYTES_PER_VALUE as usize)].to_vec();
            self.pieces.push_back(Piece { start, len, alive_before: as_of + 1 });
            self.weight += weight(len);
        }
        // A pick that was meant to fill it may come out somewhat larger, and should be kept whole.
        while self.weight > self.capacity / 8 * 9
            && let Some(oldest) = self.pieces.pop_front()
        {
            self.weight -= weight(oldest.len);
        }
    }

    /// Picks from the records with these numbers, which are each key's newest in a frozen journal.
    pub fn add_journal(&mut self, journal: &Journal, numbers: &[u32]) -> Result<()> {
        let table = journal.table();
        let values = numbers.iter().filter_map(|&at| Some((at, table.records.address(at)?)));
        let values = values.filter(|(_, address)| !address.is_touch());
        let total: u64 = values.clone().map(|(_, address)| weight(address.len)).sum();
        let (step, mut buffer) = (total.div_ceil(self.capacity), Vec::new());
        for (number, address) in
            values.filter(|(_, address)| is_picked(address.offset + u64::from(address.slot), step))
        {
            let file: &dyn BlockFile = journal;
            let block = file.block(address.offset, value::likely_len(&address))?;
            let first = value::find(file, &block, table.records.key(number), &address, 0)?.current;
            let mut body = Body::new(file, &block, &mut buffer)?;
            self.push(body.data(&first)?, address.len, table.end.seq);
        }
        Ok(())
    }

    /// Picks evenly from the values in `segments` that the index of `version` points at. Damage is
    /// for the reads that need a value to report.
    pub fn add_segments(&mut self, version: &Version, segments: &[Arc<Segment>]) -> Result<()> {
        let most_weight = |segment: &Arc<Segment>| {
            let live = segment.meta.live;
            live.raw_bytes.clamp(
                live.values.saturating_mul(MIN_WEIGHT),
                live.values.saturating_mul(BYTES_PER_VALUE),
            )
        };
        let total = segments.iter().map(most_weight).fold(0, u64::saturating_add);
        let step = total.div_ceil(self.capacity.saturating_sub(self.weight).max(1));
        let step_in_block = step.clamp(1, MAX_STEP_IN_BLOCK);
        for segment in segments {
            let file: &dyn BlockFile = &**segment;
            let Some(mut blocks) = file.blocks(0..segment.meta.len).none_if_damaged()? else {
                continue;
            };
            while let Some(block) = blocks.read_past_damage()? {
                if is_picked(!block.offset, step.div_ceil(step_in_block)) {
                    self.add_block(version, file, &block, step_in_block).none_if_damaged()?;
                }
            }
        }
        Ok(())
    }

    fn add_block(
        &mut self,
        version: &Version,
        file: &dyn BlockFile,
        block: &Block<'_>,
        step: u64,
    ) -> Result<()> {
        let (mut records, mut buffer) =
            (file.or_corrupt(block.offset, Records::of(block))?, Vec::new());
        let mut body = Body::new(file, block, &mut buffer)?;
        while file.or_corrupt(block.offset, records.advance())? {
            let numbers = records.current.clone();
            if numbers.value_offset > 0
                || !is_picked(block.offset + u64::from(numbers.place.slot), step)
            {
                continue;
            }
            let record = file.or_corrupt(block.offset, records.head())?;
            if let Some(address) = version.lookup(record.key)?
                && points_at(&address, file.position(), block, &record, numbers.place)
            {
                self.push(body.data(&numbers)?, address.len, version.last_seq());
            }
        }
        Ok(())
    }
}
