//! An open writer with its threads, from start to close.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::thread::JoinHandle;

use super::upkeep::Keeper;
use super::write::Writer;
use crate::disk::Lock;
use crate::error::{Result, contain};
use crate::threads::spawn;

pub struct Engine {
    pub writer: Arc<Writer>,
    pub keeper: Arc<Keeper>,
    threads: Vec<JoinHandle<()>>,
    /// With no threads: the events that upkeep has seen.
    tended: AtomicU64,
    process: u32,
    lock: Option<Lock>,
}

impl Engine {
    pub fn start(writer: Writer, lock: Lock) -> Result<Self> {
        let writer = Arc::new(writer);
        let keeper = Arc::new(Keeper::new(writer.clone()));
        let mut engine = Self {
            writer,
            keeper,
            threads: Vec::new(),
            tended: 0.into(),
            process: std::process::id(),
            lock: Some(lock),
        };
        if engine.writer.has_threads() {
            engine.spawn("gzstore-append", |writer, _| writer.run_appender())?;
            engine.spawn("gzstore-sync", |writer, _| writer.run_syncer())?;
            engine.spawn("gzstore-upkeep", |_, keeper| keeper.run())?;
        }
        Ok(engine)
    }

    fn spawn(&mut self, name: &str, run: fn(&Writer, &Keeper)) -> Result<()> {
        let (writer, keeper) = (self.writer.clone(), self.keeper.clone());
        self.threads.push(spawn(name, move || {
            let outcome = contain(|| {
                run(&writer, &keeper);
                Ok(())
            });
            if outcome.is_err() {
                writer.health.note(writer.health.guard(|| outcome));
                writer.update(|_| {});
            }
        })?);
        Ok(())
    }

    /// Makes a write. With no threads, the caller then does the upkeep that it made due.
    #[inline]
    pub fn write<T>(&self, write: impl FnOnce(&Writer) -> Result<T>) -> Result<T> {
        let written = write(&self.writer)?;
        if !self.writer.has_threads() {
            let events = self.writer.queue().events;
            if self.tended.swap(events, Relaxed) != events {
                self.keeper.tend();
            }
        }
        Ok(written)
    }

    pub fn close(&mut self) -> Result<()> {
        // A forked child has none of the threads, and the files are its parent's to finish.
        if self.process != std::process::id() {
            std::mem::forget((self.writer.clone(), std::mem::take(&mut self.threads)));
            return Ok(());
        }
        let Some(_lock) = self.lock.take() else { return Ok(()) };
        self.keeper.train_before_close();
        let flushed = self.writer.flush();
        self.writer.update(|queue| queue.closing = true);
        for thread in self.threads.drain(..) {
            // Each contains its own panics.
            let _ = thread.join();
        }
        self.keeper.tend();
        flushed.and(self.writer.health.report())
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        let _ = self.close();
    }
}
