//! Divides a run's keys into ranges of about one size, by its upper branches alone.

use super::Run;
use crate::disk::Way;
use crate::error::Result;
use crate::format::node::{Extent, Node};

/// A range is made of at least about this many subtrees, whose sizes are only guessed.
const SUBTREES_PER_RANGE: u64 = 8;

impl Run {
    /// Rising keys between `start` and `end`, with about `len` bytes of the run from each to the next.
    pub fn cuts(&self, start: &[u8], end: Option<&[u8]>, len: u64) -> Result<Vec<Vec<u8>>> {
        let root = self.footer.keys;
        // Each subtree's last key, root and share of the run.
        let mut level = vec![(Vec::new(), root.extent, self.len)];
        let mut node = Node::<Extent>::default();
        for _ in 1..root.height {
            if level.iter().all(|(.., share)| *share <= len / SUBTREES_PER_RANGE) {
                break;
            }
            for (_, extent, share) in std::mem::take(&mut level) {
                self.node(Way::WithNeighbours, extent, |entries| node.load(entries))?;
                let last = end.map_or(usize::MAX, |end| node.rank(end)).min(node.len() - 1);
                let child =
                    |at| (node.key(at).to_vec(), node.payload(at), share / node.len() as u64);
                level.extend((node.rank(start)..=last).map(child));
            }
        }
        level.pop();
        let (mut cuts, mut since) = (Vec::new(), 0);
        for (last_key, _, share) in level {
            since += share;
            if since >= len {
                cuts.push(last_key);
                since = 0;
            }
        }
        Ok(cuts)
    }
}
