//! Stores that are copied, linked, moved and restored with the shell's tools.

use std::fs;

use gzstore::{Error, GzStore, Options};

use crate::support::*;

fn small_segments() -> Options {
    Options::new().segment_size(20_000).auto_compact(false)
}

/// Opens a store, lets `write` change it, closes it and returns its contents.
fn session(path: &TempDir, write: impl FnOnce(&GzStore)) -> Contents {
    let store = small_segments().open(path).unwrap();
    write(&store);
    let written = contents(&store);
    store.close().unwrap();
    written
}

#[track_caller]
fn assert_refused(path: &TempDir) {
    let before = files(path);
    for open in [Options::open_read_only, Options::open] {
        let error = open(&Options::new(), path).unwrap_err();
        assert!(matches!(error, Error::Corrupt { .. }), "{error}");
        assert!(error.to_string().contains("repair"), "{error}");
    }
    assert!(files(path) == before);
}

#[track_caller]
fn assert_kept(path: &TempDir, wanted: impl IntoIterator<Item = Vec<u8>>) {
    let present = Vec::from_iter(files(path).into_values());
    for bytes in wanted {
        assert!(present.iter().any(|file| file.starts_with(&bytes)), "a file was destroyed");
    }
}

#[test]
fn another_store_copied_over_a_compacted_one_opens_as_the_copy() {
    let (live, fresh) = (folder(), folder());
    session(&live, |store| {
        (1..=2).for_each(|seed| fill(store, "key", 20, seed));
        store.compact().unwrap();
    });
    let mut expected = session(&fresh, |store| fill(store, "key", 20, 3));
    cp("-a", &fresh, &live);
    let all_segments = files(live.path().join("segments"));

    assert!(stored(&live) == expected);
    session(&live, |store| store.put("new", "value").unwrap());
    expected.insert("new".into(), "value".into());
    assert!(stored(&live) == expected);
    assert_kept(&live, all_segments.into_values());
    assert_sound(&live);
}

#[test]
fn a_backup_copied_over_a_pruned_store_is_refused_until_repair_restores_it() {
    for by_cp in [false, true] {
        let (live, backup) = (folder(), folder());
        let expected = session(&live, |store| fill(store, "key", 100, 1));
        if by_cp {
            cp("-a", &live, &backup);
        } else {
            GzStore::open_read_only(&live).unwrap().backup(&backup).unwrap();
        }
        session(&live, |store| {
            store.retain(|_, _| false).unwrap();
            store.compact().unwrap();
        });
        cp("-a", &backup, &live);
        let all_segments = files(live.path().join("segments"));

        assert_refused(&live);
        assert_ne!(GzStore::repair(&live).unwrap().damage, []);
        assert!(stored(&live) == expected);
        assert_kept(&live, all_segments.into_values());
        assert_sound(&live);
    }
}

#[test]
fn a_backup_copied_over_a_store_that_has_rolled_leaves_no_gap_in_the_writes() {
    let (live, backup) = (folder(), folder());
    let monday = session(&live, |store| fill(store, "monday", 5, 1));
    GzStore::open_read_only(&live).unwrap().backup(&backup).unwrap();
    session(&live, |store| fill(store, "tuesday", 50, 2));
    session(&live, |store| fill(store, "wednesday", 50, 3));
    cp("-a", &backup, &live);

    assert_refused(&live);
    assert_ne!(GzStore::repair(&live).unwrap().set_aside.len(), 0);
    assert!(stored(&live) == monday);
}

#[test]
fn a_mirror_opens_as_the_later_state_and_is_not_live_only_until_it_is_swept() {
    let (live, mirror) = (folder(), folder());
    session(&live, |store| fill(store, "key", 100, 1));
    cp("-a", &live, &mirror);
    let later = session(&live, |store| {
        fill(store, "key", 50, 2);
        store.compact().unwrap();
    });
    cp("-a", &live, &mirror);
    let live_only = || GzStore::open_read_only(&mirror).unwrap().stats().unwrap().live_only;

    assert!(stored(&mirror) == later);
    assert!(!live_only());
    session(&mirror, |_| {});
    assert!(live_only());
    assert!(tool(&["zcat"], &segments(&mirror)) == tool(&["zcat"], &segments(&live)));
    assert!(!mirror.path().join("damaged").exists());
}

#[test]
fn a_segment_from_a_copy_that_went_its_own_way_gives_no_value() {
    let (ours, theirs) = (folder(), folder());
    session(&ours, |store| store.put("first", "value").unwrap());
    cp("-a", &ours, &theirs);
    session(&ours, |store| store.put("key", "ours..").unwrap());
    session(&theirs, |store| store.put("key", "theirs").unwrap());
    Options::new().level(1).open(&ours).unwrap().put("in a second segment", "").unwrap();
    cp("-a", theirs.path().join("segments"), ours.path().join("segments"));

    // The last segment is ours, so the two make no state that existed.
    let got = GzStore::open_read_only(&ours).and_then(|store| store.get("key"));
    assert!(matches!(got, Err(Error::Corrupt { .. })), "{got:?}");
}

#[test]
fn a_reader_follows_a_backup_that_is_moved_into_place() {
    let root = folder();
    let [live, backup, old] = ["live", "backup", "old"].map(|name| root.path().join(name));
    GzStore::open(&live).unwrap().put("key", "first").unwrap();
    GzStore::open_read_only(&live).unwrap().backup(&backup).unwrap();
    // The writers stay open, so both folders have a journal of the same name and length.
    let _writers = [(&backup, "in the backup"), (&live, "in the source")].map(|(path, value)| {
        let writer = Options::new().threads(0).open(path).unwrap();
        writer.put("key", value).unwrap();
        writer
    });
    let reader = GzStore::open_read_only(&live).unwrap();
    assert_eq!(reader.get("key").unwrap().unwrap(), b"in the source");

    fs::rename(&live, old).unwrap();
    fs::rename(backup, &live).unwrap();
    reader.refresh().unwrap();
    assert_eq!(reader.get("key").unwrap().unwrap(), b"in the backup");
}

#[test]
fn synced_writes_are_missed_when_any_journal_of_an_unclosed_store_is_deleted() {
    let (live, killed) = (folder(), folder());
    let store = Options::new().threads(0).open(&live).unwrap();
    store.put("key", "old").unwrap();
    store.flush().unwrap();
    store.put("key", "new").unwrap();
    store.sync().unwrap();
    cp("-a", &live, &killed);
    fs::remove_dir_all(killed.path().join("journal")).unwrap();

    assert_ne!(GzStore::verify(&killed).unwrap().damage, []);
    assert_refused(&killed);
}

#[test]
fn a_writer_stays_with_its_folder_when_that_is_renamed() {
    let root = folder();
    let (path, moved) = (root.path().join("store"), root.path().join("moved"));
    let first = GzStore::open(&path).unwrap();
    fill(&first, "first", 10, 1);
    fs::rename(&path, &moved).unwrap();
    let second = GzStore::open(&path).unwrap();
    fill(&second, "second", 1000, 2);
    let expected = [contents(&first), contents(&second)];
    second.close().unwrap();
    first.compact().unwrap();
    first.close().unwrap();

    assert!([stored(moved), stored(path)] == expected);
}

#[test]
fn removing_the_lock_file_lets_no_second_writer_in() {
    let root = folder();
    let _writer = GzStore::open(&root).unwrap();
    fs::remove_file(root.path().join("LOCK")).unwrap();
    assert!(matches!(GzStore::open(&root), Err(Error::Locked { .. })));
}

/// The lock file is all that release 0.1 knows of.
#[test]
fn the_lock_file_works_both_ways() {
    let root = folder();
    let writer = GzStore::open(&root).unwrap();
    let file = fs::File::open(root.path().join("LOCK")).unwrap();
    assert!(file.try_lock().is_err());
    drop(writer);
    file.try_lock().unwrap();
    assert!(matches!(GzStore::open(&root), Err(Error::Locked { .. })));
}

#[test]
fn stores_that_share_files_by_hard_links_live_their_own_lives() {
    for while_open in [false, true] {
        let (source, linked) = (folder(), folder());
        let mut store = Options::new().threads(0).open(&source).unwrap();
        fill(&store, "key", 10, 1);
        store.flush().unwrap();
        let before = contents(&store);
        cp("-al", &source, &linked);
        if !while_open {
            drop(store);
            GzStore::open(&linked).unwrap().delete("key0001").unwrap();
            assert!(stored(&source) == before);
            store = GzStore::open(&source).unwrap();
        }
        let untouched = files(&linked);
        store.delete("key0002").unwrap();
        store.close().unwrap();
        assert!(files(&linked) == untouched);
        let _both = [&source, &linked].map(|path| GzStore::open(path).unwrap());
    }
}

#[test]
fn a_backup_shares_no_file_with_its_store() {
    use std::os::unix::fs::MetadataExt;
    let (live, backup) = (folder(), folder());
    let expected = session(&live, |store| fill(store, "key", 200, 1));
    GzStore::open_read_only(&live).unwrap().backup(&backup).unwrap();
    for path in paths(&backup) {
        assert_eq!(path.metadata().unwrap().nlink(), 1, "{}", path.display());
    }
    assert!(stored(&backup) == expected);
}

#[test]
fn a_backup_never_mends_a_block_with_a_value_that_was_replaced_since() {
    let (root, backup) = (folder(), folder());
    let store = GzStore::open(&root).unwrap();
    store.put("other", "value").and_then(|()| store.flush()).unwrap();
    let committed = std::fs::metadata(&segments(&root)[0]).unwrap().len() as usize;
    let at_one_time = || gzstore::Attributes::new().time(std::time::UNIX_EPOCH);
    store.put_with("key", "v1", at_one_time()).and_then(|()| store.backup(&backup)).unwrap();
    store.put_with("key", "v2", at_one_time()).and_then(|()| store.close()).unwrap();
    edit(&segments(&root)[0], |bytes| bytes[committed + 38] ^= 1);
    let report = Options::new().repair_from(&root, &backup, &Default::default()).unwrap();
    assert_eq!(GzStore::open(&root).unwrap().get("key").unwrap(), None);
    assert_eq!(report.restored_bytes, 0);
}

/// A store, and a backup from more writers ago than it remembers.
fn with_an_old_backup() -> (TempDir, TempDir) {
    let (root, backup) = (folder(), folder());
    let store = GzStore::open(&root).unwrap();
    fill(&store, "early", 100, 0);
    store.flush().and_then(|()| store.backup(&backup)).and_then(|()| store.close()).unwrap();
    (0..130).for_each(|number| GzStore::open(&root).unwrap().put([number], "").unwrap());
    (root, backup)
}

#[test]
fn an_old_backup_mends_and_is_updated_but_never_with_damage() {
    let (root, backup) = with_an_old_backup();
    let (whole, sound) = (stored(&root), files(&backup));
    let update = || GzStore::open_read_only(&root)?.update_backup(&backup, &Default::default());
    let (segment, flip) = (segments(&root).remove(0), |bytes: &mut Vec<u8>| {
        let at = bytes.len() - 500;
        bytes[at] ^= 1;
    });
    edit(&segment, flip);
    assert!(matches!(update(), Err(Error::Corrupt { .. })) && files(&backup) == sound);
    edit(&segment, flip);

    edit(&segment, |bytes| bytes[5000] ^= 1);
    let report = Options::new().repair_from(&root, &backup, &Default::default()).unwrap();
    assert!(report.lost.is_empty() && stored(&root) == whole);
    update().unwrap();
    assert!(stored(&backup) == whole);
}

#[test]
fn a_segment_of_an_old_backup_does_not_roll_the_store_back() {
    let (root, backup) = with_an_old_backup();
    fs::copy(&segments(&backup)[0], &segments(&root)[0]).unwrap();
    let found = GzStore::open_read_only(&root).and_then(|store| store.get([7]));
    assert!(matches!(found, Err(Error::Corrupt { .. })), "{found:?}");
}

#[test]
fn the_seal_of_a_backup_of_format_1_hides_no_loss() {
    let (root, source) = (folder(), fixtures("backup-of-format-1"));
    cp("-r", source.join("store"), &root);
    // The block that follows the backup's last one has a newer value.
    let seal_at = fs::metadata(&segments(source.join("backup"))[0]).unwrap().len() as usize - 61;
    edit(&segments(&root)[0], |bytes| bytes[seal_at + 4] ^= 1);
    let report = Options::new().repair_from(&root, source.join("backup"), &Default::default());
    assert_eq!(report.unwrap().reverted, [b"a"]);
}

#[test]
fn blocks_that_a_killed_writer_left_in_a_backup_are_not_restored() {
    let (root, backup) = (folder(), folder());
    session(&root, |store| store.put("key", "first").unwrap());
    GzStore::open_read_only(&root).unwrap().backup(&backup).unwrap();
    let shared_len = fs::metadata(&segments(&root)[0]).unwrap().len() as usize;
    session(&backup, |store| store.put("key", "the backup's").unwrap());
    edit(&segments(&backup)[0], |bytes| bytes.truncate(bytes.len() - 20));
    session(&root, |store| store.put("other", noise(0, 1000)).unwrap());
    edit(&segments(&root)[0], |bytes| bytes.truncate(shared_len));
    Options::new().repair_from(&root, &backup, &Default::default()).unwrap();
    assert_eq!(GzStore::open(&root).unwrap().get("key").unwrap().unwrap(), b"first");
}
