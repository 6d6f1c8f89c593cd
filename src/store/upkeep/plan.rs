//! Which segments to rewrite.

use std::ops::Range;

use crate::error::Result;
use crate::format::control::Settings;
use crate::format::manifest::SegmentMeta;
use crate::index::Merged;
use crate::store::read::{Usage, census};
use crate::store::version::Version;

/// Neighbouring segments that become one.
pub type Group = Range<usize>;

/// This many small segments in a row are worth merging for their number alone.
const MANY_SMALL: usize = 8;

/// What was written before the first dictionary is recompressed with it, if it is no more than
/// this.
const MAX_CATCH_UP_BYTES: u64 = 256 << 20;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Keep,
    /// Goes along with its neighbours.
    Join,
    Rewrite,
}

/// What is alive in each segment. Journals are left out: a power cut may yet undo their writes.
pub struct Plan {
    pub segments: Vec<(SegmentMeta, Usage)>,
    /// Every segment is to be rewritten, and every block packed anew.
    pub recompress: bool,
    pub live_bytes: u64,
    pub dead_value_bytes: u64,
    pub tombstone_bytes: u64,
}

pub fn has_codec(meta: &SegmentMeta, settings: &Settings) -> bool {
    meta.name.codec == settings.codec && meta.level == settings.level
}

impl Plan {
    pub fn survey(version: &Version) -> Result<Self> {
        let usages = census(version, Merged::of_runs(&version.runs)?)?;
        let segments: Vec<_> =
            version.segments.iter().map(|segment| segment.meta.clone()).zip(usages).collect();
        Ok(Self {
            live_bytes: segments.iter().map(|(_, usage)| usage.stored_bytes).sum(),
            dead_value_bytes: segments
                .iter()
                .map(|(meta, usage)| usage.dead_value_bytes(&meta.tally))
                .sum(),
            tombstone_bytes: segments.iter().map(|(meta, _)| meta.tally.tombstone_bytes).sum(),
            segments,
            recompress: false,
        })
    }

    fn dead_bytes(&self) -> u64 {
        self.dead_value_bytes + self.tombstone_bytes
    }

    /// Dead space past this starts a background compaction.
    fn allowance(&self) -> u64 {
        self.live_bytes / 5 * 3
    }

    /// The store is more than twice its live size, so even closing it waits for the compaction.
    pub fn is_overdue(&self) -> bool {
        self.dead_bytes() > self.live_bytes
    }

    /// The bytes and records that can be written or killed before dead space may pass its allowance.
    /// Counts thus grow rarer as a store grows, and cost a constant for each write.
    pub fn credit(&self) -> (u64, u64) {
        let share = (self.allowance().saturating_sub(self.dead_bytes()) as f64
            / self.live_bytes.max(1) as f64)
            .max(0.2);
        let values: u64 = self.segments.iter().map(|(_, usage)| usage.values).sum();
        ((self.live_bytes as f64 * share) as u64, (values as f64 * share) as u64)
    }

    /// The segments that give back the most for the work.
    pub fn background_groups(
        &self,
        settings: &Settings,
        dictionary_id: u64,
        min_dead_bytes: u64,
    ) -> Vec<Group> {
        let due =
            self.dead_bytes() > self.allowance().max(min_dead_bytes.min(settings.segment_size));
        // A tombstone can only go once no older segment has dead values, so shedding them takes
        // all.
        let thorough = self.tombstone_bytes > self.live_bytes / 10;
        let lags = |meta: &SegmentMeta| has_codec(meta, settings) && meta.dictionary_id == 0;
        let lagging_bytes: u64 =
            self.segments.iter().filter(|(meta, _)| lags(meta)).map(|(meta, _)| meta.len).sum();
        let in_use = dictionary_id != 0
            && self.segments.last().is_some_and(|(meta, _)| meta.dictionary_id == dictionary_id);
        let catch_up = in_use && lagging_bytes <= MAX_CATCH_UP_BYTES;
        self.groups(settings, |meta, usage| {
            let wasteful = usage.dead_value_bytes(&meta.tally) > meta.tally.value_bytes / 4;
            if due && (wasteful || thorough && !usage.is_clean(&meta.tally))
                || catch_up && lags(meta)
            {
                Verdict::Rewrite
            } else if meta.sealed
                && meta.tally.value_bytes + meta.tally.tombstone_bytes < settings.segment_size / 8
            {
                Verdict::Join
            } else {
                Verdict::Keep
            }
        })
    }

    /// Every segment, or every one that is not clean and in the store's present encoding.
    pub fn full_groups(&self, settings: &Settings, dictionary_id: u64) -> Vec<Group> {
        self.groups(settings, |meta, usage| {
            if self.recompress
                || !usage.is_clean(&meta.tally)
                || !has_codec(meta, settings)
                || meta.dictionary_id != dictionary_id
            {
                Verdict::Rewrite
            } else if meta.sealed && meta.tally.values == 0 {
                Verdict::Join
            } else {
                Verdict::Keep
            }
        })
    }

    fn groups(
        &self,
        settings: &Settings,
        judge: impl Fn(&SegmentMeta, &Usage) -> Verdict,
    ) -> Vec<Group> {
        let mut groups: Vec<(Group, u64, bool)> = Vec::new();
        for (at, (meta, usage)) in self.segments.iter().enumerate() {
            let (verdict, bytes) = (judge(meta, usage), usage.stored_bytes);
            let needed = verdict == Verdict::Rewrite;
            match groups.last_mut() {
                _ if verdict == Verdict::Keep => {}
                Some((group, total, any_needed))
                    if group.end == at
                        && (*total + bytes <= settings.segment_size || bytes.min(*total) == 0) =>
                {
                    (group.end, *total, *any_needed) =
                        (at + 1, *total + bytes, *any_needed || needed);
                }
                _ => groups.push((at..at + 1, bytes, needed)),
            }
        }
        groups
            .into_iter()
            .filter(|(group, _, needed)| *needed || group.len() >= MANY_SMALL)
            .map(|(group, ..)| group)
            .collect()
    }
}
