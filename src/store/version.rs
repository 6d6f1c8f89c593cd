//! The set of files that make up a store at one moment, and the way from one such set to the next.

use std::sync::{Arc, Mutex, RwLock};

use crate::blocks::BlockFile;
use crate::disk::{Access, Disk, Folder};
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, State};
use crate::format::names;
use crate::index::Run;
use crate::journal::Journal;
use crate::segment::{Segment, Shelf};
use crate::threads::{lock, unpoisoned};

/// Every write is either in one of the journals, or in the segments and the runs. All oldest first.
#[derive(Clone)]
pub struct Version {
    pub shelf: Arc<Shelf>,
    pub state: State,
    pub segments: Vec<Arc<Segment>>,
    pub runs: Vec<Arc<Run>>,
    pub journals: Vec<Arc<Journal>>,
}

impl Version {
    pub fn empty(shelf: &Arc<Shelf>, state: State) -> Self {
        Self {
            shelf: shelf.clone(),
            state,
            segments: Vec::new(),
            runs: Vec::new(),
            journals: Vec::new(),
        }
    }

    pub fn disk(&self) -> &Disk {
        &self.shelf.disk
    }

    /// The last write that the segments hold.
    pub fn last_seq(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.meta.seq)
    }

    pub fn last_position(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.position())
    }

    /// Which of the segments an address with this position lies in.
    #[inline]
    pub fn segment_at(&self, position: u64) -> Result<usize> {
        self.segments
            .binary_search_by_key(&position, |segment| segment.position())
            .map_err(|_| self.dangling())
    }

    /// The file that an address with this position lies in.
    #[inline]
    pub fn file(&self, position: u64) -> Result<&dyn BlockFile> {
        match self.journal_at(position) {
            Some(journal) => Ok(&**journal),
            None => Ok(&*self.segments[self.segment_at(position)?]),
        }
    }

    /// The same, kept readable for as long as it is held.
    pub fn shared_file(&self, position: u64) -> Result<Arc<dyn BlockFile>> {
        match self.journal_at(position) {
            Some(journal) => Ok(journal.clone()),
            None => Ok(self.segments[self.segment_at(position)?].clone()),
        }
    }

    fn journal_at(&self, position: u64) -> Option<&Arc<Journal>> {
        self.journals.iter().find(|journal| journal.position() == position)
    }

    fn dangling(&self) -> Error {
        Error::corrupt(
            &self.disk().folder(Folder::Index),
            0,
            "the index names a segment that the store does not have",
        )
    }

    pub fn index_is_damaged(&self) -> bool {
        self.runs.iter().any(|run| run.is_damaged())
    }

    pub fn manifest(&self) -> Manifest {
        Manifest {
            state: self.state.clone(),
            segments: self.segments.iter().map(|segment| segment.meta.clone()).collect(),
            runs: self.runs.iter().map(|run| run.id).collect(),
        }
    }
}

/// Replaces the manifest atomically and durably.
pub fn write_manifest(disk: &Disk, manifest: &Manifest) -> Result<()> {
    let file = disk.open(Folder::Root, names::NEW_MANIFEST, Access::Create)?;
    file.write(0, &manifest.encode())?;
    // Or a power cut could leave the name on a torn file.
    file.sync()?;
    disk.rename((Folder::Root, names::NEW_MANIFEST), (Folder::Root, names::MANIFEST))?;
    // Or the old manifest could come back after the files that only it needs are gone.
    disk.sync_folder(Folder::Root)
}

/// The current version. Readers hold its lock only to clone a pointer, and never across I/O.
pub struct Catalog {
    current: RwLock<Arc<Version>>,
    publishing: Mutex<()>,
}

impl Catalog {
    pub fn new(version: Version) -> Self {
        Self { current: RwLock::new(Arc::new(version)), publishing: Mutex::new(()) }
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
        // Dropping a version can delete files, which no reader should wait for.
        drop(current);
        drop(old);
    }

    /// Makes an edit of the segments, runs or state durable, and only then visible.
    pub fn publish(&self, edit: impl FnOnce(&mut Version)) -> Result<()> {
        let _turn = lock(&self.publishing);
        let old = self.current();
        let mut next = Version::clone(&old);
        edit(&mut next);
        // From here on the manifest may list them, even if writing it seems to fail.
        if next.runs.iter().filter(|run| !run.set_listed(true)).count() > 0 {
            // Or a power cut could leave a manifest that lists a run whose name is lost.
            next.disk().sync_folder(Folder::Index)?;
        }
        write_manifest(next.disk(), &next.manifest())?;
        for run in old.runs.iter().filter(|run| !next.runs.iter().any(|kept| kept.id == run.id)) {
            run.set_listed(false);
        }
        let last_seq = next.last_seq();
        self.replace(|current| {
            next.journals = current
                .journals
                .iter()
                .filter(|journal| journal.first_seq > last_seq)
                .cloned()
                .collect();
            next
        });
        Ok(())
    }
}
