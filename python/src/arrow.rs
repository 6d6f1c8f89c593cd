//! A store as a stream of Arrow batches.

use std::sync::Arc;

use arrow_array::builder::{LargeBinaryBuilder, TimestampMillisecondBuilder};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, LargeStringArray, RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, DataType, Field, Schema, SchemaRef, TimeUnit};
use gzstore::Snapshot;
use gzstore::pipeline::Selection;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::convert::{Data, Time, selection};
use crate::errors::ArgumentError;
use crate::iteration::{Entries, drop_without_gil};
use crate::part::PartSource;
use crate::reader::Reader;

const COLUMNS: [&str; 4] = ["key", "value", "metadata", "time"];
const BATCH_ROWS: usize = 16 << 10;
const BATCH_BYTES: usize = 2 << 20;

/// One moment of a store as a table, for DuckDB, Polars or pyarrow. Each use reads it anew.
#[pyclass(frozen, module = "gzstore")]
pub struct ArrowTable {
    rows: Rows,
    has: [bool; 4],
    schema: SchemaRef,
    is_remote: bool,
}

enum Rows {
    Selected(Snapshot, Selection),
    Part(PartSource),
}

/// Which of [`COLUMNS`] are named.
pub fn chosen(columns: &[String]) -> PyResult<[bool; 4]> {
    let has = COLUMNS.map(|name| columns.iter().any(|column| column == name));
    if columns.is_empty() || has.iter().filter(|has| **has).count() < columns.len() {
        return Err(ArgumentError::new_err(format!(
            "choose one or more of {COLUMNS:?}, each once"
        )));
    }
    Ok(has)
}

#[pymethods]
impl ArrowTable {
    #[new]
    fn new(
        source: &Bound<'_, PyAny>,
        prefix: Data,
        columns: Vec<String>,
        text: Vec<String>,
        is_remote: bool,
    ) -> PyResult<Self> {
        let has = chosen(&columns)?;
        let rows = match source.cast::<PartSource>() {
            Ok(part) => Rows::Part(part.get().clone()),
            Err(_) => {
                let snapshot = source.cast::<Reader>()?.get().snapshot(source.py())?;
                Rows::Selected(snapshot, selection(&prefix))
            }
        };
        let field = |name: &String| match &**name {
            "time" => Field::new(
                name,
                DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
                false,
            ),
            _ => Field::new(
                name,
                if text.contains(name) { DataType::LargeUtf8 } else { DataType::LargeBinary },
                false,
            ),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
        Ok(Self { rows, has, schema, is_remote })
    }

    /// A new stream, which reads nothing until it is asked to.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        // The protocol leaves any cast to the consumer.
        drop(requested_schema);
        let Self { has, is_remote, .. } = *self;
        let entries = match &self.rows {
            Rows::Selected(snapshot, selection) if has[1] => selection.in_any_order(snapshot),
            Rows::Selected(snapshot, selection) => selection.in_key_order(snapshot),
            Rows::Part(part) => part.open(py)?,
        };
        let batches = Batches { entries, has, schema: self.schema.clone(), is_remote };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(batches)),
            c"arrow_array_stream",
        )
    }
}

struct Batches {
    entries: Entries,
    has: [bool; 4],
    schema: SchemaRef,
    /// Then other threads need the GIL, which the stream's reader may hold.
    is_remote: bool,
}

impl Batches {
    fn read(&mut self) -> Result<Option<RecordBatch>, Box<dyn std::error::Error>> {
        let ([_, has_value, has_metadata, has_time], mut bytes) = (self.has, 0);
        let (mut keys, mut metadata) = (LargeBinaryBuilder::new(), LargeBinaryBuilder::new());
        let room = if has_value { BATCH_BYTES + BATCH_BYTES / 4 } else { 0 };
        let (mut values, mut times) =
            (LargeBinaryBuilder::with_capacity(1024, room), TimestampMillisecondBuilder::new());
        for entry in self.entries.by_ref().take(BATCH_ROWS) {
            let entry = entry?;
            keys.append_value(entry.key());
            bytes += entry.key().len();
            if has_metadata || has_time {
                let stat = entry.stat()?;
                bytes += stat.metadata.len();
                metadata.append_value(stat.metadata);
                times.append_value(Time(stat.time).ms());
            }
            if has_value {
                bytes += entry.value_len() as usize;
                values.append_value(entry.into_pair()?.1);
            }
            if bytes >= BATCH_BYTES {
                break;
            }
        }
        let binary = [keys.finish(), values.finish(), metadata.finish()];
        if binary[0].value_offsets().len() == 1 {
            return Ok(None);
        }
        let mut columns = Vec::<ArrayRef>::new();
        for field in self.schema.fields() {
            let found = COLUMNS.iter().zip(&binary).find(|(name, _)| *name == field.name());
            columns.push(match found {
                None => Arc::new(times.finish().with_timezone("UTC")),
                Some((_, column)) if *field.data_type() == DataType::LargeBinary => {
                    Arc::new(column.clone())
                }
                Some((name, column)) => {
                    Arc::new(LargeStringArray::try_from_binary(column.clone()).map_err(|_| {
                        let row =
                            column.iter().flatten().position(|it| str::from_utf8(it).is_err());
                        let key = binary[0].value(row.unwrap_or(0)).escape_ascii();
                        format!("the {name} of \"{key}\" is not UTF-8; read it as bytes")
                    })?)
                }
            });
        }
        Ok(Some(RecordBatch::try_new(self.schema.clone(), columns)?))
    }
}

impl Iterator for Batches {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let is_remote = self.is_remote;
        let mut read =
            || self.read().map_err(|it| ArrowError::ExternalError(it.to_string().into()));
        let outcome = if is_remote { Python::try_attach(|py| py.detach(&mut read)) } else { None };
        outcome.unwrap_or_else(read).transpose()
    }
}

impl Drop for Batches {
    fn drop(&mut self) {
        if self.is_remote {
            drop_without_gil(&mut self.entries);
        }
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
