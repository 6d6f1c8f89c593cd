//! Watching and cancelling long operations.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// A window on one long operation. Pass it to the operation and keep a clone on another thread.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = gzstore::GzStore::open(folder.path())?;
/// let progress = gzstore::Progress::new();
/// std::thread::scope(|scope| {
///     let compaction = scope.spawn(|| store.compact_with_progress(&progress));
///     println!("{} of {} bytes", progress.done(), progress.total());
///     compaction.join().unwrap()
/// })?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Progress(Arc<Counters>);

#[derive(Debug, Default)]
struct Counters {
    done: AtomicU64,
    total: AtomicU64,
    cancelled: AtomicBool,
}

impl Progress {
    /// A window on an operation that has not started.
    pub fn new() -> Self {
        Self::default()
    }

    /// Bytes dealt with so far.
    pub fn done(&self) -> u64 {
        self.0.done.load(Relaxed)
    }

    /// An estimate of the bytes to deal with, or 0 while there is none.
    pub fn total(&self) -> u64 {
        self.0.total.load(Relaxed)
    }

    /// Makes the operation return [`Error::Cancelled`] soon. What it has finished stays done.
    pub fn cancel(&self) {
        self.0.cancelled.store(true, Relaxed);
    }

    pub(crate) fn expect(&self, bytes: u64) {
        self.0.total.fetch_add(bytes, Relaxed);
    }

    pub(crate) fn advance(&self, bytes: u64) -> Result<()> {
        self.0.done.fetch_add(bytes, Relaxed);
        if self.0.cancelled.load(Relaxed) { Err(Error::Cancelled) } else { Ok(()) }
    }
}
