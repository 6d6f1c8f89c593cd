//! A snapshot as bytes, from which another process gets the same one.
//!
//! They are a manifest, the number of the last write and the visible part of each journal, each after its length, and a checksum.

use std::sync::Arc;

use super::open::open_runs;
use super::read::{Snapshot, View};
use super::version::Version;
use crate::blocks::BlockFile;
use crate::error::{Error, Result};
use crate::format::manifest::{self, State};
use crate::format::{checksum, decode};
use crate::journal::JournalFiles;
use crate::segment::{Env, Segment};

impl Snapshot {
    /// This moment for [`Options::open_snapshot`](crate::Options::open_snapshot), in any process that has
    /// the same release.
    ///
    /// The bytes hold the writes that were not flushed yet, and otherwise about 140 for each segment.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.0.check()?;
        let (mut listing, mut bytes) = (manifest::preamble(), Vec::new());
        let seed = checksum(0, &listing);
        self.0.version.manifest().put_entry(&mut listing, seed);
        let mut put = |part: &[u8]| {
            bytes.extend((part.len() as u64).to_le_bytes());
            bytes.extend_from_slice(part);
        };
        put(&listing);
        let last_seq = self.0.journals().map(|(_, end)| end.seq).max().unwrap_or(0);
        put(&last_seq.to_le_bytes());
        for (journal, end) in self.0.journals() {
            put(&journal.first.seq.to_le_bytes());
            put(&journal.file()?.read(0, end.len as usize)?);
        }
        bytes.extend(checksum(0, &bytes).to_le_bytes());
        Ok(bytes)
    }
}

struct Parts<'a> {
    listing: &'a [u8],
    last_seq: u64,
    journals: Vec<(u64, &'a [u8])>,
}

fn parts(bytes: &[u8]) -> Option<Parts<'_>> {
    let (mut rest, sum) = bytes.split_last_chunk()?;
    (checksum(0, rest).to_le_bytes() == *sum).then_some(())?;
    let mut take = || {
        let (len, after) = rest.split_first_chunk()?;
        let part;
        (part, rest) = after.split_at_checked(u64::from_le_bytes(*len).try_into().ok()?)?;
        Some(part)
    };
    let (listing, last_seq) = (take()?, u64::from_le_bytes(take()?.try_into().ok()?));
    let journal = || Some((u64::from_le_bytes(take()?.try_into().ok()?), take()?));
    Some(Parts { listing, last_seq, journals: std::iter::from_fn(journal).collect() })
}

pub fn open(env: &Arc<Env>, bytes: &[u8]) -> Result<Snapshot> {
    let disk = &env.disk;
    let not_one = || Error::InvalidArgument("those bytes are no whole snapshot".into());
    let Parts { listing, last_seq, journals } = parts(bytes).ok_or_else(not_one)?;
    let (manifest, _) = decode::manifest(listing, disk.root())?;
    let (state, history) = (manifest.state.clone(), Arc::new(manifest.state.history.clone()));
    let mut segments = Vec::new();
    for meta in &manifest.segments {
        let segment = Segment::new(env, &history, meta.clone());
        segment.check_len()?;
        segments.push(segment);
    }
    let mut version = match open_runs(disk, &manifest, None) {
        // The writer has merged them since.
        Err(error) if error.is_corrupt() => Version::index_anew(env, state, segments)?,
        index => Version::new(env, state, segments, index?),
    };
    // As if all had been synced, so that a flaw in the last write does not pass for a torn one.
    let state = State { synced_seq: last_seq, ..version.state.clone() };
    let replayed = JournalFiles::of_copies(disk, journals)?.replay(disk, &state, &[])?;
    replayed.damage.map_or(Ok(()), Err)?;
    version.journals = replayed.journals;
    View::new(Arc::new(version)).lasting().map(Snapshot)
}
