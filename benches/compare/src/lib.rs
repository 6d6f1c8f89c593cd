//! gzstore and its peers behind one interface, and the ways to measure them.

pub mod chart;
#[path = "../../support/corpus.rs"]
pub mod corpus;
pub mod engines;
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
