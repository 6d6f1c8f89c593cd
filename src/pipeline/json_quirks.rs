//! Valid JSON that Spark's or DuckDB's JSON reader refuses or misreads.

use std::mem::take;

/// DuckDB's default for `maximum_object_size`. Spark's limit for a string lies above it.
pub const MAX_ROW_LEN: u64 = 16 << 20;
const MAX_DEPTH: usize = 128;
const MAX_NUMBER_LEN: usize = 1000;
/// A row within [`MAX_ROW_LEN`] has fewer.
const MAX_NAMES: usize = 4 << 20;

pub const TOO_LONG: &str =
    "makes a row of over 16 MiB, which DuckDB refuses, and Spark may read as a row of nulls";
pub const NO_OBJECT: &str =
    "is no object, so Spark reads it as nulls or several rows, and DuckDB finds no columns";
const LONE_SURROGATE: &str = "has half of a surrogate pair, which DuckDB refuses";
const REPEATED_FIELD: &str = "repeats a field, which Spark and DuckDB may refuse";
const TOO_DEEP: &str = "nests over 128 deep, which DuckDB refuses";
const LONG_NUMBER: &str = "has a number of over 1,000 digits, so Spark reads it as a row of nulls";

/// Is shown a valid document in pieces, without its white space.
#[derive(Default)]
pub struct Quirks {
    /// The first one.
    pub found: Option<&'static str>,
    pub first_token: Option<u8>,
    /// For each open object, where its names start. `None` is an array.
    open: Vec<Option<usize>>,
    /// FNV-1a hashes.
    names: Vec<u64>,
    in_name: bool,
    expects_name: bool,
    number_len: usize,
    /// A `\u` escape that is under way.
    unit: u32,
    digits_left: u8,
    expects_low_surrogate: bool,
}

impl Quirks {
    fn note(&mut self, is_there: bool, quirk: &'static str) {
        self.found = self.found.or(is_there.then_some(quirk));
    }

    /// A byte outside a string, or the quote that starts one.
    #[inline]
    pub fn token(&mut self, byte: u8) {
        self.first_token.get_or_insert(byte);
        let number_len = take(&mut self.number_len);
        match byte {
            _ if self.found.is_some() => {}
            b'{' | b'[' => {
                self.open.push((byte == b'{').then_some(self.names.len()));
                self.expects_name = byte == b'{';
                self.note(self.open.len() > MAX_DEPTH, TOO_DEEP);
            }
            b'}' | b']' => {
                let start = self.open.pop().flatten().unwrap_or(self.names.len());
                let names = &mut self.names[start..];
                names.sort_unstable();
                let repeats = names.windows(2).any(|pair| pair[0] == pair[1]);
                self.names.truncate(start);
                self.note(repeats, REPEATED_FIELD);
            }
            b',' => self.expects_name = matches!(self.open.last(), Some(Some(_))),
            b'"' => {
                self.in_name = take(&mut self.expects_name) && self.names.len() < MAX_NAMES;
                self.names.extend(self.in_name.then_some(0xcbf2_9ce4_8422_2325));
            }
            _ => {
                self.number_len = number_len + 1;
                self.note(number_len >= MAX_NUMBER_LEN, LONG_NUMBER);
            }
        }
    }

    /// Bytes of a string that are neither a backslash nor the one after it.
    #[inline]
    pub fn text(&mut self, mut text: &[u8]) {
        self.add_to_name(text);
        while self.digits_left > 0
            && let Some(digit) = text.split_off_first()
        {
            self.unit = self.unit << 4 | char::from(*digit).to_digit(16).unwrap_or(0);
            self.digits_left -= 1;
            if self.digits_left == 0 {
                self.end_character(self.unit);
            }
        }
        if self.expects_low_surrogate && !text.is_empty() {
            self.end_character(0);
        }
    }

    /// The byte after a backslash.
    #[inline]
    pub fn escape(&mut self, byte: u8) {
        self.add_to_name(&[b'\\', byte]);
        match byte {
            b'u' => (self.unit, self.digits_left) = (0, 4),
            _ => self.end_character(0),
        }
    }

    #[inline]
    pub fn end_string(&mut self) {
        self.in_name = false;
        self.end_character(0);
    }

    #[inline]
    fn end_character(&mut self, unit: u32) {
        self.note(self.expects_low_surrogate != (0xdc00..0xe000).contains(&unit), LONE_SURROGATE);
        self.expects_low_surrogate = (0xd800..0xdc00).contains(&unit);
    }

    #[inline]
    fn add_to_name(&mut self, bytes: &[u8]) {
        if let Some(hash) = self.names.last_mut().filter(|_| self.in_name) {
            *hash = bytes
                .iter()
                .fold(*hash, |h, &byte| (h ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
        }
    }
}
