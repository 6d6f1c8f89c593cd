//! Opening for writing: takes the lock, and finishes what the last writer left half done.

use std::sync::Arc;

use super::detect::{holds_store, require_no_pending_repair};
use super::load::load_sound;
use super::log::Basis;
use super::sweep;
use crate::blocks::{BlockFile, Encoding};
use crate::codec::CompressionCodec;
use crate::disk::{Disk, Folder, WriteLock};
use crate::error::{Result, ResultExt};
use crate::format::manifest::SegmentMeta;
use crate::format::names;
use crate::segment::{Env, trim};
use crate::store::catalog::Catalog;
use crate::store::config::{Config, default_settings};
use crate::store::version::Version;
use crate::store::write::Writer;

/// Takes the lock of a store, or of a folder that may become one.
pub fn lock(disk: &Disk, config: &Config) -> Result<(Arc<Env>, WriteLock)> {
    disk.create_root(0o777)?;
    // Or a power cut could take the whole store, however well its files are synced. One that exists
    // may have just been moved here, and above a new one any folder may be a killed writer's work.
    let exists = disk.list(Folder::Root)?.iter().any(|name| name == names::MANIFEST);
    disk.sync_ancestors(if exists { 1 } else { usize::MAX })?;
    let (disk, lock) = disk.lock()?;
    for folder in Folder::STANDARD {
        disk.create_folder(folder)?;
        disk.open_folder(folder)?;
    }
    // Or a power cut could lose a new folder, or a manifest that a killed writer had just renamed.
    disk.sync_folder(Folder::Root)?;
    Ok((config.env(disk), lock))
}

/// Opens a store for writing, creating it if need be.
pub fn open(disk: &Disk, config: &Config) -> Result<(Writer, WriteLock)> {
    if !holds_store(disk)? {
        // Bad options must not leave half a store behind.
        config.resolve(&default_settings())?;
    }
    let (env, lock) = lock(disk, config)?;
    require_no_pending_repair(&env.disk)?;
    Ok((recover(&env, config)?, lock))
}

/// Brings a locked store to a clean state: no torn tail, no journal, no stray file.
///
/// This is also the migration from format 1, whose segments and runs stay as they are. The new
/// manifest is its one commit.
pub fn recover(env: &Arc<Env>, config: &Config) -> Result<Writer> {
    let (version, loaded) = load_sound(env, None)?;
    let (settings, codec) = config.resolve(&version.state.settings)?;
    let encoding = current_encoding(&version, codec, settings.dictionary)?;
    if let Some(last) = version.segments.last() {
        sweep::keep_unjournaled_tail(&version, last)?;
        trim(&env.disk, last)?;
        if loaded.log.basis == Basis::Segments {
            // Or a power cut could tear what a killed writer had appended and the rebuild took in.
            // Windows syncs only what is open for writing.
            let name = last.meta.name.to_string();
            match env.disk.open_exclusive(Folder::Segments, &name).none_if_missing()?.flatten() {
                None if cfg!(windows) => {}
                writable => writable.map_or_else(|| last.file(), |file| Ok(file.into()))?.sync()?,
            }
        }
    }

    let live = (!version.state.counted).then(|| version.count_live()).transpose()?;
    // A change that the last writer appended may be readable and yet not on the disk.
    let rewrite = !loaded.is_tidy || live.is_some() || settings != version.state.settings;
    let catalog = Arc::new(Catalog::new(version));
    if rewrite {
        catalog.commit(|edit| {
            for (segment, live) in edit.segments.iter_mut().zip(live.into_iter().flatten()) {
                *segment = segment.updated(SegmentMeta { live, ..segment.meta.clone() });
            }
            (edit.state.settings, edit.state.counted) = (settings, true);
            Ok(())
        })?;
    }
    sweep::name_drafts(&catalog.current())?;
    sweep::clear_segments_and_runs(&catalog.current(), &loaded.log)?;
    let writer = Writer::new(catalog, config, encoding)?;
    sweep::clear_journals(&writer.catalog.current())?;
    Ok(writer)
}

/// The codec with the dictionary that the store was last using, if it should and can go on with it.
fn current_encoding(
    version: &Version,
    codec: Arc<dyn CompressionCodec>,
    wanted: bool,
) -> Result<Arc<Encoding>> {
    let carrier = version.segments.iter().rfind(|segment| {
        wanted && segment.meta.dictionary_id != 0 && segment.meta.name.codec == codec.name()
    });
    let stored = carrier.map(|segment| segment.dictionary().none_if_damaged()).transpose()?;
    Ok(Encoding::new(codec, stored.flatten().flatten()))
}
