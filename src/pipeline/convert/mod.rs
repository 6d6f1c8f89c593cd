//! Compressing and decompressing single files.

mod destination;

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::destination::{Destination, IfExists, STANDARD, failed};
use super::input::{Lookahead, Members, Next};
use crate::codec::{CodecFactory, CompressionCodec};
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
    /// The bytes after the last member that are not of its format, and were left out.
    pub trailing_bytes: u64,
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

    /// Decompresses the input with `codec`, or else with the one that its first bytes or its extension
    /// name. A pipe gets all that comes before any damage, as from `zcat`.
    ///
    /// # Errors
    /// As for [`Self::compress`], and if the input is damaged, cut short or in no format that is read.
    pub fn decompress(self, codec: Option<Arc<dyn CompressionCodec>>) -> io::Result<Converted> {
        let (path, mut trailing_bytes) = (self.input.display(), 0);
        let converted = self.run(|input, output| {
            let input = &mut Lookahead::new(input);
            let members = self.find_format(input, codec).map_err(|cause| {
                io::Error::new(cause.kind(), format!("cannot decompress {path}: {cause}"))
            })?;
            let explain = |cause: io::Error| {
                let name = members.codec.name();
                io::Error::new(cause.kind(), format!("cannot decompress as {name} {path}: {cause}"))
            };
            let (mut buffer, mut is_first) = (vec![0; BUFFER_LEN], input.position == 0);
            let mut copy = |mut stream: Box<dyn Read + Send + '_>| loop {
                match stream.read(&mut buffer).map_err(explain)? {
                    0 => return io::Result::Ok(()),
                    count => output.write_all(&buffer[..count])?,
                }
            };
            let mut copy_all = || loop {
                match (members.next(input).map_err(explain)?, std::mem::take(&mut is_first)) {
                    (Next::Member, _) => copy(members.open(&mut *input).map_err(explain)?)?,
                    // The codec knows whether no bytes are a stream.
                    (_, true) => {
                        return copy(
                            members
                                .codec
                                .create_input_stream(Box::new(&mut *input))
                                .map_err(explain)?,
                        );
                    }
                    (_, false) => {
                        return io::copy(input, &mut io::sink()).map(|len| trailing_bytes = len);
                    }
                }
            };
            copy_all().inspect_err(|_| _ = output.send_all())
        })?;
        Ok(Converted { trailing_bytes, ..converted })
    }

    fn find_format(
        &self,
        input: &mut Lookahead<impl Read>,
        codec: Option<Arc<dyn CompressionCodec>>,
    ) -> io::Result<Members> {
        let codecs = CodecFactory::new();
        let found = match codec {
            Some(codec) => Some(Members::of(codec, input.peek(16))),
            None => Members::detect(input, &self.input, &codecs)?,
        };
        let by_name =
            || Ok::<_, io::Error>(codecs.by_path(&self.input)?.map(|it| Members::of(it, &[])));
        found.map_or_else(by_name, |found| Ok(Some(found)))?.ok_or_else(|| {
            let unknown = "neither its first bytes nor its extension name a codec; give --codec";
            input.take_failure().unwrap_or_else(|| io::Error::other(unknown))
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
        Ok(Converted {
            input_bytes: input.bytes,
            output_bytes: output.finish()?,
            trailing_bytes: 0,
        })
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
