//! Lists of live records, made by one walk of the index, for scans that cannot ask it about each key:
//! those in object storage, and those in a process that does not have it.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;

use bincode::{Decode, Encode};

use super::file::{Liveness, StoredFile};
use super::view::View;
use crate::error::{Error, Result};
use crate::format::node::{Address, Touch};
use crate::index::Direction;

/// No directory has room for more records than these bits can count.
const SLOT_BITS: u32 = 20;
/// A value that takes more than this is long.
pub const MAX_SHORT_STORED: u64 = 256 << 10;

/// Some values of one file, each as its block's offset and its slot in one number.
#[derive(Clone, Default, Encode, Decode)]
pub struct LiveList {
    /// Both are sorted.
    pub places: Vec<u64>,
    pub touches: Vec<(u64, Touch)>,
    /// The stored length of each long value, by its offset. Only for planning.
    pub long_values: BTreeMap<u64, u64>,
}

fn place(offset: u64, slot: u32) -> u64 {
    offset.saturating_mul(1 << SLOT_BITS) | u64::from(slot)
}

impl LiveList {
    fn push(&mut self, address: &Address) {
        let place = place(address.offset, address.slot);
        self.places.push(place);
        self.touches.extend(address.touch.map(|touch| (place, touch)));
        if address.stored > MAX_SHORT_STORED {
            *self.long_values.entry(address.offset).or_default() += address.stored;
        }
    }

    /// `Some` with its last touch, if the value is listed.
    pub fn find(&self, offset: u64, slot: u32) -> Option<Option<Touch>> {
        let place = place(offset, slot);
        self.places.binary_search(&place).ok()?;
        let touched = self.touches.binary_search_by_key(&place, |(place, _)| *place);
        Some(touched.ok().map(|at| self.touches[at].1))
    }

    /// The offsets of the blocks that have listed values, from `offset` on.
    pub fn blocks_from(&self, offset: u64) -> impl Iterator<Item = u64> {
        let rest = &self.places[self.places.partition_point(|&it| it < place(offset, 0))..];
        rest.chunk_by(|a, b| a >> SLOT_BITS == b >> SLOT_BITS).map(|same| same[0] >> SLOT_BITS)
    }

    /// Those of the blocks that start from `start` on and before `end`.
    pub fn between(&self, start: u64, end: u64) -> Self {
        let ends = [start, end].map(|offset| place(offset, 0));
        let places = ends.map(|end| self.places.partition_point(|&it| it < end));
        let touches = ends.map(|end| self.touches.partition_point(|it| it.0 < end));
        Self {
            places: self.places[places[0]..places[1]].to_vec(),
            touches: self.touches[touches[0]..touches[1]].to_vec(),
            long_values: BTreeMap::new(),
        }
    }
}

impl StoredFile {
    /// The view's files, with lists where a lookup for each record would be a request.
    pub fn all_for_scan(view: &View) -> Result<Vec<Self>> {
        if view.version.disk().is_remote() {
            Self::all_listed(view, &[])
        } else {
            Ok(Self::all(view))
        }
    }

    /// The view's files, none of which needs the index to tell which of its records are alive and
    /// have `prefix`. This takes 8 bytes for each of those in a file that has others too.
    pub fn all_listed(view: &View, prefix: &[u8]) -> Result<Vec<Self>> {
        let (version, mut files) = (&view.version, Self::all(view));
        let segment_count = version.segments.len();
        if let Some(long) = files.iter().find(|file| file.len >> (64 - SLOT_BITS) > 0) {
            return Err(Error::TooLarge { what: "segment", len: long.len, limit: (1 << 44) - 1 });
        }
        let needs_list =
            |file: &Self| !prefix.is_empty() || !matches!(file.liveness, Liveness::All);
        let mut needed = Vec::from_iter(files.iter().map(needs_list));
        let mut journaled = view.entries(&[], Direction::Forward, Bound::Unbounded)?;
        while let Some((key, _)) = journaled.read_with_touches()? {
            if let Some(older) = version.lookup(key)? {
                needed[version.segment_at(older.position)?] = true;
            }
        }
        let lists = version.with_index(|| {
            let mut lists = vec![LiveList::default(); files.len()];
            let runs = if needed[..segment_count].contains(&true) { version.runs() } else { &[] };
            let mut entries = view.entries(runs, Direction::Forward, Bound::Included(prefix))?;
            while let Some((_, found)) = entries.read()?.filter(|it| it.0.starts_with(prefix)) {
                let Some(address) = found else { continue };
                let is_it = |file: &Self| file.file.position() == address.position;
                let number = match files[segment_count..].iter().position(is_it) {
                    Some(journal) => segment_count + journal,
                    None => version.segment_at(address.position)?,
                };
                if address.offset >= files[number].len || address.slot >> SLOT_BITS > 0 {
                    let reason = "the index names a place that the file does not have";
                    return Err(Error::corrupt(files[number].file.path(), address.offset, reason));
                }
                if needed[number] {
                    lists[number].push(&address);
                }
            }
            Ok(lists)
        })?;
        for ((file, mut list), needed) in files.iter_mut().zip(lists).zip(needed) {
            if needed {
                list.places.sort_unstable();
                list.touches.sort_unstable();
                file.liveness = Liveness::Listed(Arc::new(list));
            }
        }
        Ok(files)
    }
}
