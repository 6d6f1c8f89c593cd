//! What all of a store's segments share.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use quick_cache::sync::Cache;

use super::cache::ValueCache;
use super::helpers::Helpers;
use super::probe::{self, Probe, read_dictionary};
use crate::blocks::{Dictionary, Encoding};
use crate::codec::CodecFactory;
use crate::disk::{Disk, File, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::MAX_GZIP_DIRECTORY_LEN;
use crate::format::manifest::SegmentMeta;
use crate::threads::lock;

/// A map needs no open file, so this limits only the segments that are being read without one.
const MAX_OPEN_FILES: usize = 32;
/// An object needs no file descriptor, and opening it again would take a request.
const MAX_OPEN_OBJECTS: usize = 1 << 16;
/// A store may have one for each segment, and each thread that reads keeps a copy.
const MAX_DICTIONARIES: usize = 48;

/// A store's folder and codecs, with caches of its open files, dictionaries and values.
pub struct Env {
    pub disk: Disk,
    pub codecs: CodecFactory,
    pub values: ValueCache,
    pub helpers: Helpers,
    pub threads: usize,
    /// The least that a request to object storage asks for, so that one brings any shared block.
    pub(super) least_request: AtomicUsize,
    /// By their segments' fingerprints.
    pub(super) open_files: Cache<u64, Arc<File>>,
    /// One for each codec, and some with dictionaries by the identities of those.
    encodings: Mutex<Vec<Arc<Encoding>>>,
    with_dictionaries: Cache<u64, Arc<Encoding>>,
}

impl Env {
    pub fn new(disk: Disk, codecs: CodecFactory, cache_size: usize, threads: usize) -> Arc<Self> {
        let open_files = if disk.is_remote() { MAX_OPEN_OBJECTS } else { MAX_OPEN_FILES };
        Arc::new(Self {
            least_request: if disk.is_remote() { 64 << 10 } else { 0 }.into(),
            disk,
            codecs,
            values: ValueCache::new(cache_size),
            helpers: Helpers::new(threads),
            threads,
            open_files: Cache::new(open_files),
            encodings: Mutex::default(),
            with_dictionaries: Cache::new(MAX_DICTIONARIES),
        })
    }

    pub fn expect_blocks_of(&self, block_size: Option<u32>) {
        if let Some(size) = block_size.filter(|_| self.disk.is_remote()) {
            self.least_request.fetch_max(2 * size as usize + MAX_GZIP_DIRECTORY_LEN, Relaxed);
        }
    }

    /// What decompresses blocks of this codec that have no dictionary.
    pub(super) fn encoding(&self, codec: &str) -> Result<Arc<Encoding>> {
        let mut encodings = lock(&self.encodings);
        if let Some(known) = encodings.iter().find(|known| known.codec.name() == codec) {
            return Ok(known.clone());
        }
        let encoding = Encoding::new(self.codecs.by_name(codec)?, None);
        encodings.push(encoding.clone());
        Ok(encoding)
    }

    #[inline]
    pub(super) fn encoding_with_dictionary(
        &self,
        meta: &SegmentMeta,
        open: impl FnOnce() -> Result<Arc<File>>,
    ) -> Result<Arc<Encoding>> {
        let id = meta.dictionary_id;
        // No thread waits for another's read, which in a forked child would never end.
        if let Some(known) = self.with_dictionaries.get(&id) {
            return Ok(known);
        }
        let dictionary =
            Dictionary { id, bytes: self.dictionary(open()?, meta)?, sampled_before: 0 };
        let encoding = Encoding::new(self.codecs.by_name(&meta.name.codec)?, Some(dictionary));
        self.with_dictionaries.insert(id, encoding.clone());
        Ok(encoding)
    }

    /// Reads a segment's dictionary, from another segment that carries it if this copy is damaged.
    fn dictionary(&self, file: Arc<File>, meta: &SegmentMeta) -> Result<Arc<[u8]>> {
        let own = read_dictionary(file, meta.framing());
        if own.as_ref().is_err_and(Error::is_corrupt) {
            for name in probe::list(&self.disk)? {
                let Some(Probe { meta: other, .. }) = Probe::of(&self.disk, &name)? else {
                    continue;
                };
                let file = self.disk.open(Folder::Segments, &name.to_string());
                let copy = file.and_then(|file| read_dictionary(Arc::new(file), other.framing()));
                if let Some((id, bytes)) = copy.none_if_damaged()?
                    && id == meta.dictionary_id
                {
                    return Ok(bytes);
                }
            }
        }
        own.map(|(_, bytes)| bytes)
    }
}
