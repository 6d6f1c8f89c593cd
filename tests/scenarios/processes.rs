//! Real processes: writers that are killed at random moments, and readers beside them.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::time::{Duration, Instant};

use gzstore::{Batch, GzStore, Options, Snapshot};

use crate::support::*;

/// The store's path, if this process was started to play `name`.
pub fn role(name: &str) -> Option<PathBuf> {
    std::env::var("GZSTORE_TEST_ROLE")
        .is_ok_and(|role| role == name)
        .then(|| std::env::var_os("GZSTORE_TEST_STORE").unwrap().into())
}

/// Runs the calling test again in another process, under the shell's `limits` if there are any.
pub fn start(name: &str, store: &Path, limits: Option<&str>) -> Child {
    let mut command =
        Command::new(limits.map_or(std::env::current_exe().unwrap(), |_| "sh".into()));
    if let Some(limits) = limits {
        command
            .arg("-c")
            .arg(format!("ulimit {limits} && exec \"$0\" \"$@\""))
            .arg(std::env::current_exe().unwrap());
    }
    command.args([std::thread::current().name().unwrap(), "--exact", "--nocapture"]);
    command
        .env("GZSTORE_TEST_ROLE", name)
        .env("GZSTORE_TEST_STORE", store)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

fn finish(child: Child) -> String {
    let output = child.wait_with_output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    assert!(text.contains("1 passed"), "{text}");
    text
}

#[cfg(target_os = "linux")]
pub fn run_limited(name: &str, store: &Path, limits: &str) {
    finish(start(name, store, Some(limits)));
}

const LANES: usize = 2;
const KEYS: u64 = 101;

/// Each lane is a thread that makes the writes 1, 2, 3 and so on, to its own keys in turn.
fn key(lane: usize, write: u64) -> String {
    format!("{lane}/{}", write % KEYS)
}

/// `None` for a delete. Now and then a value is long enough to be streamed.
fn value(write: u64) -> Option<Vec<u8>> {
    let len =
        if write.is_multiple_of(20_011) { 17 << 20 } else { [30, 700, 12_000][write as usize % 3] };
    (!write.is_multiple_of(7))
        .then(|| write.to_le_bytes().repeat(len / 8).into_iter().chain(noise(write, 200)).collect())
}

fn write_in(value: &[u8]) -> u64 {
    u64::from_le_bytes(*value.first_chunk().unwrap())
}

/// The last write of a lane, provided that the lane's keys are exactly as that write left them.
fn position(view: &Snapshot, lane: usize) -> gzstore::Result<u64> {
    let found = view.get_many((0..KEYS).map(|write| key(lane, write)))?;
    let newest = found.iter().flatten().map(|value| write_in(value)).max().unwrap_or(0);
    let fits = |last: &u64| {
        let expected = |slot: u64| last.checked_sub((last + KEYS - slot) % KEYS).and_then(value);
        (0..KEYS).all(|slot| found[slot as usize] == expected(slot))
    };
    // A write that ends in 3 is the first half of a batch.
    let mut candidates = [newest + 1, newest].into_iter().filter(|last| last % 10 != 3);
    Ok(candidates.find(fits).expect("the store is not a prefix of whole writes"))
}

fn write_until_killed(path: &Path) {
    let store = &Options::new()
        .segment_size(400_000)
        .threads(std::process::id() as usize % 3)
        .open(path)
        .unwrap();
    let write_lane = |lane: usize| {
        for write in
            (position(&store.snapshot(), lane).unwrap() + 1..).filter(|write| write % 10 != 3)
        {
            let mut batch = Batch::new();
            for member in write - u64::from(write % 10 == 4)..=write {
                match value(member) {
                    Some(value) if write % 10 != 4 => store.put(key(lane, member), value).unwrap(),
                    Some(value) => batch.put(key(lane, member), value),
                    None => batch.delete(key(lane, member)),
                }
            }
            store.write(batch).unwrap();
            println!("acknowledged {lane} {write}");
        }
    };
    std::thread::scope(|scope| {
        (0..LANES).for_each(|lane| drop(scope.spawn(move || write_lane(lane))));
        loop {
            std::thread::sleep(Duration::from_millis(fastrand::u64(..200)));
            store.compact().unwrap();
        }
    })
}

fn read_until_told(path: &Path) {
    let store = Options::new()
        .memory_maps(std::process::id().is_multiple_of(2))
        .open_read_only(path)
        .unwrap();
    let (mut seen, mut checks) = ([0; LANES], 0);
    while !path.with_extension("stop").exists() && path.exists() {
        store.refresh().unwrap();
        for (lane, seen) in seen.iter_mut().enumerate() {
            let last = position(&store.snapshot(), lane).unwrap();
            assert!(std::mem::replace(seen, last) <= last, "a reader went back in time");
            if let Some(found) = store.get(key(lane, checks)).unwrap() {
                assert!(
                    Some(&found) == value(write_in(&found)).as_ref()
                        && write_in(&found) + KEYS > *seen
                );
            }
        }
        checks += 1;
        std::thread::sleep(Duration::from_millis(5));
    }
    assert!(seen.iter().all(|&last| last > KEYS));
    println!("checks {checks}");
}

/// Opens a reader, which must see all that had been acknowledged before.
fn assert_has_acknowledged(path: &Path, acknowledged: &[AtomicU64; LANES]) {
    let floors = acknowledged.each_ref().map(|last| last.load(SeqCst));
    let view = GzStore::open_read_only(path).unwrap().snapshot();
    for (lane, floor) in floors.into_iter().enumerate() {
        assert!(position(&view, lane).unwrap() >= floor, "an acknowledged write is lost");
    }
}

/// `GZSTORE_SOAK_SECONDS=600` makes this the soak.
#[test]
fn no_acknowledged_write_is_lost_while_writers_are_killed_beside_readers() {
    if let Some(path) = role("writer") {
        return write_until_killed(&path);
    }
    if let Some(path) = role("reader") {
        return read_until_told(&path);
    }
    let seconds =
        std::env::var("GZSTORE_SOAK_SECONDS").map_or(8, |seconds| seconds.parse().unwrap());
    let (root, started) = (folder(), Instant::now());
    let (path, acknowledged) = (&root.path().join("store"), &[const { AtomicU64::new(0) }; LANES]);
    GzStore::open(path).unwrap().close().unwrap();
    let (readers, mut kills) = ([(); 2].map(|()| start("reader", path, None)), 0);
    while started.elapsed().as_secs() < seconds
        || acknowledged.iter().any(|last| last.load(SeqCst) < 10 * KEYS)
    {
        let mut writer = start("writer", path, None);
        let lines = BufReader::new(writer.stdout.take().unwrap()).lines().map_while(Result::ok);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                for line in lines {
                    if let Some((lane, write)) =
                        line.strip_prefix("acknowledged ").and_then(|rest| rest.split_once(' '))
                    {
                        acknowledged[lane.parse::<usize>().unwrap()]
                            .store(write.parse().unwrap(), SeqCst);
                    }
                }
            });
            std::thread::sleep(Duration::from_micros(fastrand::u64(
                ..[20_000, 400_000][kills % 2],
            )));
            let beside = scope.spawn(|| assert_has_acknowledged(path, acknowledged)).join();
            assert_eq!(writer.try_wait().unwrap(), None, "the writer failed by itself");
            writer.kill().unwrap();
            writer.wait().unwrap();
            beside.unwrap();
        });
        kills += 1;
        assert_has_acknowledged(path, acknowledged);
        assert_sound(path);
    }
    std::fs::write(path.with_extension("stop"), "").unwrap();
    let checks = readers.map(|reader| {
        finish(reader)
            .lines()
            .find_map(|line| line.strip_prefix("checks ")?.parse::<u64>().ok())
            .unwrap()
    });
    println!("{kills} kills, {acknowledged:?} writes, {checks:?} checks by readers");
}
