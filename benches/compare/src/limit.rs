//! The limit: gzstore's default codec on the same blocks, in memory, with no store around it.

use gzstore::{CompressionCodec, GzipCodec};

use crate::corpus::Corpus;
use crate::figures::seconds;
use crate::measure::{Figures, Get, LOAD, RATIO, warm_gets};

pub const NAME: &str = "limit: gzip alone";
const BLOCK_SIZE: usize = 8 << 10;

pub fn round(corpus: &Corpus) -> Figures {
    let (mut blocks, mut places) = (Vec::<Vec<u8>>::new(), Vec::new());
    for (_, value) in &corpus.records {
        if value.len() >= BLOCK_SIZE || blocks.last().is_none_or(|block| block.len() >= BLOCK_SIZE) {
            blocks.push(Vec::new());
        }
        let number = blocks.len() - 1;
        places.push((number, blocks[number].len()..blocks[number].len() + value.len()));
        blocks[number].extend(value);
    }
    let codec = GzipCodec::default();
    let mut packed = vec![Vec::new(); blocks.len()];
    let work = std::sync::Mutex::new(blocks.chunks(16).zip(packed.chunks_mut(16)));
    let compress = || {
        let (mut compressor, mut buffer) = (codec.create_compressor(None).unwrap(), Vec::new());
        for (blocks, packed) in std::iter::from_fn(|| work.lock().unwrap().next()) {
            for (block, packed) in blocks.iter().zip(packed) {
                buffer.clear();
                compressor.compress(block, &mut buffer).unwrap();
                packed.clone_from(&buffer);
            }
        }
    };
    let load = seconds(|| std::thread::scope(|scope| (0..crate::cores()).for_each(|_| drop(scope.spawn(compress)))));
    let (raw, stored) = (blocks.iter().map(Vec::len).sum::<usize>() as f64, packed.iter().map(Vec::len).sum::<usize>() as f64);
    let mut figures = Figures::from([(LOAD, corpus.bytes() as f64 / 1e6 / load), (RATIO, raw / stored)]);

    let (blocks, packed, places) = (&blocks, &packed, &places);
    let getter = || -> Box<Get<'_>> {
        let mut decompressor = codec.create_decompressor(None).unwrap();
        Box::new(move |number, value| {
            let (block, range) = places[number].clone();
            value.resize(blocks[block].len(), 0);
            decompressor.decompress(&packed[block], value, range.end).unwrap();
            value.truncate(range.end);
            value.drain(..range.start);
        })
    };
    warm_gets(corpus, &getter, &mut figures);
    figures
}
