//! Choosing records by key, time or chance.

use std::collections::BinaryHeap;
use std::time::SystemTime;

use crate::error::Result;
use crate::format::filter::{KeyHash, mix};
use crate::store::{Entry, Snapshot, Stat};

type Entries = Box<dyn Iterator<Item = Result<Entry>> + Send>;

/// Some of a store's records: those that meet all of its conditions. By default there are none.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = gzstore::GzStore::open(folder.path())?;
/// # store.put("https://example.com/", "")?;
/// use gzstore::pipeline::{Selection, parse_time};
///
/// let selection = Selection::new().prefix("https://").since(parse_time("2020-01-01")?).sample(10, 0);
/// assert_eq!(selection.in_key_order(&store.snapshot()).count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Selection {
    prefix: Option<Vec<u8>>,
    since: Option<SystemTime>,
    before: Option<SystemTime>,
    /// How many, and the seed.
    sample: Option<(usize, u64)>,
}

impl Selection {
    /// All records.
    pub fn new() -> Self {
        Self::default()
    }

    /// Only the keys that start with `prefix`.
    pub fn prefix(self, prefix: impl Into<Vec<u8>>) -> Self {
        Self { prefix: Some(prefix.into()), ..self }
    }

    /// Only the records whose time is this or later.
    pub fn since(self, time: SystemTime) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only the records whose time is earlier.
    pub fn before(self, time: SystemTime) -> Self {
        Self { before: Some(time), ..self }
    }

    /// Only `count` of the records that meet the other conditions, at random. Their keys are held in
    /// memory. The same keys and seed give the same sample, which is part of any larger one.
    pub fn sample(self, count: usize, seed: u64) -> Self {
        Self { sample: Some((count, seed)), ..self }
    }

    /// Whether a record has the prefix and the time. This is what [`retain`](crate::GzStore::retain) asks.
    pub fn matches(&self, key: &[u8], stat: &Stat) -> bool {
        self.prefix.as_ref().is_none_or(|prefix| key.starts_with(prefix))
            && self.since.is_none_or(|since| stat.time >= since)
            && self.before.is_none_or(|before| stat.time < before)
    }

    /// The records in the order of their keys. No value is inflated unless it is asked for.
    pub fn in_key_order(&self, store: &Snapshot) -> Entries {
        let entries = self.of_right_time(store.prefix(self.prefix.as_deref().unwrap_or_default()));
        let Some((count, seed)) = self.sample else { return entries };
        let store = store.clone();
        match pick(entries, count, seed) {
            Ok(keys) => {
                Box::new(keys.into_iter().filter_map(move |key| store.entry(key).transpose()))
            }
            Err(error) => Box::new(std::iter::once(Err(error))),
        }
    }

    /// The records in the order that is fastest for their values: that of the keys with a prefix or a
    /// sample, and otherwise that of the disk.
    pub fn in_any_order(&self, store: &Snapshot) -> Entries {
        if self.prefix.is_some() || self.sample.is_some() {
            return self.in_key_order(store);
        }
        self.of_right_time(store.scan())
    }

    fn of_right_time(
        &self,
        entries: impl Iterator<Item = Result<Entry>> + Send + 'static,
    ) -> Entries {
        if self.since.is_none() && self.before.is_none() {
            return Box::new(entries);
        }
        let selection = self.clone();
        let check =
            move |entry: Entry| Ok(selection.matches(entry.key(), &entry.stat()?).then_some(entry));
        Box::new(entries.filter_map(move |entry| entry.and_then(&check).transpose()))
    }
}

/// The keys with the least hashes, sorted.
fn pick(entries: Entries, count: usize, seed: u64) -> Result<Vec<Vec<u8>>> {
    let mut least = BinaryHeap::new();
    for entry in entries {
        let entry = entry?;
        let hash = mix(KeyHash::of(entry.key()).0 ^ mix(seed));
        if least.len() < count || least.peek().is_some_and(|(most, _)| hash < *most) {
            least.push((hash, entry.key().to_vec()));
        }
        if least.len() > count {
            least.pop();
        }
    }
    let mut keys = Vec::from_iter(least.into_iter().map(|(_, key)| key));
    keys.sort_unstable();
    Ok(keys)
}
