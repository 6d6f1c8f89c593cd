//! Puts stop before the disk is full, because deleting and compacting need room too.

use std::io;

use crate::disk::{Disk, Folder};
use crate::error::{Error, Result};
use crate::store::version::Version;

/// For manifests, the last blocks of files, and the like.
const SLACK_BYTES: u64 = 1 << 20;
/// Compaction needs room for one more segment, so none takes more than this share of its disk.
const SEGMENTS_PER_DISK: u64 = 16;

/// The length at which a segment is full.
pub fn segment_limit(disk: &Disk, segment_size: u64) -> u64 {
    let share = disk.space(Folder::Segments).map(|space| space.total / SEGMENTS_PER_DISK);
    segment_size.min(share.unwrap_or(u64::MAX)).max(1)
}

/// The free space beyond the reserve, if that is at least `needed` bytes.
pub fn spare_bytes(version: &Version, segment_limit: u64, needed: u64) -> Result<u64> {
    let disk = version.disk();
    let folders = [Folder::Segments, Folder::Journal].map(|folder| disk.space(folder));
    let Some(available) = folders.iter().flatten().map(|space| space.available).min() else {
        return Ok(u64::MAX);
    };
    // Each journal has yet to be packed and indexed.
    let journals: u64 = version.journals.iter().map(|journal| 2 * journal.table().end.len).sum();
    // Deleting every key takes about as much as the index does, and so does merging it.
    let index: u64 = version.runs().iter().map(|run| 2 * run.len).sum();
    // A segment far past the limit is one long value, which is never copied in part.
    let longest = version.segments.iter().map(|segment| segment.meta.len).max().unwrap_or(0);
    let reserve = journals + index + longest.min(segment_limit.saturating_mul(2)) + SLACK_BYTES;
    available.checked_sub(reserve).filter(|&spare| spare >= needed).ok_or_else(|| {
        let cause = format!(
            "the disk is full, but for {available} bytes that are kept for deleting and compacting"
        );
        Error::io("put into", disk.root(), io::Error::new(io::ErrorKind::StorageFull, cause))
    })
}
