//! Compressing and decompressing single files.

use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use gzstore::CodecFactory;

use crate::arguments::{Codec, Conversion};
use crate::console::{Console, Outcome, Status, about};
use crate::keys::watch_input;
use crate::target::Target;

/// Counts the bytes that pass, and names the file in errors.
struct Counted<'a, T> {
    inner: T,
    path: &'a Path,
    bytes: u64,
}

impl<T: Read> Read for Counted<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.inner
            .read(buffer)
            .inspect(|count| self.bytes += *count as u64)
            .map_err(|cause| about("read", self.path)(cause))
    }
}

fn choose_codec(files: &Conversion, compressed: &Path) -> Outcome<Codec> {
    let codec = files.codec.clone().or(CodecFactory::new().by_path(compressed)?);
    codec.ok_or_else(|| {
        format!("give --codec, as no extension of {:?} names one", compressed.as_os_str()).into()
    })
}

pub fn compress(files: &Conversion, level: Option<i32>, console: Console) -> Outcome {
    let codec = choose_codec(files, &files.output)?;
    let codec = level.map_or(Ok(codec.clone()), |level| codec.with_level(level))?;
    convert(files, console, |input, output| {
        let written = codec.create_output_stream(Box::new(&mut *output)).and_then(|mut stream| {
            io::copy(&mut BufReader::with_capacity(1 << 20, input), &mut stream)?;
            stream.finish()
        });
        written.inspect_err(|_| output.cut_short())
    })
}

pub fn decompress(files: &Conversion, console: Console) -> Outcome {
    let codec = choose_codec(files, &files.input)?;
    convert(files, console, |input, output| {
        let failed = about(&format!("decompress as {}", codec.name()), &files.input);
        let (mut stream, mut buffer) =
            (codec.create_input_stream(Box::new(input)).map_err(&failed)?, vec![0; 1 << 20]);
        loop {
            match stream.read(&mut buffer) {
                Ok(0) => return Ok(()),
                Ok(count) => output.write_all(&buffer[..count])?,
                Err(cause) => {
                    // A pipe gets all that could be saved, as it does from `zcat`.
                    let _ = output.send_all();
                    return Err(failed(cause));
                }
            }
        }
    })
}

/// Runs `work` from IN to OUT.
fn convert(
    files: &Conversion,
    console: Console,
    work: impl FnOnce(&mut (dyn Read + Send), &mut Target) -> io::Result<()>,
) -> Outcome {
    let mut input = Counted { inner: watch_input(&files.input)?, path: &files.input, bytes: 0 };
    let mut output = Target::open(files)?;
    work(&mut input, &mut output)?;
    let (read, written) = (input.bytes, output.finish()?);
    drop(input);
    let percent = (read > 0).then(|| (1000.0 * written as f64 / read as f64).round() / 10.0);
    match percent {
        _ if console.json => writeln!(
            io::stderr(),
            "{}",
            serde_json::json!({ "input_bytes": read, "output_bytes": written, "percent": percent })
        ),
        Some(percent) => {
            writeln!(io::stderr(), "{read} bytes in, {written} bytes out, {percent:.1}%")
        }
        None => writeln!(io::stderr(), "0 bytes in, {written} bytes out"),
    }?;
    Ok(Status::Success)
}
