//! The stages between a pipeline's source and its sink, and their threads.

use std::sync::{Arc, mpsc};
use std::thread::{self, Scope};

use super::json;
use super::queue::Queue;
use super::record::{Content, Item, Record};
use super::resume::Resume;
use super::source::{Items, Keys};
use crate::error::{Result, catch_panic};
use crate::threads::spawn;

pub(super) type Transform<'a> = Box<dyn Fn(Record) -> Result<Vec<Record>> + Sync + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    Unchanged,
    Minified,
}

pub(super) struct Stages<'a> {
    pub values: Values,
    pub resume: Option<Resume>,
    pub transform: Option<Transform<'a>>,
}

#[derive(Default)]
struct Queues {
    listed: Arc<Queue>,
    loaded: Queue,
    transformed: Queue,
}

impl Stages<'_> {
    /// Hands what becomes of each item to `deliver`, in order and on this thread.
    pub fn run(
        &self,
        items: Items,
        threads: usize,
        mut deliver: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        let queues = Queues::default();
        thread::scope(|scope| {
            let outcome = catch_panic(|| {
                let Some(feeder) = self.start_threads(scope, &queues, threads) else {
                    return self.run_alone(items, deliver);
                };
                // The feeder waits for this, so it cannot have gone.
                let _ = feeder.send(items);
                let last =
                    if self.transform.is_some() { &queues.transformed } else { &queues.loaded };
                while let Ok(mut batch) = last.take() {
                    batch.items.drain(..).try_for_each(&mut deliver)?;
                }
                Ok(())
            });
            [&*queues.listed, &queues.loaded, &queues.transformed]
                .into_iter()
                .for_each(Queue::abort);
            outcome
        })
    }

    /// Returns the way to hand the source to its thread, or `None` if some stage got no thread.
    fn start_threads<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        queues: &'scope Queues,
        threads: usize,
    ) -> Option<mpsc::Sender<Items>> {
        let (feeder, source) = mpsc::channel();
        let listed = queues.listed.clone();
        // Not joined: after a failure it may be waiting on its input for ever, and it holds nothing
        // else.
        spawn("gzstore-source", move || {
            if let Ok(items) = source.recv() {
                feed(items, &listed);
            }
        })
        .ok()?;
        let start_workers = || {
            let read = || {
                work(&queues.listed, &queues.loaded, |turn, items| {
                    let items = Vec::from_iter(items.into_iter().map(|item| self.read(item)));
                    if self.resume.is_some() && queues.loaded.await_turn(turn) {
                        return items.into_iter().map(|item| self.settle(item)).collect();
                    }
                    items
                })
            };
            let transform =
                || work(&queues.loaded, &queues.transformed, |_, items| self.transform(items));
            thread::Builder::new().spawn_scoped(scope, read).ok()?;
            if self.transform.is_some() {
                thread::Builder::new().spawn_scoped(scope, transform).ok()?;
            }
            Some(())
        };
        start_workers()?;
        for _ in 1..threads {
            if start_workers().is_none() {
                break;
            }
        }
        Some(feeder)
    }

    fn run_alone(&self, items: Items, mut deliver: impl FnMut(Item) -> Result<()>) -> Result<()> {
        for item in items {
            let item = self.settle(self.read(item));
            self.transform(vec![item]).into_iter().try_for_each(&mut deliver)?;
        }
        Ok(())
    }

    fn read(&self, item: Item) -> Item {
        let (record, key_field) = match item {
            Item::Record(record) => (record, None),
            Item::Line(record, key_field) => (record, Some(key_field)),
            settled => return settled,
        };
        let origin = record.describe();
        catch_panic(|| self.read_record(record, key_field.as_deref()))
            .unwrap_or_else(|error| Item::from_error(origin, error))
    }

    fn read_record(&self, mut record: Record, key_field: Option<&str>) -> Result<Item> {
        if let (Some(field), Content::Bytes(line)) = (key_field, &mut record.value.content) {
            record.key.extend(json::key_of(line, field)?);
            json::blank_carriage_returns(line);
        }
        let resume = match &self.resume {
            Some(resume) if resume.existed(&record.key)? => resume,
            _ => return self.load(record).map(Item::Record),
        };
        if resume.keys == Keys::Unique {
            return Ok(Item::Skipped);
        }
        let record = self.load(record)?;
        // The stored value came out of the transform, so it cannot be compared with this one.
        let hash = if self.transform.is_some() { None } else { Some(resume.hash(&record.value)?) };
        Ok(Item::Existing(record, hash))
    }

    fn load(&self, mut record: Record) -> Result<Record> {
        record.load()?;
        if self.values == Values::Minified { record.minify_json() } else { Ok(record) }
    }

    /// Decides on a record whose key existed. This must see the items in the source's order.
    fn settle(&self, item: Item) -> Item {
        match (item, &self.resume) {
            (Item::Existing(record, hash), Some(resume)) => {
                match catch_panic(|| resume.comes_after_stored_value(&record.key, hash)) {
                    Ok(true) => Item::Record(record),
                    Ok(false) => Item::Skipped,
                    Err(error) => Item::from_error(record.describe(), error),
                }
            }
            (item, _) => item,
        }
    }

    fn transform(&self, items: Vec<Item>) -> Vec<Item> {
        let Some(transform) = &self.transform else { return items };
        let mut out = Vec::with_capacity(items.len());
        for item in items {
            let Item::Record(record) = item else {
                out.push(item);
                continue;
            };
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
        out
    }
}

fn feed(mut items: Items, queue: &Queue) {
    let mut turn = 0;
    while let Some(item) =
        catch_panic(|| Ok(items.next())).unwrap_or_else(|panic| Some(Item::Failed(panic)))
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
    drop(items);
    queue.close(turn);
}

fn work(input: &Queue, output: &Queue, process: impl Fn(u64, Vec<Item>) -> Vec<Item>) {
    loop {
        match input.take() {
            Ok(mut batch) => {
                output.push(batch.turn, process(batch.turn, std::mem::take(&mut batch.items)));
            }
            Err(Some(total)) => return output.close(total),
            Err(None) => return,
        }
    }
}
