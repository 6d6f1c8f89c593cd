//! What a store's segments share: a bounded set of open files, codecs and dictionaries.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use super::identity::{read_dictionary, read_header};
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
    /// By name and identity, oldest first.
    files: Mutex<VecDeque<(SegmentName, u64, Arc<File>)>>,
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
        if let Some((.., file)) =
            lock(&self.files).iter().find(|(name, id, _)| *id == meta.id && *name == meta.name)
        {
            return Ok(file.clone());
        }
        let file = Arc::new(self.find(meta)?);
        let mut files = lock(&self.files);
        if files.len() == MAX_OPEN_FILES {
            files.pop_front();
        }
        files.push_back((meta.name.clone(), meta.id, file.clone()));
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
        if self
            .manifest()?
            .iter()
            .flat_map(|manifest| &manifest.segments)
            .any(|listed| listed.name.replaces(&meta.name))
        {
            return Err(Error::Stale { path });
        }
        Err(Error::corrupt(&path, 0, "the file is missing"))
    }

    pub(super) fn close(&self, name: &SegmentName) {
        lock(&self.files).retain(|(open, ..)| open != name);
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
        let read = |file, meta: &SegmentMeta| {
            let (_, bytes) = read_dictionary(file, meta)?;
            Ok(Dictionary { id: meta.dictionary_id, bytes })
        };
        let own: Result<_> = read(self.open(meta)?, meta);
        if own.as_ref().is_err_and(Error::is_corrupt) {
            for name in
                self.disk.list(Folder::Segments)?.iter().filter_map(|name| SegmentName::parse(name))
            {
                if let Some(file) = self
                    .disk
                    .open(Folder::Segments, &name.to_string(), Access::Read)
                    .found()?
                    .map(Arc::new)
                    && let Some(header) = read_header(&file, &name)
                        .intact()?
                        .filter(|header| header.dictionary_id == meta.dictionary_id)
                    && let sibling = (SegmentMeta {
                        name,
                        id: header.segment_id,
                        len: file.len()?,
                        ..meta.clone()
                    })
                    && let Some(dictionary) = read(file, &sibling).intact()?
                {
                    return Ok(dictionary);
                }
            }
        }
        own
    }
}
