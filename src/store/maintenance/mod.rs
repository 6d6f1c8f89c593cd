//! Work that keeps a store small and fast: merging runs, and compacting.
//!
//! One job runs at a time. Meanwhile the write path only adds runs and segments at the end, so a
//! job can rely on those that it started with, unless the index is rebuilt.

mod compact;
mod dictionary;
mod filter;
mod jobs;
mod merge;
mod plan;
mod rewrite;
mod sort;

pub use jobs::Maintenance;
pub use plan::Scope;
