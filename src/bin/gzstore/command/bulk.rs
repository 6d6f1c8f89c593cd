//! Commands that load many records.

use std::path::{Path, PathBuf};
use std::{fs, io};

use gzstore::pipeline::{Files, Newest, Pipeline, RollingFiles, Source, Summary};
use gzstore::{CodecFactory, GzStore, Options};

use super::arguments::{Ingest, InputFormat, Roll};
use super::console::{CommandResult, Console, Exit, warn, with_bar};
use super::run::{Advice, conclude, run};

/// What rejections call the input `-`.
const STDIN_NAME: &str = "standard input";

/// The files without the folder `out`. This fails for a bad path or pattern before
/// anything has been created.
fn narrow(files: Files, glob: Option<&str>, out: &Path) -> gzstore::Result<Files> {
    let files = files.exclude(out);
    files.check()?;
    match glob {
        Some(glob) => files.glob(glob),
        None => Ok(files),
    }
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
    let files = match ingest.source == Path::new("-") {
        true => Files::stream(io::stdin(), STDIN_NAME),
        false => Files::new(&ingest.source),
    };
    let files = narrow(files, ingest.glob.as_deref(), &ingest.store.path)?;
    let name = ingest.source.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let is_named = |kinds: &[&str]| name.split('.').skip(1).any(|part| kinds.contains(&part));
    if ingest.key_field.is_none() && ingest.format.is_none() && ingest.source.is_file() {
        if is_named(&["jsonl", "ndjson"]) {
            warn("this stores the whole file as one value; --key-field FIELD stores each line");
        } else if is_named(&["warc"]) {
            warn("this stores the whole file as one value; --format warc stores each page");
        }
    }
    let store = ingest.encoding.options().open(&ingest.store.path)?;
    let source = match (ingest.format, &ingest.key_field) {
        (Some(InputFormat::Warc), _) => Source::warc(files, CodecFactory::new()),
        (None, Some(field)) => Source::json_lines(files, field, CodecFactory::new()),
        (None, None) => Source::files(files),
    }?;
    let source = source.key_prefix(ingest.prefix.unwrap_or_default().into_encoded_bytes());
    let mut pipeline = Pipeline::new(source).scratch_folder(&ingest.store.path);
    if ingest.minify {
        pipeline = pipeline.minify_json();
    }
    if ingest.skip_existing {
        pipeline = pipeline.skip_existing(store.snapshot());
    }
    let advise: Advice = |reason| match reason {
        _ if reason.starts_with("no field") => {
            Some("--key-field must name a field that each record has")
        }
        _ if reason.contains(';') || reason.contains("trailing bytes") => None,
        _ => Some("the others are stored; correct these, and run again"),
    };
    let summary = match ingest.format {
        Some(InputFormat::Warc) => run(pipeline, Newest(&store), |_| None, console),
        None => run(pipeline, &store, advise, console),
    }?;
    store.close()?;
    report(&summary, console)
}

pub fn import(path: &Path, dump: &Path, newest: bool, console: Console) -> CommandResult {
    let source = if dump == Path::new("-") {
        Source::dump_from(io::stdin(), STDIN_NAME)
    } else {
        Source::dump(dump, CodecFactory::new())?
    };
    let store = GzStore::open(path)?;
    let pipeline = Pipeline::new(source).scratch_folder(path);
    let advise: Advice = |_| Some("the others are stored; these need a sound copy of the dump");
    let summary = if newest {
        run(pipeline, Newest(&store), advise, console)
    } else {
        run(pipeline, &store, advise, console)
    }?;
    store.close()?;
    report(&summary, console)
}

pub fn merge(destination: &Path, sources: &[PathBuf], console: Console) -> CommandResult {
    // A mistyped source must show before anything is changed.
    let stats = sources.iter().map(|path| GzStore::open_read_only(path)?.stats());
    let (stats, mut options) = (stats.collect::<Result<Vec<_>, _>>()?, Options::new());
    let before = fs::metadata(destination).map(|folder| folder.permissions());
    if let (Err(gzstore::Error::NotAStore { .. }), Some(first)) =
        (GzStore::open_read_only(destination), stats.first())
    {
        options =
            options.codec(CodecFactory::new().by_name(&first.codec)?).dictionary(first.dictionary);
        options = first.level.into_iter().fold(options, Options::level);
        gzstore::pipeline::create_private_like(destination, sources)?;
    }
    let opened = options.open(destination);
    if let (Err(gzstore::Error::NotAStore { .. }), Ok(permissions)) = (&opened, before) {
        fs::set_permissions(destination, permissions)?;
    }
    let (store, mut counts) = (opened?, [0; 3]);
    for path in sources {
        let source = GzStore::open_read_only(path)?.snapshot();
        let report = with_bar(|progress| store.merge(&source, progress))?;
        counts =
            [counts[0] + report.stored, counts[1] + report.replaced, counts[2] + report.skipped];
    }
    store.close()?;
    let names = ["stored", "replaced", "skipped"].into_iter();
    console.report(&Vec::from_iter(names.zip(counts.map(Into::into))))?;
    Ok(Exit::Success)
}

pub fn roll(roll: Roll, console: Console) -> CommandResult {
    let files = narrow(Files::new(&roll.source), roll.glob.as_deref(), &roll.out)?;
    let sink = RollingFiles::create(&roll.out, roll.records_per_file, roll.codec)?
        .private_like(&roll.source)?;
    let advise: Advice = |_| Some("the others are written; --glob '*.json' leaves out other files");
    let summary = run(Pipeline::new(Source::files(files)?), sink, advise, console)?;
    conclude(&summary, &[("written", summary.stored)], console)
}
