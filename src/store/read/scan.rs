//! Live records in disk order.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::ahead::Ahead;
use super::parcel::{Arrivals, Parcel};
use super::{Entry, View, points_at};
use crate::blocks::{BlockFile, BlockReader, Body};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::directory::Records;
use crate::format::node::Address;
use crate::format::record::{Place, RecordHead};
use crate::segment::Env;

/// Threads share out the blocks in jobs of up to this much heap.
const JOB_BYTES: u64 = 384 << 10;

/// The records of one moment in the order they lie on the disk, with each block inflated once.
///
/// A long scan inflates ahead on other threads too. Damage yields an error, and the scan then goes
/// on with the next intact block.
pub struct Scan {
    view: View,
    /// The files that are left, the first of which may be under way.
    files: VecDeque<FileRange>,
    blocks: Option<BlockReader>,
    ahead: Ahead<Parcel>,
    ready: Arrivals,
}

#[derive(Clone)]
struct FileRange {
    file: Arc<dyn BlockFile>,
    len: u64,
    /// The index points at every value in the file.
    is_all_indexed: bool,
}

impl Scan {
    pub(in crate::store) fn new(view: View) -> Self {
        if let Err(failure) = view.check() {
            let ready = Parcel::from_iter([Err(failure)]).open();
            return Self { ready, ..Self::of_files(view, VecDeque::new(), None) };
        }
        let segments = view.version.segments.iter().map(|segment| FileRange {
            file: segment.clone(),
            len: segment.meta.len,
            is_all_indexed: view.version.state.counted && !segment.meta.has_dead_values(),
        });
        let journals = view.journals().map(|(journal, end)| FileRange {
            file: journal.clone(),
            len: end.len,
            is_all_indexed: false,
        });
        let (files, env) = (segments.chain(journals).collect(), view.version.env.clone());
        Self::of_files(view, files, Some(env))
    }

    fn of_files(view: View, files: VecDeque<FileRange>, env: Option<Arc<Env>>) -> Self {
        Self { view, files, blocks: None, ahead: Ahead::new(env), ready: Default::default() }
    }

    /// Divides what is left into one scan for each file, in order, to be run on separate threads.
    /// They use no others.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// # store.put("key", "value")?;
    /// let parts = store.scan().split().into_iter();
    /// let workers: Vec<_> = parts.map(|part| std::thread::spawn(|| part.count())).collect();
    /// assert_eq!(workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn split(mut self) -> Vec<Scan> {
        let rest = self.files.split_off(self.files.len().min(1));
        let view = self.view.clone();
        self.ahead.env = None;
        let alone = |range| Self::of_files(view.clone(), [range].into(), None);
        std::iter::once(self).chain(rest.into_iter().map(alone)).collect()
    }

    /// Has the next blocks inflated. Returns false if no file is left.
    fn start_job(&mut self) -> bool {
        let Some(range) = self.files.front().cloned() else { return false };
        let (mut blocks, mut bytes, mut failure) = (Vec::new(), 0, None);
        while bytes <= JOB_BYTES.min(self.ahead.work / 4) && failure.is_none() {
            match self.read_block(&range) {
                Ok(Some(block)) => {
                    bytes += heap_bytes(&block);
                    blocks.push(block);
                }
                Ok(None) => break,
                Err(error) => failure = Some(error),
            }
        }
        if self.blocks.is_none() {
            self.files.pop_front();
        }
        let view = self.view.clone();
        self.ahead.push(bytes, move || {
            let (mut found, mut buffer) = (Parcel::default(), Vec::new());
            for block in &blocks {
                if let Err(error) = range.collect(&view, block, &mut buffer, &mut found) {
                    found.push(Err(error), &[]);
                }
            }
            failure.into_iter().for_each(|error| found.push(Err(error), &[]));
            found
        });
        true
    }

    /// Leaves `self.blocks` empty once no more can be read of the file.
    fn read_block(&mut self, range: &FileRange) -> Result<Option<Block<'static>>> {
        let mut blocks = self.blocks.take().map_or_else(|| range.file.blocks(0..range.len), Ok)?;
        let outcome = match blocks.read() {
            Ok(Some(block)) => {
                let block = block.detach();
                // A failure here comes again when the block's records are collected.
                if let Ok(Some(end)) = range.end_of_long_value(&self.view, &block) {
                    blocks.offset = end;
                }
                Ok(Some(block))
            }
            Ok(None) => return Ok(None),
            Err(error) if error.is_corrupt() => blocks.skip_damage().and(Err(error)),
            Err(error) => return Err(error),
        };
        self.blocks = Some(blocks);
        outcome
    }
}

/// What a block and its entries take, as far as its directory can be read.
fn heap_bytes(block: &Block<'_>) -> u64 {
    let of_entries = Records::of(block).map_or(0, |records| {
        let (count, text_len) = records.extent();
        count * (size_of::<Entry>() + 32) + text_len + records.plain_len
    });
    (block.head.len + of_entries) as u64
}

impl FileRange {
    /// The address of the value that starts with this record, if that is alive.
    fn live_address(
        &self,
        view: &View,
        block: &Block<'_>,
        record: &RecordHead<'_>,
        place: Place,
    ) -> Result<Option<Address>> {
        if record.tombstone || record.value_offset > 0 {
            return Ok(None);
        }
        let position = self.file.position();
        if self.is_all_indexed && !record.more {
            let (len, stored) = (place.len as u64, block.head.len as u64);
            let address = Address { position, offset: block.offset, slot: place.slot, len, stored };
            return Ok(view.lookup_in_journals(record.key).is_none().then_some(address));
        }
        Ok(view
            .lookup(record.key)?
            .filter(|address| points_at(address, position, block, record, place)))
    }

    /// A value in parts may be of any length, so it is passed over, and read when it is asked for.
    fn end_of_long_value(&self, view: &View, block: &Block<'_>) -> Result<Option<u64>> {
        let mut records = self.file.or_corrupt(block.offset, Records::of(block))?;
        if !self.file.or_corrupt(block.offset, records.advance())? || !records.current.has_more() {
            return Ok(None);
        }
        let place = records.current.place;
        let record = self.file.or_corrupt(block.offset, records.head())?;
        let address = self.live_address(view, block, &record, place)?;
        Ok(address.map(|address| block.end().max(address.offset + address.stored)))
    }

    /// Adds the live records of `block` to `found`.
    fn collect(
        &self,
        view: &View,
        block: &Block<'_>,
        buffer: &mut Vec<u8>,
        found: &mut Parcel,
    ) -> Result<()> {
        let file = &*self.file;
        let mut records = file.or_corrupt(block.offset, Records::of(block))?;
        // Checked only once it is needed, as damage to dead records is no concern of a scan.
        let (mut unchecked, mut body) = (Some(buffer), None);
        while file.or_corrupt(block.offset, records.advance())? {
            let numbers = records.current.clone();
            let record = file.or_corrupt(block.offset, records.head())?;
            let Some(address) = self.live_address(view, block, &record, numbers.place)? else {
                continue;
            };
            if let Some(buffer) = unchecked.take_if(|_| !record.more) {
                body = Some(Body::new(file, block, buffer)?);
            }
            let data = body.as_mut().map(|body| body.data(&numbers)).transpose()?;
            found.push(Ok(Entry::new(&[], address, self.file.clone())), record.key);
            if let Some(data) = data {
                found.load(found.entries.len() - 1, record.time_ms, record.metadata, |out| {
                    out.extend_from_slice(data);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }
}

impl Iterator for Scan {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.ready.is_empty() {
            while self.ahead.has_room() && self.start_job() {}
            self.ready =
                self.ahead.pop()?.unwrap_or_else(|panic| Parcel::from_iter([Err(panic)])).open();
        }
        self.ready.next()
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("files_left", &self.files.len()).finish_non_exhaustive()
    }
}
