//! The stages between a pipeline's source and its sink.

use super::feed::Feed;
use super::item::Item;
use super::json;
use super::json_key::key_of;
use super::output::OutputFormat;
use super::record::{Content, Record};
use super::reject::Origin;
use super::resume::Resume;
use super::source::{Keys, Producer};
use crate::error::{Result, catch_panic};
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
        let process = |items: Vec<Item>| {
            self.prepare(self.transform(items.into_iter().map(|item| self.read(item))))
        };
        let mut deliver_all = |items: Vec<Item>| {
            catch_panic(|| {
                items.into_iter().flat_map(|item| self.settle(item)).try_for_each(&mut deliver)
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

    fn read(&self, item: Item) -> Item {
        let (record, key_field) = match item {
            Item::Record(record) => (record, None),
            Item::Line(record, key_field) => (record, Some(key_field)),
            #[cfg(feature = "warc")]
            Item::Capture(record, capture) => {
                let origin = record.describe();
                let decode = || self.read_record(capture.decode(record, &self.scratch)?, None);
                return catch_panic(decode).unwrap_or_else(|error| Item::from_error(origin, error));
            }
            settled => return settled,
        };
        let origin = if key_field.is_some() { record.origin.clone() } else { record.describe() };
        catch_panic(|| self.read_record(record, key_field.as_deref()))
            .unwrap_or_else(|error| Item::from_error(origin, error))
    }

    fn read_record(&self, mut record: Record, key_field: Option<&str>) -> Result<Item> {
        if let (Some(field), Content::Bytes(line)) = (key_field, &mut record.value.content) {
            record.key.extend(key_of(line, field)?);
            json::put_on_one_line(line);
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
    fn settle(&self, item: Item) -> impl Iterator<Item = Item> {
        let (single, several) = match (item, &self.resume) {
            (Item::Existing(record, hash), Some(resume)) => {
                match resume.comes_after_stored_value(&record.key, hash) {
                    Ok(true) => (None, self.transform([Item::Record(record)].into_iter())),
                    Ok(false) => (Some(Item::Skipped), Vec::new()),
                    Err(error) => (Some(Item::from_error(record.describe(), error)), Vec::new()),
                }
            }
            (item, _) => (Some(item), Vec::new()),
        };
        single.into_iter().chain(several)
    }

    fn prepare(&self, items: Vec<Item>) -> Vec<Item> {
        let Some(format) = &self.format else { return items };
        replace_records(items.into_iter(), |record, origin, out| {
            let (record, caution) = format.prepare(record)?;
            out.extend(caution.map(|reason| Item::Caution(origin.clone().reject(reason.into()))));
            out.push(Item::Record(record));
            Ok(())
        })
    }

    fn transform(&self, items: impl ExactSizeIterator<Item = Item>) -> Vec<Item> {
        let Some(transform) = &self.transform else { return items.collect() };
        replace_records(items, |record, origin, out| {
            let records = transform(record)?;
            out.extend(records.is_empty().then_some(Item::Skipped));
            let keep_origin = |record| Item::Record(Record { origin: origin.clone(), ..record });
            out.extend(records.into_iter().map(keep_origin));
            Ok(())
        })
    }
}

/// The items, with each record replaced by what `replace` adds, or by its failure.
fn replace_records(
    items: impl ExactSizeIterator<Item = Item>,
    replace: impl Fn(Record, &Origin, &mut Vec<Item>) -> Result<()>,
) -> Vec<Item> {
    let mut out = Vec::with_capacity(items.len());
    for item in items {
        let Item::Record(record) = item else {
            out.push(item);
            continue;
        };
        let origin = record.describe();
        if let Err(error) = catch_panic(|| replace(record, &origin, &mut out)) {
            out.push(Item::from_error(origin, error));
        }
    }
    out
}
