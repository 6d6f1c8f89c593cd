//! Parts of a scan.

use std::path::PathBuf;

use gzstore::Wanted;
use pyo3::prelude::*;

use crate::calls::waiting;
use crate::convert::Data;
use crate::iteration::{Cursor, Entries, Yields};
use crate::options::Options;
use crate::reader::Reader;

/// See `Store.parts`.
#[pyfunction]
pub fn parts(
    py: Python<'_>,
    source: &Reader,
    prefix: Data,
    columns: Vec<String>,
    size: u64,
) -> PyResult<Vec<Vec<u8>>> {
    let wanted = match crate::arrow::chosen(&columns)? {
        [_, true, _, _] => Wanted::Values,
        [_, _, false, false] => Wanted::Keys,
        _ => Wanted::Stats,
    };
    let snapshot = source.snapshot(py)?;
    waiting(py, || snapshot.parts(&prefix, wanted, size))
}

/// What a `Part` reads from.
#[pyclass(frozen, module = "gzstore._native")]
#[derive(Clone)]
pub struct PartSource {
    path: PathBuf,
    options: gzstore::Options,
    saved: std::sync::Arc<[u8]>,
}

impl PartSource {
    pub fn open(&self, py: Python<'_>) -> PyResult<Entries> {
        Ok(Box::new(waiting(py, || self.options.open_part(&self.path, &self.saved))?))
    }
}

#[pymethods]
impl PartSource {
    #[new]
    fn new(path: PathBuf, options: &Options, saved: &[u8]) -> Self {
        Self { path, options: options.0.clone(), saved: saved.into() }
    }

    /// The part's entries.
    fn entries(&self, py: Python<'_>) -> PyResult<Cursor> {
        Ok(Cursor::new(self.open(py)?, Yields::Entries))
    }
}
