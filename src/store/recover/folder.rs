//! Telling a store from an empty folder, and both from a folder that holds something else.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::disk::{Access, Disk, Folder};
use crate::error::{Error, Result, Tolerate};
use crate::format::manifest::MAGIC;
use crate::format::names::{self, SegmentName};
use crate::segment::{self, Shelf};

/// The segments that a folder has by name. Other files are none of our business.
pub fn segment_names(disk: &Disk, folder: Folder) -> Result<BTreeSet<SegmentName>> {
    Ok(disk.list(folder)?.iter().filter_map(|name| SegmentName::parse(name)).collect())
}

/// True for a store in any state, false where one may be created. Touches nothing.
pub fn holds_store(shelf: &Shelf) -> Result<bool> {
    let disk = &shelf.disk;
    let refuse = |reason| Err(Error::NotAStore { path: disk.root().into(), reason });
    let entries = disk.list(Folder::Root)?;
    let has = |name: &str| entries.iter().any(|entry| entry == name);
    if has(names::INCOMPLETE) {
        return refuse("it is a backup that did not finish");
    }
    let manifest = shelf.manifest_bytes()?;
    if manifest.as_ref().is_some_and(|bytes| bytes.starts_with(MAGIC)) {
        return shelf.decode_manifest(manifest.as_deref()).map(|_| true);
    }
    let mut occupied = false;
    for folder in Folder::STANDARD.into_iter().filter(|folder| has(folder.name())) {
        for name in disk.list(folder)? {
            occupied = true;
            if folder == Folder::Journal && names::parse_journal(&name).is_some() {
                return Ok(true);
            }
            if let Some(parsed) = SegmentName::parse(&name).filter(|_| folder == Folder::Segments) {
                let file = Arc::new(disk.open(folder, &name, Access::Read)?);
                let ours = segment::read_header(&file, &parsed).intact()?.is_some()
                    || segment::read_last_mark(&file, &parsed).intact()?.is_some();
                if ours || has(names::LOCK) {
                    return Ok(true);
                }
            }
        }
    }
    // What is left is a store without records, or one whose creation was interrupted.
    let laid_out = has(names::LOCK) && has(Folder::Segments.name());
    let harmless = |entry: &String| {
        Folder::STANDARD.iter().any(|folder| folder.name() == entry)
            || [names::LOCK, names::NEW_MANIFEST, "lost+found", ".DS_Store"]
                .contains(&entry.as_str())
            || entry == names::MANIFEST && laid_out
    };
    if occupied || !entries.iter().all(harmless) {
        return refuse("the folder holds other files");
    }
    Ok(has(names::MANIFEST))
}

pub fn require_store(shelf: &Shelf) -> Result<()> {
    let absent = || Error::NotAStore {
        path: shelf.disk.root().into(),
        reason: "the folder is empty or does not exist",
    };
    if holds_store(shelf)? { Ok(()) } else { Err(absent()) }
}
