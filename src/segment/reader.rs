//! The committed part of a segment.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::cache::ValueId;
use super::env::Env;
use super::probe::{self, Likeness};
use crate::blocks::{BlockFile, Dictionary, Encoding};
use crate::disk::{File, Folder, Map};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::Framing;
use crate::format::history::History;
use crate::format::manifest::{SegmentMeta, State};
use crate::format::node::Address;
use crate::format::{decode, names};

static NEXT_CACHE_ID: AtomicU64 = AtomicU64::new(0);

/// The file is opened when it is first read, and only if it proves to be this segment.
pub struct Segment {
    pub meta: SegmentMeta,
    backing: Arc<Backing>,
}

/// The way to a segment's bytes, which outlasts changes of its counts.
struct Backing {
    env: Arc<Env>,
    history: Arc<History>,
    path: PathBuf,
    framing: Framing,
    fingerprint: u64,
    /// Names these bytes in the cache, and stays as the segment grows.
    cache_id: u64,
    /// The file to read in place of the one that the name leads to.
    given: Option<Arc<File>>,
    map: OnceLock<Option<Arc<Map>>>,
    /// A map from before the segment grew. It serves on, as a new one must fault its pages in again.
    earlier_map: Option<Arc<Map>>,
    /// Only one without a dictionary is held here.
    encoding: OnceLock<Arc<Encoding>>,
}

impl Drop for Backing {
    fn drop(&mut self) {
        self.env.open_files.remove(&self.fingerprint);
    }
}

impl Backing {
    fn new(env: &Arc<Env>, history: &Arc<History>, meta: &SegmentMeta) -> Self {
        Self {
            env: env.clone(),
            history: history.clone(),
            path: env.disk.path(Folder::Segments, &meta.name.to_string()),
            framing: meta.framing(),
            fingerprint: meta.fingerprint(),
            cache_id: NEXT_CACHE_ID.fetch_add(1, Relaxed),
            given: None,
            map: OnceLock::new(),
            earlier_map: None,
            encoding: OnceLock::new(),
        }
    }
}

impl Segment {
    pub fn new(env: &Arc<Env>, history: &Arc<History>, meta: SegmentMeta) -> Arc<Self> {
        Arc::new(Self { backing: Arc::new(Backing::new(env, history, &meta)), meta })
    }

    /// Those of a manifest, none of them opened yet.
    pub fn all(env: &Arc<Env>, state: &State, metas: &[SegmentMeta]) -> Vec<Arc<Self>> {
        let history = Arc::new(state.history.clone());
        metas.iter().map(|meta| Self::new(env, &history, meta.clone())).collect()
    }

    /// A segment in a file that the caller vouches for.
    pub fn in_file(env: &Arc<Env>, meta: SegmentMeta, file: Arc<File>) -> Self {
        let mut backing = Backing::new(env, &Arc::default(), &meta);
        (backing.path, backing.given) = (file.path.clone(), Some(file));
        Self { backing: Arc::new(backing), meta }
    }

    /// The same file with other counts, or with more of it committed.
    pub fn updated(&self, meta: SegmentMeta) -> Arc<Self> {
        let old = &self.backing;
        if meta.len == self.meta.len {
            return Arc::new(Self { meta, backing: old.clone() });
        }
        let mut backing = Backing::new(&old.env, &old.history, &meta);
        let mut maps = old.earlier_map.iter().chain(old.map.get().into_iter().flatten());
        backing.earlier_map = maps.find(|map| map.len() as u64 >= meta.len / 4 * 3).cloned();
        (backing.encoding, backing.cache_id) = (old.encoding.clone(), old.cache_id);
        Arc::new(Self { meta, backing: Arc::new(backing) })
    }

    #[inline]
    pub fn value_id(&self, key: &[u8], address: &Address) -> ValueId {
        ValueId::new(self.backing.cache_id, key, address)
    }

    pub fn dictionary(&self) -> Result<Option<Dictionary>> {
        let loaded = self.encoding()?.and_then(|encoding| encoding.dictionary.clone());
        Ok(loaded.map(|loaded| Dictionary { sampled_before: self.meta.sampled_before, ..loaded }))
    }

    /// Keeps the bytes readable whatever becomes of the file's name. A map does that without a file
    /// descriptor, and the system frees the space however the process ends.
    pub fn pin(&self) -> Result<()> {
        if self.is_remote() { Ok(()) } else { self.map().map(drop) }
    }

    #[inline]
    fn map(&self) -> Result<Option<&Arc<Map>>> {
        if let Some(map) = self.backing.map.get() {
            return Ok(map.as_ref());
        }
        let map = self.file()?.map(self.meta.len).map(Arc::new);
        Ok(self.backing.map.get_or_init(|| map).as_ref())
    }

    /// Checks that the file is there, and has all of the committed part.
    pub fn check_len(&self) -> Result<()> {
        let len = self.file()?.len()?;
        if len < self.meta.len {
            Err(Error::corrupt(self.path(), len, "the file is cut short"))
        } else {
            Ok(())
        }
    }

    /// Opens whichever file has the segment's name, and says how it compares.
    pub fn find(&self) -> Result<Option<(Arc<File>, Likeness)>> {
        let disk = &self.backing.env.disk;
        let (name, draft) = (self.meta.name.to_string(), names::draft(self.meta.id()));
        // A segment keeps its draft's name until just after its commit, so it may move as we look.
        let places = [(Folder::Segments, &name), (Folder::Segments, &draft), (Folder::Tmp, &name)];
        for (folder, name) in places.into_iter().chain([places[0]]) {
            if let Some(file) = disk.open(folder, name).none_if_missing()? {
                let file = Arc::new(file);
                disk.restrict_to(file.status()?.mode);
                let likeness = probe::compare(&file, &self.meta, &self.backing.history)?;
                return Ok(Some((file, likeness)));
            }
        }
        Ok(None)
    }

    /// Whether the manifest has come to list a compacted segment in this one's place.
    fn is_replaced(&self) -> Result<bool> {
        let bytes = self.backing.env.disk.read_manifest()?.unwrap_or_default();
        let decoded = decode::manifest(&bytes, self.path()).none_if_damaged()?;
        let mut listed = decoded.iter().flat_map(|(manifest, _)| &manifest.segments);
        Ok(listed.any(|meta| meta.name.replaces(&self.meta.name)))
    }

    fn open(&self) -> Result<Arc<File>> {
        let found = match self.find()? {
            Some((file, Likeness::Same)) => return Ok(file),
            found => found,
        };
        if let Some(Some(map)) = self.backing.map.get() {
            return Ok(Arc::new(File::from_map(self.backing.path.clone(), map.clone())));
        }
        let reason = match found {
            Some((file, Likeness::Partial)) => return Ok(file),
            Some(_) => {
                "the file is another store's, or from a copy that is too old or was written to"
            }
            None if self.is_replaced()? => {
                return Err(Error::Stale { path: self.backing.path.clone() });
            }
            None => "the file is missing",
        };
        Err(Error::corrupt(self.path(), 0, reason))
    }
}

impl BlockFile for Segment {
    fn path(&self) -> &Path {
        &self.backing.path
    }

    fn framing(&self) -> Framing {
        self.backing.framing
    }

    fn position(&self) -> u64 {
        self.meta.position()
    }

    fn file(&self) -> Result<Arc<File>> {
        let Backing { env, fingerprint, given, .. } = &*self.backing;
        // No thread waits for another's open, which in a forked child would never end.
        let known = given.clone().or_else(|| env.open_files.get(fingerprint));
        let remember = |file: &Arc<File>| env.open_files.insert(*fingerprint, file.clone());
        known.map_or_else(|| self.open().inspect(remember), Ok)
    }

    #[inline]
    fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        let len = len.max(self.backing.env.least_request.load(Relaxed));
        let len = self.meta.len.saturating_sub(offset).min(len as u64) as usize;
        let covers = |map: &&Arc<Map>| offset + len as u64 <= map.len() as u64;
        let map = match self.backing.earlier_map.as_ref().filter(covers) {
            _ if !self.backing.env.disk.uses_maps() => None,
            Some(map) => Some(map),
            None => self.map()?.filter(covers),
        };
        let Some(map) = map else { return self.file()?.read(offset, len).map(Cow::Owned) };
        let start = offset as usize;
        map.announce(start..start + len);
        Ok(map[start..].into())
    }

    fn is_remote(&self) -> bool {
        self.backing.env.disk.is_remote()
    }

    #[inline]
    fn encoding(&self) -> Result<Option<Cow<'_, Arc<Encoding>>>> {
        let (env, held) = (&self.backing.env, &self.backing.encoding);
        Ok(Some(match held.get() {
            Some(encoding) => Cow::Borrowed(encoding),
            None if self.meta.dictionary_id != 0 => {
                Cow::Owned(env.encoding_with_dictionary(&self.meta, || self.file())?)
            }
            None => {
                let encoding = env.encoding(&self.meta.name.codec)?;
                Cow::Borrowed(held.get_or_init(|| encoding))
            }
        }))
    }
}
