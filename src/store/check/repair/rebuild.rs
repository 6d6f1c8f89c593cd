//! The steps of a repair.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::report::{self, RepairReport};
use super::restore::restore;
use super::salvage::Salvage;
use super::source::{FoundSegment, for_each_source};
use crate::blocks::value::Label;
use crate::disk::{self, Disk, Folder, TempName};
use crate::error::Result;
use crate::format::history::WriteId;
use crate::format::manifest::{SegmentMeta, State, digest};
use crate::format::names::{self, SegmentName};
use crate::format::node::Address;
use crate::progress::Progress;
use crate::segment::probe::{self, Probe};
use crate::segment::{Env, Segment, SegmentWriter};
use crate::store::catalog::{Catalog, may_have_committed};
use crate::store::check::Damage;
use crate::store::check::inspect::{Inspection, inspect};
use crate::store::config::Config;
use crate::store::open::{self, Basis, Loaded, load, require_store, set_aside};
use crate::store::read::{Entry, View};
use crate::store::time;
use crate::store::version::Version;
use crate::store::write::Writer;

pub fn repair(
    disk: &Disk,
    config: &Config,
    backup: Option<&Disk>,
    progress: &Progress,
) -> Result<RepairReport> {
    require_store(disk)?;
    let (env, _lock) = open::lock(disk, config)?;
    let mut loaded = load(&env, None)?;
    let mut report = report::read_pending(&env.disk, loaded.log.manifest.state.marks)?;
    if let Some(backup) = backup {
        restore(&env, &loaded, backup, &mut report, progress)?;
        loaded = load(&env, None)?;
    }
    report.end_unconfirmed |= loaded.log.basis == Basis::Segments;
    let before = loaded.version.take().map(|version| View::new(Arc::new(version)));
    let mut repair = Repair::new(&env, &loaded, report)?;
    for_each_source(&env, &loaded, progress, |source, inspection| {
        repair.add_segment(source, inspection)
    })?;
    let report = repair.finish(before.as_ref())?;
    drop((before, loaded));

    let writer = open::recover(&env, config)?;
    take_back_touches(&writer, &report.reverted)?;
    writer.catalog.tidy()?;
    report::hand_over(&env.disk, report)
}

/// The touches of a lost value must not make an older one look fresh.
fn take_back_touches(writer: &Writer, reverted: &[Vec<u8>]) -> Result<()> {
    let (version, mut labels) = (writer.catalog.current(), Vec::new());
    for key in reverted {
        if let Some(address) = version.lookup(key)?.filter(|address| address.touch.is_some()) {
            let own = Entry::at(&version, key, Address { touch: None, ..address })?.stat()?;
            labels.push((key, Label { time_ms: time::to_ms(own.time), metadata: None }));
        }
    }
    if !labels.is_empty() {
        writer.write(
            writer.front(),
            labels.iter().map(|(key, label)| (label.record(key), &[][..])),
        )?;
    }
    writer.flush_unaided()
}

struct Repair<'a> {
    env: &'a Arc<Env>,
    loaded: &'a Loaded,
    /// Its `marks` and `history` move on as segments are salvaged.
    state: State,
    /// Higher than that of any name in use.
    generation: u64,
    /// The highest sequence number that any file is known to have.
    highest_seq: u64,
    segments: Vec<SegmentMeta>,
    drafts: Vec<TempName>,
    /// One for each segment of the old log.
    inspections: Vec<Inspection>,
    /// The files in `segments/` that do not stay as they are.
    leaving: BTreeSet<SegmentName>,
    report: RepairReport,
}

impl<'a> Repair<'a> {
    fn new(env: &'a Arc<Env>, loaded: &'a Loaded, report: RepairReport) -> Result<Self> {
        let (listed, present) = (&loaded.log.manifest, probe::list(&env.disk)?);
        let mut state = listed.state.clone();
        let mut highest_seq = state.history.last().seq.max(state.synced_seq);
        // The result must come after every file here, or one that is left could pass for later.
        for name in &present {
            if let Some(Probe { meta, .. }) = Probe::of(&env.disk, name)? {
                state.marks = state.marks.max(meta.mark.number);
                highest_seq = highest_seq.max(meta.mark.write.seq);
            }
        }
        let names = present.iter().chain(listed.segments.iter().map(|meta| &meta.name));
        let generation = 1 + names.map(|name| name.generation).max().unwrap_or(0);
        let (segments, drafts, inspections) = Default::default();
        Ok(Self {
            env,
            loaded,
            state,
            generation,
            highest_seq,
            segments,
            drafts,
            inspections,
            leaving: present,
            report,
        })
    }

    fn is_harmed(&self) -> bool {
        !self.loaded.damage.is_empty() || !self.drafts.is_empty()
    }

    fn position(&self) -> u64 {
        self.segments.last().map_or(0, SegmentMeta::position)
    }

    fn start_segment(&self, last: u64, codec: &str, source: Option<&Segment>) -> Result<Salvage> {
        let name = SegmentName {
            first: self.position() + 1,
            last,
            generation: self.generation,
            codec: codec.into(),
        };
        Salvage::new(self.env, &self.state, name, source)
    }

    /// Ends a new segment, which goes on at least as far as `write`.
    fn push(&mut self, mut output: SegmentWriter, write: WriteId) -> Result<()> {
        let earlier =
            self.segments.last().map(|meta| meta.mark.write).filter(|last| last.seq > write.seq);
        self.state.marks += 1;
        output.mark(earlier.unwrap_or(write), self.state.marks, digest(&self.segments))?;
        // Or a power cut could leave a torn segment in the place of one that was only damaged.
        output.sync()?;
        self.segments.push(output.meta);
        self.drafts.extend(output.draft);
        Ok(())
    }

    fn add_segment(&mut self, source: FoundSegment, inspection: Inspection) -> Result<()> {
        let (meta, codec) = (&source.meta, self.state.settings.codec.clone());
        if meta.name.first > self.position() + 1 {
            let name = SegmentName::fresh(self.position() + 1, &codec).to_string();
            let path = self.env.disk.path(Folder::Segments, &name);
            self.report.damage.push(Damage::new(&path, 0..0, "the file is missing"));
            self.report.keys_unknown = true;
            let empty = self.start_segment(meta.name.first - 1, &codec, None)?.finish()?;
            self.push(empty, WriteId::default())?;
        }
        // Recovery cuts off a torn end, but only that of the last segment, which this may not stay.
        let in_place = source.found.as_ref().is_some_and(|(name, _)| *name == meta.name);
        let is_only_torn =
            in_place && source.len == meta.len && source.excess.is_none() && !self.is_harmed();
        if inspection.damage.is_empty() && (source.is_exact || is_only_torn) {
            self.leaving.remove(&meta.name);
            self.segments.push(meta.clone());
        } else {
            let segment = source.segment(self.env);
            let mut salvage =
                self.start_segment(meta.position(), &meta.name.codec, segment.as_ref())?;
            if let Some(segment) = &segment {
                salvage.add(segment, source.len, &inspection)?;
            }
            let seen = inspection
                .last_mark
                .map(|mark| mark.write)
                .filter(|seen| seen.seq > meta.mark.write.seq);
            self.push(salvage.finish()?, seen.unwrap_or(meta.mark.write))?;
        }
        self.report.damage.extend(source.excess);
        self.inspections.push(inspection);
        Ok(())
    }

    /// Adds a last segment with what the journals hold. Its mark is the one that vouches for the log.
    fn add_journals(&mut self) -> Result<()> {
        let (disk, listed) = (&self.env.disk, &self.loaded.log.manifest.state);
        let (basis, mut last) = (self.loaded.log.basis, listed.history.last());
        let mut salvage = self.start_segment(self.position() + 1, &listed.settings.codec, None)?;
        let missing = |report: &mut RepairReport, seq: u64| {
            let path = disk.path(Folder::Journal, &names::journal(seq + 1));
            report.damage.push(Damage::new(&path, 0..0, "writes from this one on are missing"));
            report.keys_unknown = true;
        };
        // These had been moved into segments, perhaps into the very ones that are damaged.
        for (&first_seq, _) in self.loaded.journal_files.0.range(..=last.seq) {
            self.report.set_aside.push(set_aside(
                disk,
                Folder::Journal,
                &names::journal(first_seq),
            )?);
        }
        for (&first_seq, found) in self.loaded.journal_files.0.range(last.seq + 1..) {
            let (journal, len) = (found.journal(listed.store_id, first_seq), found.file.len()?);
            let mut inspection = inspect(&journal, len, &Progress::new(), |_, _, _| {})?;
            self.highest_seq = self.highest_seq.max(first_seq).max(inspection.last_seq);
            let belongs = match basis {
                Basis::Manifest => !found.is_foreign(listed.store_id, first_seq, last),
                Basis::RestoredManifest => {
                    first_seq == last.seq + 1 && !found.is_foreign(listed.store_id, first_seq, last)
                }
                // The segments that would tie it to the others may be the ones that are lost.
                Basis::Segments => {
                    found.header.is_none_or(|header| header.store_id == listed.store_id)
                }
            };
            if !belongs {
                inspection.damage = vec![Damage::new(
                    &found.file.path,
                    0..len,
                    "the journal is not part of the store",
                )];
            } else {
                if first_seq > last.seq + 1 {
                    missing(&mut self.report, last.seq);
                }
                salvage.add(&journal, len, &inspection)?;
                let epoch = found.header.map_or(last.epoch, |header| header.epoch);
                last = WriteId { epoch, seq: inspection.last_seq.max(first_seq - 1) };
                self.report.keys_unknown |= inspection.hides_keys;
            }
            if !inspection.damage.is_empty() {
                self.report.set_aside.push(set_aside(
                    disk,
                    Folder::Journal,
                    &names::journal(first_seq),
                )?);
            }
            self.report.damage.extend(inspection.damage);
        }
        // Whatever said that later writes were synced, their keys have gone with them.
        if self.loaded.synced_seq > last.seq && !self.report.keys_unknown {
            missing(&mut self.report, last.seq);
        }
        let write = WriteId { epoch: disk::new_id(), seq: self.highest_seq + 1 };
        self.state.history.push(write);
        // What the dictionaries were trained on may be among the losses.
        self.state.last_death = write.seq;
        self.push(salvage.finish()?, write)
    }

    /// Commits the new log with a new index, and clears away what it replaces.
    fn finish(mut self, before: Option<&View>) -> Result<RepairReport> {
        let (env, disk, log) = (self.env, &self.env.disk, &self.loaded.log);
        let rescued_position = self.position() + 1;
        let harmed = self.is_harmed();
        if harmed {
            self.add_journals()?;
        }
        for stray in &log.strays {
            if stray.is_in_the_past(&log.manifest) && !harmed {
                // Recovery deletes it.
                self.leaving.remove(&stray.name);
            } else if !stray.is_in_the_past(&log.manifest) {
                let path = disk.path(Folder::Segments, &stray.name.to_string());
                self.report.damage.push(Damage::new(
                    &path,
                    0..0,
                    "the file is not part of the store",
                ));
                // It may be what is left of the segment that had its place.
                self.report.keys_unknown |= stray.probe.is_none();
            }
        }
        for name in &self.leaving {
            self.report.set_aside.push(set_aside(disk, Folder::Segments, &name.to_string())?);
        }
        let segments = Segment::all(env, &self.state, &self.segments);
        let catalog = Catalog::new(Version::index_anew(env, self.state, segments)?);

        let mut report = self.report;
        let positions = log.manifest.segments.iter().map(SegmentMeta::position).collect();
        report.add_losses(
            before,
            &catalog.current(),
            self.inspections,
            positions,
            rescued_position,
        )?;
        if let Some(cause) = self.loaded.damage.first().filter(|_| report.damage.is_empty()) {
            report.damage.push(Damage::from_error(cause.duplicate())?);
            report.keys_unknown = true;
        }
        // The keys of the later state that was set aside are not compared with the restored ones.
        report.keys_unknown |= log.basis == Basis::RestoredManifest;
        if harmed {
            report::write_pending(disk, &report, catalog.current().state.marks)?;
            // Or the manifest could list segments whose names are lost.
            disk.sync_folder(Folder::Segments)?;
        }
        let committed = catalog.commit(|_| Ok(()));
        if may_have_committed(&committed) {
            self.drafts.iter().for_each(TempName::keep);
        }
        committed?;
        for name in &self.leaving {
            disk.remove(Folder::Segments, &name.to_string())?;
        }
        // Otherwise recovery moves them into the segments.
        if harmed {
            for &first_seq in self.loaded.journal_files.0.keys() {
                disk.remove(Folder::Journal, &names::journal(first_seq))?;
            }
        }
        Ok(report)
    }
}
