//! One live record, and the ways to get at its value.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use crate::blocks::value::Label;
use crate::blocks::{BlockFile, Body, value};
use crate::error::Result;
use crate::format::node::Address;
use crate::store::time;
use crate::store::version::Version;

/// What is known of a value without inflating it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stat {
    /// The value's length in bytes.
    pub len: u64,
    /// When it was written or touched, or the time given in its [`Attributes`](crate::Attributes).
    pub time: SystemTime,
    /// The metadata given in its [`Attributes`](crate::Attributes), or nothing.
    pub metadata: Vec<u8>,
}

impl Stat {
    fn new(len: u64, time_ms: i64, metadata: &[u8]) -> Self {
        Self { len, time: time::from_ms(time_ms), metadata: metadata.to_vec() }
    }
}

/// A key with the value, time and metadata that it had at one moment.
///
/// It stays readable through later writes and compaction, and holds its segment's disk space
/// meanwhile.
#[derive(Clone)]
pub struct Entry {
    pub(super) key: Vec<u8>,
    pub(in crate::store) address: Address,
    pub(in crate::store) file: Arc<dyn BlockFile>,
    /// The file that the address's touch lies in.
    touch_file: Option<Arc<dyn BlockFile>>,
    pub(in crate::store) loaded: Option<Loaded>,
    /// Tells the iterator that found the entry that values are wanted.
    pub(super) demand: Option<Arc<AtomicBool>>,
}

/// What was read of a record ahead of need.
#[derive(Clone)]
pub struct Loaded {
    pub value: Option<Vec<u8>>,
    pub time_ms: i64,
    pub metadata: Vec<u8>,
}

impl Entry {
    pub(in crate::store) fn at(version: &Version, key: &[u8], address: Address) -> Result<Self> {
        Self::in_file(version, key, address, version.pinned_file(address.position)?)
    }

    #[inline]
    pub(super) fn in_file(
        version: &Version,
        key: &[u8],
        address: Address,
        file: Arc<dyn BlockFile>,
    ) -> Result<Self> {
        let touch_file = address.touch.map(|it| version.pinned_file(it.position)).transpose()?;
        Ok(Self { key: key.to_vec(), address, file, touch_file, loaded: None, demand: None })
    }

    /// What its last touch has given the value.
    pub(in crate::store) fn label(&self) -> Result<Option<Label>> {
        let touch = self.touch_file.as_ref().zip(self.address.touch);
        touch.map(|(file, touch)| Label::read(&**file, &self.key, &touch)).transpose()
    }

    fn note_demand(&self) {
        if let Some(demand) = &self.demand {
            demand.store(true, Relaxed);
        }
    }

    fn take_value(&mut self) -> Option<Vec<u8>> {
        self.note_demand();
        self.loaded.take()?.value
    }

    /// The key.
    pub fn key(&self) -> &[u8] {
        &self.key
    }

    /// The value's length in bytes, which costs no read.
    pub fn value_len(&self) -> u64 {
        self.address.len
    }

    /// The value.
    ///
    /// # Errors
    /// As for [`Snapshot::get`](crate::Snapshot::get).
    pub fn value(&self) -> Result<Vec<u8>> {
        self.note_demand();
        if let Some(Loaded { value: Some(value), .. }) = &self.loaded {
            return Ok(value.clone());
        }
        let mut out = Vec::new();
        value::read(&*self.file, &self.key, &self.address, &mut out)?;
        Ok(out)
    }

    /// The key and the value, without a copy of either.
    ///
    /// # Errors
    /// As for [`Snapshot::get`](crate::Snapshot::get).
    pub fn into_pair(mut self) -> Result<(Vec<u8>, Vec<u8>)> {
        let value = self.take_value().map_or_else(|| self.value(), Ok)?;
        Ok((self.key, value))
    }

    /// The value's length, write time and metadata.
    ///
    /// # Errors
    /// As for [`Snapshot::get`](crate::Snapshot::get).
    pub fn stat(&self) -> Result<Stat> {
        let Self { key, address, file, .. } = self;
        let label = self.label()?;
        let stat = |own_time_ms, metadata: &[u8]| {
            Ok(Stat::new(
                address.len,
                label.as_ref().map_or(own_time_ms, |it| it.time_ms),
                metadata,
            ))
        };
        match (&label, &self.loaded) {
            (Some(Label { time_ms, metadata: Some(metadata) }), _) => stat(*time_ms, metadata),
            (_, Some(loaded)) => stat(loaded.time_ms, &loaded.metadata),
            (_, None) => {
                let block = file.directory(address.offset, 512)?;
                let mut records = value::find(&**file, &block, key, address, 0)?;
                stat(records.current.time_ms, file.or_corrupt(address.offset, records.metadata())?)
            }
        }
    }

    /// The value as a stream.
    pub fn into_reader(mut self) -> ValueReader {
        let part = self.take_value().unwrap_or_default();
        ValueReader {
            starts: vec![(0, self.address.offset)],
            entry: self,
            position: 0,
            part,
            part_start: 0,
        }
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = String::from_utf8_lossy(&self.key);
        f.debug_struct("Entry").field("key", &key).field("value_len", &self.value_len()).finish()
    }
}

/// A value of any length as a seekable stream, which holds one block of it at a time.
///
/// It keeps reading the same value through later writes and compaction. Its I/O errors wrap an
/// [`Error`](crate::Error).
pub struct ValueReader {
    entry: Entry,
    position: u64,
    /// The inflated part, and where in the value it starts.
    part: Vec<u8>,
    part_start: u64,
    /// Where each part seen so far starts, in the value and in the file.
    starts: Vec<(u64, u64)>,
}

impl ValueReader {
    /// The value's length in bytes.
    pub fn len(&self) -> u64 {
        self.entry.address.len
    }

    /// Whether the value has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Inflates the part that holds the position, reading only the directories of those it passes.
    fn load(&mut self) -> Result<()> {
        let Entry { key, address, file, .. } = &self.entry;
        let mut at = self.starts.partition_point(|&(start, _)| start <= self.position) - 1;
        self.part.clear();
        loop {
            let (start, offset) = self.starts[at];
            let directory = file.directory(offset, 512)?;
            let part = value::find(&**file, &directory, key, address, start)?.current;
            let end = start + part.place.len as u64;
            at += 1;
            if part.has_more() && at == self.starts.len() {
                self.starts.push((end, directory.end()));
            }
            if self.position < end {
                self.part_start = start;
                let block = file.block(offset, directory.head.len)?;
                return Body::new(&**file, &block, &mut Vec::new())?
                    .append(&part, &mut self.part)
                    .inspect_err(|_| self.part.clear());
            }
        }
    }
}

impl BufRead for ValueReader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.len() {
            return Ok(&[]);
        }
        if !(self.part_start..self.part_start + self.part.len() as u64).contains(&self.position) {
            self.load()?;
        }
        Ok(&self.part[(self.position - self.part_start) as usize..])
    }

    fn consume(&mut self, count: usize) {
        self.position = self.position.saturating_add(count as u64);
    }
}

impl Read for ValueReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

impl Seek for ValueReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.len().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        self.position = position.ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "the position is out of range")
        })?;
        Ok(self.position)
    }
}

impl fmt::Debug for ValueReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValueReader")
            .field("entry", &self.entry)
            .field("position", &self.position)
            .finish()
    }
}
