//! The reads that a store and a snapshot share.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::path::PathBuf;

use gzstore::{GzStore, Iter, Snapshot};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyKeyError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict, PyString};

use crate::calls::{forks, short, waiting};
use crate::convert::{Data, fields};
use crate::entry::Entry;
use crate::errors::ReadOnlyError;
use crate::iteration::{Cursor, Entries, Yields};
use crate::options::Options;

pub enum Source {
    /// For a writer, with the process that it belongs to.
    Store(GzStore, Option<usize>),
    Snapshot(Snapshot),
}

/// Evaluates one expression for whichever the source is, without the GIL.
macro_rules! read {
    ($reader:expr, $py:expr, |$it:ident| $body:expr) => {{
        let source = $reader.source()?;
        short($py, || match source {
            Source::Store($it, _) => $body,
            Source::Snapshot($it) => $body,
        })
    }};
}

/// The reads of a store or a snapshot. Keys are bytes, or str as UTF-8; what comes back is bytes.
#[pyclass(frozen, subclass, mapping, module = "gzstore._native")]
pub struct Reader(pub Source);

impl Reader {
    #[inline]
    pub fn source(&self) -> PyResult<&Source> {
        match self.0 {
            // Even a read could wait for a lock that one of the parent's threads held.
            Source::Store(_, Some(owner)) if owner != forks() => Err(ReadOnlyError::new_err(
                "the store was opened for writing before a fork; open it with \"r\" in the child",
            )),
            ref source => Ok(source),
        }
    }

    pub fn snapshot(&self, py: Python<'_>) -> PyResult<Snapshot> {
        let snapshot = match self.source()? {
            Source::Store(store, _) => short(py, || Ok(store.snapshot()))?,
            Source::Snapshot(snapshot) => snapshot.clone(),
        };
        // A snapshot of a closed store would fail only at its first read.
        short(py, || snapshot.contains("")).map(|_| snapshot)
    }
}

fn entries(iter: Iter, reverse: bool) -> Cursor {
    Cursor::new(
        if reverse { Box::new(iter.rev()) as Entries } else { Box::new(iter) },
        Yields::Entries,
    )
}

#[pymethods]
impl Reader {
    /// A snapshot of another, or the one that was saved of the store at a path.
    #[new]
    #[pyo3(signature = (source, saved=None))]
    fn new(
        py: Python<'_>,
        source: &Bound<'_, PyAny>,
        saved: Option<(PyRef<'_, Options>, Data)>,
    ) -> PyResult<Self> {
        Ok(Self(Source::Snapshot(match saved {
            None => source.cast::<Self>()?.get().snapshot(py)?,
            Some((options, bytes)) => {
                let (path, options): (PathBuf, _) = (source.extract()?, &options.0);
                waiting(py, || options.open_snapshot(path, bytes.as_ref()))?
            }
        })))
    }

    fn _save(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        let snapshot = self.snapshot(py)?;
        waiting(py, || snapshot.to_bytes())
    }

    fn __getitem__(&self, py: Python<'_>, key: Bound<'_, PyAny>) -> PyResult<Vec<u8>> {
        let data: Data = key.extract()?;
        read!(self, py, |it| it.get(&data))?.ok_or_else(|| PyKeyError::new_err(key.unbind()))
    }

    fn __contains__(&self, py: Python<'_>, key: Data) -> PyResult<bool> {
        read!(self, py, |it| it.contains(&key))
    }

    fn __len__(&self, py: Python<'_>) -> PyResult<usize> {
        Ok(read!(self, py, |it| it.len())? as usize)
    }

    fn __iter__(&self, py: Python<'_>) -> PyResult<Cursor> {
        Ok(Cursor::new(Box::new(read!(self, py, |it| Ok(it.iter()))?), Yields::Keys))
    }

    fn __reversed__(&self, py: Python<'_>) -> PyResult<Cursor> {
        Ok(Cursor::new(Box::new(read!(self, py, |it| Ok(it.iter()))?.rev()), Yields::Keys))
    }

    fn _values(&self, py: Python<'_>, with_keys: bool) -> PyResult<Cursor> {
        let yields = if with_keys { Yields::Items } else { Yields::Values };
        Ok(Cursor::new(Box::new(read!(self, py, |it| Ok(it.iter()))?), yields))
    }

    /// The value of `key`, or else `default`.
    #[pyo3(signature = (key, default=None))]
    fn get(
        &self,
        py: Python<'_>,
        key: Data,
        default: Option<Py<PyAny>>,
    ) -> PyResult<Option<Py<PyAny>>> {
        read!(self, py, |it| it.get(&key))?
            .map_or(Ok(default), |value| value.into_py_any(py).map(Some))
    }

    /// The values of `keys` at one moment, with None for a missing one. It inflates on several cores.
    fn get_many(&self, py: Python<'_>, keys: Bound<'_, PyAny>) -> PyResult<Vec<Option<Vec<u8>>>> {
        if keys.is_instance_of::<PyString>() || keys.is_instance_of::<PyBytes>() {
            return Err(PyTypeError::new_err("expected several keys, not one"));
        }
        let keys = keys.try_iter()?.map(|key| key?.extract()).collect::<PyResult<Vec<Data>>>()?;
        read!(self, py, |it| it.get_many(&keys))
    }

    /// The value as a gzip member, for `Content-Encoding: gzip`, or None.
    fn get_gzip(&self, py: Python<'_>, key: Data) -> PyResult<Option<Vec<u8>>> {
        read!(self, py, |it| it.get_gzip(&key))
    }

    /// The value, metadata and time of `key` together, or None.
    fn entry(&self, py: Python<'_>, key: Data) -> PyResult<Option<Entry>> {
        Ok(read!(self, py, |it| it.entry(&key))?.map(Entry))
    }

    /// The entries whose keys start with `prefix`, in key order.
    #[pyo3(signature = (prefix, *, reverse=false))]
    fn prefix(&self, py: Python<'_>, prefix: Data, reverse: bool) -> PyResult<Cursor> {
        Ok(entries(read!(self, py, |it| Ok(it.prefix(&prefix)))?, reverse))
    }

    /// The entries from the key `start` on and before `stop`, in key order.
    #[pyo3(signature = (start=None, stop=None, *, reverse=false))]
    fn range(
        &self,
        py: Python<'_>,
        start: Option<Data>,
        stop: Option<Data>,
        reverse: bool,
    ) -> PyResult<Cursor> {
        let bounds =
            (start.as_ref().map_or(Unbounded, Included), stop.as_ref().map_or(Unbounded, Excluded));
        Ok(entries(read!(self, py, |it| Ok(it.range::<Data>(bounds)))?, reverse))
    }

    /// Every entry in disk order, which is the fastest way through all values.
    fn scan(&self, py: Python<'_>) -> PyResult<Cursor> {
        Ok(Cursor::new(Box::new(read!(self, py, |it| Ok(it.scan()))?), Yields::Entries))
    }

    /// Counts of keys and bytes, and the settings.
    fn stats<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let stats = read!(self, py, |it| it.stats())?;
        Ok(fields!(
            py,
            stats,
            [
                keys,
                raw_bytes,
                stored_bytes,
                index_bytes,
                dead_bytes,
                segments,
                codecs,
                codec,
                level,
                dictionary,
                live_only
            ]
        ))
    }
}
