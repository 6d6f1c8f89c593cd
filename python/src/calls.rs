//! Calls into the store without the GIL, and what a fork or Ctrl-C does to them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use gzstore::Progress;
use pyo3::prelude::*;

use crate::errors::raise;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The calls of [`short`] that are under way. A child would never get the locks that they hold.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Makes a fork wait for the short calls. No new one can start, as whoever forks has the GIL.
#[allow(unsafe_code)]
pub fn watch_forks() {
    #[cfg(unix)]
    {
        /// A put may be waiting for a `put_from`, which waits for the GIL.
        const MAX_FORK_WAIT: Duration = Duration::from_secs(5);
        extern "C" fn before() {
            let start = std::time::Instant::now();
            while UNDER_WAY.load(SeqCst) > 0 && start.elapsed() < MAX_FORK_WAIT {
                std::thread::sleep(Duration::from_micros(50));
            }
        }
        extern "C" fn in_child() {
            FORKS.fetch_add(1, SeqCst);
            UNDER_WAY.store(0, SeqCst);
        }
        // SAFETY: both are functions of this library, which Python never unloads, and take no lock.
        unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
    }
}

/// Differs between a process and its children.
pub fn forks() -> usize {
    FORKS.load(SeqCst)
}

/// For work that ends soon, and never calls Python.
#[inline]
pub fn short<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> gzstore::Result<T> + Send,
) -> PyResult<T> {
    struct Counted;
    impl Drop for Counted {
        fn drop(&mut self) {
            UNDER_WAY.fetch_sub(1, SeqCst);
        }
    }
    UNDER_WAY.fetch_add(1, SeqCst);
    let outcome = py.detach(|| {
        let _counted = Counted;
        work()
    });
    outcome.map_err(raise)
}

/// For work that may wait, or call Python.
pub fn waiting<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> gzstore::Result<T> + Send,
) -> PyResult<T> {
    py.detach(work).map_err(raise)
}

/// For work that Ctrl-C cancels. It runs on another thread, as only this one can take signals.
pub fn long<T: Send>(
    py: Python<'_>,
    work: impl FnOnce(&Progress) -> gzstore::Result<T> + Send,
) -> PyResult<T> {
    let (progress, (running, ended)) = (&Progress::new(), mpsc::channel::<()>());
    let ended = Mutex::new(ended);
    let is_running = || {
        ended.lock().is_ok_and(|it| {
            it.recv_timeout(SIGNAL_INTERVAL) == Err(mpsc::RecvTimeoutError::Timeout)
        })
    };
    std::thread::scope(|scope| {
        let worker = std::thread::Builder::new().spawn_scoped(scope, move || {
            let _running = running;
            work(progress)
        })?;
        let mut signals = Ok(());
        while signals.is_ok() && py.detach(is_running) {
            signals = py.check_signals().inspect_err(|_| progress.cancel());
        }
        let outcome =
            py.detach(|| worker.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        signals.and(outcome.map_err(raise))
    })
}
