//! Keeps a read-only handle up with the writer, without a thread.

use std::sync::atomic::{AtomicU64, Ordering::Acquire, Ordering::Release};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::catalog::Catalog;
use super::open::{ManifestStamp, load_sound, require_no_pending_repair, require_store};
use super::version::Version;
use crate::error::Result;
use crate::journal::JournalFiles;
use crate::segment::Env;
use crate::segment::probe::Likeness;
use crate::threads::lock;

/// A call that finds the version this old looks for a newer one, while other threads go on.
const LOOK_AFTER: Duration = Duration::from_millis(50);
/// No call uses a version this old.
const MAX_AGE: Duration = Duration::from_millis(100);

pub struct Follower {
    pub catalog: Arc<Catalog>,
    /// That of the current version. Held while a newer one is looked for.
    stamp: Mutex<ManifestStamp>,
    opened: Instant,
    /// When the last look began, in nanoseconds since `opened`.
    looked_ns: AtomicU64,
}

impl Follower {
    pub fn open(env: &Arc<Env>) -> Result<Self> {
        let opened = Instant::now();
        let (version, stamp) = load(env, None)?;
        let (catalog, stamp) = (Arc::new(Catalog::new(version)), Mutex::new(stamp));
        Ok(Self { catalog, stamp, opened, looked_ns: 0.into() })
    }

    /// Makes sure that the version has every write acknowledged more than [`MAX_AGE`] ago.
    #[inline]
    pub fn keep_up(&self) -> Result<()> {
        let now = self.opened.elapsed();
        let age = || now.saturating_sub(Duration::from_nanos(self.looked_ns.load(Acquire)));
        if age() < LOOK_AFTER {
            return Ok(());
        }
        let mut stamp = match self.stamp.try_lock() {
            Ok(stamp) => stamp,
            Err(_) if age() < MAX_AGE => return Ok(()),
            Err(_) => lock(&self.stamp),
        };
        if age() < LOOK_AFTER { Ok(()) } else { self.look(&mut stamp) }
    }

    /// Makes the version have every write acknowledged so far.
    pub fn refresh(&self) -> Result<()> {
        self.look(&mut lock(&self.stamp))
    }

    fn look(&self, stamp: &mut ManifestStamp) -> Result<()> {
        let (started, current) = (self.opened.elapsed(), self.catalog.current());
        // Object storage is listed once.
        let same = current.disk().is_remote().then(|| Ok(Some(Version::clone(&current))));
        let next = match same.unwrap_or_else(|| with_new_writes(&current, stamp))? {
            Some(next) => next,
            None => {
                let next;
                (next, *stamp) = load(&current.env, Some(&current))?;
                next
            }
        };
        self.catalog.replace(|_| next);
        self.looked_ns.store(started.as_nanos() as u64, Release);
        Ok(())
    }
}

fn load(env: &Arc<Env>, previous: Option<&Version>) -> Result<(Version, ManifestStamp)> {
    require_store(&env.disk)?;
    let (version, loaded) = load_sound(env, previous)?;
    require_no_pending_repair(&env.disk)?;
    Ok((version, loaded.stamp))
}

/// `current` with what its journals have gained, unless more has changed than that.
fn with_new_writes(current: &Version, stamp: &ManifestStamp) -> Result<Option<Version>> {
    let disk = current.disk();
    // Journals first: whichever is deleted after this has changed the manifest.
    let files = JournalFiles::open(disk)?;
    if ManifestStamp::read(disk)? != *stamp {
        return Ok(None);
    }
    // Without a manifest, only the last segment tells whether this is still the same store.
    if stamp.is_missing() {
        let found = current.segments.last().map(|last| last.find()).transpose()?.flatten();
        if !matches!(found, Some((_, Likeness::Same))) {
            return Ok(None);
        }
    }
    let replayed = files.replay(disk, &current.state, &current.journals)?;
    let mut next = current.clone();
    next.journals = replayed.journals;
    Ok(replayed.damage.is_none().then_some(next))
}
