//! Merging the index's runs.

use std::sync::Arc;

use super::Maintenance;
use crate::disk::{Disk, Folder};
use crate::error::{Error, Result};
use crate::index::{self, Run};

/// How many runs there are up to and including the one with this identity. It is gone only if the
/// index has been rebuilt, after which the job that asks must start again.
pub(super) fn count_through(disk: &Disk, runs: &[Arc<Run>], last: Option<u64>) -> Result<usize> {
    let Some(id) = last else { return Ok(0) };
    let at = runs.iter().position(|run| run.id == id);
    at.map(|at| at + 1).ok_or_else(|| Error::Stale { path: disk.folder(Folder::Index) })
}

impl Maintenance {
    /// Merges the runs that are due among those after the run `floor`.
    pub(super) fn merge_due(&self, floor: Option<u64>) -> Result<()> {
        let settling = self.writer.backlog().closing;
        loop {
            let runs = self.version().runs().to_vec();
            let floor = count_through(&self.writer.disk, &runs, floor)?;
            match index::due_for_merge(&runs[floor..], settling) {
                Some(start) => self.merge(&runs, floor + start)?,
                None => return Ok(()),
            }
        }
    }

    /// Merges `runs`, which are the index's first, from `start` on.
    pub(super) fn merge(&self, runs: &[Arc<Run>], start: usize) -> Result<()> {
        let (disk, last) = (&self.writer.disk, runs.last().map(|run| run.id));
        // A long merge stops now and then for the runs that have piled up behind it.
        let merged = index::merge(disk, &runs[start..], start == 0, || self.merge_due(last))?;
        self.writer.commit(|edit| {
            let end = count_through(disk, &edit.runs, last)?;
            edit.runs.splice(start..end, (merged.count() > 0).then_some(merged));
            Ok(())
        })
    }
}
