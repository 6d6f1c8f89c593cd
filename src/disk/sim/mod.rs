//! A disk in memory that can lose power, fill up and fail.

#![cfg_attr(not(test), allow(dead_code))]

mod image;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};

pub use image::Image;
use image::Node;

use super::{Access, FileSystem, Lock, Map, RawFile};
use crate::threads::lock;

/// The place in the source of a call that syncs.
pub type Site = &'static Location<'static>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    /// This write stops part-way, and every later write or create fails.
    DiskFull,
    ShortWrite,
    ReadError,
    /// The sync fails and, as on Linux, the pages count as clean afterwards.
    FailedSync,
}

#[derive(Default)]
pub struct Controls {
    pub image: Image,
    /// If set, the image before each change is added here.
    pub history: Option<Vec<Image>>,
    /// Strikes after this many more operations that it applies to.
    pub fault: Option<(Fault, u64)>,
    pub struck: bool,
    pub no_links: bool,
    pub sites: BTreeSet<Site>,
    /// Syncs called from here do nothing.
    pub omitted: Option<Site>,
    locks: BTreeSet<PathBuf>,
}

impl Controls {
    fn strikes(&mut self, kind: Fault) -> bool {
        let Some((_, countdown)) = self.fault.as_mut().filter(|(fault, _)| *fault == kind) else {
            return false;
        };
        let now = *countdown == 0 && (!self.struck || kind == Fault::DiskFull);
        *countdown = countdown.saturating_sub(1);
        self.struck |= now;
        now
    }

    fn change(&mut self) -> &mut Image {
        self.history.iter_mut().for_each(|history| history.push(self.image.clone()));
        &mut self.image
    }

    fn allocate(&mut self) -> io::Result<&mut Image> {
        if self.strikes(Fault::DiskFull) {
            Err(ErrorKind::StorageFull.into())
        } else {
            Ok(self.change())
        }
    }

    fn read(&mut self) -> io::Result<&Image> {
        if self.strikes(Fault::ReadError) {
            Err(io::Error::other("a read error"))
        } else {
            Ok(&self.image)
        }
    }

    fn runs(&mut self, site: Site) -> bool {
        self.sites.insert(site);
        self.omitted != Some(site)
    }
}

#[derive(Clone, Default)]
pub struct Sim(Arc<Mutex<Controls>>);

impl Sim {
    pub fn new(image: Image) -> Self {
        Self(Arc::new(Mutex::new(Controls { image, ..Controls::default() })))
    }

    pub fn controls(&self) -> MutexGuard<'_, Controls> {
        lock(&self.0)
    }

    pub fn image(&self) -> Image {
        self.controls().image.clone()
    }
}

impl FileSystem for Sim {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let mut controls = self.controls();
        let node = if access == Access::Create {
            controls.allocate()?.create_file(path)?
        } else {
            controls.read()?.node(path)?
        };
        let Node::File(inode) = node else { return Err(ErrorKind::IsADirectory.into()) };
        Ok(Box::new(SimFile { sim: self.clone(), inode }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.controls().allocate()?.rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut controls = self.controls();
        let node = controls.image.node(from)?;
        if controls.no_links {
            Err(ErrorKind::Unsupported.into())
        } else {
            controls.allocate()?.add(to, node)
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.controls().change().remove(path)
    }

    fn create_folder(&self, path: &Path) -> io::Result<()> {
        let mut controls = self.controls();
        if controls.image.node(path).is_ok() {
            Err(ErrorKind::AlreadyExists.into())
        } else {
            controls.allocate()?.add(path, Node::Folder)
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.controls().read()?.list(folder)
    }

    fn sync_folder(&self, folder: &Path) -> io::Result<()> {
        let mut controls = self.controls();
        if controls.strikes(Fault::FailedSync) {
            return Err(io::Error::other("a failed sync"));
        }
        if controls.runs(Location::caller()) && controls.image.has_unsynced_names(folder) {
            controls.change().sync_folder(folder);
        }
        Ok(())
    }

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        let mut controls = self.controls();
        if controls.image.node(path).is_err() {
            controls.allocate()?.create_file(path)?;
        }
        if !controls.locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(SimLock(self.clone(), path.into())))
    }
}

struct SimLock(Sim, PathBuf);

impl Drop for SimLock {
    fn drop(&mut self) {
        self.0.controls().locks.remove(&self.1);
    }
}

struct SimFile {
    sim: Sim,
    inode: usize,
}

impl RawFile for SimFile {
    fn len(&self) -> io::Result<u64> {
        Ok(self.sim.controls().image.bytes(self.inode).len() as u64)
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        io::Read::read(
            &mut self
                .sim
                .controls()
                .read()?
                .bytes(self.inode)
                .get(offset as usize..)
                .unwrap_or_default(),
            buffer,
        )
    }

    fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
        let mut controls = self.sim.controls();
        let was_full = controls.struck;
        let filling = controls.strikes(Fault::DiskFull);
        if filling && (was_full || bytes.len() < 2) {
            return Err(ErrorKind::StorageFull.into());
        }
        let len = if filling || controls.strikes(Fault::ShortWrite) {
            bytes.len().div_ceil(2)
        } else {
            bytes.len()
        };
        controls.change().inode(self.inode).write(offset as usize, &bytes[..len]);
        Ok(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        self.sim.controls().change().inode(self.inode).truncate(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut controls = self.sim.controls();
        if controls.strikes(Fault::FailedSync) {
            controls.change().inode(self.inode).forget_dirty_pages();
            return Err(io::Error::other("a failed sync"));
        }
        if controls.runs(Location::caller()) {
            controls.change().inode(self.inode).sync();
        }
        Ok(())
    }

    fn map(&self, _: u64) -> Option<Map> {
        None
    }
}
