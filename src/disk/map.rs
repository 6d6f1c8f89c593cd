//! Read-only memory maps.

use std::cell::Cell;
use std::fs::File;
use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use memmap2::{Mmap, MmapOptions};

/// Linux allows a process about 65,000 maps. Past this share of them, files are read instead.
const MAX_MAPS: usize = 40_000;
static MAPS: AtomicUsize = AtomicUsize::new(0);

const PAGE_LEN: usize = 4096;
/// A range longer than this is always announced, since reading it costs far more.
const LONG_READ: usize = 128 << 10;
/// An announcement that takes longer than this has started a read of the disk.
const SLOW_ANNOUNCEMENT: Duration = Duration::from_micros(5);
/// After this many quick announcements, only one in [`SAMPLE_STEP`] is made.
const WARM_STREAK: u64 = 512;
/// A slow one takes back this many. It may only have been interrupted.
const SLOW_WEIGHT: u64 = 64;
const SAMPLE_STEP: u64 = 32;

thread_local! {
    static QUICK_STREAK: Cell<u64> = const { Cell::new(0) };
}

/// The first bytes of a file. They stay readable after the file has lost its name.
pub enum Map {
    File(Mmap),
    #[cfg(any(test, gzstore_fuzzing))]
    Memory(std::sync::Arc<[u8]>),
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
        // run or journal, or the committed part of a segment, and no gzstore process changes or cuts those
        // bytes: the writer appends past them, and replaces files by name. Another program could,
        // which `Options::memory_maps` documents.
        let map = unsafe { MmapOptions::new().len(len).map(file) }.ok()?;
        MAPS.fetch_add(1, Relaxed);
        // Without this hint, each cold get would read far beyond its block.
        #[cfg(unix)]
        let _ = map.advise(memmap2::Advice::Random);
        Some(Self::File(map))
    }

    /// Prefetches a range that is about to be read, unless the page cache seems to have everything.
    #[inline]
    pub fn announce(&self, range: Range<usize>) {
        if range.start % PAGE_LEN + range.len() <= PAGE_LEN {
            return;
        }
        if range.len() > LONG_READ {
            return self.prefetch(range);
        }
        let streak = QUICK_STREAK.get();
        let is_quick = streak > WARM_STREAK && !streak.is_multiple_of(SAMPLE_STEP) || {
            let start = Instant::now();
            self.prefetch(range);
            start.elapsed() < SLOW_ANNOUNCEMENT
        };
        QUICK_STREAK.set(if is_quick {
            streak + 1
        } else {
            streak.min(WARM_STREAK).saturating_sub(SLOW_WEIGHT)
        });
    }

    /// Asks for `range` to be read in one go, rather than a page at each fault.
    #[cfg_attr(not(unix), allow(unused_variables, clippy::match_single_binding))]
    pub fn prefetch(&self, range: Range<usize>) {
        match self {
            #[cfg(unix)]
            Self::File(map) => {
                let len = range.end.min(self.len()).saturating_sub(range.start);
                _ = map.advise_range(memmap2::Advice::WillNeed, range.start, len);
            }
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
            Self::Memory(bytes) => bytes,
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
