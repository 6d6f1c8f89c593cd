//! The end of the write path: blocks go into a segment, and the manifest moves on.
//!
//! Each mark states which other segments there are, so every change to the list goes through here.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::frozen::Frozen;
use super::health::Health;
use crate::blocks::{BlockFile, Encoding};
use crate::disk::Folder;
use crate::error::{Error, Result};
use crate::format::history::WriteId;
use crate::format::manifest::{SegmentMeta, Usage, digest};
use crate::format::names::{self, SegmentName};
use crate::format::node::Address;
use crate::index::RunWriter;
use crate::segment::probe::{self, Likeness};
use crate::segment::{Segment, SegmentWriter, trim};
use crate::store::catalog::{Catalog, Edit, may_have_committed};
use crate::store::version::Version;

/// Takes a key, and its address unless it is deleted.
pub type Emit<'a> = &'a mut dyn FnMut(&[u8], Option<Address>) -> Result<()>;

pub struct Appender {
    catalog: Arc<Catalog>,
    health: Arc<Health>,
    /// A segment with this many bytes of records is full.
    segment_limit: u64,
    /// The segments up to this position take no more blocks.
    closed_through: u64,
    /// An attempt that failed may have left blocks after the last segment's mark.
    needs_trim: bool,
}

impl Appender {
    pub fn new(catalog: Arc<Catalog>, health: Arc<Health>, segment_limit: u64) -> Self {
        Self { catalog, health, segment_limit, closed_through: 0, needs_trim: false }
    }

    /// Sends all later writes to segments after this position.
    pub fn close_through(&mut self, position: u64) {
        self.closed_through = self.closed_through.max(position);
    }

    /// Moves a journal's writes into a segment and the index, and deletes the journal.
    pub fn flush(&mut self, frozen: Frozen) -> Result<()> {
        let Frozen { journal, encoding, sorted, slices } = frozen;
        let encoding = encoding.get()?;
        self.trim_after_failure()?;
        let version = self.catalog.current();
        let mut segment = match self.resume_last(&version, &encoding)? {
            Some(segment) => segment,
            None => {
                let (state, position) = (&version.state, version.last_position() + 1);
                let name = SegmentName::fresh(position, &state.settings.codec);
                SegmentWriter::create(
                    version.disk(),
                    state.store_id,
                    &state.settings,
                    name,
                    &encoding,
                )?
            }
        };
        self.needs_trim = segment.draft.is_none();
        let mut addresses = Vec::new();
        for slice in slices {
            segment.append(&mut slice?, &mut |_, address| addresses.push(address))?;
        }
        if addresses.len() != sorted.len() {
            let reason = "the journal changed while it was being packed";
            return Err(Error::corrupt(journal.path(), 0, reason));
        }
        let (last, table) = (journal.last_write(), journal.table());
        let mut entries = sorted.iter().map(|&number| table.records.key(number)).zip(addresses);
        let emit_all = |emit: Emit<'_>| entries.try_for_each(|(key, address)| emit(key, address));
        self.commit_writes(segment, emit_all, last, sorted.len() < table.end.records)?;
        version.disk().discard(Folder::Journal, &names::journal(journal.first.seq));
        Ok(())
    }

    /// The last segment, if it may take a whole journal's blocks in this encoding.
    fn resume_last(&self, version: &Version, encoding: &Encoding) -> Result<Option<SegmentWriter>> {
        let Some(last) = version.segments.last() else { return Ok(None) };
        let meta = &last.meta;
        let is_open = meta.position() > self.closed_through
            && meta.mark.number > 0
            && meta.record_bytes() < self.segment_limit
            && meta.dictionary_id == encoding.dictionary_id()
            && !SegmentWriter::has_long_empty_run(meta);
        // A damaged segment is left as it is.
        let Some((file, Likeness::Same)) = is_open.then(|| last.find()).transpose()?.flatten()
        else {
            return Ok(None);
        };
        let settings = probe::read_header(&file, &meta.name)?.map(|header| header.settings);
        if file.len()? != meta.len || settings.as_ref() != Some(&version.state.settings) {
            return Ok(None);
        }
        let file = version.disk().open_exclusive(Folder::Segments, &meta.name.to_string())?;
        Ok(file.map(|file| SegmentWriter::resume(file, meta.clone())))
    }

    fn trim_after_failure(&mut self) -> Result<()> {
        let version = self.catalog.current();
        if let Some(last) = version.segments.last().filter(|_| self.needs_trim) {
            trim(version.disk(), last)?;
        }
        self.needs_trim = false;
        Ok(())
    }

    /// Commits the writes up to `last`, which `segment` ends in. `entries` emits each key that they
    /// change, in order, and where its record is now. `overrides` says that they change some key twice.
    pub fn commit_writes(
        &mut self,
        segment: SegmentWriter,
        entries: impl FnOnce(Emit<'_>) -> Result<()>,
        last: WriteId,
        overrides: bool,
    ) -> Result<()> {
        let version = self.catalog.current();
        let (mut run, mut added) = (RunWriter::new(version.disk())?, Usage::default());
        // By position, what has died and how many bytes have gone stale.
        let mut losses = BTreeMap::<u64, (Usage, u64)>::new();
        entries(&mut |key, address| {
            let old = version.lookup(key)?;
            let value = address.filter(|address| !address.is_touch());
            added.add(value.as_ref().map(Usage::of).unwrap_or_default());
            let outdated = old.map_or(address.and_then(|new| new.touch), |old| old.touch);
            if let Some(touch) = outdated {
                losses.entry(touch.position).or_default().1 += u64::from(touch.stored);
            }
            if let Some(old) = old {
                let (killed, stale_bytes) = losses.entry(old.position).or_default();
                if address == value { killed.add(Usage::of(&old)) } else { *stale_bytes += 1 }
            }
            if value.is_some() || old.is_some() { run.push(key, address) } else { Ok(()) }
        })?;
        let run = run.finish()?;
        self.commit(segment, last, |edit, meta| {
            meta.live.add(added);
            if overrides || losses.values().any(|(killed, _)| killed.values > 0) {
                edit.state.last_death = last.seq;
            }
            for (position, (killed, stale_bytes)) in losses {
                let lose = |meta: &mut SegmentMeta| {
                    meta.live.remove(killed);
                    meta.stale_bytes += stale_bytes;
                };
                if position == meta.position() {
                    lose(meta);
                } else {
                    let segment = &mut edit.segments[version.segment_at(position)?];
                    let mut older = segment.meta.clone();
                    lose(&mut older);
                    *segment = segment.updated(older);
                }
            }
            edit.state.history.push(last);
            if run.count() > 0 {
                edit.runs.push(run);
            }
            Ok(())
        })
    }

    /// Marks `segment`, and commits it in the place of those whose positions it spans.
    pub fn commit(
        &mut self,
        mut segment: SegmentWriter,
        last: WriteId,
        change: impl FnOnce(&mut Edit, &mut SegmentMeta) -> Result<()>,
    ) -> Result<()> {
        if segment.draft.is_some() {
            self.trim_after_failure()?;
        }
        let (version, name) = (self.catalog.current(), segment.meta.name.clone());
        let disk = version.disk();
        let start = version.segments.partition_point(|other| other.meta.position() < name.first);
        let end = version.segments.partition_point(|other| other.meta.position() <= name.last);
        let others = version.segments[..start].iter().chain(&version.segments[end..]);
        segment.mark(last, version.state.marks + 1, digest(others.map(|other| &other.meta)))?;
        // Or a power cut could leave a manifest that is ahead of the data.
        segment.sync()?;
        if segment.draft.is_some() {
            // Or the manifest could list a segment whose name is lost.
            disk.sync_folder(Folder::Segments)?;
        }
        let (mut meta, draft) = (segment.meta, segment.draft);
        let draft_name = names::draft(meta.id());
        let committed = self.catalog.commit(|edit| {
            change(edit, &mut meta)?;
            edit.state.marks = meta.mark.number;
            let segment = match draft {
                Some(_) => Segment::new(&version.env, &Arc::default(), meta),
                None => edit.segments[start].updated(meta),
            };
            edit.segments.splice(start..end, [segment]);
            Ok(())
        });
        if let Some(draft) = draft.as_ref().filter(|_| may_have_committed(&committed)) {
            draft.keep();
        }
        committed?;
        self.needs_trim = false;
        if draft.is_none() {
            return Ok(());
        }
        let publish = || {
            disk.rename((Folder::Segments, &draft_name), (Folder::Segments, &name.to_string()))?;
            // Or after a power cut the segments alone could lack writes whose journal has gone.
            disk.sync_folder(Folder::Segments)?;
            for replaced in &version.segments[start..end] {
                disk.discard(Folder::Segments, &replaced.meta.name.to_string());
            }
            // Or a power cut could show other tools the replaced ones again, deleted values and all.
            if start < end { disk.sync_folder(Folder::Segments) } else { Ok(()) }
        };
        // Only recovery finishes this.
        publish().inspect_err(|error| self.health.poison(error))
    }
}
