#![no_main]

use std::io::{self, Cursor, Read, Write};
use std::ops::Range;

use gzstore::CompressionCodec;
use gzstore::codec::Bzip2Codec;

fn read(file: &[u8], range: Range<u64>) -> io::Result<Vec<u8>> {
    let mut lines = Vec::new();
    Bzip2Codec::read_split(Cursor::new(file), range)?.take(1 << 20).read_to_end(&mut lines).map(|_| lines)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some(&last) = input.last() else { return };
    let halves = |file: &[u8]| {
        let cut = u64::from(last) * file.len() as u64 / 255;
        [read(file, 0..cut), read(file, cut..u64::MAX)]
    };
    // As a file, which is mostly malformed.
    let _ = halves(input);
    // As the text of a few sound streams, whose checksums pass.
    let (mut file, mut text) = (Vec::new(), Vec::<u8>::new());
    for piece in input.splitn(4, |&byte| byte == b'|') {
        let mut stream = Bzip2Codec::new(1).unwrap().create_output_stream(Box::new(&mut file)).unwrap();
        stream.write_all(piece).unwrap();
        stream.finish().unwrap();
        text.extend(piece);
    }
    assert_eq!(halves(&file).map(Result::unwrap).concat(), text);
});
