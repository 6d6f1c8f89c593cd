//! Reads, each of the store as it is at the call.

use std::ops::RangeBounds;

use super::GzStore;
use crate::error::{Error, Result};
use crate::store::read::{Iter, Location, Scan, Stat, Stats, ValueReader};

/// Reading. [`Snapshot`](crate::Snapshot) has the same methods.
impl GzStore {
    /// The exact bytes that were put under `key`, or `None`.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the value cannot be allocated, and those of
    /// [every read](Self#errors-of-reads).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.read(|snapshot| snapshot.get(key.as_ref()))
    }

    /// Replaces the contents of `buffer` with the value, and returns whether there is one.
    ///
    /// # Errors
    /// As for [`Self::get`]. The buffer is then empty, as it is for a missing key.
    pub fn get_into(&self, key: impl AsRef<[u8]>, buffer: &mut Vec<u8>) -> Result<bool> {
        self.read(|snapshot| snapshot.get_into(key.as_ref(), buffer))
    }

    /// The values of `keys`, in their order. Keys that share a block have it inflated once.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let keys = Vec::from_iter(keys);
        self.read(|snapshot| snapshot.get_many(&keys))
    }

    /// Whether `key` has a value. Reads only the index.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads).
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.read(|snapshot| snapshot.contains(key.as_ref()))
    }

    /// The value's length, write time and metadata. Inflates nothing.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads).
    pub fn stat(&self, key: impl AsRef<[u8]>) -> Result<Option<Stat>> {
        self.read(|snapshot| snapshot.stat(key.as_ref()))
    }

    /// The value as a seekable stream, for values too long to hold in memory.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads).
    pub fn reader(&self, key: impl AsRef<[u8]>) -> Result<Option<ValueReader>> {
        self.read(|snapshot| snapshot.reader(key.as_ref()))
    }

    /// The value as one standard gzip member, as [`Snapshot::get_gzip`](crate::Snapshot::get_gzip)
    /// describes.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn get_gzip(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        self.read(|snapshot| snapshot.get_gzip(key.as_ref()))
    }

    /// Where the value lies in the segments. A writer flushes first if the value is not there yet.
    ///
    /// # Errors
    /// [`Error::NotFlushed`] on a read-only handle if the value is only in a journal so far, and
    /// those of [every read](Self#errors-of-reads).
    pub fn locate(&self, key: impl AsRef<[u8]>) -> Result<Option<Location>> {
        match (self.read(|snapshot| snapshot.locate(key.as_ref())), &self.engine) {
            (Err(Error::NotFlushed { .. }), Some(engine)) => {
                // No other write may put the key back into a journal meanwhile.
                let _log = engine.writer.drain()?;
                self.snapshot().locate(key)
            }
            (located, _) => located,
        }
    }

    /// Every record, in the order of the keys' bytes.
    pub fn iter(&self) -> Iter {
        self.snapshot().iter()
    }

    /// The records whose keys lie in `range`.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// for key in ["a", "b", "c"] {
    ///     store.put(key, "")?;
    /// }
    /// assert_eq!(store.range("a".."c").next_back().unwrap()?.key(), b"b");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Iter {
        self.snapshot().range(range)
    }

    /// The records whose keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        self.snapshot().prefix(prefix)
    }

    /// Every record in disk order, which is the fast way to read all values.
    pub fn scan(&self) -> Scan {
        self.snapshot().scan()
    }

    /// Counts keys and bytes, in one pass over the index.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads).
    pub fn stats(&self) -> Result<Stats> {
        self.read(|snapshot| snapshot.stats())
    }

    /// The dictionary of the newest segment that has one, as `zstd -D` takes it.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads).
    pub fn dictionary(&self) -> Result<Option<Vec<u8>>> {
        self.read(|snapshot| snapshot.dictionary())
    }
}
