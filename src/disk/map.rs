//! Read-only memory maps.

use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::{Mmap, MmapOptions};

/// Linux allows a process about 65,000 maps. Past this share of them, files are read instead.
const MAX_MAPS: usize = 40_000;
static MAPS: AtomicUsize = AtomicUsize::new(0);

/// The first bytes of a file. They stay readable after the file has lost its name.
pub enum Map {
    File(Mmap),
    #[cfg(any(test, gzstore_fuzzing))]
    Simulated(std::sync::Arc<[u8]>),
}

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
        Some(Self::File(map))
    }

    /// Asks for `range` to be read in one go, rather than a page at each fault.
    #[cfg_attr(not(unix), allow(unused_variables))]
    pub fn prefetch(&self, range: Range<usize>) {
        let len = range.end.min(self.len()).saturating_sub(range.start);
        match self {
            #[cfg(unix)]
            Self::File(map) => _ = map.advise_range(memmap2::Advice::WillNeed, range.start, len),
            #[cfg(any(test, gzstore_fuzzing, not(unix)))]
            _ => {}
        }
    }
}

impl Deref for Map {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match self {
            Self::File(map) => map,
            #[cfg(any(test, gzstore_fuzzing))]
            Self::Simulated(bytes) => bytes,
        }
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        if matches!(self, Self::File(_)) {
            MAPS.fetch_sub(1, Relaxed);
        }
    }
}
