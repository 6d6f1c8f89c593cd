//! Stores in object storage, through a client that counts its requests and can be made to fail.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use gzstore::{Error, GzStore, Object, ObjectStorage, Options, Progress, Wanted};

use crate::parts::{churn, read, records};
use crate::support::*;

const URL: &str = "s3://bucket/pages";

type Fault = fn(Vec<u8>) -> io::Result<Vec<u8>>;

#[derive(Default)]
struct State {
    /// Each with its version.
    objects: BTreeMap<String, (u64, Vec<u8>)>,
    /// The name and length of each read so far.
    reads: Vec<(String, u64)>,
    /// What becomes of the read with this number.
    fault: Option<(usize, Fault)>,
}

#[derive(Clone, Default)]
struct Bucket(Arc<Mutex<State>>);

impl Bucket {
    fn of(folder: impl AsRef<Path>) -> Self {
        let bucket = Self::default();
        bucket.upload(folder.as_ref());
        bucket
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    fn upload(&self, folder: &Path) {
        for (path, bytes) in files(folder) {
            let name = path.strip_prefix(folder).unwrap().to_str().unwrap().replace('\\', "/");
            let mut state = self.state();
            let object = state.objects.entry(format!("{URL}/{name}")).or_default();
            *object = (object.0 + 1, bytes);
        }
    }

    fn options(&self) -> Options {
        Options::new().cache_size(0).object_storage(self.clone())
    }

    fn open(&self) -> gzstore::Result<GzStore> {
        self.options().open_read_only(URL)
    }

    fn reads_of<T>(&self, work: impl FnOnce() -> T) -> Vec<(String, u64)> {
        self.state().reads.clear();
        work();
        self.state().reads.clone()
    }
}

impl ObjectStorage for Bucket {
    fn list(&self, prefix: &str) -> io::Result<Vec<Object>> {
        let state = self.state();
        let found = state.objects.iter().filter(|(name, _)| name.starts_with(prefix));
        Ok(found.map(|(name, it)| Object::new(name, it.1.len() as u64, it.0.to_string())).collect())
    }

    fn read(&self, object: &Object, range: Range<u64>) -> io::Result<Vec<u8>> {
        let mut state = self.state();
        state.reads.push((object.name.clone(), range.end - range.start));
        let (version, bytes) = state.objects.get(&object.name).ok_or(ErrorKind::NotFound)?;
        if version.to_string() != object.version {
            return Err(io::Error::other("it has changed"));
        }
        let reply = bytes[range.start as usize..range.end as usize].to_vec();
        match state.fault {
            Some((number, fault)) if number + 1 == state.reads.len() => fault(reply),
            _ => Ok(reply),
        }
    }
}

/// A closed store with dead values and touches, in several segments.
fn churned() -> TempDir {
    let folder = folder();
    for seed in 0..3 {
        let store = Options::new().segment_size(400_000).auto_compact(false).open(&folder).unwrap();
        churn(&store, seed);
    }
    folder
}

#[test]
fn a_bucket_gives_what_the_disk_does_and_takes_no_writes() {
    let folder = churned();
    let expected = records(GzStore::open_read_only(&folder).unwrap().iter()).unwrap();
    let bucket = Bucket::of(&folder);
    let store = bucket.open().unwrap();
    assert!(records(store.scan()).unwrap() == expected);
    assert!(records(store.scan().split_into(5).into_iter().flatten()).unwrap() == expected);
    assert!(records(store.scan().split().into_iter().flatten()).unwrap() == expected);
    assert!(records(store.iter().rev()).unwrap() == expected);
    for wanted in [Wanted::Keys, Wanted::Values] {
        let parts = store.snapshot().parts("", wanted, 100_000).unwrap();
        assert!(read(&bucket.options().threads(0), URL.as_ref(), &parts).unwrap() == expected);
    }
    assert_eq!(store.len().unwrap(), expected.len() as u64);
    assert_eq!(bucket.options().verify(format!("{URL}/"), &Progress::new()).unwrap().damage, []);

    let copy_folder = crate::support::folder();
    let copy = GzStore::open(&copy_folder).unwrap();
    copy.merge(&store.snapshot(), &Progress::new()).unwrap();
    assert!(records(copy.iter()).unwrap() == expected);

    let refusal = bucket.options().open(URL).unwrap_err().to_string();
    assert!(refusal.contains(URL) && refusal.contains("can only be read"), "{refusal}");
    assert!(matches!(bucket.options().open_read_only("s3://b/x"), Err(Error::NotAStore { .. })));
}

#[test]
fn a_store_of_format_1_is_read_from_a_bucket() {
    let path = fixtures("format-1/parts");
    let expected = records(GzStore::open_read_only(&path).unwrap().iter()).unwrap();
    assert!(records(Bucket::of(&path).open().unwrap().scan()).unwrap() == expected);
}

#[test]
fn a_get_takes_two_requests_and_a_scan_takes_large_ones() {
    let folder = folder();
    for (count, seed) in [(60_000, 1), (6_000, 2), (600, 3)] {
        fill(&Options::new().auto_compact(false).open(&folder).unwrap(), "key", count, seed);
    }
    assert!(paths(folder.path().join("index")).len() > 1);
    let (bucket, local) = (Bucket::of(&folder), GzStore::open_read_only(&folder).unwrap());
    let total = |reads: &[(String, u64)]| reads.iter().map(|(_, len)| len).sum::<u64>();
    let opening = bucket.reads_of(|| bucket.open().unwrap());
    assert!(opening.len() < 8 && total(&opening) < 400_000, "{opening:?}");

    let store = bucket.open().unwrap();
    let check = |number: u32| {
        let key = format!("key{number:04}");
        assert_eq!(store.get(&key).unwrap(), local.get(&key).unwrap());
    };
    (0..60_000).step_by(500).for_each(check);
    let gets = (7..61_000).step_by(61).map(|number| bucket.reads_of(|| check(number)));
    let most = gets.map(|reads| (reads.len(), total(&reads))).max().unwrap();
    assert!(most.0 == 2 && most.1 < 70_000, "{most:?}");

    let store = bucket.open().unwrap();
    let scan = bucket.reads_of(|| assert_eq!(store.scan().map(Result::unwrap).count(), 60_000));
    assert!(scan.len() < 25 && scan.iter().filter(|(_, len)| *len == 8 << 20).count() >= 3);
    assert!(total(&scan) < local.stats().unwrap().stored_bytes * 21 / 20);

    let keys = bucket.reads_of(|| {
        for bytes in store.snapshot().parts("", Wanted::Keys, 200_000).unwrap() {
            bucket.options().open_part(URL, &bytes).unwrap().for_each(|it| drop(it.unwrap()));
        }
    });
    assert!(keys.iter().all(|(name, _)| name.ends_with(".idx")));
}

#[test]
fn any_failed_or_short_reply_is_an_error() {
    let bucket = Bucket::of(churned());
    let work = || {
        let store = bucket.options().threads(0).open_read_only(URL)?;
        store.get("b/long0")?;
        records(store.scan())
    };
    let faults: [Fault; 4] = [
        |reply| Ok(reply[1..].to_vec()),
        |_| Ok(Vec::new()),
        |_| Err(ErrorKind::NotFound.into()),
        |_| Err(ErrorKind::Interrupted.into()),
    ];
    let expected = work().unwrap();
    let (count, mut errors) = (bucket.reads_of(work).len(), 0);
    for (number, fault) in (0..count).flat_map(|number| faults.map(|fault| (number, fault))) {
        bucket.state().fault = Some((number, fault));
        bucket.reads_of(|| match work() {
            Err(Error::Io { path, .. }) if path.starts_with(URL) => errors += 1,
            other => assert!(other.unwrap() == expected, "{number}"),
        });
    }
    // A few reads are only guesses at what lies ahead.
    assert!(errors > 3 * count, "{errors} of {count}");
}

#[test]
fn an_upload_that_is_not_whole_does_not_open() {
    let folder = churned();
    let bucket = Bucket::of(&folder);
    let whole = bucket.state().objects.clone();
    for name in whole.keys().filter(|name| !name.ends_with("LOCK")) {
        let (_, mut bytes) = bucket.state().objects.remove(name).unwrap();
        let refusal = bucket.open().unwrap_err();
        assert!(matches!(refusal, Error::Incomplete { path, .. } if path == Path::new(name)));
        bytes.pop();
        bucket.state().objects.insert(name.clone(), (1, bytes));
        assert!(bucket.open().is_err(), "{name}");
        bucket.state().objects = whole.clone();
    }

    // The last part lies wholly beyond the cut.
    let parts = bucket.open().unwrap().snapshot().parts("", Wanted::Values, 0).unwrap();
    let mut state = bucket.state();
    state.objects.iter_mut().filter(|it| it.0.ends_with(".gz")).for_each(|it| it.1.1.truncate(300));
    drop(state);
    assert!(bucket.options().open_part(URL, parts.last().unwrap()).is_err());
    bucket.state().objects = whole.clone();

    let (early, store) = (bucket.open().unwrap(), GzStore::open(&folder).unwrap());
    churn(&store, 9);
    assert!(matches!(Bucket::of(&folder).open(), Err(Error::Incomplete { .. })));
    store.flush().unwrap();
    bucket.upload(folder.path());
    assert!(matches!(records(early.scan()), Err(Error::Io { .. })));

    // What earlier uploads have left does no harm, but their manifest does.
    store.compact().unwrap();
    let expected = records(store.iter()).unwrap();
    store.close().unwrap();
    bucket.upload(folder.path());
    assert!(records(bucket.open().unwrap().scan()).unwrap() == expected);
    bucket.state().objects.extend(whole);
    assert!(matches!(bucket.open(), Err(Error::Incomplete { .. })));
}
