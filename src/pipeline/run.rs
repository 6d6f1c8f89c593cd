//! A pipeline's settings, and the stage that writes to its sink.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use super::item::Item;
use super::record::Record;
use super::reject::Rejection;
use super::resume::Resume;
use super::scratch::Scratch;
use super::sink::{Sink, UNMATCHED_REVISITS, Written};
use super::source::Source;
use super::stages::{Stages, Transform, Values};
use crate::error::{Error, Result, catch_panic};
use crate::progress::Progress;
use crate::store::Snapshot;
use crate::threads::cores;

/// Moves records from a [`Source`] to a [`Sink`]. The [module](super) has an example.
#[must_use]
pub struct Pipeline<'a> {
    source: Source,
    transform: Option<Transform<'a>>,
    values: Values,
    existing: Option<Snapshot>,
    scratch_folder: PathBuf,
    on_rejection: Box<dyn FnMut(Rejection) + 'a>,
    on_caution: Box<dyn FnMut(Rejection) + 'a>,
    threads: usize,
    progress: Progress,
}

/// What became of a pipeline's records.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Summary {
    /// Written under a new key, or to a sink that has no keys.
    pub stored: u64,
    /// Written in place of an earlier value.
    pub replaced: u64,
    /// Left out because the key existed or had a newer value, or because the transform made nothing of them.
    pub skipped: u64,
    /// Left out for a reason that [`Pipeline::on_rejection`] was told.
    pub rejected: u64,
    /// The length of the values written.
    pub bytes: u64,
    /// Given a later time by a WARC revisit.
    pub refreshed: u64,
    /// The inputs that were not to be stored, by kind, such as `"hidden files"` or `"request records"`.
    pub left_out: BTreeMap<&'static str, u64>,
}

impl Summary {
    fn count(&mut self, written: Written, len: u64) {
        match written {
            Written::New => (self.stored, self.bytes) = (self.stored + 1, self.bytes + len),
            Written::Replaced => {
                (self.replaced, self.bytes) = (self.replaced + 1, self.bytes + len)
            }
            Written::Skipped => self.skipped += 1,
            Written::Refreshed => self.refreshed += 1,
            Written::Unmatched | Written::Superseded => self.leave_out(UNMATCHED_REVISITS),
        }
    }

    fn leave_out(&mut self, kind: &'static str) {
        *self.left_out.entry(kind).or_default() += 1;
    }
}

impl<'a> Pipeline<'a> {
    /// A pipeline that passes on the records of `source` as they are.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            transform: None,
            values: Values::Unchanged,
            existing: None,
            scratch_folder: std::env::temp_dir(),
            on_rejection: Box::new(drop),
            on_caution: Box::new(drop),
            threads: cores(),
            progress: Progress::new(),
        }
    }

    /// Turns each record into none, one or many, on several threads. [`Error::Rejected`] turns down
    /// that record only, and any other error ends the run.
    pub fn transform(self, transform: impl Fn(Record) -> Result<Vec<Record>> + Sync + 'a) -> Self {
        Self { transform: Some(Box::new(transform)), ..self }
    }

    /// Applies [`Record::minify_json`] to each record as it is read, before any transform.
    pub fn minify_json(self) -> Self {
        Self { values: Values::Minified, ..self }
    }

    /// Skips, before reading their files, the source's records whose keys `existing` has. This
    /// resumes an interrupted run.
    ///
    /// The last record with a key still wins: once the source has given the value that `existing`
    /// has, later records with that key are written. A [transform](Self::transform) is not run on
    /// what is skipped, so with one, a key's first record is taken to be the source of that value.
    pub fn skip_existing(self, existing: Snapshot) -> Self {
        Self { existing: Some(existing), ..self }
    }

    /// Where to keep what does not fit in memory, in files that have no name and outlive no run.
    /// Default: the system's folder for temporary files.
    ///
    /// That is a long compressed member from a pipe until it has passed its checksum, a long value
    /// from a dump, an archive or WARC, and about 50 bytes for each key that [`Self::skip_existing`] meets.
    pub fn scratch_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { scratch_folder: folder.into(), ..self }
    }

    /// Is told of each rejected input, in order, on the thread that calls [`Self::run`].
    pub fn on_rejection(self, report: impl FnMut(Rejection) + 'a) -> Self {
        Self { on_rejection: Box::new(report), ..self }
    }

    /// Is told likewise of each record that is written as JSON Lines, but that the JSON readers of Spark
    /// or DuckDB refuse or misread, such as an array or one of over 16 MiB.
    pub fn on_caution(self, report: impl FnMut(Rejection) + 'a) -> Self {
        Self { on_caution: Box::new(report), ..self }
    }

    /// How many threads read and transform, from 1 to 256. Default: one for each core.
    ///
    /// Where the system refuses a thread, the run goes on with fewer, or with none but the caller's.
    pub fn threads(self, count: usize) -> Self {
        Self { threads: count.clamp(1, 256), ..self }
    }

    /// Shows the bytes written, and lets the run be cancelled.
    pub fn progress(self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    /// Runs to the end of the source. The sink is written on this thread.
    ///
    /// # Errors
    /// The first error, in the source's order, that is not a rejection. A panic in any stage is
    /// [`Error::Panic`]. All records before it have reached the sink.
    pub fn run(self, mut sink: impl Sink) -> Result<Summary> {
        let Self {
            source,
            transform,
            values,
            existing,
            scratch_folder,
            mut on_rejection,
            mut on_caution,
            threads,
            progress,
        } = self;
        let scratch = Scratch::new(scratch_folder);
        let resume = existing.map(|existing| Resume::new(existing, source.keys, &scratch));
        let mut summary = Summary::default();
        let stages = Stages {
            values,
            #[cfg(feature = "warc")]
            scratch: scratch.clone(),
            resume,
            transform,
            format: sink.output_format().map(|format| format.0),
        };
        stages.run(source.into_producer(scratch), threads, |item| {
            if let Item::Record(record @ Record { caution: Some(reason), .. }) = &item {
                on_caution(record.describe().reject(reason.to_string()));
            }
            if let Some(rejection) = deliver(item, &mut sink, &mut summary, &progress)? {
                summary.rejected += 1;
                on_rejection(rejection);
            }
            Ok(())
        })?;
        catch_panic(|| sink.finish()).map(|()| summary)
    }
}

/// Writes and counts one item, or returns why it is left out.
fn deliver(
    item: Item,
    sink: &mut impl Sink,
    summary: &mut Summary,
    progress: &Progress,
) -> Result<Option<Rejection>> {
    // A run that stores nothing can be cancelled too.
    progress.advance(0)?;
    match item {
        Item::Record(record) | Item::Line(record, _) => {
            let rendered_len = record.rendered.as_ref().map(|rendered| rendered.value_len);
            let (origin, len) =
                (record.describe(), rendered_len.unwrap_or(record.value.size_hint()));
            progress.advance(len)?;
            match sink.write(record) {
                Err(Error::Rejected(reason)) => return Ok(Some(origin.reject(reason))),
                written => summary.count(written?, len),
            }
        }
        #[cfg(feature = "warc")]
        Item::Revisit(revisit) => {
            let (revisit, retry) = *revisit;
            let origin = super::reject::Origin::Named(revisit.key.clone());
            match sink.revisit(revisit) {
                Err(error @ (Error::Rejected(_) | Error::TooLarge { .. })) => {
                    return Ok(Some(origin.reject(error.to_string())));
                }
                Ok(Written::Superseded) => retry.send(),
                written => summary.count(written?, 0),
            }
        }
        #[cfg(feature = "warc")]
        Item::Capture(..) => summary.skipped += 1,
        Item::Existing(..) | Item::Skipped => summary.skipped += 1,
        Item::LeftOut(kind) => summary.leave_out(kind),
        Item::Rejected(rejection) => return Ok(Some(rejection)),
        Item::Failed(error) => return Err(error),
    }
    Ok(None)
}

impl fmt::Debug for Pipeline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("threads", &self.threads).finish_non_exhaustive()
    }
}
