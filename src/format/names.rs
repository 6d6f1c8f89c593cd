//! The names of a store's files.

use std::fmt;

use bincode::{Decode, Encode};

use super::block::Envelope;
use super::record::MAX_SEQ;

pub const MANIFEST: &str = "MANIFEST";
pub const NEW_MANIFEST: &str = "MANIFEST.new";
pub const LOCK: &str = "LOCK";
/// Present in a backup until it is whole.
pub const INCOMPLETE: &str = "INCOMPLETE";

/// What a repair found, from its commit until it has returned that to its caller.
pub const REPAIR_REPORT: &str = "REPAIRED";

pub const MAX_CODEC_NAME_LEN: usize = 32;

/// Codec names become part of file names, so they are kept to what every file system takes.
pub fn is_codec_name(name: &str) -> bool {
    let plain = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'_';
    (1..=MAX_CODEC_NAME_LEN).contains(&name.len()) && name.bytes().all(plain)
}

/// A segment's name, which gives its place in the log.
///
/// New segments take the positions 1, 2, 3 and so on. A rewrite of neighbours spans their positions
/// and has a higher generation. The names say which files to try as the log, and the marks
/// prove whether they are.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct SegmentName {
    pub first: u64,
    pub last: u64,
    pub generation: u64,
    pub codec: String,
}

impl SegmentName {
    pub fn fresh(position: u64, codec: &str) -> Self {
        Self { first: position, last: position, generation: 0, codec: codec.into() }
    }

    pub fn parse(text: &str) -> Option<Self> {
        let (stem, extension) = text.split_once('.')?;
        let codec = match extension {
            "gz" => "gzip",
            "zst" => "zstd",
            other => other.strip_suffix("-blocks")?,
        };
        let numbers: Option<Vec<u64>> = stem.split('-').map(|number| number.parse().ok()).collect();
        let name = match numbers?[..] {
            [position] => Self::fresh(position, codec),
            [first, last, generation] => Self { first, last, generation, codec: codec.into() },
            _ => return None,
        };
        (name.is_valid() && name.to_string() == text).then_some(name)
    }

    pub fn is_valid(&self) -> bool {
        let spans = self.first == self.last || self.first < self.last && self.generation > 0;
        let in_range = self.first > 0 && self.last.max(self.generation) < 1 << 48;
        spans && in_range && is_codec_name(&self.codec)
    }

    pub fn replaces(&self, other: &Self) -> bool {
        self.first <= other.first && other.last <= self.last && self.generation > other.generation
    }

    pub fn envelope(&self) -> Envelope {
        Envelope::of_codec(&self.codec)
    }
}

impl fmt::Display for SegmentName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:08}", self.first)?;
        if self.generation > 0 {
            write!(f, "-{:08}-{}", self.last, self.generation)?;
        }
        match self.envelope() {
            Envelope::Gzip => f.write_str(".gz"),
            Envelope::Zstd => f.write_str(".zst"),
            Envelope::Private => write!(f, ".{}-blocks", self.codec),
        }
    }
}

/// The names that no other name replaces, in the order of the log.
pub fn unreplaced(names: &[SegmentName]) -> Vec<SegmentName> {
    let mut live = names.to_vec();
    live.sort_by_key(|name| (name.first, std::cmp::Reverse((name.last, name.generation))));
    live.dedup_by(|later, kept| kept.replaces(later) || kept == later);
    live
}

/// A journal is named for the sequence number of its first write.
pub fn journal(first_seq: u64) -> String {
    format!("{first_seq:016}.journal")
}

pub fn parse_journal(text: &str) -> Option<u64> {
    let first_seq = text.strip_suffix(".journal")?.parse().ok()?;
    ((1..=MAX_SEQ).contains(&first_seq) && journal(first_seq) == text).then_some(first_seq)
}

pub fn run(id: u64) -> String {
    format!("{id:016x}.idx")
}

pub fn parse_run(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_suffix(".idx")?, 16).ok().filter(|&id| run(id) == text)
}

/// A segment until its commit. It lies in `segments/`, which may be a file system of its own, under
/// a name that Spark and the shell's patterns pass over.
pub fn draft(segment_id: u64) -> String {
    format!(".{segment_id:016x}.draft")
}

pub fn is_draft(text: &str) -> bool {
    let id = text.strip_suffix(".draft").map(|id| id.strip_prefix('.').unwrap_or(id));
    id.is_some_and(|id| id.len() == 16 && u64::from_str_radix(id, 16).is_ok())
}

/// A folder that has only such names counts as empty.
pub fn is_made_by_the_system(text: &str) -> bool {
    ["lost+found", ".DS_Store"].contains(&text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_tell_which_segments_are_live() {
        let parse = |texts: &[&str]| -> Vec<_> {
            texts.iter().map(|text| SegmentName::parse(text).unwrap()).collect()
        };
        let live = ["00000001-00000002-2.zst", "00000003.lz4-blocks"];
        let all =
            parse(&["00000002.gz", live[1], "00000001-00000002-1.gz", live[0], "00000001.gz"]);
        assert_eq!(unreplaced(&all), parse(&live));
        for stray in [
            "1.gz",
            "00000000.gz",
            "00000001.gz.crc",
            "00000002-00000001-1.gz",
            "00000001.gzip-blocks",
        ] {
            assert_eq!(SegmentName::parse(stray), None, "{stray}");
        }
    }
}
