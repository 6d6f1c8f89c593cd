//! Works out the current version of a store from its files, changing none of them.
//!
//! Normally that is the manifest and the journals after it. But the manifest may be missing, an old
//! copy or another store's, so it is believed only as far as the other files agree.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::adopt::{Adoption, reindex};
use super::folder::segment_names;
use crate::blocks::BlockFile;
use crate::disk::{self, Access, Folder};
use crate::error::{Error, Result, Tolerate};
use crate::format::manifest::{Manifest, Recount, SegmentMeta, State};
use crate::format::names::{self, SegmentName};
use crate::index::{Home, Run};
use crate::journal::{self, JournalFiles};
use crate::segment::{self, Segment, Shelf};
use crate::store::config::default_settings;
use crate::store::version::Version;

pub struct Survey {
    pub version: Version,
    /// The manifest on the disk, if it is readable.
    pub manifest: Option<Manifest>,
    /// The last segment is sound up to its committed length, once its last mark is written again.
    pub resumable: bool,
    /// Writes are missing from the journals, so `version` may hold older values.
    pub journal_damage: Option<Error>,
    /// Damage that was worked around.
    pub findings: Vec<Error>,
}

/// Surveys a store. A reader, which is whoever indexes in memory, may have a writer at work beside
/// it. Files that `previous` has open are used again.
pub fn survey(shelf: &Arc<Shelf>, home: &Home, previous: Option<&Version>) -> Result<Survey> {
    let mut attempts_left = 1000;
    loop {
        // Journals first: whichever is deleted after this is in the manifest that is read next.
        let journals = JournalFiles::open(&shelf.disk)?;
        let manifest_bytes = shelf.manifest_bytes()?;
        let mut surveyor = Surveyor {
            shelf,
            home,
            previous,
            journals: &journals,
            manifest_bytes,
            findings: Vec::new(),
            irregular: false,
        };
        let outcome = surveyor.run();
        attempts_left -= 1;
        if attempts_left == 0 || outcome.is_ok() && !surveyor.irregular || !surveyor.overtaken()? {
            return outcome;
        }
    }
}

struct Surveyor<'a> {
    shelf: &'a Arc<Shelf>,
    home: &'a Home,
    previous: Option<&'a Version>,
    journals: &'a JournalFiles,
    manifest_bytes: Option<Vec<u8>>,
    findings: Vec<Error>,
    /// Something was not as the manifest says, which a writer at work could explain.
    irregular: bool,
}

impl Surveyor<'_> {
    fn overtaken(&self) -> Result<bool> {
        Ok(self.home.in_memory
            && (self.shelf.manifest_bytes()? != self.manifest_bytes
                || !JournalFiles::open(&self.shelf.disk)?.0.keys().eq(self.journals.0.keys())))
    }

    /// Notes a finding, unless it is only that a writer has moved on: then the survey starts again.
    fn find(&mut self, finding: Error) -> Result<()> {
        self.irregular = true;
        if self.overtaken()? {
            return Err(finding);
        }
        self.findings.push(finding);
        Ok(())
    }

    fn about_manifest(&self, reason: &'static str) -> Error {
        Error::corrupt(&self.shelf.disk.path(Folder::Root, names::MANIFEST), 0, reason)
    }

    fn run(&mut self) -> Result<Survey> {
        let manifest = self.shelf.decode_manifest(self.manifest_bytes.as_deref())?;
        let present = segment_names(&self.shelf.disk, Folder::Segments)?;
        let believed = manifest
            .as_ref()
            .map(|manifest| self.follow_manifest(manifest, &present).intact())
            .transpose()?;
        let (mut version, resumable) = match believed.flatten() {
            Some(found) => found,
            None => {
                let reason = if manifest.is_some() {
                    "the manifest does not match the segments"
                } else {
                    "the manifest is missing or unreadable"
                };
                self.find(self.about_manifest(reason))?;
                (self.follow_segments(manifest.as_ref(), &present)?, true)
            }
        };
        for codec in
            BTreeSet::from_iter(version.segments.iter().map(|segment| &segment.meta.name.codec))
        {
            self.shelf.codecs.by_name(codec)?;
        }
        let known = self.previous.map_or(&[][..], |previous| &previous.journals);
        let replayed = self.journals.replay(version.state.store_id, version.last_seq(), known)?;
        version.journals = replayed.journals;
        self.irregular |= replayed.damage.is_some();
        Ok(Survey {
            version,
            manifest,
            resumable,
            journal_damage: replayed.damage,
            findings: std::mem::take(&mut self.findings),
        })
    }

    /// The manifest's segments and index, and whatever has been committed beyond them.
    fn follow_manifest(
        &mut self,
        manifest: &Manifest,
        present: &BTreeSet<SegmentName>,
    ) -> Result<(Version, bool)> {
        let mut version = Version::empty(self.shelf, manifest.state.clone());
        version.segments = manifest.segments.iter().map(|meta| self.segment(meta)).collect();
        let runs = self.open_runs(manifest)?;
        if let Some(runs) = runs
            .as_ref()
            .filter(|_| self.home.in_memory && self.journals.follow(manifest.last_seq()))
        {
            // Whatever lies beyond the manifest is a writer's work in progress, and in that
            // journal.
            version.runs.clone_from(runs);
            return Ok((version, true));
        }

        let all: Vec<_> =
            manifest.segments.iter().map(|meta| &meta.name).chain(present).cloned().collect();
        let live = names::unreplaced(&all);
        let (listed, unlisted) = live.split_at(live.len().min(manifest.segments.len()));
        if !listed.iter().eq(manifest.segments.iter().map(|meta| &meta.name)) {
            return Err(self.about_manifest("a segment that the manifest lists has been replaced"));
        }
        version.runs = runs.map_or_else(|| reindex(&version, self.home), Ok)?;

        let mut adoption = Adoption::new(self.home, self.journals);
        let resumable = self.adopt_tail(&mut version, &mut adoption)? || !unlisted.is_empty();
        let tail_grew = version.last_seq() > manifest.last_seq();
        unlisted.iter().try_for_each(|name| adoption.add_segment(&mut version, name))?;
        adoption.finish(&mut version)?;
        self.irregular |= version.manifest() != *manifest;
        // A crash leaves such writes only with their journal, or as one streamed value.
        if (tail_grew || version.last_seq() > manifest.last_seq() + 1)
            && !self.journals.follow(manifest.last_seq())
        {
            self.find(self.about_manifest("the manifest is older than the segments"))?;
        }
        Ok((version, resumable))
    }

    fn segment(&self, meta: &SegmentMeta) -> Arc<Segment> {
        let known = self
            .previous
            .and_then(|previous| previous.segments.get(previous.segment_at(meta.name.last).ok()?));
        match known.filter(|known| known.meta.id == meta.id && known.meta.len <= meta.len) {
            Some(known) => known.grown(meta.clone()),
            None => Segment::new(self.shelf, meta.clone()),
        }
    }

    /// The runs that the manifest lists, or `None` if one is missing or damaged.
    fn open_runs(&mut self, manifest: &Manifest) -> Result<Option<Vec<Arc<Run>>>> {
        let known = |id: u64| self.previous?.runs.iter().find(|run| run.id == id).cloned();
        let mut runs = Vec::new();
        for &id in &manifest.runs {
            let Some(run) = known(id)
                .map_or_else(|| Run::open(&self.shelf.disk, id), Ok)
                .intact()?
                .filter(|run| !run.is_damaged())
            else {
                let path = self.shelf.disk.path(Folder::Index, &names::run(id));
                return self
                    .find(Error::corrupt(
                        &path,
                        0,
                        "the index file is missing, damaged or another store's",
                    ))
                    .map(|()| None);
            };
            runs.push(run);
        }
        Ok(Some(runs))
    }

    /// Looks at the end of the last listed segment, and returns whether it may be appended to.
    fn adopt_tail(&mut self, version: &mut Version, adoption: &mut Adoption<'_>) -> Result<bool> {
        let Some(last) = version.segments.last().cloned() else { return Ok(false) };
        let Some(file) = last.file().intact()? else { return Ok(false) };
        let (offset, mark) = last.meta.last_mark(version.state.store_id);
        let (found, len) = (file.read(offset, mark.len())?, file.len()?);
        if len < offset || !mark.starts_with(&found) {
            // More data after a mark that is not ours: the manifest may be a backup's, or the file
            // another store's.
            let same_file = segment::read_header(&file, &last.meta.name)
                .intact()?
                .is_some_and(|header| header.segment_id == last.meta.id);
            if same_file && len > last.meta.len && !self.journals.follow(last.meta.seq) {
                return Err(
                    self.about_manifest("the last segment does not end as the manifest says")
                );
            }
            return Ok(false);
        }
        if len > last.meta.len && !last.meta.sealed {
            adoption.extend_last(version)?;
        }
        // A file cut right before its mark could be any file, unless its header says otherwise.
        let ours = found == mark
            || segment::read_header(&file, &last.meta.name)
                .intact()?
                .is_some_and(|header| header.segment_id == last.meta.id);
        Ok(ours && !last.meta.sealed)
    }

    /// The store that the segments make by themselves.
    fn follow_segments(
        &mut self,
        manifest: Option<&Manifest>,
        present: &BTreeSet<SegmentName>,
    ) -> Result<Version> {
        let live = names::unreplaced(&Vec::from_iter(present.iter().cloned()));
        let (store_id, settings) = match (live.last(), self.journals.0.values().next()) {
            (Some(name), _) => {
                let file =
                    self.shelf.disk.open(Folder::Segments, &name.to_string(), Access::Read)?;
                let header = segment::read_header(&Arc::new(file), name)?;
                (Some(header.store_id), header.settings)
            }
            (None, Some(file)) => {
                (journal::read_header(file)?.map(|(store_id, _)| store_id), default_settings())
            }
            (None, None) => (None, default_settings()),
        };
        let own =
            manifest.filter(|manifest| store_id.is_none_or(|id| id == manifest.state.store_id));
        let fresh = || State {
            store_id: store_id.unwrap_or_else(disk::new_id),
            settings,
            recount: Recount::default(),
        };
        let mut version =
            Version::empty(self.shelf, own.map_or_else(fresh, |manifest| manifest.state.clone()));
        let mut adoption = Adoption::new(self.home, self.journals);
        live.iter().try_for_each(|name| adoption.add_segment(&mut version, name))?;
        if let Some(last) = own
            .and_then(|manifest| manifest.segments.last())
            .filter(|last| last.seq > version.last_seq())
        {
            let path = self.shelf.disk.path(Folder::Segments, &last.name.to_string());
            return Err(Error::corrupt(
                &path,
                0,
                "the segments lack writes that the manifest lists",
            ));
        }
        adoption.finish(&mut version)?;
        Ok(version)
    }
}
