//! Rows of numbers, with each column in no more bits than its range needs.

use super::bytes::{Reader, put_varint};
use super::{Parsed, require};

const MAX_ROWS: usize = 1 << 16;
const HAS_BASE: u8 = 0x80;

#[derive(Clone, Copy, Default)]
struct Column {
    /// The least number. Rows hold what they have more.
    base: u64,
    mask: u64,
    /// Where in a row its bits start.
    shift: usize,
}

#[derive(Clone, Copy)]
pub struct Columns<'a, const N: usize> {
    pub rows: usize,
    row_bits: usize,
    columns: [Column; N],
    /// Starts with the rows, and may run on past them.
    bytes: &'a [u8],
}

pub fn put<const N: usize>(out: &mut Vec<u8>, rows: &[[u64; N]]) {
    put_varint(out, rows.len() as u64);
    let Some(&first) = rows.first() else { return };
    let (mut least, mut most) = (first, first);
    for row in rows {
        least = std::array::from_fn(|at| least[at].min(row[at]));
        most = std::array::from_fn(|at| most[at].max(row[at]));
    }
    let widths: [u32; N] = std::array::from_fn(|at| 64 - (most[at] - least[at]).leading_zeros());
    for (base, width) in least.into_iter().zip(widths) {
        out.push(width as u8 | if base > 0 { HAS_BASE } else { 0 });
        if base > 0 {
            put_varint(out, base);
        }
    }
    let (mut pending, mut pending_bits) = (0u128, 0);
    for row in rows {
        for at in 0..N {
            pending |= u128::from(row[at] - least[at]) << pending_bits;
            pending_bits += widths[at];
            if pending_bits >= 64 {
                out.extend((pending as u64).to_le_bytes());
                (pending, pending_bits) = (pending >> 64, pending_bits - 64);
            }
        }
    }
    out.extend(&pending.to_le_bytes()[..pending_bits.div_ceil(8) as usize]);
}

impl<'a, const N: usize> Columns<'a, N> {
    #[inline]
    pub fn take(input: &mut Reader<'a>) -> Parsed<Self> {
        let (rows, mut row_bits, mut columns) =
            (input.length(MAX_ROWS)?, 0, [Column::default(); N]);
        for column in columns.iter_mut().filter(|_| rows > 0) {
            let code = input.u8()?;
            let width = code & !HAS_BASE;
            require(width <= 64, "a column is too wide")?;
            let base = if code & HAS_BASE != 0 { input.varint()? } else { 0 };
            *column = Column { base, mask: ((1u128 << width) - 1) as u64, shift: row_bits };
            row_bits += usize::from(width);
        }
        let bytes = input.0;
        input.take((rows * row_bits).div_ceil(8))?;
        Ok(Self { rows, row_bits, columns, bytes })
    }

    #[inline(always)]
    pub fn get(&self, row: usize, column: usize) -> u64 {
        let Column { base, mask, shift } = self.columns[column];
        let at = row * self.row_bits + shift;
        let rest = self.bytes.get(at / 8..).unwrap_or_default();
        let word = rest.first_chunk().copied().unwrap_or_else(|| padded(rest));
        base.wrapping_add((u128::from_le_bytes(word) >> (at % 8)) as u64 & mask)
    }

    /// A number no greater than `limit`.
    #[inline(always)]
    pub fn at_most(&self, row: usize, column: usize, limit: u64) -> Parsed<u64> {
        let value = self.get(row, column);
        require(value <= limit, "a number is past its limit").map(|()| value)
    }

    #[inline(always)]
    pub fn length(&self, row: usize, column: usize, limit: usize) -> Parsed<usize> {
        self.at_most(row, column, limit as u64).map(|len| len as usize)
    }
}

#[cold]
fn padded(bytes: &[u8]) -> [u8; 16] {
    let mut word = [0; 16];
    word[..bytes.len()].copy_from_slice(bytes);
    word
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_of_every_width_round_trip() {
        let mut random = fastrand::Rng::with_seed(0);
        for (width, count) in (0..64).flat_map(|width| [(width, 0), (width, 1), (width, 9)]) {
            let row = |_| [random.u64(..) >> width, 7, random.u64(..) | u64::MAX << width];
            let (rows, mut bytes) = (Vec::from_iter((0..count).map(row)), Vec::new());
            put(&mut bytes, &rows);
            let mut input = Reader(&bytes);
            let columns = Columns::<3>::take(&mut input).unwrap();
            let read = (0..columns.rows).map(|row| [0, 1, 2].map(|at| columns.get(row, at)));
            assert_eq!((Vec::from_iter(read), input.0), (rows, &[][..]));
        }
    }
}
