//! The command `export`.

use std::io;
use std::path::Path;

use gzstore::pipeline::{Dump, Field, FileTree, OutputFormat, Pipeline, RollingFiles};
use gzstore::pipeline::{Selection, Source, Summary, Writer};

use super::arguments::{Export, Format};
use super::console::{CommandResult, Console, warn};
use super::run::{conclude, run};

const DEFAULT_RECORDS_PER_FILE: u64 = 100_000;

fn advise(reason: &str) -> Option<&'static str> {
    let is_not_json =
        ["not JSON", "not one JSON", "not UTF-8"].iter().any(|it| reason.starts_with(it));
    is_not_json.then_some("the others are written; --format rows takes values that are not JSON")
}

/// `None` for files.
fn line_format(export: &Export) -> CommandResult<Option<OutputFormat>> {
    let (format, is_stream) = (export.format, export.out == Path::new("-"));
    let is_rolled = export.codec.is_some() || export.records_per_file.is_some();
    let repeats =
        (1..export.fields.len()).any(|at| export.fields[..at].contains(&export.fields[at]));
    let misuses = [
        (export.with_key && format != Format::Json, "--with-key is for --format json"),
        (!export.fields.is_empty() && format != Format::Rows, "--fields is for --format rows"),
        (
            format == Format::Warc && export.codec.is_some(),
            "--format warc is gzip, and takes no --codec",
        ),
        (repeats, "--fields names a field twice"),
        (
            format == Format::Files && is_rolled,
            "--codec and --records-per-file are not for --format files",
        ),
        (
            format == Format::Files && is_stream,
            "--format files needs a folder, not standard output",
        ),
        (export.records_per_file.is_some() && is_stream, "--records-per-file needs a folder"),
    ];
    if let Some((_, message)) = misuses.into_iter().find(|(is_wrong, _)| *is_wrong) {
        return Err(message.into());
    }
    Ok(match format {
        Format::Rows if export.fields.is_empty() => Some(OutputFormat::all_fields()),
        Format::Rows => Some(OutputFormat::Rows(export.fields.clone())),
        Format::Json if export.with_key => Some(OutputFormat::JsonWithKey),
        Format::Json => Some(OutputFormat::Json),
        Format::Dump => Some(OutputFormat::Dump),
        Format::Warc => Some(OutputFormat::Warc),
        Format::Files => None,
    })
}

pub fn export(export: Export, mut console: Console) -> CommandResult {
    let (format, path) = (line_format(&export)?, &export.store.path);
    let (store, selection) = (export.store.read()?.snapshot(), export.selection.selection());
    let pipeline = Pipeline::new(match &format {
        Some(OutputFormat::Rows(fields)) if !fields.contains(&Field::Value) => {
            Source::without_values(selection.in_key_order(&store))
        }
        _ => Source::entries(selection.in_any_order(&store)),
    });
    let mut summary = match format {
        None => run(pipeline, FileTree::create(&export.out)?.private_like(path)?, advise, console)?,
        Some(format) if export.out == Path::new("-") => {
            console.output_is_taken = true;
            to_standard_output(pipeline, format, &export, console)?
        }
        Some(format) => {
            let records_per_file = export.records_per_file.unwrap_or(DEFAULT_RECORDS_PER_FILE);
            let files = RollingFiles::create(&export.out, records_per_file, export.codec)?;
            match (format, files.private_like(path)?) {
                (OutputFormat::Dump, files) => run(pipeline, Dump::new(files), advise, console)?,
                (format, files) => run(pipeline, files.format(format), advise, console)?,
            }
        }
    };
    if selection == Selection::new() && summary.count_damaged_records(&store) > 0 {
        warn("some records lie in damaged ranges; `gzstore verify` names them");
    }
    conclude(&summary, &[("written", summary.stored)], console)
}

fn to_standard_output(
    pipeline: Pipeline<'_>,
    format: OutputFormat,
    export: &Export,
    console: Console,
) -> CommandResult<Summary> {
    let Some(codec) = &export.codec else {
        return Ok(run(pipeline, Writer::new(io::stdout().lock(), format), advise, console)?);
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let mut stream = codec.create_parallel_output_stream(Box::new(io::stdout()), cores)?;
    match run(pipeline, Writer::new(&mut stream, format), advise, console) {
        Ok(summary) => Ok(stream.finish().map(|()| summary)?),
        Err(error) => {
            // Dropping it could end the stream as if it were whole.
            std::mem::forget(stream);
            Err(error.into())
        }
    }
}
