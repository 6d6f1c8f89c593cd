//! Divides a snapshot into parts.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::Range;

use super::{Content, Description, RELEASE, Span, Wanted};
use crate::disk::Excerpts;
use crate::error::Result;
use crate::format::directory::Records;
use crate::format::manifest::SegmentMeta;
use crate::journal::Journal;
use crate::store::read::{MAX_SHORT_STORED, Snapshot, StoredFile, View, end_of_prefix};

/// A smaller part would cost more to describe and to open than to read.
const MIN_PART_LEN: u64 = 4 << 10;
/// A part carries about this much of the journals at most.
const MAX_CARRIED_LEN: u64 = 8 << 20;

impl Snapshot {
    /// Divides the records whose keys start with `prefix` into parts that each read about `part_len`
    /// stored bytes, or fewer. [`Options::open_part`](crate::Options::open_part) opens one in any
    /// process that has the same release. Each record is in exactly one, whatever is written later.
    ///
    /// A part is a few hundred bytes for each segment that it reads, or for keys alone that the store
    /// has. With a prefix or dead records, this call walks the index once and holds 8 bytes a record,
    /// and a part has a compressed list of its live records.
    /// Writes that were not flushed travel in the parts.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let (path, store) = (folder.path(), gzstore::GzStore::open(folder.path())?);
    /// use gzstore::{Options, Wanted};
    ///
    /// store.put("key", "value")?;
    /// for bytes in store.snapshot().parts("", Wanted::Values, 128 << 20)? {
    ///     // In any process:
    ///     for entry in Options::new().open_part(path, &bytes)? {
    ///         assert_eq!(entry?.value()?, b"value");
    ///     }
    /// }
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn parts(
        &self,
        prefix: impl AsRef<[u8]>,
        wanted: Wanted,
        part_len: u64,
    ) -> Result<Vec<Vec<u8>>> {
        let (view, prefix, part_len) = (&self.0, prefix.as_ref(), part_len.max(MIN_PART_LEN));
        view.check()?;
        // A rebuilt index is in this process alone.
        let has_runs = !view.version.runs().iter().any(|run| run.is_private());
        if wanted == Wanted::Keys && view.journals().all(|(_, end)| end.records == 0) && has_runs {
            return parts_of_index(view, prefix, part_len);
        }
        // Object storage was checked when it was listed.
        if !view.version.disk().is_remote() {
            view.version.segments.iter().try_for_each(|segment| segment.check_len())?;
        }
        let files = StoredFile::all_listed(view, prefix)?;
        let (segments, journals) = files.split_at(view.version.segments.len());
        let groups = [divide(segments, part_len), divide(journals, part_len.min(MAX_CARRIED_LEN))];
        groups.into_iter().flatten().map(|ranges| part_of_blocks(view, ranges, wanted)).collect()
    }
}

fn describe(view: &View, segments: Vec<SegmentMeta>, content: Content) -> Result<Vec<u8>> {
    let (release, state) = (RELEASE.into(), view.version.state.clone());
    Description { release, state, segments, content }.into_bytes()
}

fn parts_of_index(view: &View, prefix: &[u8], part_len: u64) -> Result<Vec<Vec<u8>>> {
    let (manifest, end) = (view.version.manifest(), end_of_prefix(prefix));
    let runs = view.version.runs();
    let Some(largest) = runs.iter().max_by_key(|run| run.len) else { return Ok(Vec::new()) };
    let share = largest.len as f64 / runs.iter().map(|run| run.len).sum::<u64>() as f64;
    let cuts = largest.cuts(prefix, end.as_deref(), (part_len as f64 * share) as u64)?;
    let starts = [prefix.to_vec()].into_iter().chain(cuts.clone());
    let part = |(start, end)| {
        let content = Content::Keys { runs: manifest.runs.clone(), start, end };
        describe(view, manifest.segments.clone(), content)
    };
    starts.zip(cuts.into_iter().map(Some).chain([end])).map(part).collect()
}

/// The offsets at which a file can be cut, each with about how much is read from there to the next.
fn steps(file: &StoredFile, part_len: u64) -> Box<dyn Iterator<Item = (u64, u64)> + '_> {
    let Some(list) = file.list() else {
        let step = (part_len / 256).clamp(MIN_PART_LEN, 1 << 20);
        let starts = (0..file.len).step_by(step as usize);
        return Box::new(starts.map(move |start| (start, step.min(file.len - start))));
    };
    let ends = list.blocks_from(0).skip(1).chain([file.len]);
    let weigh = |(start, end): (u64, u64)| {
        let up_to_next = end.saturating_sub(start).min(MAX_SHORT_STORED);
        (start, list.long_values.get(&start).copied().unwrap_or(up_to_next))
    };
    Box::new(list.blocks_from(0).zip(ends).map(weigh))
}

type Ranges<'a> = Vec<(&'a StoredFile, Range<u64>)>;

/// Shares out the files evenly among as few parts as will hold them.
fn divide(files: &[StoredFile], part_len: u64) -> Vec<Ranges<'_>> {
    let total: u64 =
        files.iter().flat_map(|file| steps(file, part_len)).map(|(_, weight)| weight).sum();
    let even_len = total.div_ceil(total.div_ceil(part_len).max(1));
    let (mut parts, mut open, mut done, mut limit) = (Vec::new(), Ranges::new(), 0, even_len);
    for file in files {
        let mut is_open = false;
        for (offset, weight) in steps(file, part_len) {
            if done >= limit {
                open.last_mut().filter(|_| is_open).into_iter().for_each(|it| it.1.end = offset);
                parts.push(take(&mut open));
                (is_open, limit) = (false, done - done % even_len.max(1) + even_len);
            }
            if !is_open {
                open.push((file, offset..file.len));
            }
            (is_open, done) = (true, done + weight);
        }
    }
    parts.extend((!open.is_empty()).then_some(open));
    parts
}

fn part_of_blocks(view: &View, ranges: Ranges<'_>, wanted: Wanted) -> Result<Vec<u8>> {
    let (mut spans, mut positions, mut journals) = (Vec::new(), BTreeSet::new(), BTreeMap::new());
    let mut need = |position, offset| match view.version.journal_at(position) {
        Some(journal) => carry(journal, offset, journals.entry(journal.first.seq).or_default()),
        None => view.version.segment_at(position).map(|number| _ = positions.insert(number)),
    };
    for (file, range) in ranges {
        let position = file.file.position();
        let list = file.list().map(|list| list.between(range.start, range.end));
        need(position, range.start)?;
        if let Some(list) = &list {
            list.blocks_from(0).try_for_each(|offset| need(position, offset))?;
            list.touches.iter().try_for_each(|(_, touch)| need(touch.position, touch.offset))?;
        }
        spans.push(Span { position, range, list });
    }
    let segments = positions.into_iter().map(|number| view.version.segments[number].meta.clone());
    describe(
        view,
        segments.collect(),
        Content::Blocks { spans, journals, inflates: wanted == Wanted::Values },
    )
}

/// Copies the block at `offset`, and any further ones of its value.
fn carry(journal: &Journal, mut offset: u64, excerpts: &mut Excerpts) -> Result<()> {
    let file: &dyn crate::blocks::BlockFile = journal;
    while !excerpts.contains_key(&offset) {
        let block = file.block(offset, 4096)?;
        excerpts.insert(offset, block.bytes[..block.head.len].to_vec());
        let mut records = file.or_corrupt(offset, Records::of(&block))?;
        if file.or_corrupt(offset, records.advance())? && records.current.has_more() {
            offset = block.end();
        }
    }
    Ok(())
}
