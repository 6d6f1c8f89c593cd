use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use gzstore::{CompressionCodec, GzStore};
pub use tempfile::TempDir;

pub type Contents = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn folder() -> TempDir {
    tempfile::tempdir().unwrap()
}

pub fn fixtures(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// The same cases in every run.
pub fn seeded(cases: u32) -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config {
        cases,
        rng_seed,
        failure_persistence: None,
        ..Default::default()
    }
}

/// Bytes that do not compress.
pub fn noise(seed: u64, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed).fill(&mut bytes);
    bytes
}

/// One line of words that compresses about as text does.
pub fn text(seed: u64, len: usize) -> Vec<u8> {
    const WORDS: [&str; 8] =
        ["<p>", "segment ", "of ", "the ", "crawler ", "</p>", "page ", "index "];
    let (mut random, mut text) = (fastrand::Rng::with_seed(seed), format!("{seed} ").into_bytes());
    while text.len() < len {
        text.extend(WORDS[random.usize(..8)].bytes());
    }
    text.truncate(len);
    text
}

pub fn contents(store: &GzStore) -> Contents {
    store.iter().map(|entry| entry.unwrap().into_pair().unwrap()).collect()
}

/// Every file below a folder, by name.
pub fn paths(folder: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

pub fn files(folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    paths(folder).into_iter().map(|path| (path.clone(), std::fs::read(path).unwrap())).collect()
}

pub fn segments(store: impl AsRef<Path>) -> Vec<PathBuf> {
    paths(store.as_ref().join("segments"))
}

pub fn any_file_has(folder: impl AsRef<Path>, needle: &[u8]) -> bool {
    files(folder).values().any(|bytes| bytes.windows(needle.len()).any(|window| window == needle))
}

pub fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = std::fs::read(path).unwrap();
    change(&mut bytes);
    std::fs::write(path, bytes).unwrap();
}

pub fn assert_sound(store: impl AsRef<Path>) {
    assert_eq!(GzStore::verify(store).unwrap().damage, []);
}

/// What a tool prints for some files, provided that it has no complaint.
pub fn tool(command: &[&str], files: &[PathBuf]) -> Vec<u8> {
    let output = Command::new(command[0])
        .args(&command[1..])
        .args(files)
        .output()
        .unwrap_or_else(|cause| panic!("{}: {cause}", command[0]));
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

pub fn compress(codec: &dyn CompressionCodec, plain: &[u8], write_len: usize) -> Vec<u8> {
    let mut file = Vec::new();
    let mut stream = codec.create_output_stream(Box::new(&mut file)).unwrap();
    plain.chunks(write_len).for_each(|piece| stream.write_all(piece).unwrap());
    stream.finish().unwrap();
    file
}

pub fn decompress(codec: &dyn CompressionCodec, file: &[u8]) -> std::io::Result<Vec<u8>> {
    let mut plain = Vec::new();
    codec.create_input_stream(Box::new(file))?.read_to_end(&mut plain)?;
    Ok(plain)
}

/// Runs `cp` with `flags` to lay the contents of one folder over another.
pub fn cp(flags: &str, from: impl AsRef<Path>, to: impl AsRef<Path>) {
    tool(&["cp", flags], &[from.as_ref().join("."), to.as_ref().into()]);
}

/// Puts `count` keys that start with `prefix`, with values that do not compress.
pub fn fill(store: &GzStore, prefix: &str, count: u64, seed: u64) {
    for number in 0..count {
        store.put(format!("{prefix}{number:04}"), noise(seed << 32 | number, 500)).unwrap();
    }
}

/// What a read-only handle finds in a store.
pub fn stored(path: impl AsRef<Path>) -> Contents {
    contents(&GzStore::open_read_only(path).unwrap())
}

/// Polls for up to a minute, for what another thread does in its own time.
pub fn eventually(mut condition: impl FnMut() -> bool) -> bool {
    (0..6000).any(|_| {
        std::thread::sleep(std::time::Duration::from_millis(10));
        condition()
    })
}
