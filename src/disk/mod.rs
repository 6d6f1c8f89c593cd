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

use std::io;
use std::path::{Path, PathBuf};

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

/// The absolute form of a path in this machine's files. A URL would pass for a folder named like `s3:`.
pub fn local_path(path: &Path) -> io::Result<PathBuf> {
    let first = path.iter().next().unwrap_or_default().to_str().unwrap_or_default();
    let is_scheme = |it: &str| it.len() > 1 && it.bytes().all(|byte| byte.is_ascii_alphanumeric());
    if first.strip_suffix(':').is_some_and(is_scheme) {
        let cause = "this takes a folder, not a URL; put ./ before a folder of that name";
        return Err(io::Error::new(io::ErrorKind::InvalidInput, cause));
    }
    std::path::absolute(path)
}
