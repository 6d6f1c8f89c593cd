//! A disk in memory that can lose power, fill up and fail.

#![cfg_attr(not(test), allow(dead_code))]

mod image;

use std::collections::BTreeSet;
use std::io::{self, ErrorKind};
use std::panic::Location;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, Weak};

pub use image::Image;
use image::Target;

use super::map::Map;
use super::seam::{Access, FileStatus, FileSystem, Lock, Permissions, RawFile, Space};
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
    /// The files that have been mapped, each with its map.
    maps: Vec<(usize, Weak<[u8]>)>,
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

    /// A real map would show the change, or kill the process.
    fn assert_unmapped(&mut self, inode: usize, from: u64) {
        self.maps.retain(|(_, map)| map.strong_count() > 0);
        for map in self.maps.iter().filter(|map| map.0 == inode).filter_map(|map| map.1.upgrade()) {
            assert!(map.len() as u64 <= from, "bytes were changed under a map");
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

    fn lock(&self, path: &Path) -> io::Result<Lock> {
        if !self.controls().locks.insert(path.into()) {
            return Err(ErrorKind::WouldBlock.into());
        }
        Ok(Box::new(SimLock(self.clone(), path.into())))
    }
}

impl FileSystem for Sim {
    fn open(&self, path: &Path, access: Access) -> io::Result<Box<dyn RawFile>> {
        let mut controls = self.controls();
        let target = match access {
            Access::Create(_) => controls.allocate()?.create_file(path)?,
            _ => controls.read()?.target(path)?,
        };
        Ok(Box::new(SimFile { sim: self.clone(), target, path: path.into() }))
    }

    fn rename(&self, from: &Path, to: &Path) -> io::Result<()> {
        self.controls().allocate()?.rename(from, to)
    }

    fn link(&self, from: &Path, to: &Path) -> io::Result<()> {
        let mut controls = self.controls();
        let target = controls.image.target(from)?;
        if controls.no_links {
            Err(ErrorKind::Unsupported.into())
        } else {
            controls.allocate()?.add(to, target)
        }
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        self.controls().change().remove(path)
    }

    fn create_folder(&self, path: &Path, _: Permissions) -> io::Result<()> {
        let mut controls = self.controls();
        if controls.image.target(path).is_ok() {
            Err(ErrorKind::AlreadyExists.into())
        } else {
            controls.allocate()?.add(path, Target::Folder)
        }
    }

    fn list(&self, folder: &Path) -> io::Result<Vec<String>> {
        self.controls().read()?.list(folder)
    }

    fn status(&self, path: &Path) -> io::Result<FileStatus> {
        let controls = self.controls();
        Ok(controls.image.status(controls.image.target(path)?))
    }

    fn hold(&self, folder: &Path) -> io::Result<(Arc<dyn FileSystem>, Lock)> {
        Ok((Arc::new(self.clone()), self.lock(folder)?))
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
    target: Target,
    path: PathBuf,
}

impl SimFile {
    fn inode(&self) -> io::Result<usize> {
        match self.target {
            Target::File(inode) => Ok(inode),
            Target::Folder => Err(ErrorKind::IsADirectory.into()),
        }
    }
}

impl RawFile for SimFile {
    fn status(&self) -> io::Result<FileStatus> {
        Ok(self.sim.controls().image.status(self.target))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let mut controls = self.sim.controls();
        let bytes = controls.read()?.bytes(self.inode()?);
        io::Read::read(&mut bytes.get(offset as usize..).unwrap_or_default(), buffer)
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
        controls.assert_unmapped(self.inode()?, offset);
        controls.change().inode(self.inode()?).write(offset as usize, &bytes[..len]);
        Ok(len)
    }

    fn truncate(&self, len: u64) -> io::Result<()> {
        let mut controls = self.sim.controls();
        controls.assert_unmapped(self.inode()?, len);
        controls.change().inode(self.inode()?).truncate(len as usize);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let mut controls = self.sim.controls();
        if controls.strikes(Fault::FailedSync) {
            if let Target::File(inode) = self.target {
                controls.change().inode(inode).forget_dirty_pages();
            }
            return Err(io::Error::other("a failed sync"));
        }
        match self.target {
            _ if !controls.runs(Location::caller()) => {}
            Target::File(inode) => controls.change().inode(inode).sync(),
            Target::Folder if controls.image.has_unsynced_names(&self.path) => {
                controls.change().sync_folder(&self.path);
            }
            Target::Folder => {}
        }
        Ok(())
    }

    fn map(&self, len: u64) -> Option<Map> {
        let (mut controls, inode) = (self.sim.controls(), self.inode().ok()?);
        let bytes = controls.image.bytes(inode);
        let map: Arc<[u8]> = bytes[..bytes.len().min(len as usize)].into();
        controls.maps.push((inode, Arc::downgrade(&map)));
        Some(Map::Memory(map))
    }

    fn lock(&self) -> io::Result<Lock> {
        self.sim.lock(&self.path.with_extension(self.inode()?.to_string()))
    }

    fn space(&self) -> Option<Space> {
        None
    }
}
