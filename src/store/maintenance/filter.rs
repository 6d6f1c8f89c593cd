//! Which of a segment's records a compaction keeps.

use std::sync::Arc;

use crate::blocks::{BlockFile, Packer, value};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::directory::Records;
use crate::format::node::Address;
use crate::format::record::RecordHead;
use crate::index::{self, Run};
use crate::segment::Segment;
use crate::store::read::points_at;

/// Decides the fate of one segment's records.
#[derive(Clone)]
pub struct CompactionFilter {
    pub segment: Arc<Segment>,
    pub runs: Arc<[Arc<Run>]>,
    /// Tombstones before this offset cover no value that will be left.
    pub spent_tombstones_end: u64,
    /// Whether blocks that are wholly alive, and at least half full, are copied as they are.
    pub may_copy: bool,
    /// Whether live values in one part are only listed, to be packed later in the order of their keys.
    pub sorts: bool,
}

pub struct Filtered {
    pub blocks: Vec<u8>,
    pub to_sort: Vec<(Vec<u8>, Address)>,
}

impl CompactionFilter {
    pub fn pack(&self, blocks: &[Block<'_>], mut packer: Packer) -> Result<Filtered> {
        let file: &dyn BlockFile = &*self.segment;
        let (mut keep, mut buffer, mut to_sort) = (Vec::new(), Vec::new(), Vec::new());
        for block in blocks {
            // Damage is never dropped, even where the directory says that nothing in it is alive.
            let body = file.or_corrupt(block.offset, block.body())?;
            let mut records = file.or_corrupt(block.offset, Records::of(block))?;
            keep.clear();
            while let Some((record, place)) = file.or_corrupt(block.offset, records.read())? {
                keep.push(match index::lookup(&self.runs, record.key)? {
                    Some(address) => {
                        let is_live =
                            points_at(&address, self.segment.position(), block, &record, place);
                        let is_for_later = is_live && self.sorts && !record.is_part();
                        if is_for_later {
                            to_sort.push((record.key.to_vec(), address));
                        }
                        is_live && !is_for_later
                    }
                    None => record.tombstone && block.offset >= self.spent_tombstones_end,
                });
            }
            if !keep.contains(&true) {
                continue;
            }
            let is_half_full = 2 * (records.plain_len + records.extent().1) >= packer.block_size;
            if self.may_copy && is_half_full && !keep.contains(&false) {
                packer.copy(block, body)?;
            } else {
                let kept = (0..).zip(&keep).filter_map(|(slot, &keep)| keep.then_some(slot));
                let push = |record: &RecordHead<'_>, data: &[u8]| packer.push(record, data);
                value::for_each_record(file, block, &mut records, &mut buffer, kept, push)?;
            }
        }
        Ok(Filtered { blocks: packer.finish()?, to_sort })
    }
}
