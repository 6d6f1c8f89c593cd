//! Stores written in format 1, which every later release must open whole. Never rewrite them.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use gzstore::{Attributes, Batch, CodecFactory, Options};

use crate::support::*;

/// The history that each store holds, in rounds. `None` is a delete.
fn history(name: &str) -> Vec<Vec<(String, Option<Vec<u8>>)>> {
    let page = |number: usize, round: usize| {
        let value = format!(
            "{{\"page\":{number},\"round\":{round},\"body\":\"{}\"}}",
            "a line of the page ".repeat(number * number % 41)
        );
        (format!("https://example.com/{number}"), Some(value.into_bytes()))
    };
    let deleted = |number| (page(number, 0).0, None);
    let mut rounds = vec![
        (0..90).map(|number| page(number, 0)).collect(),
        (0..20)
            .map(|number| page(3 * number, 1))
            .chain([deleted(1), (String::new(), Some(Vec::new()))])
            .collect(),
        vec![
            page(2, 2),
            deleted(4),
            deleted(999),
            ("newline".into(), Some(b"ends in one\n".to_vec())),
        ],
    ];
    if name == "parts" {
        rounds.push(vec![("in parts".into(), Some(b"0123456789abcdef".repeat(300_000)))]);
    }
    rounds
}

fn attributes(key: &str) -> Attributes<'_> {
    Attributes::new()
        .metadata(&key[key.len().saturating_sub(2)..])
        .time(UNIX_EPOCH + Duration::from_millis(1_700_000_000_000 + key.len() as u64))
}

fn names() -> [&'static str; 11] {
    [
        "gzip",
        "deflate",
        "bzip2",
        "lz4",
        "lzo",
        "lzop",
        "snappy",
        "zstd",
        "dictionary",
        "parts",
        "killed",
    ]
}

fn copy_folder(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::write(copy, bytes).unwrap();
    }
}

#[test]
fn stores_of_format_1_open_whole() {
    for name in names() {
        let mut expected = Contents::new();
        for (key, value) in history(name).concat() {
            expected.remove(key.as_bytes());
            expected.extend(value.map(|value| (key.into_bytes(), value)));
        }
        for only_logs in [false, true] {
            let root = folder();
            copy_folder(&fixtures("format-1").join(name), root.path());
            assert_sound(&root);
            if only_logs {
                std::fs::remove_file(root.path().join("MANIFEST")).unwrap();
                std::fs::remove_dir_all(root.path().join("index")).unwrap();
            }
            for open in [Options::open_read_only, Options::open] {
                let store = open(&Options::new(), &root).unwrap();
                assert!(contents(&store) == expected, "{name}");
                let saved = store.snapshot().to_bytes().unwrap();
                let again = Options::new().open_snapshot(&root, &saved).unwrap();
                assert_eq!(
                    again.iter().map(|it| it.unwrap().into_pair().unwrap()).collect::<Contents>(),
                    expected
                );
                assert_eq!(store.dictionary().unwrap().is_some(), name == "dictionary");
                for key in expected.keys().map(|key| str::from_utf8(key).unwrap()) {
                    let stat = store.stat(key).unwrap().unwrap();
                    assert_eq!(
                        Attributes::new().metadata(&stat.metadata).time(stat.time),
                        attributes(key)
                    );
                }
            }
        }
    }
}

/// How the stores were made. It adds those that are missing, as for a new codec, and touches no
/// other.
#[test]
#[ignore = "writes into the source tree"]
fn write_missing_stores() {
    for name in names().into_iter().filter(|name| !fixtures("format-1").join(name).exists()) {
        let options = CodecFactory::new()
            .by_name(name)
            .map_or(Options::new(), |codec| Options::new().codec(codec));
        let root = folder();
        let store = options
            .dictionary(name == "dictionary")
            .threads(0)
            .auto_compact(false)
            .open(&root)
            .unwrap();
        for (round, writes) in history(name).into_iter().enumerate() {
            let mut batch = Batch::new();
            for (key, value) in writes {
                match value {
                    Some(value) => batch.put_with(&key, value, attributes(&key)),
                    None => batch.delete(key),
                }
            }
            store.write(batch).unwrap();
            match round {
                0 => store.recompress().unwrap(),
                2 if name == "killed" => store.sync().unwrap(),
                _ => store.flush().unwrap(),
            }
        }
        copy_folder(root.path(), &fixtures("format-1").join(name));
        assert_sound(fixtures("format-1").join(name));
    }
}
