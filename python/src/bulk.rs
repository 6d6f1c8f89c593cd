//! Loading and exporting through the pipeline.

use std::path::PathBuf;

use gzstore::pipeline::{Dump, FileTree, Files, Newest, OutputFormat, Pipeline};
use gzstore::pipeline::{Rejection, RollingFiles, Selection, Source, Summary};
use gzstore::{CodecFactory, Error, Progress};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::calls::long;
use crate::convert::{Data, Time, fields, selection};
use crate::reader::Reader;
use crate::writer::{Writer, store};

/// How many rejections a summary names.
const MAX_NAMED: usize = 100;

/// The first records that were rejected, and the first that other tools will misread.
type Named = [Vec<String>; 2];

fn watched<'a>(source: Source, progress: &Progress, named: &'a mut Named) -> Pipeline<'a> {
    let name = |list: &'a mut Vec<String>| {
        move |it: Rejection| list.extend((list.len() < MAX_NAMED).then(|| it.to_string()))
    };
    let [rejections, cautions] = named;
    Pipeline::new(source)
        .progress(progress)
        .on_rejection(name(rejections))
        .on_caution(name(cautions))
}

fn report(py: Python<'_>, summary: Summary, named: Named) -> PyResult<Bound<'_, PyDict>> {
    let [rejections, cautions] = named;
    Ok(fields!(
        py, summary, [stored, replaced, skipped, refreshed, rejected, left_out, bytes],
        "rejections": rejections, "cautions": cautions
    ))
}

/// See `Store.ingest`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn ingest<'py>(
    writer: &Bound<'py, Writer>,
    folder: PathBuf,
    source: PathBuf,
    key_field: Option<&str>,
    format: Option<&str>,
    glob: Option<&str>,
    prefix: Data,
    minify: bool,
    skip_existing: bool,
) -> PyResult<Bound<'py, PyDict>> {
    let (store, mut named, codecs) = (store(writer)?, Named::default(), CodecFactory::new());
    let summary = long(writer.py(), |progress| {
        let files = glob.into_iter().try_fold(Files::new(&source).exclude(&folder), Files::glob)?;
        let records = match (format, key_field) {
            (None, None) => Source::files(files),
            (None, Some(field)) => Source::json_lines(files, field, codecs),
            (Some("warc"), None) if !minify && !skip_existing => Source::warc(files, codecs),
            (Some("dump"), None) if glob.is_none() => Source::dump(&source, codecs),
            _ => {
                let rule = "format is \"warc\" or \"dump\" and takes no key_field; a dump takes no glob, and WARC neither minify nor skip_existing";
                Err(Error::InvalidArgument(rule.into()))
            }
        }?;
        let mut pipeline = watched(records.key_prefix(prefix.as_ref()), progress, &mut named)
            .scratch_folder(&folder);
        if minify {
            pipeline = pipeline.minify_json();
        }
        if skip_existing {
            pipeline = pipeline.skip_existing(store.snapshot());
        }
        if format == Some("warc") { pipeline.run(Newest(store)) } else { pipeline.run(store) }
    })?;
    report(writer.py(), summary, named)
}

/// See `Store.export`.
#[pyfunction]
#[allow(clippy::too_many_arguments)]
pub fn export<'py>(
    py: Python<'py>,
    reader: &Reader,
    folder: Option<PathBuf>,
    out: PathBuf,
    format: &str,
    codec: Option<&str>,
    records_per_file: u64,
    prefix: Data,
    since: Option<Time>,
    before: Option<Time>,
) -> PyResult<Bound<'py, PyDict>> {
    let (snapshot, mut named) = (reader.snapshot(py)?, Named::default());
    let selection = selection(&prefix);
    let selection = since.map(|time| time.0).into_iter().fold(selection, Selection::since);
    let selection = before.map(|time| time.0).into_iter().fold(selection, Selection::before);
    let summary = long(py, |progress| {
        let pipeline =
            watched(Source::entries(selection.in_any_order(&snapshot)), progress, &mut named);
        let codec = codec.map(|name| CodecFactory::new().by_name(name)).transpose()?;
        let is_plain = codec.is_none();
        let files = || {
            let files = RollingFiles::create(&out, records_per_file, codec)?;
            folder.iter().try_fold(files, RollingFiles::private_like)
        };
        let mut summary = match format {
            "rows" => pipeline.run(files()?.format(OutputFormat::all_fields())),
            "json" => pipeline.run(files()?.format(OutputFormat::Json)),
            "dump" => pipeline.run(Dump::new(files()?)),
            "warc" if is_plain => pipeline.run(files()?.format(OutputFormat::Warc)),
            "files" if is_plain => pipeline
                .run(folder.iter().try_fold(FileTree::create(&out)?, FileTree::private_like)?),
            _ => {
                let rule = "format is \"rows\", \"json\" or \"dump\", or with no codec \"warc\" or \"files\"";
                Err(Error::InvalidArgument(rule.into()))
            }
        }?;
        if selection == Selection::new() {
            summary.count_damaged_records(&snapshot);
        }
        Ok(summary)
    })?;
    report(py, summary, named)
}
