//! What a store's segments share: a bounded set of open files, codecs and dictionaries.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use super::identity::read_dictionary;
use crate::blocks::{Dictionary, Encoding};
use crate::codec::CodecFactory;
use crate::disk::{Access, Disk, File, Folder};
use crate::error::{Error, Result, Tolerate};
use crate::format::manifest::{Manifest, SegmentMeta};
use crate::format::names::{self, SegmentName};
use crate::threads::lock;

/// A map needs no open file, so this limits only the segments that are being read without one.
const MAX_OPEN_FILES: usize = 32;

pub struct Shelf {
    pub disk: Disk,
    pub codecs: CodecFactory,
    /// By name, oldest first.
    files: Mutex<VecDeque<(SegmentName, Arc<File>)>>,
    encodings: Mutex<Vec<Weak<Encoding>>>,
}

impl Shelf {
    pub fn new(disk: Disk, codecs: CodecFactory) -> Arc<Self> {
        Arc::new(Self { disk, codecs, files: Mutex::default(), encodings: Mutex::default() })
    }

    /// The manifest's bytes as they are on the disk now, if it exists.
    pub fn manifest_bytes(&self) -> Result<Option<Vec<u8>>> {
        // Enough for a million segments. Whatever is longer fails its checksum.
        const MAX_LEN: u64 = 128 << 20;
        let file = self.disk.open(Folder::Root, names::MANIFEST, Access::Read).found()?;
        file.map(|file| file.read(0, file.len()?.min(MAX_LEN) as usize)).transpose()
    }

    /// The manifest in `bytes`, unless it is missing or damaged.
    pub fn decode_manifest(&self, bytes: Option<&[u8]>) -> Result<Option<Manifest>> {
        let path = self.disk.path(Folder::Root, names::MANIFEST);
        bytes.map_or(Ok(None), |bytes| Manifest::decode(bytes, &path).intact())
    }

    pub fn manifest(&self) -> Result<Option<Manifest>> {
        self.decode_manifest(self.manifest_bytes()?.as_deref())
    }

    pub fn open(&self, meta: &SegmentMeta) -> Result<Arc<File>> {
        if let Some((_, file)) = lock(&self.files).iter().find(|(name, _)| *name == meta.name) {
            return Ok(file.clone());
        }
        let file = Arc::new(self.find(meta)?);
        let mut files = lock(&self.files);
        if files.len() == MAX_OPEN_FILES {
            files.pop_front();
        }
        files.push_back((meta.name.clone(), file.clone()));
        Ok(file)
    }

    fn find(&self, meta: &SegmentMeta) -> Result<File> {
        let name = meta.name.to_string();
        // A segment comes from `tmp/` and goes back there when replaced, perhaps as we look.
        for folder in [Folder::Segments, Folder::Tmp, Folder::Segments, Folder::Tmp] {
            if let Some(file) = self.disk.open(folder, &name, Access::Read).found()? {
                return Ok(file);
            }
        }
        let path = self.disk.path(Folder::Segments, &name);
        if self.listed()?.iter().any(|listed| listed.name.replaces(&meta.name)) {
            return Err(Error::Stale { path });
        }
        Err(Error::corrupt(&path, 0, "the file is missing"))
    }

    fn listed(&self) -> Result<Vec<SegmentMeta>> {
        Ok(self.manifest()?.map(|manifest| manifest.segments).unwrap_or_default())
    }

    pub(super) fn close(&self, name: &SegmentName) {
        lock(&self.files).retain(|(open, _)| open != name);
    }

    /// What decompresses the blocks of this segment. Segments that agree share one.
    pub fn encoding(&self, meta: &SegmentMeta) -> Result<Arc<Encoding>> {
        let fits = |known: &Arc<Encoding>| {
            known.codec.name() == meta.name.codec && known.dictionary_id() == meta.dictionary_id
        };
        if let Some(known) = lock(&self.encodings).iter().filter_map(Weak::upgrade).find(fits) {
            return Ok(known);
        }
        let dictionary = (meta.dictionary_id != 0).then(|| self.dictionary(meta)).transpose()?;
        let encoding = Encoding::new(self.codecs.by_name(&meta.name.codec)?, dictionary);
        let mut encodings = lock(&self.encodings);
        encodings.retain(|known| known.strong_count() > 0);
        encodings.push(Arc::downgrade(&encoding));
        Ok(encoding)
    }

    /// Reads a segment's dictionary, from another segment that carries it if this copy is damaged.
    fn dictionary(&self, meta: &SegmentMeta) -> Result<Dictionary> {
        let read = |meta: &SegmentMeta| {
            let (_, bytes) = read_dictionary(self.open(meta)?, meta)?;
            Ok(Dictionary { id: meta.dictionary_id, bytes })
        };
        let own: Result<_> = read(meta);
        if own.as_ref().is_err_and(Error::is_corrupt) {
            for sibling in
                self.listed()?.iter().filter(|other| other.dictionary_id == meta.dictionary_id)
            {
                if let Some(dictionary) = read(sibling).intact()? {
                    return Ok(dictionary);
                }
            }
        }
        own
    }
}
