//! Whether the objects under a path are one whole, closed store.
//!
//! On a disk, what is missing can be worked around or left to the reads that need it. In a bucket it
//! most likely means that an upload is under way or has failed.

use crate::disk::{Disk, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::{decode, names};
use crate::segment::probe;

/// Reads only the manifest and the listing.
pub fn require_whole_upload(disk: &Disk) -> Result<()> {
    let refuse = |folder, name: &str, reason| {
        Err(Error::Incomplete { path: disk.path(folder, name), reason })
    };
    let len_of = |folder, name: &str| {
        disk.open(folder, name).none_if_missing()?.map(|file| file.len()).transpose()
    };
    let Some(bytes) = disk.read_manifest()? else {
        return refuse(Folder::Root, names::MANIFEST, "is missing");
    };
    let (manifest, _) = decode::manifest(&bytes, &disk.path(Folder::Root, names::MANIFEST))?;
    // An upload that deletes nothing leaves the files of earlier states, which do no harm.
    let last_seq = manifest.state.history.last().seq;
    for name in disk.list(Folder::Journal)? {
        if names::parse_journal(&name).is_some_and(|first_seq| first_seq > last_seq) {
            return refuse(Folder::Journal, &name, "is of a store that was open");
        }
    }
    let mut unlisted = probe::list(disk)?;
    for meta in &manifest.segments {
        unlisted.remove(&meta.name);
        let name = meta.name.to_string();
        match len_of(Folder::Segments, &name)? {
            None => return refuse(Folder::Segments, &name, "is missing"),
            Some(len) if len == meta.len => {}
            Some(_) => return refuse(Folder::Segments, &name, "is not as long as listed"),
        }
    }
    let is_replaced = |name| manifest.segments.iter().any(|meta| meta.name.replaces(name));
    if let Some(name) = unlisted.iter().find(|name| !is_replaced(name)) {
        return refuse(Folder::Segments, &name.to_string(), "is newer than the manifest");
    }
    for name in manifest.runs.iter().map(|&id| names::run(id)) {
        if len_of(Folder::Index, &name)?.is_none() {
            return refuse(Folder::Index, &name, "is missing");
        }
    }
    Ok(())
}
