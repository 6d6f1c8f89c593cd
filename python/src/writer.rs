//! A store's writes and its upkeep.

use std::cell::RefCell;
use std::io::{self, BufReader, Read};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;

use gzstore::{GzStore, Progress};
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::calls::{call_back, forks, long, short, waiting};
use crate::convert::{Data, Time, attributes, fields, or_empty};
use crate::errors::Error;
use crate::options::Options;
use crate::reader::{Reader, Source};

thread_local! {
    /// The stores inside whose `put_from` a file's `read` or a signal handler runs.
    static IN_PUT_FROM: RefCell<Vec<*const Writer>> = const { RefCell::new(Vec::new()) };
}

/// The writes of a store. Each survives a kill of the process once it has returned.
#[pyclass(frozen, subclass, mapping, extends = Reader, module = "gzstore._native")]
pub struct Writer(GzStore);

/// The store, unless this is a writer in a forked child.
#[inline]
pub fn store<'a>(this: &'a Bound<'_, Writer>) -> PyResult<&'a GzStore> {
    this.as_super().get().source().map(|_| &this.get().0)
}

#[pymethods]
impl Writer {
    #[new]
    fn new(
        py: Python<'_>,
        path: PathBuf,
        read_only: bool,
        options: &Options,
    ) -> PyResult<PyClassInitializer<Self>> {
        let options = &options.0;
        let store =
            waiting(
                py,
                || if read_only { options.open_read_only(path) } else { options.open(path) },
            )?;
        let reader = Reader(Source::Store(store.clone(), (!read_only).then(forks)));
        Ok(PyClassInitializer::from(reader).add_subclass(Self(store)))
    }

    fn __setitem__(this: &Bound<'_, Self>, key: Data, value: Data) -> PyResult<()> {
        let store = store(this)?;
        short(this.py(), || store.put(&key, &value))
    }

    fn __delitem__(this: &Bound<'_, Self>, key: Bound<'_, PyAny>) -> PyResult<()> {
        let (store, data) = (store(this)?, key.extract::<Data>()?);
        let found =
            short(this.py(), || store.contains(&data)?.then(|| store.delete(&data)).transpose())?;
        found.ok_or_else(|| PyKeyError::new_err(key.unbind()))
    }

    /// Stores a value, with up to 64 KiB of metadata. `time` takes the place of the present.
    #[pyo3(signature = (key, value, *, metadata=None, time=None))]
    fn put(
        this: &Bound<'_, Self>,
        key: Data,
        value: Data,
        metadata: Option<Data>,
        time: Option<Time>,
    ) -> PyResult<()> {
        let store = store(this)?;
        short(this.py(), || store.put_with(&key, &value, attributes(&metadata, time)))
    }

    /// Stores all that a binary file yields, without holding it, and returns its length.
    #[pyo3(signature = (key, file, *, metadata=None, time=None))]
    fn put_from(
        this: &Bound<'_, Self>,
        key: Data,
        file: Py<PyAny>,
        metadata: Option<Data>,
        time: Option<Time>,
    ) -> PyResult<u64> {
        let (store, file) = (store(this)?, BufReader::with_capacity(256 << 10, PythonFile(&file)));
        IN_PUT_FROM.with_borrow_mut(|stores| stores.push(this.get()));
        let len =
            waiting(this.py(), || store.put_from_with(&key, file, attributes(&metadata, time)));
        IN_PUT_FROM.with_borrow_mut(Vec::pop);
        len
    }

    /// Stores a value unless the key has one, and returns whether it did.
    fn put_if_absent(this: &Bound<'_, Self>, key: Data, value: Data) -> PyResult<bool> {
        let store = store(this)?;
        short(this.py(), || store.put_if_absent(&key, &value))
    }

    /// Replaces a value with `change(value)` atomically, and returns that. None stands for no value, both
    /// ways. `change` runs again if another thread has changed the value meanwhile.
    fn modify(this: &Bound<'_, Self>, key: Data, change: Py<PyAny>) -> PyResult<Option<Vec<u8>>> {
        let store = store(this)?;
        let change = |old: Option<&[u8]>| {
            let new = call_back(|py| {
                let new = change.bind(py).call1((old,))?.extract::<Option<Data>>()?;
                PyResult::Ok(new.map(|new| new.as_ref().to_vec()))
            });
            // It runs under no lock, and has no other way to leave the value alone.
            new.unwrap_or_else(|error| resume_unwind(Box::new(error)))
        };
        catch_unwind(AssertUnwindSafe(|| waiting(this.py(), || store.update(&key, change))))
            .unwrap_or_else(|thrown| {
                Err(*thrown.downcast().unwrap_or_else(|panic| resume_unwind(panic)))
            })
    }

    /// Sets a key's time, and its metadata if given, without writing the value again. Returns whether
    /// the key has one.
    #[pyo3(signature = (key, *, metadata=None, time=None))]
    fn touch(
        this: &Bound<'_, Self>,
        key: Data,
        metadata: Option<Data>,
        time: Option<Time>,
    ) -> PyResult<bool> {
        let store = store(this)?;
        short(this.py(), || store.touch_with(&key, attributes(&metadata, time)))
    }

    /// Deletes a key, and returns the value that it had, or None.
    fn take(this: &Bound<'_, Self>, key: Data) -> PyResult<Option<Vec<u8>>> {
        let store = store(this)?;
        short(this.py(), || store.take(&key))
    }

    /// Deletes the first key that starts with `prefix`, and returns it with its value, or None.
    #[pyo3(signature = (prefix=None))]
    fn pop_first(
        this: &Bound<'_, Self>,
        prefix: Option<Data>,
    ) -> PyResult<Option<(Vec<u8>, Vec<u8>)>> {
        let store = store(this)?;
        short(this.py(), || store.pop_first(or_empty(&prefix)))
    }

    /// Deletes the keys that start with `prefix`, and returns their number.
    fn delete_prefix(this: &Bound<'_, Self>, prefix: Data) -> PyResult<u64> {
        let store = store(this)?;
        long(this.py(), |progress| store.delete_prefix_with_progress(&prefix, progress))
    }

    /// Applies all of a batch, or none. Raises ConflictError if a key is not as it expects.
    fn write(this: &Bound<'_, Self>, batch: &Batch) -> PyResult<()> {
        let (store, batch) = (store(this)?, batch.0.clone());
        short(this.py(), || store.write(batch))
    }

    /// Deletes each record for which `keep(key, metadata, time)` is false, and returns their number.
    fn retain(this: &Bound<'_, Self>, keep: Py<PyAny>) -> PyResult<u64> {
        let (store, progress, mut raised) = (store(this)?, Progress::new(), Ok(()));
        let keep = |key: &[u8], stat: &gzstore::Stat| {
            let ask = |py: Python<'_>| {
                keep.bind(py).call1((key, &stat.metadata, Time(stat.time)))?.is_truthy()
            };
            raised.is_err()
                || call_back(ask).unwrap_or_else(|error| {
                    raised = Err(error);
                    progress.cancel();
                    true
                })
        };
        let deleted = waiting(this.py(), || store.retain_with_progress(keep, &progress));
        raised.and(deleted)
    }

    /// Takes in the newest record of each key of another store or snapshot, and returns the counts.
    fn merge<'py>(this: &Bound<'py, Self>, source: &Reader) -> PyResult<Bound<'py, PyDict>> {
        let (store, source) = (store(this)?, source.snapshot(this.py())?);
        let report = long(this.py(), |progress| store.merge(&source, progress))?;
        Ok(fields!(this.py(), report, [stored, replaced, skipped]))
    }

    /// Removes dead records. With `sort`, writes every segment again in key order, with new dictionaries.
    #[pyo3(signature = (*, sort=false))]
    fn compact(this: &Bound<'_, Self>, sort: bool) -> PyResult<()> {
        let store = store(this)?;
        let compact =
            if sort { GzStore::recompress_with_progress } else { GzStore::compact_with_progress };
        long(this.py(), |progress| compact(store, progress))
    }

    /// Copies one moment of the store. With `update`, copies only what an earlier backup there lacks.
    #[pyo3(signature = (path, *, update=false))]
    fn backup(this: &Bound<'_, Self>, path: PathBuf, update: bool) -> PyResult<()> {
        let store = store(this)?;
        let backup = if update { GzStore::update_backup } else { GzStore::backup_with_progress };
        long(this.py(), |progress| backup(store, path, progress))
    }

    /// Makes every write so far survive a power cut. That happens by itself within about a second.
    fn sync(this: &Bound<'_, Self>) -> PyResult<()> {
        let store = store(this)?;
        waiting(this.py(), || store.sync())
    }

    /// Moves every write so far into the segments, where `zcat` sees it.
    fn flush(this: &Bound<'_, Self>) -> PyResult<()> {
        let store = store(this)?;
        waiting(this.py(), || store.flush())
    }

    /// Makes a read-only store see every write so far. Unasked, it sees those of over 100 ms ago.
    fn refresh(this: &Bound<'_, Self>) -> PyResult<()> {
        let store = store(this)?;
        short(this.py(), || store.refresh())
    }

    /// Flushes and releases the lock. Snapshots, datasets, iterators and entries stay readable.
    fn close(this: &Bound<'_, Self>) -> PyResult<()> {
        if IN_PUT_FROM.with_borrow(|stores| stores.contains(&std::ptr::from_ref(this.get()))) {
            return Err(Error::new_err("close cannot wait for a put_from of its own thread"));
        }
        // In a forked child the files are the parent's to finish.
        store(this).map_or(Ok(()), |store| waiting(this.py(), || store.clone().close()))
    }
}

struct PythonFile<'a>(&'a Py<PyAny>);

impl Read for PythonFile<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = call_back(|py| {
            py.check_signals()?;
            let bytes = self.0.bind(py).call_method1("read", (buffer.len(),))?;
            let bytes = bytes.extract::<pyo3::pybacked::PyBackedBytes>()?;
            let room = buffer
                .get_mut(..bytes.len())
                .ok_or(io::Error::other("read() gave more than was asked"))?;
            room.copy_from_slice(&bytes);
            PyResult::Ok(bytes.len())
        });
        count.map_err(io::Error::other)
    }
}

/// Writes that `Store.write` applies together or not at all.
#[pyclass(module = "gzstore")]
#[derive(Default)]
pub struct Batch(gzstore::Batch);

#[pymethods]
impl Batch {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    /// Adds a put.
    #[pyo3(signature = (key, value, *, metadata=None, time=None))]
    fn put(&mut self, key: Data, value: Data, metadata: Option<Data>, time: Option<Time>) {
        self.0.put_with(key, value, attributes(&metadata, time));
    }

    /// Adds a delete, which does nothing to a missing key.
    fn delete(&mut self, key: Data) {
        self.0.delete(key);
    }

    /// Adds a touch, which does nothing to a missing key.
    #[pyo3(signature = (key, *, metadata=None, time=None))]
    fn touch(&mut self, key: Data, metadata: Option<Data>, time: Option<Time>) {
        self.0.touch_with(key, attributes(&metadata, time));
    }

    /// Lets the batch apply only if the key has this value just before it, or for None has none.
    fn expect(&mut self, key: Data, value: Option<Data>) {
        match value {
            Some(value) => self.0.expect(key, value),
            None => self.0.expect_absent(key),
        }
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}
