//! A consistent copy of a store that is in use.

use std::io::ErrorKind;
use std::path::Path;

use super::catalog::write_manifest;
use super::config::Config;
use super::open;
use super::read::View;
use crate::blocks::BlockFile;
use crate::disk::Folder;
use crate::error::{Error, Result};
use crate::format::names;
use crate::progress::Progress;

pub fn backup(view: &View, destination: &Path, progress: &Progress) -> Result<()> {
    view.check()?;
    let version = &view.version;
    if version
        .disk()
        .for_folder(destination)?
        .list(Folder::Root)?
        .iter()
        .any(|name| name != "lost+found")
    {
        return Err(Error::io("back up into", destination, ErrorKind::DirectoryNotEmpty.into()));
    }
    let disk = version.disk().create_copy_at(destination)?;
    // Until this goes the folder refuses to open, so that part of a store cannot pass for the whole.
    disk.create(Folder::Root, names::INCOMPLETE)?;
    let config =
        Config { codecs: version.env.codecs.clone(), threads: Some(0), ..Config::default() };
    let (env, _lock) = open::lock(&disk, &config)?;
    let disk = &env.disk;

    progress.expect(version.segments.iter().map(|segment| segment.meta.len).sum());
    for segment in version.segments.iter() {
        let copy = disk.create(Folder::Segments, &segment.meta.name.to_string())?;
        copy.copy_from(&*segment.file()?, 0..segment.meta.len, |bytes| progress.advance(bytes))?;
        // Or a power cut could tear it.
        copy.sync()?;
    }
    version.with_index(|| version.runs().iter().try_for_each(|run| run.copy_to(disk)))?;
    for (journal, end) in view.journals() {
        let copy = disk.create(Folder::Journal, &names::journal(journal.first.seq))?;
        copy.copy_from(&*journal.file()?, 0..end.len, |_| Ok(()))?;
    }
    // Or a power cut could leave a manifest that lists runs whose names are lost.
    disk.sync_folder(Folder::Index)?;
    write_manifest(disk, &version.manifest())?;

    // Recovery packs the journals, which leaves a closed store whose segments are the whole truth.
    open::recover(&env, &config)?.catalog.tidy()?;
    disk.remove(Folder::Root, names::INCOMPLETE)?;
    // Or a power cut could make a finished backup refuse to open.
    disk.sync_folder(Folder::Root)
}
