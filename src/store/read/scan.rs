//! Live records in disk order.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::{Entry, Stat, View, points_at};
use crate::blocks::{BlockFile, BlockReader, value};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::record::Records;

/// The records of one moment in the order they lie on the disk, with each block inflated once.
///
/// Damage yields an error, and the scan then goes on with the next intact block.
pub struct Scan {
    view: View,
    /// The files that are left, the first of which may be under way.
    files: VecDeque<FileRange>,
    blocks: Option<BlockReader>,
    found: VecDeque<Entry>,
    buffer: Vec<u8>,
}

struct FileRange {
    file: Arc<dyn BlockFile>,
    len: u64,
}

impl Scan {
    pub(in crate::store) fn new(view: View) -> Self {
        let segments = view
            .version
            .segments
            .iter()
            .map(|segment| FileRange { file: segment.clone(), len: segment.meta.len });
        let journals =
            view.journals().map(|(journal, end)| FileRange { file: journal.clone(), len: end.len });
        let files = segments.chain(journals).collect();
        Self { view, files, blocks: None, found: VecDeque::new(), buffer: Vec::new() }
    }

    /// Divides what is left into one scan for each file, in order, to be run on separate threads.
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
        let alone = |part| Self {
            view: view.clone(),
            files: [part].into(),
            blocks: None,
            found: VecDeque::new(),
            buffer: Vec::new(),
        };
        std::iter::once(self).chain(rest.into_iter().map(alone)).collect()
    }

    /// Reads one more block, or returns false when none is left.
    fn advance(&mut self) -> Result<bool> {
        if let Some(failure) = self.view.failure.take() {
            self.files.clear();
            return Err(failure.duplicate());
        }
        let Some(part) = self.files.pop_front() else { return Ok(false) };
        let mut blocks = match self.blocks.take() {
            Some(blocks) => blocks,
            None => part.file.blocks(0..part.len)?,
        };
        let outcome = match blocks.read() {
            Ok(Some(block)) => part
                .collect(&self.view, &block, &mut self.buffer, &mut self.found)
                .map(|next| blocks.offset = next),
            Ok(None) => return Ok(true),
            Err(error) if error.is_corrupt() => blocks.skip_damage().and(Err(error)),
            Err(error) => return Err(error),
        };
        self.files.push_front(part);
        self.blocks = Some(blocks);
        outcome.map(|()| true)
    }
}

impl FileRange {
    /// Adds the live records of `block` to `found`, and returns where to go on.
    fn collect(
        &self,
        view: &View,
        block: &Block<'_>,
        buffer: &mut Vec<u8>,
        found: &mut VecDeque<Entry>,
    ) -> Result<u64> {
        let mut records = self.file.or_corrupt(block.offset, Records::of(block))?;
        let mut live = VecDeque::new();
        while let Some((record, place)) = self.file.or_corrupt(block.offset, records.read())? {
            if !record.tombstone
                && record.value_offset == 0
                && let Some(address) = view.lookup(record.key)?
                && points_at(&address, self.file.position(), block, &record, place)
            {
                let entry = Entry {
                    key: record.key.to_vec(),
                    address,
                    file: self.file.clone(),
                    loaded: None,
                };
                if record.more {
                    // A value in parts may be of any length, so it is read when it is asked for.
                    found.push_back(entry);
                    return Ok(block.end().max(address.offset + address.stored));
                }
                live.push_back(entry);
            }
        }
        if !live.is_empty() {
            value::for_each_record(&*self.file, block, buffer, |record, place, data| {
                if live.front().is_some_and(|entry| entry.address.slot == place.slot) {
                    let loaded = Some((
                        data.to_vec(),
                        Stat::new(data.len() as u64, record.time_ms, record.metadata),
                    ));
                    found.extend(live.pop_front().map(|entry| Entry { loaded, ..entry }));
                }
                Ok(())
            })?;
        }
        Ok(block.end())
    }
}

impl Iterator for Scan {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        while self.found.is_empty() {
            match self.advance() {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return Some(Err(error)),
            }
        }
        self.found.pop_front().map(Ok)
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("files_left", &self.files.len()).finish_non_exhaustive()
    }
}
