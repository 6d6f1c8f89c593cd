//! Work that keeps a store small and fast: merging runs, training a dictionary, compacting.
//!
//! One job runs at a time. Meanwhile the write path only adds runs and segments at the end, so a
//! job can rely on those that it started with.

mod compact;
mod dictionary;
mod plan;
mod rewrite;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use super::recover::reindex;
use super::version::Version;
use super::write::Writer;
use crate::error::{Error, Result};
use crate::index::{self, Home};
use crate::threads::lock;

pub struct Keeper {
    writer: Arc<Writer>,
    home: Home,
    turn: Mutex<Schedule>,
    /// How many callers are waiting for the turn. Background compaction makes way for them.
    waiting: AtomicUsize,
    /// The damage that stopped a rebuild of the index, which is not worth trying again.
    unhealable: OnceLock<(PathBuf, u64, &'static str)>,
}

struct Schedule {
    /// The last write that a count of dead space took in.
    counted_seq: u64,
    /// The length of all values at which to try training a dictionary.
    train_at_bytes: u64,
}

impl Keeper {
    pub fn new(writer: Arc<Writer>) -> Self {
        let counted_seq = writer.catalog.current().state.recount.after_seq;
        let schedule = Schedule { counted_seq, train_at_bytes: writer.tuning.training_bytes };
        Self {
            home: Home { disk: writer.disk.clone(), in_memory: false },
            writer,
            turn: Mutex::new(schedule),
            waiting: 0.into(),
            unhealable: OnceLock::new(),
        }
    }

    fn version(&self) -> Arc<Version> {
        self.writer.catalog.current()
    }

    fn take_turn(&self) -> MutexGuard<'_, Schedule> {
        self.waiting.fetch_add(1, SeqCst);
        let turn = lock(&self.turn);
        self.waiting.fetch_sub(1, SeqCst);
        turn
    }

    /// The upkeep thread.
    pub fn run(&self) {
        let mut seen = 0;
        loop {
            let queue = self.writer.wait_until(Some(Duration::from_secs(5)), |queue| {
                queue.closing || queue.events > seen
            });
            if queue.closing {
                return;
            }
            seen = queue.events;
            drop(queue);
            self.tend();
        }
    }

    /// Does whatever is due, unless another job is running. An error waits for the next flush or
    /// close.
    pub fn tend(&self) {
        let Ok(mut schedule) = self.turn.try_lock() else { return };
        let health = &self.writer.health;
        if !health.is_poisoned() {
            health.note(self.with_sound_index(|| {
                self.train_if_due(&mut schedule)?;
                self.merge_due(0)?;
                self.reclaim_if_due(&mut schedule)
            }));
            // Until a repair, the runs after a damaged one must still not pile up.
            if let Some(damaged) = self.version().runs.iter().rposition(|run| run.is_damaged()) {
                health.note(health.attempt(|| self.merge_due(damaged + 1)));
            }
        }
    }

    /// Runs a job, and again on a rebuilt index if it ran into a damaged one.
    fn with_sound_index(&self, mut job: impl FnMut() -> Result<()>) -> Result<()> {
        let mut attempt = || self.writer.health.attempt(|| self.heal().and_then(|()| job()));
        attempt().or_else(
            |error| {
                if self.version().index_is_damaged() { attempt() } else { Err(error) }
            },
        )
    }

    /// Rebuilds the index from the segments if a read has found it damaged.
    pub fn heal_now(&self) -> Result<()> {
        let _turn = self.take_turn();
        self.writer.health.attempt(|| self.heal())
    }

    fn heal(&self) -> Result<()> {
        let version = self.version();
        if !version.index_is_damaged() {
            return Ok(());
        }
        if let Some((path, offset, reason)) = self.unhealable.get() {
            return Err(Error::corrupt(path, *offset, reason));
        }
        let runs = reindex(&version, &self.home).inspect_err(|error| {
            if let Error::Corrupt { path, offset, reason } = error {
                self.unhealable.get_or_init(|| (path.clone(), *offset, reason));
            }
        })?;
        self.writer.publish(|next| drop(next.runs.splice(..version.runs.len(), runs)))
    }

    /// Merges the runs that are due among those from `floor` on.
    fn merge_due(&self, floor: usize) -> Result<()> {
        let settling = self.writer.queue().closing;
        while let Some(start) = index::due_for_merge(&self.version().runs[floor..], settling) {
            self.merge_from(floor + start)?;
        }
        Ok(())
    }

    fn merge_from(&self, start: usize) -> Result<()> {
        let inputs = self.version().runs[start..].to_vec();
        let end = start + inputs.len();
        // A long merge stops now and then for the runs that have piled up behind it.
        let merged = index::merge(&self.home, &inputs, start == 0, || self.merge_due(end))?;
        self.writer.publish(|version| {
            drop(version.runs.splice(start..end, (merged.count() > 0).then_some(merged)))
        })
    }
}
