//! The public handle: its life cycle and reads here, and its writes and maintenance beside.

mod conditional;
mod gate;
mod maintenance;
mod writes;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use self::gate::{Gate, Pass};
use super::catalog::Catalog;
use super::config::Config;
use super::engine::Engine;
use super::follower::Follower;
use super::open;
use super::read::{Readable, Snapshot, View, read_methods};
use super::version::Version;
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::segment::Env;

/// How often a read starts again because a compaction has removed a file under it.
const MAX_ATTEMPTS: usize = 100;

/// A key-value store in a folder. A clone is another handle on the same store, for another thread.
///
/// Keys are any 0 to 16,384 bytes and values any bytes up to 1 TiB. When a write returns, every
/// thread sees it and it survives a kill of the process. It survives a power cut within about a
/// second, or once [`sync`](Self::sync) or [`close`](Self::close) returns. No read but
/// [`locate`](Self::locate) waits for compression or for a sync.
///
/// # Errors of writes
/// [`Error::TooLarge`] past a limit, with nothing stored. [`Error::ReadOnly`] on a read-only
/// handle, and [`Error::Forked`] in a child process. [`Error::Io`] if the disk fails or is full:
/// the write may or may not have been stored, and can be tried again. After a failed sync, a panic
/// of the codec, or a failure to name a committed segment, writes fail with [`Error::Poisoned`] until
/// the store is reopened. Reads go on.
///
/// # Errors of reads
/// [`Error::Io`], or [`Error::Corrupt`] if the value is damaged. Damage never yields a wrong value,
/// an older value or a false `None`.
#[derive(Clone)]
pub struct GzStore(Arc<Shared>);

struct Shared {
    catalog: Arc<Catalog>,
    role: Role,
    gate: Gate,
}

/// The engine, which is not closed for as long as this is held.
struct Call<'a> {
    engine: &'a Engine,
    _pass: Pass<'a>,
}

impl Deref for Call<'_> {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        self.engine
    }
}

enum Role {
    Writer(Engine),
    Reader(Follower),
}

impl GzStore {
    pub(super) fn start_writer(disk: &Disk, config: &Config) -> Result<Self> {
        let (writer, lock) = open::open(disk, config)?;
        let catalog = writer.catalog.clone();
        Ok(Self::new(catalog, Role::Writer(Engine::start(writer, lock)?)))
    }

    fn new(catalog: Arc<Catalog>, role: Role) -> Self {
        Self(Arc::new(Shared { catalog, role, gate: Gate::default() }))
    }

    pub(super) fn start_reader(env: &Arc<Env>) -> Result<Self> {
        let follower = Follower::open(env)?;
        Ok(Self::new(follower.catalog.clone(), Role::Reader(follower)))
    }

    /// Makes a read-only handle see every write acknowledged so far. Unasked, it sees those of more
    /// than 100 ms ago. A writer always sees all.
    ///
    /// # Errors
    /// As for [`Self::open_read_only`].
    pub fn refresh(&self) -> Result<()> {
        match &self.0.role {
            _ if self.0.gate.is_closed() => Err(Error::Closed { path: self.path() }),
            Role::Reader(follower) => follower.refresh(),
            Role::Writer(_) => Ok(()),
        }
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
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.lasting_view())
    }

    /// Flushes, merges the index, and releases the lock. A background compaction stops after its
    /// current segment, unless the store is past twice its live size. Dropping the last handle
    /// does the same but cannot report an error.
    ///
    /// This closes the store for every clone: it waits for the writes that are under way, and later
    /// calls fail with [`Error::Closed`]. Snapshots, iterators and entries stay readable. The reader
    /// of a [`put_from`](Self::put_from) is part of such a write, and must not call this.
    ///
    /// # Errors
    /// As for [`Self::flush`]. The lock is released all the same.
    pub fn close(self) -> Result<()> {
        self.0.gate.close();
        let Role::Writer(engine) = &self.0.role else { return Ok(()) };
        // In a forked child, the calls of other threads never end.
        if engine.writer.disk.is_writable() {
            self.0.gate.wait_until_empty();
        }
        engine.close()
    }

    fn path(&self) -> std::path::PathBuf {
        self.0.catalog.current().disk().root().into()
    }

    #[inline]
    fn engine(&self) -> Result<Call<'_>> {
        let pass = self.0.gate.enter().ok_or_else(|| Error::Closed { path: self.path() })?;
        match &self.0.role {
            Role::Writer(engine) if engine.writer.disk.is_writable() => {
                Ok(Call { engine, _pass: pass })
            }
            Role::Writer(_) => Err(Error::Forked { path: self.path() }),
            Role::Reader(_) => Err(Error::ReadOnly { path: self.path() }),
        }
    }

    /// Whether the store has other segments now than `version` has.
    fn has_moved_on(&self, version: &Version) -> Result<bool> {
        self.refresh()?;
        Ok(!Arc::ptr_eq(&self.0.catalog.current().segments, &version.segments))
    }
}

/// Reading. [`Snapshot`] has the same methods.
impl GzStore {
    read_methods!();
}

impl Readable for GzStore {
    #[inline]
    fn read<T>(&self, mut read: impl FnMut(&View) -> Result<T>) -> Result<T> {
        if self.0.gate.is_closed() {
            return Err(Error::Closed { path: self.path() });
        }
        if let Role::Reader(follower) = &self.0.role {
            follower.keep_up()?;
        }
        let mut attempts_left = MAX_ATTEMPTS;
        loop {
            let view = View::new(self.0.catalog.current());
            attempts_left -= 1;
            match read(&view) {
                // The file may have been compacted away, or its folder replaced.
                Err(Error::Stale { .. } | Error::Corrupt { .. })
                    if attempts_left > 0 && self.has_moved_on(&view.version)? => {}
                outcome => return outcome,
            }
        }
    }

    fn read_flushed<T>(&self, mut read: impl FnMut(&View) -> Result<T>) -> Result<T> {
        match self.read(&mut read) {
            Err(Error::NotFlushed { .. }) if matches!(self.0.role, Role::Writer(_)) => {
                // No other write may put the key back into a journal meanwhile.
                let engine = self.engine()?;
                let _front = engine.writer.drain()?;
                self.read(read)
            }
            outcome => outcome,
        }
    }

    fn lasting_view(&self) -> View {
        self.read(View::lasting).unwrap_or_else(|error| {
            let mut view = View::new(self.0.catalog.current());
            view.failure = Some(Arc::new(error));
            view
        })
    }
}

impl fmt::Debug for GzStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.0.catalog.current();
        f.debug_struct("GzStore")
            .field("path", &version.disk().root())
            .field("read_only", &matches!(self.0.role, Role::Reader(_)))
            .finish_non_exhaustive()
    }
}
