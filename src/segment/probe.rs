//! What a segment file says about itself, and whether it is the one that a manifest lists.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::blocks::BlockReader;
use crate::disk::{Disk, File, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::block::{Framing, Kind};
use crate::format::control::{Mark, SegmentHeader, Settings};
use crate::format::decode::{self, MAX_MARK_LEN};
use crate::format::history::History;
use crate::format::manifest::SegmentMeta;
use crate::format::names::SegmentName;

/// The files in `segments/` that are named as segments are. Others are none of our business.
pub fn list(disk: &Disk) -> Result<BTreeSet<SegmentName>> {
    Ok(disk.list(Folder::Segments)?.iter().filter_map(|name| SegmentName::parse(name)).collect())
}

/// A segment file, taken at its own word.
#[derive(Clone)]
pub struct Probe {
    /// As of the last sound mark, without counts. The length is 0 if there is no such mark.
    pub meta: SegmentMeta,
    pub file_len: u64,
    /// `None` if the header is damaged.
    pub settings: Option<Settings>,
}

impl Probe {
    /// `None` if the file is gone, or neither its header nor a mark at its end can be read.
    pub fn of(disk: &Disk, name: &SegmentName) -> Result<Option<Self>> {
        let file = disk.open(Folder::Segments, &name.to_string()).none_if_missing()?;
        file.map_or(Ok(None), |file| Self::of_file(&Arc::new(file), name))
    }

    fn of_file(file: &Arc<File>, name: &SegmentName) -> Result<Option<Self>> {
        let (header, file_len) = (read_header(file, name)?, file.len()?);
        let mut meta = SegmentMeta::new(name.clone(), 0, 0);
        if let Some(header) = &header {
            (meta.mark.store_id, meta.mark.segment_id) = (header.store_id, header.segment_id);
            (meta.level, meta.dictionary_id) = (header.settings.level, header.dictionary_id);
        } else if let Some(mark) = mark_ending_at(file, meta.framing(), file_len)? {
            meta.mark = mark;
            let dictionary = read_dictionary(file.clone(), meta.framing()).none_if_damaged()?;
            meta.dictionary_id = dictionary.map_or(0, |(id, _)| id);
        } else {
            return Ok(None);
        }
        if let Some((mark, end)) = last_mark(file, meta.framing(), 0)? {
            (meta.mark, meta.len) = (mark, end);
        }
        Ok(Some(Self { meta, file_len, settings: header.map(|header| header.settings) }))
    }
}

/// How a file compares with the segment that it is named as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    /// It has the listed mark in its place. More may follow.
    Same,
    /// It lacks that mark, being damaged, cut short or an earlier copy. Its sound blocks are right.
    Partial,
    /// It is another segment, or this one as a copy of the store went on with it.
    Other,
}

/// Whether the file starts with that state of a segment, which takes no history to tell.
pub fn has_mark_of(file: &File, meta: &SegmentMeta) -> Result<bool> {
    Ok(mark_ending_at(file, meta.framing(), meta.len)? == Some(meta.mark))
}

pub fn compare(file: &Arc<File>, meta: &SegmentMeta, history: &History) -> Result<Likeness> {
    if has_mark_of(file, meta)? {
        return Ok(Likeness::Same);
    }
    let Some(found) = Probe::of_file(file, &meta.name)? else { return Ok(Likeness::Partial) };
    let write = found.meta.mark.write;
    // A file that ends cleanly at another mark was put here, so it has to prove its descent.
    let is_related = write.epoch == meta.mark.write.epoch
        || history.has(write)
        || found.meta.len != found.file_len && history.may_have(write);
    Ok(if found.meta.id() == meta.id() && is_related { Likeness::Partial } else { Likeness::Other })
}

/// `None` if the header is damaged, or names another codec than the file's name does.
pub fn read_header(file: &Arc<File>, name: &SegmentName) -> Result<Option<SegmentHeader>> {
    let mut blocks = BlockReader::for_header(file, name.envelope());
    let Some(block) = blocks.read().none_if_damaged()?.flatten() else { return Ok(None) };
    let header = decode::segment_header(&block, &file.path).none_if_damaged()?;
    Ok(header.filter(|header| header.settings.codec == name.codec))
}

fn mark_ending_at(file: &File, framing: Framing, end: u64) -> Result<Option<Mark>> {
    let len = MAX_MARK_LEN.min(end);
    let bytes = file.read(end - len, len as usize)?;
    Ok(decode::mark_ending_at(framing, end, &bytes).filter(|_| bytes.len() as u64 == len))
}

/// The last sound mark after the offset `from`, and where it ends.
pub fn last_mark(file: &Arc<File>, framing: Framing, from: u64) -> Result<Option<(Mark, u64)>> {
    let len = file.len()?;
    let at_end = mark_ending_at(file, framing, len)?;
    if let Some(mark) = at_end.filter(|mark| mark.segment_id == framing.file_id) {
        return Ok((len > from).then_some((mark, len)));
    }
    let (mut blocks, mut last) = (BlockReader::new(file.clone(), framing, from..len), None);
    while let Some(block) = blocks.read_past_damage()? {
        if block.head.kind == Kind::Mark
            && block.body().is_ok()
            && let Ok(mark) = decode::mark(block.content())
        {
            last = Some((mark, block.end()));
        }
    }
    Ok(last)
}

/// The dictionary, which is the second block of a segment that has one, and its identity.
pub fn read_dictionary(file: Arc<File>, framing: Framing) -> Result<(u64, Arc<[u8]>)> {
    let mut blocks = BlockReader::new(file.clone(), framing, 0..file.len()?);
    if blocks.read().map(drop).none_if_damaged()?.is_none() {
        blocks.skip_damage()?;
    }
    let offset = blocks.offset;
    let block = blocks.read()?.filter(|block| block.head.kind == Kind::Dictionary);
    let content = block.as_ref().and_then(|block| block.content().split_first_chunk());
    let (id, bytes) = content
        .ok_or_else(|| Error::corrupt(&file.path, offset, "the segment's dictionary is missing"))?;
    Ok((u64::from_le_bytes(*id), bytes.into()))
}
