//! A codec of your own drives a store: run-length coding, as pairs of a count and a byte.

use std::io::{self, BufReader, Read, Write};

use gzstore::codec::{CompressionOutputStream, Compressor, Decompressor};
use gzstore::{CodecFactory, CompressionCodec, GzStore, Options};

#[derive(Debug)]
struct RunLength;

impl CompressionCodec for RunLength {
    fn name(&self) -> &str {
        "run_length"
    }

    fn default_extension(&self) -> &str {
        ".rle"
    }

    fn create_output_stream<'a>(
        &self,
        output: Box<dyn Write + Send + 'a>,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>> {
        Ok(Box::new(Encoder(output)))
    }

    fn create_input_stream<'a>(
        &self,
        input: Box<dyn Read + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Ok(Box::new(Decoder { input: BufReader::new(input), run: io::repeat(0).take(0) }))
    }

    fn create_compressor(&self, _dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(Self))
    }

    fn create_decompressor(&self, _dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(Self))
    }
}

impl Compressor for RunLength {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        let runs = input.chunk_by(|a, b| a == b).flat_map(|run| run.chunks(255));
        output.extend(runs.flat_map(|run| [run.len() as u8, run[0]]));
        Ok(())
    }
}

impl Decompressor for RunLength {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], needed: usize) -> io::Result<()> {
        Decoder { input, run: io::repeat(0).take(0) }.read_exact(&mut output[..needed])
    }
}

struct Encoder<W>(W);

impl<W: Write> Write for Encoder<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut pairs = Vec::new();
        RunLength.compress(bytes, &mut pairs)?;
        self.0.write_all(&pairs).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl<W: Write + Send> CompressionOutputStream for Encoder<W> {
    fn finish(mut self: Box<Self>) -> io::Result<()> {
        self.flush()
    }
}

struct Decoder<R> {
    input: R,
    run: io::Take<io::Repeat>,
}

impl<R: Read> Read for Decoder<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut pair = [0; 2];
        while self.run.limit() == 0 && self.input.read(&mut pair[..1])? == 1 {
            self.input.read_exact(&mut pair[1..])?;
            self.run = io::repeat(pair[1]).take(pair[0].into());
        }
        self.run.read(buffer)
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let (folder, bitmap) = (tempfile::tempdir()?, [[0; 50_000], [1; 50_000]].concat());
    let store = Options::new().codec(RunLength).open(&folder)?;
    store.put("bitmap", &bitmap)?;
    store.close()?;

    // The store remembers the codec's name, and asks for it.
    println!("without the codec: {}", GzStore::open(&folder).unwrap_err());

    let mut codecs = CodecFactory::new();
    codecs.register(RunLength);
    let store = Options::new().codec_factory(codecs).open(&folder)?;
    assert_eq!(store.get("bitmap")?, Some(bitmap));
    let stats = store.stats()?;
    println!("with it: {} bytes stored in {}", stats.raw_bytes, stats.stored_bytes);
    Ok(())
}
