//! The binary offset index: immutable sorted runs, where a newer run overrides an older one.

mod cursor;
mod cuts;
mod merge;
mod run;
mod spool;
mod writer;

pub use cursor::{Cursor, Direction, RunCursor};
pub use merge::{Merged, due_for_merge, merge};
pub use run::{Run, lookup};
pub use spool::Spool;
pub use writer::RunWriter;
