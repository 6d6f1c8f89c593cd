//! Lets `close` turn away new calls, and wait for those under way.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

const CLOSED: usize = 1;
const CALL: usize = 2;

/// Unlike a lock, it may be entered again from within a call, as a caller's closure can do.
#[derive(Default)]
pub struct Gate(AtomicUsize);

pub struct Pass<'a>(&'a Gate);

impl Gate {
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.0.load(SeqCst) & CLOSED != 0
    }

    #[inline]
    pub fn enter(&self) -> Option<Pass<'_>> {
        let (before, pass) = (self.0.fetch_add(CALL, SeqCst), Pass(self));
        (before & CLOSED == 0).then_some(pass)
    }

    pub fn close(&self) {
        self.0.fetch_or(CLOSED, SeqCst);
    }

    pub fn wait_until_empty(&self) {
        while self.0.load(SeqCst) >= CALL {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
}

impl Drop for Pass<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.0.fetch_sub(CALL, SeqCst);
    }
}
