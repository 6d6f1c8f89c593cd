//! Walking sorted entries in either direction.

use std::cmp::Ordering;
use std::ops::Bound;
use std::sync::Arc;

use super::Run;
use crate::error::Result;
use crate::format::node::{Address, Extent, Node};
use crate::format::require;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// `Less` if a walk in this direction meets `a` before `b`.
    #[inline]
    pub fn order<T: Ord + ?Sized>(self, a: &T, b: &T) -> Ordering {
        if self == Self::Forward { a.cmp(b) } else { b.cmp(a) }
    }
}

/// Sorted entries. A new cursor stands before its first entry.
pub trait Cursor: Send + Sync {
    /// Moves to the next entry, or returns false at the end.
    fn advance(&mut self) -> Result<bool>;
    fn key(&self) -> &[u8];
    /// `None` for a tombstone.
    fn address(&self) -> Option<Address>;
}

const PREFETCH_LEN: u64 = 256 << 10;

pub struct RunCursor {
    run: Arc<Run>,
    direction: Direction,
    /// Where the walk starts, until the first leaf has been entered.
    start: Bound<Vec<u8>>,
    /// From the root down: a node, and how many of its entries are behind. Only `depth` are in use.
    path: Vec<(Node, usize)>,
    depth: usize,
    current: (usize, Option<Address>),
    leaf_offset: Option<u64>,
    leaves_entered: u64,
}

impl RunCursor {
    pub fn new(run: Arc<Run>, direction: Direction, start: Bound<&[u8]>) -> Result<Self> {
        let root = run.footer.keys;
        let path = (0..root.height).map(|_| Default::default()).collect();
        let start = start.map(<[u8]>::to_vec);
        let mut cursor = Self {
            run,
            direction,
            start,
            path,
            depth: 0,
            current: (0, None),
            leaf_offset: None,
            leaves_entered: 0,
        };
        if root.height > 0 {
            cursor.enter(root.extent)?;
        }
        Ok(cursor)
    }

    fn enter(&mut self, extent: Extent) -> Result<()> {
        let is_leaf = self.depth + 1 == self.path.len();
        if is_leaf {
            self.note_leaf(extent.offset)?;
        }
        let (node, behind) = &mut self.path[self.depth];
        self.run.node(extent, |entries| node.load(entries))?;
        self.depth += 1;
        *behind = match &self.start {
            Bound::Unbounded => 0,
            Bound::Included(key) | Bound::Excluded(key) => {
                let rank = node.rank(key);
                let exact = rank < node.len() && node.key(rank) == key;
                let included = matches!(self.start, Bound::Included(_));
                // A branch lists the last key of each child, so the child at `rank` may hold the
                // key.
                match self.direction {
                    Direction::Forward => rank + usize::from(is_leaf && exact && !included),
                    Direction::Backward => {
                        node.len().saturating_sub(rank + usize::from(!is_leaf || exact && included))
                    }
                }
            }
        };
        if is_leaf {
            self.start = Bound::Unbounded;
        }
        Ok(())
    }

    /// Leaves lie in key order, which bounds any walk and lets a long one read ahead.
    fn note_leaf(&mut self, offset: u64) -> Result<()> {
        if let Some(previous) = self.leaf_offset.replace(offset) {
            let onward = self.direction.order(&previous, &offset).is_lt();
            self.run.or_corrupt(offset, require(onward, "the index's leaves are out of order"))?;
            self.leaves_entered += 1;
            if self.leaves_entered > 8 && previous / PREFETCH_LEN != offset / PREFETCH_LEN {
                self.run
                    .prefetch(offset.saturating_sub(2 * PREFETCH_LEN)..offset + 2 * PREFETCH_LEN);
            }
        }
        Ok(())
    }

    fn leaf(&self) -> &Node {
        &self.path[self.path.len() - 1].0
    }
}

impl Cursor for RunCursor {
    fn advance(&mut self) -> Result<bool> {
        while let Some(level) = self.depth.checked_sub(1) {
            let is_leaf = self.depth == self.path.len();
            let (node, behind) = &mut self.path[level];
            if *behind == node.len() {
                self.depth = level;
                continue;
            }
            *behind += 1;
            let index = if self.direction == Direction::Forward {
                *behind - 1
            } else {
                node.len() - *behind
            };
            let offset = self.leaf_offset.unwrap_or(0);
            if is_leaf {
                self.current =
                    (index, self.run.or_corrupt(offset, Address::decode(node.payload(index)))?);
                return Ok(true);
            }
            let child = self.run.or_corrupt(offset, Extent::decode(node.payload(index)))?;
            self.enter(child)?;
        }
        Ok(false)
    }

    fn key(&self) -> &[u8] {
        self.leaf().key(self.current.0)
    }

    fn address(&self) -> Option<Address> {
        self.current.1
    }
}
