#![no_main]

use std::io::{Cursor, sink};

use gzstore::pipeline::{OutputFormat, Pipeline, Source, Writer};

// This reaches the recognition of formats, and tar, too.
libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let field = if file.len() % 2 == 0 { "id" } else { "/a/0/id" };
    let source = Source::json_lines_from(Cursor::new(file.to_vec()), "in", field);
    Pipeline::new(source).threads(1).run(Writer::new(sink(), OutputFormat::Json)).unwrap();
});
