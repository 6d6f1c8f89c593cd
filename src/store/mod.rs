//! The store: journals, segments and the index, put together behind [`GzStore`].

mod backup;
mod check;
mod config;
mod engine;
#[cfg(fuzzing)]
pub mod fuzz;
mod handle;
mod options;
mod read;
mod recover;
#[cfg(test)]
mod tests;
mod time;
mod upkeep;
mod version;
mod write;

pub use check::{Damage, RepairReport, VerifyReport};
pub use handle::GzStore;
pub use options::Options;
pub use read::{Entry, Iter, Location, Scan, Snapshot, Stat, Stats, ValueReader};
pub use write::{Attributes, Batch};
