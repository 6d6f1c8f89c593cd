//! One run of the index, read in place.

use std::borrow::Cow;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, Ordering::Relaxed};

use crate::disk::{Disk, File, Folder, Map, Stream, TempName, Way};
use crate::error::{Error, Result};
use crate::format::filter::{self, KeyHash, LINE_LEN};
use crate::format::node::{self, Address, Extent, Footer, Leaves, Root};
use crate::format::{Parsed, check, checksum, legacy, names};

/// While lookups keep finding their keys in a run, its filter only costs them time and pages.
const HITS_TO_SKIP_FILTER: u8 = 4;

const WINDOW_LEN: u64 = 128 << 10;

pub(super) enum Storage {
    Map(Map),
    File(File),
    Memory(Vec<u8>),
}

pub struct Run {
    pub id: u64,
    pub path: PathBuf,
    pub len: u64,
    pub(super) footer: Footer,
    storage: Storage,
    damaged: AtomicBool,
    /// How many lookups in a row have found their key here, up to [`HITS_TO_SKIP_FILTER`].
    hits: AtomicU8,
    /// A bit for each window of the file that has been prefetched.
    prefetched: Box<[AtomicU64]>,
    /// After the storage, so that the file is unmapped before it is removed.
    temp_name: Option<TempName>,
}

impl Run {
    pub fn open(disk: &Disk, id: u64) -> Result<Arc<Self>> {
        Self::new(disk, id, Storage::File(disk.open(Folder::Index, &names::run(id))?), None)
    }

    pub(super) fn new(
        disk: &Disk,
        id: u64,
        storage: Storage,
        temp_name: Option<TempName>,
    ) -> Result<Arc<Self>> {
        let path = disk.path(Folder::Index, &names::run(id));
        let len = storage.len()?;
        let storage = match storage {
            Storage::File(file) if disk.uses_maps() => {
                file.map(len).map_or(Storage::File(file), Storage::Map)
            }
            other => other,
        };
        let offset = len.saturating_sub(Footer::LEN as u64);
        let footer =
            Footer::decode(id, offset, &storage.read(Way::WithNeighbours, offset, Footer::LEN)?);
        let footer = footer.map_err(|reason| Error::corrupt(&path, offset, reason))?;
        let prefetched = (0..=len / WINDOW_LEN / 64).map(|_| AtomicU64::new(0)).collect();
        Ok(Arc::new(Self {
            id,
            path,
            len,
            footer,
            storage,
            damaged: false.into(),
            hits: 0.into(),
            prefetched,
            temp_name,
        }))
    }

    pub fn count(&self) -> u64 {
        self.footer.count
    }

    /// Whether a read has met damage here, so that the index should be rebuilt.
    pub fn is_damaged(&self) -> bool {
        self.damaged.load(Relaxed)
    }

    /// Whether the file goes away with this handle.
    pub fn is_temporary(&self) -> bool {
        self.temp_name.as_ref().is_some_and(|name| !name.is_kept())
    }

    /// Whether no other process can open it.
    pub fn is_private(&self) -> bool {
        self.is_temporary() || matches!(self.storage, Storage::Memory(_))
    }

    #[inline]
    fn is_remote(&self) -> bool {
        matches!(&self.storage, Storage::File(file) if file.is_remote())
    }

    /// What reads ahead through the rest of the run, in object storage.
    pub(super) fn stream(&self) -> Option<Stream> {
        if let Storage::File(file) = &self.storage { file.stream(self.len) } else { None }
    }

    /// Lets the file outlast this handle, as a manifest may list it.
    pub fn keep(&self) {
        if let Some(name) = &self.temp_name {
            name.keep();
        }
    }

    /// Gives another store a copy of this run, with no damage in it.
    pub fn copy_to(&self, to: &Disk) -> Result<()> {
        self.verify()?;
        let file = to.create(Folder::Index, &names::run(self.id))?;
        self.in_pieces(self.len, |offset, bytes| file.write(offset, bytes))?;
        // Or a power cut could tear the copy's index.
        file.sync()
    }

    fn in_pieces(&self, end: u64, mut visit: impl FnMut(u64, &[u8]) -> Result<()>) -> Result<()> {
        const STEP: u64 = 1 << 20;
        (0..end).step_by(STEP as usize).try_for_each(|offset| {
            self.prefetch(offset..offset + 2 * STEP);
            visit(offset, &self.storage.read(Way::Direct, offset, STEP.min(end - offset) as usize)?)
        })
    }

    pub(super) fn prefetch(&self, range: Range<u64>) {
        if let Storage::Map(map) = &self.storage {
            map.prefetch(range.start.min(self.len) as usize..range.end.min(self.len) as usize);
        }
    }

    /// Branches and filters lie in clusters that lookups will soon need all of, so the first read of
    /// one brings in its neighbours.
    #[inline]
    fn prefetch_around(&self, offset: u64) {
        let window = offset / WINDOW_LEN;
        if let Some(bits) = self.prefetched.get((window / 64) as usize)
            && bits.load(Relaxed) >> (window % 64) & 1 == 0
        {
            bits.fetch_or(1 << (window % 64), Relaxed);
            self.prefetch(window * WINDOW_LEN..(window + 1) * WINDOW_LEN);
        }
    }

    #[inline]
    pub(super) fn or_corrupt<T>(&self, offset: u64, parsed: Parsed<T>) -> Result<T> {
        parsed.map_err(|reason| {
            self.damaged.store(true, Relaxed);
            Error::corrupt(&self.path, offset, reason)
        })
    }

    /// Reads and checks a node, and gives its entries to `parse`.
    #[inline]
    pub(super) fn node<T>(
        &self,
        way: Way<'_>,
        extent: Extent,
        parse: impl FnOnce(&[u8]) -> Parsed<T>,
    ) -> Result<T> {
        let len = self.or_corrupt(extent.offset, extent.node_len())?;
        let bytes = self.storage.read(way, extent.offset, len)?;
        self.or_corrupt(
            extent.offset,
            node::entries(self.id, extent.offset, &bytes).and_then(parse),
        )
    }

    /// Gives `parse` the entries of the one leaf that could have `key`.
    #[inline]
    fn descend<T>(
        &self,
        root: Root,
        key: &[u8],
        to_leaf: Way<'_>,
        parse: impl FnOnce(&[u8]) -> Parsed<Option<T>>,
    ) -> Result<Option<T>> {
        let mut extent = Some(root.extent).filter(|_| root.height > 0);
        for _ in 1..root.height {
            let Some(parent) = extent else { break };
            self.prefetch_around(parent.offset);
            extent = self.node(Way::WithNeighbours, parent, |entries| node::child(entries, key))?;
        }
        let Some(leaf) = extent else { return Ok(None) };
        if let Storage::Map(map) = &self.storage {
            map.announce(leaf.offset as usize..(leaf.offset + leaf.len) as usize);
        }
        self.node(to_leaf, leaf, parse)
    }

    /// `Some(None)` is a tombstone, and `None` means that this run does not know the key.
    fn get(&self, key: &[u8], hash: KeyHash, is_oldest: bool) -> Result<Option<Option<Address>>> {
        let hits = self.hits.load(Relaxed);
        // In object storage, a lookup makes one request, for a leaf of the oldest run. All else is
        // cached, which that run's filter is not worth.
        let skips_filter = if self.is_remote() { is_oldest } else { hits == HITS_TO_SKIP_FILTER };
        let mut found = None;
        if skips_filter || self.may_contain(key, hash)? {
            let way = if is_oldest { Way::Direct } else { Way::WithNeighbours };
            let find = |leaf: &[u8]| node::find(leaf, self.footer.leaves, key);
            found = self.descend(self.footer.keys, key, way, find)?;
        }
        let now = if found.is_some() { HITS_TO_SKIP_FILTER.min(hits + 1) } else { 0 };
        if now != hits {
            self.hits.store(now, Relaxed);
        }
        Ok(found)
    }

    fn may_contain(&self, key: &[u8], hash: KeyHash) -> Result<bool> {
        let extent = |entries: &[u8]| node::child(entries, key);
        let Some(filter) = self.descend(self.footer.filters, key, Way::WithNeighbours, extent)?
        else {
            return Ok(false);
        };
        let hash = if self.footer.leaves == Leaves::Listed { legacy::key_hash(key) } else { hash };
        let offset = filter.offset + hash.line(filter.len / LINE_LEN as u64) * LINE_LEN as u64;
        self.prefetch_around(offset);
        let line = self.storage.read(Way::WithNeighbours, offset, LINE_LEN)?;
        self.or_corrupt(offset, filter::may_contain(self.id, offset, &line, hash))
    }

    /// Checks every byte of the file.
    pub fn verify(&self) -> Result<()> {
        let mut sum = 0;
        self.in_pieces(self.len.saturating_sub(Footer::LEN as u64), |_, bytes| {
            sum = checksum(sum, bytes);
            Ok(())
        })?;
        self.or_corrupt(
            0,
            check(self.footer.file_checksum, sum, "the index file's checksum is wrong"),
        )
    }
}

impl Storage {
    fn len(&self) -> Result<u64> {
        match self {
            Self::Map(map) => Ok(map.len() as u64),
            Self::Memory(bytes) => Ok(bytes.len() as u64),
            Self::File(file) => file.len(),
        }
    }

    /// `len` bytes, or fewer where the run ends, which then fail their checksum.
    #[inline]
    fn read(&self, way: Way<'_>, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        let all: &[u8] = match self {
            Self::Map(map) => map,
            Self::Memory(bytes) => bytes,
            Self::File(file) => return file.read_by(way, offset, len).map(Cow::Owned),
        };
        let rest = &all[offset.min(all.len() as u64) as usize..];
        Ok(rest[..len.min(rest.len())].into())
    }
}

/// The address of `key`'s value according to `runs`, which are oldest first.
pub fn lookup(runs: &[Arc<Run>], key: &[u8]) -> Result<Option<Address>> {
    let hash = KeyHash::of(key);
    let mut touch: Option<Address> = None;
    for (number, run) in runs.iter().enumerate().rev() {
        if let Some(known) = run.get(key, hash, number == 0)? {
            match touch.map_or(known, |touch| touch.over(known)) {
                Some(address) if address.is_touch() => touch = Some(address),
                found => return Ok(found),
            }
        }
    }
    Ok(None)
}
