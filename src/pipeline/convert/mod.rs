//! Compressing and decompressing single files.

mod destination;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};

use self::destination::{Destination, IfExists, STANDARD, failed};
use crate::codec::CompressionCodec;
use crate::progress::Progress;
use crate::threads::cores;

const BUFFER_LEN: usize = 1 << 20;

/// Compresses or decompresses one file into another. The path `-` is standard input or output.
///
/// An output file appears only once it is whole and on the disk, and on Unix allows nobody more
/// than the input does. A pipe, a device or an open descriptor is written to as it is.
///
/// ```
/// use gzstore::{GzipCodec, pipeline::Conversion};
/// # let folder = tempfile::tempdir()?;
/// # let [plain, compressed] = ["a", "a.gz"].map(|name| folder.path().join(name));
/// # std::fs::write(&plain, "hello")?;
///
/// let converted = Conversion::new(plain, compressed).compress(&GzipCodec::default())?;
/// assert_eq!(converted.input_bytes, 5);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
#[must_use]
pub struct Conversion {
    input: PathBuf,
    output: PathBuf,
    if_exists: IfExists,
    progress: Progress,
}

/// The lengths of a finished [`Conversion`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Converted {
    /// The bytes read.
    pub input_bytes: u64,
    /// The bytes written.
    pub output_bytes: u64,
}

impl Conversion {
    /// A conversion from `input` to `output`.
    pub fn new(input: impl Into<PathBuf>, output: impl Into<PathBuf>) -> Self {
        let (input, output) = (input.into(), output.into());
        Self { input, output, if_exists: IfExists::Fail, progress: Progress::new() }
    }

    /// Replaces the output file if it exists.
    pub fn replace_existing(self) -> Self {
        Self { if_exists: IfExists::Replace, ..self }
    }

    /// Shows the bytes read, and lets the conversion be cancelled.
    pub fn progress(self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self }
    }

    /// Compresses the input. What a failure leaves in a pipe is not a valid stream.
    ///
    /// # Errors
    /// If a file or the codec fails. The kind is [`io::ErrorKind::AlreadyExists`] for an output
    /// that is in the way, and [`io::ErrorKind::BrokenPipe`] only for standard output.
    pub fn compress(self, codec: &dyn CompressionCodec) -> io::Result<Converted> {
        self.run(|input, output| {
            let stream = codec.create_parallel_output_stream(Box::new(&mut *output), cores());
            let written = stream.and_then(|mut stream| {
                io::copy(&mut BufReader::with_capacity(BUFFER_LEN, input), &mut stream)?;
                stream.finish()
            });
            written.inspect_err(|_| output.cut_short())
        })
    }

    /// Decompresses the input. A pipe gets all that comes before any damage, as from `zcat`.
    ///
    /// # Errors
    /// As for [`Self::compress`], and if the input is damaged or cut short.
    pub fn decompress(self, codec: &dyn CompressionCodec) -> io::Result<Converted> {
        let context = format!("cannot decompress as {} {}", codec.name(), self.input.display());
        let explain =
            |cause: io::Error| io::Error::new(cause.kind(), format!("{context}: {cause}"));
        self.run(|input, output| {
            let mut stream = codec.create_input_stream(Box::new(input)).map_err(explain)?;
            let mut buffer = vec![0; BUFFER_LEN];
            loop {
                match stream.read(&mut buffer) {
                    Ok(0) => return Ok(()),
                    Ok(count) => output.write_all(&buffer[..count])?,
                    Err(cause) => {
                        let _ = output.send_all();
                        return Err(explain(cause));
                    }
                }
            }
        })
    }

    fn run(
        &self,
        work: impl FnOnce(&mut CountingReader<'_>, &mut Destination) -> io::Result<()>,
    ) -> io::Result<Converted> {
        let input = self.open_input().map_err(failed("read", &self.input))?;
        let mut input = CountingReader { input, conversion: self, bytes: 0 };
        let mut output = Destination::open(&self.output, self.if_exists, &self.input)?;
        work(&mut input, &mut output)?;
        Ok(Converted { input_bytes: input.bytes, output_bytes: output.finish()? })
    }

    fn open_input(&self) -> io::Result<Box<dyn Read + Send>> {
        if self.input == Path::new(STANDARD) {
            return Ok(Box::new(io::stdin()));
        }
        let file = File::open(&self.input)?;
        let metadata = file.metadata()?;
        if metadata.is_dir() {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        self.progress.expect(metadata.len());
        Ok(Box::new(file))
    }
}

/// Counts the bytes that pass, and names the file in errors.
struct CountingReader<'a> {
    input: Box<dyn Read + Send>,
    conversion: &'a Conversion,
    bytes: u64,
}

impl Read for CountingReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.input.read(buffer).map_err(failed("read", &self.conversion.input))?;
        self.bytes += count as u64;
        self.conversion.progress.advance(count as u64)?;
        Ok(count)
    }
}
