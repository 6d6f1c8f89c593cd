//! The directory of a segment's block. Its numbers lie in columns, so a get inflates no key.

use std::borrow::Cow;
use std::cell::RefCell;
use std::ops::Range;

use sirocco::Format;
use sirocco::deflate::{Encoder, Flush, Level};
use sirocco::inflate::Decoder;

use super::block::MAX_PLAIN_LEN;
use super::bytes::{Reader, put_key, put_varint};
use super::columns::{self, Columns};
use super::filter::KeyHash;
use super::record::{Frame, Numbers, Place, RecordHead, flag};
use super::{MAX_METADATA_LEN, MAX_VALUE_LEN, Parsed, require, spill};

const FLAGS: usize = 0;
/// The data's length, with its newline.
const SPAN: usize = 1;
const TIME: usize = 2;
const METADATA_LEN: usize = 3;
const KEY_CHECK: usize = 4;
const VALUE_OFFSET: usize = 5;
const COLUMNS: usize = 6;

/// The most that a record's row and its frame's take.
const MAX_ROW_LEN: usize = 20;
const MAX_TEXT_LEN: usize = 256 << 10;
/// Less text than this gains too little for the time that a Huffman code takes.
const MIN_DEFLATED_LEN: usize = 320;

thread_local! {
    // Boxed, so that threads which never read a directory take no room for it.
    static DECODER: RefCell<Box<Decoder>> = RefCell::new(Decoder::new(Format::Deflate).into());
}

fn key_check(key: &[u8]) -> u64 {
    KeyHash::of(key).0 & 0xff
}

#[derive(Default)]
pub struct PackedWriter {
    rows: Vec<[u64; COLUMNS]>,
    /// The number of records and the compressed length of each frame but the last.
    frames: Vec<[u64; 2]>,
    framed: usize,
    has_values: bool,
    /// Each record's key and metadata.
    text: Vec<u8>,
    key: Vec<u8>,
    encoder: Option<Encoder>,
    deflated: Vec<u8>,
}

impl PackedWriter {
    pub fn push(&mut self, record: &RecordHead<'_>, len: usize, newline: bool) {
        put_key(&mut self.text, &mut self.key, record.key);
        self.text.extend_from_slice(record.metadata);
        self.has_values |= !record.tombstone;
        self.rows.push([
            record.flags(newline).into(),
            len as u64 + u64::from(newline),
            if record.tombstone { 0 } else { record.time_ms as u64 },
            record.metadata.len() as u64,
            if record.tombstone { 0 } else { key_check(record.key) },
            record.value_offset,
        ]);
    }

    /// Says that the records since the last frame were compressed to `len` bytes, and more follow.
    pub fn end_frame(&mut self, len: usize) {
        self.frames.push([(self.rows.len() - self.framed) as u64, len as u64]);
        self.framed = self.rows.len();
    }

    pub fn count(&self) -> usize {
        self.rows.len()
    }

    /// About how long the directory is before it is deflated.
    pub fn len(&self) -> usize {
        self.text.len() + 4 * self.rows.len()
    }

    /// How long it could be with one more record, apart from the fields that every directory has.
    pub fn most_len_with(&self, record: &RecordHead<'_>) -> usize {
        let row_len = if self.has_values || !record.tombstone { MAX_ROW_LEN } else { 0 };
        self.text.len() + record.key.len() + record.metadata.len() + row_len * (self.count() + 1)
    }

    /// Appends the directory's content, and starts the next. Returns where in `out` the text starts.
    pub fn finish(&mut self, plain_len: usize, out: &mut Vec<u8>) -> usize {
        let is_tombstone = |row: &[u64; COLUMNS]| row[FLAGS] == u64::from(flag::TOMBSTONE);
        // Zeros would widen the column.
        if let Some(&value) = self.rows.iter().find(|row| !is_tombstone(row)) {
            let tombstones = self.rows.iter_mut().filter(|row| is_tombstone(row));
            tombstones.for_each(|row| row[TIME] = value[TIME]);
        }
        put_varint(out, plain_len as u64);
        columns::put(out, &self.rows);
        columns::put(out, &self.frames);
        let deflated_len = self.deflate();
        put_varint(out, deflated_len.map_or(0, |_| self.text.len() as u64));
        let text_start = out.len();
        out.extend_from_slice(deflated_len.map_or(&self.text, |len| &self.deflated[..len]));
        self.rows.clear();
        self.frames.clear();
        self.text.clear();
        self.key.clear();
        (self.framed, self.has_values) = (0, false);
        text_start
    }

    /// The length of the deflated text, if that is worth having.
    fn deflate(&mut self) -> Option<usize> {
        if self.text.len() < MIN_DEFLATED_LEN {
            return None;
        }
        let create = || Encoder::new(Format::Deflate, Level::new(3));
        let encoder = self.encoder.get_or_insert_with(create);
        self.deflated.resize(self.text.len() / 16 * 15, 0);
        let progress = encoder.compress(&self.text, &mut self.deflated, Flush::Finish);
        if !progress.done {
            encoder.reset();
        }
        progress.done.then_some(progress.output.len())
    }
}

/// Reads a packed directory's numbers, from the first record to the last.
pub struct Packed<'a> {
    pub rows: Columns<'a, COLUMNS>,
    frames: Columns<'a, 2>,
    inflated_len: usize,
    text: &'a [u8],
    /// The members that have the text instead, unless the body is damaged.
    spill: Option<Parsed<&'a [u8]>>,
    /// The whole body and all that it inflates to.
    whole: Frame,
    frames_entered: usize,
    frame: Frame,
    /// The records of that frame that are still to come, and where the first one's data starts.
    left: Range<usize>,
    start: usize,
}

impl<'a> Packed<'a> {
    #[inline]
    pub fn parse(
        mut input: Reader<'a>,
        whole: Frame,
        spill: Option<Parsed<&'a [u8]>>,
    ) -> Parsed<Self> {
        let (rows, frames) = (Columns::take(&mut input)?, Columns::take(&mut input)?);
        let (inflated_len, text) = (input.length(MAX_TEXT_LEN)?, input.0);
        let (frames_entered, frame, left, start) = Default::default();
        Ok(Self {
            rows,
            frames,
            inflated_len,
            text,
            spill,
            whole,
            frames_entered,
            frame,
            left,
            start,
        })
    }

    pub fn rewind(&mut self) {
        (self.frames_entered, self.frame, self.left) = Default::default();
    }

    /// The length of the keys and metadata as they are coded.
    pub fn text_len(&self) -> usize {
        self.inflated_len.max(self.text.len())
    }

    pub fn text(&self) -> Parsed<Cow<'a, [u8]>> {
        let stored = match self.spill {
            Some(members) => Cow::Owned(spill::gather(members?)?),
            None => Cow::Borrowed(self.text),
        };
        if self.inflated_len == 0 {
            return Ok(stored);
        }
        let mut text = vec![0; self.inflated_len];
        let mut inflate = |decoder: &mut Decoder| {
            decoder.reset();
            let progress = decoder.decompress(&stored, &mut text, true);
            progress.is_ok_and(|made| made.done && made.output.len() == self.inflated_len)
        };
        // A store may be dropped, and so be flushed, while its thread's locals are.
        let sound = DECODER
            .try_with(|decoder| inflate(&mut decoder.borrow_mut()))
            .unwrap_or_else(|_| inflate(&mut Decoder::new(Format::Deflate)));
        require(sound, "the directory does not inflate").map(|()| text.into())
    }

    pub fn metadata_len(&self, slot: u32) -> Parsed<usize> {
        self.rows.length(slot as usize, METADATA_LEN, MAX_METADATA_LEN)
    }

    #[inline]
    pub fn may_have_key(&self, slot: u32, key: &[u8]) -> bool {
        self.rows.get(slot as usize, KEY_CHECK) == key_check(key)
    }

    #[inline]
    fn end_of(&self, rows: Range<usize>, start: usize) -> usize {
        rows.fold(start, |end, row| end.saturating_add(self.rows.get(row, SPAN) as usize))
    }

    /// The numbers of a record that comes after the last one read.
    #[inline]
    pub fn read(&mut self, slot: u32) -> Parsed<Option<Numbers>> {
        let row = slot as usize;
        if row >= self.rows.rows {
            return Ok(None);
        }
        while row >= self.left.end {
            self.enter_frame()?;
        }
        let start = self.end_of(self.left.start..row, self.start);
        let flags = self.rows.at_most(row, FLAGS, u8::MAX.into())? as u8;
        let span = self.rows.length(row, SPAN, MAX_PLAIN_LEN)?;
        let newline = flags & flag::NEWLINE != 0;
        let len = span.checked_sub(newline.into()).ok_or("a record lacks its newline")?;
        (self.left.start, self.start) = (row + 1, start.saturating_add(span));
        Ok(Some(Numbers {
            flags,
            time_ms: self.rows.get(row, TIME) as i64,
            value_offset: self.rows.at_most(row, VALUE_OFFSET, MAX_VALUE_LEN)?,
            place: Place { slot, start, len, newline },
            frame: self.frame.clone(),
            alone: self.rows.rows == 1,
        }))
    }

    #[inline]
    fn enter_frame(&mut self) -> Parsed<()> {
        let (number, first, previous) = (self.frames_entered, self.left.end, &self.frame);
        let (mut end, mut body_end, mut plain_end) =
            (self.rows.rows, self.whole.body.end, self.whole.plain.end);
        if number < self.frames.rows {
            end = first + self.frames.length(number, 0, end - first)?;
            body_end =
                previous.body.end + self.frames.length(number, 1, body_end - previous.body.end)?;
            plain_end = self.end_of(first..end, previous.plain.end);
            require(plain_end <= self.whole.plain.end, "a frame lies outside its block")?;
        }
        self.frame =
            Frame { body: previous.body.end..body_end, plain: previous.plain.end..plain_end };
        (self.frames_entered, self.left, self.start) =
            (number + 1, first..end, self.frame.plain.start);
        Ok(())
    }
}
