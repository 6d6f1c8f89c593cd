//! Stores written in each format, which every later release must open whole. Never rewrite them.

use std::iter::successors;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::{Duration, UNIX_EPOCH};

use gzstore::{Attributes, Batch, CodecFactory, Options, Wanted};

use crate::support::*;

/// The history that each store holds, in rounds. `None` is a delete.
fn history(format: u32, name: &str) -> Vec<Vec<(String, Option<Vec<u8>>)>> {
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
    if format > 1 {
        rounds[1].extend(["touched", "spilled"].map(|key| (key.into(), Some(key.into()))));
    }
    if name == "parts" {
        rounds.push(vec![("in parts".into(), Some(b"0123456789abcdef".repeat(300_000)))]);
    }
    rounds
}

/// Too long for a gzip member's header, even when it is compressed.
static LONG_METADATA: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let numbers = successors(Some(1u64), |it| Some(it.wrapping_mul(6_364_136_223_846_793_005)));
    numbers.take(34_000).map(|number| (number >> 56) as u8).collect()
});

fn attributes(key: &str) -> Attributes<'_> {
    let own = &key.as_bytes()[key.len().saturating_sub(2)..];
    Attributes::new()
        .metadata(if key == "spilled" { &LONG_METADATA[..] } else { own })
        .time(UNIX_EPOCH + Duration::from_millis(1_700_000_000_000 + key.len() as u64))
}

/// Each store's format, name and path.
fn stores() -> Vec<(u32, &'static str, PathBuf)> {
    let both = "gzip deflate bzip2 lz4 lzo lzop snappy zstd dictionary parts killed".split(' ');
    let all = both.flat_map(|name| [(1, name), (2, name)]).chain([(2, "lz4-dictionary")]);
    all.map(|(format, name)| (format, name, fixtures(&format!("format-{format}/{name}")))).collect()
}

fn copy_folder(from: &Path, to: &Path) {
    for (path, bytes) in files(from) {
        let copy = to.join(path.strip_prefix(from).unwrap());
        std::fs::create_dir_all(copy.parent().unwrap()).unwrap();
        std::fs::write(copy, bytes).unwrap();
    }
}

#[test]
fn stores_of_every_format_open_whole() {
    for (format, name, path) in stores() {
        let mut expected = Contents::new();
        for (key, value) in history(format, name).concat() {
            expected.remove(key.as_bytes());
            expected.extend(value.map(|value| (key.into_bytes(), value)));
        }
        for only_logs in [false, true] {
            let root = folder();
            copy_folder(&path, root.path());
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
                let parts = store.snapshot().parts("", Wanted::Values, 0).unwrap();
                let records = crate::parts::read(&Options::new(), root.path(), &parts).unwrap();
                assert!(records.iter().map(|(key, (value, ..))| (key, value)).eq(&expected));
                assert_eq!(store.dictionary().unwrap().is_some(), name.ends_with("dictionary"));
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

/// How the stores were made, each by the release of its format. It adds those that are missing, as for
/// a new codec, and touches no other.
#[test]
#[ignore = "writes into the source tree"]
fn write_missing_stores() {
    for (format, name, path) in stores().into_iter().filter(|it| it.0 == 2 && !it.2.exists()) {
        let options = CodecFactory::new()
            .by_name(name.trim_end_matches("-dictionary"))
            .map_or(Options::new(), |codec| Options::new().codec(codec));
        let root = folder();
        let store = options
            .dictionary(name.ends_with("dictionary"))
            .threads(0)
            .auto_compact(false)
            .open(&root)
            .unwrap();
        for (round, writes) in history(format, name).into_iter().enumerate() {
            let mut batch = Batch::new();
            for (key, value) in writes {
                match value {
                    Some(value) if key == "touched" => batch.put(key, value),
                    Some(value) => batch.put_with(&key, value, attributes(&key)),
                    None => batch.delete(key),
                }
            }
            if round == 2 {
                batch.touch_with("touched", attributes("touched"));
            }
            store.write(batch).unwrap();
            match round {
                0 => store.recompress().unwrap(),
                2 if name == "killed" => store.sync().unwrap(),
                _ => store.flush().unwrap(),
            }
        }
        if name != "killed" {
            store.clone().close().unwrap();
        }
        copy_folder(root.path(), &path);
        assert_sound(path);
    }
}
