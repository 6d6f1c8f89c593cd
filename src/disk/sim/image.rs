//! The state of the simulated disk: what programs see, and what has reached the platter.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::seam::FileStatus;

/// Unsynced bytes are kept or lost in pieces this long, which is short so that small files tear.
const SECTOR_LEN: usize = 48;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Folder,
    File(usize),
}

#[derive(Clone, Default)]
pub struct Inode {
    cached: Vec<u8>,
    durable: Vec<u8>,
    dirty: Vec<Range<usize>>,
}

impl Inode {
    pub fn write(&mut self, offset: usize, bytes: &[u8]) {
        let range = offset..offset + bytes.len();
        self.cached.resize(self.cached.len().max(range.end), 0);
        self.cached[range.clone()].copy_from_slice(bytes);
        self.dirty.push(range);
    }

    pub fn truncate(&mut self, len: usize) {
        self.cached.resize(len, 0);
        self.dirty.iter_mut().for_each(|range| *range = range.start.min(len)..range.end.min(len));
    }

    pub fn sync(&mut self) {
        self.durable.resize(self.cached.len(), 0);
        for range in self.dirty.drain(..) {
            self.durable[range.clone()].copy_from_slice(&self.cached[range]);
        }
    }

    pub fn forget_dirty_pages(&mut self) {
        self.dirty.clear();
    }

    /// Each unsynced sector is kept, lost, zero-filled or garbage, and the length is old, new or
    /// between.
    fn after_power_cut(&self, below: &mut impl FnMut(usize) -> usize) -> Vec<u8> {
        let (mut bytes, old_len, new_len) =
            (self.durable.clone(), self.durable.len(), self.cached.len());
        let between = old_len.min(new_len) + below(old_len.abs_diff(new_len) + 1);
        bytes.resize([old_len, new_len, new_len, between][below(4)], 0);
        let loss_in_16 = [0, 0, 1, 4, 16][below(5)];
        for range in &self.dirty {
            for start in range.clone().step_by(SECTOR_LEN) {
                let sector =
                    start.min(bytes.len())..(start + SECTOR_LEN).min(range.end).min(bytes.len());
                if below(16) >= loss_in_16 {
                    bytes[sector.clone()].copy_from_slice(&self.cached[sector]);
                } else if start >= old_len && below(2) == 0 {
                    bytes[sector].fill(0xa5);
                }
            }
        }
        bytes
    }
}

/// A change of names. Each half is durable once its folder is synced.
#[derive(Clone)]
struct Change {
    target: Target,
    removed: Option<(Arc<Path>, bool)>,
    added: Option<(Arc<Path>, bool)>,
}

/// Each name's target, and a number that tells the order of creation.
type Names = BTreeMap<Arc<Path>, (Target, usize)>;

#[derive(Clone, Default)]
pub struct Image {
    inodes: Vec<Arc<Inode>>,
    cached: Arc<Names>,
    durable: Arc<Names>,
    /// What leads from the durable names to the cached ones.
    changes: Vec<Change>,
    clock: usize,
}

impl Image {
    pub fn target(&self, path: &Path) -> io::Result<Target> {
        let target = if path.parent().is_none() {
            Some(Target::Folder)
        } else {
            self.cached.get(path).map(|(target, _)| *target)
        };
        target.ok_or(ErrorKind::NotFound.into())
    }

    pub fn bytes(&self, inode: usize) -> &[u8] {
        &self.inodes[inode].cached
    }

    pub fn status(&self, target: Target) -> FileStatus {
        let Target::File(inode) = target else {
            return FileStatus { mode: 0o755, ..FileStatus::default() };
        };
        FileStatus {
            len: self.bytes(inode).len() as u64,
            links: self.cached.values().filter(|(other, _)| *other == target).count() as u64,
            inode: (0, inode as u64),
            mode: 0o644,
            ..FileStatus::default()
        }
    }

    pub fn inode(&mut self, inode: usize) -> &mut Inode {
        Arc::make_mut(&mut self.inodes[inode])
    }

    /// In the order of creation, which unlike that of random names is the same in every run.
    pub fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.target(folder)?;
        let mut children =
            Vec::from_iter(self.cached.iter().filter(|(path, _)| path.parent() == Some(folder)));
        children.sort_by_key(|(_, (_, created))| *created);
        Ok(children
            .iter()
            .filter_map(|(path, _)| Some(path.file_name()?.to_str()?.into()))
            .collect())
    }

    fn apply(&mut self, change: Change) {
        self.clock += 1;
        change.apply(Arc::make_mut(&mut self.cached), self.clock, true);
        self.changes.push(change);
    }

    pub fn add(&mut self, path: &Path, target: Target) -> io::Result<()> {
        self.target(path.parent().unwrap_or(path))?;
        if self.target(path).is_ok() {
            return Err(ErrorKind::AlreadyExists.into());
        }
        self.apply(Change { target, removed: None, added: Some((path.into(), false)) });
        Ok(())
    }

    pub fn create_file(&mut self, path: &Path) -> io::Result<Target> {
        self.inodes.push(Arc::default());
        self.add(path, Target::File(self.inodes.len() - 1))?;
        self.target(path)
    }

    pub fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.target(path).map(|target| {
            self.apply(Change { target, removed: Some((path.into(), false)), added: None })
        })
    }

    pub fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.target(from).map(|target| {
            self.apply(Change {
                target,
                removed: Some((from.into(), false)),
                added: Some((to.into(), false)),
            })
        })
    }

    pub fn has_unsynced_names(&self, folder: &Path) -> bool {
        let mut halves =
            self.changes.iter().flat_map(|change| change.removed.iter().chain(&change.added));
        halves.any(|(path, synced)| !synced && path.parent() == Some(folder))
    }

    pub fn sync_folder(&mut self, folder: &Path) {
        for (path, synced) in self
            .changes
            .iter_mut()
            .flat_map(|change| change.removed.iter_mut().chain(&mut change.added))
        {
            *synced |= path.parent() == Some(folder);
        }
        let settled = self.changes.iter().take_while(|change| change.is_durable()).count();
        for change in self.changes.drain(..settled) {
            self.clock += 1;
            change.apply(Arc::make_mut(&mut self.durable), self.clock, true);
        }
    }

    /// What a program finds after a power cut. `below(n)` draws a number below `n`.
    pub fn after_power_cut(&self, mut below: impl FnMut(usize) -> usize) -> Self {
        let (mut names, kept_in_4) = (Names::clone(&self.durable), below(5));
        for (clock, change) in (self.clock + 1..).zip(&self.changes) {
            let whole = change.is_durable() || below(4) < kept_in_4;
            if whole || change.removed.as_ref().is_some_and(|(_, synced)| *synced) {
                change.apply(&mut names, clock, whole);
            }
        }
        let known = names.clone();
        names.retain(|path, _| {
            path.ancestors().all(|folder| folder.parent().is_none() || known.contains_key(folder))
        });
        let mut image = Self {
            inodes: self.inodes.clone(),
            clock: self.clock + self.changes.len(),
            ..Self::default()
        };
        for (number, inode) in image.inodes.iter_mut().enumerate() {
            if inode.cached != inode.durable
                && names.values().any(|(target, _)| *target == Target::File(number))
            {
                let bytes = inode.after_power_cut(&mut below);
                *inode =
                    Arc::new(Inode { cached: bytes.clone(), durable: bytes, dirty: Vec::new() });
            }
        }
        image.cached = Arc::new(names);
        image.durable = image.cached.clone();
        image
    }

    /// Every file and its contents, in the order of creation.
    pub fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        let inode = |(path, (target, _)): (&Arc<Path>, &(Target, usize))| {
            if let Target::File(inode) = *target { Some((inode, path.to_path_buf())) } else { None }
        };
        let mut files = Vec::from_iter(self.cached.iter().filter_map(inode));
        files.sort();
        files.into_iter().map(|(inode, path)| (path, self.bytes(inode).to_vec())).collect()
    }

    /// The same disk with one file durably replaced, added or, for `None`, deleted.
    pub fn with_file(&self, path: &Path, bytes: Option<&[u8]>) -> Self {
        let mut image = self.clone();
        let _ = image.remove(path);
        for folder in Vec::from_iter(path.ancestors().skip(1)).into_iter().rev() {
            if image.add(folder, Target::Folder).is_ok() {
                image.sync_folder(folder.parent().unwrap_or(folder));
            }
        }
        if let Some(bytes) = bytes
            && let Ok(Target::File(inode)) = image.create_file(path)
        {
            image.inode(inode).write(0, bytes);
            image.inode(inode).sync();
        }
        image.sync_folder(path.parent().unwrap_or(path));
        image
    }
}

impl Change {
    fn is_durable(&self) -> bool {
        self.added.as_ref().or(self.removed.as_ref()).is_some_and(|(_, synced)| *synced)
    }

    fn apply(&self, names: &mut Names, clock: usize, whole: bool) {
        if let Some((path, _)) = &self.removed {
            names.remove(path);
        }
        if let Some((path, _)) = self.added.as_ref().filter(|_| whole) {
            names.insert(path.clone(), (self.target, clock));
        }
    }
}
