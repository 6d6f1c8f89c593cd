//! The stages between a pipeline's source and its sink.

use super::feed::Feed;
use super::item::Item;
use super::json;
use super::json_key::key_of;
use super::output::OutputFormat;
use super::record::{Content, Record};
use super::resume::Resume;
use super::source::{Keys, Producer};
use crate::error::{Error, Result, catch_panic};
use crate::threads::{InOrder, Pool};

pub(super) type Transform<'a> = Box<dyn Fn(Record) -> Result<Vec<Record>> + Sync + 'a>;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Values {
    Unchanged,
    Minified,
}

pub(super) struct Stages<'a> {
    pub values: Values,
    #[cfg(feature = "warc")]
    pub scratch: super::scratch::Scratch,
    pub resume: Option<Resume>,
    pub transform: Option<Transform<'a>>,
    /// That of the sink.
    pub format: Option<OutputFormat>,
}

impl Stages<'_> {
    /// Hands what becomes of each item to `deliver`, in order and on this thread.
    pub fn run(
        &self,
        source: Producer,
        threads: usize,
        mut deliver: impl FnMut(Item) -> Result<()>,
    ) -> Result<()> {
        // A record is large enough for moves to show, so each stage works in place.
        let process = |mut items: Vec<Item>| {
            items.iter_mut().for_each(|item| self.read(item));
            let mut items = self.transform(items);
            items.iter_mut().for_each(|item| self.prepare(item));
            items
        };
        let mut deliver_all = |items: Vec<Item>| {
            catch_panic(|| {
                items.into_iter().try_for_each(|item| match (item, &self.resume) {
                    (Item::Existing(record, hash), Some(resume)) => {
                        self.settle(record, hash, resume).into_iter().try_for_each(&mut deliver)
                    }
                    (item, _) => deliver(item),
                })
            })
        };
        let feed = match Feed::start(source) {
            Ok(feed) => feed,
            Err(source) => return source.run(&mut |item| deliver_all(process(vec![item]))),
        };
        Pool::scoped(threads, |pool| {
            let mut running = InOrder::new();
            loop {
                // Waiting for the source must not hold back what is under way.
                let next =
                    if running.len() == 0 { feed.wait_for_batch() } else { feed.ready_batch() };
                if let Some((batch, bytes)) = next {
                    running.push(pool, move || Ok((process(batch), bytes)));
                    continue;
                }
                let Some((items, bytes)) = running.next().transpose()? else { return Ok(()) };
                deliver_all(items)?;
                feed.release(bytes);
            }
        })
    }

    fn read(&self, item: &mut Item) {
        #[cfg(feature = "warc")]
        if let Item::Capture(record, capture) = item {
            *item = match catch_panic(|| capture.decode(record, &self.scratch)) {
                Ok(()) => Item::Record(record.take()),
                Err(error) => failed(record, error),
            };
        }
        if let Item::Line(record, field) = item {
            *item = match catch_panic(|| read_key(record, field)) {
                Ok(()) => Item::Record(record.take()),
                Err(error) => Item::from_error(record.origin.clone(), error),
            };
        }
        let Item::Record(record) = item else { return };
        match catch_panic(|| self.read_record(record)) {
            Ok(None) => {}
            Ok(Some(other)) => *item = other,
            Err(error) => *item = failed(record, error),
        }
    }

    /// Loads the record, and returns what takes its place if its key existed.
    fn read_record(&self, record: &mut Record) -> Result<Option<Item>> {
        let resume = match &self.resume {
            Some(resume) if resume.existed(&record.key)? => resume,
            _ => return self.load(record).map(|()| None),
        };
        if resume.keys == Keys::Unique {
            return Ok(Some(Item::Skipped));
        }
        self.load(record)?;
        // The stored value came out of the transform, so it cannot be compared with this one.
        let hash = if self.transform.is_some() { None } else { Some(resume.hash(&record.value)?) };
        Ok(Some(Item::Existing(record.take(), hash)))
    }

    fn load(&self, record: &mut Record) -> Result<()> {
        record.load()?;
        if self.values == Values::Minified { record.value.minify_once() } else { Ok(()) }
    }

    /// Decides on a record whose key existed. This must see the items in the source's order.
    fn settle(&self, record: Record, hash: Option<u64>, resume: &Resume) -> Vec<Item> {
        match resume.comes_after_stored_value(&record.key, hash) {
            Ok(true) => self.transform(vec![Item::Record(record)]),
            Ok(false) => vec![Item::Skipped],
            Err(error) => vec![failed(&record, error)],
        }
    }

    fn prepare(&self, item: &mut Item) {
        if let (Some(format), Item::Record(record)) = (&self.format, &mut *item)
            && let Err(error) = catch_panic(|| format.prepare(record))
        {
            *item = failed(record, error);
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
            let keep_origin = |record| Item::Record(Record { origin: origin.clone(), ..record });
            match catch_panic(|| transform(record)) {
                Ok(records) if records.is_empty() => out.push(Item::Skipped),
                Ok(records) => out.extend(records.into_iter().map(keep_origin)),
                Err(error) => out.push(Item::from_error(origin, error)),
            }
        }
        out
    }
}

fn read_key(record: &mut Record, field: &str) -> Result<()> {
    if let Content::Bytes(line) = &mut record.value.content {
        record.key.extend(key_of(line, field)?);
        json::put_on_one_line(line);
    }
    Ok(())
}

fn failed(record: &Record, error: Error) -> Item {
    Item::from_error(record.describe(), error)
}
