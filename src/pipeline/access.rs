//! Who may read some files, and keeping others from reading what is made of them.
//!
//! Only Unix permissions are followed. Elsewhere a new file has those of its folder.

use std::fs::{self, Metadata};
use std::io;
use std::path::Path;

use walkdir::WalkDir;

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
