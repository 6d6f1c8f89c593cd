//! One record, and its value as a file.

use std::io::{Read, Seek, SeekFrom};
use std::sync::Mutex;

use gzstore::ValueReader;
use pyo3::prelude::*;
use pyo3::types::PyBytes;

use crate::calls::short;
use crate::convert::Time;
use crate::iteration::lock;

/// A key with the value, metadata and time of one write. Each is read when it is asked for, and stays
/// the same through later writes.
#[pyclass(frozen, module = "gzstore")]
pub struct Entry(pub gzstore::Entry);

#[pymethods]
impl Entry {
    /// The key.
    #[getter]
    fn key(&self) -> &[u8] {
        self.0.key()
    }

    /// The value.
    #[getter]
    fn value(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        short(py, || self.0.value())
    }

    /// The value's length in bytes, which costs no read.
    #[getter]
    fn size(&self) -> u64 {
        self.0.value_len()
    }

    /// The metadata, which is empty if none was given.
    #[getter]
    fn metadata(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        Ok(short(py, || self.0.stat())?.metadata)
    }

    /// When it was written or touched, in UTC.
    #[getter]
    fn time(&self, py: Python<'_>) -> PyResult<Time> {
        Ok(Time(short(py, || self.0.stat())?.time))
    }

    /// The value as a seekable binary file, which holds one block of it at a time.
    fn open<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let file = ValueFile(self.0.clone().into_reader().into());
        py.import("gzstore._files")?.call_method1("as_file", (file, self.size()))
    }

    fn __repr__(&self, py: Python<'_>) -> String {
        format!("<Entry {:?} of {} bytes>", PyBytes::new(py, self.key()), self.size())
    }
}

/// What `Entry.open` reads from.
#[pyclass(frozen, module = "gzstore._native")]
pub struct ValueFile(Mutex<ValueReader>);

#[pymethods]
impl ValueFile {
    /// Up to `size` bytes from `position` on.
    fn read_at(&self, py: Python<'_>, position: u64, size: u64) -> PyResult<Vec<u8>> {
        short(py, || {
            let (mut reader, mut bytes) = (lock(&self.0), Vec::new());
            reader.seek(SeekFrom::Start(position))?;
            reader.by_ref().take(size).read_to_end(&mut bytes)?;
            Ok(bytes)
        })
    }
}
