//! All access to a store's files.

mod file;
mod folder;
mod map;
mod memory;
mod os;
mod process;
mod remote;
mod seam;
#[cfg(any(test, gzstore_fuzzing))]
pub mod sim;

pub use file::{File, Way};
pub use folder::{Disk, Folder, TempName, WriteLock};
pub use map::Map;
pub use memory::Excerpts;
pub use os::Os;
pub use process::Process;
pub use remote::{Object, ObjectStorage, Remote, Stream};
pub use seam::FileSystem;

/// A random identity for a store, a file or an epoch. Never 0.
///
/// The hasher has random keys from the system, which a forked child shares: hence the process's id.
pub fn new_id() -> u64 {
    use std::hash::{BuildHasher, RandomState};
    RandomState::new().hash_one((std::time::SystemTime::now(), std::process::id())).max(1)
}
