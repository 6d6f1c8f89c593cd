//! A plain put loop and random gets, on the corpora that `benches/prepare.sh` downloads.
//!
//! Each codec that is compiled in gets a row. Arguments narrow the run:
//! `cargo bench --bench put_get -- pages gzip`.

#[path = "support/corpus.rs"]
mod corpus;
#[path = "support/figures.rs"]
mod figures;

use std::path::Path;

use corpus::Corpus;
use figures::{folder_bytes, median, seconds};
use gzstore::{CodecFactory, GzStore, Options};

/// Microseconds for each random call of `get`. With `check`, it must return the value.
fn random_gets(
    records: &[&(Vec<u8>, Vec<u8>)],
    mut get: impl FnMut(&[u8]) -> Vec<u8>,
    check: bool,
) -> f64 {
    let mut random = fastrand::Rng::with_seed(1);
    let (mut total, mut count) = (0.0, 0.0);
    while total < 0.5 {
        let (key, expected) = records[random.usize(..records.len())];
        let (key, mut value) = (key.clone(), Vec::new());
        total += seconds(|| value = get(&key));
        count += 1.0;
        assert!(!check || value == *expected);
    }
    total * 1e6 / count
}

fn round(corpus: &Corpus, options: &Options, target: &Path) -> [f64; 3] {
    let folder = tempfile::tempdir_in(target).unwrap();
    let load = seconds(|| {
        let store = options.open(&folder).unwrap();
        corpus.records.iter().for_each(|(key, value)| store.put(key, value).unwrap());
        store.close().unwrap();
    });
    let store = GzStore::open(&folder).unwrap();
    let get =
        random_gets(&Vec::from_iter(&corpus.records), |key| store.get(key).unwrap().unwrap(), true);
    let bytes = corpus.bytes() as f64;
    [bytes / 1e6 / load, bytes / folder_bytes(folder.path()) as f64, get]
}

/// How much faster `get_gzip` is than `get`, for values that have a block to themselves.
fn serving(corpus: &Corpus, target: &Path) {
    let folder = tempfile::tempdir_in(target).unwrap();
    let store = GzStore::open(&folder).unwrap();
    let lone = Vec::from_iter(
        corpus.records.iter().filter(|(_, value)| (8 << 10..=2 << 20).contains(&value.len())),
    );
    lone.iter().for_each(|(key, value)| store.put(key, value).unwrap());
    store.flush().unwrap();
    let get = random_gets(&lone, |key| store.get(key).unwrap().unwrap(), true);
    let get_gzip = random_gets(&lone, |key| store.get_gzip(key).unwrap().unwrap(), false);
    println!(
        "\nPages of 8 KiB and more: get {get:.1} µs, get_gzip {get_gzip:.1} µs, {:.1} times as fast",
        get / get_gzip
    );
}

fn main() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR"));
    let corpora = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/corpora");
    let words = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let (factory, names) = (CodecFactory::new(), ["pages", "records"]);
    let mut rows = Vec::from_iter(
        factory
            .codecs()
            .map(|codec| (codec.name().to_owned(), Options::new().codec(codec.clone()))),
    );
    rows.extend(
        cfg!(feature = "zstd").then(|| ("dictionary".into(), Options::new().dictionary(true))),
    );
    // Other levels and block sizes, as in `gzip:6` and `gzip:4:16384`.
    for word in words.iter().filter(|word| word.contains(':')) {
        let fields = Vec::from_iter(word.split(':'));
        let options = rows
            .iter()
            .find(|(name, _)| name == fields[0])
            .expect("a codec")
            .1
            .clone()
            .level(fields[1].parse().unwrap());
        rows.push((
            word.clone(),
            fields.get(2).map_or(options.clone(), |size| options.block_size(size.parse().unwrap())),
        ));
    }
    if words.iter().any(|word| !names.contains(&word.as_str())) {
        rows.retain(|(name, _)| words.contains(name));
    }
    let all_corpora = !words.iter().any(|word| names.contains(&word.as_str()));
    for name in
        names.into_iter().filter(|name| all_corpora || words.iter().any(|word| word == name))
    {
        let corpus =
            if name == "pages" { Corpus::pages(&corpora) } else { Corpus::records(&corpora) };
        println!("\n| {} | load MB/s | ratio | get µs |\n|---|--:|--:|--:|", corpus.name);
        for (name, options) in &rows {
            let rounds = Vec::from_iter(
                (0..if name == "bzip2" { 1 } else { 3 }).map(|_| round(&corpus, options, target)),
            );
            let [load, ratio, get] =
                [0, 1, 2].map(|at| median(rounds.iter().map(|round| round[at])));
            println!("| {name} | {load:.0} | {ratio:.2} | {get:.1} |");
        }
        if name == "pages" {
            serving(&corpus, target);
        }
    }
}
