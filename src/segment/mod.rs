//! Segments: append-only files of compressed blocks, read through memory maps.

mod duckdb;
mod env;
pub mod probe;
mod reader;
mod trim;
mod writer;

pub use env::Env;
pub use reader::Segment;
pub use trim::trim;
pub use writer::SegmentWriter;
