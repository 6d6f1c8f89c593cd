//! The way of a write: journal, backlog, packers, appender.

mod appender;
mod batch;
mod frozen;
mod group;
mod health;
mod space;
mod stream;
mod sync;
mod writer;

pub use batch::{Attributes, Batch, check_limits, tombstone};
pub use writer::Writer;
