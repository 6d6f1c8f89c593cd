//! Segments: append-only files of compressed blocks, read through memory maps.

mod cache;
mod duckdb;
mod env;
mod helpers;
pub mod probe;
mod reader;
mod trim;
mod writer;

pub use cache::ValueId;
pub use env::Env;
pub use helpers::Lent;
pub use reader::Segment;
pub use trim::trim;
pub use writer::SegmentWriter;
