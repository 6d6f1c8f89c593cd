//! Live records in disk order.

use std::fmt;
use std::mem::take;
use std::sync::Arc;

use super::ahead::Ahead;
use super::bookmark::{Bookmark, Point};
use super::parcel::{Arrivals, Parcel};
use super::{Entry, StoredFile, View};
use crate::blocks::{BlockReader, Body};
use crate::error::Result;
use crate::format::block::Block;
use crate::format::directory::Records;

/// Threads share out the blocks in jobs of up to this much heap.
const JOB_BYTES: u64 = 384 << 10;

/// Where the next listed block is further off than this, the bytes between are not read. A request
/// to object storage takes as long as a MiB more does.
const MAX_GAP: u64 = 64 << 10;
const MAX_REMOTE_GAP: u64 = 1 << 20;

/// The records of one moment in the order they lie on the disk, with each block inflated once.
///
/// A long scan inflates ahead on other threads too. Damage yields an error, and the scan then goes
/// on with the next intact block.
pub struct Scan {
    view: View,
    files: Arc<[StoredFile]>,
    /// `files` are not yet as [`StoredFile::all_for_scan`] makes them, which waits for the first read.
    is_unprepared: bool,
    inflates: bool,
    /// What has not been yielded yet.
    from: Point,
    to: Point,
    /// Where the next job starts, unless `blocks` is under way in that file.
    unread: Point,
    blocks: Option<BlockReader>,
    /// Each parcel comes with the number of its file.
    ahead: Ahead<(usize, Parcel)>,
    ready: (usize, Arrivals),
}

impl Scan {
    pub(in crate::store) fn new(view: View) -> Self {
        let (failure, files) = (view.check().err(), StoredFile::all(&view));
        let whole = [Point::start_of(0), Point::start_of(files.len())];
        let mut scan = Self::part(&view, &files.into(), whole);
        scan.is_unprepared = view.version.disk().is_remote();
        scan.ahead.env = Some(view.version.env.clone());
        scan.ready.1 = Parcel::from_iter(failure.map(Err)).open();
        scan
    }

    pub(in crate::store) fn resume(view: View, bookmark: &Bookmark) -> Result<Self> {
        view.check()?;
        let mut scan = Self::new(view);
        [scan.from, scan.to] = bookmark.range(&scan.view, &scan.files)?;
        scan.unread = scan.from;
        Ok(scan)
    }

    fn part(view: &View, files: &Arc<[StoredFile]>, [from, to]: [Point; 2]) -> Self {
        let (view, files, ahead) = (view.clone(), files.clone(), Ahead::new(None));
        Self {
            view,
            files,
            is_unprepared: false,
            inflates: true,
            from,
            to,
            unread: from,
            blocks: None,
            ahead,
            ready: Default::default(),
        }
    }

    /// From the offset `start` in the first of `files` to `end` in the last, on the reader's thread.
    pub(in crate::store) fn of_files(
        view: &View,
        files: Vec<StoredFile>,
        [start, end]: [u64; 2],
        inflates: bool,
    ) -> Self {
        let from = Point { offset: start, ..Point::start_of(0) };
        let to = Point { offset: end, ..Point::start_of(files.len().saturating_sub(1)) };
        Self { inflates, ..Self::part(view, &files.into(), [from, to]) }
    }

    fn prepare(&mut self) {
        if take(&mut self.is_unprepared) && self.view.failure.is_none() {
            match StoredFile::all_for_scan(&self.view) {
                Ok(files) => self.files = files.into(),
                Err(error) => {
                    self.ready.1 = Parcel::from_iter([Err(error.duplicate())]).open();
                    self.view.failure = Some(Arc::new(error));
                }
            }
        }
    }

    /// What is left, for a job that must go on after it was killed. Save it once the entries so far
    /// are dealt with.
    pub fn bookmark(&self) -> Bookmark {
        Bookmark::new(&self.view, &self.files, self.from, self.to)
    }

    /// Divides what is left into one scan for each file. They are as those of [`Self::split_into`].
    pub fn split(self) -> Vec<Scan> {
        let starts = (self.from.file + 1..self.files.len()).map(Point::start_of);
        let cuts = Vec::from_iter(starts.filter(|start| *start < self.to));
        self.cut_at(cuts)
    }

    /// Divides what is left into `count` scans, or one for 0, that read about as many bytes each. They
    /// are in order, are meant for separate threads, and use no others.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// # store.put("key", "value")?;
    /// let parts = store.scan().split_into(4).into_iter();
    /// let workers: Vec<_> = parts.map(|part| std::thread::spawn(|| part.count())).collect();
    /// assert_eq!(workers.into_iter().map(|worker| worker.join().unwrap()).sum::<usize>(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn split_into(self, count: usize) -> Vec<Scan> {
        // Where each file starts if they are laid end to end, and where the last one ends.
        let mut starts = vec![0];
        self.files.iter().for_each(|file| starts.push(starts[starts.len() - 1] + file.len));
        let [first, end] = [self.from, self.to].map(|point| starts[point.file] + point.offset);
        let cut = |number| {
            let share = u128::from(end.saturating_sub(first)) * number as u128 / count as u128;
            let at = first + share as u64;
            let file = starts.partition_point(|&start| start <= at) - 1;
            // The first part has the block at which this scan stands.
            let least = if file == self.from.file && self.from.slot.is_some() {
                self.from.offset + 1
            } else {
                0
            };
            Point { file, offset: (at - starts[file]).max(least), slot: None }
        };
        let cuts = Vec::from_iter((1..count).map(cut));
        self.cut_at(cuts)
    }

    fn cut_at(mut self, cuts: Vec<Point>) -> Vec<Scan> {
        self.prepare();
        let points = [&[self.from], &cuts[..], &[self.to]].concat();
        let part = |ends: &[Point]| Self::part(&self.view, &self.files, [ends[0], ends[1]]);
        let mut parts = Vec::from_iter(points.windows(2).map(part));
        if self.view.failure.is_some() {
            parts[0].ready = take(&mut self.ready);
        }
        parts
    }

    /// Has the next blocks inflated. Returns false if none are left.
    fn start_job(&mut self) -> bool {
        let start = self.unread;
        let is_left = (start.file, start.offset) < (self.to.file, self.to.offset);
        let Some(file) =
            self.files.get(start.file).filter(|_| is_left && self.view.failure.is_none()).cloned()
        else {
            return false;
        };
        let (mut blocks, mut bytes, mut failure) = (Vec::new(), 0, None);
        while bytes <= JOB_BYTES.min(self.ahead.work / 4) && failure.is_none() {
            match self.read_block(&file) {
                Ok(Some(block)) => {
                    bytes += heap_bytes(&block);
                    blocks.push(block);
                }
                Ok(None) => break,
                Err(error) => failure = Some(error),
            }
        }
        if self.blocks.is_none() {
            self.unread = Point::start_of(start.file + 1);
        }
        let (view, inflates) = (self.view.clone(), self.inflates);
        self.ahead.push(bytes, move || {
            let (mut found, mut buffer) = (Parcel::with_room(bytes), Vec::new());
            for block in &blocks {
                let behind = start.slot.filter(|_| block.offset == start.offset).unwrap_or(0);
                let buffer = Some(&mut buffer).filter(|_| inflates);
                if let Err(error) = collect(&view, &file, block, behind, buffer, &mut found) {
                    found.push(Err(error), &[]);
                }
            }
            failure.into_iter().for_each(|error| found.push(Err(error), &[]));
            (start.file, found)
        });
        true
    }

    /// Leaves `self.blocks` empty once no more is to be read of the file. A part goes on until it meets
    /// a sound block of the next, so damage between them is reported once.
    fn read_block(&mut self, file: &StoredFile) -> Result<Option<Block<'static>>> {
        let Point { file: number, offset, slot } = self.unread;
        let end = if number == self.to.file { self.to.offset } else { file.len };
        let mut blocks = match self.blocks.take() {
            Some(blocks) => blocks,
            None => {
                let is_exact = offset == 0 || slot.is_some() || file.list().is_some();
                let mut blocks = file.file.blocks(offset - u64::from(!is_exact)..file.len)?;
                blocks.expect_up_to(if file.list().is_some() { 0 } else { end });
                if is_exact { blocks } else { blocks.skip_damage().map(|()| blocks)? }
            }
        };
        if let Some(list) = file.list() {
            let mut listed = list.blocks_from(blocks.offset).take_while(|&next| next < end);
            let Some(mut last) = listed.next() else { return Ok(None) };
            blocks.offset = last;
            if last > blocks.expected_end {
                let gap = if file.file.is_remote() { MAX_REMOTE_GAP } else { MAX_GAP };
                while let Some(next) = listed.next().filter(|next| next - last <= gap) {
                    last = next;
                }
                blocks.expect_up_to(last);
            }
        }
        let outcome = match blocks.read() {
            Ok(Some(block)) if (number, block.offset) < (self.to.file, self.to.offset) => {
                let block = block.detach();
                // A failure here comes again when the block's records are collected.
                if let Ok(Some(end)) = end_of_long_value(&self.view, file, &block) {
                    blocks.offset = end;
                }
                Ok(Some(block))
            }
            Ok(_) => return Ok(None),
            Err(error) if error.is_corrupt() => blocks.skip_damage().and(Err(error)),
            Err(error) => return Err(error),
        };
        self.blocks = Some(blocks);
        outcome
    }
}

/// What a block and its entries take, as far as its directory can be read.
fn heap_bytes(block: &Block<'_>) -> u64 {
    let of_entries = Records::of(block).map_or(0, |records| {
        let (count, text_len) = records.extent();
        count * (size_of::<Entry>() + 32) + text_len + records.plain_len
    });
    (block.head.len + of_entries) as u64
}

/// A value in parts may be of any length, so it is passed over, and read when it is asked for.
fn end_of_long_value(view: &View, stored: &StoredFile, block: &Block<'_>) -> Result<Option<u64>> {
    let file = &*stored.file;
    let mut records = file.or_corrupt(block.offset, Records::of(block))?;
    if !file.or_corrupt(block.offset, records.advance())? || !records.current.has_more() {
        return Ok(None);
    }
    let place = records.current.place;
    let record = file.or_corrupt(block.offset, records.head())?;
    let address = stored.live_address(view, block, &record, place)?;
    Ok(address.map(|address| block.end().max(address.offset + address.stored)))
}

/// Adds the live records of `block` to `found`, but for the first `behind`. Without a `buffer`, it
/// inflates none.
fn collect(
    view: &View,
    stored: &StoredFile,
    block: &Block<'_>,
    behind: u32,
    buffer: Option<&mut Vec<u8>>,
    found: &mut Parcel,
) -> Result<()> {
    let file = &*stored.file;
    let mut records = file.or_corrupt(block.offset, Records::of(block))?;
    // Checked only once it is needed, as damage to dead records is no concern of a scan.
    let (mut unchecked, mut body) = (buffer, None);
    for slot in behind..u32::MAX {
        if !file.or_corrupt(block.offset, records.seek(slot))? || records.current.value_offset > 0 {
            break;
        }
        let numbers = records.current.clone();
        let record = file.or_corrupt(block.offset, records.head())?;
        let Some(address) = stored.live_address(view, block, &record, numbers.place)? else {
            continue;
        };
        if let Some(buffer) = unchecked.take_if(|_| !record.more) {
            body = Some(Body::new(file, block, buffer)?);
        }
        let data = body.as_mut().map(|body| body.data(&numbers)).transpose()?;
        found.push(
            Ok(Entry::in_file(&view.version, &[], address, stored.file.clone())?),
            record.key,
        );
        let (number, time_ms, metadata) =
            (found.entries.len() - 1, record.time_ms, record.metadata);
        match data {
            Some(data) => found.load(number, time_ms, metadata, |out| {
                out.extend_from_slice(data);
                Ok(())
            })?,
            None => found.describe(number, time_ms, metadata, None),
        }
    }
    Ok(())
}

impl Iterator for Scan {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        self.prepare();
        while self.ready.1.is_empty() {
            while self.ahead.has_room() && self.start_job() {}
            let (file, parcel) = match self.ahead.pop()? {
                Ok(arrived) => arrived,
                Err(panic) => return Some(Err(panic)),
            };
            self.ready = (file, parcel.open());
        }
        let next = self.ready.1.next();
        if let Some(Ok(Entry { address, .. })) = &next {
            let (file, offset, slot) = (self.ready.0, address.offset, Some(address.slot + 1));
            self.from = Point { file, offset, slot };
        }
        next
    }
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan")
            .field("from", &self.from)
            .field("to", &self.to)
            .finish_non_exhaustive()
    }
}
