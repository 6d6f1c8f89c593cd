#![no_main]

use std::io::{Cursor, sink};

use gzstore::CodecFactory;
use gzstore::pipeline::{Files, OutputFormat, Pipeline, Source, Writer};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let files = Files::stream(Cursor::new(file.to_vec()), "in");
    let source = Source::warc(files, CodecFactory::new()).unwrap();
    Pipeline::new(source).threads(1).run(Writer::new(sink(), OutputFormat::Warc)).unwrap();
});
