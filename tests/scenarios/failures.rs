//! What users meet when something is wrong, on real files.

use std::fs;
use std::io::{self, Read, Write};
use std::sync::{Arc, Condvar, Mutex};

use gzstore::codec::{CompressionOutputStream, Compressor, Decompressor};
use gzstore::{CodecFactory, CompressionCodec, DeflateCodec, Error, GzStore, Options};

use crate::support::*;

fn filled(root: &TempDir, options: Options) -> Contents {
    let store = options.open(root).unwrap();
    (0..300).for_each(|number| store.put(format!("key{number:03}"), text(number, 1000)).unwrap());
    contents(&store)
}

#[test]
fn a_second_writer_is_refused_with_nothing_touched() {
    let root = folder();
    let store = Options::new().threads(0).open(&root).unwrap();
    store.put("key", "value").unwrap();
    let before = files(&root);
    assert!(matches!(GzStore::open(&root), Err(Error::Locked { .. })));
    assert!(matches!(GzStore::repair(&root), Err(Error::Locked { .. })));
    assert_eq!(files(&root), before);
    drop(store);
    GzStore::open(&root).unwrap();
}

#[test]
fn a_folder_of_other_files_is_refused_with_nothing_touched() {
    for name in ["notes.txt", "MANIFEST", "tmp/draft", "segments/00000001.gz", "index/page.html"] {
        let root = folder();
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, "someone else's").unwrap();
        for outcome in [
            GzStore::open(&root).map(drop),
            GzStore::open_read_only(&root).map(drop),
            GzStore::repair(&root).map(drop),
        ] {
            assert!(matches!(outcome, Err(Error::NotAStore { .. })), "{name}: {outcome:?}");
        }
        assert_eq!((paths(&root), fs::read_dir(&root).unwrap().count()), (vec![path], 1));
    }
}

#[test]
fn a_newer_format_is_refused_with_nothing_touched() {
    for field in [8, 12] {
        let root = folder();
        filled(&root, Options::new());
        edit(&root.path().join("MANIFEST"), |bytes| {
            bytes[field] += 1;
            bytes.truncate(bytes.len() - 4);
            bytes.extend(crc32fast::hash(bytes).to_le_bytes());
        });
        let before = files(&root);
        for outcome in [
            GzStore::open(&root).map(drop),
            GzStore::open_read_only(&root).map(drop),
            GzStore::repair(&root).map(drop),
        ] {
            assert!(matches!(outcome, Err(Error::NewerFormat { .. })), "{outcome:?}");
        }
        assert_eq!(files(&root), before);
    }
}

#[test]
fn bad_options_create_nothing() {
    let root = folder();
    let deflate = || Options::new().codec(DeflateCodec::default());
    for options in [
        deflate().level(10),
        deflate().dictionary(true),
        deflate().block_size(2 << 20),
        deflate().segment_size(0),
    ] {
        assert!(matches!(options.open(root.path().join("store")), Err(Error::InvalidArgument(_))));
    }
    assert!(matches!(
        GzStore::open_read_only(root.path().join("store")),
        Err(Error::NotAStore { .. })
    ));
    assert_eq!(fs::read_dir(&root).unwrap().count(), 0);
}

#[test]
fn a_torn_or_padded_end_is_mended() {
    let tails: [fn(&mut Vec<u8>); 3] = [
        |bytes| bytes.truncate(bytes.len() - 5),
        |bytes| bytes.extend([0; 4096]),
        |bytes| bytes.extend(noise(1, 4096)),
    ];
    for tail in tails {
        let root = folder();
        let mut expected = filled(&root, Options::new().segment_size(20_000));
        let (mut sealed, last) =
            (files(root.path().join("segments")), segments(&root).pop().unwrap());
        sealed.remove(&last);
        edit(&last, tail);
        assert_ne!(GzStore::verify(&root).unwrap().damage, []);
        GzStore::open(&root).unwrap().put("new", "value").unwrap();
        expected.insert("new".into(), "value".into());
        assert_eq!(contents(&GzStore::open(&root).unwrap()), expected);
        assert!(sealed.len() > 1);
        assert!(sealed.iter().all(|(path, bytes)| fs::read(path).unwrap() == *bytes));
        tool(&["gzip", "-t"], &segments(&root));
        assert_sound(&root);
    }
}

#[test]
fn a_cut_segment_names_its_offset_and_keys_and_spares_the_rest() {
    for inside_member in [0, 50] {
        let root = folder();
        let all = filled(&root, Options::new().segment_size(20_000));
        let store = GzStore::open_read_only(&root).unwrap();
        let cut = store.locate("key030").unwrap().unwrap();
        let is_lost = |key: &&Vec<u8>| {
            store
                .locate(key)
                .unwrap()
                .is_some_and(|at| at.path == cut.path && at.bytes.start >= cut.bytes.start)
        };
        let lost = Vec::from_iter(all.keys().filter(is_lost).cloned());
        drop(store);
        edit(&cut.path, |bytes| bytes.truncate((cut.bytes.start + inside_member) as usize));

        let damage = GzStore::verify(&root).unwrap().damage;
        assert_eq!(
            Vec::from_iter(damage.iter().map(|found| (
                &found.path,
                found.bytes.start,
                &found.keys
            ))),
            [(&cut.path, cut.bytes.start, &lost)]
        );
        assert!(damage[0].to_string().contains("\n  key030"));
        let store = GzStore::open(&root).unwrap();
        let message = store.get("key030").unwrap_err().to_string();
        assert!(
            message.starts_with(&format!(
                "{} is damaged at byte {}",
                cut.path.display(),
                cut.bytes.start
            )),
            "{message}"
        );
        assert!(all.iter().all(|(key, value)| store.get(key).ok().flatten().as_ref()
            == Some(value).filter(|_| !lost.contains(key))));
        assert_eq!(store.scan().filter(Result::is_ok).count(), all.len() - lost.len());
        drop(store);

        let report = GzStore::repair(&root).unwrap();
        assert_eq!((&report.lost, report.reverted.len(), report.set_aside.len()), (&lost, 0, 1));
        assert_eq!(contents(&GzStore::open(&root).unwrap()).len(), all.len() - lost.len());
        assert_sound(&root);
    }
}

#[test]
fn a_forged_gzip_length_is_damage() {
    let root = folder();
    filled(&root, Options::new());
    let location = GzStore::open_read_only(&root).unwrap().locate("key000").unwrap().unwrap();
    edit(&location.path, |bytes| bytes[location.bytes.end as usize - 4..][..4].fill(0xff));
    assert!(matches!(GzStore::open(&root).unwrap().get("key000"), Err(Error::Corrupt { .. })));
}

#[test]
fn repair_makes_no_keys_of_a_segment_that_is_stored_as_a_value() {
    let (inner, root) = (folder(), folder());
    filled(&inner, Options::new());
    let store = Options::new().level(0).open(&root).unwrap();
    store.put("segment", fs::read(&segments(&inner)[0]).unwrap()).unwrap();
    store.put("after", "value").unwrap();
    let location = store.locate("segment").unwrap().unwrap();
    drop(store);
    edit(&location.path, |bytes| bytes[location.bytes.start as usize] ^= 1);
    assert_eq!(GzStore::repair(&root).unwrap().lost, [b"segment"]);
    assert_eq!(Vec::from_iter(contents(&GzStore::open(&root).unwrap()).into_keys()), [b"after"]);
}

#[test]
fn an_index_damaged_in_the_middle_is_rebuilt_by_the_get_that_meets_it() {
    let root = folder();
    let all = filled(&root, Options::new());
    edit(&paths(root.path().join("index"))[0], |bytes| bytes[1000] ^= 1);
    for store in [GzStore::open_read_only(&root).unwrap(), GzStore::open(&root).unwrap()] {
        assert_ne!(GzStore::verify(&root).unwrap().damage, []);
        assert!(all.iter().all(|(key, value)| store.get(key).unwrap().as_ref() == Some(value)));
    }
    assert_sound(&root);
}

#[test]
fn iterators_scans_and_snapshots_rebuild_a_damaged_index_too() {
    type Count = fn(&GzStore) -> usize;
    let readers: [Count; 4] = [
        |store| store.iter().map(Result::unwrap).count(),
        |store| store.iter().rev().map(Result::unwrap).count(),
        |store| store.scan().map(Result::unwrap).count(),
        |store| {
            let keys = (0..300).map(|number| format!("key{number:03}"));
            store.snapshot().get_many(keys).unwrap().into_iter().flatten().count()
        },
    ];
    for count in readers {
        let root = folder();
        filled(&root, Options::new());
        // A dead record, without which a scan needs no index.
        GzStore::open(&root).unwrap().put("key000", "new").unwrap();
        let runs = paths(root.path().join("index"));
        let longest = runs.iter().max_by_key(|path| path.metadata().unwrap().len()).unwrap();
        edit(longest, |bytes| bytes[1000] ^= 1);
        for open in [Options::open_read_only, Options::open] {
            assert_eq!(count(&open(&Options::new(), &root).unwrap()), 300);
        }
        assert_sound(&root);
    }
}

#[test]
fn without_maps_a_file_that_shrinks_under_a_reader_is_an_error() {
    let root = folder();
    filled(&root, Options::new());
    let store = Options::new().memory_maps(false).open_read_only(&root).unwrap();
    store.get("key299").unwrap().unwrap();
    edit(&segments(&root)[0], Vec::clear);
    assert!(matches!(store.get("key299"), Err(Error::Corrupt { .. })));
}

/// DEFLATE under another name, with a hook that runs before each block is compressed.
#[derive(Clone)]
pub struct Hooked(pub Arc<dyn Fn() -> io::Result<()> + Send + Sync>);

impl std::fmt::Debug for Hooked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Hooked")
    }
}

impl CompressionCodec for Hooked {
    fn name(&self) -> &str {
        "hooked"
    }

    fn default_extension(&self) -> &str {
        ".hooked"
    }

    fn create_output_stream<'a>(
        &self,
        output: Box<dyn Write + Send + 'a>,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>> {
        DeflateCodec::default().create_output_stream(output)
    }

    fn create_input_stream<'a>(
        &self,
        input: Box<dyn Read + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        DeflateCodec::default().create_input_stream(input)
    }

    fn create_compressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(self.clone()))
    }

    fn create_decompressor(&self, _: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        DeflateCodec::default().create_decompressor(None)
    }
}

impl Compressor for Hooked {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        self.0()?;
        DeflateCodec::default().create_compressor(None)?.compress(input, output)
    }
}

#[test]
fn an_error_or_panic_in_the_background_reaches_the_caller_and_loses_nothing() {
    let hooks = [
        Hooked(Arc::new(|| Err(io::Error::other("out of cheese")))),
        Hooked(Arc::new(|| panic!("out of cheese"))),
    ];
    for (hook, threads) in hooks.into_iter().flat_map(|hook| [(hook.clone(), 0), (hook, 2)]) {
        let root = folder();
        let store =
            Options::new().codec(hook).threads(threads).segment_size(10_000).open(&root).unwrap();
        let (stored, error) = (0..1000)
            .find_map(|number| {
                Some((number, store.put(number.to_string(), text(number, 1000)).err()?))
            })
            .unwrap();
        assert!(error.to_string().contains("out of cheese"), "{error}");
        assert_eq!(store.get("0").unwrap().unwrap(), text(0, 1000));
        assert!(store.close().is_err());
        let store = Options::new().codec(Hooked(Arc::new(|| Ok(())))).open(&root).unwrap();
        assert_eq!(contents(&store).len() as u64, stored);
    }
}

#[test]
fn a_get_does_not_wait_for_compression() {
    let (root, gate) = (folder(), Arc::new((Mutex::new(false), Condvar::new())));
    let (opener, (entered, has_entered)) = (gate.clone(), std::sync::mpsc::channel());
    let stuck = Hooked(Arc::new(move || {
        let _ = entered.send(());
        drop(gate.1.wait_while(gate.0.lock().unwrap(), |open| !*open));
        Ok(())
    }));
    let store = Options::new().codec(stuck).threads(0).open(&root).unwrap();
    store.put("key", "value").unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| store.flush().unwrap());
        has_entered.recv().unwrap();
        assert_eq!(store.get("key").unwrap().unwrap(), b"value");
        *opener.0.lock().unwrap() = true;
        opener.1.notify_all();
    });
}

#[test]
fn a_store_says_which_codec_it_needs() {
    let (root, codec) = (folder(), Hooked(Arc::new(|| Ok(()))));
    let all = filled(&root, Options::new().codec(codec.clone()));
    let message = GzStore::open_read_only(&root).unwrap_err().to_string();
    assert!(message.contains("\"hooked\""), "{message}");
    assert!(message.contains("register"), "{message}");
    let mut factory = CodecFactory::new();
    factory.register(codec);
    assert_eq!(factory.by_path("a.HOOKED").unwrap().unwrap().name(), "hooked");
    assert_eq!(contents(&Options::new().codec_factory(factory).open(&root).unwrap()), all);
}
