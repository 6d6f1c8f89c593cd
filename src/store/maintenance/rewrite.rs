//! One step of compaction: neighbouring segments become one that holds only what is still needed.

use std::sync::Arc;

use super::Maintenance;
use super::filter::CompactionFilter;
use super::merge::count_through;
use super::plan::{Group, Plan, Scope, has_codec};
use super::sort;
use crate::blocks::sieve::next_slice;
use crate::blocks::{BlockFile, Encoding, Packer};
use crate::error::Result;
use crate::format::manifest::{SegmentMeta, Usage};
use crate::format::names::SegmentName;
use crate::format::node::Address;
use crate::index::{self, Spool};
use crate::progress::Progress;
use crate::segment::{Segment, SegmentWriter};

/// What becomes of the tombstones and touches that a group had when it was planned.
#[derive(Clone, Copy, PartialEq)]
pub enum Tombstones {
    /// No earlier segment holds a record that they cover.
    Spent,
    Needed,
}

impl Maintenance {
    /// Replaces a group of segments with one.
    pub(super) fn rewrite(
        &self,
        plan: &Plan,
        group: Group,
        tombstones: Tombstones,
        encoding: Arc<Encoding>,
        progress: &Progress,
    ) -> Result<()> {
        let (writer, settings) = (&self.writer, &self.writer.settings);
        let planned = &plan.segments[group];
        let (first, last) = (&planned[0], &planned[planned.len() - 1]);
        let may_copy = |meta: &SegmentMeta| {
            plan.scope != Scope::Everything
                && has_codec(meta, settings)
                && meta.dictionary_id == encoding.dictionary_id()
        };
        // It was only to get a dictionary, and none helps.
        if planned.len() == 1 && first.is_clean() && may_copy(first) {
            return progress.advance(first.len);
        }
        progress.advance(0)?;
        writer.appender().close_through(last.position());
        let version = self.version();
        let span = version.segment_at(first.position())?..version.segment_at(last.position())? + 1;
        let (inputs, runs) =
            (version.segments[span.clone()].to_vec(), Arc::<[_]>::from(version.runs()));
        let newest_run = runs.last().map(|run| run.id);
        // The journals would take room for as long as they are held.
        let version = Arc::new(Arc::unwrap_or_clone(version).without_journals());
        let positions = first.name.first..=last.name.last;
        let later = &version.segments[span.end..];
        let has_later_touches = later.iter().any(|it| it.meta.contents.touch_bytes > 0);

        let generation = 1 + planned.iter().map(|meta| meta.name.generation).max().unwrap_or(0);
        let name = SegmentName {
            first: first.name.first,
            last: last.name.last,
            generation,
            codec: settings.codec.clone(),
        };
        let mut output =
            SegmentWriter::create(&writer.disk, writer.store_id, settings, name, &encoding)?;
        let (mut spool, mut to_sort) = (Spool::new(&writer.disk), Spool::new(&writer.disk));
        let packer = || Packer::new(encoding.clone(), settings.block_size);
        let mut append = |mut blocks: Vec<u8>, untouched: &[(Vec<u8>, Address)]| {
            let mut lookups = Ok(());
            output.append(&mut blocks, &mut |key, address| {
                let Some(mut address) = address else { return };
                // A touch in a later segment stays the value's.
                if has_later_touches && !address.is_touch() {
                    let old = index::lookup(&runs, key).map_err(|error| lookups = Err(error));
                    let touch = old.ok().flatten().and_then(|old| old.touch);
                    address.touch = touch.filter(|touch| !positions.contains(&touch.position));
                }
                spool.push(key, Some(address));
            })?;
            lookups?;
            untouched.iter().for_each(|(key, address)| spool.push(key, Some(*address)));
            spool.spill_if_full()?;
            self.merge_due(newest_run)
        };
        // What is sorted counts as done only once it is packed.
        let (sorts, mut uncounted) = (plan.scope == Scope::Everything, 0);
        for (segment, planned) in inputs.iter().zip(planned) {
            let filter = CompactionFilter {
                segment: segment.clone(),
                runs: runs.clone(),
                version: version.clone(),
                group: positions.clone(),
                spent_end: if tombstones == Tombstones::Spent { planned.len } else { 0 },
                fences: plan.fences[..].into(),
                may_copy: may_copy(planned),
                sorts,
            };
            let mut reader = (&**segment as &dyn BlockFile).blocks(0..segment.meta.len)?;
            let next_job = || {
                let (start, blocks) = (reader.offset, next_slice(&mut reader)?);
                let len = reader.offset - start;
                progress.advance(if sorts { 0 } else { len })?;
                uncounted += if sorts { len } else { 0 };
                let (filter, packer) = (filter.clone(), packer());
                Ok((!blocks.is_empty()).then_some(move || filter.pack(&blocks, packer)))
            };
            writer.pool.run_in_order(next_job, |filtered| {
                filtered
                    .to_sort
                    .iter()
                    .for_each(|(key, address)| to_sort.push(key, Some(*address)));
                to_sort.spill_if_full()?;
                append(filtered.blocks, &filtered.untouched)
            })?;
        }
        sort::pack_in_order(
            &writer.pool,
            &to_sort.finish()?,
            &version,
            packer,
            |blocks, stored| {
                let done = stored.min(uncounted);
                uncounted -= done;
                progress.advance(done).and_then(|()| append(blocks, &[]))
            },
        )?;
        progress.advance(uncounted)?;
        let new_runs = spool.finish()?;
        // Or writers would wait for this at the commit.
        output.sync()?;

        let live_of = |segments: &[Arc<Segment>]| {
            segments.iter().map(|segment| segment.meta.live).sum::<Usage>()
        };
        let stale_of = |segments: &[Arc<Segment>]| {
            segments.iter().map(|segment| segment.meta.stale_bytes).sum::<u64>()
        };
        let last_write = inputs[inputs.len() - 1].meta.mark.write;
        let mut appender = writer.appender();
        writer.health.run(|| {
            appender.commit(output, last_write, |edit, meta| {
                meta.stale_bytes = stale_of(&edit.segments[span.clone()]) - stale_of(&inputs);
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
