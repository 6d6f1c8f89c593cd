//! LZ4 with a dictionary, through liblz4's thorough compressor. Any LZ4 decoder reads the result.

use std::io;

use lzzzz::lz4_hc;

use super::{Compressor, invalid};

/// The fastest of the thorough levels.
const LEVEL: i32 = 2;
/// As far as LZ4 can look back.
const DICTIONARY_LEN: usize = 64 << 10;

pub fn train(samples: &[Vec<u8>]) -> Option<Vec<u8>> {
    super::train::train(samples, DICTIONARY_LEN, 1)
}

pub struct DictionaryCompressor {
    working: lz4_hc::Compressor<'static>,
    /// Indexed once, and attached for each block.
    dictionary: lz4_hc::Compressor<'static>,
}

impl DictionaryCompressor {
    pub fn new(dictionary: &[u8]) -> io::Result<Self> {
        let dictionary = lz4_hc::Compressor::with_dict(dictionary.to_vec(), LEVEL);
        let working = lz4_hc::Compressor::new().map_err(invalid)?;
        Ok(Self { working, dictionary: dictionary.map_err(invalid)? })
    }
}

impl Compressor for DictionaryCompressor {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        // Attaching none is what makes it forget the block before.
        self.working.attach_dict(None, LEVEL);
        self.working.attach_dict(Some(&self.dictionary), LEVEL);
        self.working.next_to_vec(input, output).map(drop).map_err(invalid)
    }
}
