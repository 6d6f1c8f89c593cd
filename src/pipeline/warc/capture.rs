//! Turns a WARC record into a page with its metadata.

use std::io::{self, BufRead, Read};
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_STANDARD, Engine};

use super::http::{self, Headers};
use super::{Head, Metadata, Revisit};
use crate::error::Result;
use crate::pipeline::input::{Lookahead, Sound};
use crate::pipeline::item::Item;
use crate::pipeline::parse_time;
use crate::pipeline::record::{MAX_LOADED_LEN, Record, Value};
use crate::pipeline::reject::{Origin, unreadable};
use crate::pipeline::scratch::Scratch;

/// A body that would decode to more is kept as it was sent.
const MAX_DECODED_LEN: u64 = 256 << 20;
const MAX_HEAD_LEN: usize = 1 << 20;
/// What decodes to more than this many times its length waits on the disk, which bounds the memory.
const MAX_HELD_RATIO: u64 = 32;

/// The fields with which an export gives a key that is no URI, and metadata that is not a capture's.
pub const KEY_FIELD: &str = "Gzstore-Key";
pub const METADATA_FIELD: &str = "Gzstore-Metadata";

#[derive(Clone)]
pub struct Fields(pub Headers);

impl Fields {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.iter().find(|field| field.0.eq_ignore_ascii_case(name)).map(|field| field.1.trim())
    }

    fn kind(&self) -> String {
        self.get("WARC-Type").unwrap_or_default().to_ascii_lowercase()
    }

    pub fn has_payload(&self) -> bool {
        ["response", "resource", "conversion", "revisit"].contains(&&*self.kind())
    }

    /// wget puts angle brackets around it.
    fn uri(&self, name: &str) -> Option<Vec<u8>> {
        let uri = self.get(name)?;
        let bare = uri.strip_prefix('<').and_then(|uri| uri.strip_suffix('>')).unwrap_or(uri);
        (!bare.is_empty()).then(|| bare.into())
    }

    fn bytes(&self, name: &str) -> Option<Vec<u8>> {
        BASE64_STANDARD.decode(self.get(name)?).ok()
    }

    /// At most a line's worth, so that the metadata has room for it.
    fn short(&self, name: &str) -> Option<String> {
        self.get(name).map(|value| value.chars().take(200).collect())
    }

    /// An impossible date, as ClueWeb09 has, loses to any other.
    fn time(&self) -> SystemTime {
        self.get("WARC-Date").and_then(|date| parse_time(date).ok()).unwrap_or(UNIX_EPOCH)
    }
}

/// The fields of a record whose block is still to be decoded.
#[derive(Clone)]
pub struct Capture {
    pub(super) fields: Fields,
    /// That of the revisit which it stands in for.
    pub(super) head: Option<Head>,
}

/// What a record is to a load.
pub enum Found {
    Item(Item),
    Revisit(Revisit),
}

impl Capture {
    /// The error is what is wrong with the record.
    pub(super) fn of(fields: Fields, block: Value, origin: Origin) -> Result<Found, &'static str> {
        let left_out = match &*fields.kind() {
            "" => return Err("the record has no WARC-Type"),
            "response" | "resource" | "conversion" | "revisit" => None,
            "warcinfo" => Some("warcinfo records"),
            "request" => Some("request records"),
            "metadata" => Some("metadata records"),
            "continuation" => Some("continuation records"),
            _ => Some("records of unknown types"),
        };
        if let Some(kind) = left_out {
            return Ok(Found::Item(Item::LeftOut(kind)));
        }
        let key = fields.bytes(KEY_FIELD).or_else(|| fields.uri("WARC-Target-URI"));
        let (key, time) = (key.ok_or("the record has no WARC-Target-URI")?, fields.time());
        // The body of "304 Not Modified" is not the page.
        let is_unmodified =
            fields.kind() == "response" && block.as_bytes().and_then(http::status) == Some(304);
        if fields.kind() == "revisit" || is_unmodified {
            let digest = fields.short("WARC-Payload-Digest").filter(|_| !is_unmodified);
            let is_by_digest =
                !fields.get("WARC-Profile").is_some_and(|it| it.ends_with("not-modified"));
            let original = fields.uri("WARC-Refers-To-Target-URI").unwrap_or_else(|| key.clone());
            let head = read_head(&block).ok().flatten().map(|(head, _)| head);
            let not_modified = head.as_ref().filter(|(status, _)| *status == 304);
            let revisit = Revisit {
                is_not_modified: not_modified.is_some() || !is_by_digest,
                tag: not_modified.and_then(|head| http::entity_tag(&head.1)).map(String::from),
                head: head.filter(|(status, _)| key != original && *status != 304),
                original,
                key,
                time_ms: crate::store::to_ms(time),
                digest: digest.filter(|_| is_by_digest),
                original_date: fields.short("WARC-Refers-To-Date"),
            };
            return Ok(Found::Revisit(revisit));
        }
        let record = Record { time: Some(time), origin, ..Record::new(key, block) };
        Ok(Found::Item(Item::Capture(record, Box::new(Self { fields, head: None }))))
    }

    /// What a block is likely to take more once it is decoded. That may be a scratch file, and the
    /// least weight keeps those few.
    pub fn weight(block: &Value) -> usize {
        let start = block.as_bytes().map_or(&[][..], |bytes| &bytes[..bytes.len().min(8 << 10)]);
        let head_len = memchr::memmem::find(start, b"\r\n\r\n");
        let head = start[..head_len.unwrap_or(start.len())].to_ascii_lowercase();
        let mut codings =
            memchr::memmem::find_iter(&head, b"-encoding:").map(|at| &head[at + 10..]);
        let is_encoded = codings.any(|coding| !coding.trim_ascii_start().starts_with(b"chunked"))
            || start.starts_with(b"HTTP/") && head_len.is_none();
        if is_encoded {
            (8 * block.size_hint().min(MAX_LOADED_LEN) as usize).max(512 << 10)
        } else {
            0
        }
    }

    /// What the fields say.
    pub(super) fn metadata(&self) -> Metadata {
        let fields = &self.fields;
        let is_segment = fields.get("WARC-Segment-Number").map(|_| "segmented".into());
        Metadata {
            kind: fields.kind(),
            date: fields.short("WARC-Date").unwrap_or_default(),
            digest: fields.short("WARC-Payload-Digest"),
            truncated: fields.short("WARC-Truncated").or(is_segment),
            ..Metadata::default()
        }
    }

    /// Replaces the record's block with the page, and gives it its metadata.
    pub fn decode(&self, record: &mut Record, scratch: &Scratch) -> Result<()> {
        let (mut metadata, fields) = (self.metadata(), &self.fields);
        let head = if metadata.kind == "response" { read_head(&record.value)? } else { None };
        match head {
            Some(((status, headers), len)) => {
                (metadata.status, metadata.headers) = (Some(status), headers);
                record.value = body(record.value.take(), len, &mut metadata, scratch)?;
            }
            None => {
                let kind = fields.short("Content-Type").map(|kind| ("Content-Type".into(), kind));
                metadata.headers.extend(kind);
            }
        }
        metadata.set_head(self.head.clone());
        record.metadata = fields.bytes(METADATA_FIELD).unwrap_or_else(|| metadata.encode());
        Ok(())
    }
}

/// The final status, its headers, and where the body starts. `None` if the block is not HTTP.
pub(super) fn read_head(block: &Value) -> Result<Option<(Head, u64)>> {
    let mut input = Lookahead::new(block.reader()?);
    loop {
        let Some(status) = http::status(input.peek(64)) else { return Ok(None) };
        let len = http::head_len(&mut input, MAX_HEAD_LEN)
            .unwrap_or(input.window().len().min(MAX_HEAD_LEN));
        let headers = http::headers(&input.window()[..len]);
        input.consume(len);
        if status >= 200 || http::status(input.peek(64)).is_none() {
            return Ok(Some(((status, headers), input.position)));
        }
    }
}

/// The body as a browser gets it. The headers are made to describe that.
fn body(block: Value, start: u64, metadata: &mut Metadata, scratch: &Scratch) -> Result<Value> {
    let sent_len = block.size_hint() - start;
    let mut transfer = http::words(&metadata.headers, "Transfer-Encoding");
    let is_chunked = transfer.pop_if(|last| last == "chunked").is_some();
    let codings = [http::words(&metadata.headers, "Content-Encoding"), transfer].concat();
    let stated_len = http::words(&metadata.headers, "Content-Length")
        .pop()
        .and_then(|len| len.parse::<u64>().ok());
    let mut is_cut = !is_chunked && stated_len.is_some_and(|len| len > sent_len);
    let mut value = block.skip(start);
    let read =
        |value: &Value, codings: &[String], is_chunked| -> Result<(Value, Option<io::Error>)> {
            let mut input: io::Result<Box<dyn Read>> = Ok(value.reader()?);
            input = input.map(|input| if is_chunked { http::unchunk(input) } else { input });
            for coding in codings.iter().rev() {
                input = input.and_then(|input| http::decode(coding, input));
            }
            let limit = if codings.is_empty() { u64::MAX } else { MAX_DECODED_LEN + 1 };
            let held_len = (MAX_HELD_RATIO * sent_len).clamp(256 << 10, MAX_LOADED_LEN);
            let mut input = match input {
                Ok(input) => Lookahead::new(input.take(limit)),
                Err(cause) => return Ok((Vec::new().into(), Some(cause))),
            };
            let decoded = scratch.collect(&mut Sound(&mut input), held_len)?.map_err(unreadable)?;
            let too_long = (decoded.size_hint() == limit)
                .then(|| io::Error::other("it decodes to over 256 MiB"));
            Ok((decoded, input.take_failure().or(too_long)))
        };
    if is_chunked {
        let (joined, failure) = read(&value, &[], true)?;
        match failure {
            Some(cause) if cause.kind() != io::ErrorKind::UnexpectedEof => {
                metadata.undecoded = Some(cause.to_string())
            }
            failure => {
                (value, is_cut) = (joined, failure.is_some());
                remove(&mut metadata.headers, "Transfer-Encoding");
            }
        }
    }
    if metadata.undecoded.is_none() && !codings.is_empty() && value.size_hint() > 0 {
        let was_cut = is_cut || metadata.truncated.is_some();
        let (decoded, failure) = match codings.len() {
            ..=4 => read(&value, &codings, false)?,
            _ => (Vec::new().into(), Some(io::Error::other("there are over 4 codings"))),
        };
        let ends_early =
            |cause: &io::Error| was_cut || cause.kind() == io::ErrorKind::UnexpectedEof;
        match failure {
            Some(cause)
                if !ends_early(&cause) || !(1..=MAX_DECODED_LEN).contains(&decoded.size_hint()) =>
            {
                metadata.undecoded = Some(format!("{:.200}", cause.to_string()));
            }
            failure => (value, is_cut) = (decoded, is_cut || failure.is_some()),
        }
    }
    if metadata.undecoded.is_none() {
        ["Content-Encoding", "Transfer-Encoding"]
            .into_iter()
            .for_each(|name| remove(&mut metadata.headers, name));
    }
    remove(&mut metadata.headers, "Content-Length");
    metadata.headers.push(("Content-Length".into(), value.size_hint().to_string()));
    let whole_range =
        format!("bytes 0-{}/{}", value.size_hint().wrapping_sub(1), value.size_hint());
    is_cut |= metadata.status == Some(206)
        && http::words(&metadata.headers, "Content-Range") != [whole_range];
    metadata.truncated = metadata.truncated.take().or(is_cut.then(|| "unspecified".into()));
    Ok(value)
}

pub fn remove(headers: &mut Headers, name: &str) {
    headers.retain(|header| !header.0.eq_ignore_ascii_case(name));
}
