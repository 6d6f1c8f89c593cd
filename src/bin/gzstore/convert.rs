//! Compressing and decompressing single files.

use std::fs::{self, File};
use std::io::{self, BufReader, BufWriter, Read, Write};
use std::path::Path;

use gzstore::CodecFactory;

use crate::arguments::{Codec, Conversion};
use crate::console::{Console, Outcome, Status, about};
use crate::keys::watch_input;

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

impl<T: Write> Write for Counted<'_, T> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner
            .write(bytes)
            .inspect(|count| self.bytes += *count as u64)
            .map_err(|cause| about("write", self.path)(cause))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush().map_err(about("write", self.path))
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
        let mut stream = codec.create_output_stream(Box::new(output))?;
        io::copy(&mut BufReader::with_capacity(1 << 20, input), &mut stream)?;
        stream.finish()
    })
}

pub fn decompress(files: &Conversion, console: Console) -> Outcome {
    let codec = choose_codec(files, &files.input)?;
    convert(files, console, |input, output| {
        let failed = about(&format!("decompress as {}", codec.name()), &files.input);
        let (mut stream, mut buffer) =
            (codec.create_input_stream(Box::new(input)).map_err(&failed)?, vec![0; 1 << 20]);
        loop {
            match stream.read(&mut buffer).map_err(&failed)? {
                0 => return Ok(()),
                count => output.write_all(&buffer[..count])?,
            }
        }
    })
}

/// Runs `work` from IN to OUT. A file gets its name only when it is whole.
fn convert(
    files: &Conversion,
    console: Console,
    work: impl FnOnce(&mut (dyn Read + Send), &mut (dyn Write + Send)) -> io::Result<()>,
) -> Outcome {
    // A link is written through, not replaced.
    let path = &if files.output.is_symlink() && files.output.is_file() {
        files.output.canonicalize()?
    } else {
        files.output.clone()
    };
    let mut input = Counted { inner: watch_input(&files.input)?, path: &files.input, bytes: 0 };
    let mut draft = None;
    let target: Box<dyn Write + Send> = match fs::metadata(path) {
        _ if path == Path::new("-") => Box::new(io::stdout()),
        // A device or a pipe is written to, never replaced.
        Ok(existing) if !existing.is_file() => {
            Box::new(File::options().write(true).open(path).map_err(about("open", path))?)
        }
        Ok(_) if !files.force => {
            return Err(format!("{} exists; give --force to replace it", path.display()).into());
        }
        _ => {
            let folder = path
                .parent()
                .filter(|folder| !folder.as_os_str().is_empty())
                .unwrap_or(Path::new("."));
            let mut builder = tempfile::Builder::new();
            // Only a signal leaves this behind, and then it should be seen.
            builder.prefix("gzstore-unfinished-");
            #[cfg(unix)]
            builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o666));
            // The output is as private as the input.
            if let Some(source) = fs::metadata(&files.input).ok().filter(fs::Metadata::is_file) {
                builder.permissions(source.permissions());
            }
            Box::new(
                draft
                    .insert(builder.tempfile_in(folder).map_err(about("create", path))?)
                    .as_file()
                    .try_clone()?,
            )
        }
    };
    let mut output = Counted { inner: BufWriter::with_capacity(256 << 10, target), path, bytes: 0 };
    work(&mut input, &mut output)?;
    output.flush()?;
    if let Some(draft) = draft {
        draft.as_file().sync_data().map_err(about("sync", path))?;
        let named = if files.force { draft.persist(path) } else { draft.persist_noclobber(path) };
        named.map_err(|failure| about("create", path)(failure.error))?;
    }
    let (read, written) = (input.bytes, output.bytes);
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
