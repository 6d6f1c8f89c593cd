//! What a caller hands over to be written.

use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

use crate::error::{Error, Result};
use crate::format::record::RecordHead;
use crate::format::{MAX_KEY_LEN, MAX_METADATA_LEN, MAX_VALUE_LEN};
use crate::store::time;

/// What a record carries beside its value. Both survive every rewrite, and come back in a
/// [`Stat`](crate::Stat).
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = gzstore::GzStore::open(folder.path())?;
/// use gzstore::Attributes;
///
/// store.put_with("https://example.com/", "<html>", Attributes::new().metadata("200 OK"))?;
/// assert_eq!(store.stat("https://example.com/")?.unwrap().metadata, b"200 OK");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes<'a> {
    metadata: &'a [u8],
    time_ms: Option<i64>,
}

impl<'a> Attributes<'a> {
    /// No metadata, and the time of the write.
    pub fn new() -> Self {
        Self::default()
    }

    /// Up to [`MAX_METADATA_LEN`] bytes of your own.
    #[must_use]
    pub fn metadata(self, metadata: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { metadata: metadata.as_ref(), ..self }
    }

    /// The write time to record in place of the present, rounded down to a millisecond.
    #[must_use]
    pub fn time(self, time: SystemTime) -> Self {
        Self { time_ms: Some(time::to_ms(time)), ..self }
    }

    pub(crate) fn record(self, key: &'a [u8]) -> RecordHead<'a> {
        let time_ms = self.time_ms.unwrap_or_else(|| time::to_ms(SystemTime::now()));
        RecordHead { key, time_ms, metadata: self.metadata, ..RecordHead::default() }
    }
}

pub fn tombstone(key: &[u8]) -> RecordHead<'_> {
    RecordHead { key, tombstone: true, ..RecordHead::default() }
}

pub fn check_limits(record: &RecordHead<'_>, value_len: u64) -> Result<()> {
    let limits = [
        ("key", record.key.len() as u64, MAX_KEY_LEN as u64),
        ("metadata", record.metadata.len() as u64, MAX_METADATA_LEN as u64),
        ("value", value_len, MAX_VALUE_LEN),
    ];
    let passed = limits.into_iter().find(|(_, len, limit)| len > limit);
    passed.map_or(Ok(()), |(what, len, limit)| Err(Error::TooLarge { what, len, limit }))
}

/// Puts and deletes that [`GzStore::write`](crate::GzStore::write) applies in order, all or
/// nothing.
#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    operations: Vec<Operation>,
}

#[derive(Clone)]
struct Operation {
    key: Range<usize>,
    metadata: Range<usize>,
    /// `None` for a delete.
    value: Option<Range<usize>>,
    time_ms: Option<i64>,
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a put. Limits are checked when the batch is written.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.put_with(key, value, Attributes::new());
    }

    /// Adds a put with metadata or a write time.
    pub fn put_with(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        attributes: Attributes<'_>,
    ) {
        let [key, metadata, value] =
            [key.as_ref(), attributes.metadata, value.as_ref()].map(|bytes| self.keep(bytes));
        self.operations.push(Operation {
            key,
            metadata,
            value: Some(value),
            time_ms: attributes.time_ms,
        });
    }

    /// Adds a delete.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        let key = self.keep(key.as_ref());
        self.operations.push(Operation { key, metadata: 0..0, value: None, time_ms: None });
    }

    /// The number of puts and deletes.
    pub fn len(&self) -> usize {
        self.operations.len()
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = (RecordHead<'_>, &[u8])> + Clone {
        let now_ms = time::to_ms(SystemTime::now());
        self.operations.iter().map(move |operation| {
            let record = RecordHead {
                key: &self.bytes[operation.key.clone()],
                tombstone: operation.value.is_none(),
                time_ms: operation.time_ms.unwrap_or(now_ms),
                metadata: &self.bytes[operation.metadata.clone()],
                ..RecordHead::default()
            };
            (record, &self.bytes[operation.value.clone().unwrap_or_default()])
        })
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
