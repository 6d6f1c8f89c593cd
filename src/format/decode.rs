//! Decodes the parts that differ between format versions, and refuses those of a newer one.

use std::path::Path;

use super::block::{Block, Framing, Kind};
use super::bytes::Reader;
use super::control::{JournalHeader, Mark, SegmentHeader};
use super::manifest::{MAGIC, Manifest};
use super::{Parsed, VERSION, check, checksum, legacy, require, take_item};
use crate::error::{Error, Result};

/// Reads the version and the required features, and parses the rest as that version has it.
fn by_version<T>(
    bytes: &[u8],
    path: &Path,
    current: impl FnOnce(&mut Reader<'_>) -> Parsed<T>,
    old: impl FnOnce(&mut Reader<'_>) -> Parsed<T>,
) -> Result<T> {
    let (mut input, damaged) = (Reader(bytes), |reason| Error::corrupt(path, 0, reason));
    match take_item(&mut input).map_err(damaged)? {
        (VERSION, 0) => current(&mut input).map_err(damaged),
        (legacy::VERSION, 0) => old(&mut input).map_err(damaged),
        (version, features) => Err(Error::NewerFormat { path: path.into(), version, features }),
    }
}

pub fn segment_header(block: &Block<'_>, path: &Path) -> Result<SegmentHeader> {
    let damaged = |reason| Error::corrupt(path, 0, reason);
    require(block.head.kind == Kind::Header, "the segment has no header").map_err(damaged)?;
    let header: SegmentHeader =
        by_version(block.content(), path, take_item, legacy::segment_header)?;
    header.settings.validate().map_err(damaged).map(|()| header)
}

pub fn journal_header(block: &Block<'_>, path: &Path) -> Result<JournalHeader> {
    if block.head.kind != Kind::JournalHeader {
        return Err(Error::corrupt(path, 0, "the journal has no header"));
    }
    by_version(block.content(), path, take_item, legacy::journal_header)
}

pub fn mark(content: &[u8]) -> Parsed<Mark> {
    if content.len() == legacy::MARK_CONTENT_LEN {
        legacy::mark(content)
    } else {
        Mark::parse(content)
    }
}

/// Enough bytes to hold any mark's block.
pub const MAX_MARK_LEN: u64 = 96;

/// The mark whose block ends `bytes`, which end at `end` in a file of any identity.
pub fn mark_ending_at(mut framing: Framing, end: u64, bytes: &[u8]) -> Option<Mark> {
    [Mark::CONTENT_LEN, legacy::MARK_CONTENT_LEN].into_iter().find_map(|content_len| {
        let content = bytes.strip_suffix(framing.envelope.empty_body())?;
        let content = &content[content.len().checked_sub(content_len)?..];
        let found = mark(content).ok()?;
        framing.file_id = found.segment_id;
        let block_len = framing.control_block(1, Kind::Mark, content).len() as u64;
        let block = framing.control_block(end.checked_sub(block_len)?, Kind::Mark, content);
        bytes.ends_with(&block).then_some(found)
    })
}

/// The manifest, and whether it is in the present format with nothing after its first entry.
pub fn manifest(bytes: &[u8], path: &Path) -> Result<(Manifest, bool)> {
    let damaged = |reason| Error::corrupt(path, 0, reason);
    let versioned = bytes.strip_prefix(MAGIC).ok_or_else(|| damaged("this is not a manifest"))?;
    // In every version a manifest that is not torn ends in the checksum of all before it.
    let check_whole = || {
        let (covered, stored) = bytes.split_last_chunk().ok_or("the manifest is cut short")?;
        check(u32::from_le_bytes(*stored), checksum(0, covered), "the manifest's checksum is wrong")
    };
    let decoded = by_version(
        versioned,
        path,
        |_| Manifest::parse(bytes).map(|(manifest, end)| (manifest, end == bytes.len())),
        |input| check_whole().and_then(|()| Ok((legacy::manifest(input)?, false))),
    );
    if let Err(Error::NewerFormat { .. }) = decoded {
        check_whole().map_err(damaged)?;
    }
    decoded
}
