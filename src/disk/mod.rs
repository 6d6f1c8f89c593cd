//! All access to a store's files. [`FileSystem`] is the seam where a simulated disk stands in.

mod map;
mod os;
#[cfg(any(test, fuzzing))]
pub mod sim;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub use map::Map;
pub use os::Os;

use crate::error::{Error, Result, Tolerate};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    Read,
    Write,
    /// Creates the file, or empties it.
    Create,
}

/// Held for as long as the store's lock is.
pub type Lock = Box<dyn Send + Sync>;

pub trait FileSystem: Send + Sync {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>>;
    fn rename(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn link(&self, from: &Path, to: &Path) -> io::Result<()>;
    fn remove(&self, path: &Path) -> io::Result<()>;
    fn create_folder(&self, path: &Path) -> io::Result<()>;
    fn list(&self, folder: &Path) -> io::Result<Vec<String>>;
    /// Syncs report their caller, so that the crash tests can leave out each one in turn.
    #[track_caller]
    fn sync_folder(&self, folder: &Path) -> io::Result<()>;
    /// Fails with `WouldBlock` if the lock is taken.
    fn lock(&self, path: &Path) -> io::Result<Lock>;
}

pub trait RawFile: Send + Sync {
    fn len(&self) -> io::Result<u64>;
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    fn truncate(&self, len: u64) -> io::Result<()>;
    #[track_caller]
    fn sync(&self) -> io::Result<()>;
    /// Maps up to `len` bytes, if that can be done.
    fn map(&self, len: u64) -> Option<Map>;
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Folder {
    Root,
    Segments,
    Index,
    Journal,
    Tmp,
    Damaged,
}

impl Folder {
    /// The folders that every store has.
    pub const STANDARD: [Self; 4] = [Self::Segments, Self::Index, Self::Journal, Self::Tmp];

    pub fn name(self) -> &'static str {
        match self {
            Self::Root => "",
            Self::Segments => "segments",
            Self::Index => "index",
            Self::Journal => "journal",
            Self::Tmp => "tmp",
            Self::Damaged => "damaged",
        }
    }
}

/// One store's folder. Errors name the operation and the path.
#[derive(Clone)]
pub struct Disk {
    fs: Arc<dyn FileSystem>,
    root: Arc<Path>,
    maps: bool,
}

impl Disk {
    pub fn new(fs: Arc<dyn FileSystem>, root: &Path, maps: bool) -> Result<Self> {
        // Files are opened late, perhaps after the program has changed its directory.
        let absolute =
            std::path::absolute(root).map_err(|cause| Error::io("resolve", root, cause))?;
        Ok(Self { fs, root: absolute.into(), maps })
    }

    /// Another folder on the same file system.
    pub fn at(&self, root: &Path) -> Result<Self> {
        Self::new(self.fs.clone(), root, self.maps)
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    pub fn folder(&self, folder: Folder) -> PathBuf {
        if folder == Folder::Root { self.root.to_path_buf() } else { self.root.join(folder.name()) }
    }

    pub fn path(&self, folder: Folder, name: &str) -> PathBuf {
        self.folder(folder).join(name)
    }

    pub fn open(&self, folder: Folder, name: &str, access: Access) -> Result<File> {
        let path = self.path(folder, name);
        let operation = if access == Access::Create { "create" } else { "open" };
        let raw =
            self.fs.open(&path, access).map_err(|cause| Error::io(operation, &path, cause))?;
        Ok(File { raw, path, maps: self.maps })
    }

    pub fn rename(&self, from: (Folder, &str), to: (Folder, &str)) -> Result<()> {
        let from = self.path(from.0, from.1);
        self.fs
            .rename(&from, &self.path(to.0, to.1))
            .map_err(|cause| Error::io("rename", &from, cause))
    }

    /// Gives the file at `path` a second name here, if the file system will.
    pub fn link(&self, path: &Path, folder: Folder, name: &str) -> bool {
        self.fs.link(path, &self.path(folder, name)).is_ok()
    }

    /// Gives `file` a second name here, or else a synced copy. The name must be new.
    pub fn link_or_copy(&self, file: &File, folder: Folder, name: &str) -> Result<()> {
        if !self.link(&file.path, folder, name) {
            // Or a power cut could leave the name without the contents.
            self.copy(file, file.len()?, folder, name)?.sync()?;
        }
        Ok(())
    }

    /// Copies the first `len` bytes of `file`.
    pub fn copy(&self, file: &File, len: u64, folder: Folder, name: &str) -> Result<File> {
        const STEP: u64 = 1 << 20;
        let copy = self.open(folder, name, Access::Create)?;
        for offset in (0..len).step_by(STEP as usize) {
            let wanted = STEP.min(len - offset) as usize;
            let bytes = file.read(offset, wanted)?;
            if bytes.len() < wanted {
                return Err(Error::corrupt(
                    &file.path,
                    offset + bytes.len() as u64,
                    "the file is cut short",
                ));
            }
            copy.write(offset, &bytes)?;
        }
        Ok(copy)
    }

    /// Removes a file if it exists.
    pub fn remove(&self, folder: Folder, name: &str) -> Result<()> {
        let path = self.path(folder, name);
        self.fs.remove(&path).map_err(|cause| Error::io("remove", &path, cause)).found().map(drop)
    }

    /// Removes a file that nothing refers to. If that fails, the next open sweeps it up.
    pub fn discard(&self, folder: Folder, name: &str) {
        let _ = self.remove(folder, name);
    }

    /// Creates a folder and its parents, if need be. The caller syncs the folder that holds it.
    pub fn create_folder(&self, folder: Folder) -> Result<()> {
        let path = self.folder(folder);
        let mut created = self.fs.create_folder(&path);
        if let (Err(cause), Some(parent)) = (&created, path.parent())
            && cause.kind() == io::ErrorKind::NotFound
        {
            self.at(parent)?.create_folder(Folder::Root)?;
            created = self.fs.create_folder(&path);
        }
        match created {
            Err(cause) if cause.kind() != io::ErrorKind::AlreadyExists => {
                Err(Error::io("create", &path, cause))
            }
            _ => Ok(()),
        }
    }

    /// Makes durable the last `count` names on the way to the root folder.
    pub fn sync_ancestors(&self, count: usize) -> Result<()> {
        use io::ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        for folder in self.root.ancestors().skip(1).take(count) {
            if let Err(cause) = self.fs.sync_folder(folder) {
                match cause.kind() {
                    // It may be entered but not read, or is on a file system that has no syncs.
                    PermissionDenied | InvalidInput | ReadOnlyFilesystem | Unsupported => {}
                    _ => return Err(Error::io("sync", folder, cause)),
                }
            }
        }
        Ok(())
    }

    /// The names in a folder, in no set order. A missing folder has none.
    pub fn list(&self, folder: Folder) -> Result<Vec<String>> {
        let path = self.folder(folder);
        let names = self.fs.list(&path).map_err(|cause| Error::io("list", &path, cause));
        Ok(names.found()?.unwrap_or_default())
    }

    #[track_caller]
    pub fn sync_folder(&self, folder: Folder) -> Result<()> {
        let path = self.folder(folder);
        self.fs.sync_folder(&path).map_err(|cause| Error::io("sync", &path, cause))
    }

    pub fn lock(&self, name: &str) -> Result<Lock> {
        let path = self.path(Folder::Root, name);
        self.fs.lock(&path).map_err(|cause| match cause.kind() {
            io::ErrorKind::WouldBlock => Error::Locked { path: self.root().into() },
            _ => Error::io("lock", &path, cause),
        })
    }
}

/// An open file. It has no position, so threads share it.
pub struct File {
    raw: Box<dyn RawFile>,
    pub path: PathBuf,
    maps: bool,
}

impl File {
    pub fn len(&self) -> Result<u64> {
        self.raw.len().map_err(|cause| Error::io("measure", &self.path, cause))
    }

    /// Reads `len` bytes, or fewer where the file ends.
    pub fn read(&self, offset: u64, len: usize) -> Result<Vec<u8>> {
        let mut buffer = vec![0; len];
        let filled = self.fill(offset, &mut buffer)?;
        buffer.truncate(filled);
        Ok(buffer)
    }

    /// Fills `buffer` as far as the file allows, and returns how far that is.
    pub fn fill(&self, offset: u64, buffer: &mut [u8]) -> Result<usize> {
        let mut filled = 0;
        while filled < buffer.len() {
            match self.raw.read_at(&mut buffer[filled..], offset + filled as u64) {
                Ok(0) => break,
                Ok(count) => filled += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("read", &self.path, cause)),
            }
        }
        Ok(filled)
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        let mut written = 0;
        while written < bytes.len() {
            match self.raw.write_at(&bytes[written..], offset + written as u64) {
                Ok(0) => {
                    return Err(Error::io("write", &self.path, io::ErrorKind::WriteZero.into()));
                }
                Ok(count) => written += count,
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(Error::io("write", &self.path, cause)),
            }
        }
        Ok(())
    }

    pub fn truncate(&self, len: u64) -> Result<()> {
        self.raw.truncate(len).map_err(|cause| Error::io("truncate", &self.path, cause))
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.raw.sync().map_err(|cause| Error::io("sync", &self.path, cause))
    }

    /// Maps up to `len` bytes that will never change. `None` means that they must be read instead.
    pub fn map(&self, len: u64) -> Option<Map> {
        if self.maps { self.raw.map(len) } else { None }
    }
}

/// A random identity for a store or a file. Never 0.
pub fn new_id() -> u64 {
    RandomState::new().hash_one((SystemTime::now(), std::process::id())).max(1)
}
