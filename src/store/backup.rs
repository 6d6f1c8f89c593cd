//! A consistent copy of a store that is in use.

use std::sync::Arc;

use super::config::Config;
use super::read::View;
use super::recover;
use super::version::write_manifest;
use crate::blocks::BlockFile;
use crate::disk::{Access, Disk, Folder, Lock};
use crate::error::{Error, Result};
use crate::format::manifest::SegmentMeta;
use crate::format::names;
use crate::progress::Progress;
use crate::segment::{Segment, SegmentWriter, Shelf};

/// A backup under way. Until it is finished its folder refuses to open, so that part of a store
/// cannot pass for the whole.
pub struct Backup {
    disk: Disk,
    /// Each segment copied so far, as it was and as it is in the copy.
    copied: Vec<(SegmentMeta, SegmentMeta)>,
    _lock: Lock,
}

impl Backup {
    pub fn start(disk: Disk) -> Result<Self> {
        if disk.list(Folder::Root)?.iter().any(|name| name != "lost+found") {
            return Err(Error::io(
                "back up into",
                disk.root(),
                std::io::ErrorKind::DirectoryNotEmpty.into(),
            ));
        }
        disk.create_folder(Folder::Root)?;
        disk.open(Folder::Root, names::INCOMPLETE, Access::Create)?;
        Ok(Self { _lock: recover::lock(&disk)?, disk, copied: Vec::new() })
    }

    /// Copies a view. If that turns out stale, a call with a newer one keeps what still applies.
    pub fn copy(&mut self, view: &View, progress: &Progress) -> Result<()> {
        let (version, mut manifest) = (&view.version, view.version.manifest());
        let earlier = std::mem::take(&mut self.copied);
        let known = |meta: &SegmentMeta| {
            let at = earlier
                .binary_search_by_key(&meta.name.last, |(source, _)| source.name.last)
                .ok()?;
            Some(&earlier[at].1).filter(|_| earlier[at].0 == *meta)
        };
        progress.expect(
            manifest
                .segments
                .iter()
                .filter(|meta| known(meta).is_none())
                .map(|meta| meta.len)
                .sum(),
        );
        for (segment, meta) in version.segments.iter().zip(&mut manifest.segments) {
            *meta = match known(meta) {
                Some(copy) => copy.clone(),
                None => self.copy_segment(segment, version.state.store_id, progress)?,
            };
            self.copied.push((segment.meta.clone(), meta.clone()));
        }
        version.runs.iter().try_for_each(|run| run.export(&self.disk))?;
        for (journal, reach) in view.journals() {
            self.disk.copy(
                &*journal.file()?,
                reach.len,
                Folder::Journal,
                &names::journal(journal.first_seq),
            )?;
        }
        // Or a power cut could leave a manifest that lists runs whose names are lost.
        self.disk.sync_folder(Folder::Index)?;
        write_manifest(&self.disk, &manifest)?;

        // Recovery packs the journals, which leaves a closed store whose segments are the whole
        // truth.
        let config =
            Config { codecs: version.shelf.codecs.clone(), threads: Some(0), ..Config::default() };
        recover::recover(&Shelf::new(self.disk.clone(), config.codecs.clone()), &config)?;
        self.disk.remove(Folder::Root, names::INCOMPLETE)?;
        // Or a power cut could make a finished backup refuse to open.
        self.disk.sync_folder(Folder::Root)
    }

    fn copy_segment(
        &self,
        segment: &Arc<Segment>,
        store_id: u64,
        progress: &Progress,
    ) -> Result<SegmentMeta> {
        let (file, meta, name) =
            (segment.whole_file()?, &segment.meta, segment.meta.name.to_string());
        progress.advance(meta.len)?;
        self.disk.remove(Folder::Segments, &name)?;
        if meta.sealed {
            return self.disk.link_or_copy(&file, Folder::Segments, &name).map(|()| meta.clone());
        }
        // The copy is sealed, so that two files with one identity never grow apart.
        let mut copy = SegmentWriter::resume(
            self.disk.copy(&file, meta.len, Folder::Segments, &name)?,
            store_id,
            meta.clone(),
        );
        copy.mark(meta.seq, true)?;
        // Or a power cut could tear it.
        copy.sync()?;
        Ok(copy.meta)
    }
}
