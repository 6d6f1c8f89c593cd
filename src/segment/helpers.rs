//! Threads that help readers to inflate. They are kept between reads, since starting one costs as
//! much as twenty gets.

use std::sync::Mutex;

use crate::disk::Process;
use crate::threads::{Pool, lock};

const MAX_HELPERS: usize = 7;

/// At most one idle pool. It holds no lock that a forked child needs, and the child starts its own.
pub struct Helpers {
    count: usize,
    idle: Mutex<Option<Lent>>,
}

pub struct Lent {
    pub pool: Pool<'static>,
    process: Process,
}

impl Helpers {
    /// `threads` includes the reader's own.
    pub fn new(threads: usize) -> Self {
        Self { count: threads.saturating_sub(1).min(MAX_HELPERS), idle: Mutex::new(None) }
    }

    pub fn lend(&self) -> Lent {
        let idle = lock(&self.idle).take().filter(Lent::is_own);
        idle.unwrap_or_else(|| Lent { pool: Pool::new(self.count), process: Process::current() })
    }

    /// The pool must be running no job.
    pub fn give_back(&self, lent: Lent) {
        let surplus = lock(&self.idle).replace(lent);
        drop(surplus);
    }
}

impl Lent {
    /// Whether the threads are this process's.
    pub fn is_own(&self) -> bool {
        self.process.is_current()
    }
}

impl Drop for Lent {
    fn drop(&mut self) {
        if !self.is_own() {
            // Its threads are the parent's, and cannot be joined.
            std::mem::forget(std::mem::take(&mut self.pool));
        }
    }
}
