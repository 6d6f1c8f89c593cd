//! Follows the brackets of a JSON document from line to line, without keeping the lines.

/// Where a document stands at the end of a line.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    Closed,
    Open,
    /// Inside a string, where no line of JSON ends.
    Broken,
}

#[derive(Default)]
pub struct Nesting {
    depth: u64,
    last_byte: Option<u8>,
}

impl Nesting {
    pub fn depth(&self) -> u64 {
        self.depth
    }

    /// Whether the document can go on with `line`. It never takes two values in a row, which is how
    /// JSON Lines shows after a line that was cut.
    pub fn can_take(&self, line: &[u8]) -> bool {
        let starts_with_any =
            |bytes: &[u8]| line.first().is_some_and(|first| bytes.contains(first));
        match self.last_byte {
            None | Some(b',' | b':' | b'[') => true,
            Some(b'{') => starts_with_any(b"\"}"),
            Some(_) => starts_with_any(b",:]}"),
        }
    }

    /// Takes a line that has no white space around it.
    pub fn take(&mut self, line: &[u8]) -> Ending {
        let (mut bytes, mut in_string) = (line.iter(), false);
        while let Some(byte) = bytes.next() {
            match byte {
                b'"' => in_string = !in_string,
                b'\\' if in_string => _ = bytes.next(),
                b'{' | b'[' if !in_string => self.depth += 1,
                b'}' | b']' if !in_string => self.depth = self.depth.saturating_sub(1),
                _ => {}
            }
        }
        self.last_byte = line.last().copied();
        if in_string {
            Ending::Broken
        } else if self.depth == 0 {
            Ending::Closed
        } else {
            Ending::Open
        }
    }
}
