//! The first and last key of a prefix, as a crawl's frontier asks for them.

use std::collections::BTreeSet;

use gzstore::{Entry, GzStore, Iter, Options};

use crate::support::folder;

fn key_of(entry: Option<gzstore::Result<Entry>>) -> Option<String> {
    entry.map(|entry| String::from_utf8(entry.unwrap().key().into()).unwrap())
}

fn keys(iter: Iter) -> BTreeSet<String> {
    iter.filter_map(|entry| key_of(Some(entry))).collect()
}

#[test]
fn keys_put_among_deleted_ones_are_found_from_both_ends() {
    for seed in 0..6 {
        let (folder, mut random) = (folder(), fastrand::Rng::with_seed(seed));
        let store = Options::new().segment_size(40_000).open(&folder).unwrap();
        let reader = GzStore::open_read_only(&folder).unwrap();
        let (mut model, mut snapshots) = (BTreeSet::new(), Vec::new());
        for turn in 0..4000 {
            let prefix = ["a/", "b/", ""][random.usize(..3)];
            // Most keys go to the far end, and some among those that have been taken.
            let rank = if random.u8(..20) == 0 { random.u32(..=turn) } else { turn };
            let rank = if seed % 2 == 0 { rank } else { 9999 - rank };
            let key = format!("{}/{rank:04}", ["a", "b"][random.usize(..2)]);
            store.put(&key, "").unwrap();
            model.insert(key);
            let (mut ours, mut expected) =
                (store.prefix(prefix), model.iter().filter(|key| key.starts_with(prefix)).cloned());
            let (taken, expected) = match seed % 2 {
                0 => (key_of(ours.next()), expected.next()),
                _ => (key_of(ours.next_back()), expected.next_back()),
            };
            assert_eq!(taken, expected, "seed {seed}, turn {turn}");
            if let Some(key) = taken {
                store.delete(&key).unwrap();
                model.remove(&key);
            }
            match random.u32(..300) {
                0 => store.flush().unwrap(),
                1..4 => snapshots.push((store.snapshot(), model.clone())),
                4..20 => {
                    reader.refresh().unwrap();
                    assert_eq!(keys(reader.prefix("a")), keys(store.range(.."b")));
                }
                // What an old snapshot finds to be empty may have been filled since.
                20..40 => {
                    if let Some((snapshot, then)) = snapshots.last() {
                        assert_eq!(keys(snapshot.prefix("")), *then);
                    }
                }
                _ => {}
            }
        }
        assert_eq!(keys(store.iter()), model);
    }
}

#[test]
fn a_long_value_put_among_deleted_keys_is_found() {
    let folder = folder();
    let store = GzStore::open(&folder).unwrap();
    (10..99).for_each(|number| store.delete(format!("q{number}")).unwrap());
    assert_eq!(key_of(store.prefix("q").next()), None);
    store.put("q20", vec![0; 16 << 20]).unwrap();
    store.put("other", "").unwrap();
    assert_eq!(key_of(store.prefix("q").next()).unwrap(), "q20");
}
