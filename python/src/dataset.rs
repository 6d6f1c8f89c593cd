//! Records by position.

use gzstore::Sequence;
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;

use crate::calls::{long, short};
use crate::convert::Data;
use crate::reader::Reader;

/// What a `Dataset` reads from.
#[pyclass(frozen, module = "gzstore._native")]
pub struct Positions(Sequence);

#[pymethods]
impl Positions {
    #[new]
    fn new(py: Python<'_>, source: &Reader, prefix: Data) -> PyResult<Self> {
        let snapshot = source.snapshot(py)?;
        long(py, |progress| snapshot.sequence(&prefix, progress)).map(Self)
    }

    fn __len__(&self) -> usize {
        self.0.len() as usize
    }

    /// The keys and values at some positions. A negative one counts from the end.
    fn read(&self, py: Python<'_>, positions: Vec<i64>) -> PyResult<Vec<(Vec<u8>, Vec<u8>)>> {
        let read = |position: &i64| {
            let from_end = self.0.len().checked_add_signed(*position).unwrap_or(u64::MAX);
            let entry = self.0.get(u64::try_from(*position).unwrap_or(from_end))?;
            entry.map(gzstore::Entry::into_pair).transpose()
        };
        let pairs: Option<_> = short(py, || positions.iter().map(read).collect())?;
        pairs.ok_or_else(|| PyIndexError::new_err("the dataset has no such position"))
    }
}
