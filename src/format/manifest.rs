//! The manifest: which files make up the store. The only user of bincode.

use std::path::Path;

use bincode::config::{self, Config};
use bincode::{Decode, Encode};

use super::block::Binding;
use super::bytes::Reader;
use super::control::{Mark, Settings};
use super::names::SegmentName;
use super::record::MAX_SEQ;
use super::{MAX_TOTAL, Parsed, check, checksum, put_version, require, take_version};
use crate::error::{Error, Result};

pub const MAGIC: &[u8] = b"gzstore\n";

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
    pub recount: Recount,
}

/// When to count dead space again, which takes a pass over the index.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Recount {
    /// After this many more stored bytes, or records.
    pub credit_bytes: u64,
    pub credit_records: u64,
    /// Or from this time on, if there are writes after this one.
    pub after_ms: i64,
    pub after_seq: u64,
}

/// The committed part of a segment.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct SegmentMeta {
    pub name: SegmentName,
    pub id: u64,
    pub level: Option<i32>,
    pub dictionary_id: u64,
    /// Where the last mark ends. Everything before is synced and indexed.
    pub len: u64,
    /// The last mark's sequence number.
    pub seq: u64,
    pub sealed: bool,
    pub tally: Tally,
}

/// What a segment holds, dead or alive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct Tally {
    pub values: u64,
    /// The length of the values before compression.
    pub raw_bytes: u64,
    /// The bytes of the file that values account for.
    pub value_bytes: u64,
    pub tombstone_bytes: u64,
    /// How many blocks at the end inflate to nothing.
    pub empty_run: u64,
}

impl SegmentMeta {
    /// A segment of which nothing is committed yet.
    pub fn new(name: SegmentName, id: u64, level: Option<i32>, dictionary_id: u64) -> Self {
        Self {
            name,
            id,
            level,
            dictionary_id,
            len: 0,
            seq: 0,
            sealed: false,
            tally: Tally::default(),
        }
    }

    pub fn binding(&self) -> Binding {
        Binding { envelope: self.name.envelope(), file_id: self.id }
    }

    /// The offset and bytes of the mark that ends the committed part.
    pub fn last_mark(&self, store_id: u64) -> (u64, Vec<u8>) {
        let offset = self.len.saturating_sub(Mark::block_len(self.binding()));
        let mark = Mark { store_id, segment_id: self.id, seq: self.seq, seal: self.sealed };
        (offset, mark.block(self.binding(), offset))
    }
}

/// Each item is decoded alone under this limit, so no length field can cause a large allocation.
fn layout() -> impl Config {
    config::standard().with_little_endian().with_fixed_int_encoding().with_limit::<512>()
}

fn put(out: &mut Vec<u8>, item: impl Encode) {
    let written = bincode::encode_into_std_write(item, out, layout());
    debug_assert!(written.is_ok(), "writing to a vector cannot fail");
}

fn take<T: Decode<()>>(input: &mut Reader<'_>) -> Parsed<T> {
    let (item, len) =
        bincode::decode_from_slice(input.0, layout()).map_err(|_| "a field is malformed")?;
    input.take(len).map(|_| item)
}

fn take_list<T: Decode<()>>(input: &mut Reader<'_>) -> Parsed<Vec<T>> {
    (0..input.u64()?).map(|_| take(input)).collect()
}

impl Manifest {
    pub fn encode(&self) -> Vec<u8> {
        let mut out = MAGIC.to_vec();
        put_version(&mut out);
        put(&mut out, &self.state);
        put(&mut out, &self.segments);
        put(&mut out, &self.runs);
        out.extend(checksum(0, &out).to_le_bytes());
        out
    }

    pub fn decode(bytes: &[u8], path: &Path) -> Result<Self> {
        let damaged = |reason| Error::corrupt(path, 0, reason);
        let mut input = Self::unwrap(bytes).map_err(damaged)?;
        take_version(&mut input, path)?;
        Self::take_fields(&mut input).map_err(damaged)
    }

    fn unwrap(bytes: &[u8]) -> Parsed<Reader<'_>> {
        let (covered, stored) = bytes.split_last_chunk().ok_or("the manifest is cut short")?;
        check(
            u32::from_le_bytes(*stored),
            checksum(0, covered),
            "the manifest's checksum is wrong",
        )?;
        covered.strip_prefix(MAGIC).map(Reader).ok_or("this is not a manifest")
    }

    fn take_fields(input: &mut Reader<'_>) -> Parsed<Self> {
        let manifest =
            Self { state: take(input)?, segments: take_list(input)?, runs: take_list(input)? };
        manifest.state.settings.validate()?;
        let (mut position, mut total) = (0, 0);
        for SegmentMeta { name, len, seq, tally, .. } in &manifest.segments {
            let follows = name.is_valid() && name.first == position + 1;
            require(follows && *seq <= MAX_SEQ && *len < 1 << 56, "the list of segments is wrong")?;
            position = name.last;
            let Tally { values, raw_bytes, value_bytes, tombstone_bytes, empty_run } = *tally;
            let counts = [*len, values, raw_bytes, value_bytes, tombstone_bytes, empty_run];
            total = counts.into_iter().fold(total, u64::saturating_add);
        }
        require(total <= MAX_TOTAL, "the segments' counts are too large")?;
        Ok(manifest)
    }

    /// The sequence number of the last write that the segments hold.
    pub fn last_seq(&self) -> u64 {
        self.segments.last().map_or(0, |meta| meta.seq)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_that_could_overflow_a_sum_are_damage() {
        let decode = |tombstone_bytes| {
            let settings = Settings {
                codec: "gzip".into(),
                level: None,
                block_size: None,
                segment_size: 1,
                dictionary: false,
                auto_compact: true,
            };
            let segments = [1, 2].map(|position| SegmentMeta {
                tally: Tally { tombstone_bytes, ..Tally::default() },
                ..SegmentMeta::new(SegmentName::fresh(position, "gzip"), position, None, 0)
            });
            let state = State { store_id: 1, settings, recount: Recount::default() };
            let manifest = Manifest { state, segments: segments.into(), runs: Vec::new() };
            Manifest::decode(&manifest.encode(), Path::new("MANIFEST"))
        };
        assert!(decode(MAX_TOTAL / 2).is_ok());
        assert!(matches!(decode(MAX_TOTAL / 2 + 1), Err(Error::Corrupt { .. })));
        assert!(matches!(decode(u64::MAX), Err(Error::Corrupt { .. })));
    }
}
