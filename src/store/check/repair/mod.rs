//! Makes a working store of whatever its segments and journals still hold.
//!
//! The new segments are drafts until one commit lists them all, so an interrupted repair has
//! changed either nothing or everything. Its report is on the disk before that commit.

mod rebuild;
mod report;
mod restore;
mod salvage;
mod source;

pub use rebuild::repair;
pub use report::RepairReport;
