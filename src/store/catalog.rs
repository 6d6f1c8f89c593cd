//! The current version, and the one way to the next: a commit to the manifest.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Mutex, RwLock};

use super::version::{Index, Version};
use crate::disk::{Disk, File, Folder};
use crate::error::Result;
use crate::format::manifest::{Manifest, State};
use crate::format::names;
use crate::index::Run;
use crate::segment::Segment;
use crate::threads::{lock, unpoisoned};

/// The manifest is written anew once its changes are this much longer than its first entry.
const CHANGES_ALLOWANCE: u64 = 256 << 10;

/// What a commit may change.
pub struct Edit {
    pub state: State,
    pub segments: Vec<Arc<Segment>>,
    pub runs: Vec<Arc<Run>>,
}

/// Readers hold its lock only to clone a pointer, and never across I/O.
pub struct Catalog {
    current: RwLock<Arc<Version>>,
    /// `None` if the next commit must write the manifest anew, as a writer's first one does.
    manifest: Mutex<Option<ManifestFile>>,
    /// How many times a rebuilt index has taken the place of the listed one.
    pub index_rebuilds: AtomicU64,
}

impl Catalog {
    pub fn new(version: Version) -> Self {
        let current = RwLock::new(Arc::new(version));
        Self { current, manifest: Mutex::new(None), index_rebuilds: 0.into() }
    }

    #[inline]
    pub fn current(&self) -> Arc<Version> {
        unpoisoned(self.current.read()).clone()
    }

    /// Moves to the version that `next` derives, in memory only.
    pub fn replace(&self, next: impl FnOnce(&Version) -> Version) {
        let mut current = unpoisoned(self.current.write());
        let next = Arc::new(next(&current));
        let old = std::mem::replace(&mut *current, next);
        // Dropping a version can unmap files, which no reader should wait for.
        drop(current);
        drop(old);
    }

    /// Makes an edit durable, and only then visible. After an error nothing has changed, unless it
    /// was a failed sync: then either version may be on the disk.
    pub fn commit(&self, edit: impl FnOnce(&mut Edit) -> Result<()>) -> Result<()> {
        let mut manifest = lock(&self.manifest);
        let old = self.current();
        let rebuilt = old.index.rebuilt.get();
        let old_runs = rebuilt.unwrap_or(&old.index.listed);
        let mut next = Edit {
            state: old.state.clone(),
            segments: old.segments.to_vec(),
            runs: old_runs.clone(),
        };
        edit(&mut next)?;
        let Edit { state, segments, runs } = next;
        let same_runs = runs.iter().map(|run| run.id).eq(old.index.listed.iter().map(|run| run.id));
        let same_segments =
            segments.iter().map(Arc::as_ptr).eq(old.segments.iter().map(Arc::as_ptr));
        let index = if same_runs && same_segments { old.index.clone() } else { Index::new(runs) };
        let mut next = Version::new(&old.env, state, segments, index);

        if next.index.listed.iter().any(|run| run.is_temporary()) {
            // Or a power cut could leave a manifest that lists a run whose name is lost.
            old.disk().sync_folder(Folder::Index)?;
        }
        let written = ManifestFile::write(&mut manifest, &old, &next);
        if may_have_committed(&written) {
            next.index.listed.iter().for_each(|run| run.keep());
        }
        written?;

        for run in old.index.listed.iter().chain(old_runs) {
            // Whoever still reads it has it open.
            if next.index.listed.iter().all(|kept| kept.id != run.id) {
                old.disk().discard(Folder::Index, &names::run(run.id));
            }
        }
        self.index_rebuilds.fetch_add(rebuilt.is_some().into(), SeqCst);
        let last_seq = next.last_seq();
        self.replace(|current| {
            next.journals.clone_from(&current.journals);
            next.journals.retain(|journal| journal.first.seq > last_seq);
            next
        });
        Ok(())
    }

    /// Folds the manifest's changes into its first entry. Damage to it can then not pass for a torn
    /// change.
    pub fn tidy(&self) -> Result<()> {
        let has_changes = lock(&self.manifest).take_if(|file| file.len > file.first_len).is_some();
        if has_changes { self.commit(|_| Ok(())) } else { Ok(()) }
    }
}

/// Whether the files that a commit lists must be kept.
pub fn may_have_committed(outcome: &Result<()>) -> bool {
    outcome.as_ref().err().is_none_or(|error| error.is_failed_sync())
}

struct ManifestFile {
    file: File,
    first_len: u64,
    len: u64,
    /// Of the whole file.
    checksum: u32,
}

impl ManifestFile {
    /// Appends what changed if it can, so that the cost does not grow with the store.
    fn write(slot: &mut Option<Self>, old: &Version, next: &Version) -> Result<()> {
        let runs = next.index.listed.iter().map(|run| run.id).collect();
        let mut entry = Manifest { state: next.state.clone(), segments: Vec::new(), runs };
        let mut open = slot.take().filter(|open| open.len < 2 * open.first_len + CHANGES_ALLOWANCE);
        // A second name is a hard-linked copy's, which must not change.
        if let Some(linked) = &open
            && linked.file.status()?.links != 1
        {
            open = None;
        }
        for segment in next.segments.iter() {
            let known = old.segment_at(segment.meta.position()).ok().filter(|_| open.is_some());
            if !known.is_some_and(|at| Arc::ptr_eq(&old.segments[at], segment)) {
                entry.segments.push(segment.meta.clone());
            }
        }
        *slot = Some(match open {
            Some(open) => open.append(&entry)?,
            None => Self::create(next.disk(), &entry)?,
        });
        Ok(())
    }

    fn append(self, change: &Manifest) -> Result<Self> {
        let mut bytes = Vec::new();
        let checksum = change.put_entry(&mut bytes, self.checksum);
        self.file.write(self.len, &bytes)?;
        // This is the commit.
        self.file.sync()?;
        Ok(Self { len: self.len + bytes.len() as u64, checksum, ..self })
    }

    fn create(disk: &Disk, whole: &Manifest) -> Result<Self> {
        let (bytes, checksum) = whole.to_bytes();
        let mut file = disk.create(Folder::Root, names::NEW_MANIFEST)?;
        file.write(0, &bytes)?;
        // Or a power cut could leave the name on a torn file.
        file.sync()?;
        disk.rename((Folder::Root, names::NEW_MANIFEST), (Folder::Root, names::MANIFEST))?;
        // Or the old manifest could come back after the files that only it needs are gone.
        disk.sync_folder(Folder::Root)?;
        file.path = disk.path(Folder::Root, names::MANIFEST);
        let len = bytes.len() as u64;
        Ok(Self { file, first_len: len, len, checksum })
    }
}

/// Gives a folder its first manifest.
pub fn write_manifest(disk: &Disk, manifest: &Manifest) -> Result<()> {
    ManifestFile::create(disk, manifest).map(drop)
}
