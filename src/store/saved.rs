//! A snapshot as bytes, from which another process gets the same one.
//!
//! They are a manifest, the number of the last write and the visible part of each journal, each after
//! its length, and a checksum.

use std::sync::Arc;

use super::open::{open_runs, require_store};
use super::read::{Snapshot, View};
use super::version::Version;
use crate::blocks::BlockFile;
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, State};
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
        let ((listing, _), mut bytes) = (self.0.version.manifest().to_bytes(), Vec::new());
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

struct Fields<'a> {
    listing: &'a [u8],
    last_seq: u64,
    journals: Vec<(u64, &'a [u8])>,
}

fn fields(bytes: &[u8]) -> Option<Fields<'_>> {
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
    Some(Fields { listing, last_seq, journals: std::iter::from_fn(journal).collect() })
}

pub fn open(env: &Arc<Env>, bytes: &[u8]) -> Result<Snapshot> {
    let disk = &env.disk;
    let not_one = || Error::InvalidArgument("those bytes are no whole snapshot".into());
    let Fields { listing, last_seq, journals } = fields(bytes).ok_or_else(not_one)?;
    let (manifest, _) = decode::manifest(listing, disk.root())?;
    let mut version = open_version(env, &manifest)?;
    // As if all had been synced, so that a flaw in the last write does not pass for a torn one.
    let state = State { synced_seq: last_seq, ..version.state.clone() };
    let replayed = JournalFiles::of_copies(disk, journals)?.replay(disk, &state, &[])?;
    replayed.damage.map_or(Ok(()), Err)?;
    version.journals = replayed.journals;
    View::new(Arc::new(version)).lasting().map(Snapshot)
}

/// The segments and the index that a manifest of some earlier moment lists.
pub fn open_version(env: &Arc<Env>, manifest: &Manifest) -> Result<Version> {
    if !env.disk.is_remote() {
        require_store(&env.disk)?;
    }
    let state = manifest.state.clone();
    let segments = Segment::all(env, &state, &manifest.segments);
    // In object storage that takes a request for each, so it is done only for a part that reads them all.
    if !env.disk.is_remote() || manifest.runs.is_empty() {
        segments.iter().try_for_each(|segment| match segment.check_len() {
            Err(error) if error.is_corrupt() && holds_another_store(env, &state) => {
                Err(Error::Stale { path: segment.path().into() })
            }
            checked => checked,
        })?;
    }
    match open_runs(&env.disk, manifest, None) {
        // The writer has merged them since.
        Err(error) if error.is_corrupt() => Version::index_anew(env, state, segments),
        index => Ok(Version::new(env, state, segments, index?)),
    }
}

fn holds_another_store(env: &Env, state: &State) -> bool {
    let bytes = env.disk.read_manifest().ok().flatten().unwrap_or_default();
    decode::manifest(&bytes, env.disk.root()).is_ok_and(|it| it.0.state.store_id != state.store_id)
}
