//! The one ordered parallel map, and locks that outlive a panic.

use std::collections::VecDeque;
use std::path::Path;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak, mpsc};
use std::thread::{self, JoinHandle};

use crate::error::{Error, Result, catch_panic};

const MAX_THREADS: usize = 256;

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

/// Workers that take jobs in the order given. A job that none has taken runs on the thread that
/// waits for it, so at the system's limit of threads there are just fewer workers, or none.
#[derive(Default)]
pub struct Pool<'a> {
    jobs: Option<mpsc::Sender<Weak<dyn Runnable + 'a>>>,
    threads: usize,
    workers: Vec<JoinHandle<()>>,
}

/// What each worker runs, until the pool is dropped.
type Worker<'a> = Box<dyn FnOnce() + Send + 'a>;

impl Pool<'static> {
    pub fn new(threads: usize) -> Self {
        let mut workers = Vec::new();
        let mut pool = Self::start(threads, |work| {
            spawn("gzstore-work", work).map(|handle| workers.push(handle)).is_ok()
        });
        pool.workers = workers;
        pool
    }
}

impl<'a> Pool<'a> {
    /// Lends `work` a pool whose jobs may borrow.
    #[cfg_attr(not(feature = "pipeline"), allow(dead_code))]
    pub fn scoped<T>(threads: usize, work: impl FnOnce(&Self) -> T) -> T {
        thread::scope(|scope| {
            work(&Self::start(threads, |worker| {
                thread::Builder::new().spawn_scoped(scope, worker).is_ok()
            }))
        })
    }

    fn start(threads: usize, mut spawn: impl FnMut(Worker<'a>) -> bool) -> Self {
        let (sender, receiver) = mpsc::channel::<Weak<dyn Runnable + 'a>>();
        let receiver = Arc::new(Mutex::new(receiver));
        let (starting, started) = mpsc::channel::<()>();
        let worker = || -> Worker<'a> {
            let (receiver, starting) = (receiver.clone(), starting.clone());
            Box::new(move || {
                drop(starting);
                let next = || lock(&receiver).recv().ok();
                std::iter::from_fn(next).filter_map(|job| job.upgrade()).for_each(|job| job.run());
            })
        };
        let threads = (0..threads.min(MAX_THREADS)).take_while(|_| spawn(worker())).count();
        // A thread that is still starting may hold a lock that a forked child would need.
        drop(starting);
        let _ = started.recv();
        Self { jobs: (threads > 0).then_some(sender), threads, workers: Vec::new() }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Runs the jobs that `next` hands out, a few at a time, and consumes their results in order.
    pub fn run_in_order<T: Send + 'a, J: FnOnce() -> Result<T> + Send + 'a>(
        &self,
        mut next: impl FnMut() -> Result<Option<J>>,
        mut consume: impl FnMut(T) -> Result<()>,
    ) -> Result<()> {
        let mut running = InOrder::new();
        while let Some(job) = next()? {
            running.push(self, job);
            if running.len() > self.window()
                && let Some(oldest) = running.next()
            {
                consume(oldest?)?;
            }
        }
        running.try_for_each(|result| consume(result?))
    }

    /// How many jobs keep the workers busy. Each holds a few MiB, so there is a cap.
    pub fn window(&self) -> usize {
        (2 * self.threads).min(16)
    }
}

impl Drop for Pool<'_> {
    fn drop(&mut self) {
        self.jobs = None;
        for worker in self.workers.drain(..) {
            // Jobs catch their own panics.
            let _ = worker.join();
        }
    }
}

/// Jobs whose results come out in the order they went in. Dropping it cancels those not started.
pub struct InOrder<'a, T>(VecDeque<Arc<Task<'a, T>>>);

impl<'a, T: Send + 'a> InOrder<'a, T> {
    pub fn new() -> Self {
        Self(VecDeque::new())
    }

    pub fn push(&mut self, pool: &Pool<'a>, job: impl FnOnce() -> Result<T> + Send + 'a) {
        let job = Mutex::new(Some(Box::new(job) as Job<'a, T>));
        let task = Arc::new(Task { job, result: Mutex::new(None), finished: Condvar::new() });
        if let Some(jobs) = &pool.jobs {
            // If no worker is left to receive it, `next` runs the job.
            let _ = jobs.send(Arc::downgrade(&task) as Weak<dyn Runnable>);
        }
        self.0.push_back(task);
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Drops the jobs, and waits for those that have started.
    pub fn cancel(&mut self) {
        self.0.retain(|task| lock(&task.job).take().is_none());
        self.for_each(drop);
    }
}

impl<T: Send> Iterator for InOrder<'_, T> {
    type Item = Result<T>;

    /// Waits for the oldest job, and meanwhile runs later ones that no worker has taken.
    fn next(&mut self) -> Option<Result<T>> {
        let oldest = self.0.pop_front()?;
        oldest.run();
        self.0.iter().take_while(|_| lock(&oldest.result).is_none()).for_each(|task| task.run());
        unpoisoned(oldest.finished.wait_while(lock(&oldest.result), |result| result.is_none()))
            .take()
    }
}

type Job<'a, T> = Box<dyn FnOnce() -> Result<T> + Send + 'a>;

struct Task<'a, T> {
    job: Mutex<Option<Job<'a, T>>>,
    result: Mutex<Option<Result<T>>>,
    finished: Condvar,
}

trait Runnable: Send + Sync {
    fn run(&self);
}

impl<T: Send> Runnable for Task<'_, T> {
    fn run(&self) {
        let Some(job) = lock(&self.job).take() else { return };
        let result = catch_panic(job);
        *lock(&self.result) = Some(result);
        self.finished.notify_one();
    }
}
