//! Finding the files to read.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::glob::Glob;
use super::record::{Origin, Rejection};
use super::reject::unreadable;
use super::staging;
use crate::error::{Error, Result};
use crate::format::manifest::MAGIC;
use crate::format::names::{LOCK, MANIFEST};

type Filter = Box<dyn Fn(&Path) -> bool + Send>;

/// One file, or the files below a folder in the order of their names.
///
/// A link to a file is followed. A link to a folder, a pipe and a device are rejected, so no walk
/// can loop or block. So are a store and an export that did not finish.
#[must_use]
pub struct Files {
    root: PathBuf,
    filter: Filter,
    excluded: Vec<PathBuf>,
}

pub(super) struct FoundFile {
    pub path: Arc<Path>,
    /// The path below the folder, with `/` between its parts.
    pub relative: Vec<u8>,
    pub len: u64,
}

/// Whether the path itself may be a pipe or a device. One found in a folder never may.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Streams {
    Allowed,
    Rejected,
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

    /// Takes only the files whose path below the folder matches `pattern`, in any letter case. This
    /// takes the place of any [`filter`](Self::filter).
    ///
    /// `?` is one character and `*` any number of them, `/` included. `**/` is any number of
    /// folders, `[a-c]` and `[!a-c]` are classes, and `{a,b}` are alternatives, which may be empty.
    ///
    /// # Errors
    /// [`Error::InvalidArgument`] if the pattern is malformed.
    pub fn glob(self, pattern: &str) -> Result<Self> {
        let glob = Glob::new(pattern)?;
        Ok(self.filter(move |path| glob.matches(path)))
    }

    /// Leaves out a folder, such as the one being written to. It must exist when the source is
    /// made.
    pub fn exclude(mut self, folder: impl Into<PathBuf>) -> Self {
        self.excluded.push(folder.into());
        self
    }

    /// Makes the checks that a [`Source`](super::Source) would make of the path, for a caller that
    /// wants a mistake to show before it creates its output.
    ///
    /// # Errors
    /// As for [`Source::files`](super::Source::files).
    pub fn check(&self) -> Result<()> {
        fs::metadata(&self.root).map_err(|cause| Error::io("read", &self.root, cause))?;
        if self.excluded_below_root().contains(&self.root) {
            let root = self.root.display();
            let reason = format!("{root} is both the source and the destination");
            return Err(Error::InvalidArgument(reason));
        }
        check_source(&self.root)
    }

    /// The excluded folders, spelled as the walk will meet them.
    fn excluded_below_root(&self) -> Vec<PathBuf> {
        let real_root = self.root.canonicalize().unwrap_or_default();
        let below_root = |folder: &PathBuf| {
            Some(self.root.join(folder.canonicalize().ok()?.strip_prefix(&real_root).ok()?))
        };
        self.excluded.iter().filter_map(below_root).collect()
    }

    pub(super) fn walk(
        self,
        streams: Streams,
    ) -> Result<impl Iterator<Item = Result<FoundFile, Rejection>> + Send> {
        self.check()?;
        let excluded = self.excluded_below_root();
        let Self { root, filter, .. } = self;
        let is_folder = root.is_dir();
        let streams = if is_folder { Streams::Rejected } else { streams };
        let base = if is_folder { root.clone() } else { root.parent().unwrap_or(&root).to_owned() };
        let mut entries = WalkDir::new(&root).sort_by_file_name().into_iter();
        Ok(std::iter::from_fn(move || {
            loop {
                let entry = match entries.next()? {
                    Ok(entry) if is_folder && entry.depth() == 0 => continue,
                    Ok(entry) => entry,
                    Err(error) => return Some(Err(walk_rejection(&error, &root))),
                };
                let path = entry.path();
                let wanted = |path: &Path| filter(path.strip_prefix(&base).unwrap_or(path));
                if !entry.file_type().is_dir() {
                    if wanted(path) {
                        let relative = path.strip_prefix(&base).unwrap_or(path);
                        return Some(examine(&entry, relative, streams));
                    }
                } else if excluded.iter().any(|folder| folder == path) {
                    entries.skip_current_dir();
                } else if let Some(reason) = reason_to_refuse(path) {
                    entries.skip_current_dir();
                    // A store is worth a rejection only if the filter would take a file of it.
                    let mut inside = WalkDir::new(path).into_iter().flatten();
                    if !is_store(path) || inside.any(|entry| wanted(entry.path())) {
                        return Some(Err(Origin::File(path.into(), None).reject(reason.into())));
                    }
                }
            }
        }))
    }
}

/// Refuses a store or an unfinished export, whose files would pass for documents.
pub(super) fn check_source(folder: &Path) -> Result<()> {
    match reason_to_refuse(folder) {
        Some(reason) => Err(Error::InvalidArgument(format!("{}: {reason}", folder.display()))),
        None => Ok(()),
    }
}

fn reason_to_refuse(folder: &Path) -> Option<&'static str> {
    if is_store(folder) {
        Some("this is a store; to copy its records, `export --format dump` and then `import`")
    } else if staging::is_unfinished(folder) {
        Some("this is an export that did not finish; delete it and export again")
    } else {
        None
    }
}

fn is_store(folder: &Path) -> bool {
    let (manifest, mut start) = (folder.join(MANIFEST), [0; MAGIC.len()]);
    // Opening a pipe of that name would block.
    let has_manifest = manifest.is_file()
        && File::open(manifest).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MAGIC;
    has_manifest || folder.join(LOCK).is_file() && folder.join("segments").is_dir()
}

fn walk_rejection(error: &walkdir::Error, root: &Path) -> Rejection {
    let reason =
        error.io_error().map_or_else(|| error.to_string(), |cause| unreadable(cause).to_string());
    Origin::File(error.path().unwrap_or(root).into(), None).reject(reason)
}

fn examine(entry: &DirEntry, relative: &Path, streams: Streams) -> Result<FoundFile, Rejection> {
    let path: Arc<Path> = entry.path().into();
    let reason = match fs::metadata(&path) {
        Ok(file) if file.is_file() || streams == Streams::Allowed => {
            let parts = Vec::from_iter(relative.iter().map(|part| part.as_encoded_bytes()));
            return Ok(FoundFile { path, relative: parts.join(&b'/'), len: file.len() });
        }
        Ok(file) if file.is_dir() => "a link to a folder is not followed".into(),
        Ok(_) => "not a regular file".into(),
        Err(cause) => unreadable(cause).to_string(),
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
