//! Long operations that run beside reads and writes.

use std::path::Path;

use super::GzStore;
use super::writes::DELETES_PER_WRITE;
use crate::error::Result;
use crate::progress::Progress;
use crate::store::backup::{IfOccupied, backup};
use crate::store::maintenance::Scope;
use crate::store::merge::{MergeReport, merge};
use crate::store::read::{Readable, Snapshot, Stat};
use crate::store::write::tombstone;

/// Maintenance. The methods that take a [`Progress`] can be watched, and cancelled with
/// [`Error::Cancelled`](crate::Error::Cancelled).
impl GzStore {
    /// Rewrites the segments that hold dead records, or that do not have the store's present codec
    /// and level, or a dictionary if it uses them. Clean segments are left alone.
    ///
    /// It is crash-safe, and needs spare disk for one segment and the index. Afterwards no file has
    /// a byte of a record that was deleted or overwritten before the call. A dictionary holds pieces
    /// of values, so each is replaced that was trained before the last value died.
    ///
    /// # Errors
    /// [`Error::Corrupt`](crate::Error::Corrupt) if a segment is damaged. That one is kept and the
    /// others are compacted. Also those of [every write](Self#errors-of-writes).
    pub fn compact(&self) -> Result<()> {
        self.compact_with_progress(&Progress::new())
    }

    /// [`Self::compact`], showing its progress.
    ///
    /// # Errors
    /// As for [`Self::compact`].
    pub fn compact_with_progress(&self, progress: &Progress) -> Result<()> {
        self.engine()?.maintenance.compact(Scope::Needed, progress)
    }

    /// [`Self::compact`] for every segment, clean or not, with new and larger dictionaries if the
    /// store uses them. It sorts each segment by key, which makes ranges faster.
    ///
    /// # Errors
    /// As for [`Self::compact`].
    pub fn recompress(&self) -> Result<()> {
        self.recompress_with_progress(&Progress::new())
    }

    /// [`Self::recompress`], showing its progress.
    ///
    /// # Errors
    /// As for [`Self::compact`].
    pub fn recompress_with_progress(&self, progress: &Progress) -> Result<()> {
        self.engine()?.maintenance.compact(Scope::Everything, progress)
    }

    /// Deletes the records for which `keep` returns false, and returns how many. Inflates no value.
    ///
    /// A key that is written or touched while this runs is left alone. The deletes are not one
    /// batch, and are flushed at the end.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// use std::time::{Duration, SystemTime};
    ///
    /// let month_ago = SystemTime::now() - Duration::from_secs(30 * 86_400);
    /// let expired = store.retain(|_key, stat| stat.time >= month_ago)?;
    /// # assert_eq!(expired, 0);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn retain(&self, keep: impl FnMut(&[u8], &Stat) -> bool) -> Result<u64> {
        self.retain_with_progress(keep, &Progress::new())
    }

    /// [`Self::retain`], showing its progress.
    ///
    /// # Errors
    /// As for [`Self::retain`].
    pub fn retain_with_progress(
        &self,
        mut keep: impl FnMut(&[u8], &Stat) -> bool,
        progress: &Progress,
    ) -> Result<u64> {
        // `keep` may close the store, so no call is left open while it runs.
        let maintenance = self.engine()?.maintenance.clone();
        let fence = self.engine().and_then(|_call| maintenance.fence())?;
        let pause = maintenance.pause();
        progress.expect(self.stats()?.raw_bytes);
        let (mut doomed, mut deleted) = (Vec::new(), 0);
        for entry in self.iter() {
            let entry = entry?;
            let stat = entry.stat()?;
            progress.advance(stat.len)?;
            if !keep(entry.key(), &stat) {
                doomed.push(entry.key().to_vec());
            }
            if doomed.len() == DELETES_PER_WRITE {
                deleted += self.delete_older(std::mem::take(&mut doomed), fence.position)?;
            }
        }
        deleted += self.delete_older(doomed, fence.position)?;
        drop((fence, pause));
        // Space is reclaimed only for deletes that have reached the segments.
        self.engine()?.write(|writer| writer.flush()).map(|()| deleted)
    }

    /// Deletes those of the keys whose values still lie at or before `position`.
    fn delete_older(&self, doomed: Vec<Vec<u8>>, position: u64) -> Result<u64> {
        self.engine()?.write(|writer| {
            let (front, mut keys) = (writer.front(), Vec::new());
            for key in doomed {
                if self
                    .read(|view| view.lookup(&key))?
                    .is_some_and(|at| at.newest_place().0 <= position)
                {
                    keys.push(key);
                }
            }
            if !keys.is_empty() {
                writer.write(front, keys.iter().map(|key| (tombstone(key), &[][..])))?;
            }
            Ok(keys.len() as u64)
        })
    }

    /// Makes a consistent copy in `destination`, a new or empty folder, while writes go on.
    ///
    /// The copy is a closed store, as private as this one, that shares no file with it and is on the
    /// disk when this returns. It is not checked, so [`verify`](Self::verify) it before an older one
    /// goes.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads). A copy that did not finish refuses to open.
    pub fn backup(&self, destination: impl AsRef<Path>) -> Result<()> {
        self.backup_with_progress(destination, &Progress::new())
    }

    /// [`Self::backup`], showing its progress.
    ///
    /// # Errors
    /// As for [`Self::backup`].
    pub fn backup_with_progress(
        &self,
        destination: impl AsRef<Path>,
        progress: &Progress,
    ) -> Result<()> {
        backup(&self.lasting_view(), destination.as_ref(), IfOccupied::Refuse, progress)
    }

    /// Brings an earlier [`backup`](Self::backup) up to date by copying only what it lacks, or makes
    /// a new one.
    ///
    /// The earlier one stays whole while new segments are checked and copied, and if one is damaged.
    /// If the short last step is interrupted, the folder refuses to open until this has run again.
    ///
    /// # Errors
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if the folder is another store, or has a write
    /// that this store is not known to have had. Otherwise as for [`Self::backup`].
    pub fn update_backup(&self, destination: impl AsRef<Path>, progress: &Progress) -> Result<()> {
        backup(&self.lasting_view(), destination.as_ref(), IfOccupied::Update, progress)
    }

    /// Takes in each record of `source` that is newer than this store's, with its time and metadata.
    ///
    /// Of two with the same time the longer wins, then that with the greater metadata, then that with
    /// the greater bytes. So the result does not depend on the order in which stores are merged.
    /// Deletes are not merged: a key that either side has is in the result.
    ///
    /// Each of the source's segments becomes one here, in its own codec and with its dictionary, until
    /// [`Self::compact`] moves it. Other writes wait while a segment is copied. A merge that is
    /// interrupted has taken in whole segments, and can be run again.
    ///
    /// # Errors
    /// Those of [every read](Self#errors-of-reads) and [every write](Self#errors-of-writes).
    pub fn merge(&self, source: &Snapshot, progress: &Progress) -> Result<MergeReport> {
        self.engine()?.write(|writer| merge(writer, &source.0, progress))
    }
}
