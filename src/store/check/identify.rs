//! Segment files taken on their own word, for when the store as a whole does not add up.

use std::sync::Arc;

use crate::disk::{Access, Folder};
use crate::error::{Result, Tolerate};
use crate::format::control::Settings;
use crate::format::manifest::{Manifest, SegmentMeta};
use crate::format::names::SegmentName;
use crate::segment::{self, Shelf};

pub struct Identified {
    pub store_id: u64,
    /// Its length is that of the file, and its sequence number that of the mark at the end, or 0.
    pub meta: SegmentMeta,
    pub settings: Option<Settings>,
}

/// Learns a file's identity from its header, else from its last mark, else from the manifest.
pub fn identify(
    shelf: &Shelf,
    name: &SegmentName,
    manifest: Option<&Manifest>,
) -> Result<Option<Identified>> {
    let file = Arc::new(shelf.disk.open(Folder::Segments, &name.to_string(), Access::Read)?);
    let header = segment::read_header(&file, name).intact()?;
    let mark = segment::read_last_mark(&file, name).intact()?;
    let listed = manifest.and_then(|manifest| {
        let meta = manifest.segments.iter().find(|meta| meta.name == *name)?;
        Some((manifest.state.store_id, meta.id))
    });
    let stated = header.as_ref().map(|header| (header.store_id, header.segment_id));
    let Some((store_id, id)) =
        stated.or(mark.map(|mark| (mark.store_id, mark.segment_id))).or(listed)
    else {
        return Ok(None);
    };
    let mut meta = SegmentMeta::new(
        name.clone(),
        id,
        header.as_ref().and_then(|header| header.settings.level),
        0,
    );
    (meta.len, meta.seq, meta.sealed) =
        (file.len()?, mark.map_or(0, |mark| mark.seq), mark.is_some_and(|mark| mark.seal));
    meta.dictionary_id = match &header {
        Some(header) => header.dictionary_id,
        None => segment::read_dictionary(file, &meta).intact()?.map_or(0, |(id, _)| id),
    };
    Ok(Some(Identified { store_id, meta, settings: header.map(|header| header.settings) }))
}
