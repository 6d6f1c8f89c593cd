//! Walking sorted entries in either direction.

use std::cmp::Ordering;
use std::mem::replace;
use std::ops::Bound;
use std::sync::Arc;

use super::Run;
use crate::disk::{Stream, Way};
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
/// A walk that has come this far is taken to go on for long.
const LEAVES_BEFORE_STREAM: u64 = 1024;

/// A node, and how many of its entries are behind.
#[derive(Default)]
struct Level<T> {
    node: Node<T>,
    behind: usize,
}

impl<T: Copy> Level<T> {
    fn start_at(&mut self, start: &Bound<Vec<u8>>, direction: Direction, is_leaf: bool) {
        let (Bound::Included(key) | Bound::Excluded(key)) = start else { return self.behind = 0 };
        let rank = self.node.rank(key);
        let exact = rank < self.node.len() && self.node.key(rank) == key;
        let included = matches!(start, Bound::Included(_));
        // A branch lists the last key of each child, so the child at `rank` may hold the key.
        self.behind = match direction {
            Direction::Forward => rank + usize::from(is_leaf && exact && !included),
            Direction::Backward => {
                self.node.len().saturating_sub(rank + usize::from(!is_leaf || exact && included))
            }
        };
    }

    /// The number of the next entry.
    #[inline]
    fn step(&mut self, direction: Direction) -> Option<usize> {
        let left = self.node.len().checked_sub(self.behind + 1)?;
        self.behind += 1;
        Some(if direction == Direction::Forward { self.behind - 1 } else { left })
    }
}

pub struct RunCursor {
    run: Arc<Run>,
    direction: Direction,
    /// Where the walk starts, until the first leaf has been entered.
    start: Bound<Vec<u8>>,
    /// From the root down. Only `depth` are in use.
    branches: Vec<Level<Extent>>,
    depth: usize,
    leaf: Level<Option<Address>>,
    current: usize,
    leaf_offset: Option<u64>,
    leaves_entered: u64,
    stream: Option<Box<Stream>>,
}

impl RunCursor {
    pub fn new(run: Arc<Run>, direction: Direction, start: Bound<&[u8]>) -> Result<Self> {
        let root = run.footer.keys;
        let mut cursor = Self {
            run,
            direction,
            start: start.map(<[u8]>::to_vec),
            branches: (1..root.height).map(|_| Level::default()).collect(),
            depth: 0,
            leaf: Level::default(),
            current: 0,
            leaf_offset: None,
            leaves_entered: 0,
            stream: None,
        };
        if root.height > 0 {
            cursor.enter(root.extent)?;
        }
        Ok(cursor)
    }

    fn enter(&mut self, extent: Extent) -> Result<()> {
        if let Some(branch) = self.branches.get_mut(self.depth) {
            self.run.node(Way::WithNeighbours, extent, |entries| branch.node.load(entries))?;
            branch.start_at(&self.start, self.direction, false);
            self.depth += 1;
            return Ok(());
        }
        self.note_leaf(extent.offset)?;
        let way = self.stream.as_deref_mut().map_or(Way::WithNeighbours, Way::Ahead);
        let leaves = self.run.footer.leaves;
        self.run.node(way, extent, |entries| self.leaf.node.load(entries, leaves))?;
        self.leaf.start_at(&replace(&mut self.start, Bound::Unbounded), self.direction, true);
        Ok(())
    }

    /// Leaves lie in key order, which bounds any walk and lets a long one read ahead.
    fn note_leaf(&mut self, offset: u64) -> Result<()> {
        if let Some(previous) = self.leaf_offset.replace(offset) {
            let onward = self.direction.order(&previous, &offset).is_lt();
            self.run.or_corrupt(offset, require(onward, "the index's leaves are out of order"))?;
            self.leaves_entered += 1;
            if (self.leaves_entered, self.direction) == (LEAVES_BEFORE_STREAM, Direction::Forward) {
                self.stream = self.run.stream().map(Box::new);
            }
            if self.leaves_entered > 8 && previous / PREFETCH_LEN != offset / PREFETCH_LEN {
                self.run
                    .prefetch(offset.saturating_sub(2 * PREFETCH_LEN)..offset + 2 * PREFETCH_LEN);
            }
        }
        Ok(())
    }
}

impl Cursor for RunCursor {
    fn advance(&mut self) -> Result<bool> {
        loop {
            if let Some(index) = self.leaf.step(self.direction) {
                self.current = index;
                return Ok(true);
            }
            let Some(branch) = self.branches[..self.depth].last_mut() else { return Ok(false) };
            match branch.step(self.direction).map(|index| branch.node.payload(index)) {
                Some(child) => self.enter(child)?,
                None => self.depth -= 1,
            }
        }
    }

    fn key(&self) -> &[u8] {
        self.leaf.node.key(self.current)
    }

    fn address(&self) -> Option<Address> {
        self.leaf.node.payload(self.current)
    }
}
