//! The way of a read: journals' tables, index runs, a block, the value.

mod ahead;
mod bookmark;
mod entry;
mod file;
mod get;
mod iter;
mod keys;
mod live;
mod methods;
mod parcel;
mod scan;
mod sequence;
mod snapshot;
mod stats;
mod view;

pub use ahead::{MAX_JOB_BYTES, load};
pub use bookmark::Bookmark;
pub use entry::{Entry, Loaded, Stat, ValueReader};
pub use file::{Liveness, StoredFile};
pub use get::Location;
pub use iter::{Iter, end_of_prefix};
pub use live::{LiveList, MAX_SHORT_STORED};
pub use methods::Readable;
pub(super) use methods::read_methods;
pub use scan::Scan;
pub use sequence::Sequence;
pub use snapshot::Snapshot;
pub use stats::Stats;
pub use view::{View, points_at};
