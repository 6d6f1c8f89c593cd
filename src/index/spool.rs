//! Sorts any number of entries into runs, in bounded memory.

use std::sync::Arc;

use super::{Run, RunWriter, due_for_merge, merge};
use crate::disk::Disk;
use crate::error::Result;
use crate::format::node::Address;

const MEMORY_BYTES: usize = 8 << 20;

/// Takes entries in the order of the log, so that a later one overrides an earlier one.
pub struct Spool {
    disk: Disk,
    entries: Vec<(Box<[u8]>, Option<Address>)>,
    bytes: usize,
    runs: Vec<Arc<Run>>,
}

impl Spool {
    pub fn new(disk: &Disk) -> Self {
        Self { disk: disk.clone(), entries: Vec::new(), bytes: 0, runs: Vec::new() }
    }

    /// Adds an entry in memory. Call [`Self::spill_if_full`] every so often.
    pub fn push(&mut self, key: &[u8], address: Option<Address>) {
        self.bytes += key.len() + 80;
        self.entries.push((key.into(), address));
    }

    /// Writes the entries in memory out as a run, if there are many.
    pub fn spill_if_full(&mut self) -> Result<()> {
        if self.bytes >= MEMORY_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<()> {
        if self.entries.is_empty() {
            return Ok(());
        }
        self.entries.sort_by(|a, b| a.0.cmp(&b.0));
        let mut writer = RunWriter::new(&self.disk)?;
        for same in self.entries.chunk_by(|a, b| a.0 == b.0) {
            let addresses = same.iter().map(|(_, address)| *address);
            writer
                .push(&same[0].0, addresses.reduce(|older, newer| newer?.over(older)).flatten())?;
        }
        self.runs.push(writer.finish()?);
        self.entries.clear();
        self.bytes = 0;
        if let Some(start) = due_for_merge(&self.runs, false) {
            let merged = merge(&self.disk, &self.runs[start..], false, || Ok(()))?;
            self.runs.splice(start.., [merged]);
        }
        Ok(())
    }

    /// The runs, oldest first.
    pub fn finish(mut self) -> Result<Vec<Arc<Run>>> {
        self.spill()?;
        Ok(self.runs)
    }
}
