//! Room for a directory's text that does not fit a gzip member's extra field.
//!
//! It follows the body in the extra fields of further members, which inflate to nothing.

use super::Parsed;
use super::block::{CUT, Envelope, MAX_GZIP_DIRECTORY_LEN, gzip_extra_head};

pub fn put(out: &mut Vec<u8>, text: &[u8]) {
    for piece in text.chunks(MAX_GZIP_DIRECTORY_LEN) {
        out.extend_from_slice(Envelope::Gzip.magic(1));
        out.extend(gzip_extra_head(piece.len()).as_flattened());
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
