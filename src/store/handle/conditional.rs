//! Writes that depend on what the store holds, with no other write in between.

use std::iter::once;

use super::GzStore;
use crate::error::Result;
use crate::store::write::{Attributes, Batch, tombstone};

/// Writing on a condition. Each is atomic, and [`Batch::expect`] does the same for several keys.
impl GzStore {
    /// Stores `value` unless `key` has one, and returns whether it did.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn put_if_absent(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<bool> {
        let (key, value) = (key.as_ref(), value.as_ref());
        self.engine()?.write(|writer| {
            let front = writer.front();
            if self.contains(key)? {
                return Ok(false);
            }
            writer.write(front, once((Attributes::new().record(key), value))).map(|()| true)
        })
    }

    /// Replaces the value of `key` with what `change` makes of it, and returns that. `None` stands for
    /// no value, both ways. The metadata stays.
    ///
    /// `change` runs under no lock, and runs again if another thread has changed the value meanwhile.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// let visits = store.update("visits", |old| Some([old.unwrap_or_default(), b"|"].concat()))?;
    /// assert_eq!(visits.unwrap(), b"|");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn update(
        &self,
        key: impl AsRef<[u8]>,
        mut change: impl FnMut(Option<&[u8]>) -> Option<Vec<u8>>,
    ) -> Result<Option<Vec<u8>>> {
        let (key, mut seen_seq) = (key.as_ref(), self.engine()?.writer.last_seq());
        let mut old = self.get(key)?;
        loop {
            let new = change(old.as_deref());
            let is_done = self.engine()?.write(|writer| {
                let front = writer.front();
                if std::mem::replace(&mut seen_seq, writer.last_seq()) != seen_seq {
                    let seen = std::mem::replace(&mut old, self.get(key)?);
                    if seen != old {
                        return Ok(false);
                    }
                }
                let metadata = self.stat(key)?.map(|stat| stat.metadata).unwrap_or_default();
                let record = match &new {
                    Some(new) => (Attributes::new().metadata(&metadata).record(key), &new[..]),
                    None if old.is_some() => (tombstone(key), &[][..]),
                    None => return Ok(true),
                };
                writer.write(front, once(record)).map(|()| true)
            })?;
            if is_done {
                return Ok(new);
            }
        }
    }

    /// Deletes `key`, and returns the value that it had.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn take(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let find = || Ok(self.get(&key)?.map(|value| (key.as_ref().to_vec(), value)));
        Ok(self.remove(find)?.map(|(_, value)| value))
    }

    /// Deletes the first key that starts with `prefix`, and returns it with its value.
    ///
    /// A process that is killed right after this has lost the record. To keep it until it is dealt
    /// with, move it to another key in a [`Batch`], as `examples/crawler.rs` does.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn pop_first(&self, prefix: impl AsRef<[u8]>) -> Result<Option<(Vec<u8>, Vec<u8>)>> {
        self.remove(|| self.prefix(prefix).next().map(|entry| entry?.into_pair()).transpose())
    }

    fn remove(&self, find: impl FnOnce() -> Result<Option<Pair>>) -> Result<Option<Pair>> {
        self.engine()?.write(|writer| {
            let front = writer.front();
            let Some((key, value)) = find()? else { return Ok(None) };
            writer.write(front, once((tombstone(&key), &[][..])))?;
            Ok(Some((key, value)))
        })
    }

    /// Sets the time of the value under `key` to now, and returns whether there is one. The value is
    /// not written again, and its metadata stays.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn touch(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        self.touch_with(key, Attributes::new())
    }

    /// [`Self::touch`] with a time of your own, or with metadata in place of the value's.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn touch_with(&self, key: impl AsRef<[u8]>, attributes: Attributes<'_>) -> Result<bool> {
        let mut batch = Batch::new();
        batch.touch_with(key, attributes);
        self.write_batch(batch)
    }
}

type Pair = (Vec<u8>, Vec<u8>);
