//! Makes the last segment's file end where its committed part does.

use super::Segment;
use super::probe::Likeness;
use crate::disk::{self, Disk, File, Folder, TempName};
use crate::error::Result;
use crate::format::names;

/// Cuts off what a commit that failed had appended, or completes a last mark that is cut short.
pub fn trim(disk: &Disk, segment: &Segment) -> Result<()> {
    let (meta, name) = (&segment.meta, segment.meta.name.to_string());
    let Some((found, likeness)) = segment.find()? else { return Ok(()) };
    let len = found.len()?;
    let mark_len = meta.mark.block(meta.framing(), 1).len() as u64;
    let mark_start = meta.len.saturating_sub(mark_len);
    let mark = meta.mark.block(meta.framing(), mark_start);
    let missing = match likeness {
        Likeness::Same if len > meta.len => &[][..],
        Likeness::Partial if meta.mark.number > 0 && (mark_start..meta.len).contains(&len) => {
            match mark.strip_prefix(&found.read(mark_start, mark.len())?[..]) {
                Some(rest) => rest,
                None => return Ok(()),
            }
        }
        _ => return Ok(()),
    };
    // Windows cuts no file that a reader has mapped.
    let can_be_cut =
        |file: &File| !cfg!(windows) || len <= meta.len || file.truncate(meta.len).is_ok();
    let (file, copy_name) = match disk.open_exclusive(Folder::Segments, &name)?.filter(can_be_cut) {
        Some(file) => (file, None),
        None => {
            let draft = names::draft(disk::new_id());
            let (copy, guard) = TempName::create(disk, Folder::Segments, draft.clone())?;
            copy.copy_from(&found, 0..len.min(meta.len), |_| Ok(()))?;
            (copy, Some((draft, guard)))
        }
    };
    file.write(len, missing)?;
    file.truncate(meta.len)?;
    // Or a power cut could bring the old tail back after its journal has gone.
    file.sync()?;
    if let Some((draft, _guard)) = copy_name {
        disk.rename((Folder::Segments, &draft), (Folder::Segments, &name))?;
        // Or a power cut could put the old file back under what is appended next.
        disk.sync_folder(Folder::Segments)?;
    }
    Ok(())
}
