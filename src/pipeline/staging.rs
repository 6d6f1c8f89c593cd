//! An output folder whose files appear only when all of them are whole and on the disk.
//!
//! ```text
//! workspace/_INCOMPLETE         the marker
//! workspace/.unfinished-XXXXXX/ the draft of the output
//! ```
//!
//! An output folder that we create is replaced by the draft in one rename. One that was there
//! before may be a mount point, or someone's working directory, so the draft's files are moved into
//! it. Spark and DuckDB ignore the marker, so during that move decoys make their reads fail.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use walkdir::WalkDir;

use super::access::Readers;
use crate::error::{Error, Result};
use crate::format::names::is_made_by_the_system;

pub const MARKER_NAME: &str = "_INCOMPLETE";
/// Neither JSON nor compressed, so that a tool that reads the marker or a decoy fails.
const MARKER_TEXT: &[u8] = b"This export from gzstore has not finished.\n";
/// Not hidden: only a kill leaves such a name behind, and then the user should see it.
pub const UNFINISHED_PREFIX: &str = "gzstore-unfinished-";
/// With more files than this, one sync of the file system is faster than one for each.
#[cfg(target_os = "linux")]
const MAX_SINGLE_SYNCS: usize = 256;

/// Where the workspace is if the output folder is new. Otherwise it is that folder.
#[derive(Clone, Copy, PartialEq)]
pub enum Workspace {
    Inside,
    Beside,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum OutputFolder {
    New,
    Existing,
}

#[derive(Debug)]
pub struct Staging {
    /// The output folder as the caller named it, for messages.
    name: PathBuf,
    out: PathBuf,
    folder: OutputFolder,
    workspace: PathBuf,
    draft: PathBuf,
    decoys: Vec<PathBuf>,
    readers: Readers,
}

/// Whether `folder` has the marker, which was empty in release 0.1.
pub fn is_unfinished(folder: &Path) -> bool {
    let marker = folder.join(MARKER_NAME);
    let is_short = |file: fs::Metadata| file.is_file() && file.len() <= MARKER_TEXT.len() as u64;
    marker.metadata().is_ok_and(is_short)
        && fs::read(marker).is_ok_and(|text| MARKER_TEXT.starts_with(&text))
}

impl Staging {
    /// Starts on `out`, which must be new or empty.
    pub fn create(out: &Path, place: Workspace) -> Result<Self> {
        Self::prepare(out, place).map_err(|cause| Error::io("write into", out, cause))
    }

    fn prepare(name: &Path, place: Workspace) -> io::Result<Self> {
        let out = PathBuf::from_iter(crate::disk::local_path(name)?.components());
        fs::create_dir_all(parent(&out))?;
        let folder =
            if out.symlink_metadata().is_ok() { OutputFolder::Existing } else { OutputFolder::New };
        let workspace = match (folder, place) {
            (OutputFolder::Existing, _) => require_empty(&out).map(|()| out.clone())?,
            (OutputFolder::New, Workspace::Inside) => fs::create_dir(&out).map(|()| out.clone())?,
            (OutputFolder::New, Workspace::Beside) => {
                create_unique(parent(&out), UNFINISHED_PREFIX)?
            }
        };
        write_marker(&workspace.join(MARKER_NAME))?;
        let (name, draft) = (name.into(), create_unique(&workspace, ".unfinished-")?);
        let (decoys, readers) = (Vec::new(), Readers::Everyone);
        Ok(Self { name, out, folder, workspace, draft, decoys, readers })
    }

    /// The folder to write in.
    pub fn draft(&self) -> &Path {
        &self.draft
    }

    /// The folder where it all ends up.
    pub fn name(&self) -> &Path {
        &self.name
    }

    /// Lets only those read the output's files who may read all of `source`.
    pub fn keep_as_private_as(&mut self, source: &Path) -> Result<()> {
        let readers = Readers::of(source).map_err(|cause| Error::io("read", source, cause))?;
        self.readers = self.readers.and(readers);
        self.restrict(&self.draft)
    }

    /// Restricts the workspace too, so that an existing output folder hides the files' names.
    pub fn keep_names_private(&self) -> Result<()> {
        self.restrict(&self.workspace)
    }

    fn restrict(&self, path: &Path) -> Result<()> {
        let failed = |cause| Error::io("set the permissions of", &self.name, cause);
        self.readers.restrict(path).map_err(failed)
    }

    /// Puts the finished draft on the disk, and sets decoys for readers of files with `extension`.
    pub fn seal(&mut self, extension: &str) -> Result<()> {
        if self.readers != Readers::Everyone {
            for entry in WalkDir::new(&self.draft) {
                let entry = entry.map_err(|cause| Error::io("read", &self.name, cause.into()))?;
                self.restrict(entry.path())?;
            }
        }
        sync_tree(&self.draft).map_err(|cause| Error::io("sync", &self.name, cause))?;
        self.set_decoys(extension).map_err(|cause| Error::io("write into", &self.name, cause))
    }

    fn set_decoys(&mut self, extension: &str) -> io::Result<()> {
        let draft_name = self.draft.file_name().unwrap_or_default().display().to_string();
        // Spark takes a line that is not JSON for a row, but stops at a file that is not gzip.
        for (number, extension) in [extension, ".jsonl.gz"].into_iter().enumerate() {
            let decoy = self.workspace.join(format!("{number}{draft_name}{extension}"));
            sync(&write_marker(&decoy)?)?;
            self.decoys.push(decoy);
        }
        // After a power cut no file may be found moved without the marker and the decoys.
        sync_folder(&self.workspace)
    }

    /// Makes the sealed draft the output.
    pub fn publish(&mut self) -> Result<()> {
        let published = sync_folder(&self.draft).and_then(|()| {
            // The marker and the draft; the caller may have put files of its own beside them.
            let ours = 2 + self.decoys.len();
            // Windows renames no folder in which anything is open.
            let can_replace = self.workspace != self.out
                || !cfg!(windows) && fs::read_dir(&self.workspace)?.count() == ours;
            if self.folder == OutputFolder::New && can_replace {
                self.replace_folder()
            } else {
                self.move_files()
            }
        });
        published.map_err(|cause| Error::io("write into", &self.name, cause))
    }

    fn replace_folder(&mut self) -> io::Result<()> {
        if self.workspace == self.out {
            // Emptying it where it is would let a kill leave what looks like an empty export.
            fs::set_permissions(&self.draft, fs::metadata(&self.out)?.permissions())?;
            self.readers.restrict(&self.draft)?;
            let aside = create_unique(parent(&self.out), UNFINISHED_PREFIX)?;
            fs::remove_dir(&aside)?;
            fs::rename(&self.out, &aside)?;
            self.draft = aside.join(self.draft.file_name().unwrap_or_default());
            self.workspace = aside;
        }
        fs::rename(&self.draft, &self.out)?;
        fs::remove_dir_all(&self.workspace)?;
        sync_folder(parent(&self.out))
    }

    fn move_files(&mut self) -> io::Result<()> {
        // A listing may miss names while its folder changes, so list until nothing is left.
        let mut moved_any = true;
        while std::mem::take(&mut moved_any) {
            for entry in fs::read_dir(&self.draft)? {
                let entry = entry?;
                if !entry.file_name().eq_ignore_ascii_case(MARKER_NAME) {
                    fs::rename(entry.path(), self.out.join(entry.file_name()))?;
                    moved_any = true;
                }
            }
        }
        // After a power cut the marker may be found gone only if every file has arrived.
        sync_folder(&self.out)?;
        self.decoys.drain(..).try_for_each(fs::remove_file)?;
        fs::remove_file(self.workspace.join(MARKER_NAME))?;
        // A key may have the marker's name, in any letter case. It can move only once the marker has gone.
        for entry in fs::read_dir(&self.draft)?.collect::<io::Result<Vec<_>>>()? {
            fs::rename(entry.path(), self.out.join(entry.file_name()))?;
        }
        fs::remove_dir(&self.draft)?;
        sync_folder(&self.out)
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        // The marker stays in the output folder, or a failure would look like an empty export.
        let is_beside = self.workspace != self.out;
        let _ = fs::remove_dir_all(if is_beside { &self.workspace } else { &self.draft });
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn require_empty(folder: &Path) -> io::Result<()> {
    const NOT_EMPTY: io::ErrorKind = io::ErrorKind::DirectoryNotEmpty;
    if is_unfinished(folder) {
        let reason = "it is not empty: delete the export in it, which did not finish";
        return Err(io::Error::new(NOT_EMPTY, reason));
    }
    for entry in fs::read_dir(folder)? {
        if !entry?.file_name().to_str().is_some_and(is_made_by_the_system) {
            return Err(NOT_EMPTY.into());
        }
    }
    Ok(())
}

fn create_unique(folder: &Path, prefix: &str) -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix(prefix).tempdir_in(folder)?.keep())
}

fn write_marker(path: &Path) -> io::Result<File> {
    let mut file = File::create_new(path)?;
    file.write_all(MARKER_TEXT).map(|()| file)
}

/// Has a long file written out meanwhile, so that its sync finds little left to do.
#[cfg_attr(not(target_os = "linux"), allow(unused_variables))]
pub fn start_writeback(path: &Path) {
    #[cfg(target_os = "linux")]
    if let Ok(file) = File::open(path)
        && file.metadata().is_ok_and(|file| file.len() >= 4 << 20)
    {
        let _ = rustix::fs::fadvise(file, 0, None, rustix::fs::Advice::DontNeed);
    }
}

fn sync_tree(root: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if WalkDir::new(root).into_iter().nth(MAX_SINGLE_SYNCS).is_some() {
        return Ok(rustix::fs::syncfs(File::open(root)?)?);
    }
    for entry in WalkDir::new(root) {
        let entry = entry?;
        if entry.file_type().is_dir() {
            sync_folder(entry.path())?;
        } else {
            sync_file(entry.path())?;
        }
    }
    Ok(())
}

/// On macOS this leaves out the flush of the drive, which the folder's sync does once for all.
#[cfg(unix)]
fn sync_file(path: &Path) -> io::Result<()> {
    Ok(rustix::fs::fsync(File::open(path)?)?)
}

#[cfg(not(unix))]
fn sync_file(path: &Path) -> io::Result<()> {
    File::options().write(true).open(path)?.sync_all()
}

pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        // A network share has no way to flush the drive.
        #[cfg(target_os = "macos")]
        Err(cause) if cause.raw_os_error() == Some(libc::ENOTSUP) => Ok(rustix::fs::fsync(file)?),
        synced => synced,
    }
}

fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(path).and_then(|folder| sync(&folder)) {
        // Windows and some network file systems have no way to sync a folder.
        Err(cause) if matches!(cause.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        synced => synced,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_move_that_stops_half_way_leaves_the_marker_and_decoys() {
        let out = tempfile::tempdir().unwrap();
        let mut staging = Staging::create(out.path(), Workspace::Inside).unwrap();
        for name in ["a", "b", "c"] {
            fs::write(staging.draft().join(name), "{}").unwrap();
        }
        fs::create_dir_all(out.path().join("b/in the way")).unwrap();
        staging.seal(".jsonl").unwrap();
        staging.publish().unwrap_err();
        drop(staging);
        assert!(is_unfinished(out.path()));
        for extension in [".jsonl", ".gz"] {
            let mut paths = fs::read_dir(&out).unwrap().map(|entry| entry.unwrap().path());
            let decoy = paths.find(|path| path.to_str().unwrap().ends_with(extension)).unwrap();
            assert_eq!(fs::read(decoy).unwrap(), MARKER_TEXT);
        }
    }
}
