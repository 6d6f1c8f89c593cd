//! Mends damaged segments with blocks from a backup.
//!
//! A block's checksums tie it to one offset in one segment, and the backup's marks show whether its
//! copy of that segment is from this store's own past. So a mended file is the very one that was
//! lost, and takes its place without a commit.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::RepairReport;
use super::source::{FoundSegment, for_each_source};
use crate::blocks::BlockReader;
use crate::disk::{self, Disk, File, Folder, TempName};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::Kind;
use crate::format::{decode, legacy, names};
use crate::progress::Progress;
use crate::segment::Env;
use crate::segment::probe::{self, Likeness, Probe};
use crate::store::check::inspect::Inspection;
use crate::store::open::{Loaded, require_store, set_aside};

pub fn restore(
    env: &Arc<Env>,
    loaded: &Loaded,
    backup: &Disk,
    report: &mut RepairReport,
    progress: &Progress,
) -> Result<()> {
    require_store(backup)?;
    let state = &loaded.log.manifest.state;
    let (mut copies, mut foreign) = (BTreeMap::new(), false);
    for name in probe::list(backup)? {
        match Probe::of(backup, &name)? {
            Some(probe) if probe.meta.mark.store_id == state.store_id => {
                _ = copies.insert(probe.meta.id(), probe.meta)
            }
            other => foreign |= other.is_some(),
        }
    }
    if foreign && copies.is_empty() {
        let (backup, store) = (backup.root().display(), env.disk.root().display());
        return Err(Error::InvalidArgument(format!(
            "{backup} is not a backup of {store}, but another store"
        )));
    }
    for_each_source(env, loaded, progress, |source, inspection| {
        let Some(meta) = copies.get(&source.meta.id()).filter(|_| !inspection.damage.is_empty())
        else {
            return Ok(());
        };
        let copy = Arc::new(backup.open(Folder::Segments, &meta.name.to_string())?);
        let has_grown = source.found.as_ref().map(|(_, own)| probe::has_mark_of(own, meta));
        if has_grown.transpose()? != Some(true)
            && probe::compare(&copy, &source.meta, &state.history)? == Likeness::Other
        {
            return Ok(());
        }
        mend(&env.disk, &source, &inspection, (&copy, meta.len), report)
    })
}

fn mend(
    disk: &Disk,
    source: &FoundSegment,
    inspection: &Inspection,
    (copy, marked_len): (&Arc<File>, u64),
    report: &mut RepairReport,
) -> Result<()> {
    let draft = names::draft(disk::new_id());
    let (mended, _draft) = TempName::create(disk, Folder::Segments, draft.clone())?;
    if let Some((_, file)) = &source.found {
        mended.copy_from(file, 0..file.len()?, |_| Ok(()))?;
    }
    let mut restored_bytes = 0;
    for damage in &inspection.damage {
        // What follows the copy's last mark may have been written to the copy.
        let range = damage.bytes.start..damage.bytes.end.min(source.meta.len).min(marked_len);
        let mut blocks = BlockReader::new(copy.clone(), source.meta.framing(), range);
        while let Some(block) = blocks.read_past_damage()? {
            // Format 1 ended a backup with a seal, where the store has its next records.
            let is_seal = block.head.kind == Kind::Mark
                && decode::mark(block.content()).is_ok_and(|mark| legacy::is_sealed(&mark));
            if block.body().is_ok() && (!is_seal || block.end() == source.meta.len) {
                mended.write(block.offset, &block.bytes)?;
                restored_bytes += block.bytes.len() as u64;
            }
        }
    }
    if restored_bytes == 0 {
        return Ok(());
    }
    // Or a power cut could leave a torn file in the place of one that was only damaged.
    mended.sync()?;
    let name = source.found.as_ref().map_or(&source.meta.name, |(name, _)| name).to_string();
    report.set_aside.extend(set_aside(disk, Folder::Segments, &name).none_if_missing()?);
    disk.rename((Folder::Segments, &draft), (Folder::Segments, &name))?;
    report.restored_bytes += restored_bytes;
    Ok(())
}
