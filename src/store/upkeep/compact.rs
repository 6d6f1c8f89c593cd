//! A pass of compaction: when one is due, and the order of its steps.

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Instant, SystemTime};

use super::plan::{Group, Plan, has_codec};
use super::{Keeper, Schedule};
use crate::error::Result;
use crate::format::manifest::Recount;
use crate::progress::Progress;
use crate::store::time;

/// With fewer values than this, counting dead space costs about as much as a sync.
const SMALL_STORE_VALUES: u64 = 20_000;
/// A later time than this in the manifest means that the clock has been set back.
const MAX_RECOUNT_DELAY_MS: i64 = 86_400_000;

impl Keeper {
    /// Counts dead space if it is time to, and reclaims it if there is enough.
    pub(super) fn reclaim_if_due(&self, schedule: &mut Schedule) -> Result<()> {
        let (version, started, now_ms) =
            (self.version(), Instant::now(), time::to_ms(SystemTime::now()));
        let (recount, seq) = (version.state.recount, version.last_seq());
        let small = version.segments.iter().map(|segment| segment.meta.tally.values).sum::<u64>()
            < SMALL_STORE_VALUES;
        let spent = recount.credit_bytes == 0 || recount.credit_records == 0;
        // The clock catches what the credit's sample can miss: a long value killed among many writes.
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
            let moving =
                self.version().segments.iter().any(|segment| !has_codec(&segment.meta, settings));
            if settings.dictionary && (retrain || moving) {
                self.train()?;
            }
            self.writer.flush()?;
            let plan = Plan { recompress: retrain, ..Plan::survey(&self.version())? };
            let groups = plan.full_groups(settings, self.writer.encoding().dictionary_id());
            let rewritten = self.rewrite_all(&plan, &groups, progress, || true);
            progress.advance(0)?;
            // The older runs still spell out the keys that were deleted.
            self.merge_from(0).and(rewritten)?;
            self.version().segments.iter().try_for_each(|segment| segment.whole_file().map(drop))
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
                Err(error) if !error.is_corrupt() || self.version().index_is_damaged() => {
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
