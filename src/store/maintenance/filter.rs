//! Which of a segment's records a compaction keeps.

use std::ops::RangeInclusive;
use std::sync::Arc;

use crate::blocks::Packer;
use crate::blocks::sieve::{Fate, sift};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::node::Address;
use crate::format::record::{Place, RecordHead};
use crate::index::{self, Run};
use crate::segment::Segment;
use crate::store::read::{Entry, points_at};
use crate::store::version::Version;

/// Decides the fate of one segment's records.
///
/// A value that is copied takes in its touch. The touch stays all the same, like a tombstone, until no
/// older one is left that it would uncover.
#[derive(Clone)]
pub struct CompactionFilter {
    pub segment: Arc<Segment>,
    /// The segments and the runs of one moment.
    pub version: Arc<Version>,
    pub runs: Arc<[Arc<Run>]>,
    /// The positions of all the segments that become one.
    pub group: RangeInclusive<u64>,
    /// Tombstones and touches before this offset cover no record that will be left.
    pub spent_end: u64,
    /// A touch is not taken back across one of these.
    pub fences: Arc<[u64]>,
    pub may_copy: bool,
    /// Whether live values in one part are only listed, to be packed later in the order of their keys.
    pub sorts: bool,
}

#[derive(Default)]
pub struct Filtered {
    pub blocks: Vec<u8>,
    pub to_sort: Vec<(Vec<u8>, Address)>,
    /// Values in earlier segments whose touches have gone.
    pub untouched: Vec<(Vec<u8>, Address)>,
}

impl CompactionFilter {
    pub fn pack(&self, blocks: &[Block<'_>], packer: Packer) -> Result<Filtered> {
        let mut filtered = Filtered::default();
        let decide = |block: &Block<'_>, record: &RecordHead<'_>, place| {
            self.decide(block, record, place, &mut filtered)
        };
        filtered.blocks = sift(&*self.segment, blocks, packer, self.may_copy, decide)?;
        Ok(filtered)
    }

    fn decide(
        &self,
        block: &Block<'_>,
        record: &RecordHead<'_>,
        place: Place,
        filtered: &mut Filtered,
    ) -> Result<Fate> {
        let (position, is_spent) = (self.segment.meta.position(), block.offset < self.spent_end);
        let Some(address) = index::lookup(&self.runs, record.key)? else {
            return Ok(if record.tombstone && !is_spent { Fate::Keep } else { Fate::Drop });
        };
        let entry = || Entry::at(&self.version, record.key, address);
        if record.touch {
            let here = (position, block.offset, place.slot);
            if address.newest_place() != here || self.group.contains(&address.position) {
                return Ok(Fate::Drop);
            }
            let untouched = Address { touch: None, ..address };
            let own_stat = || Entry::at(&self.version, record.key, untouched)?.stat();
            let is_fenced = self.fences.iter().any(|it| (address.position..position).contains(it));
            if !is_spent || is_fenced || entry()?.stat()? != own_stat()? {
                return Ok(Fate::Keep);
            }
            filtered.untouched.push((record.key.to_vec(), untouched));
            return Ok(Fate::Drop);
        }
        if !points_at(&address, position, block, record, place) {
            return Ok(Fate::Drop);
        }
        if self.sorts && !record.is_part() {
            filtered.to_sort.push((record.key.to_vec(), address));
            return Ok(Fate::Drop);
        }
        if address.touch.is_none() { Ok(Fate::Keep) } else { entry()?.label().map(Fate::keep_with) }
    }
}
