//! Opening: working out what the files amount to, and then, for a writer, making them say so.

mod adopt;
mod folder;
mod survey;

use std::sync::Arc;

pub use adopt::reindex;
pub use folder::{holds_store, require_store, segment_names};
pub use survey::{Survey, survey};

use super::config::{Config, default_settings};
use super::version::{Catalog, Version};
use super::write::Writer;
use crate::blocks::{BlockFile, Encoding};
use crate::codec::CompressionCodec;
use crate::disk::{Access, Disk, Folder, Lock};
use crate::error::{Result, Tolerate};
use crate::format::names::{self, SegmentName};
use crate::index::Home;
use crate::segment::Shelf;

/// Takes the lock of a store, or of a folder that may become one.
pub fn lock(disk: &Disk) -> Result<Lock> {
    disk.create_folder(Folder::Root)?;
    // Or a power cut could take the whole store, however well its files are synced. One that exists
    // may have just been moved here, and above a new one any folder may be a killed writer's work.
    let exists = disk.list(Folder::Root)?.iter().any(|name| name == names::MANIFEST);
    disk.sync_ancestors(if exists { 1 } else { usize::MAX })?;
    let lock = disk.lock(names::LOCK)?;
    Folder::STANDARD.into_iter().try_for_each(|folder| disk.create_folder(folder))?;
    // Or a power cut could lose a new folder, or a manifest that a killed writer had just renamed.
    disk.sync_folder(Folder::Root)?;
    Ok(lock)
}

/// Opens a store for writing, creating it if need be.
pub fn open(shelf: &Arc<Shelf>, config: &Config) -> Result<(Writer, Lock)> {
    if !holds_store(shelf)? {
        // Bad options must not leave half a store behind.
        config.resolve(&default_settings())?;
    }
    let lock = lock(&shelf.disk)?;
    Ok((recover(shelf, config)?, lock))
}

/// Brings a locked store to a clean state: no torn tail, no journal, no stray file.
pub fn recover(shelf: &Arc<Shelf>, config: &Config) -> Result<Writer> {
    let disk = &shelf.disk;
    let Survey { version, manifest, resumable, journal_damage, .. } =
        survey(shelf, &Home { disk: disk.clone(), in_memory: false }, None)?;
    journal_damage.map_or(Ok(()), Err)?;
    let (settings, codec) = config.resolve(&version.state.settings)?;

    let unchanged = manifest.is_some_and(|listed| listed == version.manifest());
    settle_segments(&version, resumable, unchanged)?;
    let encoding = current_encoding(&version, codec, settings.dictionary)?;
    let publish = !unchanged || settings != version.state.settings;
    let catalog = Arc::new(Catalog::new(version));
    if publish {
        catalog.publish(|version| version.state.settings = settings)?;
    }
    sweep(&catalog.current())?;
    let writer = Writer::new(catalog, config, encoding, resumable)?;

    let stale: Vec<_> = disk
        .list(Folder::Journal)?
        .into_iter()
        .filter(|name| names::parse_journal(name).is_some())
        .collect();
    stale.iter().try_for_each(|name| disk.remove(Folder::Journal, name))?;
    // Or a journal from beyond a gap could come back once new writes have filled the gap. A killed
    // recovery may have removed such a journal already, so this does not depend on finding one.
    disk.sync_folder(Folder::Journal)?;
    Ok(writer)
}

/// Finishes what the last writer left half done in `segments/`.
fn settle_segments(version: &Version, resumable: bool, unchanged: bool) -> Result<()> {
    let disk = version.disk();
    let (present, staged) =
        (segment_names(disk, Folder::Segments)?, segment_names(disk, Folder::Tmp)?);
    for segment in version.segments.iter().filter(|segment| {
        staged.contains(&segment.meta.name) && !present.contains(&segment.meta.name)
    }) {
        let name = segment.meta.name.to_string();
        disk.rename((Folder::Tmp, &name), (Folder::Segments, &name))?;
    }
    // Or a power cut could undo a rename, ours or a killed writer's, that later steps rely on.
    disk.sync_folder(Folder::Segments)?;

    if let Some(last) = version.segments.last().filter(|_| resumable)
        && (!unchanged || last.file()?.len()? != last.meta.len)
    {
        let file = disk.open(Folder::Segments, &last.meta.name.to_string(), Access::Write)?;
        // The same bytes again. This mends a mark that was cut short, and one whose sync had
        // failed.
        let (offset, mark) = last.meta.last_mark(version.state.store_id);
        file.write(offset, &mark)?;
        file.truncate(last.meta.len)?;
        // Or a power cut could mix blocks from the old tail with those appended next.
        file.sync()?;
    }
    Ok(())
}

/// Removes the files that the manifest has no use for.
fn sweep(version: &Version) -> Result<()> {
    let disk = version.disk();
    let mut leftovers = segment_names(disk, Folder::Segments)?;
    version.segments.iter().for_each(|segment| _ = leftovers.remove(&segment.meta.name));
    for successor in &version.segments {
        let replaced =
            Vec::from_iter(leftovers.iter().filter(|name| successor.meta.name.replaces(name)));
        // If the successor is damaged, these may have the only copy of something.
        if !replaced.is_empty() && successor.check().intact()?.is_some() {
            replaced.iter().for_each(|name| disk.discard(Folder::Segments, &name.to_string()));
        }
    }
    for name in disk.list(Folder::Index)? {
        if names::parse_run(&name).is_some_and(|id| version.runs.iter().all(|run| run.id != id)) {
            disk.discard(Folder::Index, &name);
        }
    }
    for name in disk.list(Folder::Tmp)? {
        if names::is_draft(&name) || SegmentName::parse(&name).is_some() {
            disk.discard(Folder::Tmp, &name);
        }
    }
    Ok(())
}

/// The codec with the dictionary that the store was last using, if it should and can go on with it.
fn current_encoding(
    version: &Version,
    codec: Arc<dyn CompressionCodec>,
    wanted: bool,
) -> Result<Arc<Encoding>> {
    let mut carriers = version.segments.iter().filter(|segment| {
        segment.meta.dictionary_id != 0 && segment.meta.name.codec == codec.name()
    });
    let dictionary = match carriers.next_back().filter(|_| wanted) {
        Some(segment) => {
            segment.encoding().intact()?.flatten().and_then(|encoding| encoding.dictionary.clone())
        }
        None => None,
    };
    Ok(Encoding::new(codec, dictionary))
}
