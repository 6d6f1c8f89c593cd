//! One step of compaction: neighbouring segments become one that holds only what is still needed.

use std::sync::Arc;

use super::Maintenance;
use super::merge::count_through;
use super::plan::{Group, Plan, Scope};
use crate::blocks::{BlockFile, Packer, value};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::manifest::Usage;
use crate::format::names::SegmentName;
use crate::format::record::Records;
use crate::index::{self, Run, Spool};
use crate::progress::Progress;
use crate::segment::{Segment, SegmentWriter};
use crate::store::config::block_size;
use crate::store::read::points_at;

/// Packers share out a segment in slices of about this many bytes, stored and inflated.
const SLICE_BYTES: usize = 1 << 20;

/// What becomes of the tombstones that a group had when it was planned.
#[derive(Clone, Copy, PartialEq)]
pub enum Tombstones {
    /// No earlier segment holds a value that they cover.
    Spent,
    Needed,
}

/// Decides the fate of one segment's records.
#[derive(Clone)]
struct CompactionFilter {
    segment: Arc<Segment>,
    runs: Arc<[Arc<Run>]>,
    /// Tombstones before this offset cover no value that will be left.
    spent_tombstones_end: u64,
    /// Whole blocks that inflate to this much are copied as they are. `None` to copy none.
    copy_from_len: Option<usize>,
}

impl CompactionFilter {
    fn pack(&self, blocks: &[Block<'_>], mut packer: Packer) -> Result<Vec<u8>> {
        let file: &dyn BlockFile = &*self.segment;
        let (mut keep, mut buffer) = (Vec::new(), Vec::new());
        for block in blocks {
            // Damage is never dropped, even where the directory says that nothing in it is alive.
            let body = file.or_corrupt(block.offset, block.body())?;
            let mut records = file.or_corrupt(block.offset, Records::of(block))?;
            keep.clear();
            while let Some((record, place)) = file.or_corrupt(block.offset, records.read())? {
                keep.push(match index::lookup(&self.runs, record.key)? {
                    Some(address) => {
                        points_at(&address, self.segment.position(), block, &record, place)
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
        packer.finish()
    }
}

impl Maintenance {
    /// Replaces a group of segments with one.
    pub(super) fn rewrite(
        &self,
        plan: &Plan,
        group: Group,
        tombstones: Tombstones,
        progress: &Progress,
    ) -> Result<()> {
        let (writer, settings) = (&self.writer, &self.writer.settings);
        let planned = &plan.segments[group];
        let (first, last) = (&planned[0], &planned[planned.len() - 1]);
        progress.advance(0)?;
        writer.appender().close_through(last.position());
        let version = self.version();
        let span = version.segment_at(first.position())?..version.segment_at(last.position())? + 1;
        let (inputs, runs) =
            (version.segments[span.clone()].to_vec(), Arc::<[_]>::from(version.runs()));
        let newest_run = runs.last().map(|run| run.id);
        drop(version);

        let generation = 1 + planned.iter().map(|meta| meta.name.generation).max().unwrap_or(0);
        let name = SegmentName {
            first: first.name.first,
            last: last.name.last,
            generation,
            codec: settings.codec.clone(),
        };
        let encoding = writer.encoding();
        let block_size = block_size(settings, &encoding);
        let mut output =
            SegmentWriter::create(&writer.disk, writer.store_id, settings, name, &encoding)?;
        let mut spool = Spool::new(&writer.disk);
        for (segment, planned) in inputs.iter().zip(planned) {
            let may_copy = plan.scope == Scope::Needed && plan.has_present_encoding(planned);
            let filter = CompactionFilter {
                segment: segment.clone(),
                runs: runs.clone(),
                spent_tombstones_end: if tombstones == Tombstones::Spent { planned.len } else { 0 },
                copy_from_len: may_copy.then_some(block_size / 2),
            };
            let mut reader = (&**segment as &dyn BlockFile).blocks(0..segment.meta.len)?;
            let next_job = || {
                let (mut blocks, mut bytes) = (Vec::new(), 0);
                while bytes < SLICE_BYTES
                    && let Some(block) = reader.read()?
                {
                    progress.advance(block.head.len as u64)?;
                    bytes +=
                        block.head.len + Records::of(&block).map_or(0, |records| records.plain_len);
                    blocks.push(block.detach());
                }
                let (filter, packer) =
                    (filter.clone(), Packer::for_segment(encoding.clone(), block_size));
                Ok((!blocks.is_empty()).then_some(move || filter.pack(&blocks, packer)))
            };
            writer.pool.run_in_order(next_job, |mut blocks| {
                output.append(&mut blocks, &mut |key, address| {
                    if address.is_some() {
                        spool.push(key, address);
                    }
                })?;
                spool.spill_if_full()?;
                self.merge_due(newest_run)
            })?;
        }
        let new_runs = spool.finish()?;
        // Or writers would wait for this at the commit.
        output.sync()?;

        let live_of = |segments: &[Arc<Segment>]| {
            segments.iter().map(|segment| segment.meta.live).sum::<Usage>()
        };
        let last_write = inputs[inputs.len() - 1].meta.mark.write;
        let mut appender = writer.appender();
        writer.health.run(|| {
            appender.commit(output, last_write, |edit, meta| {
                meta.live =
                    carry_over(live_of(&inputs), live_of(&edit.segments[span]), meta.contents.all);
                edit.state.replaced = inputs.iter().map(|input| input.meta.fingerprint()).collect();
                // Before the runs of later writes, so that a put made meanwhile still wins.
                let at = count_through(&writer.disk, &edit.runs, newest_run)?;
                edit.runs.splice(at..at, new_runs);
                Ok(())
            })
        })
    }
}

/// What is alive of the `copied` values, given what was alive in the inputs `before` and is `now`.
fn carry_over(before: Usage, now: Usage, copied: Usage) -> Usage {
    // Packed anew, the values have other shares of their blocks, so only that figure is not exact.
    let scaled = u128::from(copied.stored_bytes) * u128::from(now.stored_bytes)
        / u128::from(before.stored_bytes.max(1));
    if now.values == copied.values { copied } else { Usage { stored_bytes: scaled as u64, ..now } }
}
