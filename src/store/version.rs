//! The files that make up a store at one moment.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

use crate::blocks::{BlockFile, Check, Event, walk_to_flaw};
use crate::disk::{Disk, Folder};
use crate::error::{Error, Result};
use crate::format::manifest::{Contents, Manifest, SegmentMeta, State, Usage};
use crate::format::node::Address;
use crate::index::{self, Merged, Run, Spool};
use crate::journal::Journal;
use crate::segment::{Env, Segment};
use crate::threads::lock;

/// Every write is either in one of the journals, or in the segments and the index. All oldest first.
#[derive(Clone)]
pub struct Version {
    pub env: Arc<Env>,
    pub state: State,
    pub segments: Arc<[Arc<Segment>]>,
    pub index: Arc<Index>,
    pub journals: Vec<Arc<Journal>>,
    pinned: Arc<AtomicBool>,
}

/// The index of one list of segments.
#[derive(Default)]
pub struct Index {
    pub listed: Vec<Arc<Run>>,
    /// What takes the place of the listed runs once a read has found one damaged.
    pub rebuilt: OnceLock<Vec<Arc<Run>>>,
    /// Held during a rebuild. It keeps the damage that stopped one, which is not worth a second try.
    failure: Mutex<Option<Error>>,
}

impl Index {
    pub fn new(listed: Vec<Arc<Run>>) -> Arc<Self> {
        Arc::new(Self { listed, ..Self::default() })
    }

    pub fn is_damaged(&self) -> bool {
        self.listed.iter().any(|run| run.is_damaged())
    }
}

impl Version {
    pub fn new(
        env: &Arc<Env>,
        state: State,
        segments: Vec<Arc<Segment>>,
        index: Arc<Index>,
    ) -> Self {
        env.expect_blocks_of(state.settings.block_size);
        let (segments, pinned) = (segments.into(), Arc::default());
        Self { env: env.clone(), state, segments, index, journals: Vec::new(), pinned }
    }

    /// Indexes and counts `segments` from their directories.
    pub fn index_anew(env: &Arc<Env>, state: State, segments: Vec<Arc<Segment>>) -> Result<Self> {
        let (runs, contents) = build_index(&env.disk, &segments)?;
        let mut version = Self::new(env, state, segments, Index::new(runs));
        let counted = version.segments.iter().zip(contents).zip(version.count_live()?);
        let updated = counted.map(|((segment, contents), live)| {
            segment.updated(SegmentMeta { contents, live, stale_bytes: 0, ..segment.meta.clone() })
        });
        (version.segments, version.state.counted) = (updated.collect(), true);
        if version.segments.iter().any(|segment| segment.meta.contents.touch_bytes > 0) {
            version.count_stale()?;
        }
        Ok(version)
    }

    fn count_stale(&mut self) -> Result<()> {
        let mut stale = Vec::from_iter(self.segments.iter().map(|it| it.meta.contents.touch_bytes));
        let mut entries = Merged::of_runs(self.runs())?;
        while let Some((_, address)) = entries.read()? {
            if let Some(Address { position, touch: Some(touch), .. }) = address {
                stale[self.segment_at(position)?] += 1;
                stale[self.segment_at(touch.position)?] -= u64::from(touch.stored);
            }
        }
        let updated = self.segments.iter().zip(stale).map(|(segment, stale_bytes)| {
            segment.updated(SegmentMeta { stale_bytes, ..segment.meta.clone() })
        });
        self.segments = updated.collect();
        Ok(())
    }

    pub fn without_journals(self) -> Self {
        Self { journals: Vec::new(), ..self }
    }

    pub fn disk(&self) -> &Disk {
        &self.env.disk
    }

    /// The sequence number of the last write that the segments hold.
    pub fn last_seq(&self) -> u64 {
        self.state.history.last().seq
    }

    pub fn last_position(&self) -> u64 {
        self.segments.last().map_or(0, |segment| segment.meta.position())
    }

    #[inline]
    pub fn runs(&self) -> &[Arc<Run>] {
        self.index.rebuilt.get().unwrap_or(&self.index.listed)
    }

    /// Where the segments have `key`'s value.
    #[inline]
    pub fn lookup(&self, key: &[u8]) -> Result<Option<Address>> {
        self.with_index(|| index::lookup(self.runs(), key))
    }

    /// Runs `read`, and once more on a rebuilt index if it met a damaged one.
    #[inline]
    pub fn with_index<T>(&self, mut read: impl FnMut() -> Result<T>) -> Result<T> {
        match read() {
            Err(error) if error.is_corrupt() && self.index.is_damaged() => {
                self.rebuild_index()?;
                read()
            }
            outcome => outcome,
        }
    }

    /// The writer's next commit makes the result last. A reader keeps it in memory.
    pub fn rebuild_index(&self) -> Result<()> {
        let mut failure = lock(&self.index.failure);
        if let Some(error) = &*failure {
            return Err(error.duplicate());
        }
        if self.index.rebuilt.get().is_none() {
            let (runs, _) = build_index(self.disk(), &self.segments).inspect_err(|error| {
                *failure = error.is_corrupt().then(|| error.duplicate());
            })?;
            self.index.rebuilt.get_or_init(|| runs);
        }
        Ok(())
    }

    /// What the index points at in each segment. This reads all of it.
    pub fn count_live(&self) -> Result<Vec<Usage>> {
        self.with_index(|| {
            let mut usages = vec![Usage::default(); self.segments.len()];
            let mut entries = Merged::of_runs(self.runs())?;
            while let Some((_, address)) = entries.read()? {
                if let Some(address) = address {
                    usages[self.segment_at(address.position)?].add(Usage::of(&address));
                }
            }
            Ok(usages)
        })
    }

    /// Keeps every segment readable through a compaction by any process.
    pub fn pin(&self) -> Result<()> {
        if !self.pinned.load(Relaxed) {
            for segment in self.segments.iter() {
                match segment.pin() {
                    // Damage is for the reads that need the segment to report.
                    Err(error) if error.is_corrupt() => {}
                    pinned => pinned?,
                }
            }
            self.pinned.store(true, Relaxed);
        }
        Ok(())
    }

    /// Which of the segments an address with this position lies in.
    #[inline]
    pub fn segment_at(&self, position: u64) -> Result<usize> {
        let found =
            self.segments.binary_search_by_key(&position, |segment| segment.meta.position());
        found.map_err(|_| {
            let reason = "the index names a segment that the store does not have";
            Error::corrupt(&self.disk().folder(Folder::Index), 0, reason)
        })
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
    pub fn pinned_file(&self, position: u64) -> Result<Arc<dyn BlockFile>> {
        if let Some(journal) = self.journal_at(position) {
            return Ok(journal.clone());
        }
        let segment = &self.segments[self.segment_at(position)?];
        match segment.pin() {
            Err(error) if !error.is_corrupt() => Err(error),
            _ => Ok(segment.clone()),
        }
    }

    pub fn journal_at(&self, position: u64) -> Option<&Arc<Journal>> {
        self.journals.iter().find(|journal| journal.position() == position)
    }

    pub fn manifest(&self) -> Manifest {
        Manifest {
            state: self.state.clone(),
            segments: self.segments.iter().map(|segment| segment.meta.clone()).collect(),
            runs: self.runs().iter().map(|run| run.id).collect(),
        }
    }
}

/// An unreadable directory is an error, as passing over it could bring back an older value. So is
/// object storage, where this would download the store.
fn build_index(disk: &Disk, segments: &[Arc<Segment>]) -> Result<(Vec<Arc<Run>>, Vec<Contents>)> {
    if disk.is_remote() {
        let reason = "a file of the index is missing or damaged, or does not match the segments";
        return Err(Error::corrupt(&disk.folder(Folder::Index), 0, reason));
    }
    let (mut spool, mut contents) = (Spool::new(disk), Vec::new());
    for segment in segments {
        contents.push(walk_to_flaw(&**segment, 0..segment.meta.len, Check::Directory, |event| {
            match event {
                Event::Record { key, address, .. } => {
                    spool.push(key, address);
                    spool.spill_if_full()
                }
                _ => Ok(()),
            }
        })?);
    }
    Ok((spool.finish()?, contents))
}
