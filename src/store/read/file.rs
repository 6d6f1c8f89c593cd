//! A view's files in the order of the log, and which of their records are alive.

use std::sync::Arc;

use super::live::LiveList;
use super::{View, points_at};
use crate::blocks::{BlockFile, value};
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
    pub liveness: Liveness,
}

#[derive(Clone)]
pub enum Liveness {
    /// Only a lookup of its key tells whether a value is alive.
    Unknown,
    /// The index points at every value in the file, and at no touch of one.
    All,
    Listed(Arc<LiveList>),
}

impl StoredFile {
    pub fn all(view: &View) -> Vec<Self> {
        let (version, mut files) = (&view.version, Vec::new());
        let last_touched = version.segments.iter().rposition(|it| it.meta.contents.touch_bytes > 0);
        for (number, segment) in version.segments.iter().enumerate() {
            let is_all_indexed = version.state.counted
                && !segment.meta.has_dead_values()
                && last_touched < Some(number);
            let liveness = if is_all_indexed { Liveness::All } else { Liveness::Unknown };
            let (len, id) = (segment.meta.len, segment.meta.id());
            files.push(Self { file: segment.clone(), len, id, liveness });
        }
        for (journal, end) in view.journals() {
            let id = journal.framing().file_id ^ journal.first.epoch;
            files.push(Self {
                file: journal.clone(),
                len: end.len,
                id,
                liveness: Liveness::Unknown,
            });
        }
        files
    }

    pub fn list(&self) -> Option<&LiveList> {
        if let Liveness::Listed(list) = &self.liveness { Some(list) } else { None }
    }

    /// The address of the value that this record is, or is a part of, if that is alive. A view
    /// without an index knows only a value's first part.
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
        let (position, offset, slot) = (self.file.position(), block.offset, place.slot);
        // The index has the length of a value in parts at less cost than their directories.
        let is_known = record.value_offset == 0 && (!record.more || view.version.runs().is_empty());
        let touch = match &self.liveness {
            Liveness::All if is_known && view.lookup_in_journals(record.key).is_none() => None,
            Liveness::Listed(list) if is_known => match list.find(offset, slot) {
                Some(touch) => touch,
                None => return Ok(None),
            },
            _ => {
                let found = view.lookup(record.key)?;
                return Ok(found.filter(|it| points_at(it, position, block, record, place)));
            }
        };
        let (len, stored) = (place.len as u64, block.head.len as u64);
        let first = Address { position, offset, slot, len, stored, touch };
        if record.more { value::measure(&*self.file, first).map(Some) } else { Ok(Some(first)) }
    }
}
