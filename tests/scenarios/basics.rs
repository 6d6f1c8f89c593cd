use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gzstore::{
    Attributes, Batch, DeflateCodec, Entry, Error, GzStore, GzipCodec, Iter, Options, Scan,
    Snapshot, ValueReader,
};

use crate::support::*;

#[test]
fn the_first_program_runs() -> gzstore::Result<()> {
    let root = folder();
    let store = GzStore::open(root.path().join("new/pages"))?;
    store.put("https://example.com/", b"<html>")?;
    let page: Option<Vec<u8>> = store.get("https://example.com/")?;
    assert_eq!(page.unwrap(), b"<html>");
    store.delete("https://example.com/")?;
    let mut batch = Batch::new();
    batch.put("a", "1");
    batch.delete("b");
    store.write(batch)?;
    store.flush()?;
    store.sync()?;
    store.close()?;
    let store = Options::new()
        .codec(GzipCodec::new(9)?)
        .segment_size(1 << 20)
        .threads(0)
        .open(root.path().join("new/pages"))?;
    assert_eq!(contents(&store), [(b"a".to_vec(), b"1".to_vec())].into());
    Ok(())
}

/// Checked by the compiler.
const _: fn() = || {
    fn owned<T: Send + Sync + 'static>() {}
    owned::<(GzStore, Snapshot, Iter, Scan, Entry, ValueReader, Error, Options)>();
};

#[test]
fn odd_keys_and_values_come_back_exactly() {
    let root = folder();
    let with_nul = [text(1, 1000), vec![0], noise(2, 999)].concat();
    let pairs: [(&[u8], &[u8]); 6] = [
        (b"", b"no key"),
        (b"empty", b""),
        (&with_nul, b"\n"),
        (&[0xff; 16_384], b"a\n\n"),
        (&[0xff; 16_383], b"\r\n"),
        (b"z", &[0; 9000]),
    ];
    let store = GzStore::open(&root).unwrap();
    for (key, value) in pairs {
        store.put_with(key, value, Attributes::new().metadata(&[7; 65_536])).unwrap();
        store.delete("never put").unwrap();
    }
    let expected = Contents::from_iter(pairs.map(|(key, value)| (key.into(), value.into())));
    assert_eq!(contents(&store), expected);
    store.close().unwrap();
    let store = GzStore::open(&root).unwrap();
    assert_eq!(
        Contents::from_iter(store.scan().map(|entry| entry.unwrap().into_pair().unwrap())),
        expected
    );
    assert_eq!(store.get("empty").unwrap(), Some(Vec::new()));
    assert_eq!(store.prefix([0xff]).count(), 2);
}

#[test]
fn a_write_past_a_limit_is_refused_whole() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    let mut batch = Batch::new();
    batch.put("fine", "value");
    batch.delete([1; 16_385]);
    assert_eq!(
        store.write(batch).unwrap_err().to_string(),
        "the key has 16385 bytes; the limit is 16384"
    );
    let error =
        store.put_with("key", "value", Attributes::new().metadata(&[0; 65_537])).unwrap_err();
    assert_eq!(error.to_string(), "the metadata has 65537 bytes; the limit is 65536");
    assert!(matches!(store.put_from([1; 16_385], std::io::repeat(0)), Err(Error::TooLarge { .. })));
    store.put("after", "value").unwrap();
    assert_eq!(Vec::from_iter(contents(&store).into_keys()), [b"after"]);
}

#[test]
fn metadata_and_times_survive_every_rewrite() {
    let root = folder();
    let (past, ancient) =
        (UNIX_EPOCH + Duration::from_millis(1_234_567), UNIX_EPOCH - Duration::from_secs(99));
    let store = GzStore::open(&root).unwrap();
    let before = SystemTime::now() - Duration::from_millis(1);
    store.put("now", "1").unwrap();
    store.put_with("past", "22", Attributes::new().time(past).metadata("200 OK")).unwrap();
    store
        .put_from_with(
            "long",
            &text(0, 17 << 20)[..],
            Attributes::new().time(ancient).metadata("206"),
        )
        .unwrap();
    let stats =
        |store: &GzStore| ["now", "past", "long"].map(|key| store.stat(key).unwrap().unwrap());
    let first = stats(&store);
    assert!(before <= first[0].time);
    assert!(first[0].time <= SystemTime::now());
    assert_eq!((first[1].len, first[1].time, &first[1].metadata[..]), (2, past, &b"200 OK"[..]));
    assert_eq!(
        (first[2].len, first[2].time, &first[2].metadata[..]),
        (17 << 20, ancient, &b"206"[..])
    );
    store.close().unwrap();
    let store = Options::new().codec(DeflateCodec::new(1).unwrap()).open(&root).unwrap();
    store.compact().unwrap();
    assert_eq!((stats(&store), store.stats().unwrap().codecs), (first, vec!["deflate".into()]));
}

#[test]
fn get_into_reuses_the_buffer() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    store.put("key", text(1, 9000)).unwrap();
    store.flush().unwrap();
    let mut buffer = Vec::with_capacity(10_000);
    let address = buffer.as_ptr();
    assert!(store.get_into("key", &mut buffer).unwrap());
    assert!(buffer == text(1, 9000));
    assert!(buffer.as_ptr() == address);
    assert!(!store.get_into("absent", &mut buffer).unwrap());
    assert!(buffer.is_empty());
}

#[test]
fn a_thousand_short_runs_leave_a_handful_of_files() {
    let root = folder();
    for number in 0..1000 {
        GzStore::open(&root).unwrap().put(format!("key{number}"), text(number, 100)).unwrap();
    }
    assert!(paths(&root).len() <= 12, "{:?}", paths(&root));
    assert_eq!((segments(&root).len(), paths(root.path().join("journal")).len()), (1, 0));
    assert_eq!(contents(&GzStore::open(&root).unwrap()).len(), 1000);
}

#[test]
fn settings_are_remembered_even_by_the_segments_alone() {
    let root = folder();
    let options = Options::new()
        .codec(DeflateCodec::new(0).unwrap())
        .block_size(0)
        .segment_size(4000)
        .auto_compact(false);
    options.open(&root).unwrap().put("first", "value").unwrap();
    for lose_manifest in [false, true] {
        if lose_manifest {
            std::fs::remove_file(root.path().join("MANIFEST")).unwrap();
        }
        let (store, before) = (GzStore::open(&root).unwrap(), segments(&root).len());
        (0..40).for_each(|_| store.put("key", [b'x'; 500]).and_then(|()| store.flush()).unwrap());
        store.close().unwrap();
        let stats = GzStore::open_read_only(&root).unwrap().stats().unwrap();
        assert!(stats.codecs == ["deflate"], "{stats:?}");
        assert!(stats.dead_bytes > 39 * 500, "{stats:?}");
        assert!(stats.segments >= before + 3, "{stats:?}");
    }
}

#[test]
fn many_keys_are_found_in_an_index_of_many_levels_and_filters() {
    let root = folder();
    let key = |number: u32| {
        format!("https://host{}.example/{number}", number.wrapping_mul(2_654_435_761) % 1000)
    };
    let store = GzStore::open(&root).unwrap();
    for start in (0..300_000).step_by(1000) {
        let mut batch = Batch::new();
        (start..start + 1000).for_each(|number| batch.put(key(number), number.to_le_bytes()));
        store.write(batch).unwrap();
    }
    store.compact().unwrap();
    let mut sorted = Vec::from_iter((0..300_000).map(key));
    sorted.sort();
    assert!(
        store
            .iter()
            .rev()
            .map(|entry| entry.unwrap().key().to_vec())
            .eq(sorted.iter().rev().map(|key| key.as_bytes()))
    );
    for key in &sorted {
        assert!(store.contains(key).unwrap());
        assert!(!store.contains(format!("{key}!")).unwrap());
    }
    for at in (1..300_000).step_by(997) {
        assert_eq!(
            store.range(..sorted[at].as_str()).next_back().unwrap().unwrap().key(),
            sorted[at - 1].as_bytes()
        );
        assert_eq!(
            store.range(format!("{}!", sorted[at - 1])..).next().unwrap().unwrap().key(),
            sorted[at].as_bytes()
        );
    }
    store.close().unwrap();
    std::fs::remove_dir_all(root.path().join("index")).unwrap();
    assert_eq!(
        GzStore::open(&root).unwrap().get(key(123_456)).unwrap().unwrap(),
        123_456u32.to_le_bytes()
    );
    assert_sound(&root);
}
