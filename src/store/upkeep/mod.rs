//! Work that keeps a store small and fast: merging runs, training a dictionary, compacting.
//!
//! One job runs at a time. Meanwhile the write path only adds runs and segments at the end, so a job
//! can rely on those that it started with.

mod dictionary;
mod plan;
mod rewrite;

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use plan::{Group, Plan};

use super::recover::reindex;
use super::time;
use super::write::Writer;
use crate::blocks::Encoding;
use crate::error::{Error, Result};
use crate::format::manifest::Recount;
use crate::index::{self, Home};
use crate::progress::Progress;
use crate::threads::lock;

/// With fewer values than this, counting dead space costs about as much as a sync.
const SMALL_STORE_VALUES: u64 = 20_000;
/// A later time than this in the manifest means that the clock has been set back.
const MAX_RECOUNT_DELAY_MS: i64 = 86_400_000;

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

    /// Does whatever is due, unless another job is running. An error waits for the next flush or close.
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
            if let Some(damaged) =
                self.writer.catalog.current().runs.iter().rposition(|run| run.is_damaged())
            {
                health.note(health.attempt(|| self.merge_due(damaged + 1)));
            }
        }
    }

    /// Runs a job, and again on a rebuilt index if it ran into a damaged one.
    fn with_sound_index(&self, mut job: impl FnMut() -> Result<()>) -> Result<()> {
        let mut attempt = || self.writer.health.attempt(|| self.heal().and_then(|()| job()));
        attempt().or_else(|error| {
            if self.writer.catalog.current().index_is_damaged() { attempt() } else { Err(error) }
        })
    }

    /// Trains now if that is due and writes are waiting to use the result. A dictionary lasts only
    /// in a segment, so without this a program that never runs for long would never get one.
    pub fn train_before_close(&self) {
        if self.writer.settings.dictionary
            && self.writer.encoding().dictionary.is_none()
            && self.writer.has_open_journal()
        {
            let mut schedule = self.take_turn();
            self.writer.health.note(self.with_sound_index(|| self.train_if_due(&mut schedule)));
        }
    }

    /// Rebuilds the index from the segments if a read has found it damaged.
    pub fn heal_now(&self) -> Result<()> {
        let _turn = self.take_turn();
        self.writer.health.attempt(|| self.heal())
    }

    fn heal(&self) -> Result<()> {
        let version = self.writer.catalog.current();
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
        while let Some(start) =
            index::due_for_merge(&self.writer.catalog.current().runs[floor..], settling)
        {
            self.merge_from(floor + start)?;
        }
        Ok(())
    }

    fn merge_from(&self, start: usize) -> Result<()> {
        let inputs = self.writer.catalog.current().runs[start..].to_vec();
        let end = start + inputs.len();
        // A long merge stops now and then for the runs that have piled up behind it.
        let merged = index::merge(&self.home, &inputs, start == 0, || self.merge_due(end))?;
        self.writer.publish(|version| {
            drop(version.runs.splice(start..end, (merged.count() > 0).then_some(merged)))
        })
    }

    fn train_if_due(&self, schedule: &mut Schedule) -> Result<()> {
        let encoding = self.writer.encoding();
        if !self.writer.settings.dictionary
            || encoding.dictionary.is_some()
            || self.writer.queue().closing
        {
            return Ok(());
        }
        let version = self.writer.catalog.current();
        let journaled = version.journals.iter().map(|journal| journal.table().reach.len);
        let raw_bytes: u64 = version
            .segments
            .iter()
            .map(|segment| segment.meta.tally.raw_bytes)
            .chain(journaled)
            .sum();
        if raw_bytes >= schedule.train_at_bytes {
            schedule.train_at_bytes = raw_bytes.saturating_mul(2);
            self.train()?;
        }
        Ok(())
    }

    /// Moves to a dictionary made from the live values, or to none if they yield none.
    fn train(&self) -> Result<()> {
        let codec = self.writer.encoding().codec.clone();
        let dictionary = dictionary::train(self.writer.catalog.current(), &*codec)?;
        self.writer.set_encoding(Encoding::new(codec, dictionary));
        Ok(())
    }

    fn reclaim_if_due(&self, schedule: &mut Schedule) -> Result<()> {
        let (version, started, now_ms) =
            (self.writer.catalog.current(), Instant::now(), time::to_ms(SystemTime::now()));
        let (recount, seq) = (version.state.recount, version.last_seq());
        let small = version.segments.iter().map(|segment| segment.meta.tally.values).sum::<u64>()
            < SMALL_STORE_VALUES;
        let spent = recount.credit_bytes == 0 || recount.credit_records == 0;
        // The clock catches what the credit cannot: a few short writes that kill long values.
        let timely = !(1..=MAX_RECOUNT_DELAY_MS).contains(&recount.after_ms.saturating_sub(now_ms));
        if !self.writer.settings.auto_compact
            || seq == schedule.counted_seq
            || !(small || spent || timely)
        {
            return Ok(());
        }
        schedule.counted_seq = seq;
        let plan = Plan::survey(&version)?;
        drop(version);
        let delay_ms =
            (100 * started.elapsed().as_millis() as i64).clamp(1000, MAX_RECOUNT_DELAY_MS);
        let groups = plan.background_groups(
            &self.writer.settings,
            self.writer.encoding().dictionary_id(),
            self.writer.tuning.min_dead_bytes,
        );
        let go_on = || {
            self.waiting.load(SeqCst) == 0 && (plan.is_overdue() || !self.writer.queue().closing)
        };
        let rewritten = self.rewrite_all(&plan, &groups, &Progress::new(), go_on);
        if !small && !self.writer.health.is_poisoned() {
            // Work that had to make way is taken up again when the time comes.
            schedule.counted_seq =
                if groups.is_empty() || go_on() { seq } else { recount.after_seq };
            let (credit_bytes, credit_records) = plan.credit();
            let recount = Recount {
                credit_bytes,
                credit_records,
                after_ms: now_ms + delay_ms,
                after_seq: schedule.counted_seq,
            };
            self.writer.publish(|version| version.state.recount = recount)?;
        }
        rewritten
    }

    /// Rewrites every segment that has dead records or another encoding than the store's.
    pub fn compact(&self, retrain: bool, progress: &Progress) -> Result<()> {
        let _turn = self.take_turn();
        self.with_sound_index(|| {
            let settings = &self.writer.settings;
            let moving = self
                .writer
                .catalog
                .current()
                .segments
                .iter()
                .any(|segment| !plan::has_codec(&segment.meta, settings));
            if settings.dictionary && (retrain || moving) {
                self.train()?;
            }
            self.writer.flush()?;
            let plan =
                Plan { recompress: retrain, ..Plan::survey(&self.writer.catalog.current())? };
            let groups = plan.full_groups(settings, self.writer.encoding().dictionary_id());
            let rewritten = self.rewrite_all(&plan, &groups, progress, || true);
            progress.advance(0)?;
            // The older runs still spell out the keys that were deleted.
            self.merge_from(0).and(rewritten)?;
            self.writer
                .catalog
                .current()
                .segments
                .iter()
                .try_for_each(|segment| segment.whole_file().map(drop))
        })
    }

    /// Rewrites groups of segments, oldest first. Damage stops only the segments that have it.
    fn rewrite_all(
        &self,
        plan: &Plan,
        groups: &[Group],
        progress: &Progress,
        go_on: impl Fn() -> bool,
    ) -> Result<()> {
        progress.expect(
            groups
                .iter()
                .flat_map(|group| &plan.segments[group.clone()])
                .map(|(meta, _)| meta.len)
                .sum(),
        );
        let mut damage = None;
        // No segment before this one holds a value that was dead when the plan was made.
        let mut purged = 0;
        let mut pending: Vec<_> = groups.iter().rev().cloned().collect();
        while let Some(group) = pending.pop().filter(|_| go_on()) {
            purged += plan.segments[purged..group.start]
                .iter()
                .take_while(|(meta, usage)| !usage.has_dead_values(&meta.tally))
                .count();
            match self.rewrite(plan, group.clone(), purged == group.start, progress) {
                Ok(()) if purged == group.start => purged = group.end,
                Ok(()) => {}
                Err(error)
                    if !error.is_corrupt() || self.writer.catalog.current().index_is_damaged() =>
                {
                    return Err(error);
                }
                Err(_) if group.len() > 1 => pending.extend(group.rev().map(|at| at..at + 1)),
                Err(error) => damage = damage.or(Some(error)),
            }
            self.merge_due(0)?;
        }
        damage.map_or(Ok(()), Err)
    }
}
