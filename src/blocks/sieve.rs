//! Copies some of a file's records, as compaction and merging do.

use super::value::{self, Label};
use super::{BlockFile, BlockReader, Packer};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::directory::Records;
use crate::format::record::{Place, RecordHead};

/// Packers share out a file in slices of about this many bytes, stored and inflated.
const SLICE_BYTES: usize = 1 << 20;

#[derive(PartialEq)]
pub enum Fate {
    Drop,
    Keep,
    /// It is kept with what a touch has given it.
    Relabel(Label),
}

impl Fate {
    pub fn keep_with(label: Option<Label>) -> Self {
        label.map_or(Self::Keep, Self::Relabel)
    }
}

/// The next blocks, as much as one job should take. None at the end.
pub fn next_slice(reader: &mut BlockReader) -> Result<Vec<Block<'static>>> {
    let (mut blocks, mut bytes) = (Vec::new(), 0);
    while bytes < SLICE_BYTES
        && let Some(block) = reader.read()?
    {
        bytes += block.head.len + Records::of(&block).map_or(0, |records| records.plain_len);
        blocks.push(block.detach());
    }
    Ok(blocks)
}

/// Packs the records that `decide` keeps. With `may_copy`, a block that loses nothing and is at least
/// half full is not inflated.
pub fn sift(
    file: &dyn BlockFile,
    blocks: &[Block<'_>],
    mut packer: Packer,
    may_copy: bool,
    mut decide: impl FnMut(&Block<'_>, &RecordHead<'_>, Place) -> Result<Fate>,
) -> Result<Vec<u8>> {
    let (mut fates, mut buffer) = (Vec::new(), Vec::new());
    for block in blocks {
        // Damage is never dropped, even where the directory says that nothing in it is alive.
        let body = file.or_corrupt(block.offset, block.body())?;
        let mut records = file.or_corrupt(block.offset, Records::of(block))?;
        fates.clear();
        while let Some((record, place)) = file.or_corrupt(block.offset, records.read())? {
            fates.push(decide(block, &record, place)?);
        }
        let is_half_full = 2 * (records.plain_len + records.extent().1) >= packer.block_size;
        let is_whole = !fates.is_empty() && fates.iter().all(|fate| *fate == Fate::Keep);
        if may_copy && is_half_full && is_whole {
            packer.copy(block, body)?;
            continue;
        }
        let kept = (0..).zip(&fates).filter(|(_, fate)| **fate != Fate::Drop);
        let (slots, mut fates) = (kept.clone().map(|(slot, _)| slot), kept.map(|(_, fate)| fate));
        value::for_each_record(file, block, &mut records, &mut buffer, slots, |record, data| {
            match fates.next() {
                Some(Fate::Relabel(label)) => packer.push(&label.on(*record), data),
                _ => packer.push(record, data),
            }
        })?;
    }
    packer.finish()
}
