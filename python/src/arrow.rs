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
use crate::iteration::Entries;
use crate::reader::Reader;

const COLUMNS: [&str; 4] = ["key", "value", "metadata", "time"];
const BATCH_ROWS: usize = 16 << 10;
const BATCH_BYTES: usize = 2 << 20;

/// One moment of a store as a table, for DuckDB, Polars or pyarrow. Each use reads it anew.
#[pyclass(frozen, module = "gzstore")]
pub struct ArrowTable {
    snapshot: Snapshot,
    selection: Selection,
    schema: SchemaRef,
}

#[pymethods]
impl ArrowTable {
    #[new]
    fn new(
        py: Python<'_>,
        source: &Reader,
        prefix: Data,
        columns: Vec<String>,
        text: bool,
    ) -> PyResult<Self> {
        let count = |name: &&str| columns.iter().filter(|column| column == name).count();
        if columns.is_empty()
            || COLUMNS.iter().filter(|name| count(name) == 1).count() < columns.len()
        {
            return Err(ArgumentError::new_err(format!(
                "choose one or more of {COLUMNS:?}, each once"
            )));
        }
        let field = |name: &String| match &**name {
            "time" => Field::new(
                name,
                DataType::Timestamp(TimeUnit::Millisecond, Some("UTC".into())),
                false,
            ),
            _ => Field::new(
                name,
                if text { DataType::LargeUtf8 } else { DataType::LargeBinary },
                false,
            ),
        };
        let schema = Arc::new(Schema::new(Vec::from_iter(columns.iter().map(field))));
        Ok(Self { snapshot: source.snapshot(py)?, selection: selection(&prefix), schema })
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
        let has = COLUMNS.map(|name| self.schema.index_of(name).is_ok());
        let entries = match has[1] {
            true => self.selection.in_any_order(&self.snapshot),
            false => self.selection.in_key_order(&self.snapshot),
        };
        let batches = Batches { entries, has, schema: self.schema.clone() };
        PyCapsule::new_with_value(
            py,
            FFI_ArrowArrayStream::new(Box::new(batches)),
            c"arrow_array_stream",
        )
    }
}

struct Batches {
    entries: Entries,
    /// Which of [`COLUMNS`] are wanted.
    has: [bool; 4],
    schema: SchemaRef,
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
                        format!("the {name} of \"{key}\" is not UTF-8; read it without text=True")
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
        self.read().map_err(|error| ArrowError::ExternalError(error.to_string().into())).transpose()
    }
}

impl RecordBatchReader for Batches {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}
