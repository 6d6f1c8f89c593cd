//! Where a scan stands, in a form that outlives the process.

use std::fmt;
use std::str::FromStr;

use super::{StoredFile, View};
use crate::error::{Error, Result};
use crate::format::checksum;

/// A place in a view's files.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Point {
    pub file: usize,
    pub offset: u64,
    /// How many records of the block at `offset` are behind. `None` stands for the first block that
    /// starts there or later.
    pub slot: Option<u32>,
}

impl Point {
    pub fn start_of(file: usize) -> Self {
        Self { file, offset: 0, slot: None }
    }
}

/// What is left of a [`Scan`](crate::Scan), as one line of text that
/// [`scan_from`](crate::GzStore::scan_from) takes in any process.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = gzstore::GzStore::open(folder.path())?;
/// # store.put("a", "")?;
/// # store.put("b", "")?;
/// let mut scan = store.scan();
/// scan.next();
/// let saved = scan.bookmark().to_string();
/// assert_eq!(store.scan_from(&saved.parse()?)?.count(), 1);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bookmark {
    store_id: u64,
    /// Each is a file's identity, the position to fall back on, an offset, and a slot plus one.
    from: [u64; 4],
    to: [u64; 4],
}

impl Bookmark {
    pub(super) fn new(view: &View, files: &[StoredFile], from: Point, to: Point) -> Self {
        let describe = |point: Point, past_the_segments| {
            let position = view.version.segments.get(point.file).map(|it| it.meta.position());
            let id = files.get(point.file).map_or(0, |file| file.id);
            let slot = point.slot.map_or(0, |slot| u64::from(slot) + 1);
            [id, position.unwrap_or(past_the_segments), point.offset, slot]
        };
        // A journal's records move into the last segment, or into later ones.
        let (from, to) = (describe(from, view.version.last_position()), describe(to, u64::MAX));
        Self { store_id: view.version.state.store_id, from, to }
    }

    /// Where a file has gone, the range takes in all of the one that has its records now.
    pub(super) fn range(&self, view: &View, files: &[StoredFile]) -> Result<[Point; 2]> {
        let segments = &view.version.segments;
        if self.store_id != view.version.state.store_id {
            let root = view.version.disk().root().display();
            return Err(Error::InvalidArgument(format!("the bookmark is not one of {root}")));
        }
        let find = |[id, _, offset, slot]: [u64; 4]| {
            let file = files.iter().position(|file| file.id == id && offset <= file.len)?;
            Some(Point { file, offset, slot: slot.checked_sub(1).map(|slot| slot as u32) })
        };
        let successor = |position| segments.partition_point(|it| it.meta.position() < position);
        let end = Some(successor(self.to[1]) + 1).filter(|&end| end <= segments.len());
        Ok([
            find(self.from).unwrap_or(Point::start_of(successor(self.from[1]))),
            find(self.to).unwrap_or(Point::start_of(end.unwrap_or(files.len()))),
        ])
    }
}

impl fmt::Display for Bookmark {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let numbers = [self.store_id].into_iter().chain(self.from).chain(self.to);
        let text = String::from_iter(numbers.map(|number| format!("{number:x}-")));
        write!(f, "{text}{:x}", checksum(0, text.as_bytes()))
    }
}

impl FromStr for Bookmark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let mut numbers = text.split('-').map(|hex| u64::from_str_radix(hex, 16).unwrap_or(0));
        let mut next = |_| numbers.next().unwrap_or(0);
        let (store_id, from, to) =
            (next(0), std::array::from_fn(&mut next), std::array::from_fn(&mut next));
        let bookmark = Some(Self { store_id, from, to }).filter(|it| it.to_string() == text);
        bookmark.ok_or_else(|| Error::InvalidArgument(format!("{text:.200?} is no whole bookmark")))
    }
}
