//! Reads every byte of a segment, and goes on past damage.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;

use super::Damage;
use crate::blocks::{BlockFile, Indexer, Walker, value};
use crate::error::{Error, Result, Tolerate};
use crate::format::block::Block;
use crate::format::control::{Header, Mark};
use crate::format::manifest::Tally;
use crate::format::node::Address;
use crate::format::record::Records;
use crate::format::require;
use crate::index::Direction;
use crate::journal::Journal;
use crate::progress::Progress;
use crate::segment::Segment;
use crate::store::read::View;

#[derive(Default)]
pub struct Inspection {
    /// In order.
    pub damage: Vec<Damage>,
    /// The damaged ranges and the intact parts of the values that they break, in order.
    pub unusable: Vec<Range<u64>>,
    /// The last sound mark, and where it ends.
    pub last_mark: Option<(Mark, u64)>,
    /// Keys seen in damage and not since, with the number of that damage.
    hit: BTreeMap<Vec<u8>, usize>,
}

impl Inspection {
    pub fn of_missing(damage: Damage) -> Self {
        Self { unusable: vec![damage.bytes.clone()], damage: vec![damage], ..Self::default() }
    }

    /// Notes that `bytes` cannot be used, and the keys seen there.
    pub fn note(
        &mut self,
        damage: Option<Damage>,
        bytes: Range<u64>,
        keys: impl IntoIterator<Item = Vec<u8>>,
    ) {
        match (self.damage.last_mut(), damage) {
            (Some(last), Some(damage)) if last.bytes.end == damage.bytes.start => {
                last.bytes.end = damage.bytes.end
            }
            (_, damage) => self.damage.extend(damage),
        }
        self.unusable.push(bytes);
        let number = self.damage.len().saturating_sub(1);
        self.hit.extend(keys.into_iter().map(|key| (key, number)));
    }

    /// Notes an intact record, which makes earlier damage to its key harmless.
    pub fn supersede(&mut self, key: &[u8]) {
        self.hit.remove(key);
    }

    pub fn finish(mut self) -> Self {
        for (key, number) in std::mem::take(&mut self.hit) {
            self.damage
                .get_mut(number)
                .into_iter()
                .for_each(|damage| damage.keys.push(key.clone()));
        }
        self
    }

    pub fn is_usable(&self, offset: u64) -> bool {
        let at = self.unusable.partition_point(|range| range.end <= offset);
        !self.unusable.get(at).is_some_and(|range| range.contains(&offset))
    }
}

/// The keys that a directory lists, as far as it can be parsed.
pub fn keys_of(block: &Block<'_>) -> Vec<Vec<u8>> {
    let Ok(mut records) = Records::of(block) else { return Vec::new() };
    std::iter::from_fn(|| Some(records.read().ok()??.0.key.to_vec())).collect()
}

/// The next block, or the range of damage that stands before the one after.
pub fn next_block(
    file: &dyn BlockFile,
    walker: &mut Walker,
) -> Result<Option<Result<Block<'static>, Damage>>> {
    let start = walker.offset;
    match walker.read().map(|block| block.as_ref().map(Block::detach)) {
        Ok(block) => Ok(block.map(Ok)),
        Err(error) => {
            let reason = Damage::from_error(error)?.reason;
            walker.skip_damage()?;
            Ok(Some(Err(Damage::new(file.path(), start..walker.offset, reason))))
        }
    }
}

/// Checks a segment, and shows each intact record to `visit` with its block's offset and its slot.
pub fn inspect(
    segment: &Segment,
    progress: &Progress,
    mut visit: impl FnMut(&[u8], Option<Address>, (u64, u32)),
) -> Result<Inspection> {
    let Some(mut walker) = segment.walk(0).intact()? else {
        return Ok(Inspection::of_missing(Damage::new(
            segment.path(),
            0..segment.meta.len,
            "the file is missing",
        )));
    };
    let mut found = Inspection::default();
    let (mut indexer, mut buffer) =
        (Indexer::new(segment.position(), Tally::default()), Vec::new());
    while let Some(next) = next_block(segment, &mut walker)? {
        let (damage, mut keys) = match next {
            Ok(block) => {
                progress.advance(block.head.len as u64)?;
                let range = block.offset..block.end();
                let checked = check_block(segment, &block, &mut buffer, &mut found);
                if checked.as_ref().is_ok_and(|&continues| continues)
                    && indexer.unfinished().is_none()
                    && !found.damage.is_empty()
                {
                    found.note(None, range, keys_of(&block));
                    continue;
                }
                let mut slots = 0..;
                let mut emit = |key: &[u8], address: Option<Address>| {
                    found.supersede(key);
                    visit(
                        key,
                        address,
                        (
                            address.map_or(block.offset, |address| address.offset),
                            slots.next().unwrap_or(0),
                        ),
                    );
                };
                let indexed = checked.and_then(|_| {
                    (segment as &dyn BlockFile).at(block.offset, indexer.visit(&block, &mut emit))
                });
                let Err(error) = indexed else { continue };
                (
                    Damage::new(segment.path(), range, Damage::from_error(error)?.reason),
                    keys_of(&block),
                )
            }
            Err(damage) => (damage, Vec::new()),
        };
        let mut unusable = damage.bytes.clone();
        if let Some((key, start)) = indexer.abandon() {
            keys.push(key);
            unusable.start = start;
        }
        found.note(Some(damage), unusable, keys);
    }
    let len = segment.meta.len;
    if found.last_mark.is_none_or(|(_, end)| end < len)
        && found.damage.last().is_none_or(|last| last.bytes.end < len)
    {
        let (key, start) = indexer.abandon().unzip();
        found.note(
            Some(Damage::new(segment.path(), len..len, "the segment ends before its mark")),
            start.unwrap_or(len)..len,
            key,
        );
    }
    Ok(found.finish())
}

/// Checks all that one block says by itself, and returns whether it continues a value.
fn check_block(
    segment: &Segment,
    block: &Block<'_>,
    buffer: &mut Vec<u8>,
    found: &mut Inspection,
) -> Result<bool> {
    let damaged = |reason| Error::corrupt(segment.path(), block.offset, reason);
    block.body().map_err(damaged)?;
    if block.offset == 0 {
        let header = Header::decode(block, segment.path())?;
        require(
            header.segment_id == segment.meta.id,
            "the file is another segment, or another store's",
        )
        .map_err(damaged)?;
    }
    if let Some(mark) = Mark::decode(block).map_err(damaged)? {
        found.last_mark = Some((mark, block.end()));
    }
    let mut continues = false;
    if Records::of(block).map_err(damaged)?.plain_len > 0 {
        value::for_each_record(segment, block, buffer, |record, _, _| {
            continues = record.value_offset > 0;
            Ok(())
        })?;
    }
    Ok(continues)
}

/// Replaces the keys of the damage in segments, given by identity, with those that the index has
/// there.
pub fn name_live_keys(view: &View, inspections: &mut HashMap<u64, Inspection>) -> Result<()> {
    if inspections.values().all(|inspection| inspection.damage.is_empty()) {
        return Ok(());
    }
    let mut hits = Vec::new();
    let mut entries = view.entries(Direction::Forward, std::ops::Bound::Unbounded)?;
    while let Some((key, address)) = entries.read()? {
        let Some(address) = address.filter(|address| !Journal::holds(address.position)) else {
            continue;
        };
        let id = view.version.segments[view.version.segment_at(address.position)?].meta.id;
        if let Some(inspection) =
            inspections.get(&id).filter(|inspection| !inspection.is_usable(address.offset))
        {
            let number =
                inspection.damage.partition_point(|damage| damage.bytes.end <= address.offset);
            hits.push((id, number.min(inspection.damage.len() - 1), key.to_vec()));
        }
    }
    inspections
        .values_mut()
        .flat_map(|inspection| &mut inspection.damage)
        .for_each(|damage| damage.keys.clear());
    for (id, number, key) in hits {
        inspections.entry(id).and_modify(|inspection| inspection.damage[number].keys.push(key));
    }
    Ok(())
}
