//! The time of each call beyond put and get, on stores of three sizes.
//!
//! `cargo bench --bench calls [KEYS...]`

#[allow(dead_code)]
#[path = "support/figures.rs"]
mod figures;

use figures::seconds;
use gzstore::{Attributes, Batch, GzStore, Options, Progress, Wanted};

const CALLS: u64 = 2000;

fn key(number: u64) -> String {
    let host = fastrand::Rng::with_seed(number).u32(..100_000);
    format!("https://www.site{host}.example/page/{number}.html")
}

fn value(number: u64) -> String {
    let mut random = fastrand::Rng::with_seed(number);
    String::from_iter((0..30).map(|field| format!("\"field{field}\":{},", random.u32(..5000))))
}

/// Microseconds for each call, or for each record where the name says so.
fn measure(count: u64) -> Vec<(&'static str, f64)> {
    let [root, joined, copy] =
        [(); 3].map(|()| tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap());
    let records = Vec::from_iter((0..count).map(|number| (key(number), value(number))));
    let (mut rows, progress) = (Vec::new(), Progress::new());
    let mut row = |name, units: u64, work: &mut dyn FnMut()| {
        rows.push((name, seconds(work) * 1e6 / units as f64))
    };
    row("load, a record", count, &mut || {
        let store = GzStore::open(&root).unwrap();
        records.iter().for_each(|(key, value)| store.put(key, value).unwrap());
        store.close().unwrap();
    });
    let store = GzStore::open(&root).unwrap();
    row("`merge`, a record", count, &mut || {
        let joined = GzStore::open(&joined).unwrap();
        assert_eq!(joined.merge(&store.snapshot(), &progress).unwrap().stored, count);
        joined.close().unwrap();
    });
    row("`backup`, a record", count, &mut || store.backup(&copy).unwrap());
    row("`verify`, a record", count, &mut || {
        assert_eq!(GzStore::verify(&root).unwrap().damage, [])
    });
    row("`scan`, a record", count, &mut || assert_eq!(store.scan().count() as u64, count));
    row("`iter` with stats, a record", count, &mut || {
        store.iter().for_each(|entry| _ = entry.unwrap().stat().unwrap())
    });
    row("`sequence`, a record", count, &mut || {
        assert_eq!(store.snapshot().sequence("", &progress).unwrap().len(), count)
    });
    row("`parts` with a prefix, and reading them, a record", count, &mut || {
        let parts = store.snapshot().parts("https", Wanted::Values, 4 << 20).unwrap();
        let read = |bytes: &Vec<u8>| Options::new().open_part(&root, bytes).unwrap().count() as u64;
        assert_eq!(parts.iter().map(read).sum::<u64>(), count);
    });
    let sorted = GzStore::open(&joined).unwrap();
    row("`recompress`, a record", count, &mut || sorted.recompress().unwrap());
    row("`retain` of half, and `compact`, a record", count, &mut || {
        sorted.retain(|_, stat| stat.len % 2 == 0).and_then(|_| sorted.compact()).unwrap()
    });
    let mut random = fastrand::Rng::with_seed(1);
    let mut each = |name, call: &dyn Fn(&str)| {
        let keys = Vec::from_iter((0..CALLS).map(|_| key(random.u64(..count))));
        keys.iter().for_each(|key| _ = store.stat(key).unwrap());
        row(name, CALLS, &mut || keys.iter().for_each(|key| call(key)));
        store.flush().unwrap();
    };
    each("`len`", &|_| assert_eq!(store.len().unwrap(), count));
    each("`get`", &|key| _ = store.get(key).unwrap());
    each("`entry`, with value and stat", &|key| {
        let entry = store.entry(key).unwrap().unwrap();
        (entry.stat().unwrap(), entry.value().unwrap()).0.metadata.clear();
    });
    each("`stat`", &|key| _ = store.stat(key).unwrap());
    each("`get_gzip`", &|key| _ = store.get_gzip(key).unwrap());
    each("`locate`", &|key| _ = store.locate(key).unwrap());
    each("`snapshot`", &|_| _ = store.snapshot());
    each("`put_if_absent`, present", &|key| assert!(!store.put_if_absent(key, "").unwrap()));
    each("`put_if_absent`, absent", &|key| {
        _ = store.put_if_absent(format!("seen/{key}"), "").unwrap()
    });
    each("`touch`", &|key| assert!(store.touch(key).unwrap()));
    each("`touch_with` metadata", &|key| {
        assert!(store.touch_with(key, Attributes::new().metadata("304")).unwrap())
    });
    each("`update`", &|key| _ = store.update(key, |old| old.map(<[u8]>::to_vec)).unwrap());
    each("a batch with a condition", &|key| {
        let mut batch = Batch::new();
        batch.expect_absent("stop");
        batch.put(format!("todo/{key}"), "");
        store.write(batch).unwrap();
    });
    each("`pop_first`", &|_| _ = store.pop_first("todo/").unwrap());
    each("`take`", &|key| _ = store.take(key).unwrap());
    row("`update_backup` after all those", 1, &mut || {
        store.update_backup(&copy, &progress).unwrap()
    });
    row("`split_into(64)`, and a first record of each", 1, &mut || {
        store.scan().split_into(64).into_iter().for_each(|mut part| _ = part.next());
    });
    let left = store.len().unwrap();
    row("`delete_prefix`, a record", left, &mut || {
        assert_eq!(store.delete_prefix("").unwrap(), left)
    });
    rows
}

fn main() {
    let mut sizes = Vec::from_iter(std::env::args().filter_map(|word| word.parse().ok()));
    if sizes.is_empty() {
        sizes = vec![2_000, 200_000, 2_000_000];
    }
    let columns = Vec::from_iter(sizes.iter().map(|&count| measure(count)));
    let heads = String::from_iter(sizes.iter().map(|count| format!(" {count} keys |")));
    println!("| µs |{heads}\n|---|{}", "--:|".repeat(sizes.len()));
    for (at, (name, _)) in columns[0].iter().enumerate() {
        let cells = columns.iter().map(|column| format!(" {:.2} |", column[at].1));
        println!("| {name} |{}", String::from_iter(cells));
    }
}
