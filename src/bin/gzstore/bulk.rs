//! Commands that run a pipeline.

use std::io;
use std::path::Path;

use globset::Glob;
use gzstore::pipeline::{Files, Pipeline, Record, RollingFiles, Sink, Source, Summary, Written};
use gzstore::{CodecFactory, GzStore};

use crate::arguments::{Export, Format, Ingest, Roll};
use crate::console::{Console, Outcome, Status, about, member, warn, with_bar};
use crate::dump::Dump;
use crate::tree::Tree;

/// The files at `source`. This fails for a bad path or pattern before anything has been created.
fn files(source: &Path, glob: Option<&str>) -> Outcome<Files> {
    source.metadata().map_err(about("read", source))?;
    let Some(glob) = glob else { return Ok(Files::new(source)) };
    // The matcher's own option folds only ASCII.
    let fold = |text: &str| String::from_iter(text.chars().flat_map(char::to_lowercase));
    let matcher = Glob::new(&fold(glob.trim_start_matches("./")))?.compile_matcher();
    Ok(Files::new(source).filter(move |path| matcher.is_match(fold(&path.to_string_lossy()))))
}

fn minify(record: Record) -> gzstore::Result<Vec<Record>> {
    Ok(vec![record.minify_json()?])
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
pub fn report(summary: &Summary, console: Console) -> Outcome {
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
    let files = (!from_stdin).then(|| files(&ingest.source, ingest.glob.as_deref())).transpose()?;
    let store = ingest.encoding.options().open(&ingest.store)?;
    let source = match (files.map(|files| files.exclude(&ingest.store)), &ingest.key_field) {
        (Some(files), Some(field)) => Source::json_lines(files, field, CodecFactory::new())?,
        (Some(files), None) => Source::files(files)?,
        (None, field) => Source::json_lines_from(
            io::stdin(),
            "standard input",
            field.as_deref().unwrap_or_default(),
        ),
    };
    let mut pipeline =
        Pipeline::new(source.key_prefix(ingest.prefix.unwrap_or_default().into_encoded_bytes()));
    if ingest.minify {
        pipeline = pipeline.transform(minify);
    }
    if ingest.skip_existing {
        pipeline = pipeline.skip_existing(store.snapshot());
    }
    let summary = run(pipeline, &store)?;
    store.close()?;
    report(&summary, console)
}

pub fn roll(roll: Roll, console: Console) -> Outcome {
    let files = files(&roll.source, roll.glob.as_deref())?;
    let sink = RollingFiles::create(&roll.out, roll.records_per_file, roll.codec)?;
    let summary =
        run(Pipeline::new(Source::files(files.exclude(&roll.out))?).transform(minify), sink)?;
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
        )
    };
    let mut summary = match export.format {
        Format::Json if export.with_key => run(pipeline.transform(minify), WithKey(rolling()?)),
        Format::Json => run(pipeline.transform(minify), rolling()?),
        Format::Dump => run(pipeline, Dump(rolling()?)),
        Format::Files => run(pipeline, Tree::create(&export.out)?),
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
