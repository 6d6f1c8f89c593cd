//! Counting what is alive, which takes a pass over the index because `put` never reads it.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::View;
use crate::disk::Folder;
use crate::error::{Error, Result};
use crate::format::MAX_TOTAL;
use crate::format::manifest::Tally;
use crate::index::{Direction, Merged};
use crate::journal::Journal;
use crate::store::version::Version;

/// A store's size and state at one moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of keys that have a value.
    pub keys: u64,
    /// The length of those values before compression.
    pub raw_bytes: u64,
    /// The length of the segments, the index and the journals together.
    pub stored_bytes: u64,
    /// How much of `stored_bytes` is the index.
    pub index_bytes: u64,
    /// About how much of the segments is overwritten values, deleted values and tombstones.
    pub dead_bytes: u64,
    /// The number of segment files.
    pub segments: usize,
    /// The names of the codecs that the segments use, sorted.
    pub codecs: Vec<String>,
    /// The segments hold every live value and nothing else, so other tools can read them as they
    /// lie.
    pub live_only: bool,
}

/// The live values of one segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub values: u64,
    pub raw_bytes: u64,
    pub stored_bytes: u64,
}

impl Usage {
    pub fn has_dead_values(&self, tally: &Tally) -> bool {
        self.values < tally.values
    }

    pub fn is_clean(&self, tally: &Tally) -> bool {
        !self.has_dead_values(tally) && tally.tombstone_bytes == 0
    }

    pub fn dead_value_bytes(&self, tally: &Tally) -> u64 {
        tally.value_bytes.saturating_sub(self.stored_bytes)
    }
}

/// The usage of each segment according to `entries`, and last that of the journals together.
pub fn census(version: &Version, mut entries: Merged) -> Result<Vec<Usage>> {
    let mut usages = vec![Usage::default(); version.segments.len() + 1];
    let mut total = 0;
    while let Some((_, address)) = entries.read()? {
        let Some(address) = address else { continue };
        let at = if Journal::holds(address.position) {
            version.segments.len()
        } else {
            version.segment_at(address.position)?
        };
        total += address.len + address.stored;
        if total > MAX_TOTAL {
            let index = version.disk().folder(Folder::Index);
            return Err(Error::corrupt(&index, 0, "the index's lengths are too large"));
        }
        let usage = &mut usages[at];
        usage.values += 1;
        usage.raw_bytes += address.len;
        usage.stored_bytes += address.stored;
    }
    Ok(usages)
}

impl Stats {
    pub(super) fn of(view: &View) -> Result<Self> {
        let version = &view.version;
        version.segments.iter().try_for_each(|segment| segment.whole_file().map(drop))?;
        let usages = census(version, view.entries(Direction::Forward, Bound::Unbounded)?)?;
        let metas = version.segments.iter().map(|segment| &segment.meta);
        let mut tallies = usages.iter().zip(metas.clone().map(|meta| &meta.tally));
        let index_bytes = version.runs.iter().map(|run| run.len).sum();
        let journal_bytes: u64 = view.journals().map(|(_, reach)| reach.len).sum();
        Ok(Self {
            keys: usages.iter().map(|usage| usage.values).sum(),
            raw_bytes: usages.iter().map(|usage| usage.raw_bytes).sum(),
            stored_bytes: metas.clone().map(|meta| meta.len).sum::<u64>()
                + index_bytes
                + journal_bytes,
            index_bytes,
            dead_bytes: tallies
                .clone()
                .map(|(usage, tally)| usage.dead_value_bytes(tally) + tally.tombstone_bytes)
                .sum(),
            segments: version.segments.len(),
            codecs: BTreeSet::from_iter(metas.map(|meta| &meta.name.codec))
                .into_iter()
                .cloned()
                .collect(),
            live_only: journal_bytes == 0 && tallies.all(|(usage, tally)| usage.is_clean(tally)),
        })
    }
}
