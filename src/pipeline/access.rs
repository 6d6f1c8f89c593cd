//! Who may read some files, and keeping others from reading what is made of them.
//!
//! Only Unix permissions are followed. Elsewhere a new file has those of its folder.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

use walkdir::WalkDir;

use crate::error::{Error, Result};

/// Makes a folder, unless it exists, and lets only those into it who may read everything at and below
/// each of `sources`. This follows Unix permissions, and only makes the folder elsewhere.
///
/// # Errors
/// [`Error::Io`] if a source does not exist, or the folder cannot be made or restricted.
pub fn create_private_like(folder: &Path, sources: &[impl AsRef<Path>]) -> Result<()> {
    let mut readers = Readers::Everyone;
    for source in sources.iter().map(AsRef::as_ref) {
        readers =
            readers.and(Readers::of(source).map_err(|cause| Error::io("read", source, cause))?);
    }
    let created = crate::disk::local_path(folder)
        .and_then(fs::create_dir_all)
        .and_then(|()| readers.restrict(folder));
    created.map_err(|cause| Error::io("create", folder, cause))
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(unix), allow(dead_code))]
pub enum Readers {
    Everyone,
    Group(u32),
    Owner,
}

impl Readers {
    /// Those who may read all that is at and below `path`.
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut readers = Self::of_one(&fs::metadata(path)?);
        // What has gone or cannot be read does not reach the output either.
        let mut entries = WalkDir::new(path).into_iter().flatten();
        while readers != Self::Owner
            && let Some(entry) = entries.next()
        {
            if let Ok(metadata) = fs::metadata(entry.path()) {
                readers = readers.and(Self::of_one(&metadata));
            }
        }
        Ok(readers)
    }

    /// Those who are among both.
    pub fn and(self, other: Self) -> Self {
        match (self, other) {
            (Self::Everyone, narrower) | (narrower, Self::Everyone) => narrower,
            _ if self == other => self,
            _ => Self::Owner,
        }
    }

    #[cfg(unix)]
    fn of_one(metadata: &Metadata) -> Self {
        use std::os::unix::fs::MetadataExt;
        let needed = if metadata.is_dir() { 0o5 } else { 0o4 };
        let [group, others] = [3, 0].map(|shift| metadata.mode() >> shift & needed == needed);
        match (group, others) {
            (true, true) => Self::Everyone,
            (true, false) => Self::Group(metadata.gid()),
            (false, _) => Self::Owner,
        }
    }

    #[cfg(not(unix))]
    fn of_one(_: &Metadata) -> Self {
        Self::Everyone
    }

    /// Takes away the permissions that others have on a file or folder.
    #[cfg(unix)]
    pub fn restrict(self, path: &Path) -> io::Result<()> {
        use std::os::unix::fs::{MetadataExt, PermissionsExt};
        if self == Self::Everyone {
            return Ok(());
        }
        let metadata = fs::metadata(path)?;
        let denied = if self == Self::Group(metadata.gid()) { 0o007 } else { 0o077 };
        if metadata.mode() & denied == 0 {
            return Ok(());
        }
        fs::set_permissions(path, fs::Permissions::from_mode(metadata.mode() & !denied))
    }

    #[cfg(not(unix))]
    pub fn restrict(self, _: &Path) -> io::Result<()> {
        Ok(())
    }
}
