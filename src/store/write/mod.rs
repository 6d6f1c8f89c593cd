//! The way of a write: journal, bounded queue, packers, appender.
//!
//! Locks are taken in this order: `log`, `appender`, `syncing`, then the catalog's and `queue`.

mod appender;
mod batch;
mod health;
mod stream;
mod sync;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use appender::{Appender, Frozen};
pub use batch::{Attributes, Batch, check_limits, tombstone};
use health::Health;

use super::config::{Config, Tuning};
use super::version::{Catalog, Version};
use crate::blocks::{Encoding, parts};
use crate::disk::Disk;
use crate::error::Result;
use crate::format::control::Settings;
use crate::format::record::Record;
use crate::journal::{Journal, JournalWriter};
use crate::threads::{Pool, cores, lock, unpoisoned};

/// One being filled, one being packed, one being synced. This bounds what recovery has to replay.
const MAX_JOURNALS: u64 = 3;

pub struct Writer {
    pub catalog: Arc<Catalog>,
    pub disk: Disk,
    pub store_id: u64,
    pub settings: Settings,
    pub tuning: Tuning,
    pub health: Health,
    pub pool: Pool,
    sync_writes: bool,
    encoding: Arc<Mutex<Arc<Encoding>>>,
    log: Mutex<Log>,
    appender: Mutex<Appender>,
    queue: Mutex<Queue>,
    /// Signals any change of `queue`.
    changed: Condvar,
    syncing: Mutex<()>,
    last_seq: AtomicU64,
    synced_seq: AtomicU64,
    /// The names of the journals up to this one are durable.
    named_journal: AtomicU64,
}

/// Whoever holds this is the one who writes next.
pub struct Log {
    journal: Option<JournalWriter>,
    started: Instant,
    /// With no threads: when the oldest write that is not synced was made.
    unsynced_since: Option<Instant>,
}

#[derive(Default)]
pub struct Queue {
    frozen: VecDeque<Frozen>,
    /// How many journals have been frozen, and how many of those are in the segments.
    entered: u64,
    finished: u64,
    /// Grows whenever upkeep may have become due.
    pub events: u64,
    pub closing: bool,
}

impl Writer {
    /// Takes over a recovered store and packs its journals. See [`Appender::new`] for `resume`.
    pub fn new(
        catalog: Arc<Catalog>,
        config: &Config,
        encoding: Arc<Encoding>,
        resume: bool,
    ) -> Result<Self> {
        let version = catalog.current();
        let last_seq =
            version.journals.last().map_or(version.last_seq(), |journal| journal.table().reach.seq);
        let writer = Self {
            disk: version.disk().clone(),
            store_id: version.state.store_id,
            settings: version.state.settings.clone(),
            tuning: config.tuning,
            health: Health::new(version.disk().root().into()),
            pool: Pool::new(config.threads.unwrap_or_else(cores))?,
            sync_writes: config.sync_writes,
            encoding: Arc::new(Mutex::new(encoding)),
            log: Mutex::new(Log { journal: None, started: Instant::now(), unsynced_since: None }),
            appender: Mutex::new(Appender::new(catalog.clone(), resume)?),
            queue: Mutex::default(),
            changed: Condvar::new(),
            syncing: Mutex::new(()),
            last_seq: last_seq.into(),
            synced_seq: version.last_seq().into(),
            named_journal: 0.into(),
            catalog,
        };
        version.journals.iter().for_each(|journal| writer.enqueue(journal.clone()));
        while writer.checkpoint_next()? {}
        Ok(writer)
    }

    pub fn has_threads(&self) -> bool {
        self.pool.threads() > 0
    }

    /// What the next journal will be compressed with.
    pub fn encoding(&self) -> Arc<Encoding> {
        lock(&self.encoding).clone()
    }

    pub fn set_encoding(&self, encoding: Arc<Encoding>) {
        *lock(&self.encoding) = encoding;
    }

    pub fn has_open_journal(&self) -> bool {
        self.log().journal.is_some()
    }

    /// Keeps other writers out.
    pub fn log(&self) -> MutexGuard<'_, Log> {
        lock(&self.log)
    }

    /// Makes one write of at least one record.
    pub fn write<'a>(
        &self,
        mut log: MutexGuard<'_, Log>,
        records: impl Iterator<Item = (Record<'a>, &'a [u8])> + Clone,
    ) -> Result<()> {
        records
            .clone()
            .try_for_each(|(record, value)| check_limits(&record, value.len() as u64))?;
        let seq = self.last_seq.load(SeqCst) + 1;
        let mut journal = match log.journal.take() {
            Some(journal) => journal,
            None => self.start_journal(seq).inspect(|_| log.started = Instant::now())?,
        };
        let parts = records.flat_map(|(record, value)| parts(record, value, self.tuning.part_len));
        self.health.guard(|| journal.append(seq, self.synced_seq.load(SeqCst), parts))?;
        self.last_seq.store(seq, SeqCst);
        let full = journal.len() >= self.tuning.journal_bytes.min(self.settings.segment_size / 2)
            || journal.journal.table().memory_bytes() >= self.tuning.table_bytes;
        log.journal = Some(journal);
        if full {
            self.freeze(&mut log);
        }
        let overdue = !self.has_threads()
            && log.unsynced_since.get_or_insert_with(Instant::now).elapsed()
                >= self.tuning.sync_delay;
        log.unsynced_since.take_if(|_| overdue);
        // Other writers go on meanwhile, and share the next sync.
        drop(log);
        if self.sync_writes || overdue { self.sync_through(seq) } else { Ok(()) }
    }

    fn start_journal(&self, first_seq: u64) -> Result<JournalWriter> {
        self.await_backlog(MAX_JOURNALS - 1)?;
        let writer =
            self.health.attempt(|| JournalWriter::create(&self.disk, self.store_id, first_seq))?;
        self.catalog.replace(|version| {
            let journals = version.journals.iter().chain([&writer.journal]).cloned().collect();
            Version { journals, ..version.clone() }
        });
        Ok(writer)
    }

    fn freeze(&self, log: &mut Log) {
        if let Some(writer) = log.journal.take() {
            self.enqueue(writer.journal);
        }
    }

    fn enqueue(&self, journal: Arc<Journal>) {
        let frozen = Frozen::new(journal, self.encoding.clone(), &self.settings, &self.pool);
        self.update(|queue| {
            queue.frozen.push_back(frozen);
            queue.entered += 1;
            queue.events += 1;
        });
    }

    /// Waits until all but `allowed` of the journals frozen so far are in the segments.
    fn await_backlog(&self, allowed: u64) -> Result<()> {
        let target = lock(&self.queue).entered.saturating_sub(allowed);
        while !self.has_threads() && self.queue().finished < target && self.checkpoint_next()? {}
        drop(self.wait_until(None, |queue| queue.finished >= target || self.health.is_poisoned()));
        self.health.check()
    }

    /// Moves the oldest frozen journal into the segments, or returns false if there is none.
    pub fn checkpoint_next(&self) -> Result<bool> {
        let mut appender = lock(&self.appender);
        let Some(frozen) = lock(&self.queue).frozen.pop_front() else { return Ok(false) };
        let outcome = self.health.guard(|| {
            self.sync_journal_name(frozen.journal.first_seq)?;
            appender.checkpoint(frozen)?;
            self.synced_seq.fetch_max(self.catalog.current().last_seq(), SeqCst);
            Ok(())
        });
        self.update(|queue| {
            (queue.finished, queue.events) = (queue.finished + 1, queue.events + 1)
        });
        outcome.map(|()| true)
    }

    /// Moves every write made so far into the segments, durably.
    pub fn flush(&self) -> Result<()> {
        self.freeze(&mut self.log());
        self.await_backlog(0)
    }

    /// Flushes, and keeps other writers out for as long as the result is held.
    pub fn drain(&self) -> Result<MutexGuard<'_, Log>> {
        let mut log = self.log();
        self.freeze(&mut log);
        self.await_backlog(0).map(|()| log)
    }

    /// Seals the last segment if it is this one.
    pub fn seal(&self, segment_id: u64) -> Result<()> {
        let mut appender = lock(&self.appender);
        let is_last =
            self.catalog.current().segments.last().is_some_and(|last| last.meta.id == segment_id);
        if is_last { self.health.guard(|| appender.seal()) } else { Ok(()) }
    }

    pub fn publish(&self, edit: impl FnOnce(&mut Version)) -> Result<()> {
        self.health.guard(|| self.catalog.publish(edit))
    }

    pub fn last_seq(&self) -> u64 {
        self.last_seq.load(SeqCst)
    }

    pub fn update(&self, change: impl FnOnce(&mut Queue)) {
        change(&mut lock(&self.queue));
        self.changed.notify_all();
    }

    pub fn wait_until(
        &self,
        timeout: Option<Duration>,
        ready: impl Fn(&Queue) -> bool,
    ) -> MutexGuard<'_, Queue> {
        let (queue, pending) = (lock(&self.queue), |queue: &mut Queue| !ready(queue));
        match timeout {
            Some(timeout) => unpoisoned(self.changed.wait_timeout_while(queue, timeout, pending)).0,
            None => unpoisoned(self.changed.wait_while(queue, pending)),
        }
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        lock(&self.queue)
    }

    /// The appender thread.
    pub fn run_appender(&self) {
        let woken = |queue: &Queue| queue.closing || !queue.frozen.is_empty();
        while !self.wait_until(None, woken).frozen.is_empty() {
            self.health.note(self.checkpoint_next().map(drop));
        }
    }
}
