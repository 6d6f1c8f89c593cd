//! A pool of workers, and locks that outlive a panic.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result, catch_panic};

/// Takes a lock even if a thread panicked under it: panics reach callers as errors instead.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    unpoisoned(mutex.lock())
}

pub fn unpoisoned<T>(guard: Result<T, PoisonError<T>>) -> T {
    guard.unwrap_or_else(PoisonError::into_inner)
}

pub fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>> {
    let started = thread::Builder::new().name(name.into()).spawn(work);
    started.map_err(|cause| Error::io("start the thread", Path::new(name), cause))
}

/// Workers that run jobs in the order given. With no workers, a job runs when it is waited for.
pub struct Pool {
    jobs: Option<mpsc::Sender<Weak<dyn Runnable>>>,
    workers: Vec<JoinHandle<()>>,
}

impl Pool {
    /// Starts up to `threads` workers. At the system's limit there are fewer, or none.
    pub fn new(threads: usize) -> Self {
        let (sender, receiver) = mpsc::channel::<Weak<dyn Runnable>>();
        let receiver = Arc::new(Mutex::new(receiver));
        let mut pool = Self { jobs: (threads > 0).then_some(sender), workers: Vec::new() };
        for _ in 0..threads.min(256) {
            let receiver = receiver.clone();
            let started = spawn("gzstore-pack", move || {
                let next = || lock(&receiver).recv().ok();
                std::iter::from_fn(next).filter_map(|job| job.upgrade()).for_each(|job| job.run());
            });
            pool.workers.extend(started);
        }
        pool
    }

    pub fn threads(&self) -> usize {
        self.workers.len()
    }

    pub fn submit<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Task<T> {
        let slot = Arc::new(Slot {
            job: Mutex::new(Some(Box::new(job))),
            result: Mutex::new(None),
            finished: Condvar::new(),
        });
        if let Some(jobs) = &self.jobs {
            // If no worker is left to receive it, `wait` runs the job.
            let _ = jobs.send(Arc::downgrade(&slot) as Weak<dyn Runnable>);
        }
        Task(slot)
    }

    /// Runs the jobs that `next` hands out, a few at a time, and consumes their results in order.
    pub fn run_in_order<T, J>(
        &self,
        mut next: impl FnMut() -> Result<Option<J>>,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()>
    where
        T: Send + 'static,
        J: FnOnce() -> Result<T> + Send + 'static,
    {
        // Jobs hold a few MiB each, so the cap bounds memory on machines with many cores.
        let window = (2 * self.threads()).min(8);
        let mut running = VecDeque::new();
        while let Some(job) = next()? {
            running.push_back(self.submit(job));
            if running.len() > window
                && let Some(oldest) = running.pop_front()
            {
                consume(oldest.wait()?)?;
            }
        }
        running.into_iter().try_for_each(|task| consume(task.wait()?))
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.jobs = None;
        for worker in self.workers.drain(..) {
            // Jobs contain their own panics.
            let _ = worker.join();
        }
    }
}

/// A submitted job. Dropping it cancels the job unless it has started.
pub struct Task<T>(Arc<Slot<T>>);

impl<T: Send> Task<T> {
    pub fn wait(self) -> Result<T> {
        self.0.run();
        let mut result = lock(&self.0.result);
        loop {
            match result.take() {
                Some(result) => return result,
                None => result = unpoisoned(self.0.finished.wait(result)),
            }
        }
    }
}

type Job<T> = Box<dyn FnOnce() -> Result<T> + Send>;

struct Slot<T> {
    job: Mutex<Option<Job<T>>>,
    result: Mutex<Option<Result<T>>>,
    finished: Condvar,
}

trait Runnable: Send + Sync {
    fn run(&self);
}

impl<T: Send> Runnable for Slot<T> {
    fn run(&self) {
        let Some(job) = lock(&self.job).take() else { return };
        let result = catch_panic(job);
        *lock(&self.result) = Some(result);
        self.finished.notify_one();
    }
}
