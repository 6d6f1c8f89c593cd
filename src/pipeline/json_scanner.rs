//! Follows the strings and brackets of one JSON value, a piece at a time.

/// Why a scan has stopped.
pub enum Stop {
    /// After the value.
    Closed,
    /// At a newline.
    Newline,
    /// At the end of the bytes.
    More,
}

pub struct Scanner {
    /// The value is malformed, so only its lines are followed.
    pub is_broken: bool,
    /// Its second line starts further in than its first.
    pub is_indented: bool,
    /// The bracket that must end it.
    closer: u8,
    depth: u64,
    in_string: bool,
    is_escaped: bool,
    /// The last byte outside strings that is not white space.
    last: u8,
}

impl Scanner {
    /// Outside an array, only an object can be a record.
    pub fn new(first: u8, in_array: bool) -> Self {
        let is_broken = first != b'{' && !in_array;
        Self {
            is_broken,
            is_indented: false,
            closer: if first == b'[' { b']' } else { b'}' },
            depth: 0,
            in_string: false,
            is_escaped: false,
            last: 0,
        }
    }

    pub fn wants_value(&self) -> bool {
        matches!(self.last, b',' | b':' | b'[')
    }

    /// Whether a line that starts with `byte` can go on with the value. That never takes two values in
    /// a row, which is how JSON Lines shows after a line that was cut.
    pub fn can_take(&self, byte: u8) -> bool {
        match self.last {
            b'{' => b"\"}".contains(&byte),
            _ => self.wants_value() || b",:]}".contains(&byte),
        }
    }

    /// Moves `at` on through `bytes`.
    #[inline]
    pub fn scan(&mut self, bytes: &[u8], at: &mut usize) -> Stop {
        if self.is_broken {
            let end = memchr::memchr(b'\n', &bytes[*at..]).map(|len| *at + len);
            let line = &bytes[*at..end.unwrap_or(bytes.len())];
            self.last = line.trim_ascii_end().last().copied().unwrap_or(self.last);
            *at += line.len();
            return if end.is_some() { Stop::Newline } else { Stop::More };
        }
        while let Some(&byte) = bytes.get(*at) {
            if self.in_string && !(self.is_escaped && byte != b'\n') {
                let Some(len) = find_special(&bytes[*at..]) else { break };
                *at += len;
                match bytes[*at] {
                    b'"' => (self.in_string, self.last) = (false, b'"'),
                    b'\\' => self.is_escaped = true,
                    _ => {
                        self.is_broken = true;
                        return Stop::Newline;
                    }
                }
                *at += 1;
                continue;
            }
            match byte {
                _ if self.in_string => self.is_escaped = false,
                // An element that has no brackets ends before what follows it.
                b',' | b']' | b'\n' if self.depth == 0 => return Stop::Closed,
                b'\n' => return Stop::Newline,
                b' ' | b'\t' | b'\r' => {}
                b'}' | b']' if self.depth == 1 => {
                    *at += 1;
                    (self.depth, self.last) = (0, byte);
                    self.is_broken = byte != self.closer;
                    return if self.is_broken { self.scan(bytes, at) } else { Stop::Closed };
                }
                b'}' | b']' => (self.depth, self.last) = (self.depth.saturating_sub(1), byte),
                b',' | b':' => self.last = byte,
                // That quote ended no string, but lacks its backslash.
                _ if self.last == b'"' => {
                    (self.in_string, self.last) = (true, 0);
                    continue;
                }
                b'"' => self.in_string = true,
                b'{' | b'[' => (self.depth, self.last) = (self.depth + 1, byte),
                _ => self.last = byte,
            }
            *at += 1;
        }
        *at = bytes.len();
        Stop::More
    }
}

/// Finds a quote, a backslash or a newline. Most strings are too short to pay for a call into vector
/// code.
#[inline]
pub fn find_special(bytes: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::from_le_bytes([1; 8]);
    // The lowest bit that this sets lies in the lowest byte that is `byte`.
    let find = |word: u64, byte: u8| {
        let word = word ^ (ONES * u64::from(byte));
        word.wrapping_sub(ONES) & !word & (ONES << 7)
    };
    let start = &bytes[..bytes.len().min(32) / 8 * 8];
    for (number, word) in start.as_chunks().0.iter().copied().map(u64::from_le_bytes).enumerate() {
        let found = find(word, b'"') | find(word, b'\\') | find(word, b'\n');
        if found != 0 {
            return Some(8 * number + found.trailing_zeros() as usize / 8);
        }
    }
    memchr::memchr3(b'"', b'\\', b'\n', &bytes[start.len()..]).map(|at| start.len() + at)
}
