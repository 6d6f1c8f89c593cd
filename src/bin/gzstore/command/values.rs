//! Parsers for the values of options.

use std::sync::Arc;
use std::time::Duration;

use gzstore::pipeline::Field;
use gzstore::{CodecFactory, CompressionCodec};

pub type Codec = Arc<dyn CompressionCodec>;

pub fn age(text: &str) -> Result<Duration, String> {
    // The parser panics where the seconds only just fit in 64 bits, which takes 12 digits of years.
    if text.matches(char::is_numeric).count() >= 12 {
        return Err("an age must have fewer than 12 digits".into());
    }
    // Minutes where months were meant would delete nearly everything.
    for unit in text.split(|character: char| !character.is_alphabetic()) {
        if unit.eq_ignore_ascii_case("m") || unit.eq_ignore_ascii_case("ms") {
            return Err(format!("{unit} is ambiguous; write months, min or msec"));
        }
    }
    humantime::parse_duration(&text.to_ascii_lowercase()).map_err(|cause| cause.to_string())
}

pub fn codec(name: &str) -> Result<Codec, String> {
    let factory = CodecFactory::new();
    let names = Vec::from_iter(factory.codecs().map(|codec| codec.name()));
    factory.by_name(name).map_err(|_| format!("choose from {}", names.join(", ")))
}

pub fn field(name: &str) -> Result<Field, &'static str> {
    match name.trim().to_ascii_lowercase().as_str() {
        "key" => Ok(Field::Key),
        "value" => Ok(Field::Value),
        "metadata" => Ok(Field::Metadata),
        "time" => Ok(Field::Time),
        _ => Err("choose from key, value, metadata and time"),
    }
}
