//! An open writer with its threads, from start to close.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;

use super::maintenance::Maintenance;
use super::write::Writer;
use crate::disk::WriteLock;
use crate::error::Result;
use crate::threads::{lock, spawn};

pub struct Engine {
    pub writer: Arc<Writer>,
    pub maintenance: Arc<Maintenance>,
    /// With no threads: the events that maintenance has seen.
    seen_events: AtomicU64,
    /// The threads and the lock, until it is closed.
    running: Mutex<Option<(Vec<JoinHandle<()>>, WriteLock)>>,
}

impl Engine {
    pub fn start(writer: Writer, write_lock: WriteLock) -> Result<Self> {
        let writer = Arc::new(writer);
        let maintenance = Arc::new(Maintenance::new(writer.clone()));
        let engine = Self {
            writer,
            maintenance,
            seen_events: 0.into(),
            running: Mutex::new(Some((Vec::new(), write_lock))),
        };
        if engine.writer.has_threads() {
            engine.spawn("gzstore-append", |writer, _| writer.run_appender())?;
            engine.spawn("gzstore-sync", |writer, _| writer.run_syncer())?;
            engine.spawn("gzstore-maintain", |_, maintenance| maintenance.run())?;
        }
        Ok(engine)
    }

    fn spawn(&self, name: &str, run: fn(&Writer, &Maintenance)) -> Result<()> {
        let (writer, maintenance) = (self.writer.clone(), self.maintenance.clone());
        let thread = spawn(name, move || {
            let outcome = writer.health.run(|| {
                run(&writer, &maintenance);
                Ok(())
            });
            if outcome.is_err() {
                // Wakes those who wait for this thread, so that they see the poison.
                writer.update(|_| {});
            }
        })?;
        if let Some((threads, _)) = &mut *lock(&self.running) {
            threads.push(thread);
        }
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

    pub fn close(&self) -> Result<()> {
        let mut running = lock(&self.running);
        let Some((threads, _lock)) = running.take() else { return Ok(()) };
        // A forked child has none of the threads, and the files are its parent's to finish.
        if !self.writer.disk.is_writable() {
            std::mem::forget((self.writer.clone(), threads));
            return Ok(());
        }
        let flushed = self.writer.flush();
        self.writer.update(|backlog| backlog.closing = true);
        for thread in threads {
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
