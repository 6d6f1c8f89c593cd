//! Checking and mending a store that need not open.

use std::path::PathBuf;

use gzstore::{Damage, Options};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::calls::long;
use crate::convert::fields;

fn damage<'py>(py: Python<'py>, found: &[Damage]) -> PyResult<Vec<Bound<'py, PyDict>>> {
    let describe = |it: &Damage| {
        Ok(fields!(py, it, [path, reason, keys], "bytes": (it.bytes.start, it.bytes.end)))
    };
    found.iter().map(describe).collect()
}

/// See `gzstore.verify`.
#[pyfunction]
pub fn verify<'py>(
    py: Python<'py>,
    path: PathBuf,
    options: &crate::options::Options,
) -> PyResult<Bound<'py, PyDict>> {
    let report = long(py, |progress| options.0.verify(path, progress))?;
    Ok(fields!(py, report, [files, bytes], "damage": damage(py, &report.damage)?))
}

/// Saves what is intact of a damaged store, with the help of a backup if given, and says what is lost.
#[pyfunction]
#[pyo3(signature = (path, *, backup=None))]
pub fn repair(
    py: Python<'_>,
    path: PathBuf,
    backup: Option<PathBuf>,
) -> PyResult<Bound<'_, PyDict>> {
    let report = long(py, |progress| match backup {
        Some(backup) => Options::new().repair_from(path, backup, progress),
        None => Options::new().repair(path, progress),
    })?;
    let damage = damage(py, &report.damage)?;
    Ok(
        fields!(py, report, [lost, reverted, keys_unknown, end_unconfirmed, restored_bytes, set_aside], "damage": damage),
    )
}
