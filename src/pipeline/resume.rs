//! Which records a resumed run leaves out.
//!
//! An interrupted run leaves each key with the value of one of its records. The records up to that
//! one are done, and those after it are still to be written. A key whose stored value is not in the
//! source at all came from elsewhere, and stays as it is.

use std::hash::{BuildHasher, Hasher, RandomState};
use std::io::Read;
use std::sync::Mutex;

use super::key_table::KeyTable;
use super::record::Value;
use super::reject::unreadable;
use super::scratch::Scratch;
use super::source::Keys;
use crate::error::Result;
use crate::store::Snapshot;
use crate::threads::lock;

/// In the table, in place of a hash: the source has given the key's stored value.
const CAUGHT_UP: u64 = 0;
/// A hash depends on how its input is divided, so every value is divided alike.
const PIECE_LEN: usize = 64 << 10;

pub(super) struct Resume {
    pub keys: Keys,
    existing: Snapshot,
    /// For each existing key that the source has given, the hash of the last value.
    seen: Mutex<KeyTable>,
    hasher: RandomState,
    scratch: Scratch,
}

impl Resume {
    pub fn new(existing: Snapshot, keys: Keys, scratch: &Scratch) -> Self {
        let seen = Mutex::new(KeyTable::new(scratch.clone()));
        Self { keys, existing, seen, hasher: RandomState::new(), scratch: scratch.clone() }
    }

    pub fn existed(&self, key: &[u8]) -> Result<bool> {
        self.existing.contains(key)
    }

    pub fn hash(&self, value: &Value) -> Result<u64> {
        self.hash_stream(value.reader()?)
    }

    /// Never [`CAUGHT_UP`].
    fn hash_stream(&self, mut value: impl Read) -> Result<u64> {
        let (mut hasher, mut piece) = (self.hasher.build_hasher(), Vec::with_capacity(1 << 10));
        while value.by_ref().take(PIECE_LEN as u64).read_to_end(&mut piece).map_err(unreadable)? > 0
        {
            hasher.write(&piece);
            piece.clear();
        }
        Ok(hasher.finish().max(CAUGHT_UP + 1))
    }

    /// Records the next record with an existing key, and says whether to write it. Without a
    /// hash, the record counts as the one that was stored.
    pub fn comes_after_stored_value(&self, key: &[u8], hash: Option<u64>) -> Result<bool> {
        let mut seen = lock(&self.seen);
        let failed = |cause| self.scratch.error(cause);
        let slot = seen.find(key).map_err(failed)?;
        // The store is read only when a key repeats, which few do.
        let caught_up = match slot.value {
            None => false,
            Some(CAUGHT_UP) => return Ok(true),
            Some(previous) => self.stored_hash(key)? == Some(previous),
        };
        let value = if caught_up { CAUGHT_UP } else { hash.unwrap_or(CAUGHT_UP) };
        seen.set(slot, value).map_err(failed)?;
        Ok(caught_up)
    }

    fn stored_hash(&self, key: &[u8]) -> Result<Option<u64>> {
        self.existing.reader(key)?.map(|value| self.hash_stream(value)).transpose()
    }
}
