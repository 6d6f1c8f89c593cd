//! Iterators over records.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};

use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::calls::short;
use crate::entry::Entry;
use crate::errors::raise;

/// The most that is read each time the GIL is let go. Getting it back from a busy thread takes 5 ms.
const MAX_RECORDS: usize = 512;
const MAX_BYTES: usize = 1 << 20;

pub type Entries = Box<dyn Iterator<Item = gzstore::Result<gzstore::Entry>> + Send>;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Clone, Copy, PartialEq)]
pub enum Yields {
    Keys,
    Values,
    Items,
    Entries,
}

/// An iterator over one moment of a store. One thread uses it at a time.
#[pyclass(module = "gzstore._native")]
pub struct Cursor {
    entries: Mutex<Entries>,
    yields: Yields,
    ready: VecDeque<gzstore::Result<(Vec<u8>, Vec<u8>)>>,
    /// How many to read next. It doubles, so that a loop that stops early wastes little.
    step: usize,
}

impl Cursor {
    pub fn new(entries: Entries, yields: Yields) -> Self {
        Self { entries: entries.into(), yields, ready: VecDeque::new(), step: 1 }
    }

    fn read_ahead(&mut self) {
        let mut bytes = 0;
        for entry in lock(&self.entries).by_ref().take(self.step) {
            let pair = entry.and_then(|entry| match self.yields {
                Yields::Keys => Ok((entry.key().into(), Vec::new())),
                _ => entry.into_pair(),
            });
            bytes += pair.as_ref().map_or(MAX_BYTES, |(key, value)| key.len() + value.len());
            self.ready.push_back(pair);
            if bytes >= MAX_BYTES {
                break;
            }
        }
        self.step = (2 * self.step).min(MAX_RECORDS);
    }
}

/// Dropping an iterator waits for its helper threads, which need the GIL to reach object storage.
pub fn drop_without_gil(entries: &mut Entries) {
    let entries = std::mem::replace(entries, Box::new(std::iter::empty()));
    Python::try_attach(|py| py.detach(|| drop(entries)));
}

impl Drop for Cursor {
    fn drop(&mut self) {
        drop_without_gil(&mut lock(&self.entries));
    }
}

#[pymethods]
impl Cursor {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __next__(&mut self, py: Python<'_>) -> PyResult<Option<Py<PyAny>>> {
        if self.ready.is_empty() {
            // A loop such as `list(store)` runs no bytecode, which is where Python looks.
            py.check_signals()?;
            if self.yields == Yields::Entries {
                let entry = short(py, || lock(&self.entries).next().transpose())?;
                return entry.map(|entry| Entry(entry).into_py_any(py)).transpose();
            }
            short(py, || {
                self.read_ahead();
                Ok(())
            })?;
        }
        let Some((key, value)) = self.ready.pop_front().transpose().map_err(raise)? else {
            return Ok(None);
        };
        Ok(Some(match self.yields {
            Yields::Keys => key.into_py_any(py)?,
            Yields::Values => value.into_py_any(py)?,
            _ => (key, value).into_py_any(py)?,
        }))
    }
}
