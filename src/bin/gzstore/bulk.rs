//! Commands that run a pipeline.

use std::io;
use std::path::Path;

use gzstore::pipeline::{
    Dump, FileTree, Files, Pipeline, Record, RollingFiles, Sink, Source, Summary, Written,
};
use gzstore::{CodecFactory, GzStore};

use crate::arguments::{Export, Format, Ingest, Roll};
use crate::console::{Console, Outcome, Status, member, warn, with_bar};

/// The files at `source`, without the folder `out`. This fails for a bad path or pattern before
/// anything has been created.
fn files(source: &Path, glob: Option<&str>, out: &Path) -> gzstore::Result<Files> {
    let files = || Files::new(source).exclude(out);
    // Making a source checks its folder. The one that is read has to wait until `out` exists.
    drop(Source::files(files())?);
    match glob {
        Some(glob) => files().glob(glob),
        None => Ok(files()),
    }
}

fn run(pipeline: Pipeline<'_>, sink: impl Sink) -> gzstore::Result<Summary> {
    with_bar(|progress| pipeline.progress(progress).on_rejection(warn).run(sink))
}

fn conclude(summary: &Summary, counts: &[(&str, u64)], console: Console) -> Outcome {
    if *summary == Summary::default() {
        warn("nothing matched, or there were no records");
    }
    let shared = [("rejected", summary.rejected), ("bytes", summary.bytes)];
    console.report(&Vec::from_iter(
        counts.iter().chain(&shared).map(|&(name, count)| (name, count.into())),
    ))?;
    Ok(Status::success_if(summary.rejected == 0))
}

/// Reports on records that went into a store.
fn report(summary: &Summary, console: Console) -> Outcome {
    conclude(
        summary,
        &[("stored", summary.stored), ("replaced", summary.replaced), ("skipped", summary.skipped)],
        console,
    )
}

pub fn ingest(ingest: Ingest, console: Console) -> Outcome {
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
        (None, field) => Source::json_lines_from(
            io::stdin(),
            "standard input",
            field.as_deref().unwrap_or_default(),
        ),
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

pub fn import(path: &Path, dump: &Path, console: Console) -> Outcome {
    let source = if dump == Path::new("-") {
        Source::dump_from(io::stdin(), "standard input")
    } else {
        Source::dump(dump, CodecFactory::new())?
    };
    let store = GzStore::open(path)?;
    let summary = run(Pipeline::new(source).scratch_folder(path), &store)?;
    store.close()?;
    report(&summary, console)
}

pub fn roll(roll: Roll, console: Console) -> Outcome {
    let files = files(&roll.source, roll.glob.as_deref(), &roll.out)?;
    let sink = RollingFiles::create(&roll.out, roll.records_per_file, roll.codec)?
        .private_like(&roll.source)?;
    let summary = run(Pipeline::new(Source::files(files)?).minify_json(), sink)?;
    conclude(&summary, &[("written", summary.stored)], console)
}

pub fn export(export: Export, console: Console) -> Outcome {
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
    let rolling = || {
        RollingFiles::create(
            &export.out,
            export.records_per_file.unwrap_or(100_000),
            export.codec.clone(),
        )?
        .private_like(&export.store)
    };
    let mut summary = match export.format {
        Format::Json if export.with_key => run(pipeline.minify_json(), WithKey(rolling()?)),
        Format::Json => run(pipeline.minify_json(), rolling()?),
        Format::Dump => run(pipeline, Dump::new(rolling()?)),
        Format::Files => run(pipeline, FileTree::create(&export.out)?.private_like(&export.store)?),
    }?;
    // A scan cannot name the records in a range that it could not read, but the index can count
    // them.
    if summary.rejected > 0 && export.prefix.is_none() {
        let left_out = (store.iter().count() as u64).saturating_sub(summary.stored);
        if left_out > summary.rejected {
            warn("some records lie in damaged ranges; `gzstore verify` names them");
            summary.rejected = left_out;
        }
    }
    conclude(&summary, &[("written", summary.stored)], console)
}

/// Wraps each minified value with its key.
struct WithKey(RollingFiles);

impl Sink for WithKey {
    fn write(&mut self, record: Record) -> gzstore::Result<Written> {
        let mut value = record.value.reader()?;
        self.0.write_with(|out| {
            write!(out, "{{{},\"value\":", member("key", &record.key))?;
            io::copy(&mut value, out)?;
            out.write_all(b"}\n")
        })
    }

    fn finish(&mut self) -> gzstore::Result<()> {
        self.0.finish()
    }
}
