#![no_main]

use std::io;

use gzstore::CompressionCodec;
use gzstore::codec::LzopCodec;

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let _ = LzopCodec.create_input_stream(Box::new(file)).and_then(|mut plain| io::copy(&mut plain, &mut io::sink()));
});
