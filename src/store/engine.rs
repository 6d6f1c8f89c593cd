//! An open writer with its threads, from start to close.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::maintenance::Maintenance;
use super::write::Writer;
use crate::disk::WriteLock;
use crate::error::Result;
use crate::threads::spawn;

pub struct Engine {
    pub writer: Arc<Writer>,
    pub maintenance: Arc<Maintenance>,
    threads: Vec<JoinHandle<()>>,
    /// With no threads: the events that maintenance has seen.
    seen_events: AtomicU64,
    lock: Option<WriteLock>,
}

impl Engine {
    pub fn start(writer: Writer, lock: WriteLock) -> Result<Self> {
        let writer = Arc::new(writer);
        let maintenance = Arc::new(Maintenance::new(writer.clone()));
        let mut engine = Self {
            writer,
            maintenance,
            threads: Vec::new(),
            seen_events: 0.into(),
            lock: Some(lock),
        };
        if engine.writer.has_threads() {
            engine.spawn("gzstore-append", |writer, _| writer.run_appender())?;
            engine.spawn("gzstore-sync", |writer, _| writer.run_syncer())?;
            engine.spawn("gzstore-maintain", |_, maintenance| maintenance.run())?;
        }
        Ok(engine)
    }

    fn spawn(&mut self, name: &str, run: fn(&Writer, &Maintenance)) -> Result<()> {
        let (writer, maintenance) = (self.writer.clone(), self.maintenance.clone());
        self.threads.push(spawn(name, move || {
            let outcome = writer.health.run(|| {
                run(&writer, &maintenance);
                Ok(())
            });
            if outcome.is_err() {
                // Wakes those who wait for this thread, so that they see the poison.
                writer.update(|_| {});
            }
        })?);
        Ok(())
    }

    /// Makes a write. With no threads, the caller then does the maintenance that it made due.
    #[inline]
    pub fn write<T>(&self, write: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let written = write(&self.writer)?;
        if !self.writer.has_threads() {
            let events = self.writer.backlog().events;
            if self.seen_events.swap(events, Relaxed) != events {
                self.maintenance.run_due_jobs();
            }
        }
        Ok(written)
    }

    pub fn close(&mut self) -> Result<()> {
        let Some(_lock) = self.lock.take() else { return Ok(()) };
        // A forked child has none of the threads, and the files are its parent's to finish.
        if !self.writer.disk.is_writable() {
            std::mem::forget((self.writer.clone(), std::mem::take(&mut self.threads)));
            return Ok(());
        }
        let flushed = self.writer.flush();
        self.writer.update(|backlog| backlog.closing = true);
        for thread in self.threads.drain(..) {
            // Each catches its own panics.
            let _ = thread.join();
        }
        self.maintenance.run_due_jobs();
        let tidied = self.writer.health.run(|| self.writer.catalog.tidy());
        flushed.and(self.maintenance.report()).and(tidied)
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
