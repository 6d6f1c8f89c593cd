//! One step of compaction: neighbouring segments become one that holds only what is still needed.

use std::sync::Arc;

use super::Keeper;
use super::plan::{Group, Plan, has_codec};
use crate::blocks::{BlockFile, Packer, value};
use crate::disk::Folder;
use crate::error::Result;
use crate::format::block::Block;
use crate::format::manifest::SegmentMeta;
use crate::format::names::SegmentName;
use crate::format::record::Records;
use crate::index::{self, Run, Spool};
use crate::progress::Progress;
use crate::segment::{Draft, Segment, SegmentWriter};
use crate::store::config::block_size;
use crate::store::read::points_at;

/// Packers share out a segment in slices of about this many bytes, stored and inflated.
const SLICE_BYTES: usize = 1 << 20;

/// Decides the fate of one segment's records.
#[derive(Clone)]
struct Sieve {
    segment: Arc<Segment>,
    runs: Arc<[Arc<Run>]>,
    /// Tombstones before this offset cover no value that will be left.
    spent_tombstones_end: u64,
    /// Whole blocks that inflate to this much are copied as they are. `None` to copy none.
    copy_from_len: Option<usize>,
}

impl Sieve {
    fn pack(&self, blocks: &[Block<'_>], mut packer: Packer) -> Result<Vec<u8>> {
        let file: &dyn BlockFile = &*self.segment;
        let (mut keep, mut buffer) = (Vec::new(), Vec::new());
        for block in blocks {
            // Damage is never dropped, even where the directory says that nothing in it is alive.
            let body = file.at(block.offset, block.body())?;
            let mut records = file.at(block.offset, Records::of(block))?;
            keep.clear();
            while let Some((record, place)) = file.at(block.offset, records.read())? {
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
                packer.copy(block, body, file.binding().envelope)?;
            } else {
                value::for_each_record(file, block, &mut buffer, |record, place, data| {
                    if keep[place.slot as usize] { packer.push(record, data) } else { Ok(()) }
                })?;
            }
        }
        packer.finish()
    }
}

impl Keeper {
    /// Replaces a group of segments. `purged` says that no earlier segment holds a value that was
    /// dead when they were planned, so that their tombstones of that time can go.
    pub(super) fn rewrite(
        &self,
        plan: &Plan,
        group: Group,
        purged: bool,
        progress: &Progress,
    ) -> Result<()> {
        let (writer, settings) = (&self.writer, &self.writer.settings);
        let planned = &plan.segments[group];
        let (first, last) = (&planned[0].0, &planned[planned.len() - 1].0);
        progress.advance(0)?;
        writer.seal(last.id)?;
        let version = writer.catalog.current();
        let inputs = version.segments
            [version.segment_at(first.name.last)?..=version.segment_at(last.name.last)?]
            .to_vec();
        let runs: Arc<[_]> = version.runs.as_slice().into();
        drop(version);

        let generation =
            1 + planned.iter().map(|(meta, _)| meta.name.generation).max().unwrap_or(0);
        let name = SegmentName {
            first: first.name.first,
            last: last.name.last,
            generation,
            codec: settings.codec.clone(),
        };
        let encoding = writer.encoding();
        let block_size = block_size(settings, &encoding);
        let (mut output, draft) =
            SegmentWriter::create(&writer.disk, writer.store_id, settings, name, &encoding)?;
        let mut spool = Spool::new(&self.home);
        for (segment, (meta, _)) in inputs.iter().zip(planned) {
            let same_encoding =
                has_codec(meta, settings) && meta.dictionary_id == encoding.dictionary_id();
            let sieve = Sieve {
                segment: segment.clone(),
                runs: runs.clone(),
                spent_tombstones_end: if purged { meta.len } else { 0 },
                copy_from_len: (same_encoding && !plan.recompress).then_some(block_size / 2),
            };
            let mut walker = segment.walk(0)?;
            let next_job = || {
                let (mut blocks, mut bytes) = (Vec::new(), 0);
                while bytes < SLICE_BYTES
                    && let Some(block) = walker.read()?
                {
                    progress.advance(block.head.len as u64)?;
                    bytes +=
                        block.head.len + Records::of(&block).map_or(0, |records| records.plain_len);
                    blocks.push(block.detach());
                }
                let (sieve, packer) =
                    (sieve.clone(), Packer::for_segment(encoding.clone(), block_size));
                Ok((!blocks.is_empty()).then_some(move || sieve.pack(&blocks, packer)))
            };
            writer.pool.run_in_order(next_job, |mut blocks| {
                output.append(&mut blocks, &mut |key, address| {
                    address.iter().for_each(|_| spool.push(key, address))
                })?;
                spool.relieve()?;
                self.merge_due(runs.len())
            })?;
        }
        output.mark(inputs[inputs.len() - 1].meta.seq, true)?;
        // Or a power cut could leave a torn segment in the place of whole ones.
        output.sync()?;
        let new_runs = spool.finish()?;
        writer.health.guard(|| self.install(output.meta, draft, &inputs, runs.len(), new_runs))
    }

    /// The manifest goes first. Recovery can then finish the renames, and never has to index the
    /// output.
    fn install(
        &self,
        meta: SegmentMeta,
        draft: Draft,
        inputs: &[Arc<Segment>],
        runs_before: usize,
        runs: Vec<Arc<Run>>,
    ) -> Result<()> {
        let (disk, name) = (&self.writer.disk, meta.name.to_string());
        draft.rename(Folder::Tmp, &meta.name)?;
        // Or the manifest could list a segment whose name is lost.
        disk.sync_folder(Folder::Tmp)?;
        self.writer.catalog.publish(|version| {
            let start =
                version.segments.partition_point(|segment| segment.position() < meta.name.first);
            version
                .segments
                .splice(start..start + inputs.len(), [Segment::new(&version.shelf, meta)]);
            // Before the runs of later writes, so that a put made meanwhile still wins.
            version.runs.splice(runs_before..runs_before, runs);
        })?;
        disk.rename((Folder::Tmp, &name), (Folder::Segments, &name))?;
        inputs.iter().try_for_each(|input| input.retire())?;
        // Or a power cut could show other tools the inputs again, deleted values and all.
        disk.sync_folder(Folder::Segments)
    }
}
