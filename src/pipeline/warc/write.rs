//! Writes a record as WARC 1.1, in a gzip member of its own.

use std::fmt::Write as _;
use std::io::{self, BufRead, BufReader, Write};
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::{BASE32, HEXLOWER};
use sha1::{Digest, Sha1};

use super::Metadata;
use super::capture::{KEY_FIELD, METADATA_FIELD, remove};
use crate::codec::gzip_member;
use crate::error::{Error, Result};
use crate::pipeline::format_time;
use crate::pipeline::record::{Record, Value};
use crate::pipeline::reject::{rejected, rejected_if_damaged};

/// All that comes before a record's value.
pub struct Prepared(Vec<u8>);

impl Prepared {
    pub fn new(record: &Record) -> Result<Self> {
        let date = format_time(record.time.unwrap_or_else(SystemTime::now));
        let date = date
            .filter(|date| !date.starts_with('-'))
            .ok_or_else(|| rejected("WARC has no such year"))?;
        let (uri, len) = (uri(&record.key), record.value.size_hint());
        let mut fields = vec![("WARC-Target-URI", uri.clone()), ("WARC-Date", date.clone())];
        if uri.as_bytes() != record.key {
            fields.push((KEY_FIELD, BASE64_STANDARD.encode(&record.key)));
        }
        let is_http = ["http:", "https:"].iter().any(|scheme| uri.starts_with(scheme));
        let metadata =
            Metadata::parse(&record.metadata).filter(|it| is_http || it.status.is_none());
        if metadata.is_none() {
            fields.push((METADATA_FIELD, BASE64_STANDARD.encode(&record.metadata)));
        }
        let metadata = metadata.unwrap_or_default();
        fields
            .extend(metadata.truncated.as_ref().map(|reason| ("WARC-Truncated", one_line(reason))));
        let (kind, content_type, head) = match metadata.status {
            Some(status) => (
                "response",
                "application/http; msgtype=response".into(),
                http_head(status, metadata, len),
            ),
            None => {
                let given = metadata.headers.iter().find(|header| header.0 == "Content-Type");
                let content_type =
                    given.map_or("application/octet-stream".into(), |it| one_line(&it.1));
                let kind = if metadata.kind == "conversion" { "conversion" } else { "resource" };
                (kind, content_type, String::new())
            }
        };
        let [payload, block] = digests(&head, &record.value)
            .map_err(|cause| rejected_if_damaged(cause, Error::from))?;
        let id = uuid(&[&record.key, date.as_bytes(), &block].concat());
        let mut text =
            format!("WARC/1.1\r\nWARC-Type: {kind}\r\nWARC-Record-ID: <urn:uuid:{id}>\r\n");
        fields.extend([
            ("WARC-Payload-Digest", format!("sha1:{}", BASE32.encode(&payload))),
            ("WARC-Block-Digest", format!("sha1:{}", BASE32.encode(&block))),
            ("Content-Type", content_type),
            ("Content-Length", (head.len() as u64 + len).to_string()),
        ]);
        fields.iter().for_each(|(name, value)| _ = write!(text, "{name}: {value}\r\n"));
        Ok(Self([text, "\r\n".into(), head].concat().into()))
    }

    pub fn write(&self, value: &Value, out: &mut dyn Write) -> io::Result<()> {
        if let Some(bytes) = value.as_bytes() {
            let mut member = Vec::new();
            gzip_member(&[&self.0, bytes, b"\r\n\r\n"].concat(), &mut member)?;
            return out.write_all(&member);
        }
        // A codec's stream would need an output that is `Send`.
        let mut member = flate2::write::GzEncoder::new(out, flate2::Compression::fast());
        member.write_all(&self.0)?;
        io::copy(&mut value.reader()?, &mut member)?;
        member.write_all(b"\r\n\r\n")?;
        member.finish().map(drop)
    }
}

/// Percent-encodes what no URI has, and so could end the field or be trimmed from it.
fn uri(key: &[u8]) -> String {
    let mut uri = String::new();
    for &byte in key {
        if byte.is_ascii_graphic() && !b"<>".contains(&byte) {
            uri.push(byte.into());
        } else {
            _ = write!(uri, "%{byte:02X}");
        }
    }
    if uri.is_empty() { "about:blank".into() } else { uri }
}

fn one_line(value: &str) -> String {
    value.replace(|character: char| character.is_ascii_control() && character != '\t', " ")
}

fn http_head(status: u16, mut metadata: Metadata, len: u64) -> String {
    remove(&mut metadata.headers, "Content-Length");
    if metadata.undecoded.is_none() {
        ["Content-Encoding", "Transfer-Encoding"]
            .into_iter()
            .for_each(|name| remove(&mut metadata.headers, name));
    }
    let mut head = format!("HTTP/1.1 {:03} \r\n", status.min(999));
    for (name, value) in &metadata.headers {
        if !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b':') {
            _ = write!(head, "{name}: {}\r\n", one_line(value));
        }
    }
    head + &format!("Content-Length: {len}\r\n\r\n")
}

/// Those of the value, and of the head and the value.
fn digests(head: &str, value: &Value) -> io::Result<[Vec<u8>; 2]> {
    let mut hashers = vec![Sha1::new()];
    hashers.extend((!head.is_empty()).then(|| Sha1::new_with_prefix(head)));
    let mut input = BufReader::with_capacity(32 << 10, value.reader()?);
    while !input.fill_buf()?.is_empty() {
        hashers.iter_mut().for_each(|hasher| hasher.update(input.buffer()));
        input.consume(input.buffer().len());
    }
    Ok([0, hashers.len() - 1].map(|at| hashers[at].clone().finalize().to_vec()))
}

/// A name-based one, so that the same record always gets the same.
fn uuid(name: &[u8]) -> String {
    let mut bytes = Sha1::digest(name);
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x50, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| HEXLOWER.encode(&bytes[range])).join("-")
}
