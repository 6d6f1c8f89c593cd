//! The segments are files that real tools read.

use std::io::Read;

use gzstore::{Batch, GzStore, GzipCodec, Options};

use crate::support::*;

fn line(value: &[u8]) -> Vec<u8> {
    [value, if value.ends_with(b"\n") { b"" } else { b"\n" }].concat()
}

fn values() -> Vec<Vec<u8>> {
    let odd = [
        vec![],
        b"ends in one\n".to_vec(),
        line(&text(1, 9000)),
        text(2, 5 << 20),
        text(3, 17 << 20),
    ];
    (0..600)
        .map(|seed| text(seed, [40, 900, 20_000][seed as usize % 3]))
        .chain(odd)
        .chain([text(4, 10)])
        .collect()
}

fn prints_the_log_and_then_the_live_values(options: Options, test: &[&str], print: &[&str]) {
    let (root, values) = (folder(), values());
    let store = options.segment_size(200_000).auto_compact(false).open(&root).unwrap();
    // Each flush sorts its writes by key, which here keeps their order.
    for round in values.chunks(400) {
        round
            .iter()
            .zip(0..)
            .for_each(|(value, key)| store.put(format!("{key:03}"), value).unwrap());
        store.flush().unwrap();
    }
    store.delete("300").unwrap();
    store.flush().unwrap();
    assert!(segments(&root).len() > 3);
    assert!(!store.stats().unwrap().live_only);
    tool(test, &segments(&root));
    assert!(
        tool(print, &segments(&root))
            == values.iter().flat_map(|value| line(value)).collect::<Vec<_>>()
    );

    store.compact().unwrap();
    let live = (values.len() - 400..values.len())
        .filter(|&number| number != 300)
        .flat_map(|number| line(&values[number]));
    assert!(tool(print, &segments(&root)) == live.collect::<Vec<_>>());
}

#[test]
fn gzip_tests_and_prints_the_segments() {
    prints_the_log_and_then_the_live_values(Options::new(), &["gzip", "-t"], &["gzip", "-dc"]);
}

#[cfg(feature = "zstd")]
#[test]
#[ignore = "needs zstd"]
fn with_tools_zstd_tests_and_prints_the_segments() {
    prints_the_log_and_then_the_live_values(
        Options::new().codec(gzstore::codec::ZstdCodec::default()),
        &["zstd", "-qt"],
        &["zstd", "-qdc"],
    );
}

/// The length of each member's extra field and data, found by a parser that is not the store's.
fn members(mut file: &[u8]) -> Vec<(usize, usize)> {
    let mut members = Vec::new();
    while !file.is_empty() {
        assert!(file[3] & !4 == 0, "a member has a flag other than FEXTRA");
        let mut decoder = flate2::bufread::GzDecoder::new(&mut file);
        let len = decoder.read_to_end(&mut Vec::new()).unwrap();
        members.push((decoder.header().unwrap().extra().map_or(0, <[u8]>::len), len));
    }
    members
}

#[test]
fn a_block_size_of_zero_gives_each_value_a_member() {
    let root = folder();
    let store = Options::new().block_size(0).open(&root).unwrap();
    (1..=3).for_each(|len| store.put([len as u8], text(0, len)).unwrap());
    store.close().unwrap();
    let members = members(&std::fs::read(&segments(&root)[0]).unwrap());
    assert_eq!(
        Vec::from_iter(members.iter().map(|member| member.1).filter(|&len| len > 0)),
        [1, 1, 2, 1, 3, 1]
    );
}

#[test]
fn members_keep_within_what_java_and_duckdb_tolerate() {
    let root = folder();
    let store = Options::new().auto_compact(false).threads(0).open(&root).unwrap();
    for _ in 0..600 {
        store.delete("key").unwrap();
        store.flush().unwrap();
    }
    assert_eq!(tool(&["zcat"], &segments(&root)), b"");
    let mut batch = Batch::new();
    (0..2200).for_each(|seed| batch.delete(noise(seed, 16_300)));
    store.write(batch).unwrap();
    store.close().unwrap();
    for bytes in files(root.path().join("segments")).values() {
        let members = members(bytes);
        assert!(members.iter().all(|&(extra_len, _)| extra_len <= 32_747));
        assert!(members.split(|&(_, len)| len > 0).all(|empty_run| empty_run.len() <= 1000));
    }
    assert_sound(&root);
}

/// DuckDB 1.4 and 1.5 lose the members after one that starts a multiple of 32,768 bytes, counted from
/// the trailer before it, from the end of the file, and ends in the last 32,768.
#[test]
fn no_segment_ends_where_duckdb_loses_rows() {
    for len in (32_400..32_760).chain(65_150..65_530) {
        let root = tempfile::tempdir_in(if cfg!(target_os = "linux") {
            "/dev/shm".into()
        } else {
            std::env::temp_dir()
        })
        .unwrap();
        let store = Options::new().level(0).threads(0).open(&root).unwrap();
        store.put("long", vec![b'\n'; len]).unwrap();
        store.put("short", "lost").unwrap();
        store.close().unwrap();
        let file = std::fs::read(&segments(&root)[0]).unwrap();
        let first_header_end = 12 + members(&file)[0].0;
        assert_ne!(file.len() - first_header_end, 32_768, "a value of {len} bytes");
        let mut rest = &file[..];
        while !rest.is_empty() {
            flate2::bufread::GzDecoder::new(&mut rest).read_to_end(&mut Vec::new()).unwrap();
            let from_trailer = rest.len() + 8;
            // The long value's member is the only one that spans more than one piece.
            let is_before_long =
                from_trailer > len && file.len() - rest.len() == first_header_end + 10;
            assert!(
                !from_trailer.is_multiple_of(32_768) || from_trailer > 32_768 && !is_before_long,
                "a value of {len} bytes"
            );
        }
    }
}

#[test]
fn a_location_is_enough_to_seek_gunzip_and_slice() {
    let (root, values) = (folder(), values());
    let store = GzStore::open(&root).unwrap();
    values
        .iter()
        .enumerate()
        .for_each(|(number, value)| store.put(number.to_string(), value).unwrap());
    let files = (store.locate((values.len() - 1).to_string()).unwrap(), files(&root)).1;
    for (number, value) in values.iter().enumerate() {
        let location = store.locate(number.to_string()).unwrap().unwrap();
        let bytes =
            &files[&location.path][location.bytes.start as usize..location.bytes.end as usize];
        let plain = decompress(&GzipCodec::default(), bytes).unwrap();
        assert!(
            plain[location.value.start as usize..location.value.end as usize] == value[..],
            "value {number}"
        );
    }
}

#[test]
fn get_gzip_is_one_member_and_for_a_lone_value_the_stored_bytes() {
    let (root, values) = (folder(), values());
    let store = Options::new().level(9).open(&root).unwrap();
    values
        .iter()
        .enumerate()
        .for_each(|(number, value)| store.put(number.to_string(), value).unwrap());
    store.flush().unwrap();
    for (number, value) in values.iter().enumerate().skip(595) {
        let member = store.get_gzip(number.to_string()).unwrap().unwrap();
        assert_eq!(members(&member), [(0, value.len())]);
        assert!(decompress(&GzipCodec::default(), &member).unwrap() == *value);
        assert!(
            !(8192..2 << 20).contains(&value.len()) || any_file_has(&root, &member[10..]),
            "value {number}"
        );
    }
}
