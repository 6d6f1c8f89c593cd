//! Compression, behind a trait that mirrors Hadoop's `CompressionCodec`.

#[cfg(feature = "bzip2")]
mod bzip2;
#[cfg(feature = "bzip2")]
mod bzip2_split;
#[cfg(any(feature = "lz4", feature = "lzo", feature = "snappy"))]
mod chunked;
mod deflate;
mod factory;
mod gzip_parallel;
#[cfg(feature = "lz4")]
mod lz4;
#[cfg(feature = "lz4-dictionary")]
mod lz4_dictionary;
#[cfg(feature = "lzo")]
mod lzo;
#[cfg(feature = "lzo")]
mod lzop;
#[cfg(feature = "snappy")]
mod snappy;
pub(crate) mod stream;
#[cfg(feature = "zstd")]
mod train;
#[cfg(feature = "zstd")]
mod zstd;

use std::fmt::Debug;
use std::io::{self, BufRead, Read, Write};
use std::ops::RangeInclusive;
use std::sync::Arc;

#[cfg(feature = "bzip2")]
pub use self::bzip2::Bzip2Codec;
pub(crate) use self::deflate::gzip_member;
pub use self::deflate::{DeflateCodec, GzipCodec};
pub use self::factory::CodecFactory;
#[cfg(feature = "lz4")]
pub use self::lz4::Lz4Codec;
#[cfg(feature = "snappy")]
pub use self::snappy::SnappyCodec;
#[cfg(feature = "zstd")]
pub use self::zstd::ZstdCodec;
#[cfg(feature = "lzo")]
pub use self::{lzo::LzoCodec, lzop::LzopCodec};
use crate::error::{Error, Result};

/// A compression format: streams for whole files, and reusable state for a store's blocks.
///
/// `examples/custom_codec.rs` implements one.
///
/// ```
/// use std::io::{Read, Write};
/// use gzstore::{CompressionCodec, GzipCodec};
///
/// let codec = GzipCodec::new(6)?;
/// let mut file = Vec::new();
/// let mut stream = codec.create_output_stream(Box::new(&mut file))?;
/// stream.write_all(b"hello")?;
/// stream.finish()?;
///
/// let mut text = String::new();
/// codec.create_input_stream(Box::new(&file[..]))?.read_to_string(&mut text)?;
/// assert_eq!(text, "hello");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub trait CompressionCodec: Debug + Send + Sync {
    /// The name that a store records: 1 to 32 lower-case ASCII letters, digits or underscores.
    ///
    /// Codecs of the same name must read each other's blocks. Blocks of `gzip` are bare DEFLATE
    /// streams, which the store wraps in gzip members, and blocks of `zstd` are zstd frames.
    fn name(&self) -> &str;

    /// The extension of this format's files, with its dot.
    fn default_extension(&self) -> &str;

    /// Starts a compressed stream that ends with [`CompressionOutputStream::finish`].
    ///
    /// # Errors
    /// If the codec cannot be set up, or `output` refuses the stream's header.
    fn create_output_stream<'a>(
        &self,
        output: Box<dyn Write + Send + 'a>,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>>;

    /// The same format, compressed on up to `threads` threads if the codec can, as gzip and zstd do.
    ///
    /// # Errors
    /// As for [`Self::create_output_stream`].
    fn create_parallel_output_stream<'a>(
        &self,
        output: Box<dyn Write + Send + 'a>,
        threads: usize,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>> {
        let _ = threads;
        self.create_output_stream(output)
    }

    /// Decompresses `input`, which may be several streams joined, in bounded memory.
    ///
    /// # Errors
    /// If `input` cannot be read. Damaged or cut data fails here or in a later read.
    fn create_input_stream<'a>(
        &self,
        input: Box<dyn Read + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>>;

    /// Decompresses the member that `input` starts with, and consumes nothing after it.
    ///
    /// A member is the least that can be checked on its own, such as a gzip member or a zstd frame.
    /// What it yields is sound only once it has been read to its end. By default all of `input`
    /// counts as one member.
    ///
    /// # Errors
    /// As for [`Self::create_input_stream`].
    fn create_member_stream<'a>(
        &self,
        input: Box<dyn BufRead + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        self.create_input_stream(input)
    }

    /// State for compressing blocks, with a dictionary from [`Self::train_dictionary`] or none.
    ///
    /// # Errors
    /// If the codec cannot be set up, or rejects the dictionary.
    fn create_compressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>>;

    /// State for decompressing blocks that were compressed with the same dictionary, at any level.
    ///
    /// # Errors
    /// If the codec cannot be set up, or rejects the dictionary.
    fn create_decompressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>>;

    /// The compression level, if the format has levels.
    fn level(&self) -> Option<i32> {
        None
    }

    /// The same codec at another level. A store calls this to restore the level it remembers.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the codec has no such level.
    fn with_level(&self, level: i32) -> Result<Arc<dyn CompressionCodec>> {
        Err(Error::InvalidArgument(format!(
            "{} has no levels, so it cannot take level {level}",
            self.name()
        )))
    }

    /// Whether the codec implements [`Self::train_dictionary`].
    fn supports_dictionary(&self) -> bool {
        false
    }

    /// A dictionary of at most 1 MiB for values like `samples`, or `None` if they do not yield one.
    ///
    /// The store keeps it only if it helps with values that were not among the samples.
    fn train_dictionary(&self, samples: &[Vec<u8>]) -> Option<Vec<u8>> {
        let _ = samples;
        None
    }
}

/// A compressed stream being written.
pub trait CompressionOutputStream: Write + Send {
    /// Completes the stream and flushes the output. Without this call the stream may be cut short.
    ///
    /// # Errors
    /// If the output refuses the remaining bytes.
    fn finish(self: Box<Self>) -> io::Result<()>;
}

/// Compresses one block at a time. The store keeps one for each thread at work.
pub trait Compressor: Send {
    /// Appends the compressed form of `input`, which is 1 byte to 4 MiB long, to `output`.
    ///
    /// # Errors
    /// If the codec fails.
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()>;
}

/// Decompresses one block at a time. The store keeps one for each thread at work.
pub trait Decompressor: Send {
    /// Decompresses `input` into `output`, which is exactly as long as the block was. Only the
    /// first `needed` bytes will be used, so a codec that can stop early may do so.
    ///
    /// # Errors
    /// If `input` is malformed, or turns out longer or shorter than `output`.
    fn decompress(&mut self, input: &[u8], output: &mut [u8], needed: usize) -> io::Result<()>;
}

impl CompressionCodec for Arc<dyn CompressionCodec> {
    fn name(&self) -> &str {
        (**self).name()
    }

    fn default_extension(&self) -> &str {
        (**self).default_extension()
    }

    fn create_output_stream<'a>(&self, output: Output<'a>) -> io::Result<OutputStream<'a>> {
        (**self).create_output_stream(output)
    }

    fn create_parallel_output_stream<'a>(
        &self,
        output: Output<'a>,
        threads: usize,
    ) -> io::Result<OutputStream<'a>> {
        (**self).create_parallel_output_stream(output, threads)
    }

    fn create_input_stream<'a>(&self, input: Input<'a>) -> io::Result<Input<'a>> {
        (**self).create_input_stream(input)
    }

    fn create_member_stream<'a>(&self, input: BufInput<'a>) -> io::Result<Input<'a>> {
        (**self).create_member_stream(input)
    }

    fn create_compressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        (**self).create_compressor(dictionary)
    }

    fn create_decompressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        (**self).create_decompressor(dictionary)
    }

    fn level(&self) -> Option<i32> {
        (**self).level()
    }

    fn with_level(&self, level: i32) -> Result<Arc<dyn CompressionCodec>> {
        (**self).with_level(level)
    }

    fn supports_dictionary(&self) -> bool {
        (**self).supports_dictionary()
    }

    fn train_dictionary(&self, samples: &[Vec<u8>]) -> Option<Vec<u8>> {
        (**self).train_dictionary(samples)
    }
}

type Input<'a> = Box<dyn Read + Send + 'a>;
type BufInput<'a> = Box<dyn BufRead + Send + 'a>;
type Output<'a> = Box<dyn Write + Send + 'a>;
type OutputStream<'a> = Box<dyn CompressionOutputStream + 'a>;

fn check_level(name: &str, level: i32, levels: RangeInclusive<i32>) -> Result<i32> {
    let message =
        || format!("{name} has the levels {} to {}, not {level}", levels.start(), levels.end());
    if levels.contains(&level) { Ok(level) } else { Err(Error::InvalidArgument(message())) }
}

fn invalid(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, cause)
}

fn check_len(produced: usize, expected: usize) -> io::Result<()> {
    if produced == expected { Ok(()) } else { Err(invalid("a block has the wrong length")) }
}

/// Lets `compress` fill up to `bound` new bytes of `output`, and keeps as many as it reports.
fn append_with(
    output: &mut Vec<u8>,
    bound: usize,
    compress: impl FnOnce(&mut [u8]) -> io::Result<usize>,
) -> io::Result<()> {
    let start = output.len();
    output.resize(start + bound, 0);
    let len = compress(&mut output[start..])?;
    output.truncate(start + len);
    Ok(())
}
