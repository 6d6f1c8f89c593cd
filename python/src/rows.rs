//! Arrow rows into a store.

use arrow_array::RecordBatch;
use arrow_array::cast::AsArray;
use arrow_array::ffi_stream::RecordBatchStreamReader;
use arrow_array::types::Int64Type;
use gzstore::pipeline::{Newest, Record, Sink};
use gzstore::{Attributes, Error, GzStore};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::calls::waiting;
use crate::convert::Time;
use crate::errors::ArgumentError;
use crate::writer::{Writer, store};

/// Stores a table of key, value and metadata as large binaries, and the time in microseconds. A row
/// with a time does not replace a newer record.
#[pyfunction]
#[allow(unsafe_code)]
pub fn put_rows(writer: &Bound<'_, Writer>, table: &Bound<'_, PyAny>) -> PyResult<()> {
    let capsule = table.call_method0("__arrow_c_stream__")?.cast_into::<PyCapsule>()?;
    let stream = capsule.pointer_checked(Some(c"arrow_array_stream"))?;
    // SAFETY: a capsule of that name holds such a stream, which this moves out as its protocol allows.
    let batches = unsafe { RecordBatchStreamReader::from_raw(stream.as_ptr().cast()) };
    let batches = batches.and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let batches = batches.map_err(|error| ArgumentError::new_err(error.to_string()))?;
    let store = store(writer)?;
    waiting(writer.py(), || batches.iter().try_for_each(|batch| put(store, batch)))
}

fn put(store: &GzStore, batch: &RecordBatch) -> gzstore::Result<()> {
    let invalid = |message: &str| Error::InvalidArgument(message.into());
    let binary = |name| batch.column_by_name(name)?.as_binary_opt::<i64>();
    let columns = || {
        let times = batch.column_by_name("time")?.as_primitive_opt::<Int64Type>()?;
        Some(binary("key")?.iter().zip(binary("value")?).zip(binary("metadata")?).zip(times))
    };
    for (((key, value), metadata), time_us) in
        columns().ok_or_else(|| invalid("not such a table"))?
    {
        let key = key.ok_or_else(|| invalid("a row's key is null"))?;
        let of_row = |error: &dyn std::fmt::Display| {
            invalid(&format!("the row \"{}\": {error}", key[..key.len().min(200)].escape_ascii()))
        };
        let value = value.ok_or_else(|| of_row(&"its value is null"))?;
        let metadata = metadata.unwrap_or_default();
        let time = time_us.map(|us| Time::from_ms(us.div_euclid(1000)));
        let time =
            time.map(|it| it.ok_or_else(|| of_row(&"this system has no such time"))).transpose()?;
        let written = match time {
            Some(time) if store.contains(key)? => {
                let mut record = Record::new(key, value.to_vec());
                (record.time, record.metadata) = (Some(time.0), metadata.into());
                Newest(store).write(record).map(drop)
            }
            _ => {
                let attributes = Attributes::new().metadata(metadata);
                store.put_with(key, value, time.map_or(attributes, |time| attributes.time(time.0)))
            }
        };
        match written {
            Err(error @ (Error::TooLarge { .. } | Error::Rejected(_))) => {
                return Err(of_row(&error));
            }
            written => written?,
        }
    }
    Ok(())
}
