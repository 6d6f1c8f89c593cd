//! Commands that run a pipeline.

use std::io;
use std::path::Path;

use gzstore::pipeline::{Dump, FileTree, Files, Pipeline, RollingFiles, Sink, Source, Summary};
use gzstore::{CodecFactory, GzStore};

use crate::arguments::{Export, Format, Ingest, Roll};
use crate::console::{CommandResult, Console, Exit, warn, with_bar};

const DEFAULT_RECORDS_PER_FILE: u64 = 100_000;
/// What rejections call the input `-`.
const STDIN_NAME: &str = "standard input";

/// The files at `source`, without the folder `out`. This fails for a bad path or pattern before
/// anything has been created.
fn files(source: &Path, glob: Option<&str>, out: &Path) -> gzstore::Result<Files> {
    let files = Files::new(source).exclude(out);
    files.check()?;
    match glob {
        Some(glob) => files.glob(glob),
        None => Ok(files),
    }
}

fn run(pipeline: Pipeline<'_>, sink: impl Sink) -> gzstore::Result<Summary> {
    with_bar(|progress| pipeline.progress(progress).on_rejection(warn).run(sink))
}

fn conclude(summary: &Summary, counts: &[(&str, u64)], console: Console) -> CommandResult {
    if *summary == Summary::default() {
        warn("nothing matched, or there were no records");
    }
    let shared = [("rejected", summary.rejected), ("bytes", summary.bytes)];
    console.report(&Vec::from_iter(
        counts.iter().chain(&shared).map(|&(name, count)| (name, count.into())),
    ))?;
    Ok(Exit::success_if(summary.rejected == 0))
}

/// Reports on records that went into a store.
fn report(summary: &Summary, console: Console) -> CommandResult {
    conclude(
        summary,
        &[("stored", summary.stored), ("replaced", summary.replaced), ("skipped", summary.skipped)],
        console,
    )
}

pub fn ingest(ingest: Ingest, console: Console) -> CommandResult {
    let from_stdin = ingest.source == Path::new("-");
    if from_stdin && ingest.key_field.is_none() {
        return Err("standard input needs --key-field; `gzstore put` stores it as one value".into());
    }
    let (glob, out) = (ingest.glob.as_deref(), &ingest.store);
    let files = (!from_stdin).then(|| files(&ingest.source, glob, out)).transpose()?;
    let store = ingest.encoding.options().open(&ingest.store)?;
    let source = match (files, &ingest.key_field) {
        (Some(files), Some(field)) => Source::json_lines(files, field, CodecFactory::new())?,
        (Some(files), None) => Source::files(files)?,
        (None, field) => {
            Source::json_lines_from(io::stdin(), STDIN_NAME, field.as_deref().unwrap_or_default())
        }
    };
    let source = source.key_prefix(ingest.prefix.unwrap_or_default().into_encoded_bytes());
    let mut pipeline = Pipeline::new(source).scratch_folder(&ingest.store);
    if ingest.minify {
        pipeline = pipeline.minify_json();
    }
    if ingest.skip_existing {
        pipeline = pipeline.skip_existing(store.snapshot());
    }
    let summary = run(pipeline, &store)?;
    store.close()?;
    report(&summary, console)
}

pub fn import(path: &Path, dump: &Path, console: Console) -> CommandResult {
    let source = if dump == Path::new("-") {
        Source::dump_from(io::stdin(), STDIN_NAME)
    } else {
        Source::dump(dump, CodecFactory::new())?
    };
    let store = GzStore::open(path)?;
    let summary = run(Pipeline::new(source).scratch_folder(path), &store)?;
    store.close()?;
    report(&summary, console)
}

pub fn roll(roll: Roll, console: Console) -> CommandResult {
    let files = files(&roll.source, roll.glob.as_deref(), &roll.out)?;
    let sink = RollingFiles::create(&roll.out, roll.records_per_file, roll.codec)?
        .private_like(&roll.source)?;
    let summary = run(Pipeline::new(Source::files(files)?).minify_json(), sink)?;
    conclude(&summary, &[("written", summary.stored)], console)
}

pub fn export(export: Export, console: Console) -> CommandResult {
    if export.with_key && export.format != Format::Json {
        return Err("--with-key is for --format json; the other formats always keep the key".into());
    }
    if export.format == Format::Files
        && (export.codec.is_some() || export.records_per_file.is_some())
    {
        return Err("--codec and --records-per-file are for --format json and dump".into());
    }
    let store = GzStore::open_read_only(&export.store)?.snapshot();
    let pipeline = Pipeline::new(match &export.prefix {
        Some(prefix) => Source::entries(store.prefix(prefix.as_encoded_bytes())),
        None => Source::entries(store.scan()),
    });
    let records_per_file = export.records_per_file.unwrap_or(DEFAULT_RECORDS_PER_FILE);
    let rolling = || {
        RollingFiles::create(&export.out, records_per_file, export.codec)?
            .private_like(&export.store)
    };
    let mut summary = match export.format {
        Format::Json if export.with_key => run(pipeline.minify_json(), rolling()?.with_keys()),
        Format::Json => run(pipeline.minify_json(), rolling()?),
        Format::Dump => run(pipeline, Dump::new(rolling()?)),
        Format::Files => run(pipeline, FileTree::create(&export.out)?.private_like(&export.store)?),
    }?;
    if export.prefix.is_none() && summary.count_damaged_records(&store) > 0 {
        warn("some records lie in damaged ranges; `gzstore verify` names them");
    }
    conclude(&summary, &[("written", summary.stored)], console)
}
