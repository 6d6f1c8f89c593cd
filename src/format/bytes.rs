//! Integers and byte strings: little-endian fixed widths, and LEB128 varints.

use super::{Parsed, require};

const SHORT: &str = "a field runs past the end";

/// A checked cursor over a slice.
#[derive(Clone, Copy)]
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Parsed<&'a [u8]> {
        self.0.split_off(..len).ok_or(SHORT)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Parsed<[u8; N]> {
        let (array, rest) = self.0.split_first_chunk().ok_or(SHORT)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub fn u8(&mut self) -> Parsed<u8> {
        self.array().map(u8::from_le_bytes)
    }

    pub fn u32(&mut self) -> Parsed<u32> {
        self.array().map(u32::from_le_bytes)
    }

    pub fn u64(&mut self) -> Parsed<u64> {
        self.array().map(u64::from_le_bytes)
    }

    #[inline(always)]
    pub fn varint(&mut self) -> Parsed<u64> {
        let first = self.u8()?;
        let mut value = u64::from(first & 0x7f);
        if first < 0x80 {
            return Ok(value);
        }
        for shift in (7..64).step_by(7) {
            let byte = self.u8()?;
            value |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err("a number is too long")
    }

    #[inline]
    pub fn signed(&mut self) -> Parsed<i64> {
        self.varint().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    /// A varint no greater than `limit`.
    #[inline(always)]
    pub fn at_most(&mut self, limit: u64) -> Parsed<u64> {
        let value = self.varint()?;
        require(value <= limit, "a number is past its limit").map(|()| value)
    }

    #[inline(always)]
    pub fn length(&mut self, limit: usize) -> Parsed<usize> {
        self.at_most(limit as u64).map(|len| len as usize)
    }

    /// A length, then that many bytes.
    #[inline(always)]
    pub fn string(&mut self, limit: usize) -> Parsed<&'a [u8]> {
        let len = self.length(limit)?;
        self.take(len)
    }
}

#[inline(always)]
pub fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

pub fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, ((value << 1) ^ (value >> 63)) as u64);
}

#[inline(always)]
pub fn put_string(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

/// Appends `key` as the length it shares with `previous` and the rest, then remembers it there.
#[inline]
pub fn put_key(out: &mut Vec<u8>, previous: &mut Vec<u8>, key: &[u8]) {
    let shared = shared_len(previous, key);
    put_varint(out, shared as u64);
    put_string(out, &key[shared..]);
    previous.truncate(shared);
    previous.extend_from_slice(&key[shared..]);
}

/// The length of the longest common prefix.
#[inline]
pub fn shared_len(a: &[u8], b: &[u8]) -> usize {
    let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
    let whole = 8 * words.take_while(|(a, b)| a == b).count();
    whole + a[whole..].iter().zip(&b[whole..]).take_while(|(a, b)| a == b).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_round_trip_at_their_edges() {
        for value in [0, 1, -1, 63, -64, 64, 1 << 32, i64::MAX, i64::MIN] {
            let mut out = Vec::new();
            put_signed(&mut out, value);
            put_varint(&mut out, value as u64);
            let mut input = Reader(&out);
            assert_eq!((input.signed(), input.varint()), (Ok(value), Ok(value as u64)));
            assert!(input.is_empty());
        }
        assert_eq!(Reader(&[0x80; 11]).varint(), Err("a number is too long"));
        assert_eq!(Reader(&[5, 1]).string(9), Err(SHORT));
    }
}
