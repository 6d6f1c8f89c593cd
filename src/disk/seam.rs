//! The operations that a store needs of a file system. The tests put a simulated disk behind them.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::map::Map;
use super::remote::RemoteFile;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Creates a file, whose name must be new.
    Create(Permissions),
    /// Opens a folder, which can only be synced.
    Folder,
}

/// Who may use a new file or folder.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Permissions {
    /// The user and group to hand it to, if this process may.
    pub owner: Option<(u32, u32)>,
    pub mode: Mode,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Exactly(u32),
    /// The process's umask narrows it further.
    AtMost(u32),
}

/// What the file system says of a file or folder.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct FileStatus {
    pub len: u64,
    /// The number of names that the file has.
    pub links: u64,
    /// Differs between any two files that are open at once, where the system can tell.
    pub inode: (u64, u64),
    pub owner: (u32, u32),
    pub mode: u32,
}

impl FileStatus {
    /// Of a file of which no more is known.
    pub fn of_len(len: u64) -> Self {
        Self { len, mode: 0o777, ..Self::default() }
    }
}

/// The size of a file system, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Space {
    pub available: u64,
    pub total: u64,
}

/// Releases its lock when dropped.
pub type Lock = Box<dyn Send + Sync>;

pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn create_folder(&self, path: &Path, permissions: Permissions) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    fn status(&self, path: &Path) -> io::Result<FileStatus>;
    /// Locks a folder, or fails with `WouldBlock`. In the file system that this returns, the paths
    /// below `folder` go on leading into it when it is renamed.
    fn hold(&self, folder: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)>;
    /// Whether each read is a request to object storage.
    fn is_remote(&self) -> bool {
        false
    }
}

/// The defaults are those of a file that can only be read.
pub trait RawFile: Send + Sync {
    fn status(&self) -> io::Result<FileStatus>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;

    fn write_at(&self, _bytes: &[u8], _offset: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn truncate(&self, _len: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Syncs report their caller, so that the crash tests can leave out each one in turn.
    #[track_caller]
    fn sync(&self) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// Maps up to `len` bytes, if that can be done.
    fn map(&self, _len: u64) -> Option<Map> {
        None
    }

    /// Fails with `WouldBlock` if the file is locked already.
    fn lock(&self) -> io::Result<Lock> {
        Err(io::ErrorKind::Unsupported.into())
    }

    /// The size of the file system that holds the file, if it has one.
    fn space(&self) -> Option<Space> {
        None
    }

    fn as_remote(&self) -> Option<&RemoteFile> {
        None
    }
}
