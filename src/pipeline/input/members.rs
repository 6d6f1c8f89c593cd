//! Tells a compression format by its first bytes, and finds the members of a file in it.

use std::io::{self, BufRead, Read};
use std::path::Path;
use std::sync::Arc;

use super::Lookahead;
use crate::codec::{CodecFactory, CompressionCodec};

/// Enough to tell any format.
const MAGIC_LEN: usize = 10;
/// The skippable frame in which a `.warc.zst` has its dictionary.
#[cfg(feature = "zstd")]
const DICTIONARY_FRAME: u8 = 0x5d;
#[cfg(feature = "zstd")]
const MAX_DICTIONARY_LEN: u64 = 16 << 20;

/// Formats that are not read: first bytes, extension, name, and a command that prints the contents.
const FOREIGN: [(&[u8], &str, &str, &str); 10] = [
    (b"\xfd7zXZ\0", "xz", "xz", "xz -dc FILE"),
    (b"\x5d\0\0", "lzma", "LZMA", "xz -dc FILE"),
    (b"PK\x03\x04", "zip", "a zip archive", "unzip -p FILE"),
    (b"7z\xbc\xaf\x27\x1c", "7z", "a 7z archive", "7z e -so FILE"),
    (b"Rar!\x1a\x07", "rar", "a RAR archive", "unrar p -inul FILE"),
    (b"LZIP\x01", "lz", "lzip", "lzip -dc FILE"),
    (b"\x1f\x9d", "z", "compress's format", "gzip -dc FILE"),
    (b"\x82SNAPPY\0", "", "snappy-java's framing", "a program that uses its SnappyInputStream"),
    (b"PAR1\x15", "", "Parquet", "duckdb -json -c \"FROM 'FILE'\""),
    (b"", "br", "Brotli", "brotli -dc FILE"),
];

/// The name of the codec whose members start like this.
fn codec_of(start: &[u8]) -> Option<&'static str> {
    Some(match start {
        [0x1f, 0x8b, 8, ..] => "gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "zstd",
        [0x04, 0x22, 0x4d, 0x18, 0x40..=0x7f, ..] | [0x02, 0x21, 0x4c, 0x18, ..] => "lz4",
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31, 0x41, ..]
        | [b'B', b'Z', b'h', b'1'..=b'9', 0x17, 0x72, ..] => "bzip2",
        [0x89, b'L', b'Z', b'O', 0, ..] => "lzop",
        [0xff, 6, 0, 0, b's', b'N', b'a', b'P', b'p', b'Y', ..] => "snappy",
        [0x78, 0x01 | 0x5e | 0x9c | 0xda, ..] => "deflate",
        _ => return None,
    })
}

/// Whether a zstd or LZ4 frame that holds no data starts here: its number and its length.
fn skippable_frame(start: &[u8]) -> Option<(u8, u64)> {
    let &[number @ 0x50..=0x5f, 0x2a, 0x4d, 0x18, a, b, c, d, ..] = start else { return None };
    Some((number, u32::from_le_bytes([a, b, c, d]).into()))
}

pub fn is_encoded(start: &[u8], path: &Path, codecs: &CodecFactory) -> bool {
    let mut input = Lookahead::new(&start[..start.len().min(MAGIC_LEN)]);
    skippable_frame(start).is_some()
        || !matches!(Members::detect(&mut input, path, codecs), Ok(None))
}

/// What follows a member.
#[derive(PartialEq)]
pub enum Next {
    Member,
    End,
    /// Bytes that are not of the format.
    Foreign,
}

#[derive(Clone)]
pub struct Members {
    pub codec: Arc<dyn CompressionCodec>,
    /// Each starts with bytes that tell the codec. Hadoop's blocks do not.
    has_magic: bool,
    #[cfg(feature = "zstd")]
    dictionary: Option<Arc<[u8]>>,
}

impl Members {
    /// The format by its first bytes, or by the extension if it is one that has none. `None` for
    /// plain data. The error for a format that is not read names it and a way to read it.
    pub fn detect(
        input: &mut Lookahead<impl Read>,
        path: &Path,
        codecs: &CodecFactory,
    ) -> io::Result<Option<Self>> {
        #[cfg(feature = "zstd")]
        let mut dictionary = None;
        while let Some((_number, len)) = skippable_frame(input.peek_start(MAGIC_LEN)) {
            input.consume(8);
            #[cfg(feature = "zstd")]
            if _number == DICTIONARY_FRAME && len <= MAX_DICTIONARY_LEN {
                dictionary = Some(read_dictionary(input.by_ref().take(len))?);
                continue;
            }
            skip(input, len)?;
        }
        let start = input.peek_start(MAGIC_LEN);
        if let Some(name) = codec_of(start) {
            let members = Self::of(codecs.by_name(name)?, start);
            #[cfg(feature = "zstd")]
            let members = Self { dictionary: dictionary.filter(|_| name == "zstd"), ..members };
            return Ok(Some(members));
        }
        let extension = path.extension().unwrap_or_default();
        let is_it = |(magic, own, ..): &(&[u8], &str, _, _)| match magic {
            [] => extension.eq_ignore_ascii_case(own) && !start.is_empty(),
            magic => start.starts_with(magic),
        };
        if let Some((.., name, command)) = FOREIGN.into_iter().find(is_it) {
            let way = format!("pipe it in, with - in its place: {command} | gzstore …");
            return Err(io::Error::other(format!(
                "it is {name}, which gzstore does not read; {way}"
            )));
        }
        // A browser may have decompressed it and kept the name. A cut file may lack even its magic.
        let is_plain = |codec: &Arc<dyn CompressionCodec>| match codec.name() {
            _ if start.is_empty() => true,
            "gzip" | "zstd" | "bzip2" | "lzop" | "deflate" => {
                start
                    .iter()
                    .take(4)
                    .all(|byte| !byte.is_ascii_control() || byte.is_ascii_whitespace())
                    || start.starts_with(b"\xff\xfe")
                    || start.starts_with(b"\xfe\xff")
            }
            _ => false,
        };
        Ok(codecs
            .by_path(path)?
            .filter(|codec| !is_plain(codec))
            .map(|codec| Self::of(codec, start)))
    }

    /// The members of `codec` in a file that has this `start`.
    pub fn of(codec: Arc<dyn CompressionCodec>, start: &[u8]) -> Self {
        Self {
            has_magic: codec_of(start) == Some(codec.name()) || skippable_frame(start).is_some(),
            codec,
            #[cfg(feature = "zstd")]
            dictionary: None,
        }
    }

    /// Passes over what the format's own tool does: skippable frames, and the zeros that tapes add.
    pub fn next(&self, input: &mut Lookahead<impl Read>) -> io::Result<Next> {
        loop {
            match skippable_frame(input.peek(MAGIC_LEN)) {
                _ if !self.has_magic => break,
                Some((_, len)) => skip(input, 8 + len)?,
                None if input.window().first() == Some(&0) => _ = input.skip_to(|byte| byte != 0),
                None => break,
            }
        }
        Ok(match input.fill_buf()? {
            [] => Next::End,
            start if !self.has_magic || codec_of(start) == Some(self.codec.name()) => Next::Member,
            _ => Next::Foreign,
        })
    }

    /// Moves on to the next bytes that look like the start of a member. False if there are none.
    pub fn resume(&self, input: &mut Lookahead<impl Read>) -> bool {
        while self.has_magic && !input.peek(MAGIC_LEN).is_empty() {
            if codec_of(input.window()) == Some(self.codec.name()) {
                return true;
            }
            input.consume(1);
        }
        false
    }

    /// Decompresses the member that `input` starts with.
    pub fn open<'a>(
        &self,
        input: impl BufRead + Send + 'a,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        #[cfg(feature = "zstd")]
        if let Some(dictionary) = &self.dictionary {
            return Ok(Box::new(zstd::Decoder::with_dictionary(input, dictionary)?.single_frame()));
        }
        self.codec.create_member_stream(Box::new(input))
    }
}

fn skip(input: &mut impl Read, len: u64) -> io::Result<()> {
    let is_whole = io::copy(&mut input.take(len), &mut io::sink())? == len;
    if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}

/// It may itself be compressed.
#[cfg(feature = "zstd")]
fn read_dictionary(mut frame: impl Read) -> io::Result<Arc<[u8]>> {
    let (mut stored, mut plain) = (Vec::new(), Vec::new());
    frame.read_to_end(&mut stored)?;
    if codec_of(&stored) != Some("zstd") {
        return Ok(stored.into());
    }
    zstd::Decoder::new(&stored[..])?.take(MAX_DICTIONARY_LEN).read_to_end(&mut plain)?;
    Ok(plain.into())
}
