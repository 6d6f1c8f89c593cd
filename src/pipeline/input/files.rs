//! Finding the files to read.

use std::fmt;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use walkdir::{DirEntry, WalkDir};

use super::Input;
use super::archive::is_named_tar;
use super::glob::Glob;
use crate::error::{Error, Result};
use crate::format::manifest::MAGIC;
use crate::format::names::{LOCK, MANIFEST};
use crate::pipeline::item::Item;
use crate::pipeline::reject::{Origin, Rejection, unreadable};
use crate::pipeline::source::Emit;
use crate::pipeline::staging;

type Filter = Box<dyn Fn(&Path) -> bool + Send>;

/// Says whether a file of an archive is to be read, by its path there.
pub(super) type Wanted<'a> = &'a dyn Fn(&[u8]) -> bool;

/// One file or stream, or the files below a folder in the order of their names.
///
/// A link to a file is followed. A link to a folder, a pipe and a device are rejected, so no walk
/// can loop or block. So are a store and an export that did not finish.
#[must_use]
pub struct Files {
    root: PathBuf,
    stream: Option<Input>,
    filter: Filter,
    excluded: Vec<PathBuf>,
}

pub(super) struct FoundFile {
    pub path: Arc<Path>,
    /// The path below the folder, with `/` between its parts.
    pub relative: Vec<u8>,
    pub len: u64,
    pub stream: Option<Input>,
    /// It was found in a folder, rather than named.
    pub is_below_root: bool,
    /// If not, it counts only if it is an archive.
    pub is_wanted: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Purpose {
    /// Each file is a value.
    Documents,
    /// The files hold records. Archives in a folder are looked into, and the path itself may be a pipe.
    Dumps,
}

impl Files {
    /// The file or folder at `path`.
    pub fn new(path: impl Into<PathBuf>) -> Self {
        Self { root: path.into(), stream: None, filter: Box::new(|_| true), excluded: Vec::new() }
    }

    /// What `input` yields, which rejections call `name`.
    pub fn stream(input: impl Read + Send + 'static, name: &str) -> Self {
        Self { stream: Some(Box::new(input)), ..Self::new(name) }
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

    /// Makes the checks that a [`Source`](crate::pipeline::Source) would make of the path, for a caller that
    /// wants a mistake to show before it creates its output.
    ///
    /// # Errors
    /// As for [`Source::files`](crate::pipeline::Source::files).
    pub fn check(&self) -> Result<()> {
        if self.stream.is_some() {
            return Ok(());
        }
        fs::metadata(&self.root).map_err(|cause| Error::io("read", &self.root, cause))?;
        if self.excluded_below_root().contains(&self.root) {
            let root = self.root.display();
            let reason = format!("{root} is both the source and the destination");
            return Err(Error::InvalidArgument(reason));
        }
        check_source(&self.root)
    }

    #[cfg(feature = "warc")]
    pub(in crate::pipeline) fn can_be_reread(&self) -> bool {
        self.stream.is_none() && (self.root.is_file() || self.root.is_dir())
    }

    /// The excluded folders, spelled as the walk will meet them.
    fn excluded_below_root(&self) -> Vec<PathBuf> {
        let real_root = self.root.canonicalize().unwrap_or_default();
        let below_root = |folder: &PathBuf| {
            Some(self.root.join(folder.canonicalize().ok()?.strip_prefix(&real_root).ok()?))
        };
        self.excluded.iter().filter_map(below_root).collect()
    }

    /// Shows `visit` each file, with the test for the files in it if it is an archive.
    pub(super) fn walk(
        &mut self,
        purpose: Purpose,
        emit: Emit<'_>,
        mut visit: impl FnMut(FoundFile, Wanted<'_>, Emit<'_>) -> Result<()>,
    ) -> Result<()> {
        let excluded = self.excluded_below_root();
        let (root, stream, filter) = (self.root.clone(), self.stream.take(), &self.filter);
        let in_archive =
            |archive: &Path, name: &[u8]| filter(&archive.join(&*String::from_utf8_lossy(name)));
        if stream.is_some() {
            let (path, relative) = (root.into(), Vec::new());
            let found =
                FoundFile { path, relative, len: 0, stream, is_below_root: false, is_wanted: true };
            return visit(found, &|name| in_archive("".as_ref(), name), emit);
        }
        let is_folder = root.is_dir();
        let base = if is_folder { &root } else { root.parent().unwrap_or(&root) };
        let wanted = |path: &Path| filter(path.strip_prefix(base).unwrap_or(path));
        let mut entries =
            WalkDir::new(&root).min_depth(is_folder.into()).sort_by_file_name().into_iter();
        while let Some(entry) = entries.next() {
            let entry = match entry {
                Ok(entry) => entry,
                Err(error) => {
                    emit(Item::Rejected(walk_rejection(&error, &root)))?;
                    continue;
                }
            };
            let path = entry.path();
            if !entry.file_type().is_dir() {
                let (relative, is_wanted) = (path.strip_prefix(base).unwrap_or(path), wanted(path));
                if is_folder && !is_wanted && !(purpose == Purpose::Dumps && is_named_tar(path)) {
                    continue;
                }
                let archive = if is_folder { relative } else { "".as_ref() };
                let has_wanted = |name: &[u8]| is_folder && is_wanted || in_archive(archive, name);
                match examine(&entry, relative, !is_folder && purpose == Purpose::Dumps) {
                    Ok(found) => visit(FoundFile { is_wanted, ..found }, &has_wanted, emit)?,
                    Err(rejection) => emit(Item::Rejected(rejection))?,
                }
            } else if excluded.iter().any(|folder| folder == path) {
                entries.skip_current_dir();
            } else if let Some(reason) = reason_to_refuse(path) {
                entries.skip_current_dir();
                // A store is worth a rejection only if the filter would take a file of it.
                let mut inside = WalkDir::new(path).into_iter().flatten();
                if !is_store(path) || inside.any(|entry| wanted(entry.path())) {
                    emit(Item::Rejected(Origin::file(path).reject(reason.into())))?;
                }
            }
        }
        Ok(())
    }
}

/// Refuses a store or an unfinished export, whose files would pass for documents.
pub fn check_source(folder: &Path) -> Result<()> {
    match reason_to_refuse(folder) {
        Some(reason) => Err(Error::InvalidArgument(format!("{}: {reason}", folder.display()))),
        None => Ok(()),
    }
}

fn reason_to_refuse(folder: &Path) -> Option<&'static str> {
    if is_store(folder) {
        Some("this is a store; `merge` copies its records")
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
    Origin::file(error.path().unwrap_or(root)).reject(reason)
}

fn examine(entry: &DirEntry, relative: &Path, may_be_pipe: bool) -> Result<FoundFile, Rejection> {
    let path: Arc<Path> = entry.path().into();
    let reason = match fs::metadata(&path) {
        Ok(file) if file.is_file() || may_be_pipe => {
            let parts = Vec::from_iter(relative.iter().map(|part| part.as_encoded_bytes()));
            let (relative, len, is_below_root) = (parts.join(&b'/'), file.len(), entry.depth() > 0);
            return Ok(FoundFile {
                path,
                relative,
                len,
                stream: None,
                is_below_root,
                is_wanted: true,
            });
        }
        Ok(file) if file.is_dir() => "a link to a folder is not followed".into(),
        Ok(_) => "not a regular file".into(),
        Err(cause) => unreadable(cause).to_string(),
    };
    Err(Origin::file(&path).reject(reason))
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("root", &self.root)
            .field("excluded", &self.excluded)
            .finish_non_exhaustive()
    }
}
