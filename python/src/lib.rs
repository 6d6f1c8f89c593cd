//! The native half of the Python package. `gzstore/__init__.py` exports the whole.

mod arrow;
mod bucket;
mod bulk;
mod calls;
#[path = "../../src/bin/gzstore/command/mod.rs"]
mod command;
mod convert;
mod dataset;
mod entry;
mod errors;
mod iteration;
mod options;
mod part;
mod reader;
mod rows;
mod upkeep;
mod writer;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        arrow::ArrowTable,
        bulk::{export, ingest},
        dataset::Positions,
        entry::{Entry, ValueFile},
        iteration::Cursor,
        options::Options,
        part::{PartSource, parts},
        reader::Reader,
        rows::put_rows,
        upkeep::{repair, verify},
        writer::{Batch, Writer},
    };

    /// Runs a line of the `gzstore` command, and returns its exit status.
    #[pyfunction]
    fn run_command(py: Python<'_>, line: Vec<OsString>) -> u8 {
        let status = py.detach(|| crate::command::execute(line));
        // Only a Rust program does this by itself as it ends.
        let _ = std::io::stdout().flush();
        status
    }

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        crate::calls::watch_forks();
        let end_callbacks = crate::calls::EndCallbacks::default();
        module.py().import("atexit")?.call_method1("register", (end_callbacks,)).map(drop)
    }
}
