//! Entries on their way from the thread that inflated them to the one that reads them.

use std::ops::Range;

use super::entry::{Entry, Loaded};
use crate::error::Result;

/// A longer value is not worth a second copy.
const MAX_SHORT_LEN: u64 = 4 << 10;
const MAX_ROOM: u64 = 400 << 10;

/// Short keys and values travel in one buffer, and get their own on arrival. Allocators are slow to
/// free what another thread has allocated.
#[derive(Default)]
pub struct Parcel {
    bytes: Vec<u8>,
    /// Each with the place of what its key, value and metadata still lack.
    pub(super) entries: Vec<(Result<Entry>, [Range<usize>; 3])>,
}

impl Parcel {
    pub(super) fn with_room(bytes: u64) -> Self {
        Self { bytes: Vec::with_capacity(bytes.min(MAX_ROOM) as usize), entries: Vec::new() }
    }

    pub(super) fn push(&mut self, entry: Result<Entry>, key: &[u8]) {
        let key = keep(&mut self.bytes, key);
        self.entries.push((entry, [key, 0..0, 0..0]));
    }

    /// Makes room for values of these lengths.
    pub(super) fn reserve(&mut self, lengths: impl Iterator<Item = u64>) {
        self.bytes.reserve(lengths.filter(|&len| len <= MAX_SHORT_LEN).sum::<u64>() as usize + 1);
    }

    /// Gives the entry with this number the value that `append` appends.
    pub(super) fn load(
        &mut self,
        number: usize,
        time_ms: i64,
        metadata: &[u8],
        append: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        let (Ok(entry), [_, value_place, _]) = &mut self.entries[number] else {
            return Ok(());
        };
        let (start, mut value) = (self.bytes.len(), Vec::new());
        append(if entry.address.len <= MAX_SHORT_LEN { &mut self.bytes } else { &mut value })?;
        *value_place = start..self.bytes.len();
        self.describe(number, time_ms, metadata, Some(value));
        Ok(())
    }

    /// Gives the entry with this number its time and metadata, and what it holds of its value so far.
    pub(super) fn describe(
        &mut self,
        number: usize,
        time_ms: i64,
        metadata: &[u8],
        value: Option<Vec<u8>>,
    ) {
        if let (Ok(entry), [.., metadata_place]) = &mut self.entries[number] {
            *metadata_place = keep(&mut self.bytes, metadata);
            entry.loaded = Some(Loaded { value, time_ms, metadata: Vec::new() });
        }
    }

    pub fn open(self) -> Arrivals {
        Arrivals { bytes: self.bytes, entries: self.entries.into_iter() }
    }
}

fn keep(bytes: &mut Vec<u8>, more: &[u8]) -> Range<usize> {
    bytes.extend_from_slice(more);
    bytes.len() - more.len()..bytes.len()
}

impl FromIterator<Result<Entry>> for Parcel {
    fn from_iter<I: IntoIterator<Item = Result<Entry>>>(entries: I) -> Self {
        let entries = entries.into_iter().map(|entry| (entry, Default::default())).collect();
        Self { bytes: Vec::new(), entries }
    }
}

#[derive(Default)]
pub struct Arrivals {
    bytes: Vec<u8>,
    entries: std::vec::IntoIter<(Result<Entry>, [Range<usize>; 3])>,
}

impl Arrivals {
    pub fn is_empty(&self) -> bool {
        self.entries.len() == 0
    }
}

impl Iterator for Arrivals {
    type Item = Result<Entry>;

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        let (mut entry, [key, value, metadata]) = self.entries.next()?;
        let fill = |own: &mut Vec<u8>, place: Range<usize>| {
            if !place.is_empty() {
                *own = self.bytes[place].to_vec();
            }
        };
        if let Ok(entry) = &mut entry {
            fill(&mut entry.key, key);
            if let Some(loaded) = &mut entry.loaded {
                loaded.value.iter_mut().for_each(|own| fill(own, value.clone()));
                fill(&mut loaded.metadata, metadata);
            }
        }
        Some(entry)
    }
}
