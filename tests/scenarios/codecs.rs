use gzstore::{CodecFactory, CompressionCodec, DeflateCodec, Error, GzStore, GzipCodec, Options};
use proptest::prelude::*;
use proptest::sample::Index;

use crate::support::*;

fn plain() -> impl Strategy<Value = Vec<u8>> {
    let len = prop_oneof![0..40usize, 0..70_000usize, 200_000..300_000usize];
    (any::<u64>(), len, 0..3).prop_map(|(seed, len, kind)| {
        [noise, text, |seed, len| vec![seed as u8; len]][kind as usize](seed, len)
    })
}

fn joined_streams_round_trip(codec: &dyn CompressionCodec, pieces: [&[u8]; 3], write_len: usize) {
    let file = pieces.map(|plain| compress(codec, plain, write_len)).concat();
    assert!(decompress(codec, &file).unwrap() == pieces.concat(), "{}", codec.name());
}

fn blocks_round_trip(codec: &dyn CompressionCodec, blocks: &[Vec<u8>], needed: Index) {
    let mut compressor = codec.create_compressor(None).unwrap();
    let mut decompressor = codec.create_decompressor(None).unwrap();
    for block in blocks.iter().filter(|block| !block.is_empty()) {
        let (mut packed, mut output) = (b"kept".to_vec(), vec![0; block.len()]);
        compressor.compress(block, &mut packed).unwrap();
        let (packed, needed) =
            (packed.strip_prefix(b"kept").unwrap(), needed.index(block.len() + 1));
        decompressor.decompress(packed, &mut output, needed).unwrap();
        assert!(output[..needed] == block[..needed], "{}", codec.name());
        for wrong_len in [block.len() - 1, block.len() + 1] {
            let mut fresh = codec.create_decompressor(None).unwrap();
            assert!(
                fresh.decompress(packed, &mut vec![0; wrong_len], wrong_len).is_err(),
                "{}",
                codec.name()
            );
        }
    }
}

fn agrees_with_miniz(plain: &[u8], level: u8) {
    use miniz_oxide::{deflate, inflate};
    let codec = DeflateCodec::new(level.into()).unwrap();
    assert!(inflate::decompress_to_vec_zlib(&compress(&codec, plain, 5000)).unwrap() == plain);
    assert!(decompress(&codec, &deflate::compress_to_vec_zlib(plain, level)).unwrap() == plain);
    let (mut ours, mut output) = (Vec::new(), vec![0; plain.len()]);
    codec.create_compressor(None).unwrap().compress(plain, &mut ours).unwrap();
    assert!(inflate::decompress_to_vec(&ours).unwrap() == plain);
    let theirs = deflate::compress_to_vec(plain, level);
    codec.create_decompressor(None).unwrap().decompress(&theirs, &mut output, plain.len()).unwrap();
    assert!(output == plain);
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn every_codec_reads_joined_streams(a in plain(), b in plain(), write_len in 1..400_000usize) {
        for codec in CodecFactory::new().codecs() {
            joined_streams_round_trip(codec, [&a, &[], &b], write_len);
        }
    }

    #[test]
    fn every_codec_reuses_its_state(blocks in [plain(), plain()], needed in any::<Index>()) {
        for codec in CodecFactory::new().codecs() {
            blocks_round_trip(codec, &blocks, needed);
        }
    }

    #[test]
    fn our_deflate_agrees_with_an_independent_one_both_ways(plain in plain(), level in 0..=9u8) {
        agrees_with_miniz(&plain, level);
    }
}

#[test]
fn a_file_cut_at_any_byte_or_followed_by_junk_is_an_error() {
    for codec in CodecFactory::new().codecs() {
        let file = compress(codec, &text(1, 3000), 3000);
        for len in 1..file.len() {
            assert!(decompress(codec, &file[..len]).is_err(), "{} cut to {len}", codec.name());
            assert!(
                decompress(codec, &[&file, &file[..len]].concat()).is_err(),
                "{} twice, cut to {len}",
                codec.name()
            );
        }
        assert!(
            decompress(codec, &[&file[..], b"some junk follows"].concat()).is_err(),
            "{}",
            codec.name()
        );
    }
}

/// What `tests/interop/fixtures.py` gave Hadoop to compress.
fn numbered_lines(count: u32) -> Vec<u8> {
    (0..count)
        .flat_map(|number| {
            format!("line {number} {}\n", "of text ".repeat(number as usize % 90)).into_bytes()
        })
        .collect()
}

#[test]
fn files_written_by_hadoop_and_the_tools_decode() {
    let (factory, mut decoded) = (CodecFactory::new(), 0);
    for (path, file) in files(fixtures("codecs")) {
        let Ok(Some(codec)) = factory.by_path(&path) else { continue };
        let name = path.file_name().unwrap().to_str().unwrap();
        let count = name.split(['-', '.']).nth(1).unwrap().parse().unwrap();
        assert!(decompress(&codec, &file).unwrap() == numbered_lines(count), "{name}");
        assert!(count == 0 || decompress(&codec, &file[..file.len() - 6]).is_err(), "{name}, cut");
        decoded += 1;
    }
    assert!(decoded >= 4 * factory.codecs().count());
}

#[test]
fn the_factory_knows_hadoops_names_or_the_feature_to_enable() {
    let factory = CodecFactory::new();
    let known = [
        ("gzip", "x.GZ", "org.apache.hadoop.io.compress.GzipCodec", true),
        ("deflate", "x.deflate", "DeFaultCodec", true),
        ("bzip2", "x.tar.Bz2", "BZip2", cfg!(feature = "bzip2")),
        ("lz4", "x.lz4", "lz4codec", cfg!(feature = "lz4")),
        ("snappy", "x.snappy", "SnappyCodec", cfg!(feature = "snappy")),
        ("zstd", "x.zst", "zstandard", cfg!(feature = "zstd")),
        ("lzo", "x.lzo_deflate", "io.airlift.compress.lzo.LzoCodec", cfg!(feature = "lzo")),
        ("lzop", "x.lzo", "com.hadoop.compression.lzo.LzopCodec", cfg!(feature = "lzo")),
    ];
    for (name, path, alias, compiled_in) in known {
        for found in [
            factory.by_name(name),
            factory.by_name(alias),
            factory.by_path(path).map(Option::unwrap),
        ] {
            match found {
                Ok(codec) => {
                    assert!(compiled_in);
                    assert!(codec.name() == name);
                }
                Err(error) => {
                    assert!(!compiled_in, "{error}");
                    assert!(
                        error.to_string().contains(&format!("feature `{}", &name[..3])),
                        "{error}"
                    );
                }
            }
        }
    }
    assert!(factory.by_path("x.gzip").unwrap().is_none());
    assert!(matches!(factory.by_name("rar"), Err(Error::UnknownCodec { .. })));
    assert_eq!(GzipCodec::new(10).unwrap_err().to_string(), "gzip has the levels 0 to 9, not 10");
}

#[test]
fn a_store_written_with_every_codec_in_turn_reads_whole() {
    let (root, factory, mut expected) = (folder(), CodecFactory::new(), Contents::new());
    for (round, codec) in factory.codecs().enumerate() {
        let sealed = files(root.path().join("segments")).into_iter().rev().skip(1);
        let store = Options::new().codec(codec.clone()).auto_compact(false).open(&root).unwrap();
        for (number, value) in
            [vec![], text(1, 50), noise(2, 50_000), text(3, (2 << 20) + 1)].into_iter().enumerate()
        {
            store.put([round as u8, number as u8], &value).unwrap();
            expected.insert(vec![round as u8, number as u8], value);
        }
        store.close().unwrap();
        sealed.for_each(|(path, bytes)| assert!(std::fs::read(path).unwrap() == bytes));
    }
    let store = GzStore::open(&root).unwrap();
    assert!(contents(&store) == expected);
    assert!(store.stats().unwrap().codecs.len() == factory.codecs().count());
    assert_sound(&root);
}

#[cfg(all(feature = "lz4", feature = "lzo", feature = "snappy"))]
#[test]
fn length_fields_that_lie_are_refused_and_no_zero_block_is_written() {
    for codec in ["lz4", "lzo", "snappy"].map(|name| CodecFactory::new().by_name(name).unwrap()) {
        assert!(decompress(&codec, &[0xff; 64]).unwrap_err().to_string().contains("the limit is"));
        let mut file = compress(&codec, b"short", 5);
        file[..4].fill(0xff);
        assert!(decompress(&codec, &file).is_err());
        assert_eq!(compress(&codec, b"", 1), b"");
    }
}

#[cfg(feature = "bzip2")]
mod splits {
    use std::io::{Cursor, Read};
    use std::ops::Range;

    use gzstore::codec::Bzip2Codec;

    use super::*;

    fn read(file: &[u8], range: Range<u64>) -> std::io::Result<Vec<u8>> {
        let mut lines = Vec::new();
        Bzip2Codec::read_split(Cursor::new(file), range)?.read_to_end(&mut lines).map(|_| lines)
    }

    #[test]
    fn ranges_yield_the_lines_that_they_do_in_hadoop() {
        let (file, all) =
            (std::fs::read(fixtures("codecs/blocks-1500.bz2")).unwrap(), numbered_lines(1500));
        let lines = Vec::from_iter(all.split_inclusive(|&byte| byte == b'\n'));
        for row in std::fs::read_to_string(fixtures("codecs/splits.tsv")).unwrap().lines() {
            let [start, end, first, count] =
                Vec::from_iter(row.split('\t').map(|field| field.parse::<usize>().unwrap()))[..]
            else {
                panic!("{row}")
            };
            assert!(
                read(&file, start as u64..end as u64).unwrap()
                    == lines[first..first + count].concat(),
                "{row}"
            );
        }
    }

    #[test]
    fn a_cut_at_any_byte_yields_each_line_once() {
        // Each stream is a block. Some end on a newline, one has none, and some streams are empty.
        let blocks = ["", "one\ntw", "o\n", "", "\nthree", " goes", " on\nfour\n", "five"];
        let file =
            blocks.map(|block| compress(&Bzip2Codec::default(), block.as_bytes(), 9)).concat();
        for first in 0..=file.len() as u64 {
            let ranges = [0..first, first..first + 37, first + 37..u64::MAX];
            assert_eq!(
                ranges.map(|range| read(&file, range).unwrap()).concat(),
                blocks.concat().as_bytes(),
                "{first}"
            );
        }
    }

    #[test]
    fn damage_and_truncation_fail_some_range() {
        let file = ["one\n", "two\n", "three\n"]
            .map(|block| compress(&Bzip2Codec::default(), block.as_bytes(), 9))
            .concat();
        let both = |file: &[u8]| {
            read(file, 0..50).and_then(|first| Ok([first, read(file, 50..999)?].concat()))
        };
        for at in 0..file.len() {
            let mut flipped = file.clone();
            flipped[at] ^= 4;
            assert!(
                both(&flipped).map_or(true, |lines| lines == b"one\ntwo\nthree\n"),
                "flipped at {at}"
            );
            assert_eq!(
                both(&file[..=at]).ok(),
                decompress(&Bzip2Codec::default(), &file[..=at]).ok(),
                "cut after {at}"
            );
        }
    }
}

#[cfg(feature = "zstd")]
#[test]
fn a_zstd_block_without_a_dictionary_has_zstds_own_checksum() {
    let (codec, plain, mut block) =
        (gzstore::codec::ZstdCodec::default(), noise(1, 999), Vec::new());
    codec.create_compressor(None).unwrap().compress(&plain, &mut block).unwrap();
    assert_eq!(decompress(&codec, &block).unwrap(), plain);
    block[500] ^= 1;
    assert!(decompress(&codec, &block).is_err());
}

#[test]
fn a_member_is_read_whole_and_nothing_after_it() {
    use std::io::Read;
    for codec in CodecFactory::new().codecs() {
        let pieces = [text(1, 3000), noise(2, 20_000), text(3, 1)];
        let file = pieces.each_ref().map(|plain| compress(codec, plain, 999)).concat();
        let mut rest = &file[..];
        for piece in pieces {
            let (mut member, mut plain) =
                (codec.create_member_stream(Box::new(&mut rest)).unwrap(), Vec::new());
            member.read_to_end(&mut plain).unwrap();
            assert!(plain == piece, "{}", codec.name());
        }
        assert_eq!(rest, b"", "{}", codec.name());
    }
}

#[cfg(feature = "lz4")]
#[test]
fn an_empty_block_does_not_end_a_frame_of_the_lz4_tool() {
    use std::io::Read;
    let header = b"\x04\x22\x4d\x18\x60\x40\x82";
    let frame =
        [&header[..], b"\x01\0\0\x80a", b"\x01\0\0\0\0", b"\x01\0\0\x80b", &[0; 4]].concat();
    let (codec, mut plain) = (gzstore::codec::Lz4Codec, Vec::new());
    codec.create_member_stream(Box::new(&frame[..])).unwrap().read_to_end(&mut plain).unwrap();
    assert_eq!(plain, b"ab");
    assert_eq!(decompress(&codec, &frame.repeat(2)).unwrap(), b"abab");
}

#[test]
fn a_gzip_stream_from_many_threads_is_one_member() {
    let codec = gzstore::GzipCodec::default();
    let (text, noise) = (crate::support::text(1, 7 << 19), crate::support::noise(1, 2 << 20));
    for (plain, flushes) in
        [(&text[..0], true), (&text[..], false), (&text[..], true), (&noise[..], false)]
    {
        let (mut file, mut read) = (Vec::new(), Vec::new());
        let mut stream = codec.create_parallel_output_stream(Box::new(&mut file), 3).unwrap();
        for piece in plain.chunks(1_300_000) {
            stream.write_all(piece).unwrap();
            if flushes {
                stream.flush().unwrap();
            }
        }
        stream.finish().unwrap();
        codec.create_member_stream(Box::new(&file[..])).unwrap().read_to_end(&mut read).unwrap();
        assert!(read == plain);
    }
}

#[test]
fn joined_streams_go_on_after_an_error_between_them() {
    struct FailsOnce(bool);
    impl std::io::Read for FailsOnce {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            if std::mem::take(&mut self.0) {
                Err(std::io::ErrorKind::TimedOut.into())
            } else {
                Ok(0)
            }
        }
    }
    use std::io::Read;
    let (codec, mut plain) = (DeflateCodec::default(), Vec::new());
    let stream = compress(&codec, b"one", 9);
    let input = stream.chain(FailsOnce(true)).chain(&stream[..]);
    let mut input = codec.create_input_stream(Box::new(input)).unwrap();
    input.read_to_end(&mut plain).unwrap_err();
    input.read_to_end(&mut plain).unwrap();
    assert_eq!(plain, b"oneone");
}

#[cfg(feature = "zstd")]
#[test]
fn zstds_level_0_is_its_default() {
    assert_eq!(gzstore::codec::ZstdCodec::new(0).unwrap().level(), Some(3));
}
