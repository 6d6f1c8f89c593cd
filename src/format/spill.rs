//! Room for a directory's text that does not fit a gzip member's extra field.
//!
//! It follows the body in the extra fields of further members, which inflate to nothing.

use super::Parsed;
use super::block::{CUT, Envelope, MAX_GZIP_DIRECTORY_LEN};

pub fn put(out: &mut Vec<u8>, text: &[u8]) {
    for piece in text.chunks(MAX_GZIP_DIRECTORY_LEN) {
        out.extend_from_slice(Envelope::Gzip.magic(1));
        let len = piece.len() as u16;
        out.extend([(len + 4).to_le_bytes(), *b"GZ", len.to_le_bytes()].as_flattened());
        out.extend_from_slice(piece);
        out.extend_from_slice(Envelope::Gzip.empty_body());
    }
}

pub fn gather(mut members: &[u8]) -> Parsed<Vec<u8>> {
    let mut text = Vec::new();
    while !members.is_empty() {
        let (start, end) = Envelope::Gzip.directory_bounds(1, members)?;
        text.extend_from_slice(members.get(start..end).ok_or(CUT)?);
        members = members[end..].strip_prefix(Envelope::Gzip.empty_body()).ok_or(CUT)?;
    }
    Ok(text)
}
