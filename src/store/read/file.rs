//! A view's files in the order of the log, and which of their records are alive.

use std::sync::Arc;

use super::{View, points_at};
use crate::blocks::BlockFile;
use crate::error::Result;
use crate::format::block::Block;
use crate::format::node::Address;
use crate::format::record::{Place, RecordHead};

/// A segment or a journal, as far as a view sees it.
#[derive(Clone)]
pub struct StoredFile {
    pub file: Arc<dyn BlockFile>,
    pub len: u64,
    /// Differs from that of any other file that the store has had.
    pub id: u64,
    /// The index points at every value in the file, and at no touch of one.
    is_all_indexed: bool,
}

impl StoredFile {
    pub fn all(view: &View) -> Vec<Self> {
        let (version, mut files) = (&view.version, Vec::new());
        let last_touched = version.segments.iter().rposition(|it| it.meta.contents.touch_bytes > 0);
        for (number, segment) in version.segments.iter().enumerate() {
            let is_all_indexed = version.state.counted
                && !segment.meta.has_dead_values()
                && last_touched < Some(number);
            let (len, id) = (segment.meta.len, segment.meta.id());
            files.push(Self { file: segment.clone(), len, id, is_all_indexed });
        }
        for (journal, end) in view.journals() {
            let id = journal.framing().file_id ^ journal.first.epoch;
            files.push(Self { file: journal.clone(), len: end.len, id, is_all_indexed: false });
        }
        files
    }

    /// The address of the value that this record is, or is a part of, if that is alive.
    #[inline]
    pub fn live_address(
        &self,
        view: &View,
        block: &Block<'_>,
        record: &RecordHead<'_>,
        place: Place,
    ) -> Result<Option<Address>> {
        if record.tombstone || record.touch {
            return Ok(None);
        }
        let position = self.file.position();
        if self.is_all_indexed && !record.is_part() && view.lookup_in_journals(record.key).is_none()
        {
            let (offset, len, stored) = (block.offset, place.len as u64, block.head.len as u64);
            return Ok(Some(Address {
                position,
                offset,
                slot: place.slot,
                len,
                stored,
                touch: None,
            }));
        }
        let found = view.lookup(record.key)?;
        Ok(found.filter(|address| points_at(address, position, block, record, place)))
    }
}
