//! Records by their position in key order.

use std::fmt;

use super::{Entry, Snapshot};
use crate::error::Result;
use crate::progress::Progress;

/// One key in this many is held. Finding a record walks half as many on average.
const STRIDE: u64 = 64;

/// The records of a [`Snapshot`] by their position in key order, as a training loop wants them.
pub struct Sequence {
    snapshot: Snapshot,
    marks: Vec<Box<[u8]>>,
    len: u64,
}

impl Snapshot {
    /// Numbers the records whose keys start with `prefix`. This reads their keys once, and holds one in 64.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// store.put("b", "")?;
    /// store.put("a", "")?;
    /// let sequence = store.snapshot().sequence("", &gzstore::Progress::new())?;
    /// assert_eq!(sequence.get(1)?.unwrap().key(), b"b");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::get`], and [`Error::Cancelled`](crate::Error::Cancelled).
    pub fn sequence(&self, prefix: impl AsRef<[u8]>, progress: &Progress) -> Result<Sequence> {
        let (mut marks, mut len) = (Vec::new(), 0u64);
        for entry in self.prefix(prefix) {
            let entry = entry?;
            if len.is_multiple_of(STRIDE) {
                progress.advance(entry.key().len() as u64 * STRIDE)?;
                marks.push(entry.key().into());
            }
            len += 1;
        }
        Ok(Sequence { snapshot: self.clone(), marks, len })
    }
}

impl Sequence {
    /// The number of records.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The record at `position`, or `None` past the end.
    ///
    /// # Errors
    /// As for [`Snapshot::get`].
    pub fn get(&self, position: u64) -> Result<Option<Entry>> {
        if position >= self.len {
            return Ok(None);
        }
        let from = &self.marks[(position / STRIDE) as usize];
        let entries = self.snapshot.range(&from[..]..).take((position % STRIDE) as usize + 1);
        entries.last().transpose()
    }
}

impl fmt::Debug for Sequence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sequence").field("len", &self.len).finish_non_exhaustive()
    }
}
