//! Getting journals onto the disk, on request or by the clock.

use std::sync::atomic::Ordering::SeqCst;

use super::Writer;
use crate::blocks::BlockFile;
use crate::disk::Folder;
use crate::error::Result;
use crate::threads::lock;

impl Writer {
    /// Makes the writes up to `seq` durable.
    pub fn sync_through(&self, seq: u64) -> Result<()> {
        let turn = lock(&self.syncing);
        let synced = self.health.guard(|| self.sync_journals(seq))?;
        drop(turn);
        let Some(synced) = synced else { return Ok(()) };
        self.log()
            .journal
            .as_mut()
            .map_or(Ok(()), |journal| self.health.guard(|| journal.note_sync(synced)))
    }

    /// Returns the last write that is durable now, unless there was nothing to do.
    fn sync_journals(&self, seq: u64) -> Result<Option<u64>> {
        let mut reached = None;
        for journal in &self.catalog.current().journals {
            let (reach, synced) = (journal.table().reach, self.synced_seq.load(SeqCst));
            if synced < seq && synced < reach.seq {
                // This is what `sync` promises.
                journal.file()?.sync()?;
                self.sync_journal_name(journal.first_seq)?;
                self.synced_seq.fetch_max(reach.seq, SeqCst);
                reached = Some(reach.seq);
            }
        }
        Ok(reached)
    }

    pub(super) fn sync_journal_name(&self, first_seq: u64) -> Result<()> {
        if self.named_journal.load(SeqCst) < first_seq {
            let version = self.catalog.current();
            let newest = version.journals.last().map_or(first_seq, |journal| journal.first_seq);
            // Or a power cut could lose a synced journal whole, or leave a torn segment without the
            // journal that tells recovery it is only torn.
            self.disk.sync_folder(Folder::Journal)?;
            self.named_journal.fetch_max(newest, SeqCst);
        }
        Ok(())
    }

    /// The thread that bounds how long a write stays unsynced. It leaves alone the writes of the
    /// last interval, so a bulk load, whose journals are gone by then, never syncs them. It also
    /// freezes a journal that has grown old, since upkeep and other tools see only the segments.
    pub fn run_syncer(&self) {
        let mut due = 0;
        while !self.wait_until(Some(self.tuning.sync_delay), |queue| queue.closing).closing
            && !self.health.is_poisoned()
        {
            let next = self.last_seq();
            self.health.note(self.sync_through(due));
            due = next;
            if let Ok(mut log) = self.log.try_lock()
                && log.started.elapsed() >= self.tuning.journal_age
            {
                self.freeze(&mut log);
            }
        }
    }
}
