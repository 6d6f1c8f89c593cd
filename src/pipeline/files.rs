//! Finding the files to read.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::glob::Glob;
use super::record::{Origin, Rejection};
use super::staging;
use crate::error::{Error, Result};

const MANIFEST_MAGIC: &[u8] = b"gzstore\n";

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
        check_source(&root)?;
        let base = if is_folder { root.clone() } else { root.parent().unwrap_or(&root).to_owned() };
        let mut entries = WalkDir::new(&root).sort_by_file_name().into_iter();
        Ok(std::iter::from_fn(move || {
            loop {
                let entry = match entries.next()? {
                    Ok(entry) if is_folder && entry.depth() == 0 => continue,
                    Ok(entry) => entry,
                    Err(error) => return Some(Err(unwalkable(&error, &root))),
                };
                let path = entry.path();
                let wanted = |path: &Path| filter(path.strip_prefix(&base).unwrap_or(path));
                if !entry.file_type().is_dir() {
                    if wanted(path) {
                        let relative = path.strip_prefix(&base).unwrap_or(path);
                        return Some(examine(&entry, relative, allow_stream && !is_folder));
                    }
                } else if excluded.iter().any(|folder| folder == path) {
                    entries.skip_current_dir();
                } else if let Some(reason) = unfit(path) {
                    entries.skip_current_dir();
                    // A store of which the filter takes nothing is in nobody's way.
                    let mut inside = WalkDir::new(path).into_iter().flatten();
                    if !is_store(path) || inside.any(|entry| wanted(entry.path())) {
                        return Some(Err(Origin::File(path.into(), None).reject(reason.into())));
                    }
                }
            }
        }))
    }
}

/// Refuses a folder whose files would be taken for what they are not.
pub(super) fn check_source(folder: &Path) -> Result<()> {
    match unfit(folder) {
        Some(reason) => Err(Error::InvalidArgument(format!("{}: {reason}", folder.display()))),
        None => Ok(()),
    }
}

fn unfit(folder: &Path) -> Option<&'static str> {
    if is_store(folder) {
        Some("this is a store; to copy its records, `export --format dump` and then `import`")
    } else if staging::is_unfinished(folder) {
        Some("this is an export that did not finish; delete it and export again")
    } else {
        None
    }
}

fn is_store(folder: &Path) -> bool {
    let (manifest, mut start) = (folder.join("MANIFEST"), [0; MANIFEST_MAGIC.len()]);
    // Opening a pipe of that name would block.
    let has_manifest = manifest.is_file()
        && File::open(manifest).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == MANIFEST_MAGIC;
    has_manifest || folder.join("LOCK").is_file() && folder.join("segments").is_dir()
}

fn unwalkable(error: &walkdir::Error, root: &Path) -> Rejection {
    let reason = error
        .io_error()
        .map_or_else(|| error.to_string(), |cause| format!("cannot be read: {cause}"));
    Origin::File(error.path().unwrap_or(root).into(), None).reject(reason)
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
