//! Telling a store from an empty folder, and both from a folder that holds something else.

use crate::disk::{Disk, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::manifest::MAGIC;
use crate::format::{decode, names};
use crate::segment::probe::{self, Probe};

const FOLDERS: [Folder; 4] = [Folder::Segments, Folder::Index, Folder::Journal, Folder::Tmp];

fn is_harmless(name: &str) -> bool {
    [names::LOCK, names::NEW_MANIFEST].contains(&name) || names::is_made_by_the_system(name)
}

/// True for a store in any state, false where one may be created. Touches nothing.
pub fn holds_store(disk: &Disk) -> Result<bool> {
    let refuse = |reason| Err(Error::NotAStore { path: disk.root().into(), reason });
    let entries = disk.list(Folder::Root)?;
    let has = |name: &str| entries.iter().any(|entry| entry == name);
    if has(names::INCOMPLETE) {
        return refuse("it is a backup that did not finish");
    }
    if let Some(bytes) = disk.read_manifest()?.filter(|bytes| bytes.starts_with(MAGIC)) {
        // A newer format is refused here, before a lock is taken.
        let path = disk.path(Folder::Root, names::MANIFEST);
        return decode::manifest(&bytes, &path).none_if_damaged().map(|_| true);
    }
    let mut occupied = false;
    for folder in FOLDERS.into_iter().filter(|folder| has(folder.name())) {
        let inside = disk.list(folder)?;
        // What a first commit makes may be there without it.
        let is_unlisted = |name: &str| {
            has(names::LOCK) && (names::is_draft(name) || names::parse_run(name).is_some())
        };
        occupied |= inside.iter().any(|name| !is_harmless(name) && !is_unlisted(name));
        if folder == Folder::Journal
            && inside.iter().any(|name| names::parse_journal(name).is_some())
        {
            return Ok(true);
        }
    }
    for name in probe::list(disk)? {
        if has(names::LOCK) || Probe::of(disk, &name)?.is_some() {
            return Ok(true);
        }
    }
    // What is left is a store without records, or one whose creation was interrupted.
    let laid_out = has(names::LOCK) && has(Folder::Segments.name());
    let is_ours = |entry: &String| {
        FOLDERS.iter().any(|folder| folder.name() == entry)
            || is_harmless(entry)
            || entry == names::MANIFEST && laid_out
    };
    if occupied || !entries.iter().all(is_ours) {
        return refuse("the folder holds other files");
    }
    Ok(has(names::MANIFEST))
}

/// Refuses a store whose keys may have gone back to older values without anyone having been told.
pub fn require_no_pending_repair(disk: &Disk) -> Result<()> {
    let reason = "a repair was interrupted before it could say which keys it changed";
    match disk.open(Folder::Root, names::REPAIR_REPORT).none_if_missing()? {
        Some(report) => Err(Error::corrupt(&report.path, 0, reason)),
        None => Ok(()),
    }
}

pub fn require_store(disk: &Disk) -> Result<()> {
    let reason = "the folder is empty or does not exist";
    if holds_store(disk)? {
        Ok(())
    } else {
        Err(Error::NotAStore { path: disk.root().into(), reason })
    }
}
