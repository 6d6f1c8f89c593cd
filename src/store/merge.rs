//! Takes in another store's newest records, mostly as whole blocks.

use std::cmp::Ordering;
use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::read::{Entry, Stat, StoredFile, View};
use super::write::Writer;
use crate::blocks::sieve::{Fate, next_slice, sift};
use crate::blocks::{Dictionary, Encoding, Packer};
use crate::error::{Error, Result};
use crate::format::block::Block;
use crate::format::control::Settings;
use crate::format::names::SegmentName;
use crate::format::record::{Place, RecordHead};
use crate::index::{Merged, Spool};
use crate::progress::Progress;
use crate::segment::SegmentWriter;
use crate::threads::lock;

/// What became of the records of a [`merge`](crate::GzStore::merge)'s source.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeReport {
    /// Stored under a new key.
    pub stored: u64,
    /// Stored in place of an older value.
    pub replaced: u64,
    /// Left out, as the store had the same or a newer one.
    pub skipped: u64,
}

/// Whether a record with this `stat` and `value` takes the place of `existing`. Of two with one time,
/// the longer wins, then that with the greater metadata, then that with the greater bytes.
pub fn is_newer(stat: &Stat, value: impl Read, existing: Entry) -> Result<bool> {
    let own = existing.stat()?;
    match (stat.time, stat.len, &stat.metadata).cmp(&(own.time, own.len, &own.metadata)) {
        Ordering::Equal => Ok(compare(value, existing.into_reader())?.is_gt()),
        order => Ok(order.is_gt()),
    }
}

fn compare(mut one: impl Read, mut other: impl Read) -> io::Result<Ordering> {
    loop {
        let (mut a, mut b) = (Vec::new(), Vec::new());
        one.by_ref().take(1 << 20).read_to_end(&mut a)?;
        other.by_ref().take(1 << 20).read_to_end(&mut b)?;
        if a != b || a.is_empty() {
            return Ok(a.cmp(&b));
        }
    }
}

pub fn merge(writer: &Writer, source: &View, progress: &Progress) -> Result<MergeReport> {
    source.check()?;
    let (files, mut report) = (StoredFile::all_for_scan(source)?, MergeReport::default());
    progress.expect(files.iter().map(|file| file.len).sum());
    for (number, file) in files.into_iter().enumerate() {
        // No write may come between a comparison and the commit.
        let front = writer.drain()?;
        let segment = source.version.segments.get(number);
        let (mut settings, mut encoding) = (writer.settings.clone(), writer.trainer.encoding());
        if let Some(segment) = segment {
            let (codec, level) = (segment.meta.name.codec.clone(), segment.meta.level);
            let own = writer.catalog.current().env.codecs.by_name(&codec)?;
            let own = level.map_or(Ok(own.clone()), |level| own.with_level(level))?;
            // What it was trained on is not known to be alive here.
            let dictionary = segment.dictionary()?.map(|it| Dictionary { sampled_before: 0, ..it });
            (settings, encoding) =
                (Settings { codec, level, ..settings }, Encoding::new(own, dictionary));
        }
        let own = loop {
            let version = writer.catalog.current();
            match View::new(version.clone()).lasting() {
                // A compaction has just replaced a segment.
                Err(Error::Stale { .. }) if !Arc::ptr_eq(&version, &writer.catalog.current()) => {}
                own => break own?,
            }
        };
        let judge = Arc::new(Judge {
            source: source.clone(),
            own,
            file,
            long_values: Mutex::default(),
            report: Mutex::default(),
        });
        writer.health.run(|| {
            let name = SegmentName::fresh(1, &settings.codec);
            let mut output =
                SegmentWriter::create(&writer.disk, writer.store_id, &settings, name, &encoding)?;
            let (mut reader, mut spool) =
                (judge.file.file.blocks(0..judge.file.len)?, Spool::new(&writer.disk));
            let next_job = || {
                let (start, blocks) = (reader.offset, next_slice(&mut reader)?);
                progress.advance(reader.offset - start)?;
                let (judge, may_copy) = (judge.clone(), segment.is_some());
                let packer = Packer::new(encoding.clone(), settings.block_size);
                Ok((!blocks.is_empty()).then_some(move || judge.pack(&blocks, packer, may_copy)))
            };
            writer.pool.run_in_order(next_job, |mut blocks| {
                writer.require_room(blocks.len() as u64)?;
                output.append(&mut blocks, &mut |key, address| spool.push(key, address))?;
                spool.spill_if_full()
            })?;
            let runs = spool.finish()?;
            if runs.is_empty() {
                return Ok(());
            }
            writer.commit_draft(front, output, |emit| {
                let mut entries = Merged::of_runs(&runs)?;
                while let Some((key, address)) = entries.read()? {
                    emit(key, address)?;
                }
                Ok(())
            })
        })?;
        report.add(&lock(&judge.report));
    }
    Ok(report)
}

impl MergeReport {
    fn add(&mut self, other: &Self) {
        self.stored += other.stored;
        self.replaced += other.replaced;
        self.skipped += other.skipped;
    }
}

/// Decides on the records of one file of the source.
struct Judge {
    source: View,
    own: View,
    file: StoredFile,
    /// Whether each value in parts is taken, by its offset. It is compared only once.
    long_values: Mutex<BTreeMap<u64, bool>>,
    report: Mutex<MergeReport>,
}

impl Judge {
    fn pack(&self, blocks: &[Block<'_>], packer: Packer, may_copy: bool) -> Result<Vec<u8>> {
        let mut report = MergeReport::default();
        let decide = |block: &Block<'_>, record: &RecordHead<'_>, place| {
            self.decide(block, record, place, &mut report)
        };
        let packed = sift(&*self.file.file, blocks, packer, may_copy, decide)?;
        lock(&self.report).add(&report);
        Ok(packed)
    }

    fn decide(
        &self,
        block: &Block<'_>,
        record: &RecordHead<'_>,
        place: Place,
        report: &mut MergeReport,
    ) -> Result<Fate> {
        let Some(address) = self.file.live_address(&self.source, block, record, place)? else {
            return Ok(Fate::Drop);
        };
        let entry = || Entry::at(&self.source.version, record.key, address);
        let mut wins = || {
            let Some(existing) = self.own.entry(record.key)? else {
                report.stored += 1;
                return Ok::<_, Error>(true);
            };
            let entry = entry()?;
            let wins = is_newer(&entry.stat()?, entry.into_reader(), existing)?;
            *if wins { &mut report.replaced } else { &mut report.skipped } += 1;
            Ok(wins)
        };
        let wins = if record.is_part() {
            let mut known = lock(&self.long_values);
            let decided = known.get(&address.offset).copied().map_or_else(wins, Ok)?;
            *known.entry(address.offset).or_insert(decided)
        } else {
            wins()?
        };
        match address.touch {
            _ if !wins => Ok(Fate::Drop),
            None => Ok(Fate::Keep),
            Some(_) => entry()?.label().map(Fate::keep_with),
        }
    }
}
