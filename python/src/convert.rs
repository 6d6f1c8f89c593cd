//! Bytes and times between the two languages.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gzstore::Attributes;
use gzstore::pipeline::Selection;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::pybacked::{PyBackedBytes, PyBackedStr};
use pyo3::types::{PyBytes, PyDateTime, PyDelta, PyMemoryView, PyString, PyTzInfo};

use crate::errors::ArgumentError;

/// A `str` as UTF-8, or anything like `bytes`. What could change without the GIL is copied.
pub enum Data {
    Bytes(PyBackedBytes),
    Text(PyBackedStr),
}

impl FromPyObject<'_, '_> for Data {
    type Error = PyErr;

    #[inline]
    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        if let Ok(bytes) = object.cast::<PyBytes>() {
            return Ok(Self::Bytes(bytes.to_owned().into()));
        } else if object.is_instance_of::<PyString>() {
            return object.extract().map(Self::Text);
        }
        // NumPy's numbers have a buffer too, and that of its arrays of objects holds their addresses.
        let holds_data = |view: &Bound<'_, PyMemoryView>| {
            PyResult::Ok(
                view.getattr("ndim")?.is_truthy()? && !view.getattr("format")?.contains("O")?,
            )
        };
        let Some(view) =
            PyMemoryView::from(&object).ok().filter(|it| holds_data(it).unwrap_or(false))
        else {
            let found = object.get_type().name()?;
            return Err(PyTypeError::new_err(format!("expected bytes or str, not {found}")));
        };
        Ok(Self::Bytes(view.call_method0("tobytes")?.cast_into::<PyBytes>()?.into()))
    }
}

impl AsRef<[u8]> for Data {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Bytes(bytes) => bytes,
            Self::Text(text) => text.as_bytes(),
        }
    }
}

/// No bytes for `None`.
pub fn or_empty(data: &Option<Data>) -> &[u8] {
    data.as_ref().map_or(&[], Data::as_ref)
}

/// With no prefix, it reads in disk order.
pub fn selection(prefix: &Data) -> Selection {
    match prefix.as_ref() {
        [] => Selection::new(),
        prefix => Selection::new().prefix(prefix),
    }
}

/// A `datetime` with a time zone. pyo3's own conversion takes none before 1970.
#[derive(Clone, Copy)]
pub struct Time(pub SystemTime);

impl Time {
    pub fn from_ms(ms: i64) -> Option<Self> {
        let shift = if ms < 0 { SystemTime::checked_sub } else { SystemTime::checked_add };
        shift(&UNIX_EPOCH, Duration::from_millis(ms.unsigned_abs())).map(Self)
    }

    pub fn ms(self) -> i64 {
        self.0
            .duration_since(UNIX_EPOCH)
            .map_or_else(|it| -(it.duration().as_millis() as i64), |it| it.as_millis() as i64)
    }
}

fn epoch(py: Python<'_>) -> PyResult<Bound<'_, PyDateTime>> {
    PyDateTime::new(py, 1970, 1, 1, 0, 0, 0, 0, Some(&*PyTzInfo::utc(py)?))
}

impl FromPyObject<'_, '_> for Time {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let (py, time) = (object.py(), object.cast::<PyDateTime>()?);
        if time.call_method0("utcoffset")?.is_none() {
            return Err(ArgumentError::new_err(
                "the datetime has no time zone; astimezone() gives it yours",
            ));
        }
        let ms: i64 =
            time.sub(epoch(py)?)?.floor_div(PyDelta::new(py, 0, 0, 1000, false)?)?.extract()?;
        Self::from_ms(ms).ok_or_else(|| ArgumentError::new_err("this system has no such time"))
    }
}

impl<'py> IntoPyObject<'py> for Time {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        epoch(py)?.add(PyDelta::new(py, 0, 0, 1000, false)?.mul(self.ms())?)
    }
}

#[inline]
pub fn attributes(metadata: &Option<Data>, time: Option<Time>) -> Attributes<'_> {
    let attributes = metadata.iter().fold(Attributes::new(), Attributes::metadata);
    time.map_or(attributes, |time| attributes.time(time.0))
}

/// A `dict` of some of a struct's fields, and of further pairs.
macro_rules! fields {
    ($py:expr, $from:expr, [$($field:ident),*] $(, $name:literal: $value:expr)*) => {{
        let dict = pyo3::types::PyDict::new($py);
        $(dict.set_item(stringify!($field), &$from.$field)?;)*
        $(dict.set_item($name, $value)?;)*
        dict
    }};
}
pub(crate) use fields;
