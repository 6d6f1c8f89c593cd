//! What a caller says of a record beside its key and value, and the limits on all three.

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
    pub(super) metadata: Option<&'a [u8]>,
    pub(super) time_ms: Option<i64>,
}

impl<'a> Attributes<'a> {
    /// No metadata, and the time of the write.
    pub fn new() -> Self {
        Self::default()
    }

    /// Up to [`MAX_METADATA_LEN`] bytes of your own.
    #[must_use]
    pub fn metadata(self, metadata: &'a (impl AsRef<[u8]> + ?Sized)) -> Self {
        Self { metadata: Some(metadata.as_ref()), ..self }
    }

    /// The write time to record in place of the present, rounded down to a millisecond.
    #[must_use]
    pub fn time(self, time: SystemTime) -> Self {
        Self { time_ms: Some(time::to_ms(time)), ..self }
    }

    pub(crate) fn record(self, key: &'a [u8]) -> RecordHead<'a> {
        let time_ms = self.time_ms.unwrap_or_else(|| time::to_ms(SystemTime::now()));
        RecordHead {
            key,
            time_ms,
            metadata: self.metadata.unwrap_or_default(),
            ..RecordHead::default()
        }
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
