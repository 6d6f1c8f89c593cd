//! A store's folder in object storage: one listing of it, as a file system that can only be read.

mod file;
mod storage;
mod stream;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use self::file::Client;
pub use self::file::RemoteFile;
pub use self::storage::{Object, ObjectStorage};
pub use self::stream::Stream;
use super::seam::{Access, FileStatus, FileSystem, Lock, Permissions, RawFile};
use crate::error::{Error, Result};

pub struct Remote(BTreeMap<PathBuf, RemoteFile>);

impl Remote {
    /// With `reads_ahead`, long reads start threads.
    pub fn new(storage: Arc<dyn ObjectStorage>, root: &Path, reads_ahead: bool) -> Result<Self> {
        let not_text = || Error::InvalidArgument(format!("{} is not UTF-8", root.display()));
        let prefix = match root.to_str().ok_or_else(not_text)?.trim_end_matches('/') {
            "" => String::new(),
            folder => format!("{folder}/"),
        };
        let objects = storage.list(&prefix).map_err(|cause| failed("list", root, cause))?;
        let (client, mut files) = (Client::new(storage, reads_ahead), BTreeMap::new());
        for (number, object) in objects.into_iter().enumerate() {
            // Some tools make an empty object for each folder.
            let name = object.name.strip_prefix(&prefix).filter(|name| !name.ends_with('/'));
            if let Some(path) = name.filter(|name| !name.is_empty()).map(|name| root.join(name)) {
                files.insert(path, RemoteFile::new(&client, number, object));
            }
        }
        Ok(Self(files))
    }

    fn file(&self, path: &Path) -> io::Result<&RemoteFile> {
        self.0.get(path).ok_or(ErrorKind::NotFound.into())
    }
}

fn failed(operation: &'static str, path: &Path, cause: io::Error) -> Error {
    Error::io(operation, path, fatal(cause))
}

/// A client's failure must not pass for a file that was never there, nor be tried again for ever.
fn fatal(cause: io::Error) -> io::Error {
    match cause.kind() {
        ErrorKind::NotFound | ErrorKind::Interrupted => io::Error::other(cause),
        _ => cause,
    }
}

fn read_only<T>() -> io::Result<T> {
    Err(io::Error::new(ErrorKind::Unsupported, "a store in object storage can only be read"))
}

impl FileSystem for Remote {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        if access == Access::Read { Ok(Box::new(self.file(path)?.clone())) } else { read_only() }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        let name = |path: &PathBuf| {
            Some(path.strip_prefix(folder).ok()?.iter().next()?.to_str()?.to_owned())
        };
        Ok(Vec::from_iter(BTreeSet::from_iter(self.0.keys().filter_map(name))))
    }

    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        self.file(path)?.status()
    }

    fn rename(&self, _: &Path, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn link(&self, _: &Path, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn remove(&self, _: &Path) -> io::Result<()> {
        read_only()
    }

    fn create_folder(&self, _: &Path, _: Permissions) -> io::Result<()> {
        read_only()
    }

    fn hold(&self, _: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)> {
        read_only()
    }

    fn is_remote(&self) -> bool {
        true
    }
}
