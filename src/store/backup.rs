//! A consistent copy of a store that is in use, new or brought up to date.

use std::io::ErrorKind;
use std::path::Path;
use std::sync::Arc;

use super::catalog::write_manifest;
use super::config::Config;
use super::open;
use super::read::View;
use super::version::Version;
use crate::blocks::{BlockFile, BlockReader};
use crate::disk::{Disk, File, Folder, TempName};
use crate::error::{Error, Result, ResultExt};
use crate::format::history::WriteId;
use crate::format::manifest::Manifest;
use crate::format::{decode, names};
use crate::progress::Progress;
use crate::segment::probe::{self, Likeness};
use crate::segment::{Env, Segment};

#[derive(Clone, Copy, PartialEq)]
pub enum IfOccupied {
    Refuse,
    Update,
}

pub fn backup(
    view: &View,
    path: &Path,
    if_occupied: IfOccupied,
    progress: &Progress,
) -> Result<()> {
    view.check()?;
    let version = &view.version;
    let unlocked = version.disk().for_folder(path)?;
    let present = unlocked.list(Folder::Root)?;
    let is_new = present.iter().all(|name| names::is_made_by_the_system(name));
    let is_unfinished = present.iter().any(|name| name == names::INCOMPLETE);
    if !is_new && if_occupied == IfOccupied::Refuse {
        return Err(Error::io("back up into", path, ErrorKind::DirectoryNotEmpty.into()));
    } else if !is_new && !is_unfinished {
        open::require_store(&unlocked)?;
    }
    let disk = version.disk().create_copy_at(path)?;
    if is_new {
        // Until this goes the folder refuses to open, so that part of a store cannot pass for the whole.
        disk.create(Folder::Root, names::INCOMPLETE)?;
    }
    let config =
        Config { codecs: version.env.codecs.clone(), threads: Some(0), ..Config::default() };
    let (env, _lock) = open::lock(&disk, &config)?;
    let disk = &env.disk;
    let old = earlier_backup(view, &env)?;

    // What takes long comes first, and leaves an earlier backup as it is.
    let present = |segment| old.as_ref().map_or(Ok(0), |old| present_len(old, segment));
    let lengths = version.segments.iter().map(|it| present(it)).collect::<Result<Vec<_>>>()?;
    let segments = version.segments.iter().zip(lengths);
    progress.expect(segments.clone().map(|(segment, len)| segment.meta.len - len).sum());
    let mut drafts = Vec::new();
    for (segment, len) in segments.clone() {
        if old.is_some() {
            check_rest(segment, len, progress)?;
        }
        if len == 0 {
            let (copy, name) =
                TempName::create(disk, Folder::Segments, names::draft(segment.meta.id()))?;
            copy_rest(segment, &copy, 0, progress)?;
            drafts.push(name);
        }
    }
    let has_run = |id| old.iter().flat_map(|old| &old.index.listed).any(|run| run.id == id);
    version.with_index(|| {
        version.runs().iter().filter(|run| !has_run(run.id)).try_for_each(|run| run.copy_to(disk))
    })?;

    if !is_new && !is_unfinished {
        disk.create(Folder::Root, names::INCOMPLETE)?;
        // Or a power cut could leave a mixture of both that does not say so.
        disk.sync_folder(Folder::Root)?;
    }
    let mut leaving = probe::list(disk)?;
    for (segment, len) in segments {
        let name = segment.meta.name.to_string();
        leaving.remove(&segment.meta.name);
        if len == 0 {
            disk.rename(
                (Folder::Segments, &names::draft(segment.meta.id())),
                (Folder::Segments, &name),
            )?;
        } else if len < segment.meta.len {
            let shared = || {
                Error::io(
                    "append to",
                    &disk.path(Folder::Segments, &name),
                    ErrorKind::PermissionDenied.into(),
                )
            };
            copy_rest(
                segment,
                &disk.open_exclusive(Folder::Segments, &name)?.ok_or_else(shared)?,
                len,
                progress,
            )?;
        }
    }
    leaving.iter().try_for_each(|name| disk.remove(Folder::Segments, &name.to_string()))?;
    replace_journals(view, disk)?;
    // Or a power cut could leave a manifest that lists runs whose names are lost.
    disk.sync_folder(Folder::Index)?;
    write_manifest(disk, &version.manifest())?;

    // Recovery packs the journals, which leaves a closed store whose segments are the whole truth.
    open::recover(&env, &config)?.catalog.tidy()?;
    disk.remove(Folder::Root, names::INCOMPLETE)?;
    // Or a power cut could make a finished backup refuse to open.
    disk.sync_folder(Folder::Root)
}

/// The backup in `env`'s folder, if any ever finished. It must hold no write that `view` lacks.
fn earlier_backup(view: &View, env: &Arc<Env>) -> Result<Option<Version>> {
    let (disk, state) = (&env.disk, &view.version.state);
    let refuse = |why| {
        let (backup, store) = (disk.root().display(), view.version.disk().root().display());
        Err(Error::InvalidArgument(format!("{backup} is no earlier backup of {store}: {why}")))
    };
    let bytes = disk.read_manifest()?.unwrap_or_default();
    let listed = decode::manifest(&bytes, disk.root()).none_if_damaged()?;
    if listed.as_ref().is_some_and(|(manifest, _)| manifest.state.store_id != state.store_id) {
        return refuse("it is another store");
    } else if disk.list(Folder::Root)?.iter().any(|name| name == names::INCOMPLETE) {
        // The segments that an interrupted update has not touched are still as its manifest lists them.
        return Ok(listed.map(|(Manifest { state, segments, .. }, _)| {
            let segments = Segment::all(env, &state, &segments);
            Version::new(env, state, segments, Arc::default())
        }));
    }
    let (old, _) = open::load_sound(env, None)?;
    let mut known = state.history.clone();
    for (journal, end) in view.journals() {
        known.push(WriteId { seq: end.seq, ..journal.first });
    }
    // The files tell what the history has forgotten, and in format 1 all writes have one epoch.
    let last = old.state.history.last();
    let same = old.segments.last().map(|it| view.version.segment_at(it.meta.position()));
    let is_start = match same {
        Some(Ok(at)) => present_len(&old, &view.version.segments[at])? > 0,
        Some(Err(_)) => false,
        None => true,
    };
    if !(is_start || last.epoch != 0 && known.has(last)) || !old.journals.is_empty() {
        return refuse("it has been written to, is newer, or is too old to tell; make a new one");
    }
    Ok(Some(old))
}

/// How much of `segment` the earlier backup has, in a file that can take the rest.
fn present_len(old: &Version, segment: &Segment) -> Result<u64> {
    let same = old.segment_at(segment.meta.position()).ok().map(|at| &old.segments[at]);
    let same =
        same.filter(|it| it.meta.name == segment.meta.name && it.meta.len <= segment.meta.len);
    let Some(copy) = same.filter(|it| it.meta.id() == segment.meta.id()) else { return Ok(0) };
    let (disk, name) = (old.disk(), segment.meta.name.to_string());
    let Some(file) = disk.open(Folder::Segments, &name).none_if_missing()?.map(Arc::new) else {
        return Ok(0);
    };
    let ends_alike = |file| {
        Ok::<_, Error>(probe::compare(file, &copy.meta, &old.state.history)? == Likeness::Same)
    };
    let is_start =
        file.len()? == copy.meta.len && ends_alike(&file)? && ends_alike(&segment.file()?)?;
    let can_end = copy.meta.len == segment.meta.len
        || disk.open_exclusive(Folder::Segments, &name)?.is_some();
    Ok(if is_start && can_end { copy.meta.len } else { 0 })
}

/// Damage must not take the place of the only sound copy.
fn check_rest(segment: &Segment, start: u64, progress: &Progress) -> Result<()> {
    if start == segment.meta.len {
        return Ok(());
    }
    let mut blocks = BlockReader::new(segment.file()?, segment.framing(), start..segment.meta.len);
    while let Some(block) = blocks.read()? {
        block.body().map_err(|reason| Error::corrupt(segment.path(), block.offset, reason))?;
        progress.advance(0)?;
    }
    Ok(())
}

fn copy_rest(segment: &Segment, copy: &File, start: u64, progress: &Progress) -> Result<()> {
    copy.copy_at(start, &*segment.file()?, start..segment.meta.len, |bytes| {
        progress.advance(bytes)
    })?;
    // Or a power cut could tear it.
    copy.sync()
}

fn replace_journals(view: &View, disk: &Disk) -> Result<()> {
    for name in disk.list(Folder::Journal)?.iter().filter(|it| names::parse_journal(it).is_some()) {
        disk.remove(Folder::Journal, name)?;
    }
    view.journals().try_for_each(|(journal, end)| {
        let copy = disk.create(Folder::Journal, &names::journal(journal.first.seq))?;
        copy.copy_from(&*journal.file()?, 0..end.len, |_| Ok(()))
    })
}
