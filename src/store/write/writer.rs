//! Takes writes into a journal, and hands full journals on.
//!
//! Locks are taken in this order: `front`, `appender`, then the catalog's and `backlog`.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::appender::Appender;
use super::check_limits;
use super::frozen::Frozen;
use super::group::GroupCommit;
use super::health::Health;
use super::space;
use crate::blocks::{Encoding, parts};
use crate::disk::{self, Disk, Folder};
use crate::error::Result;
use crate::format::control::{JournalHeader, Settings};
use crate::format::history::WriteId;
use crate::format::names;
use crate::format::record::RecordHead;
use crate::journal::{Gaps, Journal, JournalWriter};
use crate::store::catalog::{Catalog, Edit};
use crate::store::config::{Config, Tuning};
use crate::store::training::Trainer;
use crate::store::version::Version;
use crate::threads::{Pool, lock, unpoisoned};

/// One being filled, one being packed, one being synced. This bounds what recovery has to replay.
const MAX_JOURNALS: u64 = 3;
/// How long the appender thread waits before it tries a journal again.
const RETRY_DELAY: Duration = Duration::from_secs(1);
/// What a journal adds to each record, about.
const RECORD_OVERHEAD: usize = 48;

pub struct Writer {
    pub catalog: Arc<Catalog>,
    pub disk: Disk,
    pub store_id: u64,
    pub settings: Settings,
    /// The settings' segment size, or less on a small disk.
    pub segment_limit: u64,
    pub tuning: Tuning,
    pub health: Arc<Health>,
    pub trainer: Arc<Trainer>,
    pub pool: Pool<'static>,
    pub(super) epoch: u64,
    /// The last write before this writer's own.
    base: WriteId,
    sync_writes: bool,
    pub(super) front: Mutex<Front>,
    appender: Mutex<Appender>,
    backlog: Mutex<Backlog>,
    /// Signals any change of `backlog`.
    changed: Condvar,
    pub(super) syncing: GroupCommit,
    pub(super) last_seq: AtomicU64,
    pub(super) synced_seq: AtomicU64,
    /// The names of the journals up to this one are durable.
    pub(super) named_journal: AtomicU64,
}

/// The front of the write path. Whoever holds it is the one who writes next.
pub struct Front {
    pub(super) journal: Option<JournalWriter>,
    pub(super) started: Instant,
    /// Those of the last journal, on their way to the next.
    pub(super) gaps: Gaps,
    /// With no threads: when the oldest write that is not synced was made.
    unsynced_since: Option<Instant>,
    /// How many bytes may be put before the disk's free space is looked at again.
    pub allowance: u64,
}

/// The journals that wait for the appender.
#[derive(Default)]
pub struct Backlog {
    frozen: VecDeque<Frozen>,
    /// How many journals have been frozen, and how many of those are in the segments.
    entered: u64,
    finished: u64,
    /// The last attempt failed. Whoever has to wait tries again, and so gets the error.
    stalled: bool,
    /// Grows whenever maintenance may have become due.
    pub events: u64,
    pub closing: bool,
}

impl Writer {
    /// Takes over a recovered store, and moves its journals into the segments.
    pub fn new(catalog: Arc<Catalog>, config: &Config, encoding: Arc<Encoding>) -> Result<Self> {
        let version = catalog.current();
        let (disk, state) = (version.disk(), &version.state);
        let base = version.journals.last().map_or(state.history.last(), |last| last.last_write());
        let health = Arc::new(Health::new(disk.root().into()));
        let segment_limit = space::segment_limit(disk, state.settings.segment_size);
        let front = Front {
            journal: None,
            started: Instant::now(),
            gaps: Gaps::default(),
            unsynced_since: None,
            allowance: 0,
        };
        let writer = Self {
            disk: disk.clone(),
            store_id: state.store_id,
            settings: state.settings.clone(),
            segment_limit,
            tuning: config.tuning,
            pool: Pool::new(version.env.threads),
            epoch: disk::new_id(),
            base,
            sync_writes: config.sync_writes,
            trainer: Trainer::new(catalog.clone(), encoding, config.tuning.training_bytes),
            front: Mutex::new(front),
            appender: Mutex::new(Appender::new(catalog.clone(), health.clone(), segment_limit)),
            backlog: Mutex::default(),
            changed: Condvar::new(),
            syncing: GroupCommit::new(),
            last_seq: base.seq.into(),
            synced_seq: version.last_seq().into(),
            named_journal: 0.into(),
            health,
            catalog,
        };
        if !version.journals.is_empty() {
            // This may be a copy, whose original goes on to sort more of the same journal into the last
            // segment. Two files must never have one identity and epoch, but different blocks.
            writer.appender().close_through(version.last_position());
        }
        version.journals.iter().for_each(|journal| writer.enqueue(journal.clone()));
        writer.flush_unaided().map(|()| writer)
    }

    /// [`Self::flush`] for a writer that has no engine.
    pub fn flush_unaided(&self) -> Result<()> {
        self.freeze(&mut self.front());
        while self.flush_oldest()? {}
        Ok(())
    }

    pub fn has_threads(&self) -> bool {
        self.pool.threads() > 0
    }

    /// Keeps other writers out.
    pub fn front(&self) -> MutexGuard<'_, Front> {
        lock(&self.front)
    }

    /// Keeps the list of segments from changing.
    pub fn appender(&self) -> MutexGuard<'_, Appender> {
        lock(&self.appender)
    }

    /// Makes one write of at least one record.
    pub fn write<'a>(
        &self,
        mut front: MutexGuard<'_, Front>,
        records: impl Iterator<Item = (RecordHead<'a>, &'a [u8])> + Clone,
    ) -> Result<()> {
        self.health.check()?;
        let mut put_bytes = 0;
        for (record, value) in records.clone() {
            check_limits(&record, value.len() as u64)?;
            if !record.tombstone {
                put_bytes +=
                    record.key.len() + record.metadata.len() + value.len() + RECORD_OVERHEAD;
            }
        }
        self.admit(&mut front, put_bytes as u64)?;
        let seq = self.last_seq() + 1;
        let mut journal = match front.journal.take() {
            Some(journal) => journal,
            None => self.start_journal(&mut front, seq)?,
        };
        let parts = records.flat_map(|(record, value)| parts(record, value, self.tuning.part_len));
        if let Err(error) =
            self.health.run(|| journal.append(seq, self.synced_seq.load(SeqCst), parts))
        {
            self.abandon(journal.journal);
            return Err(error);
        }
        self.last_seq.store(seq, SeqCst);
        let full = journal.len() >= self.tuning.journal_bytes.min(self.segment_limit / 2)
            || journal.journal.table().memory_bytes() >= self.tuning.table_bytes;
        front.journal = Some(journal);
        if full {
            self.freeze(&mut front);
        }
        let overdue = !self.has_threads()
            && front.unsynced_since.get_or_insert_with(Instant::now).elapsed()
                >= self.tuning.sync_delay;
        if overdue {
            front.unsynced_since = None;
        }
        // Other writers go on meanwhile, and share the next sync.
        drop(front);
        if self.sync_writes || overdue { self.sync_through(seq) } else { Ok(()) }
    }

    /// Refuses to put `bytes` more if they would leave no room to delete and compact.
    fn admit(&self, front: &mut Front, bytes: u64) -> Result<()> {
        if bytes > front.allowance {
            // They take room in the journal, and for a while in a segment too.
            let spare =
                || space::spare_bytes(&self.catalog.current(), self.segment_limit, 2 * bytes);
            let spare = spare().or_else(|_| {
                self.freeze(front);
                self.await_backlog(0).and_then(|()| spare())
            })?;
            front.allowance = (spare / 8).min(self.tuning.journal_bytes).max(bytes);
        }
        front.allowance -= bytes;
        Ok(())
    }

    fn start_journal(&self, front: &mut Front, first_seq: u64) -> Result<JournalWriter> {
        self.await_backlog(MAX_JOURNALS - 1)?;
        let header = JournalHeader {
            store_id: self.store_id,
            first_seq,
            epoch: self.epoch,
            base: self.base,
        };
        let writer = JournalWriter::create(&self.disk, header, std::mem::take(&mut front.gaps))?;
        front.started = Instant::now();
        self.edit_journals(|journals| journals.push(writer.journal.clone()));
        Ok(writer)
    }

    fn edit_journals(&self, edit: impl FnOnce(&mut Vec<Arc<Journal>>)) {
        self.catalog.replace(|version| {
            let mut next = Version::clone(version);
            edit(&mut next.journals);
            next
        });
    }

    /// Gives up a journal that ends in part of a write. The next one starts at that write's number.
    fn abandon(&self, journal: Arc<Journal>) {
        if journal.table().end.records > 0 {
            return self.enqueue(journal);
        }
        self.edit_journals(|journals| journals.retain(|other| !Arc::ptr_eq(other, &journal)));
        self.disk.discard(Folder::Journal, &names::journal(journal.first.seq));
        self.named_journal.fetch_min(journal.first.seq - 1, SeqCst);
    }

    pub(super) fn freeze(&self, front: &mut Front) {
        if let Some(writer) = front.journal.take() {
            front.gaps = writer.journal.table().gaps.clone();
            self.enqueue(writer.journal);
        }
    }

    fn start_packing(&self, journal: Arc<Journal>) -> Frozen {
        if self.disk.uses_maps() {
            journal.map();
        }
        Frozen::new(journal, self.trainer.clone(), &self.settings, &self.pool)
    }

    fn enqueue(&self, journal: Arc<Journal>) {
        let frozen = self.start_packing(journal);
        self.update(|backlog| {
            backlog.frozen.push_back(frozen);
            backlog.entered += 1;
            backlog.events += 1;
        });
    }

    /// Waits until all but `allowed` of the journals frozen so far are in the segments.
    fn await_backlog(&self, allowed: u64) -> Result<()> {
        let target = self.backlog().entered.saturating_sub(allowed);
        let ready = |backlog: &Backlog| {
            backlog.finished >= target
                || backlog.stalled
                || !self.has_threads()
                || self.health.is_poisoned()
        };
        while self.wait_until(None, ready).finished < target {
            self.flush_oldest()?;
        }
        self.health.check()
    }

    /// Moves the oldest frozen journal into the segments, or returns false if there is none.
    fn flush_oldest(&self) -> Result<bool> {
        let mut appender = self.appender();
        self.health.check()?;
        let Some(frozen) = self.backlog().frozen.pop_front() else { return Ok(false) };
        let journal = frozen.journal.clone();
        let flushed = self.health.run(|| {
            self.sync_journal_name(journal.first.seq)?;
            appender.flush(frozen)
        });
        if let Err(error) = flushed {
            let again = self.start_packing(journal);
            self.update(|backlog| {
                backlog.frozen.push_front(again);
                backlog.stalled = true;
            });
            return Err(error);
        }
        self.synced_seq.fetch_max(journal.last_write().seq, SeqCst);
        self.update(|backlog| {
            backlog.stalled = false;
            backlog.finished += 1;
            backlog.events += 1;
        });
        Ok(true)
    }

    /// Moves every write made so far into the segments, durably.
    pub fn flush(&self) -> Result<()> {
        self.freeze(&mut self.front());
        self.await_backlog(0)
    }

    /// Flushes, and keeps other writers out for as long as the result is held.
    pub fn drain(&self) -> Result<MutexGuard<'_, Front>> {
        let mut front = self.front();
        self.freeze(&mut front);
        self.await_backlog(0).map(|()| front)
    }

    /// Commits a change of the index or the state.
    pub fn commit(&self, edit: impl FnOnce(&mut Edit) -> Result<()>) -> Result<()> {
        self.health.run(|| self.catalog.commit(edit))
    }

    pub fn last_seq(&self) -> u64 {
        self.last_seq.load(SeqCst)
    }

    pub fn backlog(&self) -> MutexGuard<'_, Backlog> {
        lock(&self.backlog)
    }

    pub fn update(&self, change: impl FnOnce(&mut Backlog)) {
        change(&mut self.backlog());
        self.changed.notify_all();
    }

    pub fn wait_until(
        &self,
        timeout: Option<Duration>,
        ready: impl Fn(&Backlog) -> bool,
    ) -> MutexGuard<'_, Backlog> {
        let (backlog, pending) = (self.backlog(), |backlog: &mut Backlog| !ready(backlog));
        match timeout {
            Some(timeout) => {
                unpoisoned(self.changed.wait_timeout_while(backlog, timeout, pending)).0
            }
            None => unpoisoned(self.changed.wait_while(backlog, pending)),
        }
    }

    /// The appender thread.
    pub fn run_appender(&self) {
        let woken =
            |backlog: &Backlog| backlog.closing || !backlog.frozen.is_empty() && !backlog.stalled;
        while !self.wait_until(Some(RETRY_DELAY), woken).closing && !self.health.is_poisoned() {
            // An error reaches whoever has to wait for this journal.
            let _ = self.flush_oldest();
        }
        self.update(|_| {});
    }
}
