//! Telling a store's own past from that of a copy which went its own way.

use bincode::{Decode, Encode};

/// Older epochs are forgotten, which keeps the manifest short.
const MAX_EPOCHS: usize = 128;

/// Names one write, and so the store's contents after it.
///
/// Copies of a store go on with the same sequence numbers, but each writer that opens a store
/// draws a random epoch of its own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode)]
pub struct WriteId {
    pub epoch: u64,
    pub seq: u64,
}

/// The last write of each recent epoch, oldest first.
#[derive(Clone, Debug, Default, PartialEq, Encode, Decode)]
pub struct History(Vec<WriteId>);

impl History {
    /// The last write that the segments hold.
    pub fn last(&self) -> WriteId {
        self.0.last().copied().unwrap_or_default()
    }

    pub fn push(&mut self, write: WriteId) {
        self.0.pop_if(|last| last.epoch == write.epoch);
        self.0.push(write);
        self.0.drain(..self.0.len().saturating_sub(MAX_EPOCHS));
    }

    /// Whether `write` is known to be one of this store's.
    pub fn has(&self, write: WriteId) -> bool {
        write.seq == 0 || self.0.iter().any(|end| end.epoch == write.epoch && write.seq <= end.seq)
    }

    /// Whether `write` is one of this store's, or too old to tell.
    pub fn may_have(&self, write: WriteId) -> bool {
        self.has(write) || self.0.len() == MAX_EPOCHS && write.seq < self.0[0].seq
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_history_knows_its_recent_writes_and_no_others() {
        let (mut history, write) = (History::default(), |epoch, seq| WriteId { epoch, seq });
        for epoch in 1..=200 {
            history.push(write(epoch, 10 * epoch - 5));
            history.push(write(epoch, 10 * epoch));
        }
        assert!(history.has(write(150, 1493)));
        assert!(!history.may_have(write(150, 1501)));
        assert!(!history.may_have(write(999, 1493)));
        assert!(!history.has(write(7, 70)));
        assert!(history.may_have(write(7, 70)));
    }
}
