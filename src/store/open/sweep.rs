//! Clears away the files that the manifest does not list. A segment or a journal is deleted only if
//! it is proved to hold nothing that the store lacks. Any other goes to `damaged/`.

use std::path::PathBuf;

use super::log::{Log, Stray};
use crate::blocks::{BlockFile, Check, walk_to_flaw};
use crate::disk::{Disk, Folder};
use crate::error::{Result, ResultExt};
use crate::format::names::{self, SegmentName};
use crate::journal::{JournalFile, JournalFiles};
use crate::segment::Segment;
use crate::segment::probe::{self, Likeness};
use crate::store::version::Version;

/// Keeps a file in `damaged/`, durably. The caller removes the original.
pub fn set_aside(disk: &Disk, folder: Folder, name: &str) -> Result<PathBuf> {
    keep_as(disk, name, |free| disk.link_or_copy(&disk.open(folder, name)?, Folder::Damaged, free))
}

/// Has `create` make a file in `damaged/`, under a free name that ends in `name`.
pub fn keep_as(
    disk: &Disk,
    name: &str,
    create: impl FnOnce(&str) -> Result<()>,
) -> Result<PathBuf> {
    disk.create_folder(Folder::Damaged)?;
    let (taken, mut free) = (disk.list(Folder::Damaged)?, name.to_owned());
    for number in 1.. {
        if !taken.contains(&free) {
            break;
        }
        free = format!("{number}-{name}");
    }
    create(&free)?;
    // Or a power cut could lose the only name that the file has left.
    for folder in [Folder::Damaged, Folder::Root] {
        disk.sync_folder(folder)?;
    }
    Ok(disk.path(Folder::Damaged, &free))
}

/// Keeps what is about to be cut off the last segment, if it ends in writes that no journal has.
/// After a power cut they had not been synced, but a later copy of the file looks the same.
pub fn keep_unjournaled_tail(version: &Version, last: &Segment) -> Result<()> {
    let Some((file, Likeness::Same)) = last.find()? else { return Ok(()) };
    let Some((mark, _)) = probe::last_mark(&file, last.framing(), last.meta.len)? else {
        return Ok(());
    };
    let mut known = version.state.history.clone();
    version.journals.iter().for_each(|journal| known.push(journal.last_write()));
    if known.has(mark.write) {
        return Ok(());
    }
    let (disk, cut) = (version.disk(), last.meta.len);
    let copy_tail = |name: &str| {
        let copy = disk.create(Folder::Damaged, name)?;
        copy.copy_from(&file, cut..file.len()?, |_| Ok(()))?;
        // Or a power cut could leave the name without the contents.
        copy.sync()
    };
    keep_as(disk, &format!("from-{cut}-of-{}", last.meta.name), copy_tail).map(drop)
}

/// Gives their names to the segments that were committed just before a crash.
pub fn name_drafts(version: &Version) -> Result<()> {
    let (disk, present) = (version.disk(), probe::list(version.disk())?);
    for segment in version.segments.iter().filter(|segment| !present.contains(&segment.meta.name)) {
        let (name, draft) = (segment.meta.name.to_string(), names::draft(segment.meta.id()));
        for from in [(Folder::Segments, draft.as_str()), (Folder::Tmp, &name)] {
            disk.rename(from, (Folder::Segments, &name)).none_if_missing()?;
        }
    }
    // Or a power cut could undo a rename, ours or a killed writer's, that later steps rely on.
    disk.sync_folder(Folder::Segments)
}

pub fn clear_segments_and_runs(version: &Version, log: &Log) -> Result<()> {
    let disk = version.disk();
    // For each segment, once it is needed: whether all its checksums are right.
    let mut intact = vec![None; version.segments.len()];
    for stray in &log.strays {
        let name = stray.name.to_string();
        if !(stray.is_in_the_past(&log.manifest)
            && successors_are_intact(version, stray, &mut intact)?)
        {
            set_aside(disk, Folder::Segments, &name).none_if_missing()?;
        }
        disk.remove(Folder::Segments, &name)?;
    }
    for folder in [Folder::Segments, Folder::Index, Folder::Journal, Folder::Tmp] {
        for name in disk.list(folder)? {
            let is_spent = match folder {
                _ if names::is_draft(&name) => true,
                Folder::Index => names::parse_run(&name)
                    .is_some_and(|id| version.runs().iter().all(|run| run.id != id)),
                Folder::Tmp => SegmentName::parse(&name).is_some(),
                _ => false,
            };
            if is_spent {
                disk.discard(folder, &name);
            }
        }
    }
    if log.strays.is_empty() {
        return Ok(());
    }
    // Or a power cut could show other tools the strays again, deleted values and all.
    disk.sync_folder(Folder::Segments)
}

/// If a segment that took a stray's place is damaged, the stray may have the only copy of something.
fn successors_are_intact(
    version: &Version,
    stray: &Stray,
    intact: &mut [Option<bool>],
) -> Result<bool> {
    // The writes of a stray beyond the end of the log are in the last segment.
    let first = stray.name.first.min(version.last_position());
    for (segment, intact) in version.segments.iter().zip(intact) {
        if segment.meta.name.first <= stray.name.last && first <= segment.meta.name.last {
            if intact.is_none() {
                let walked =
                    walk_to_flaw(&**segment, 0..segment.meta.len, Check::Checksums, |_| Ok(()));
                *intact = Some(walked.none_if_damaged()?.is_some());
            }
            if *intact == Some(false) {
                return Ok(false);
            }
        }
    }
    Ok(true)
}

/// Clears `journal/`, once the writes that follow on from the segments have been moved into them.
pub fn clear_journals(version: &Version) -> Result<()> {
    let disk = version.disk();
    for (first_seq, found) in JournalFiles::open(disk)?.0 {
        if !is_spent(version, first_seq, &found)? {
            set_aside(disk, Folder::Journal, &names::journal(first_seq))?;
        }
        disk.remove(Folder::Journal, &names::journal(first_seq))?;
    }
    // Or a journal from beyond a gap could come back once new writes have filled the gap. A killed
    // recovery may have removed such a journal already, so this does not depend on finding one.
    disk.sync_folder(Folder::Journal)
}

/// Whether a journal has no whole write, or only writes that a segment has.
fn is_spent(version: &Version, first_seq: u64, found: &JournalFile) -> Result<bool> {
    let state = &version.state;
    let journal = found.journal(state.store_id, first_seq);
    journal.catch_up(found.file.len()?)?;
    let is_own = found.header.is_none_or(|header| header.store_id == state.store_id);
    if !is_own || journal.table().end.records == 0 {
        return Ok(is_own);
    }
    let last = journal.last_write();
    let holder = version.segments.iter().find(|segment| segment.meta.mark.write.seq >= last.seq);
    let found = holder.map(|segment| segment.find()).transpose()?.flatten();
    Ok(state.history.has(last) && matches!(found, Some((_, Likeness::Same))))
}
