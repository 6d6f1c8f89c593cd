//! Calls into the store without the GIL, and what a fork or Ctrl-C does to them.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock, mpsc};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use gzstore::Progress;
use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::errors::raise;

const SIGNAL_INTERVAL: Duration = Duration::from_millis(50);

/// The calls of [`short`] that are under way. A child would never get the locks that they hold.
static UNDER_WAY: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);
/// The calls of [`call_back`] that are under way. Python would end their threads by force as it exits.
static CALLBACKS: AtomicUsize = AtomicUsize::new(0);
/// The thread that runs Python's exit handlers, once they have begun.
static EXITING: OnceLock<ThreadId> = OnceLock::new();

/// One of a count, until it is dropped.
struct Counted(&'static AtomicUsize, usize);

impl Counted {
    #[inline]
    fn new(count: &'static AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count, forks())
    }
}

impl Drop for Counted {
    #[inline]
    fn drop(&mut self) {
        if self.1 == forks() {
            self.0.fetch_sub(1, SeqCst);
        }
    }
}

fn wait_for_none(count: &AtomicUsize, longest: Duration) {
    let start = Instant::now();
    while count.load(SeqCst) > 0 && start.elapsed() < longest {
        thread::sleep(Duration::from_micros(50));
    }
}

/// Makes a fork wait for the short calls. No new one can start, as whoever forks has the GIL.
#[allow(unsafe_code)]
pub fn watch_forks() {
    #[cfg(unix)]
    {
        /// A put may be waiting for a `put_from`, which waits for the GIL.
        const MAX_FORK_WAIT: Duration = Duration::from_secs(5);
        extern "C" fn before() {
            wait_for_none(&UNDER_WAY, MAX_FORK_WAIT);
        }
        extern "C" fn in_child() {
            FORKS.fetch_add(1, SeqCst);
            UNDER_WAY.store(0, SeqCst);
            CALLBACKS.store(0, SeqCst);
        }
        // SAFETY: both are functions of this library, which Python never unloads, and take no lock.
        unsafe { libc::pthread_atfork(Some(before), None, Some(in_child)) };
    }
}

/// Differs between a process and its children.
pub fn forks() -> usize {
    FORKS.load(SeqCst)
}

/// For work that ends soon, and calls Python only for object storage.
#[inline]
pub fn short<T: Send>(
    py: Python<'_>,
    work: impl FnOnce() -> gzstore::Result<T> + Send,
) -> PyResult<T> {
    let counted = Counted::new(&UNDER_WAY);
    let outcome = py.detach(|| {
        let _counted = counted;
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
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, move || {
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

/// Runs Python from any thread, unless another is about to end it.
pub fn call_back<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> PyResult<T> {
    let _counted = Counted::new(&CALLBACKS);
    let may_run = EXITING.get().is_none_or(|exiting| *exiting == thread::current().id());
    // This exception ends a thread without a word.
    let exiting = || Err(PySystemExit::new_err("Python is exiting"));
    may_run.then(|| Python::try_attach(work)).flatten().unwrap_or_else(exiting)
}

/// An exit handler that lets the callbacks under way end, such as a scan's requests ahead of need. It
/// does so as it is freed, which is after all other handlers.
#[pyclass(frozen)]
#[derive(Default)]
pub struct EndCallbacks(OnceLock<()>);

#[pymethods]
impl EndCallbacks {
    fn __call__(&self) {
        self.0.get_or_init(|| ());
    }
}

impl Drop for EndCallbacks {
    fn drop(&mut self) {
        // A child of `multiprocessing` frees its handlers without calling them.
        if self.0.get().is_some() {
            EXITING.get_or_init(|| thread::current().id());
            Python::try_attach(|py| {
                py.detach(|| wait_for_none(&CALLBACKS, Duration::from_secs(30)))
            });
        }
    }
}
