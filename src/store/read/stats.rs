//! A store's size, from the counts in its manifest.

use std::collections::BTreeSet;
use std::ops::Bound;

use super::View;
use crate::error::Result;
use crate::format::manifest::{SegmentMeta, Usage};
use crate::index::Direction;
use crate::segment::probe;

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
    /// The codec that the store is set to.
    pub codec: String,
    /// Its level, if it has levels.
    pub level: Option<i32>,
    /// Whether the store is set to use dictionaries.
    pub dictionary: bool,
    /// The segments hold every live value and nothing else, so other tools can read them as they
    /// lie.
    pub live_only: bool,
}

impl Stats {
    pub(in crate::store) fn of(view: &View) -> Result<Self> {
        let (version, settings) = (&view.version, &view.version.state.settings);
        let (metas, journaled) = view.usage()?;
        let mut present = probe::list(version.disk())?;
        for segment in version.segments.iter().filter(|segment| !present.remove(&segment.meta.name))
        {
            segment.check_len()?;
        }
        // A writer has swept the folder, and removes what it replaces.
        let has_strays = !present.is_empty() && !version.disk().is_writable();
        let live: Usage = metas.iter().map(|meta| meta.live).chain([journaled]).sum();
        let index_bytes = version.runs().iter().map(|run| run.len).sum();
        let journal_bytes: u64 = view.journals().map(|(_, end)| end.len).sum();
        let codecs = BTreeSet::from_iter(metas.iter().map(|meta| &meta.name.codec));
        Ok(Self {
            keys: live.values,
            raw_bytes: live.raw_bytes,
            stored_bytes: metas.iter().map(|meta| meta.len).sum::<u64>()
                + index_bytes
                + journal_bytes,
            index_bytes,
            dead_bytes: metas.iter().map(SegmentMeta::dead_bytes).sum(),
            segments: metas.len(),
            codecs: codecs.into_iter().cloned().collect(),
            codec: settings.codec.clone(),
            level: settings.level,
            dictionary: settings.dictionary,
            live_only: journal_bytes == 0 && !has_strays && metas.iter().all(SegmentMeta::is_clean),
        })
    }
}

impl View {
    pub fn len(&self) -> Result<u64> {
        let (metas, journaled) = self.usage()?;
        Ok(metas.iter().map(|meta| meta.live.values).sum::<u64>() + journaled.values)
    }

    /// The segments less what the journals have made dead in them, and the journals' live values.
    fn usage(&self) -> Result<(Vec<SegmentMeta>, Usage)> {
        let version = &self.version;
        let mut metas = Vec::from_iter(version.segments.iter().map(|segment| segment.meta.clone()));
        if !version.state.counted {
            metas.iter_mut().zip(version.count_live()?).for_each(|(meta, live)| meta.live = live);
        }
        let mut journaled = Usage::default();
        let mut entries = self.entries(&[], Direction::Forward, Bound::Unbounded)?;
        while let Some((key, address)) = entries.read_with_touches()? {
            if address.is_some_and(|address| address.is_touch()) {
                continue;
            }
            journaled.add(address.as_ref().map(Usage::of).unwrap_or_default());
            if let Some(old) = version.lookup(key)? {
                metas[version.segment_at(old.position)?].live.remove(Usage::of(&old));
            }
        }
        Ok((metas, journaled))
    }
}
