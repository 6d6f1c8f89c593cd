//! The public handle: its life cycle here, and its reads, writes and upkeep beside.

mod reads;
mod upkeep;
mod writes;

use std::fmt;
use std::sync::{Arc, Mutex};

use super::config::Config;
use super::engine::Engine;
use super::read::{Snapshot, View};
use super::recover::{self, require_store, survey};
use super::version::{Catalog, Version};
use crate::error::{Error, Result};
use crate::index::Home;
use crate::segment::Shelf;
use crate::threads::lock;

/// A key-value store in a folder. `Send + Sync`: share it between threads through an `Arc`.
///
/// Keys are any 0 to 16,384 bytes and values any bytes up to 1 TiB. When a write returns, every
/// thread sees it and it survives a kill of the process. It survives a power cut within about a
/// second, or once [`sync`](Self::sync) or [`close`](Self::close) returns. A read never waits for
/// compression or for a sync.
///
/// # Errors of writes
/// [`Error::TooLarge`] past a limit, with nothing stored. [`Error::ReadOnly`] on a read-only
/// handle. [`Error::Io`] if the disk fails or is full, after which the write may or may not have
/// been stored, and writes may fail with [`Error::Poisoned`] until the store is reopened. Reads go
/// on.
///
/// # Errors of reads
/// [`Error::Io`], or [`Error::Corrupt`] if the value is damaged. Damage never yields a wrong value,
/// an older value or a false `None`.
pub struct GzStore {
    catalog: Arc<Catalog>,
    /// `None` for a read-only handle.
    engine: Option<Engine>,
    refreshing: Mutex<()>,
}

impl GzStore {
    pub(super) fn start_writer(shelf: &Arc<Shelf>, config: &Config) -> Result<Self> {
        let (writer, lock) = recover::open(shelf, config)?;
        Ok(Self {
            catalog: writer.catalog.clone(),
            engine: Some(Engine::start(writer, lock)?),
            refreshing: Mutex::new(()),
        })
    }

    pub(super) fn start_reader(shelf: &Arc<Shelf>) -> Result<Self> {
        require_store(shelf)?;
        Ok(Self {
            catalog: Arc::new(Catalog::new(load(shelf, None)?)),
            engine: None,
            refreshing: Mutex::new(()),
        })
    }

    /// Makes a read-only handle see every write acknowledged so far. A writer always does.
    ///
    /// # Errors
    /// As for [`Self::open_read_only`]. The handle then sees what it saw before.
    pub fn refresh(&self) -> Result<()> {
        if self.engine.is_none() {
            let _turn = lock(&self.refreshing);
            let current = self.catalog.current();
            require_store(&current.shelf)?;
            let next = load(&current.shelf, Some(&current))?;
            self.catalog.replace(|_| next);
        }
        Ok(())
    }

    /// The store as it is now, for reads that must agree with each other.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// store.put("key", "old")?;
    /// let snapshot = store.snapshot();
    /// store.put("key", "new")?;
    /// store.compact()?;
    /// assert_eq!(snapshot.get("key")?.unwrap(), b"old");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(View::new(self.catalog.current()))
    }

    /// Flushes, finishes the upkeep that is due, and releases the lock. Dropping the store does the
    /// same but cannot report an error.
    ///
    /// # Errors
    /// As for [`Self::flush`]. The lock is released all the same.
    pub fn close(self) -> Result<()> {
        self.engine.map_or(Ok(()), |mut engine| engine.close())
    }

    fn engine(&self) -> Result<&Engine> {
        self.engine
            .as_ref()
            .ok_or_else(|| Error::ReadOnly { path: self.catalog.current().disk().root().into() })
    }

    /// Reads the present state, and again if that is stale or has an index that can be rebuilt.
    #[inline]
    fn read<T>(&self, mut read: impl FnMut(&Snapshot) -> Result<T>) -> Result<T> {
        let mut attempts_left = 100;
        loop {
            let snapshot = self.snapshot();
            let error = match read(&snapshot) {
                Ok(done) => return Ok(done),
                Err(error) => error,
            };
            let damaged = snapshot
                .0
                .version
                .runs
                .iter()
                .any(|run| matches!(&error, Error::Corrupt { path, .. } if *path == run.path));
            attempts_left -= if damaged { 40 } else { 1 };
            match &self.engine {
                _ if attempts_left <= 0 => return Err(error),
                Some(engine) if damaged && !engine.writer.health.is_poisoned() => {
                    engine.keeper.heal_now()?
                }
                None if damaged || matches!(error, Error::Stale { .. }) => self.refresh()?,
                _ => return Err(error),
            }
        }
    }
}

fn load(shelf: &Arc<Shelf>, previous: Option<&Version>) -> Result<Version> {
    let found = survey(shelf, &Home { disk: shelf.disk.clone(), in_memory: true }, previous)?;
    found.journal_damage.map_or(Ok(found.version), Err)
}

impl fmt::Debug for GzStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.catalog.current();
        f.debug_struct("GzStore")
            .field("path", &version.disk().root())
            .field("read_only", &self.engine.is_none())
            .finish_non_exhaustive()
    }
}
