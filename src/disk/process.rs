//! Telling a process from the children that it forks.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many forks lie between the start of the program and this process.
static FORKS: AtomicU64 = AtomicU64::new(0);

/// Cheaper to check than the process's id, which takes a system call and can be used again.
#[derive(Clone, Copy, Debug)]
pub struct Process(u64);

impl Process {
    pub fn current() -> Self {
        #[cfg(unix)]
        count_forks();
        Self(FORKS.load(Relaxed))
    }

    #[inline]
    pub fn is_current(self) -> bool {
        self.0 == FORKS.load(Relaxed)
    }
}

#[cfg(unix)]
#[allow(unsafe_code)]
fn count_forks() {
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    static REGISTERED: std::sync::Once = std::sync::Once::new();
    // SAFETY: the handler only adds to an atomic, which is allowed in a child of any process.
    REGISTERED.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
}
