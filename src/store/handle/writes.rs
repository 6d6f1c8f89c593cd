//! Writes, and waiting for them to reach the disk.

use std::io::Read;
use std::iter::once;

use super::GzStore;
use crate::error::Result;
use crate::progress::Progress;
use crate::store::read::Readable;
use crate::store::write::{Attributes, Batch, check_limits, tombstone};

/// Many keys are deleted this many to a write.
pub(super) const DELETES_PER_WRITE: usize = 256;

/// Writing.
impl GzStore {
    /// Stores `value` under `key`, in place of any value there.
    ///
    /// # Errors
    /// Those of [every write](Self#errors-of-writes).
    pub fn put(&self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Result<()> {
        self.put_with(key, value, Attributes::new())
    }

    /// [`Self::put`] with metadata or a write time.
    ///
    /// # Errors
    /// Those of [every write](Self#errors-of-writes).
    pub fn put_with(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        attributes: Attributes<'_>,
    ) -> Result<()> {
        let (record, value) = (attributes.record(key.as_ref()), value.as_ref());
        self.engine()?.write(|writer| {
            if value.len() < writer.tuning.stream_threshold {
                return writer.write(writer.front(), once((record, value)));
            }
            check_limits(&record, value.len() as u64)?;
            writer.write_segment(record, value).map(drop)
        })
    }

    /// Stores all that `source` yields, in bounded memory, and returns its length.
    ///
    /// The value appears when the source has ended, and other writes go on meanwhile.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// use std::io::{self, Read, Seek, SeekFrom};
    ///
    /// store.put_from("video", io::repeat(7).take(20 << 20))?;
    /// let mut reader = store.reader("video")?.unwrap();
    /// reader.seek(SeekFrom::End(-100))?;
    /// assert_eq!(io::copy(&mut reader, &mut io::sink())?, 100);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Input`](crate::Error::Input) if the source fails, which leaves the old value, and
    /// those of [every write](Self#errors-of-writes).
    pub fn put_from(&self, key: impl AsRef<[u8]>, source: impl Read) -> Result<u64> {
        self.put_from_with(key, source, Attributes::new())
    }

    /// [`Self::put_from`] with metadata or a write time.
    ///
    /// # Errors
    /// As for [`Self::put_from`].
    pub fn put_from_with(
        &self,
        key: impl AsRef<[u8]>,
        source: impl Read,
        attributes: Attributes<'_>,
    ) -> Result<u64> {
        self.engine()?.write(|writer| writer.write_from(attributes.record(key.as_ref()), source))
    }

    /// Removes `key`, whether or not it has a value. Its bytes stay in the files until they are
    /// compacted.
    ///
    /// # Errors
    /// Those of [every write](Self#errors-of-writes).
    pub fn delete(&self, key: impl AsRef<[u8]>) -> Result<()> {
        self.engine()?
            .write(|writer| writer.write(writer.front(), once((tombstone(key.as_ref()), &[][..]))))
    }

    /// Deletes the keys that start with `prefix`, and returns how many. The deletes are not one batch.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn delete_prefix(&self, prefix: impl AsRef<[u8]>) -> Result<u64> {
        self.delete_prefix_with_progress(prefix, &Progress::new())
    }

    /// [`delete_prefix`](Self::delete_prefix), which can be watched and cancelled.
    ///
    /// # Errors
    /// As there, and [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn delete_prefix_with_progress(
        &self,
        prefix: impl AsRef<[u8]>,
        progress: &Progress,
    ) -> Result<u64> {
        let maintenance = self.engine()?.maintenance.clone();
        let _pause = maintenance.pause();
        let (mut entries, mut deleted) = (self.prefix(prefix), 0);
        loop {
            let mut batch = Batch::new();
            for entry in entries.by_ref().take(DELETES_PER_WRITE) {
                let entry = entry?;
                progress.advance(entry.value_len())?;
                batch.delete(entry.key());
            }
            deleted += batch.len() as u64;
            if !self.write_batch(batch)? {
                return Ok(deleted);
            }
        }
    }

    /// Applies a batch, all or nothing: neither a reader nor a crash ever sees part of it.
    ///
    /// # Errors
    /// [`Error::Conflict`](crate::Error::Conflict) if a key is not as the batch expects, and those of
    /// [every write](Self#errors-of-writes).
    pub fn write(&self, batch: Batch) -> Result<()> {
        self.write_batch(batch).map(drop)
    }

    /// Returns whether there was anything to write.
    pub(super) fn write_batch(&self, mut batch: Batch) -> Result<bool> {
        self.engine()?.write(|writer| {
            let (reads, front) = (batch.reads(), writer.front());
            if reads {
                self.read(|view| batch.fit_to(view))?;
            }
            if batch.is_empty() {
                Ok(false)
            } else {
                writer.write(front, batch.records()).map(|()| true)
            }
        })
    }

    /// Moves every write so far into the segments, where other tools can read it. This syncs too.
    ///
    /// # Errors
    /// Those of [every write](Self#errors-of-writes), and once any error that background work has
    /// met.
    pub fn flush(&self) -> Result<()> {
        let engine = self.engine()?;
        engine.write(|writer| writer.flush())?;
        engine.maintenance.report()
    }

    /// Waits until every write so far is on the disk. Cheaper than [`Self::flush`].
    ///
    /// # Errors
    /// Those of [every write](Self#errors-of-writes).
    pub fn sync(&self) -> Result<()> {
        let engine = self.engine()?;
        engine.writer.sync_through(engine.writer.last_seq())
    }
}
