//! Reads the records of a block, whether they are listed one by one or packed in columns.

use std::borrow::Cow;

use super::block::{Block, Kind, MAX_PLAIN_LEN};
use super::bytes::Reader;
use super::packed::Packed;
use super::record::{Frame, Numbers, Place, RecordHead, WriteHeader, flag};
use super::{MAX_KEY_LEN, MAX_METADATA_LEN, MAX_VALUE_LEN, Parsed, require};

/// Stands at one record after another. A block of any other kind has none.
pub struct Records<'a> {
    pub write_header: WriteHeader,
    /// The length of the inflated body.
    pub plain_len: usize,
    /// Those of the record that it stands at.
    pub current: Numbers,
    next_slot: u32,
    body_len: usize,
    packed: Option<Packed<'a>>,
    /// The list, or a packed directory's keys and metadata once they are needed.
    text: Option<Cow<'a, [u8]>>,
    /// How many records' keys have been read, and where in `text` the last one's metadata lies.
    keys_read: u32,
    metadata: std::ops::Range<usize>,
    text_read: usize,
    key: Vec<u8>,
}

impl<'a> Records<'a> {
    #[inline]
    pub fn of(block: &'a Block<'_>) -> Parsed<Self> {
        let (mut input, body_len) = (Reader(block.content()), block.body_len());
        let (mut write_header, mut plain_len, mut packed) = (WriteHeader::default(), 0, None);
        match block.head.kind {
            Kind::Records => plain_len = input.length(MAX_PLAIN_LEN)?,
            kind @ (Kind::PackedRecords | Kind::SpilledRecords) => {
                let spill_len =
                    if kind == Kind::PackedRecords { 0 } else { input.length(body_len)? };
                let spill = (spill_len > 0).then(|| Ok(&block.body()?[body_len - spill_len..]));
                plain_len = input.length(MAX_PLAIN_LEN)?;
                let whole = Frame { body: 0..body_len - spill_len, plain: 0..plain_len };
                packed = Some(Packed::parse(input, whole, spill)?);
            }
            Kind::JournalRecords => {
                write_header = WriteHeader::take(&mut input)?;
                plain_len = input.length(MAX_PLAIN_LEN)?;
            }
            Kind::SyncNote => write_header.synced_seq = input.u64()?,
            _ => {}
        }
        let list = match block.head.kind {
            Kind::Records | Kind::JournalRecords => input.0,
            _ => &[],
        };
        Ok(Self {
            write_header,
            plain_len,
            current: Numbers::default(),
            next_slot: 0,
            body_len,
            text: packed.is_none().then_some(list.into()),
            packed,
            keys_read: 0,
            metadata: 0..0,
            text_read: 0,
            key: Vec::new(),
        })
    }

    pub fn rewind(&mut self) {
        self.key.clear();
        (self.current, self.next_slot, self.keys_read, self.text_read) = Default::default();
        self.packed.iter_mut().for_each(Packed::rewind);
    }

    /// About how many records there are, and how long their keys and metadata are as coded.
    pub fn extent(&self) -> (usize, usize) {
        let list_len = self.text.as_ref().map_or(0, |list| list.len());
        let packed = self.packed.as_ref().map(|packed| (packed.rows.rows, packed.text_len()));
        packed.unwrap_or((list_len / 16, list_len))
    }

    /// Moves on to the record with `slot` others before it, if there is one. Inflates nothing.
    #[inline]
    pub fn seek(&mut self, slot: u32) -> Parsed<bool> {
        while self.next_slot <= slot {
            let next = match &mut self.packed {
                Some(packed) => packed.read(slot)?,
                None => self.read_listed()?,
            };
            let Some(next) = next else { return Ok(false) };
            next.validate()?;
            (self.next_slot, self.current) = (next.place.slot + 1, next);
        }
        Ok(self.next_slot == slot + 1)
    }

    #[inline]
    pub fn advance(&mut self) -> Parsed<bool> {
        self.seek(self.next_slot)
    }

    /// The next record.
    #[inline]
    pub fn read(&mut self) -> Parsed<Option<(RecordHead<'_>, Place)>> {
        if !self.advance()? {
            return Ok(None);
        }
        let place = self.current.place;
        Ok(Some((self.head()?, place)))
    }

    /// Whether the record has this key, as far as that can be told without inflating.
    #[inline]
    pub fn may_have_key(&self, key: &[u8]) -> bool {
        match &self.packed {
            Some(packed) => packed.may_have_key(self.current.place.slot, key),
            None => self.key == key,
        }
    }

    /// Checks that a get would find the record by its key.
    pub fn check_key(&mut self) -> Parsed<()> {
        let is_found = self.head()?.tombstone || self.may_have_key(&self.key);
        require(is_found, "a key does not match its hash")
    }

    /// The record's metadata. If there is none, nothing is inflated.
    #[inline]
    pub fn metadata(&mut self) -> Parsed<&[u8]> {
        match &self.packed {
            Some(packed) if packed.metadata_len(self.current.place.slot)? == 0 => Ok(&[]),
            _ => Ok(self.head()?.metadata),
        }
    }

    /// All that the directory says of the record.
    #[inline]
    pub fn head(&mut self) -> Parsed<RecordHead<'_>> {
        if let Some(packed) = &self.packed {
            let text = match &mut self.text {
                Some(text) => text,
                unread => unread.insert(packed.text()?),
            };
            let mut input = Reader(&text[self.text_read..]);
            while self.keys_read < self.next_slot {
                take_key(&mut input, &mut self.key)?;
                let len = input.take(packed.metadata_len(self.keys_read)?)?.len();
                self.text_read = text.len() - input.0.len();
                self.metadata = self.text_read - len..self.text_read;
                self.keys_read += 1;
            }
        }
        let text = self.text.as_deref().unwrap_or_default();
        Ok(self.current.head(&self.key, &text[self.metadata.clone()]))
    }

    #[inline(always)]
    fn read_listed(&mut self) -> Parsed<Option<Numbers>> {
        let list = self.text.as_deref().unwrap_or_default();
        let mut input = Reader(&list[self.text_read..]);
        if input.is_empty() {
            return Ok(None);
        }
        let flags = input.u8()?;
        let has = |flag| flags & flag != 0;
        take_key(&mut input, &mut self.key)?;
        let len = if has(flag::TOMBSTONE) { 0 } else { input.length(MAX_PLAIN_LEN)? };
        let time_step = if has(flag::TIME) { input.signed()? } else { 0 };
        let metadata = if has(flag::METADATA) { input.string(MAX_METADATA_LEN)? } else { &[] };
        let metadata_end = list.len() - input.0.len();
        self.metadata = metadata_end - metadata.len()..metadata_end;
        let value_offset = if has(flag::CONTINUED) { input.at_most(MAX_VALUE_LEN)? } else { 0 };
        self.text_read = list.len() - input.0.len();
        let previous = &self.current;
        let start = previous.place.end() + usize::from(previous.place.newline);
        Ok(Some(Numbers {
            flags,
            time_ms: previous.time_ms.wrapping_add(time_step),
            value_offset,
            place: Place { slot: self.next_slot, start, len, newline: has(flag::NEWLINE) },
            frame: Frame { body: 0..self.body_len, plain: 0..self.plain_len },
            alone: self.next_slot == 0 && input.is_empty(),
        }))
    }
}

#[inline(always)]
fn take_key(input: &mut Reader<'_>, key: &mut Vec<u8>) -> Parsed<()> {
    let shared = input.length(key.len())?;
    let rest = input.string(MAX_KEY_LEN - shared)?;
    key.truncate(shared);
    // Growing by steps would cost more than reading the keys does.
    key.reserve(rest.len().max(128usize.saturating_sub(shared)));
    key.extend_from_slice(rest);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::block::{Envelope, Framing};
    use crate::format::packed::PackedWriter;

    /// Each record's key, time, metadata and place, or the first fault.
    fn read(content: &[u8], slots: impl Iterator<Item = u32>) -> Parsed<Vec<String>> {
        let (envelope, mut bytes) = (Envelope::Private, Vec::new());
        envelope.put_block(&mut bytes, false, Kind::PackedRecords, &[content], &[0; 500]);
        let block = Framing { envelope, file_id: 1 }.bind(1, &mut bytes)?;
        let (mut records, mut found) = (Records::of(&block)?, Vec::new());
        for slot in slots {
            if records.seek(slot)? {
                let Numbers { place, frame, .. } = records.current.clone();
                assert!(frame.plain.start <= place.start && place.end() <= frame.plain.end);
                assert!(frame.plain.end <= records.plain_len && frame.body.end <= 500);
                records.check_key()?;
                let RecordHead { key, time_ms, metadata, .. } = records.head()?;
                let (key, metadata) = (key.escape_ascii(), metadata.escape_ascii());
                found.push(format!("{key} {time_ms} {metadata} {} {:?}", place.start, frame.body));
            }
        }
        Ok(found)
    }

    #[test]
    fn a_key_that_its_hash_does_not_lead_to_is_a_fault() {
        let (mut writer, mut content) = (PackedWriter::default(), vec![]);
        writer.push(&RecordHead { key: b"key", ..Default::default() }, 9, true);
        writer.finish(10, &mut content);
        assert!(read(&content, 0..1).is_ok());
        *content.last_mut().unwrap() = b'g';
        assert_eq!(read(&content, 0..1), Err("a key does not match its hash"));
    }

    #[test]
    fn a_packed_directory_is_read_from_any_record_on_and_no_edit_leads_outside_its_block() {
        let (mut writer, mut content, mut expected) = (PackedWriter::default(), vec![], vec![]);
        for number in 0..40 {
            let (key, metadata) = (format!("page/{number:03}"), "Server: x".repeat(number % 3));
            let time_ms = if number == 9 { i64::MIN } else { number as i64 };
            let head = RecordHead { time_ms, metadata: metadata.as_bytes(), ..Default::default() };
            if number > 0 && number % 4 == 0 {
                writer.end_frame(50);
            }
            writer.push(&RecordHead { key: key.as_bytes(), ..head }, 9, true);
            let body = number / 4 * 50..number / 4 * 50 + 50;
            expected.push(format!("{key} {time_ms} {metadata} {} {body:?}", 10 * number));
        }
        let unpacked_len = writer.len();
        writer.finish(400, &mut content);
        assert!(content.len() < unpacked_len, "the text is deflated");
        for step in 1..12 {
            let slots = (step - 1..50).step_by(step).map(|slot| slot as u32);
            let wanted = Vec::from_iter(expected.iter().skip(step - 1).step_by(step).cloned());
            assert_eq!(read(&content, slots), Ok(wanted));
        }
        for (at, bit) in (0..content.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
            content[at] ^= 1 << bit;
            let _ = read(&content, (0..50).step_by(1 + bit));
            content[at] ^= 1 << bit;
        }
    }
}
