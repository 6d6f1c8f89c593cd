//! A Bloom filter in lines of 64 bytes. A key touches one line, and each line has its own checksum,
//! so damage cannot turn into a false "not found".

use super::{Parsed, check, checksum, seed};

pub const LINE_LEN: usize = 64;
const BIT_BYTES: usize = LINE_LEN - 4;
/// About ten bits a key, for about one false positive in a hundred.
const KEYS_PER_LINE: usize = 48;

#[derive(Clone, Copy)]
pub struct KeyHash(pub u64);

impl KeyHash {
    #[inline]
    pub fn of(key: &[u8]) -> Self {
        let (words, rest) = key.as_chunks();
        let last = rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        let step = |hash: u64, word: u64| {
            let product = u128::from(hash ^ word) * 0x9e37_79b9_7f4a_7c15;
            product as u64 ^ (product >> 64) as u64
        };
        let words = words.iter().map(|word| u64::from_le_bytes(*word));
        Self(mix(step(words.fold(mix(key.len() as u64), step), last)))
    }

    /// Which of a filter's `lines` holds this key.
    pub fn line(self, lines: u64) -> u64 {
        ((self.0 >> 32) * lines) >> 32
    }

    fn bits(self) -> impl Iterator<Item = (usize, u8)> {
        let source = mix(self.0);
        (0..6).map(move |probe| {
            let bit = ((source >> (10 * probe)) as usize & 1023) * (8 * BIT_BYTES) / 1024;
            (bit / 8, 1 << (bit % 8))
        })
    }
}

/// The finalizer of SplitMix64.
pub fn mix(mut value: u64) -> u64 {
    value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

/// Appends a filter that will lie at `offset`.
pub fn put(out: &mut Vec<u8>, run_id: u64, offset: u64, hashes: &[KeyHash]) {
    let (start, count) = (out.len(), hashes.len().div_ceil(KEYS_PER_LINE));
    out.resize(start + count * LINE_LEN, 0);
    let (lines, _) = out[start..].as_chunks_mut::<LINE_LEN>();
    for hash in hashes {
        let line = &mut lines[hash.line(count as u64) as usize];
        hash.bits().for_each(|(byte, mask)| line[byte] |= mask);
    }
    for (line, at) in lines.iter_mut().zip((offset..).step_by(LINE_LEN)) {
        let (bits, sum) = line.split_at_mut(BIT_BYTES);
        sum.copy_from_slice(&checksum(seed(run_id, at), bits).to_le_bytes());
    }
}

/// Whether the line at `offset` allows that the key is present.
#[inline]
pub fn may_contain(run_id: u64, offset: u64, line: &[u8], hash: KeyHash) -> Parsed<bool> {
    let whole = line.split_last_chunk().filter(|(bits, _)| bits.len() == BIT_BYTES);
    let (bits, stored) = whole.ok_or("a filter is cut short")?;
    if hash.bits().all(|(byte, mask)| bits[byte] & mask != 0) {
        return Ok(true);
    }
    check(
        u32::from_le_bytes(*stored),
        checksum(seed(run_id, offset), bits),
        "a filter's checksum is wrong",
    )?;
    Ok(false)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hash_is_pinned() {
        // The first output of SplitMix64 from seed 0, and what `docs/format.md` gives in Python.
        assert_eq!(mix(0x9e37_79b9_7f4a_7c15), 0xe220_a839_7b1d_cdaf);
        assert_eq!(KeyHash::of(b"123456789").0, 0xb572_d63d_5ca9_c30d);
    }

    #[test]
    fn present_keys_pass_and_few_absent_ones_do() {
        let hashes: Vec<_> =
            (0..20_000).map(|n| KeyHash::of(format!("page/{n}").as_bytes())).collect();
        let mut filter = Vec::new();
        put(&mut filter, 1, 0, &hashes[..10_000]);
        let passes = |hash: &&KeyHash| {
            let at = hash.line((filter.len() / LINE_LEN) as u64) as usize * LINE_LEN;
            may_contain(1, at as u64, &filter[at..at + LINE_LEN], **hash).unwrap()
        };
        assert_eq!(hashes[..10_000].iter().filter(passes).count(), 10_000);
        assert!(hashes[10_000..].iter().filter(passes).count() < 200);
    }
}
