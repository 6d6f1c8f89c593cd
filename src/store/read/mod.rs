//! The way of a read: journals' tables, index runs, a block, the value.

mod entry;
mod iter;
mod scan;
mod snapshot;
mod stats;
mod view;

pub use entry::{Entry, Stat, ValueReader};
pub use iter::Iter;
pub use scan::Scan;
pub use snapshot::{Location, Snapshot};
pub use stats::{Stats, Usage, census};
pub use view::{View, points_at};
