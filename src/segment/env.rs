//! What all of a store's segments share.

use std::sync::{Arc, Mutex, Weak};

use quick_cache::sync::Cache;

use super::cache::ValueCache;
use super::helpers::Helpers;
use super::probe::{self, Probe, read_dictionary};
use crate::blocks::{Dictionary, Encoding};
use crate::codec::CodecFactory;
use crate::disk::{Disk, File, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::manifest::SegmentMeta;
use crate::threads::lock;

/// A map needs no open file, so this limits only the segments that are being read without one.
const MAX_OPEN_FILES: usize = 32;

/// A store's folder and codecs, with caches of its open files, dictionaries and values.
pub struct Env {
    pub disk: Disk,
    pub codecs: CodecFactory,
    pub values: ValueCache,
    pub helpers: Helpers,
    pub threads: usize,
    /// By their segments' fingerprints.
    pub(super) open_files: Cache<u64, Arc<File>>,
    encodings: Mutex<Vec<Weak<Encoding>>>,
}

impl Env {
    pub fn new(disk: Disk, codecs: CodecFactory, cache_size: usize, threads: usize) -> Arc<Self> {
        Arc::new(Self {
            disk,
            codecs,
            values: ValueCache::new(cache_size),
            helpers: Helpers::new(threads),
            threads,
            open_files: Cache::new(MAX_OPEN_FILES),
            encodings: Mutex::default(),
        })
    }

    /// What decompresses the blocks of a segment. Segments that agree share one.
    pub(super) fn encoding(
        &self,
        meta: &SegmentMeta,
        open: impl FnOnce() -> Result<Arc<File>>,
    ) -> Result<Arc<Encoding>> {
        let fits = |known: &Arc<Encoding>| {
            known.codec.name() == meta.name.codec && known.dictionary_id() == meta.dictionary_id
        };
        if let Some(known) = lock(&self.encodings).iter().filter_map(Weak::upgrade).find(fits) {
            return Ok(known);
        }
        let dictionary = match meta.dictionary_id {
            0 => None,
            id => Some(Dictionary { id, bytes: self.dictionary(open()?, meta)? }),
        };
        let encoding = Encoding::new(self.codecs.by_name(&meta.name.codec)?, dictionary);
        let mut encodings = lock(&self.encodings);
        encodings.retain(|known| known.strong_count() > 0);
        encodings.push(Arc::downgrade(&encoding));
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
