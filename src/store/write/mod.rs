//! The way of a write: journal, backlog, packers, appender.

mod appender;
mod attributes;
mod batch;
mod frozen;
mod group;
mod health;
mod space;
mod stream;
mod sync;
mod writer;

pub use attributes::{Attributes, check_limits, tombstone};
pub use batch::Batch;
pub use writer::Writer;
