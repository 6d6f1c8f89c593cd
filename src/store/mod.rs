//! The store: journals, segments and the index, put together behind [`GzStore`].

mod backup;
mod catalog;
mod check;
mod config;
mod engine;
mod follower;
#[cfg(any(test, gzstore_fuzzing))]
pub mod fuzz;
mod handle;
mod maintenance;
mod merge;
mod open;
mod options;
mod parts;
mod read;
mod saved;
#[cfg(test)]
mod tests;
mod time;
mod training;
mod version;
mod write;

pub use check::{Damage, RepairReport, VerifyReport};
pub use handle::GzStore;
pub use merge::MergeReport;
#[cfg(feature = "pipeline")]
pub(crate) use merge::is_newer;
pub use options::Options;
pub use parts::{Part, Wanted};
pub use read::{
    Bookmark, Entry, Iter, Location, Scan, Sequence, Snapshot, Stat, Stats, ValueReader,
};
#[cfg(feature = "pipeline")]
pub(crate) use time::{from_ms, to_ms};
pub use write::{Attributes, Batch};
