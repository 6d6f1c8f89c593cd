//! Commands that read many records out of a store.

use std::io::{self, BufWriter, Stdout, Write};
use std::path::Path;

use gzstore::pipeline::{self, Dump, Field, FileTree, OutputFormat, Pipeline, Record, Writer};
use gzstore::pipeline::{RollingFiles, Selection, Sink, Source, Summary, Written};
use gzstore::pipeline::{format_time, json_member};
use gzstore::{Entry, Stat};

use super::arguments::{Export, Format, Grep};
use super::console::{CommandResult, Console, Exit, printable, warn};
use super::options::{SelectionArgs, StoreArg};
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
    let all = || vec![Field::Key, Field::Value, Field::Metadata, Field::Time];
    Ok(match format {
        Format::Rows if export.fields.is_empty() => Some(OutputFormat::Rows(all())),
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
    let mut pipeline = Pipeline::new(match &format {
        Some(OutputFormat::Rows(fields)) if !fields.contains(&Field::Value) => {
            Source::without_values(selection.in_key_order(&store))
        }
        _ => Source::entries(selection.in_any_order(&store)),
    });
    if export.format == Format::Json {
        pipeline = pipeline.minify_json();
    }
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

/// A key as one line, from which its bytes can be told.
fn escaped(key: &[u8]) -> String {
    Vec::from_iter(key.split(|&byte| byte == b'\\').map(printable)).join("\\\\")
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListStyle {
    Keys,
    Long,
    Null,
}

pub fn list(
    store: &StoreArg,
    chosen: &SelectionArgs,
    style: ListStyle,
    console: Console,
) -> CommandResult {
    let mut out = BufWriter::new(io::stdout().lock());
    for entry in chosen.selection().in_key_order(&store.read()?.snapshot()) {
        let entry: Entry = entry?;
        let (key, len) = (entry.key(), entry.value_len());
        match (style == ListStyle::Long).then(|| entry.stat()).transpose()? {
            Some(Stat { time, metadata, .. }) if console.json => {
                let (key, metadata) = (json_member("key", key), json_member("metadata", &metadata));
                let time = serde_json::json!(format_time(time));
                writeln!(out, "{{{key},\"bytes\":{len},\"time\":{time},{metadata}}}")
            }
            Some(Stat { time, .. }) => {
                writeln!(
                    out,
                    "{:24} {len:>10} {}",
                    format_time(time).unwrap_or("?".into()),
                    escaped(key)
                )
            }
            None if console.json => {
                writeln!(out, "{{{},\"bytes\":{len}}}", json_member("key", key))
            }
            None if style == ListStyle::Null => out.write_all(&[key, &[0]].concat()),
            None => writeln!(out, "{}", escaped(key)),
        }?;
    }
    out.flush()?;
    Ok(Exit::Success)
}

pub fn grep(grep: Grep, console: Console) -> CommandResult {
    let regex = pipeline::Grep::new(&format!(
        "{}{}",
        if grep.ignore_case { "(?i)" } else { "" },
        grep.regex
    ))?;
    let entries = grep.selection.selection().in_any_order(&grep.store.read()?.snapshot());
    let search = |record| if grep.lines { regex.lines(record) } else { regex.records(record) };
    let matches =
        Matches { out: BufWriter::new(io::stdout()), lines: grep.lines, json: console.json };
    let summary =
        run(Pipeline::new(Source::entries(entries)).transform(search), matches, |_| None, console)?;
    Ok(Exit::success_if(summary.stored > 0 && summary.rejected == 0))
}

struct Matches {
    out: BufWriter<Stdout>,
    lines: bool,
    json: bool,
}

impl Sink for Matches {
    fn write(&mut self, record: Record) -> gzstore::Result<Written> {
        let key = if self.json { json_member("key", &record.key) } else { escaped(&record.key) };
        match record.value.as_bytes().filter(|_| self.lines) {
            None if self.json => writeln!(self.out, "{{{key}}}")?,
            None => writeln!(self.out, "{key}")?,
            Some(lines) => {
                for line in lines.split_inclusive(|&byte| byte == b'\n') {
                    let line = line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1]);
                    match self.json {
                        true => writeln!(self.out, "{{{key},{}}}", json_member("line", line))?,
                        false => writeln!(self.out, "{key}\t{}", printable(line))?,
                    }
                }
            }
        }
        Ok(Written::New)
    }

    fn finish(&mut self) -> gzstore::Result<()> {
        Ok(self.out.flush()?)
    }
}
