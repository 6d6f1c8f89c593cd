//! Whose turn it is, and what is due.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use crate::error::{Error, Result};
use crate::store::version::Version;
use crate::store::write::Writer;
use crate::threads::lock;

/// How often an idle store looks for a damaged index, or tries again what failed.
const IDLE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Maintenance {
    pub(super) writer: Arc<Writer>,
    turn: Mutex<Schedule>,
    /// How many callers are waiting for the turn. Background compaction makes way for them.
    pub(super) waiting: AtomicUsize,
    pub(super) pauses: AtomicUsize,
    /// Compaction joins no segments across these positions.
    pub(super) fences: Mutex<Vec<u64>>,
    /// The last background failure that no caller has seen, and that has not passed since.
    failure: Mutex<Option<Error>>,
}

#[derive(Default)]
pub(super) struct Schedule {
    /// The segments in which background compaction met damage, and which it now leaves alone.
    pub damaged: BTreeSet<u64>,
}

/// While this lives, a key's value lies at or before `position` only if it was written before.
pub struct Fence<'a> {
    maintenance: &'a Maintenance,
    pub position: u64,
}

impl Drop for Fence<'_> {
    fn drop(&mut self) {
        let mut fences = lock(&self.maintenance.fences);
        if let Some(at) = fences.iter().position(|&fence| fence == self.position) {
            fences.swap_remove(at);
        }
    }
}

/// While this lives, background compaction starts only if the disk has room for the store twice.
pub struct Pause<'a>(&'a Maintenance);

impl Drop for Pause<'_> {
    fn drop(&mut self) {
        self.0.pauses.fetch_sub(1, SeqCst);
    }
}

impl Maintenance {
    pub fn new(writer: Arc<Writer>) -> Self {
        Self {
            writer,
            turn: Mutex::default(),
            waiting: 0.into(),
            pauses: 0.into(),
            fences: Mutex::default(),
            failure: Mutex::default(),
        }
    }

    pub(super) fn version(&self) -> Arc<Version> {
        self.writer.catalog.current()
    }

    pub(super) fn take_turn(&self) -> MutexGuard<'_, Schedule> {
        self.waiting.fetch_add(1, SeqCst);
        let turn = lock(&self.turn);
        self.waiting.fetch_sub(1, SeqCst);
        turn
    }

    /// For deleting what an iterator finds. That pins the segments, so their rewrites would take the room
    /// that the deletes need, and free none.
    pub fn pause(&self) -> Pause<'_> {
        self.pauses.fetch_add(1, SeqCst);
        Pause(self)
    }

    /// Flushes, and keeps all later writes apart from the earlier ones.
    pub fn fence(&self) -> Result<Fence<'_>> {
        let _front = self.writer.drain()?;
        let mut appender = self.writer.appender();
        let position = self.version().last_position();
        appender.close_through(position);
        lock(&self.fences).push(position);
        Ok(Fence { maintenance: self, position })
    }

    /// The maintenance thread.
    pub fn run(&self) {
        let mut seen = 0;
        loop {
            let backlog = self.writer.wait_until(Some(IDLE_INTERVAL), |backlog| {
                backlog.closing || backlog.events > seen
            });
            if backlog.closing {
                return;
            }
            seen = backlog.events;
            drop(backlog);
            self.run_due_jobs();
        }
    }

    /// Does whatever is due, unless another job is running.
    pub fn run_due_jobs(&self) {
        let Ok(mut schedule) = self.turn.try_lock() else { return };
        let outcome = self.with_sound_index(|| {
            self.merge_due(None)?;
            self.reclaim_if_due(&mut schedule)
        });
        self.keep_outcome(outcome);
    }

    /// Damage stays until it is reported. Any other failure has passed once the jobs succeed.
    pub(super) fn keep_outcome(&self, outcome: Result<()>) {
        let mut failure = lock(&self.failure);
        if !failure.as_ref().is_some_and(Error::is_corrupt) {
            *failure = outcome.err();
        }
    }

    /// Returns a background failure, once.
    pub fn report(&self) -> Result<()> {
        self.writer.health.check()?;
        lock(&self.failure).take().map_or(Ok(()), Err)
    }

    /// Tells later whether the index has been found damaged, or has been replaced, since this call.
    pub(super) fn watch_index(&self) -> impl Fn() -> bool {
        let rebuilds = || self.writer.catalog.index_rebuilds.load(SeqCst);
        let before = rebuilds();
        move || self.version().index.is_damaged() || rebuilds() != before
    }

    /// Runs a job, and again if it failed because the index was damaged or was replaced meanwhile.
    pub(super) fn with_sound_index(&self, mut job: impl FnMut() -> Result<()>) -> Result<()> {
        let mut attempt =
            || self.writer.health.run(|| self.replace_damaged_index().and_then(|()| job()));
        let index_failed = self.watch_index();
        match attempt() {
            Err(_) if index_failed() => attempt(),
            outcome => outcome,
        }
    }

    fn replace_damaged_index(&self) -> Result<()> {
        if !self.version().index.is_damaged() {
            return Ok(());
        }
        // No flush may come between the rebuild and the commit that takes it in.
        let _appender = self.writer.appender();
        let version = self.version();
        if version.index.is_damaged() {
            version.rebuild_index()?;
            self.writer.commit(|_| Ok(()))?;
        }
        Ok(())
    }
}
