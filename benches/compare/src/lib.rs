//! gzstore and its peers behind one interface, and the ways to measure them.

pub mod arguments;
pub mod chart;
#[path = "../../support/corpus.rs"]
pub mod corpus;
pub mod engines;
pub mod everyday;
#[path = "../../support/figures.rs"]
pub mod figures;
pub mod limit;
pub mod measure;

use std::path::{Path, PathBuf};

/// The build folder of the main crate, which holds the corpora and the stores being measured.
pub fn target() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target")
}

pub fn cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

/// A URL on one of 100,000 hosts, about 50 bytes, and about 90 bytes of JSON.
pub fn small_record(number: u64) -> (Vec<u8>, Vec<u8>) {
    const SECTIONS: [&str; 8] = ["news", "blog", "wiki", "docs", "shop", "forum", "tag", "user"];
    let mut random = fastrand::Rng::with_seed(number);
    let key = format!("https://www.site{}.example/{}/{number}.html", random.u32(..100_000), SECTIONS[random.usize(..8)]);
    let (length, tag) = (random.u32(..200_000), random.u64(..));
    (key.into(), format!(r#"{{"id":{number},"status":200,"type":"text/html","length":{length},"etag":"{tag:016x}"}}"#).into())
}
