//! Group commit: one sync serves all the writers that wait for one.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Condvar, Mutex};
use std::time::Instant;

use crate::error::Result;
use crate::threads::{lock, unpoisoned};

pub struct GroupCommit {
    group: Mutex<Group>,
    /// Signals the end of a sync.
    ended: Condvar,
}

struct Group {
    is_syncing: bool,
    /// The write that each caller waits for.
    waiting: Vec<u64>,
    /// Those whom a sync has served tend to come straight back. The next waits for as many callers as
    /// there were, or else they would split into two groups that take turns.
    expected: usize,
    /// It waits no longer than the last one took.
    deadline: Instant,
}

impl GroupCommit {
    pub fn new() -> Self {
        let group =
            Group { is_syncing: false, waiting: Vec::new(), expected: 0, deadline: Instant::now() };
        Self { group: Mutex::new(group), ended: Condvar::new() }
    }

    /// Returns once `synced` has reached `seq`. If it falls to this caller, `sync` is given the newest
    /// write that anyone waits for, and must not panic. The result says that no other sync is due
    /// after this caller's own.
    pub fn wait(
        &self,
        seq: u64,
        synced: &AtomicU64,
        sync: impl FnOnce(u64) -> Result<()>,
    ) -> Result<bool> {
        let mut group = lock(&self.group);
        group.waiting.push(seq);
        loop {
            if synced.load(SeqCst) >= seq {
                group.waiting.retain(|&waited_for| waited_for > seq);
                return Ok(false);
            }
            let patience = group.deadline.saturating_duration_since(Instant::now());
            group = match group.is_syncing {
                true => unpoisoned(self.ended.wait(group)),
                false if group.waiting.len() >= group.expected || patience.is_zero() => break,
                false => unpoisoned(self.ended.wait_timeout(group, patience)).0,
            };
        }
        group.is_syncing = true;
        let newest = group.waiting.iter().copied().fold(seq, u64::max);
        drop(group);

        let start = Instant::now();
        let outcome = sync(newest);
        let mut group = lock(&self.group);
        (group.is_syncing, group.expected) = (false, group.waiting.len());
        group.deadline = Instant::now() + start.elapsed();
        let served = newest.max(synced.load(SeqCst));
        group.waiting.retain(|&waited_for| waited_for > served);
        let is_last = group.waiting.is_empty();
        drop(group);
        self.ended.notify_all();
        outcome.map(|()| is_last)
    }
}

#[cfg(test)]
mod tests {
    use std::thread;
    use std::time::Duration;

    use super::*;

    #[test]
    fn no_caller_returns_before_a_sync_that_began_after_its_write() {
        let (group, [written, synced, syncs]) = (GroupCommit::new(), [0; 3].map(AtomicU64::new));
        let sync = |_| {
            let covered = written.load(SeqCst);
            thread::sleep(Duration::from_millis(2));
            synced.fetch_max(covered, SeqCst);
            syncs.fetch_add(1, SeqCst);
            Ok(())
        };
        let write = || {
            for seq in (0..20).map(|_| written.fetch_add(1, SeqCst) + 1) {
                group.wait(seq, &synced, sync).unwrap();
                assert!(synced.load(SeqCst) >= seq);
            }
        };
        thread::scope(|scope| (0..8).for_each(|_| _ = scope.spawn(write)));
        assert!(syncs.into_inner() < 160);
    }
}
