//! Whether a store may still be written to, and errors that wait for a caller.

use std::path::PathBuf;
use std::sync::{Mutex, OnceLock};

use crate::error::{Error, Result, contain};
use crate::threads::lock;

pub struct Health {
    root: PathBuf,
    /// The message of the error that stopped all writes.
    poison: OnceLock<String>,
    /// An error from the background that no caller has seen yet.
    unreported: Mutex<Option<Error>>,
}

impl Health {
    pub fn new(root: PathBuf) -> Self {
        Self { root, poison: OnceLock::new(), unreported: Mutex::new(None) }
    }

    pub fn is_poisoned(&self) -> bool {
        self.poison.get().is_some()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        self.poison.get().map_or(Ok(()), |cause| {
            Err(Error::Poisoned { path: self.root.clone(), cause: cause.clone() })
        })
    }

    /// Runs work whose failure leaves the files in a state that only recovery can judge. In
    /// particular, a failed sync has dropped its pages, so a second try would prove nothing.
    #[inline]
    pub fn guard<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        contain(work).inspect_err(|error| drop(self.poison.set(error.to_string())))
    }

    /// Runs work that changes nothing if it fails. A failed sync still stops all writes.
    pub fn attempt<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        match contain(work) {
            Err(error) if error.is_failed_sync() => self.guard(|| Err(error)),
            other => other,
        }
    }

    /// Keeps the outcome of background work for the next flush or close.
    pub fn note(&self, outcome: Result<()>) {
        if let Err(error) = outcome {
            lock(&self.unreported).get_or_insert(error);
        }
    }

    pub fn report(&self) -> Result<()> {
        lock(&self.unreported).take().map_or_else(|| self.check(), Err)
    }
}
