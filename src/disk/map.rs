//! Read-only memory maps: the crate's only `unsafe`.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapOptions};

/// Linux allows a process about 65,000 maps. Past this share of them, files are read instead.
const MAX_MAPS: usize = 16_384;
static MAPS: AtomicUsize = AtomicUsize::new(0);

pub struct Map(Mmap);

impl Map {
    /// Maps the first `len` bytes of `file`, or all of it if it is shorter.
    #[allow(unsafe_code)]
    pub(super) fn new(file: &File, len: u64) -> Option<Self> {
        let len = usize::try_from(len.min(file.metadata().ok()?.len())).ok()?;
        if len == 0 || MAPS.load(Relaxed) >= MAX_MAPS {
            return None;
        }
        // SAFETY: the map is read-only and ends within the file. It covers only a finished index
        // run or the committed part of a segment, and no gzstore process changes or cuts those
        // bytes: the writer appends past them, and replaces files by name. Another program could,
        // which `Options::memory_maps` documents.
        let map = unsafe { MmapOptions::new().len(len).map(file) }.ok()?;
        MAPS.fetch_add(1, Relaxed);
        // Without this hint, each cold get would read far beyond its block.
        #[cfg(unix)]
        let _ = map.advise(memmap2::Advice::Random);
        Some(Self(map))
    }

    /// Asks for `range` to be read in one go, rather than a page at each fault.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub fn prefetch(&self, range: Range<usize>) {
        #[cfg(unix)]
        let _ = self.0.advise_range(
            memmap2::Advice::WillNeed,
            range.start,
            range.end.min(self.len()).saturating_sub(range.start),
        );
    }
}

impl Deref for Map {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        MAPS.fetch_sub(1, Relaxed);
    }
}
