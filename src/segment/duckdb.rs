//! The lengths at which a gzip file of several members must not end.
//!
//! DuckDB 1.4 and 1.5 read a file in pieces, which start anew at each member's trailer and at the end
//! of the first header. If a piece ends exactly where the file does, they drop every member after
//! the one that ends in it, and report nothing.

use crate::disk::File;
use crate::error::Result;
use crate::format::block::{Envelope, GZIP_MAGIC, MAX_ENVELOPE_LEN, PLAIN_GZIP_HEADER};

const PIECE_LEN: u64 = 32_768;
const TRAILER_LEN: u64 = 8;

/// Whether DuckDB would lose rows of `file` once a short last member makes it `len` bytes long.
pub fn misleads_duckdb(file: &File, len: u64) -> Result<bool> {
    let Some(last_piece) = len.checked_sub(PIECE_LEN) else { return Ok(false) };
    let start = match last_member_at_or_before(file, last_piece + TRAILER_LEN)? {
        0 => {
            let bounds = Envelope::Gzip.directory_bounds(0, &file.read(0, MAX_ENVELOPE_LEN)?);
            bounds.map_or(0, |(_, header_end)| header_end as u64)
        }
        member => member.saturating_sub(TRAILER_LEN),
    };
    Ok((len - start).is_multiple_of(PIECE_LEN))
}

fn last_member_at_or_before(file: &File, mut offset: u64) -> Result<u64> {
    let is_header = |bytes: &[u8]| {
        bytes[0] == GZIP_MAGIC[0] && (bytes == GZIP_MAGIC || bytes == PLAIN_GZIP_HEADER)
    };
    while offset > 0 {
        let start = offset.saturating_sub(PIECE_LEN);
        let bytes = file.read(start, (offset - start) as usize + GZIP_MAGIC.len())?;
        if let Some(at) = bytes.windows(GZIP_MAGIC.len()).rposition(is_header) {
            return Ok(start + at as u64);
        }
        offset = start;
    }
    Ok(0)
}
