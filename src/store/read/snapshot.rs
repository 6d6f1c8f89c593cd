//! A store at one moment.

use std::fmt;

use super::{Readable, View, read_methods};
use crate::error::Result;

/// A store as it was at one moment. Cheap to take and to clone, and `Send + Sync + 'static`.
///
/// On a disk, it stays valid through later writes and compaction, in this process or another. The disk space
/// of the files that it needs comes back when it is dropped.
#[derive(Clone)]
pub struct Snapshot(pub(in crate::store) View);

impl Readable for Snapshot {
    #[inline]
    fn read<T>(&self, mut read: impl FnMut(&View) -> Result<T>) -> Result<T> {
        self.0.check()?;
        read(&self.0)
    }

    fn lasting_view(&self) -> View {
        self.0.clone()
    }
}

impl Snapshot {
    read_methods!();
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("path", &self.0.version.disk().root())
            .finish_non_exhaustive()
    }
}
