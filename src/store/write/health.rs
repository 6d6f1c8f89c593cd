//! Whether a store may still be written to.

use std::path::PathBuf;
use std::sync::OnceLock;

use crate::error::{Error, Result, catch_panic};

pub struct Health {
    root: PathBuf,
    /// The message of the error that stopped all writes.
    poison: OnceLock<String>,
}

impl Health {
    pub fn new(root: PathBuf) -> Self {
        Self { root, poison: OnceLock::new() }
    }

    pub fn is_poisoned(&self) -> bool {
        self.poison.get().is_some()
    }

    #[inline]
    pub fn check(&self) -> Result<()> {
        match self.poison.get() {
            Some(cause) => Err(Error::Poisoned { path: self.root.clone(), cause: cause.clone() }),
            None => Ok(()),
        }
    }

    pub fn poison(&self, error: &Error) {
        self.poison.get_or_init(|| error.to_string());
    }

    /// Runs work that may be tried again if it fails, with two exceptions. A failed sync has dropped
    /// its pages, so a second one would prove nothing, and a panic may have stopped anywhere.
    #[inline]
    pub fn run<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        self.check()?;
        catch_panic(work).inspect_err(|error| {
            if error.is_failed_sync() || matches!(error, Error::Panic(_)) {
                self.poison(error);
            }
        })
    }
}
