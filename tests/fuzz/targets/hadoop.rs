#![no_main]

use std::io;

use gzstore::CompressionCodec;
use gzstore::codec::{Lz4Codec, LzoCodec, SnappyCodec};

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    for codec in [&Lz4Codec as &dyn CompressionCodec, &LzoCodec, &SnappyCodec] {
        let _ = codec.create_input_stream(Box::new(file)).and_then(|mut plain| io::copy(&mut plain, &mut io::sink()));
    }
});
