//! What a segment file says about itself.

use std::sync::Arc;

use crate::blocks::Walker;
use crate::disk::File;
use crate::error::{Error, Result, Tolerate};
use crate::format::block::{Binding, CUT, Kind};
use crate::format::control::{Header, Mark};
use crate::format::manifest::SegmentMeta;
use crate::format::names::SegmentName;

/// A header takes about a hundred bytes.
const HEADER_ROOM: u64 = 4096;

pub fn read_header(file: &Arc<File>, name: &SegmentName) -> Result<Header> {
    let mut walker = Walker::new(
        file.clone(),
        Binding { envelope: name.envelope(), file_id: 0 },
        0..HEADER_ROOM,
    );
    let block = walker.read()?.ok_or_else(|| Error::corrupt(&file.path, 0, CUT))?;
    let header = Header::decode(&block, &file.path)?;
    if header.settings.codec != name.codec {
        return Err(Error::corrupt(
            &file.path,
            0,
            "the segment's name and header state different codecs",
        ));
    }
    Ok(header)
}

/// The mark at the very end of the file.
pub fn read_last_mark(file: &File, name: &SegmentName) -> Result<Mark> {
    let binding = Binding { envelope: name.envelope(), file_id: 0 };
    let len = Mark::block_len(binding);
    let offset = file.len()?.saturating_sub(len);
    Mark::decode_unbound(binding, offset, &file.read(offset, len as usize)?)
        .map_err(|reason| Error::corrupt(&file.path, offset, reason))
}

/// The dictionary, which is the second block of a segment that has one, and its identity.
pub fn read_dictionary(file: Arc<File>, meta: &SegmentMeta) -> Result<(u64, Arc<[u8]>)> {
    let mut walker = Walker::new(file.clone(), meta.binding(), 0..meta.len);
    if walker.read().map(drop).intact()?.is_none() {
        walker.skip_damage()?;
    }
    let offset = walker.offset;
    let block = walker.read()?.filter(|block| block.head.kind == Kind::Dictionary);
    let content = block.as_ref().and_then(|block| block.content().split_first_chunk());
    let (id, bytes) = content
        .ok_or_else(|| Error::corrupt(&file.path, offset, "the segment's dictionary is missing"))?;
    Ok((u64::from_le_bytes(*id), bytes.into()))
}
