//! Compressing and decompressing single files.

use std::io::{self, Write};
use std::path::Path;

use gzstore::CodecFactory;
use gzstore::pipeline::{Conversion, Converted};

use super::arguments::ConversionArgs;
use super::console::{CommandResult, Console, Exit, warn, with_bar};
use super::values::Codec;

fn choose_codec(files: &ConversionArgs, compressed: &Path) -> CommandResult<Codec> {
    let codec = files.codec.clone().or(CodecFactory::new().by_path(compressed)?);
    codec.ok_or_else(|| {
        format!("give --codec, as no extension of {:?} names one", compressed.as_os_str()).into()
    })
}

pub fn compress(files: &ConversionArgs, level: Option<i32>, console: Console) -> CommandResult {
    let codec = choose_codec(files, &files.output)?;
    let codec = level.map_or(Ok(codec.clone()), |level| codec.with_level(level))?;
    convert(files, console, |conversion| conversion.compress(&codec))
}

pub fn decompress(files: &ConversionArgs, console: Console) -> CommandResult {
    convert(files, console, |conversion| conversion.decompress(files.codec.clone()))
}

/// Runs a conversion from IN to OUT, and reports on standard error, as OUT may be standard output.
fn convert(
    files: &ConversionArgs,
    console: Console,
    run: impl FnOnce(Conversion) -> io::Result<Converted>,
) -> CommandResult {
    let mut conversion = Conversion::new(&files.input, &files.output);
    if files.force {
        conversion = conversion.replace_existing();
    }
    let (read, written, trailing) = match with_bar(|progress| run(conversion.progress(progress))) {
        Ok(converted) => (converted.input_bytes, converted.output_bytes, converted.trailing_bytes),
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            let output = files.output.display();
            return Err(format!("{output} exists; give --force to replace it").into());
        }
        Err(error) => return Err(error.into()),
    };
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
    if trailing > 0 {
        warn(format_args!("{trailing} trailing bytes are not compressed data, and were left out"));
    }
    Ok(Exit::success_if(trailing == 0))
}
