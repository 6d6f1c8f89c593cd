//! Finding the files to read.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::record::{Origin, Rejection};
use crate::error::{Error, Result};

type Filter = Box<dyn Fn(&Path) -> bool + Send>;

/// One file, or the files below a folder in the order of their names.
///
/// A link to a file is followed. A link to a folder, a pipe and a device are rejected, so no walk
/// can loop or block.
#[must_use]
pub struct Files {
    root: PathBuf,
    filter: Filter,
    excluded: Vec<PathBuf>,
}

pub(super) struct Found {
    pub path: Arc<Path>,
    /// The path below the folder, with `/` between its parts.
    pub relative: Vec<u8>,
    pub len: u64,
}

impl Files {
    /// The file or folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { root: path.into(), filter: Box::new(|_| true), excluded: Vec::new() }
    }

    /// Takes only the files for whose path below the folder `keep` returns true.
    pub fn filter(self, keep: impl Fn(&Path) -> bool + Send + 'static) -> Self {
        Self { filter: Box::new(keep), ..self }
    }

    /// Leaves out a folder, such as the one being written to. It must exist when the source is
    /// made.
    pub fn exclude(mut self, folder: impl Into<PathBuf>) -> Self {
        self.excluded.push(folder.into());
        self
    }

    /// `allow_stream` lets the path itself be a pipe, which is then what the user asked for.
    pub(super) fn walk(
        self,
        allow_stream: bool,
    ) -> Result<impl Iterator<Item = Result<Found, Rejection>> + Send> {
        let Self { root, filter, excluded } = self;
        let is_folder =
            fs::metadata(&root).map_err(|cause| Error::io("read", &root, cause))?.is_dir();
        let real_root = root.canonicalize().unwrap_or_default();
        let below_root = |folder: &PathBuf| {
            Some(root.join(folder.canonicalize().ok()?.strip_prefix(&real_root).ok()?))
        };
        let excluded = Vec::from_iter(excluded.iter().filter_map(below_root));
        if excluded.contains(&root) {
            return Err(Error::InvalidArgument(format!(
                "{} is both the source and the destination",
                root.display()
            )));
        }
        let base = if is_folder { root.clone() } else { root.parent().unwrap_or(&root).to_owned() };
        let entries = WalkDir::new(&root).sort_by_file_name().into_iter();
        Ok(entries
            .filter_entry(move |entry| !excluded.iter().any(|folder| folder == entry.path()))
            .filter_map(move |entry| match entry {
                Ok(entry) if entry.file_type().is_dir() || is_folder && entry.depth() == 0 => None,
                Ok(entry) => {
                    let relative = entry.path().strip_prefix(&base).unwrap_or(entry.path());
                    filter(relative).then(|| examine(&entry, relative, allow_stream && !is_folder))
                }
                Err(error) => {
                    let reason = error.io_error().map_or_else(
                        || error.to_string(),
                        |cause| format!("cannot be read: {cause}"),
                    );
                    Some(Err(
                        Origin::File(error.path().unwrap_or(&root).into(), None).reject(reason)
                    ))
                }
            }))
    }
}

fn examine(entry: &DirEntry, relative: &Path, allow_stream: bool) -> Result<Found, Rejection> {
    let path: Arc<Path> = entry.path().into();
    let reason = match fs::metadata(&path) {
        Ok(file) if file.is_file() || allow_stream => {
            let parts = Vec::from_iter(relative.iter().map(|part| part.as_encoded_bytes()));
            return Ok(Found { path, relative: parts.join(&b'/'), len: file.len() });
        }
        Ok(file) if file.is_dir() => "a link to a folder is not followed".into(),
        Ok(_) => "not a regular file".into(),
        Err(cause) => format!("cannot be read: {cause}"),
    };
    Err(Origin::File(path, None).reject(reason))
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("root", &self.root)
            .field("excluded", &self.excluded)
            .finish_non_exhaustive()
    }
}
