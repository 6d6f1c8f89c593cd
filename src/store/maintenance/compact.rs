//! A pass of compaction: when one is due, and the order of its steps.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::sync::atomic::Ordering::SeqCst;

use super::Maintenance;
use super::jobs::Schedule;
use super::plan::{Group, Plan, Scope};
use super::rewrite::Tombstones;
use crate::blocks::Encoding;
use crate::error::{Error, Result};
use crate::progress::Progress;
use crate::threads::lock;

impl Maintenance {
    fn plan(&self, scope: Scope) -> Plan {
        let version = self.version();
        Plan {
            last_death: version.state.last_death,
            segments: version.segments.iter().map(|segment| segment.meta.clone()).collect(),
            scope,
            settings: self.writer.settings.clone(),
            dictionary_id: self.writer.trainer.encoding().dictionary_id(),
            segment_limit: self.writer.segment_limit,
            // Read after the segments, so that a fence set meanwhile lies after all of them.
            fences: lock(&self.fences).clone(),
        }
    }

    /// Reclaims dead space if there is enough.
    pub(super) fn reclaim_if_due(&self, schedule: &mut Schedule) -> Result<()> {
        if !self.writer.settings.auto_compact {
            return Ok(());
        }
        let plan = self.plan(Scope::Background);
        let all_bytes = plan.segments.iter().map(|meta| meta.len).sum();
        if self.pauses.load(SeqCst) > 0 && self.writer.require_room(all_bytes).is_err() {
            return Ok(());
        }
        let groups = plan.background_groups(self.writer.tuning.min_dead_bytes, &schedule.damaged);
        let overdue = plan.is_overdue();
        let go_on =
            || self.waiting.load(SeqCst) == 0 && (overdue || !self.writer.backlog().closing);
        self.rewrite_all(&plan, &groups, &mut schedule.damaged, &Progress::new(), go_on)
    }

    /// Leaves no byte of a record that was dead at the call.
    pub fn compact(&self, scope: Scope, progress: &Progress) -> Result<()> {
        let mut schedule = self.take_turn();
        self.with_sound_index(|| {
            self.writer.flush()?;
            if self.writer.settings.dictionary {
                // A dictionary holds pieces of the values that it was trained on.
                self.writer.trainer.forget_through(self.version().state.last_death);
                // A journal may have taken the old one meanwhile.
                self.writer.flush()?;
            }
            let plan = self.plan(scope);
            let rewritten = self.rewrite_all(
                &plan,
                &plan.full_groups(),
                &mut schedule.damaged,
                progress,
                || true,
            );
            progress.advance(0)?;
            // The older runs still spell out the keys that were deleted.
            let runs = self.version().runs().to_vec();
            self.merge(&runs, 0).and(rewritten)?;
            self.version().segments.iter().try_for_each(|segment| segment.check_len())
        })?;
        self.keep_outcome(Ok(()));
        Ok(())
    }

    /// Rewrites groups of segments, oldest first. Damage stops only the segments that have it, which
    /// are added to `damaged`. Lack of room stops only those that need more, as later ones may free some.
    fn rewrite_all(
        &self,
        plan: &Plan,
        groups: &[Group],
        damaged: &mut BTreeSet<u64>,
        progress: &Progress,
        go_on: impl Fn() -> bool,
    ) -> Result<()> {
        progress.expect(
            groups
                .iter()
                .flat_map(|group| &plan.segments[group.clone()])
                .map(|meta| meta.len)
                .sum(),
        );
        let (trainer, mut first_failure) = (&self.writer.trainer, None);
        let mut trained = Encoding::new(trainer.encoding().codec.clone(), None);
        // No segment before this one holds a record that was out of date when the plan was made.
        let mut purged = 0;
        let mut pending = Vec::from_iter(groups.iter().rev().cloned());
        while let Some(group) = pending.pop().filter(|_| go_on()) {
            purged += plan.segments[purged..group.start]
                .iter()
                .take_while(|meta| meta.is_purged())
                .count();
            let tombstones =
                if purged == group.start { Tombstones::Spent } else { Tombstones::Needed };
            let index_failed = self.watch_index();
            let encoding = self.encoding_for(plan, group.clone(), &mut trained)?;
            match self.rewrite(plan, group.clone(), tombstones, encoding, progress) {
                Ok(()) if tombstones == Tombstones::Spent => purged = group.end,
                Ok(()) => {}
                Err(error) if !(error.is_corrupt() || lacks_room(&error)) || index_failed() => {
                    return Err(error);
                }
                Err(_) if group.len() > 1 => pending.extend(group.rev().map(|at| at..at + 1)),
                Err(error) => {
                    damaged.extend(error.is_corrupt().then(|| plan.segments[group.start].id()));
                    first_failure.get_or_insert(error);
                }
            }
            self.merge_due(None)?;
        }
        let is_replaced =
            plan.scope == Scope::Everything || trainer.encoding().dictionary.is_none();
        if trained.dictionary.is_some() && is_replaced {
            trainer.set_encoding(trained);
        }
        first_failure.map_or(Ok(()), Err)
    }
}

fn lacks_room(error: &Error) -> bool {
    error.is_io(ErrorKind::StorageFull) && !error.is_failed_sync()
}
