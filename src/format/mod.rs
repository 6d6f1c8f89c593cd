//! The bytes on disk, as pure functions over slices. `docs/format.md` is the specification.
//!
//! Nothing here touches a file, and nothing trusts its input.

pub mod block;
pub mod bytes;
pub mod control;
pub mod filter;
pub mod manifest;
pub mod names;
pub mod node;
pub mod record;

use std::path::Path;

use crate::error::{Error, Result};

/// The format version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 1;

/// The longest key, in bytes.
pub const MAX_KEY_LEN: usize = 16_384;
/// The most metadata that a record can carry, in bytes.
pub const MAX_METADATA_LEN: usize = 8_192;
/// The longest value, in bytes: 1 TiB.
pub const MAX_VALUE_LEN: u64 = 1 << 40;
/// The most that all of a store's lengths and counts add up to, so that no sum of them overflows.
pub const MAX_TOTAL: u64 = 1 << 62;

/// The outcome of parsing: the value, or the check that failed. The caller knows the file.
pub type Parsed<T> = Result<T, &'static str>;

/// The CRC-32 of `bytes`, continuing from `seed`.
#[inline]
pub fn checksum(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// The checksum seed that ties bytes to one place in one file, so that a copy elsewhere fails.
pub fn seed(file_id: u64, offset: u64) -> u32 {
    file_id.wrapping_add(offset) as u32
}

/// Compares checksums. Under a fuzzer they all pass, so that it reaches the code behind them.
pub fn check(stored: u32, computed: u32, fault: &'static str) -> Parsed<()> {
    require(stored == computed || cfg!(fuzzing), fault)
}

pub fn require(condition: bool, fault: &'static str) -> Parsed<()> {
    if condition { Ok(()) } else { Err(fault) }
}

/// Appends the format version and the required-feature flags, of which there are none yet.
pub fn put_version(out: &mut Vec<u8>) {
    out.extend(VERSION.to_le_bytes());
    out.extend(0u32.to_le_bytes());
}

/// Reads what [`put_version`] wrote, and refuses a file from a newer release.
pub fn take_version(input: &mut bytes::Reader<'_>, path: &Path) -> Result<()> {
    let mut field = || input.u32().map_err(|reason| Error::corrupt(path, 0, reason));
    match (field()?, field()?) {
        (VERSION, 0) => Ok(()),
        (version, features) => Err(Error::NewerFormat { path: path.into(), version, features }),
    }
}
