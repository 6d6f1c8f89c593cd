//! Which segments to rewrite.

use std::collections::BTreeSet;
use std::ops::Range;

use crate::format::control::Settings;
use crate::format::manifest::SegmentMeta;

/// Neighbouring segments that become one.
pub type Group = Range<usize>;

/// This many small segments in a row are worth merging for their number alone.
const MANY_SMALL: usize = 8;
/// The manifest lists the segments that one step replaced, and must stay short.
const MAX_GROUP_LEN: usize = 256;
const MIN_STREAMED_BYTES: u64 = 1 << 20;
/// What was written before the first dictionary is recompressed with it, if it is no more than this.
const MAX_CATCH_UP_BYTES: u64 = 256 << 20;
/// A segment with less that is alive is not worth a dictionary of its own.
const MIN_BYTES_FOR_DICTIONARY: u64 = 512 << 10;

/// Which segments a compaction rewrites.
#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    /// Those that give back the most for the work.
    Background,
    /// Those that hold any piece of a dead record, or do not follow the store's settings.
    Needed,
    /// All, with every block packed anew.
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Keep,
    /// Goes along with its neighbours.
    Join,
    Rewrite,
}

/// The segments at one moment. Journals are left out: a power cut may yet undo their writes.
pub struct Plan {
    pub segments: Vec<SegmentMeta>,
    pub scope: Scope,
    pub settings: Settings,
    /// That of the dictionary for new writes.
    pub dictionary_id: u64,
    pub last_death: u64,
    pub segment_limit: u64,
    /// The positions after which a group must end.
    pub fences: Vec<u64>,
}

pub fn has_codec(meta: &SegmentMeta, settings: &Settings) -> bool {
    meta.name.codec == settings.codec && meta.level == settings.level
}

impl Plan {
    fn total(&self, bytes: impl Fn(&SegmentMeta) -> u64) -> u64 {
        self.segments.iter().map(bytes).sum()
    }

    fn live_bytes(&self) -> u64 {
        self.total(|meta| meta.contents.all.stored_bytes - meta.dead_value_bytes())
    }

    fn dead_bytes(&self) -> u64 {
        self.total(SegmentMeta::dead_bytes)
    }

    /// The store is more than twice its live size, so even closing it waits for the compaction.
    pub fn is_overdue(&self) -> bool {
        self.dead_bytes() > self.live_bytes()
    }

    pub fn may_keep_dictionary(&self, meta: &SegmentMeta) -> bool {
        let is_wanted = self.settings.dictionary && meta.name.codec == self.settings.codec;
        let is_allowed = match self.scope {
            Scope::Background => true,
            Scope::Needed => meta.sampled_before > self.last_death,
            Scope::Everything => false,
        };
        meta.dictionary_id != 0 && is_wanted && is_allowed
    }

    fn has_present_encoding(&self, meta: &SegmentMeta) -> bool {
        let needs_none = !self.settings.dictionary || meta.contents.all.values == 0;
        has_codec(meta, &self.settings)
            && (self.may_keep_dictionary(meta) || meta.dictionary_id == 0 && needs_none)
    }

    /// Whether it holds one long value, which needs no dictionary.
    fn is_streamed(&self, meta: &SegmentMeta) -> bool {
        let all = meta.contents.all;
        has_codec(meta, &self.settings)
            && meta.dictionary_id == 0
            && all.values == 1
            && all.raw_bytes >= MIN_STREAMED_BYTES
    }

    /// The segments that give back the most for the work, apart from the `damaged` ones.
    pub fn background_groups(&self, min_dead_bytes: u64, damaged: &BTreeSet<u64>) -> Vec<Group> {
        let live_bytes = self.live_bytes();
        let due =
            self.dead_bytes() > (live_bytes / 5 * 3).max(min_dead_bytes.min(self.segment_limit));
        // A tombstone can only go once no older segment has dead values, so shedding them takes all.
        let thorough = damaged.is_empty()
            && self.total(|meta| meta.contents.tombstone_bytes) > live_bytes / 10;
        let lags = |meta: &SegmentMeta| {
            has_codec(meta, &self.settings) && meta.dictionary_id == 0 && !self.is_streamed(meta)
        };
        let catch_up = self.dictionary_id != 0
            && self.segments.last().is_some_and(|last| last.dictionary_id == self.dictionary_id)
            && self.total(|meta| if lags(meta) { meta.len } else { 0 }) <= MAX_CATCH_UP_BYTES;
        self.groups(|meta| {
            let wasteful = meta.dead_value_bytes() + meta.stale_bytes
                > (meta.contents.all.stored_bytes + meta.contents.touch_bytes) / 4;
            if damaged.contains(&meta.id()) {
                Verdict::Keep
            } else if due && (wasteful || thorough && !meta.is_clean()) || catch_up && lags(meta) {
                Verdict::Rewrite
            } else if !self.is_last(meta) && meta.record_bytes() < self.segment_limit / 8 {
                Verdict::Join
            } else {
                Verdict::Keep
            }
        })
    }

    /// All the segments in the plan's scope.
    pub fn full_groups(&self) -> Vec<Group> {
        self.groups(|meta| {
            if self.scope == Scope::Everything
                || !meta.is_clean()
                || !(self.has_present_encoding(meta) || self.is_streamed(meta))
            {
                Verdict::Rewrite
            } else if !self.is_last(meta) && meta.contents.all.values == 0 {
                Verdict::Join
            } else {
                Verdict::Keep
            }
        })
    }

    fn is_last(&self, meta: &SegmentMeta) -> bool {
        self.segments.last().is_some_and(|last| last.id() == meta.id())
    }

    fn groups(&self, judge: impl Fn(&SegmentMeta) -> Verdict) -> Vec<Group> {
        struct Candidate {
            group: Group,
            live_bytes: u64,
            needed: bool,
            dictionary_id: u64,
        }
        let mut candidates: Vec<Candidate> = Vec::new();
        for (at, meta) in self.segments.iter().enumerate() {
            let (verdict, live_bytes) = (
                judge(meta),
                meta.live.stored_bytes + meta.contents.touch_bytes.saturating_sub(meta.stale_bytes),
            );
            let needed = verdict == Verdict::Rewrite;
            // Each dictionary suits its own values, so segments that have earned different ones stay apart.
            let is_earned = live_bytes >= MIN_BYTES_FOR_DICTIONARY
                && self.settings.dictionary
                && self.scope != Scope::Everything;
            let dictionary_id = if is_earned { meta.dictionary_id } else { 0 };
            let can_take = |open: &Candidate| {
                let fits = open.live_bytes + live_bytes <= self.segment_limit
                    || open.live_bytes.min(live_bytes) == 0;
                let fenced = self.fences.contains(&(meta.name.first - 1));
                let agrees = dictionary_id == 0 || [0, dictionary_id].contains(&open.dictionary_id);
                open.group.end == at
                    && open.group.len() < MAX_GROUP_LEN
                    && fits
                    && agrees
                    && !fenced
            };
            match candidates.last_mut() {
                _ if verdict == Verdict::Keep => {}
                Some(open) if can_take(open) => {
                    open.group.end += 1;
                    open.live_bytes += live_bytes;
                    open.needed |= needed;
                    open.dictionary_id = open.dictionary_id.max(dictionary_id);
                }
                _ => candidates.push(Candidate {
                    group: at..at + 1,
                    live_bytes,
                    needed,
                    dictionary_id,
                }),
            }
        }
        candidates.retain(|candidate| candidate.needed || candidate.group.len() >= MANY_SMALL);
        candidates.into_iter().map(|candidate| candidate.group).collect()
    }
}
