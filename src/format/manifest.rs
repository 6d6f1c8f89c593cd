//! The manifest: which files make up the store. It is a whole list, and then changes to it.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};

use super::block::Framing;
use super::bytes::Reader;
use super::control::{Mark, Settings};
use super::filter::mix;
use super::history::History;
use super::names::SegmentName;
use super::node::Address;
use super::record::MAX_SEQ;
use super::{MAX_TOTAL, Parsed, check, checksum, put_item, put_version, require};
use super::{take_item, take_list};

pub const MAGIC: &[u8] = b"gzstore\n";
/// The magic, the version and the features.
const PREAMBLE_LEN: usize = MAGIC.len() + 8;

#[derive(Clone, Debug, PartialEq)]
pub struct Manifest {
    pub state: State,
    /// In the order of the log.
    pub segments: Vec<SegmentMeta>,
    /// The identities of the index runs, oldest first.
    pub runs: Vec<u64>,
}

/// What the manifest says of the store as a whole.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct State {
    pub store_id: u64,
    pub settings: Settings,
    pub history: History,
    /// The number of the newest mark.
    pub marks: u64,
    /// The writes up to this one have been synced, so the journals must reach it.
    pub synced_seq: u64,
    /// No write in the segments after this one has replaced or deleted a value.
    pub last_death: u64,
    /// The fingerprints of the segments that the last compaction replaced.
    pub replaced: Vec<u64>,
    /// Whether the segments' `live` counts are known, which they are not in format 1.
    pub counted: bool,
}

impl State {
    pub fn new(store_id: u64, settings: Settings) -> Self {
        Self {
            store_id,
            settings,
            history: History::default(),
            marks: 0,
            synced_seq: 0,
            last_death: 0,
            replaced: Vec::new(),
            counted: true,
        }
    }
}

/// The committed part of a segment.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SegmentMeta {
    pub name: SegmentName,
    pub level: Option<i32>,
    pub dictionary_id: u64,
    /// No value that the dictionary was trained on had died before this write. 0 if that is not known.
    pub sampled_before: u64,
    /// Where the last mark ends. Everything before is synced and indexed.
    pub len: u64,
    pub mark: Mark,
    pub contents: Contents,
    /// The values that the index points at.
    pub live: Usage,
    /// The length of the touches that have been replaced, and a byte for each touch of a value here.
    pub stale_bytes: u64,
}

/// What a segment holds, dead or alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Contents {
    pub all: Usage,
    pub tombstone_bytes: u64,
    pub touch_bytes: u64,
    /// How many blocks at the end inflate to nothing.
    pub empty_run: u64,
}

/// Some values, counted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Usage {
    pub values: u64,
    /// Their length before compression.
    pub raw_bytes: u64,
    /// Their share of the file.
    pub stored_bytes: u64,
}

impl Usage {
    pub fn of(address: &Address) -> Self {
        Self { values: 1, raw_bytes: address.len, stored_bytes: address.stored }
    }

    pub fn add(&mut self, other: Self) {
        self.combine(other, |own, other| own.saturating_add(other).min(MAX_TOTAL));
    }

    pub fn remove(&mut self, other: Self) {
        self.combine(other, u64::saturating_sub);
    }

    fn combine(&mut self, other: Self, operation: impl Fn(u64, u64) -> u64) {
        self.values = operation(self.values, other.values);
        self.raw_bytes = operation(self.raw_bytes, other.raw_bytes);
        self.stored_bytes = operation(self.stored_bytes, other.stored_bytes);
    }
}

impl std::iter::Sum for Usage {
    fn sum<I: Iterator<Item = Self>>(usages: I) -> Self {
        let mut total = Self::default();
        usages.for_each(|usage| total.add(usage));
        total
    }
}

impl SegmentMeta {
    /// A segment of which nothing is committed yet.
    pub fn new(name: SegmentName, store_id: u64, segment_id: u64) -> Self {
        Self {
            name,
            level: None,
            dictionary_id: 0,
            sampled_before: 0,
            len: 0,
            mark: Mark { store_id, segment_id, ..Mark::default() },
            contents: Contents::default(),
            live: Usage::default(),
            stale_bytes: 0,
        }
    }

    pub fn id(&self) -> u64 {
        self.mark.segment_id
    }

    /// What the index calls the segment: the last of the positions that it spans.
    pub fn position(&self) -> u64 {
        self.name.last
    }

    pub fn framing(&self) -> Framing {
        Framing { envelope: self.name.envelope(), file_id: self.id() }
    }

    pub fn has_dead_values(&self) -> bool {
        self.live.values < self.contents.all.values
    }

    pub fn is_clean(&self) -> bool {
        self.is_purged() && self.contents.tombstone_bytes + self.contents.touch_bytes == 0
    }

    /// Whether it holds nothing that a later tombstone or touch must cover.
    pub fn is_purged(&self) -> bool {
        !self.has_dead_values() && self.stale_bytes == 0
    }

    /// What a compaction of this and all earlier segments gives back, about.
    pub fn dead_bytes(&self) -> u64 {
        self.dead_value_bytes() + self.contents.tombstone_bytes + self.stale_bytes
    }

    pub fn dead_value_bytes(&self) -> u64 {
        match self.live.values {
            0 => self.contents.all.stored_bytes,
            _ if self.has_dead_values() => {
                self.contents.all.stored_bytes.saturating_sub(self.live.stored_bytes)
            }
            _ => 0,
        }
    }

    /// The length of the blocks that hold records.
    pub fn record_bytes(&self) -> u64 {
        self.contents.all.stored_bytes + self.contents.tombstone_bytes + self.contents.touch_bytes
    }

    /// Stands for these very bytes, in this place in the log.
    pub fn fingerprint(&self) -> u64 {
        let write = self.mark.write;
        let fields = [self.id(), self.len, write.epoch, write.seq, self.name.first, self.name.last];
        fields.into_iter().fold(0, |hash, field| mix(hash ^ field))
    }
}

/// Stands for a set of segments.
pub fn digest<'a>(segments: impl IntoIterator<Item = &'a SegmentMeta>) -> u64 {
    segments.into_iter().map(SegmentMeta::fingerprint).fold(0, u64::wrapping_add)
}

impl Manifest {
    /// A whole file with this as its one entry, and the checksum that seeds the next.
    pub fn to_bytes(&self) -> (Vec<u8>, u32) {
        let mut bytes = MAGIC.to_vec();
        put_version(&mut bytes);
        let seed = checksum(0, &bytes);
        let sum = self.put_entry(&mut bytes, seed);
        (bytes, sum)
    }

    /// Appends this as one entry, and returns its checksum, which seeds that of the next. In any
    /// entry but the first, the segments are only those that are new or have changed.
    pub fn put_entry(&self, out: &mut Vec<u8>, seed: u32) -> u32 {
        let start = out.len();
        let mut body = Vec::new();
        put_item(&mut body, &self.state);
        put_item(&mut body, &self.runs);
        put_item(&mut body, &self.segments);
        out.extend((body.len() as u32).to_le_bytes());
        out.extend(body);
        let sum = checksum(seed, &out[start..]);
        out.extend(sum.to_le_bytes());
        sum
    }

    /// Applies the entries up to the first that is torn. Also returns where the first one ends.
    pub fn parse(bytes: &[u8]) -> Parsed<(Self, usize)> {
        let mut end = PREAMBLE_LEN;
        let mut sum = checksum(0, bytes.get(..end).ok_or("the manifest is cut short")?);
        let mut next_entry = || {
            let mut input = Reader(&bytes[end..]);
            let len = input.u32()? as usize;
            let (body, stored) = (input.take(len)?, input.u32()?);
            let computed = checksum(sum, &bytes[end..end + 4 + len]);
            check(stored, computed, "the manifest's checksum is wrong")?;
            (sum, end) = (computed, end + 8 + len);
            Parsed::Ok((Reader(body), end))
        };
        let (mut body, first_end) = next_entry()?;
        let mut segments = BTreeMap::new();
        loop {
            let (state, runs) = (take_item(&mut body)?, take_list(&mut body)?);
            for meta in take_list::<SegmentMeta>(&mut body)? {
                require(meta.name.is_valid(), "a segment's name is wrong")?;
                // A compacted segment takes the place of those that it spans.
                while let Some((&spanned, _)) =
                    segments.range(meta.name.first..meta.name.last).next()
                {
                    segments.remove(&spanned);
                }
                segments.insert(meta.position(), meta);
            }
            let Ok((next, _)) = next_entry() else {
                let manifest = Self { state, segments: segments.into_values().collect(), runs };
                return manifest.validate().map(|()| (manifest, first_end));
            };
            body = next;
        }
    }

    pub(super) fn validate(&self) -> Parsed<()> {
        let state = &self.state;
        state.settings.validate()?;
        let (mut position, mut total) = (0, 0);
        for SegmentMeta { name, len, mark, contents, live, stale_bytes, .. } in &self.segments {
            let follows = name.is_valid() && name.first == position + 1;
            let in_range = mark.is_in_range() && *len < 1 << 56;
            require(follows && in_range, "the list of segments is wrong")?;
            position = name.last;
            let usages = [contents.all, *live].map(|of| [of.values, of.raw_bytes, of.stored_bytes]);
            let counts = [
                *len,
                contents.tombstone_bytes,
                contents.touch_bytes,
                contents.empty_run,
                *stale_bytes,
            ];
            total = usages
                .as_flattened()
                .iter()
                .chain(&counts)
                .fold(total, |sum: u64, count| sum.saturating_add(*count));
        }
        let last_write = self.segments.last().map(|meta| meta.mark.write).unwrap_or_default();
        require(last_write == state.history.last(), "the history does not fit the segments")?;
        let highest = state.marks.max(state.synced_seq).max(state.last_death);
        require(total <= MAX_TOTAL && highest <= MAX_SEQ, "the manifest's counts are too large")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn manifest(segments: &[(u64, u64)], tombstone_bytes: u64) -> Manifest {
        let settings = Settings {
            codec: "gzip".into(),
            level: None,
            block_size: None,
            segment_size: 1,
            dictionary: false,
            auto_compact: true,
        };
        let segment = |&(first, last)| {
            let name = SegmentName { first, last, generation: last - first, codec: "gzip".into() };
            let contents = Contents { tombstone_bytes, ..Contents::default() };
            SegmentMeta { contents, ..SegmentMeta::new(name, 1, first) }
        };
        let segments = segments.iter().map(segment).collect();
        Manifest { state: State::new(1, settings), segments, runs: Vec::new() }
    }

    #[test]
    fn no_entry_is_applied_after_a_missing_one() {
        let mut entries = [(); 3].map(|()| manifest(&[], 0));
        entries.iter_mut().zip(1..).for_each(|(entry, run)| entry.runs.push(run));
        let mut bytes = encode(&entries);
        bytes.drain(encode(&entries[..1]).len()..encode(&entries[..2]).len());
        assert_eq!(Manifest::parse(&bytes).unwrap().0.runs, [1]);
    }

    fn encode(entries: &[Manifest]) -> Vec<u8> {
        let (mut bytes, sum) = entries[0].to_bytes();
        entries[1..].iter().fold(sum, |seed, entry| entry.put_entry(&mut bytes, seed));
        bytes
    }

    #[test]
    fn counts_that_could_overflow_a_sum_are_damage() {
        let parse = |bytes| Manifest::parse(&encode(&[manifest(&[(1, 1), (2, 2)], bytes)]));
        assert!(parse(MAX_TOTAL / 2).is_ok());
        assert!(parse(MAX_TOTAL / 2 + 1).is_err());
        assert!(parse(u64::MAX).is_err());
        let mut synced = manifest(&[], 0);
        synced.state.synced_seq = u64::MAX;
        assert!(Manifest::parse(&encode(&[synced])).is_err());
    }

    #[test]
    fn a_change_applies_whole_or_not_at_all() {
        let (before, change) = (manifest(&[(1, 1), (2, 2), (3, 3)], 0), manifest(&[(1, 2)], 0));
        let bytes = encode(&[before.clone(), change]);
        let (after, first_end) = Manifest::parse(&bytes).unwrap();
        assert_eq!(after, manifest(&[(1, 2), (3, 3)], 0));
        for len in first_end..bytes.len() {
            assert_eq!(Manifest::parse(&bytes[..len]).unwrap().0, before);
        }
    }
}
