//! Which of a segment's records a compaction keeps.

use std::sync::Arc;

use crate::blocks::{BlockFile, Packer, value};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::node::Address;
use crate::format::record::Records;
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
    /// Whole blocks that inflate to this much are copied as they are. `None` to copy none.
    pub copy_from_len: Option<usize>,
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
            if !keep.contains(&false)
                && self
                    .copy_from_len
                    .is_some_and(|len| records.plain_len + block.content().len() >= len)
            {
                packer.copy(block, body, file.framing().envelope)?;
            } else {
                value::for_each_record(file, block, &mut buffer, |record, place, data| {
                    if keep[place.slot as usize] { packer.push(record, data) } else { Ok(()) }
                })?;
            }
        }
        Ok(Filtered { blocks: packer.finish()?, to_sort })
    }
}
