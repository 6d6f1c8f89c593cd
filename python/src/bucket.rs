//! Object storage through a client that is written in Python.

use std::io;
use std::ops::Range;

use gzstore::{Object, ObjectStorage};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::calls::call_back;

/// A `Bucket` of `gzstore/_bucket.py`.
pub struct Bucket(pub Py<PyAny>);

impl Bucket {
    fn call<T>(&self, call: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<T>) -> io::Result<T> {
        let outcome = call_back(|py| {
            Ok(call(self.0.bind(py)).map_err(|error| {
                match error.is_instance_of::<PyException>(py) {
                    true => io::Error::other(error.to_string()),
                    // Such as Ctrl-C, which `raise` gives back.
                    false => io::Error::other(error),
                }
            }))
        });
        outcome.map_err(io::Error::other)?
    }
}

impl ObjectStorage for Bucket {
    fn list(&self, prefix: &str) -> io::Result<Vec<Object>> {
        let listed: Vec<(String, u64, String)> =
            self.call(|bucket| bucket.call_method1("list", (prefix,))?.extract())?;
        Ok(listed.into_iter().map(|(name, len, version)| Object::new(name, len, version)).collect())
    }

    fn read(&self, object: &Object, range: Range<u64>) -> io::Result<Vec<u8>> {
        let arguments = (&object.name, &object.version, range.start, range.end);
        self.call(|it| Ok(it.call_method1("read", arguments)?.extract::<PyBackedBytes>()?.to_vec()))
    }
}
