//! What a repair cost, by key.

use std::collections::BTreeSet;
use std::ops::Bound;
use std::path::PathBuf;

use super::Repair;
use crate::disk::Folder;
use crate::error::{Result, Tolerate};
use crate::format::names::SegmentName;
use crate::index::Direction;
use crate::store::check::Damage;
use crate::store::check::inspect::{Inspection, name_live_keys};
use crate::store::read::View;

/// What [`GzStore::repair`](crate::GzStore::repair) did.
///
/// Where the index was lost too, damage may hide keys that are in neither list. Its byte ranges are
/// then all that is known.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairReport {
    /// What could not be saved of the segments and journals.
    pub damage: Vec<Damage>,
    /// The keys that had a value and now have none, sorted.
    pub lost: Vec<Vec<u8>>,
    /// The keys that went back to an older value, deleted ones among them, sorted.
    pub reverted: Vec<Vec<u8>>,
    /// Where the damaged and foreign files now are, in the store's `damaged` folder.
    pub set_aside: Vec<PathBuf>,
}

impl Repair<'_> {
    /// Works out which keys suffered. Segments from `rescued` on hold what was saved of the
    /// journals.
    pub(super) fn conclude(
        mut self,
        before: Option<&View>,
        after: &View,
        rescued: u64,
    ) -> Result<RepairReport> {
        for meta in self
            .expected
            .iter()
            .filter(|meta| !self.kept.iter().any(|name| name.replaces(&meta.name)))
        {
            let path = self.shelf.disk.path(Folder::Segments, &meta.name.to_string());
            self.inspections.entry(meta.id).or_insert_with(|| {
                Inspection::of_missing(Damage::new(&path, 0..meta.len, "the file is missing"))
            });
        }
        let indexed = before
            .map(|view| name_live_keys(view, &mut self.inspections).intact())
            .transpose()?
            .flatten()
            .is_some();
        let mut in_segments =
            Vec::from_iter(self.inspections.into_values().flat_map(|inspection| inspection.damage));
        in_segments.sort_by(|a, b| (&a.path, a.bytes.start).cmp(&(&b.path, b.bytes.start)));
        let mut report = self.report;
        report.damage.splice(..0, in_segments);

        let (mut lost, mut reverted) = (BTreeSet::new(), BTreeSet::new());
        for damage in &report.damage {
            let name = damage.path.file_name().and_then(|name| SegmentName::parse(name.to_str()?));
            for key in &damage.keys {
                match after.lookup(key)? {
                    Some(address)
                        if name.as_ref().is_some_and(|name| address.position > name.last)
                            && (!indexed || address.position >= rescued) => {}
                    Some(_) => drop(reverted.insert(key.clone())),
                    None => drop(lost.insert(key.clone())),
                }
            }
        }
        // A key that is back lost its tombstone, which only the old index remembers.
        if let Some(before) = before.filter(|_| indexed && !report.damage.is_empty()) {
            let mut entries = after.entries(Direction::Forward, Bound::Unbounded)?;
            while let Some((key, address)) = entries.read()? {
                if address.is_some_and(|address| address.position < rescued)
                    && before.lookup(key).intact()? == Some(None)
                {
                    reverted.insert(key.to_vec());
                }
            }
        }
        (report.lost, report.reverted) = (Vec::from_iter(lost), Vec::from_iter(reverted));
        Ok(report)
    }
}
