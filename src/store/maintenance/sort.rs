//! Packing a compaction's values in the order of their keys.

use std::sync::Arc;

use crate::blocks::Packer;
use crate::error::{Error, Result};
use crate::format::record::RecordHead;
use crate::index::{Merged, Run};
use crate::store::read::{Entry, Loaded, MAX_JOB_BYTES, load};
use crate::store::version::Version;
use crate::threads::Pool;

/// Packs the values that `runs` point at in `version`. `append` gets the blocks, and how many stored
/// bytes they stand for.
pub fn pack_in_order(
    pool: &Pool<'static>,
    runs: &[Arc<Run>],
    version: &Version,
    packer: impl Fn() -> Packer,
    mut append: impl FnMut(Vec<u8>, u64) -> Result<()>,
) -> Result<()> {
    let mut sorted = Merged::of_runs(runs)?;
    let next_job = || {
        let (mut entries, mut heap_bytes, mut stored) = (Vec::new(), 0, 0);
        while heap_bytes < MAX_JOB_BYTES
            && let Some((key, Some(address))) = sorted.read()?
        {
            let entry = Entry::at(version, key, address)?;
            (heap_bytes, stored) = (heap_bytes + entry.heap_bytes(), stored + address.stored);
            entries.push(entry);
        }
        let packer = packer();
        Ok((!entries.is_empty()).then_some(move || Ok((pack(entries, packer)?, stored))))
    };
    pool.run_in_order(next_job, |(blocks, stored)| append(blocks, stored))
}

fn pack(entries: Vec<Entry>, mut packer: Packer) -> Result<Vec<u8>> {
    let (parcel, outcome) = load(entries);
    outcome?;
    for entry in parcel.open() {
        let entry = entry?;
        let Some(loaded @ Loaded { value: Some(value), .. }) = &entry.loaded else {
            return Err(Error::corrupt(
                entry.file.path(),
                entry.address.offset,
                "the block has changed",
            ));
        };
        let (key, time_ms, metadata) = (entry.key(), loaded.time_ms, &loaded.metadata[..]);
        let (record, label) =
            (RecordHead { key, time_ms, metadata, ..RecordHead::default() }, entry.label()?);
        packer.push(&label.as_ref().map_or(record, |label| label.on(record)), value)?;
    }
    packer.finish()
}
