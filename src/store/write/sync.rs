//! Getting journals onto the disk, on request or by the clock.

use std::sync::atomic::Ordering::SeqCst;

use super::Writer;
use crate::blocks::BlockFile;
use crate::disk::Folder;
use crate::error::Result;

impl Writer {
    /// Makes the writes up to `seq` durable. This never waits for a write that is under way.
    pub fn sync_through(&self, seq: u64) -> Result<()> {
        self.health.check()?;
        let sync = |newest| self.health.run(|| self.sync_journals(newest));
        if self.synced_seq.load(SeqCst) < seq && !self.syncing.wait(seq, &self.synced_seq, sync)? {
            return Ok(());
        }
        if let Ok(mut front) = self.front.try_lock()
            && let Some(journal) = &mut front.journal
        {
            journal.note_sync(self.synced_seq.load(SeqCst));
        }
        Ok(())
    }

    fn sync_journals(&self, seq: u64) -> Result<()> {
        let version = self.catalog.current();
        let (mut synced, mut newest) = (self.synced_seq.load(SeqCst), None);
        for journal in &version.journals {
            let end = journal.table().end;
            if synced < seq && synced < end.seq {
                // This is what `sync` promises.
                journal.file()?.sync()?;
                (synced, newest) = (end.seq, Some(journal.first.seq));
            }
        }
        let Some(first_seq) = newest else { return Ok(()) };
        self.sync_journal_name(first_seq)?;
        if version.state.synced_seq < first_seq {
            // Once for each journal, or deleting it would go unnoticed.
            self.catalog.commit(|edit| {
                edit.state.synced_seq = synced;
                Ok(())
            })?;
        }
        self.synced_seq.fetch_max(synced, SeqCst);
        Ok(())
    }

    pub(super) fn sync_journal_name(&self, first_seq: u64) -> Result<()> {
        if self.named_journal.load(SeqCst) < first_seq {
            // Or a power cut could lose a synced journal whole, or leave a torn segment without the
            // journal that tells recovery it is only torn.
            self.disk.sync_folder(Folder::Journal)?;
            self.named_journal.fetch_max(first_seq, SeqCst);
        }
        Ok(())
    }

    /// The thread that bounds how long a write stays unsynced. It leaves alone the writes of the
    /// last interval, so a bulk load, whose journals are gone by then, never syncs them. It also
    /// freezes a journal that has grown old, since maintenance and other tools see only the segments.
    pub fn run_syncer(&self) {
        let mut due = 0;
        while !self.wait_until(Some(self.tuning.sync_delay), |backlog| backlog.closing).closing {
            let next = self.last_seq();
            // A failed sync poisons the writer. Any other failure is tried again next time.
            let _ = self.sync_through(due);
            due = next;
            if let Ok(mut front) = self.front.try_lock()
                && front.started.elapsed() >= self.tuning.journal_age
            {
                self.freeze(&mut front);
            }
        }
    }
}
