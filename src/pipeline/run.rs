//! The stages of a pipeline, and their threads.

use std::fmt;
use std::sync::Arc;

use super::json;
use super::queue::Queue;
use super::record::{Item, Record, Rejection};
use super::sink::{Sink, Written};
use super::source::Source;
use crate::error::{Error, Result, catch_panic};
use crate::progress::Progress;
use crate::store::Snapshot;
use crate::threads::{cores, spawn};

type Transform<'a> = Box<dyn Fn(Record) -> Result<Vec<Record>> + Sync + 'a>;

/// Moves records from a [`Source`] to a [`Sink`]. The [module](super) has an example.
#[must_use]
pub struct Pipeline<'a> {
    source: Source,
    transform: Option<Transform<'a>>,
    existing: Option<Snapshot>,
    on_rejection: Box<dyn FnMut(Rejection) + 'a>,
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
    /// Left out because the key existed, or because the transform made nothing of them.
    pub skipped: u64,
    /// Left out for a reason that [`Pipeline::on_rejection`] was told.
    pub rejected: u64,
    /// The length of the values written.
    pub bytes: u64,
}

impl<'a> Pipeline<'a> {
    /// A pipeline that passes on the records of `source` as they are.
    pub fn new(source: Source) -> Self {
        Self {
            source,
            transform: None,
            existing: None,
            on_rejection: Box::new(drop),
            threads: cores(),
            progress: Progress::new(),
        }
    }

    /// Turns each record into none, one or many, on several threads. [`Error::Rejected`] turns down
    /// that record only, and any other error ends the run.
    pub fn transform(self, transform: impl Fn(Record) -> Result<Vec<Record>> + Sync + 'a) -> Self {
        Self { transform: Some(Box::new(transform)), ..self }
    }

    /// Skips, before reading their files, the source's records whose keys `existing` has. This
    /// resumes an interrupted run.
    pub fn skip_existing(self, existing: Snapshot) -> Self {
        Self { existing: Some(existing), ..self }
    }

    /// Is told of each rejected input, in order, on the thread that calls [`Self::run`].
    pub fn on_rejection(self, report: impl FnMut(Rejection) + 'a) -> Self {
        Self { on_rejection: Box::new(report), ..self }
    }

    /// How many threads read, and how many transform, from 1 to 256. Default: one for each core.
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
        let Self { source, transform, existing, mut on_rejection, threads, progress } = self;
        let (listed, loaded, transformed) =
            (Arc::new(Queue::default()), Queue::default(), Queue::default());
        // Not joined: after a failure it may be waiting on its input for ever, and it holds nothing
        // else.
        let feeder = listed.clone();
        spawn("gzstore-source", move || feed(source, &feeder))?;
        let read = |item, out: &mut Vec<Item>| out.push(read(item, existing.as_ref()));
        std::thread::scope(|scope| {
            let outcome = catch_panic(|| {
                for _ in 0..threads {
                    scope.spawn(|| work(&listed, &loaded, read));
                    if let Some(transform) = &transform {
                        scope.spawn(|| {
                            work(&loaded, &transformed, |item, out| apply(item, transform, out))
                        });
                    }
                }
                drain(
                    if transform.is_some() { &transformed } else { &loaded },
                    &mut sink,
                    &mut on_rejection,
                    &progress,
                )
            });
            [&*listed, &loaded, &transformed].into_iter().for_each(Queue::abort);
            outcome
        })
    }
}

fn feed(mut source: Source, queue: &Queue) {
    let mut turn = 0;
    while let Some(item) =
        catch_panic(|| Ok(source.0.next())).unwrap_or_else(|panic| Some(Item::Failed(panic)))
    {
        let failed = matches!(item, Item::Failed(_));
        if !queue.push(turn, [item]) {
            return;
        }
        turn += 1;
        if failed {
            break;
        }
    }
    // It may hold a snapshot, whose files should go before the run returns.
    drop(source);
    queue.close(turn);
}

fn work(input: &Queue, output: &Queue, process: impl Fn(Item, &mut Vec<Item>)) {
    loop {
        let (turn, batch) = match input.take() {
            Ok(batch) => batch,
            Err(total) => return total.into_iter().for_each(|total| output.close(total)),
        };
        let mut results = Vec::with_capacity(batch.len());
        batch.into_iter().for_each(|item| process(item, &mut results));
        output.push(turn, results);
    }
}

fn read(item: Item, existing: Option<&Snapshot>) -> Item {
    let (mut record, key_field) = match item {
        Item::Record(record) => (record, None),
        Item::Line(record, key_field) => (record, Some(key_field)),
        settled => return settled,
    };
    let wanted = catch_panic(|| {
        if let (Some(field), Some(line)) = (key_field, record.value.as_bytes()) {
            record.key.extend(json::key_of(line, &field)?);
        }
        if existing.map_or(Ok(false), |existing| existing.contains(&record.key))? {
            return Ok(false);
        }
        record.load().map(|()| true)
    });
    match wanted {
        Ok(true) => Item::Record(record),
        Ok(false) => Item::Skipped,
        Err(error) => Item::from_error(record.describe(), error),
    }
}

fn apply(item: Item, transform: &Transform<'_>, out: &mut Vec<Item>) {
    let Item::Record(record) = item else { return out.push(item) };
    let origin = record.describe();
    match catch_panic(|| transform(record)) {
        Ok(records) if records.is_empty() => out.push(Item::Skipped),
        Ok(records) => out.extend(
            records
                .into_iter()
                .map(|record| Item::Record(Record { origin: origin.clone(), ..record })),
        ),
        Err(error) => out.push(Item::from_error(origin, error)),
    }
}

fn drain(
    queue: &Queue,
    sink: &mut impl Sink,
    on_rejection: &mut dyn FnMut(Rejection),
    progress: &Progress,
) -> Result<Summary> {
    let mut summary = Summary::default();
    for item in std::iter::from_fn(|| queue.take().ok()).flat_map(|(_, batch)| batch) {
        let rejection = match item {
            Item::Record(record) | Item::Line(record, _) => {
                let (origin, len) = (record.describe(), record.value.size_hint());
                progress.advance(len)?;
                match sink.write(record) {
                    Ok(written) => {
                        *if written == Written::New {
                            &mut summary.stored
                        } else {
                            &mut summary.replaced
                        } += 1;
                        summary.bytes += len;
                        continue;
                    }
                    Err(Error::Rejected(reason)) => origin.reject(reason),
                    Err(error) => return Err(error),
                }
            }
            Item::Skipped => {
                summary.skipped += 1;
                continue;
            }
            Item::Rejected(rejection) => rejection,
            Item::Failed(error) => return Err(error),
        };
        summary.rejected += 1;
        on_rejection(rejection);
    }
    sink.finish().map(|()| summary)
}

impl fmt::Debug for Pipeline<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Pipeline").field("threads", &self.threads).finish_non_exhaustive()
    }
}
