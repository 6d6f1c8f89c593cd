//! Forks, limits, owners, modes and small file systems. The tests that need root are run by
//! `cargo test --test scenarios as_root -- --ignored`.

use std::fs::{self, File, Permissions};
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use gzstore::{Batch, Error, GzStore, Options};

use crate::processes::{role, run_limited};
use crate::support::*;

#[test]
#[allow(unsafe_code)]
fn every_write_fails_at_once_in_a_forked_child() {
    let Some(path) = role("forking") else {
        return run_limited("forking", folder().path(), "-c 0");
    };
    let store = GzStore::open(&path).unwrap();
    store.put("parent", "before").unwrap();
    // SAFETY: the child uses only the store, and leaves by `_exit`.
    let child = unsafe { libc::fork() };
    if child == 0 {
        // SAFETY: plain system calls. The alarm turns a hang into a failure.
        unsafe { libc::alarm(20) };
        let outcomes = [
            store.put("child", "value"),
            store.put_from("child", &b"value"[..]).map(drop),
            store.delete("parent"),
            store.write(Batch::new()),
            store.retain(|_, _| false).map(drop),
            store.sync(),
            store.flush(),
            store.compact(),
        ];
        let accepted = outcomes.iter().filter(|outcome| outcome.is_ok()).count();
        drop(store);
        // SAFETY: as above.
        unsafe { libc::_exit(accepted as i32) };
    }
    let mut status = 0;
    // SAFETY: `status` outlives the call.
    unsafe { libc::waitpid(child, &mut status, 0) };
    assert_eq!(status, 0);
    assert!(matches!(GzStore::open(&path), Err(Error::Locked { .. })));
    store.put("parent", "after").unwrap();
    store.close().unwrap();
    assert_eq!(stored(&path), [("parent".into(), "after".into())].into());
}

#[test]
fn a_moment_without_file_descriptors_passes() {
    let Some(path) = role("without descriptors") else {
        return run_limited("without descriptors", folder().path(), "-n 100");
    };
    for (threads, spare) in [(0, 0), (0, 1), (0, 2), (2, 0), (2, 1), (2, 2)] {
        let store = Options::new().threads(threads).open(&path).unwrap();
        fill(&store, "key", 10, spare);
        let mut hoard = Vec::from_iter(std::iter::from_fn(|| File::open("/dev/null").ok()));
        hoard.truncate(hoard.len() - spare as usize);
        let starved = [store.sync(), store.flush(), store.compact()];
        assert!(spare > 0 || starved.iter().any(Result::is_err));
        drop(hoard);

        store.put("after", "value").unwrap();
        store.compact().unwrap();
        let expected = contents(&store);
        store.close().unwrap();
        assert!(stored(&path) == expected);
        assert_sound(&path);
    }
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().mode() & 0o7777
}

#[test]
fn new_files_and_backups_are_as_private_as_the_store() {
    let (root, outside) = (folder(), folder());
    let private_folder = Permissions::from_mode(0o700);
    GzStore::open(&root).unwrap().put("key", "old").unwrap();
    fs::set_permissions(&root, private_folder).unwrap();
    for path in paths(&root) {
        fs::set_permissions(path, Permissions::from_mode(0o600)).unwrap();
    }
    let (store, backup) = (GzStore::open(&root).unwrap(), outside.path().join("backup"));
    store.put("key", "new").unwrap();
    store.compact().unwrap();
    store.put("in a journal", "value").unwrap();
    store.backup(&backup).unwrap();

    assert_eq!(mode(&backup), 0o700);
    for path in paths(&root).into_iter().chain(paths(&backup)) {
        assert_eq!(mode(&path), 0o600, "{}", path.display());
    }
}

#[test]
fn a_snapshot_that_is_never_dropped_leaves_no_deleted_byte_behind() {
    let root = folder();
    let store = Options::new().level(0).open(&root).unwrap();
    store.put("#secret key", "#secret value").unwrap();
    store.flush().unwrap();
    let snapshot = store.snapshot();
    store.delete("#secret key").unwrap();
    store.compact().unwrap();

    assert!(!any_file_has(&root, b"#secret"));
    assert_eq!(snapshot.get("#secret key").unwrap().unwrap(), b"#secret value");
}

#[test]
fn segments_may_lie_on_another_file_system() {
    let (root, elsewhere) = (folder(), tempfile::tempdir_in("/dev/shm").unwrap());
    assert_ne!(root.path().metadata().unwrap().dev(), elsewhere.path().metadata().unwrap().dev());
    std::os::unix::fs::symlink(&elsewhere, root.path().join("segments")).unwrap();
    let store = GzStore::open(&root).unwrap();
    (1..=2).for_each(|seed| fill(&store, "key", 50, seed));
    store.compact().unwrap();
    fill(&store, "more", 50, 3);
    let location = store.locate("more0049").unwrap().unwrap();
    store.close().unwrap();
    assert_eq!(stored(&root).len(), 100);

    edit(&location.path, |bytes| bytes[location.bytes.end as usize - 20] ^= 1);
    assert_eq!(GzStore::repair(&root).unwrap().set_aside.len(), 1);
    assert_sound(&root);
}

#[test]
#[ignore = "needs root"]
fn as_root_a_writer_leaves_every_file_to_the_stores_owner() {
    const USER: u32 = 54_321;
    let root = folder();
    GzStore::open(&root).unwrap().put("key", "old").unwrap();
    tool(&["chown", "-R", &format!("{USER}:{USER}")], &[root.path().into()]);
    fs::remove_file(root.path().join("LOCK")).unwrap();
    let store = GzStore::open(&root).unwrap();
    store.put("key", "new").unwrap();
    store.compact().unwrap();
    store.close().unwrap();
    edit(&segments(&root)[0], |bytes| bytes[30] ^= 1);
    GzStore::repair(&root).unwrap();

    for entry in walkdir::WalkDir::new(&root).into_iter().map(Result::unwrap) {
        let owner = entry.path().metadata().map(|file| (file.uid(), file.gid())).unwrap();
        assert_eq!(owner, (USER, USER), "{}", entry.path().display());
    }
}

/// A file system in memory, of a set size.
struct Tmpfs(PathBuf);

impl Tmpfs {
    fn mount(path: &Path, size: &str) -> Self {
        tool(&["mount", "-t", "tmpfs", "-o", &format!("size={size}"), "tmpfs"], &[path.into()]);
        Self(path.into())
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        tool(&["umount", "--lazy"], std::slice::from_ref(&self.0));
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_on_a_mounted_disk_that_puts_have_filled_all_can_be_pruned_and_compacted() {
    // The size of the disk, the length of a value, and the share of the keys that is kept.
    for (size, len, keep_one_in) in
        [("256m", 20_000, None), ("256m", 20_000, Some(2)), ("24m", 20, None)]
    {
        let root = folder();
        let _mounted = Tmpfs::mount(root.path(), size);
        let key = |number: u64| [&number.to_le_bytes()[..], &noise(number, 12)].concat();
        let store = GzStore::open(&root).unwrap();
        let put = |number| Some((number, store.put(key(number), noise(number, len)).err()?));
        let (count, error) = (0..).find_map(put).unwrap();
        let is_full =
            matches!(&error, Error::Io { cause, .. } if cause.kind() == ErrorKind::StorageFull);
        assert!(is_full, "{error}");
        store.close().unwrap();

        let store = GzStore::open(&root).unwrap();
        let deleted = store.retain(|key, _| keep_one_in.is_some_and(|step| key[0] % step == 0));
        assert!(deleted.unwrap() >= count / 2);
        store.compact().unwrap();
        (0..count / 4)
            .for_each(|number| store.put(key(count + number), noise(number, len)).unwrap());
        store.close().unwrap();
        assert_sound(&root);
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_on_a_mounted_disk_long_values_leave_room_and_stop_no_compaction() {
    for touched_len in [0, 150 << 20] {
        let root = folder();
        let _mounted = Tmpfs::mount(root.path(), "512m");
        let store = Options::new().auto_compact(false).open(&root).unwrap();
        // With its touch the long one has to be copied, for which there will be no room.
        store.put("touched", noise(0, touched_len)).unwrap();
        store.touch("touched").unwrap();
        store.put("first", "").unwrap();
        for (prefix, len) in [("long", 17 << 20), ("short", 20_000)] {
            let value = noise(0, len);
            (0..).find(|number| store.put(format!("{prefix}{number}"), &value).is_err());
        }
        assert!(store.delete_prefix("long").unwrap() > 5);
        assert_eq!(store.compact().is_ok(), touched_len == 0);
        store.put("more", noise(1, 60 << 20)).unwrap();
        store.close().unwrap();
    }
}

#[test]
#[allow(unsafe_code)]
fn a_reader_that_has_used_other_threads_can_be_forked() {
    let Some(path) = role("forking_reader") else {
        return run_limited("forking_reader", folder().path(), "-c 0");
    };
    crate::support::fill(&GzStore::open(&path).unwrap(), "key", 2000, 0);
    let reader = gzstore::Options::new().threads(4).open_read_only(&path).unwrap();
    for _ in 0..20 {
        assert_eq!(reader.scan().take(1000).count(), 1000);
        // SAFETY: the child uses only the store, and leaves by `_exit`. The alarm ends a hang.
        unsafe {
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                libc::alarm(20);
                let count = reader.scan().flatten().count();
                drop(reader);
                libc::_exit((count != 2000).into());
            }
            libc::waitpid(child, &mut status, 0);
            assert_eq!(status, 0);
        }
    }
}

#[test]
#[ignore = "needs root"]
fn as_root_on_a_mounted_disk_that_is_short_no_segment_is_rewritten_while_retain_pins_it() {
    let root = folder();
    let _mounted = Tmpfs::mount(root.path(), "8m");
    let store = Options::new().threads(0).segment_size(200_000).open(&root).unwrap();
    (0..20_000).for_each(|number| store.put(format!("{number:05}"), noise(number, 200)).unwrap());
    store.flush().unwrap();
    let first = segments(&root).remove(0);
    let keep = |key: &[u8], _: &_| {
        let is_last = key == b"19999";
        assert!(!is_last || store.flush().is_ok() && first.exists());
        is_last
    };
    assert_eq!(store.retain(keep).unwrap(), 19_999);
    assert!(!first.exists());
}
