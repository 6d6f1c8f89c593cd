//! One store's folder, and the names in it.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use super::file::File;
use super::process::Process;
use super::seam::{Access, FileStatus, FileSystem, Lock, Mode, Permissions, Space};
use crate::error::{Error, Result, ResultExt};
use crate::format::names;

const ROOT_USER: u32 = 0;
/// Enough for a million segments. Whatever is longer counts as torn there.
const MAX_MANIFEST_LEN: u64 = 512 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Folder {
    Root,
    Segments,
    Index,
    Journal,
    Damaged,
    /// Only stores of format 1 have it.
    Tmp,
}

impl Folder {
    /// The folders that every store has.
    pub const STANDARD: [Self; 3] = [Self::Segments, Self::Index, Self::Journal];

    pub fn name(self) -> &'static str {
        ["", "segments", "index", "journal", "damaged", "tmp"][self as usize]
    }
}

/// Cheap to clone. Errors name the operation and the path.
#[derive(Clone)]
pub struct Disk(Arc<Shared>);

struct Shared {
    fs: Arc<dyn FileSystem>,
    root: PathBuf,
    memory_maps: bool,
    /// The process that holds the folder's lock, while `locked` says so.
    holder: Process,
    locked: AtomicBool,
    /// Kept open, so that a commit cannot fail half-way for want of a file descriptor.
    folders: [OnceLock<File>; 6],
    /// The permission bits that new files may have.
    allowed_mode: AtomicU32,
}

/// The right to change a store's files, until it is dropped.
pub struct WriteLock {
    disk: Disk,
    _locks: [Lock; 2],
}

impl Drop for WriteLock {
    fn drop(&mut self) {
        self.disk.0.locked.store(false, Relaxed);
    }
}

impl Disk {
    pub fn new(fs: Arc<dyn FileSystem>, root: &Path, memory_maps: bool) -> Result<Self> {
        let is_remote = fs.is_remote();
        // Files are opened late, perhaps after the program has changed its directory.
        let absolute = if is_remote { Ok(root.into()) } else { super::local_path(root) };
        Ok(Self(Arc::new(Shared {
            fs,
            root: absolute.map_err(|cause| Error::io("resolve", root, cause))?,
            memory_maps: memory_maps && !is_remote,
            holder: Process::current(),
            locked: false.into(),
            folders: Default::default(),
            allowed_mode: 0o777.into(),
        })))
    }

    /// Another folder on the same file system.
    pub fn for_folder(&self, root: &Path) -> Result<Self> {
        Self::new(self.0.fs.clone(), root, self.0.memory_maps)
    }

    /// Creates the folder for a copy of this store, which no one can read who cannot read this one.
    pub fn create_copy_at(&self, root: &Path) -> Result<Self> {
        let copy = self.for_folder(root)?;
        let folder_mode = self.mode_of(self.root())?.unwrap_or(0o777);
        let segments_mode = self.mode_of(&self.folder(Folder::Segments))?.unwrap_or(0o777);
        copy.create_root(folder_mode)?;
        let (Mode::Exactly(file_mode) | Mode::AtMost(file_mode)) = self.file_permissions()?.mode;
        copy.restrict_to(file_mode);
        // The copy's folder may have existed, so the files keep out those whom the folders did.
        for (search_bit, class) in [(0o010, 0o070), (0o001, 0o007)] {
            if folder_mode & segments_mode & search_bit == 0 {
                copy.restrict_to(!class);
            }
        }
        Ok(copy)
    }

    /// Creates the store's folder and its parents, if need be. The caller syncs them.
    pub fn create_root(&self, mode: u32) -> Result<()> {
        let permissions = Permissions { owner: None, mode: Mode::AtMost(mode | 0o700) };
        let created = self.make_folder(self.root(), permissions);
        match self.root().parent() {
            Some(parent) if created.as_ref().is_err_and(Error::is_not_found) => {
                self.for_folder(parent)?.create_root(0o777)?;
                self.make_folder(self.root(), permissions)
            }
            _ => created,
        }
    }

    /// Locks the folder. The disk that this returns stays with it, whatever becomes of its path.
    pub fn lock(&self) -> Result<(Self, WriteLock)> {
        let (fs, folder_lock) = self.0.fs.hold(self.root()).map_err(|cause| self.refused(cause))?;
        let disk = Self::new(fs, self.root(), self.0.memory_maps)?;
        disk.restrict_to(self.0.allowed_mode.load(Relaxed));
        // The file's lock is the only one on Windows, and the only one that release 0.1 knows.
        let take = |file: &File| file.raw.lock().map_err(|cause| self.refused(cause));
        let file = match disk.open(Folder::Root, names::LOCK).none_if_missing()? {
            Some(file) => file,
            None => disk.create(Folder::Root, names::LOCK)?,
        };
        let mut file_lock = take(&file)?;
        if file.status()?.links > 1 {
            // Or this writer would keep out that of a hard-linked copy.
            file_lock = take(&disk.create(Folder::Root, names::LOCK)?)?;
        }
        disk.0.locked.store(true, Relaxed);
        Ok((disk.clone(), WriteLock { disk, _locks: [file_lock, folder_lock] }))
    }

    fn refused(&self, cause: io::Error) -> Error {
        match cause.kind() {
            ErrorKind::WouldBlock => Error::Locked { path: self.root().into() },
            _ => Error::io("lock", self.root(), cause),
        }
    }

    /// Whether this process holds the lock, and so may change files.
    #[inline]
    pub fn is_writable(&self) -> bool {
        self.0.holder.is_current() && self.0.locked.load(Relaxed)
    }

    #[inline]
    pub fn uses_maps(&self) -> bool {
        self.0.memory_maps
    }

    pub fn is_remote(&self) -> bool {
        self.0.fs.is_remote()
    }

    pub fn root(&self) -> &Path {
        &self.0.root
    }

    pub fn folder(&self, folder: Folder) -> PathBuf {
        if folder == Folder::Root { self.0.root.clone() } else { self.0.root.join(folder.name()) }
    }

    pub fn path(&self, folder: Folder, name: &str) -> PathBuf {
        self.folder(folder).join(name)
    }

    fn open_path(&self, path: PathBuf, access: Access) -> Result<File> {
        let operation = if matches!(access, Access::Create(_)) { "create" } else { "open" };
        let raw = self.0.fs.open(&path, access);
        Ok(File { raw: raw.map_err(|cause| Error::io(operation, &path, cause))?, path })
    }

    pub fn open(&self, folder: Folder, name: &str) -> Result<File> {
        self.open_path(self.path(folder, name), Access::Read)
    }

    pub fn read_manifest(&self) -> Result<Option<Vec<u8>>> {
        let file = self.open(Folder::Root, names::MANIFEST).none_if_missing()?;
        file.map(|file| file.read(0, file.len()?.min(MAX_MANIFEST_LEN) as usize)).transpose()
    }

    /// Opens a file for writing, unless that is denied or would also change a hard-linked copy.
    pub fn open_exclusive(&self, folder: Folder, name: &str) -> Result<Option<File>> {
        match self.open_path(self.path(folder, name), Access::Write) {
            Ok(file) => Ok((file.status()?.links == 1).then_some(file)),
            Err(error) if error.is_io(ErrorKind::PermissionDenied) => Ok(None),
            Err(error) => Err(error),
        }
    }

    /// Creates a file. One that has the name already loses it, and is not written to.
    pub fn create(&self, folder: Folder, name: &str) -> Result<File> {
        let access = Access::Create(self.file_permissions()?);
        match self.open_path(self.path(folder, name), access) {
            Err(error) if error.is_io(ErrorKind::AlreadyExists) => {
                self.remove(folder, name)?;
                self.open_path(self.path(folder, name), access)
            }
            created => created,
        }
    }

    /// Keeps new files from being more open than one with this mode.
    pub fn restrict_to(&self, mode: u32) {
        self.0.allowed_mode.fetch_and(mode | 0o700, Relaxed);
    }

    fn status_of(&self, path: &Path) -> Result<Option<FileStatus>> {
        self.0.fs.status(path).map_err(|cause| Error::io("examine", path, cause)).none_if_missing()
    }

    fn mode_of(&self, path: &Path) -> Result<Option<u32>> {
        Ok(self.status_of(path)?.map(|status| status.mode & 0o777))
    }

    /// New files are like the manifest, whoever creates them.
    fn file_permissions(&self) -> Result<Permissions> {
        let manifest = self.status_of(&self.path(Folder::Root, names::MANIFEST))?;
        let owner = match manifest {
            Some(manifest) if manifest.owner.0 != ROOT_USER => Some(manifest.owner),
            _ => self.status_of(self.root())?.map(|folder| folder.owner),
        };
        let allowed = self.0.allowed_mode.load(Relaxed) & 0o666;
        let mode = match manifest {
            Some(manifest) => Mode::Exactly((manifest.mode | 0o600) & allowed),
            None => Mode::AtMost(allowed),
        };
        Ok(Permissions { owner, mode })
    }

    pub fn rename(&self, from: (Folder, &str), to: (Folder, &str)) -> Result<()> {
        let (from, to) = (self.path(from.0, from.1), self.path(to.0, to.1));
        self.0.fs.rename(&from, &to).map_err(|cause| Error::io("rename", &from, cause))
    }

    /// Gives `file` a second name here, or else a synced copy. The name must be new.
    pub fn link_or_copy(&self, file: &File, folder: Folder, name: &str) -> Result<()> {
        if self.0.fs.link(&file.path, &self.path(folder, name)).is_err() {
            let copy = self.create(folder, name)?;
            copy.copy_from(file, 0..file.len()?, |_| Ok(()))?;
            // Or a power cut could leave the name without the contents.
            copy.sync()?;
        }
        Ok(())
    }

    /// Removes a file if it exists.
    pub fn remove(&self, folder: Folder, name: &str) -> Result<()> {
        let path = self.path(folder, name);
        let removed = self.0.fs.remove(&path).map_err(|cause| Error::io("remove", &path, cause));
        removed.none_if_missing().map(drop)
    }

    /// Removes a file that nothing refers to. If that fails, the next open sweeps it up.
    pub fn discard(&self, folder: Folder, name: &str) {
        let _ = self.remove(folder, name);
    }

    /// Creates a folder in the store's, and like it, if need be. The caller syncs the store's.
    pub fn create_folder(&self, folder: Folder) -> Result<()> {
        let mode = Mode::Exactly(self.mode_of(self.root())?.unwrap_or(0o700) & 0o775);
        self.make_folder(&self.folder(folder), Permissions { mode, ..self.file_permissions()? })
    }

    fn make_folder(&self, path: &Path, permissions: Permissions) -> Result<()> {
        match self.0.fs.create_folder(path, permissions) {
            Err(cause) if cause.kind() != ErrorKind::AlreadyExists => {
                Err(Error::io("create", path, cause))
            }
            _ => Ok(()),
        }
    }

    /// Makes durable the last `count` names on the way to the root folder.
    pub fn sync_ancestors(&self, count: usize) -> Result<()> {
        use ErrorKind::{InvalidInput, PermissionDenied, ReadOnlyFilesystem, Unsupported};
        // A folder may be entered but not read, or be on a file system that has no syncs.
        let expected = [PermissionDenied, InvalidInput, ReadOnlyFilesystem, Unsupported];
        for folder in self.root().ancestors().skip(1).take(count) {
            match self.open_path(folder.into(), Access::Folder).and_then(|folder| folder.sync()) {
                Err(error) if expected.iter().any(|&kind| error.is_io(kind)) => {}
                synced => synced?,
            }
        }
        Ok(())
    }

    /// The names in a folder, in no set order. A missing folder has none.
    pub fn list(&self, folder: Folder) -> Result<Vec<String>> {
        let path = self.folder(folder);
        let names = self.0.fs.list(&path).map_err(|cause| Error::io("list", &path, cause));
        Ok(names.none_if_missing()?.unwrap_or_default())
    }

    pub fn open_folder(&self, folder: Folder) -> Result<&File> {
        let slot = &self.0.folders[folder as usize];
        if let Some(file) = slot.get() {
            return Ok(file);
        }
        let file = self.open_path(self.folder(folder), Access::Folder)?;
        Ok(slot.get_or_init(|| file))
    }

    #[track_caller]
    pub fn sync_folder(&self, folder: Folder) -> Result<()> {
        self.open_folder(folder)?.sync()
    }

    /// The size of the file system that holds a folder, if it has one.
    pub fn space(&self, folder: Folder) -> Option<Space> {
        self.open_folder(folder).ok()?.raw.space()
    }
}

/// A new file's name, which is removed on drop unless a manifest has come to list the file.
pub struct TempName {
    disk: Disk,
    folder: Folder,
    name: String,
    kept: AtomicBool,
}

impl TempName {
    pub fn create(disk: &Disk, folder: Folder, name: String) -> Result<(File, Self)> {
        let file = disk.create(folder, &name)?;
        Ok((file, Self { disk: disk.clone(), folder, name, kept: false.into() }))
    }

    pub fn is_kept(&self) -> bool {
        self.kept.load(Relaxed)
    }

    pub fn keep(&self) {
        self.kept.store(true, Relaxed);
    }
}

impl Drop for TempName {
    fn drop(&mut self) {
        if !self.is_kept() && self.disk.0.holder.is_current() {
            self.disk.discard(self.folder, &self.name);
        }
    }
}
