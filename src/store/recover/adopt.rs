//! Indexing segments, or their tails, that no index covers.

use std::sync::Arc;

use crate::blocks::{BlockFile, Indexer, Walker};
use crate::disk::{Access, File, Folder};
use crate::error::{Error, Result};
use crate::format::control::Mark;
use crate::format::manifest::{SegmentMeta, Tally};
use crate::format::names::SegmentName;
use crate::format::require;
use crate::index::{Home, Run, Spool};
use crate::journal::JournalFiles;
use crate::segment::{self, Segment};
use crate::store::version::Version;

/// A new index of the committed part of every segment.
pub fn reindex(version: &Version, home: &Home) -> Result<Vec<Arc<Run>>> {
    let mut spool = Spool::new(home);
    for segment in &version.segments {
        index(segment.file()?, &segment.meta, 0, Tally::default(), &mut spool)?;
    }
    spool.finish()
}

/// Spools the records from `start` to the committed end. An unreadable directory is an error, as
/// passing over it could bring back an older value.
fn index(
    file: Arc<File>,
    meta: &SegmentMeta,
    start: u64,
    tally: Tally,
    spool: &mut Spool,
) -> Result<Tally> {
    let mut walker = Walker::new(file.clone(), meta.binding(), start..meta.len);
    let mut indexer = Indexer::new(meta.name.last, tally);
    while let Some(block) = walker.read()? {
        let visited = indexer.visit(&block, &mut |key, address| spool.push(key, address));
        visited.map_err(|reason| Error::corrupt(&file.path, block.offset, reason))?;
        spool.relieve()?;
    }
    Ok(indexer.tally)
}

/// Adds to a version what was committed to the segments but is not in the manifest.
pub struct Adoption<'a> {
    journals: &'a JournalFiles,
    spool: Spool,
    /// The last segment so far was read to its end and has no seal, so none may follow it.
    unsealed: bool,
}

impl<'a> Adoption<'a> {
    pub fn new(home: &Home, journals: &'a JournalFiles) -> Self {
        Self { journals, spool: Spool::new(home), unsealed: false }
    }

    /// Takes in the tail of the last segment.
    pub fn extend_last(&mut self, version: &mut Version) -> Result<()> {
        let store_id = version.state.store_id;
        let Some(last) = version.segments.last_mut() else { return Ok(()) };
        let (file, listed) = (last.file()?, &last.meta);
        let mut meta = self.find_end(&file, listed.clone(), store_id)?;
        // After a failed sync the tail can be readable and yet not on the disk. So where the
        // journals still have it all, it is cut off and written again.
        let journaled = meta.seq > listed.seq
            && !meta.sealed
            && self.journals.replay(store_id, listed.seq, &[])?.last_seq >= meta.seq;
        if !journaled {
            meta.tally = index(file, &meta, listed.len, listed.tally, &mut self.spool)?;
            *last = last.grown(meta);
        }
        self.unsealed = !last.meta.sealed;
        Ok(())
    }

    pub fn add_segment(&mut self, version: &mut Version, name: &SegmentName) -> Result<()> {
        let file =
            Arc::new(version.disk().open(Folder::Segments, &name.to_string(), Access::Read)?);
        if let Some(last) = version.segments.last().filter(|_| self.unsealed) {
            return Err(Error::corrupt(
                last.path(),
                last.meta.len,
                "the segment ends before its seal",
            ));
        }
        let header = segment::read_header(&file, name)?;
        require(
            name.first == version.last_position() + 1,
            "the segment before this one is missing, or overlaps it",
        )
        .and(require(
            header.store_id == version.state.store_id,
            "the segment belongs to another store",
        ))
        .map_err(|reason| Error::corrupt(&file.path, 0, reason))?;
        let mut meta = SegmentMeta::new(
            name.clone(),
            header.segment_id,
            header.settings.level,
            header.dictionary_id,
        );
        meta.seq = version.last_seq();
        meta = self.find_end(&file, meta, header.store_id)?;
        meta.tally = index(file, &meta, 0, Tally::default(), &mut self.spool)?;
        self.unsealed = !meta.sealed;
        version.segments.push(Segment::new(&version.shelf, meta));
        Ok(())
    }

    /// Moves `meta` on to the last sound mark, provided that what follows it can only be a torn
    /// write.
    fn find_end(
        &self,
        file: &Arc<File>,
        mut meta: SegmentMeta,
        store_id: u64,
    ) -> Result<SegmentMeta> {
        let (len, listed) = (file.len()?, meta.len > 0);
        let mut walker = Walker::new(file.clone(), meta.binding(), meta.len..len);
        let flaw = loop {
            if meta.sealed || meta.len == len && len > 0 {
                return Ok(meta);
            }
            let block = match walker.read() {
                Ok(Some(block)) => block,
                Ok(None) => {
                    break Error::corrupt(&file.path, len, "the segment ends before its mark");
                }
                Err(error) if error.is_corrupt() => break error,
                Err(error) => return Err(error),
            };
            // Only blocks whose journal still exists can be torn. Other bodies are checked when
            // read.
            let body = if self.journals.follow(meta.seq) { block.body().map(drop) } else { Ok(()) };
            match body.and_then(|()| Mark::decode(&block)) {
                Ok(None) => {}
                Ok(Some(mark)) if mark.store_id == store_id && mark.seq >= meta.seq => {
                    (meta.len, meta.seq, meta.sealed) = (block.end(), mark.seq, mark.seal);
                }
                Ok(Some(_)) => {
                    return Err(Error::corrupt(
                        &file.path,
                        block.offset,
                        "the segment is out of order",
                    ));
                }
                Err(reason) => break Error::corrupt(&file.path, block.offset, reason),
            }
        };
        // A journal's name is durable before its blocks are appended, and outlasts their sync. So
        // with no such journal, the rest may go only if the manifest vouches for the end and no
        // block is there.
        let torn = meta.len > 0 && self.journals.follow(meta.seq);
        if torn
            || listed
                && Walker::new(file.clone(), meta.binding(), meta.len..len)
                    .read_past_damage()?
                    .is_none()
        {
            return Ok(meta);
        }
        Err(flaw)
    }

    pub fn finish(self, version: &mut Version) -> Result<()> {
        version.runs.extend(self.spool.finish()?);
        Ok(())
    }
}
