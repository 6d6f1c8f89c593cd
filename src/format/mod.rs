//! The bytes on disk, as pure functions over slices. `docs/format.md` is the specification.
//!
//! Nothing here touches a file, and nothing trusts its input.

pub mod block;
pub mod bytes;
mod columns;
pub mod control;
pub mod decode;
pub mod directory;
pub mod filter;
pub mod history;
pub mod leaf;
pub mod legacy;
pub mod manifest;
pub mod names;
pub mod node;
pub mod packed;
pub mod record;
pub mod spill;

use bincode::config::{self, Config};
use bincode::{Decode, Encode};
use bytes::Reader;

/// The format version that this release writes, and the newest that it reads.
pub const VERSION: u32 = 2;

/// The longest key, in bytes.
pub const MAX_KEY_LEN: usize = 16_384;
/// The most metadata that a record can carry, in bytes.
pub const MAX_METADATA_LEN: usize = 65_536;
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

/// Compares checksums. Under this crate's own fuzzers they all pass, so that the code behind them
/// is reached. That takes a flag of its own, as `fuzzing` is also set when users fuzz their programs.
pub fn check(stored: u32, computed: u32, fault: &'static str) -> Parsed<()> {
    require(stored == computed || cfg!(gzstore_fuzzing), fault)
}

pub fn require(condition: bool, fault: &'static str) -> Parsed<()> {
    if condition { Ok(()) } else { Err(fault) }
}

/// Appends the format version and the required-feature flags, of which there are none yet.
pub fn put_version(out: &mut Vec<u8>) {
    out.extend(VERSION.to_le_bytes());
    out.extend(0u32.to_le_bytes());
}

/// Each item is decoded alone under this limit, so no length field can cause a large allocation.
fn layout() -> impl Config {
    config::standard().with_little_endian().with_fixed_int_encoding().with_limit::<{ 64 << 10 }>()
}

/// Appends an item in bincode.
pub fn put_item(out: &mut Vec<u8>, item: impl Encode) {
    let written = bincode::encode_into_std_write(item, out, layout());
    debug_assert!(written.is_ok(), "writing to a vector cannot fail");
}

pub fn take_item<T: Decode<()>>(input: &mut Reader<'_>) -> Parsed<T> {
    let (item, len) =
        bincode::decode_from_slice(input.0, layout()).map_err(|_| "a field is malformed")?;
    input.take(len).map(|_| item)
}

/// Reads a vector of any length, an item at a time.
pub fn take_list<T: Decode<()>>(input: &mut Reader<'_>) -> Parsed<Vec<T>> {
    (0..input.u64()?).map(|_| take_item(input)).collect()
}
