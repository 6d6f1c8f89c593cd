//! Segments: append-only files of compressed blocks, read through memory maps.

mod identity;
mod shelf;
mod writer;

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

pub use identity::{read_dictionary, read_header, read_last_mark};
pub use shelf::Shelf;
pub use writer::{Draft, SegmentWriter};

use crate::blocks::{BlockFile, Encoding, Walker};
use crate::disk::{File, Folder, Map};
use crate::error::{Error, Result};
use crate::format::block::Binding;
use crate::format::manifest::SegmentMeta;
use crate::format::names::SegmentName;

/// The committed part of a segment. The file is opened when it is first read.
pub struct Segment {
    pub meta: SegmentMeta,
    binding: Binding,
    map: OnceLock<Option<Arc<Map>>>,
    /// After the map, so that the file is unmapped before it is removed.
    shared: Arc<Shared>,
}

/// What all the views of one growing file have in common.
struct Shared {
    shelf: Arc<Shelf>,
    name: SegmentName,
    path: PathBuf,
    encoding: OnceLock<Arc<Encoding>>,
    retired: AtomicBool,
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.shelf.close(&self.name);
        if self.retired.load(Relaxed) {
            self.shelf.disk.discard(Folder::Tmp, &self.name.to_string());
        }
    }
}

impl Segment {
    pub fn new(shelf: &Arc<Shelf>, meta: SegmentMeta) -> Arc<Self> {
        let name = meta.name.clone();
        let path = shelf.disk.path(Folder::Segments, &name.to_string());
        let shared = Shared {
            shelf: shelf.clone(),
            name,
            path,
            encoding: OnceLock::new(),
            retired: false.into(),
        };
        Arc::new(Self {
            binding: meta.binding(),
            meta,
            map: OnceLock::new(),
            shared: Arc::new(shared),
        })
    }

    /// The same file with more of it committed.
    pub fn grown(&self, meta: SegmentMeta) -> Arc<Self> {
        // A new map has to fault its pages in again, so the old one serves while it covers most.
        let map =
            self.map.get().cloned().flatten().filter(|map| map.len() as u64 >= meta.len / 4 * 3);
        let map = map.map_or_else(OnceLock::new, |map| Some(map).into());
        Arc::new(Self { meta, binding: self.binding, map, shared: self.shared.clone() })
    }

    pub fn position(&self) -> u64 {
        self.meta.name.last
    }

    /// The open file, provided that it has all of the committed part.
    pub fn whole_file(&self) -> Result<Arc<File>> {
        let file = self.file()?;
        let len = file.len()?;
        if len < self.meta.len {
            Err(Error::corrupt(self.path(), len, "the file is cut short"))
        } else {
            Ok(file)
        }
    }

    /// Checks every committed byte against its checksum.
    pub fn check(&self) -> Result<()> {
        let mut walker = self.walk(0)?;
        while let Some(block) = walker.read()? {
            block.body().map_err(|reason| Error::corrupt(self.path(), block.offset, reason))?;
        }
        Ok(())
    }

    /// Walks the committed blocks from `offset` on.
    pub fn walk(&self, offset: u64) -> Result<Walker> {
        Ok(Walker::new(self.file()?, self.binding, offset..self.meta.len))
    }

    /// Moves a replaced segment out of sight. It is deleted when the last snapshot lets go of it.
    pub fn retire(&self) -> Result<()> {
        let name = &self.shared.name.to_string();
        self.shared.retired.store(true, Relaxed);
        self.shared.shelf.disk.rename((Folder::Segments, name), (Folder::Tmp, name))
    }
}

impl BlockFile for Segment {
    fn path(&self) -> &Path {
        &self.shared.path
    }

    fn binding(&self) -> Binding {
        self.binding
    }

    fn file(&self) -> Result<Arc<File>> {
        self.shared.shelf.open(&self.meta)
    }

    #[inline]
    fn bytes(&self, offset: u64, len: usize) -> Result<Cow<'_, [u8]>> {
        let map = match self.map.get() {
            Some(map) => map,
            None => {
                let map = self.file()?.map(self.meta.len).map(Arc::new);
                self.map.get_or_init(|| map)
            }
        };
        let len = self.meta.len.saturating_sub(offset).min(len as u64) as usize;
        match map {
            Some(map) if offset + len as u64 <= map.len() as u64 => {
                let start = offset as usize;
                if len > 4096 {
                    map.prefetch(start..start + len);
                }
                Ok(map[start..].into())
            }
            _ => self.file()?.read(offset, len).map(Cow::Owned),
        }
    }

    #[inline]
    fn encoding(&self) -> Result<Option<&Encoding>> {
        if let Some(encoding) = self.shared.encoding.get() {
            return Ok(Some(encoding));
        }
        let encoding = self.shared.shelf.encoding(&self.meta)?;
        Ok(Some(self.shared.encoding.get_or_init(|| encoding)))
    }
}
