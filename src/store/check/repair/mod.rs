//! Makes a working store of whatever its segments and journals still hold.

mod report;
mod salvage;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

pub use report::RepairReport;
use salvage::Salvage;

use super::Damage;
use super::identify::{Identified, identify};
use super::inspect::{Inspection, inspect};
use crate::disk::{self, Access, Folder};
use crate::error::{Result, Tolerate};
use crate::format::manifest::{Manifest, Recount, SegmentMeta, State};
use crate::format::names::{self, SegmentName};
use crate::index::Home;
use crate::journal::{self, Journal, JournalFiles};
use crate::progress::Progress;
use crate::segment::{Segment, Shelf};
use crate::store::config::{Config, default_settings};
use crate::store::read::View;
use crate::store::recover::{self, require_store, segment_names, survey};
use crate::store::version::write_manifest;

struct Repair<'a> {
    shelf: &'a Arc<Shelf>,
    state: State,
    /// The segments that the store is known to have had.
    expected: Vec<SegmentMeta>,
    /// The segments that were found and had a place in the log.
    kept: Vec<SegmentName>,
    /// Higher than that of any name in use.
    generation: u64,
    /// The last position and write dealt with so far.
    position: u64,
    seq: u64,
    inspections: HashMap<u64, Inspection>,
    report: RepairReport,
}

pub fn repair(shelf: &Arc<Shelf>, config: &Config, progress: &Progress) -> Result<RepairReport> {
    require_store(shelf)?;
    let (disk, _lock) = (&shelf.disk, recover::lock(&shelf.disk)?);
    let manifest = shelf.manifest()?;
    let mut present = segment_names(disk, Folder::Segments)?;
    let staged = segment_names(disk, Folder::Tmp)?;
    for name in manifest.iter().flat_map(|manifest| &manifest.segments).map(|meta| &meta.name) {
        if staged.contains(name) && present.insert(name.clone()) {
            disk.rename((Folder::Tmp, &name.to_string()), (Folder::Segments, &name.to_string()))?;
        }
    }
    let files = present
        .iter()
        .map(|name| Ok((name.clone(), identify(shelf, name, manifest.as_ref())?)))
        .collect::<Result<Vec<_>>>()?;
    let journals = JournalFiles::open(disk)?;
    let state = choose_state(&files, manifest.as_ref(), &journals)?;
    let before = survey(shelf, &Home { disk: disk.clone(), in_memory: true }, None).intact()?;
    let before = before
        .map(|found| View::new(Arc::new(found.version)))
        .filter(|view| view.version.state.store_id == state.store_id);
    let listed = before
        .as_ref()
        .map(|view| view.version.manifest())
        .or(manifest)
        .filter(|listed| listed.state.store_id == state.store_id);
    let expected = listed.map(|listed| listed.segments).unwrap_or_default();
    let generation = 1 + present
        .iter()
        .chain(expected.iter().map(|meta| &meta.name))
        .map(|name| name.generation)
        .max()
        .unwrap_or(0);

    let mut repair = Repair {
        shelf,
        state,
        expected,
        kept: Vec::new(),
        generation,
        position: 0,
        seq: 0,
        inspections: HashMap::new(),
        report: RepairReport::default(),
    };
    let sources = repair.choose_sources(files)?;
    repair.mend_segments(sources, &journals, progress)?;
    let rescued = repair.mend_journals(&journals)?;
    // With a manifest that lists nothing, recovery indexes every segment anew.
    write_manifest(
        disk,
        &Manifest { state: repair.state.clone(), segments: Vec::new(), runs: Vec::new() },
    )?;
    let after = View::new(recover::recover(shelf, config)?.catalog.current());
    repair.conclude(before.as_ref(), &after, rescued)
}

/// The store is the one that most of the segments belong to.
fn choose_state(
    files: &[(SegmentName, Option<Identified>)],
    manifest: Option<&Manifest>,
    journals: &JournalFiles,
) -> Result<State> {
    let files = files.iter().filter_map(|(_, file)| file.as_ref());
    let listed_id = manifest.map(|manifest| manifest.state.store_id);
    let mut votes = HashMap::new();
    files.clone().for_each(|file| *votes.entry(file.store_id).or_insert(0) += 1);
    let journal_id = journals
        .0
        .values()
        .next()
        .map(journal::read_header)
        .transpose()?
        .flatten()
        .map(|(store_id, _)| store_id);
    let elected = files
        .clone()
        .map(|file| file.store_id)
        .max_by_key(|id| (votes[id], Some(*id) == listed_id));
    let store_id = elected.or(journal_id).or(listed_id).unwrap_or_else(disk::new_id);
    let settings = match manifest.filter(|_| listed_id == Some(store_id)) {
        Some(manifest) => Some(manifest.state.settings.clone()),
        None => files
            .filter(|file| file.store_id == store_id)
            .filter_map(|file| file.settings.clone())
            .next_back(),
    };
    Ok(State {
        store_id,
        settings: settings.unwrap_or_else(default_settings),
        recount: Recount::default(),
    })
}

impl Repair<'_> {
    /// Keeps a file in `damaged/`. The original stays until its replacement is durable.
    fn set_aside(&mut self, folder: Folder, name: &str) -> Result<()> {
        let disk = &self.shelf.disk;
        disk.create_folder(Folder::Damaged)?;
        let taken = disk.list(Folder::Damaged)?;
        let mut candidates = (0..)
            .map(|number| if number == 0 { name.to_owned() } else { format!("{number}-{name}") });
        let free = candidates.find(|candidate| !taken.contains(candidate)).unwrap_or_default();
        disk.link_or_copy(&disk.open(folder, name, Access::Read)?, Folder::Damaged, &free)?;
        // Or a power cut could lose the only name that the file has left.
        [Folder::Damaged, Folder::Root]
            .into_iter()
            .try_for_each(|folder| disk.sync_folder(folder))?;
        self.report.set_aside.push(disk.path(Folder::Damaged, &free));
        Ok(())
    }

    /// Sets aside the files that have no place in the log, and gives each of the others its place.
    fn choose_sources(
        &mut self,
        files: Vec<(SegmentName, Option<Identified>)>,
    ) -> Result<Vec<(SegmentName, SegmentMeta)>> {
        let is_own = |file: &Option<Identified>| {
            file.as_ref().is_some_and(|file| file.store_id == self.state.store_id)
        };
        let (own, foreign): (Vec<_>, Vec<_>) =
            files.into_iter().partition(|(_, file)| is_own(file));
        let live = BTreeSet::from_iter(names::unreplaced(&Vec::from_iter(
            own.iter().map(|(name, _)| name.clone()),
        )));
        let mut strays = Vec::from_iter(foreign.into_iter().map(|(name, _)| name));
        let mut sources: Vec<SegmentMeta> = Vec::new();
        for meta in own
            .into_iter()
            .filter_map(|(_, file)| Some(file?.meta))
            .filter(|meta| live.contains(&meta.name))
        {
            if sources.last().is_some_and(|last| last.name.last >= meta.name.first) {
                strays.push(meta.name);
            } else {
                sources.push(meta);
            }
        }
        for name in strays.iter().map(SegmentName::to_string) {
            let path = self.shelf.disk.path(Folder::Segments, &name);
            self.report.damage.push(Damage::new(
                &path,
                0..0,
                "the file is unreadable, or does not belong here",
            ));
            self.set_aside(Folder::Segments, &name)?;
            self.shelf.disk.remove(Folder::Segments, &name)?;
        }
        // Files whose names were swapped go back into the order of their marks.
        let mut by_seq = Vec::from_iter(sources.iter().filter(|meta| meta.seq > 0).cloned());
        by_seq.sort_by_key(|meta| std::cmp::Reverse((meta.seq, meta.name.last)));
        Ok(sources
            .into_iter()
            .map(|meta| (meta.name.clone(), by_seq.pop_if(|_| meta.seq > 0).unwrap_or(meta)))
            .collect())
    }

    fn mend_segments(
        &mut self,
        sources: Vec<(SegmentName, SegmentMeta)>,
        journals: &JournalFiles,
        progress: &Progress,
    ) -> Result<()> {
        progress.expect(sources.iter().map(|(_, meta)| meta.len).sum());
        let end = self
            .expected
            .iter()
            .map(|meta| &meta.name)
            .chain(sources.iter().map(|(place, _)| place))
            .map(|name| name.last)
            .max()
            .unwrap_or(0);
        for (place, mut meta) in sources {
            self.fill_gap(place.first - 1)?;
            let file_len = meta.len;
            meta.len = self
                .expected
                .iter()
                .filter(|known| known.id == meta.id)
                .map(|known| known.len)
                .fold(file_len, u64::max);
            let mut source = Segment::new(self.shelf, meta);
            let mut inspection = inspect(&source, progress, |_, _, _| {})?;
            // A torn checkpoint is left out, mark and all, so that its journal takes its place.
            if let Some(known) = self.expected.last().filter(|known| {
                known.id == source.meta.id && place.last == end && journals.follow(known.seq)
            }) && inspection.damage.last().is_some_and(|damage| damage.bytes.end > known.len)
            {
                source = Segment::new(
                    self.shelf,
                    SegmentMeta {
                        len: known.len,
                        seq: known.seq,
                        sealed: false,
                        ..source.meta.clone()
                    },
                );
                inspection = inspect(&source, &Progress::new(), |_, _, _| {})?;
            }
            self.move_to(place.last, inspection.last_mark.map_or(0, |(mark, _)| mark.seq));
            let may_stay_open =
                place.last == end && source.meta.len == file_len && journals.0.is_empty();
            let whole = inspection.damage.is_empty()
                && source.meta.name == place
                && source.meta.seq == self.seq;
            if !whole || !source.meta.sealed && !may_stay_open {
                // What a damaged segment replaced may hold what it has lost.
                let present = segment_names(&self.shelf.disk, Folder::Segments)?;
                for name in present.iter().filter(|name| {
                    !whole && (**name == source.meta.name || source.meta.name.replaces(name))
                }) {
                    self.set_aside(Folder::Segments, &name.to_string())?;
                }
                let name = SegmentName {
                    generation: self.generation,
                    codec: source.meta.name.codec.clone(),
                    ..place
                };
                let mut salvage = Salvage::new(self.shelf, &self.state, name, Some(&source))?;
                salvage.add_segment(&source, &inspection)?;
                salvage.install(self.seq)?;
            }
            self.inspections.insert(source.meta.id, inspection);
            self.kept.push(source.meta.name.clone());
        }
        self.fill_gap(end)
    }

    /// Sequence numbers go on from the highest that is known, so that the journals still follow on.
    fn move_to(&mut self, position: u64, seq: u64) {
        let known = self.expected
            [..self.expected.partition_point(|meta| meta.name.last <= position)]
            .last();
        (self.position, self.seq) =
            (position, self.seq.max(seq).max(known.map_or(0, |meta| meta.seq)));
    }

    /// Puts an empty segment in the place of those that are missing up to position `last`.
    fn fill_gap(&mut self, last: u64) -> Result<()> {
        let first = self.position + 1;
        if first > last {
            return Ok(());
        }
        let codec = self.state.settings.codec.clone();
        if self.expected.last().is_none_or(|known| known.name.last < last) {
            let path = self
                .shelf
                .disk
                .path(Folder::Segments, &SegmentName::fresh(first, &codec).to_string());
            self.report.damage.push(Damage::new(&path, 0..0, "the file is missing"));
        }
        self.move_to(last, 0);
        Salvage::new(
            self.shelf,
            &self.state,
            SegmentName { first, last, generation: self.generation, codec },
            None,
        )?
        .install(self.seq)
    }

    /// Moves the writes that only the journals hold into a segment, and returns its position.
    fn mend_journals(&mut self, journals: &JournalFiles) -> Result<u64> {
        let position = self.position + 1;
        let pending = journals.0.range(self.seq + 1..);
        if pending.clone().next().is_none() {
            return Ok(position);
        }
        let mut salvage = Salvage::new(
            self.shelf,
            &self.state,
            SegmentName::fresh(position, &self.state.settings.codec),
            None,
        )?;
        for (&first_seq, file) in pending {
            if first_seq > self.seq + 1 {
                let path = self.shelf.disk.path(Folder::Journal, &names::journal(self.seq + 1));
                self.report.damage.push(Damage::new(
                    &path,
                    0..0,
                    "the writes from this one up to the next journal are missing",
                ));
            }
            self.seq = self.seq.max(first_seq - 1);
            let inspection = salvage.add_journal(
                &Journal::new(file.clone(), self.state.store_id, first_seq),
                &mut self.seq,
            )?;
            if !inspection.damage.is_empty() {
                self.set_aside(Folder::Journal, &names::journal(first_seq))?;
            }
            self.report.damage.extend(inspection.damage);
        }
        // Past the name of every journal, so that recovery takes them all for spent.
        salvage.install(journals.0.keys().copied().fold(self.seq, u64::max))?;
        Ok(position)
    }
}
