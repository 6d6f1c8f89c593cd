//! Works out the current version of a store from its files, changing none that it has.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::log::{Basis, Log, assemble};
use super::upload::require_whole_upload;
use crate::disk::{Disk, Folder};
use crate::error::{Error, Result, ResultExt};
use crate::format::control::JournalHeader;
use crate::format::manifest::{Manifest, SegmentMeta};
use crate::format::{decode, names};
use crate::index::Run;
use crate::journal::JournalFiles;
use crate::segment::probe::Likeness;
use crate::segment::{Env, Segment};
use crate::store::version::{Index, Version};

/// How often a reader starts again because a writer has moved on.
const MAX_ATTEMPTS: usize = 1000;

pub struct Loaded {
    pub log: Log,
    pub journal_files: JournalFiles,
    /// The newest write that any file says was synced.
    pub synced_seq: u64,
    pub stamp: ManifestStamp,
    /// The manifest is one entry in the present format, and says just what `version` does.
    pub is_tidy: bool,
    /// `None` if the log cannot be indexed.
    pub version: Option<Version>,
    /// Damage that was worked around.
    pub findings: Vec<Error>,
    /// Why the store cannot be opened: `version` could hold older values.
    pub damage: Vec<Error>,
}

impl Loaded {
    /// Whether a writer has moved on since.
    pub fn is_overtaken(&self, disk: &Disk) -> Result<bool> {
        is_overtaken(disk, &self.stamp, &self.journal_files.headers())
    }
}

fn is_overtaken(
    disk: &Disk,
    stamp: &ManifestStamp,
    journals: &[(u64, Option<JournalHeader>)],
) -> Result<bool> {
    if disk.is_writable() {
        return Ok(false);
    }
    Ok(JournalFiles::open(disk)?.headers() != journals || ManifestStamp::read(disk)? != *stamp)
}

/// A manifest's length and last checksum, which differ after each commit.
#[derive(Clone, Debug, PartialEq)]
pub struct ManifestStamp(Option<(u64, Vec<u8>)>);

impl ManifestStamp {
    const LEN: usize = 4;

    fn of(bytes: Option<&[u8]>) -> Self {
        Self(bytes.map(|bytes| {
            (bytes.len() as u64, bytes[bytes.len().saturating_sub(Self::LEN)..].into())
        }))
    }

    pub fn is_missing(&self) -> bool {
        self.0.is_none()
    }

    pub fn read(disk: &Disk) -> Result<Self> {
        let Some(file) = disk.open(Folder::Root, names::MANIFEST).none_if_missing()? else {
            return Ok(Self(None));
        };
        let len = file.len()?;
        Ok(Self(Some((len, file.read(len.saturating_sub(Self::LEN as u64), Self::LEN)?))))
    }
}

/// Loads a store that has no damage in the way.
pub fn load_sound(env: &Arc<Env>, previous: Option<&Version>) -> Result<(Version, Loaded)> {
    let mut loaded = load(env, previous)?;
    match loaded.version.take() {
        Some(version) if loaded.damage.is_empty() => Ok((version, loaded)),
        _ => Err(loaded.damage.swap_remove(0)),
    }
}

/// A writer may be at work beside a reader. Files that `previous` has open are used again.
pub fn load(env: &Arc<Env>, previous: Option<&Version>) -> Result<Loaded> {
    let disk = &env.disk;
    if disk.is_remote() {
        require_whole_upload(disk)?;
    }
    let mut attempts_left = MAX_ATTEMPTS;
    loop {
        // Journals first: whichever is deleted after this is in the manifest that is read next.
        let journal_files = JournalFiles::open(disk)?;
        let manifest = disk.read_manifest()?;
        let (stamp, journals) = (ManifestStamp::of(manifest.as_deref()), journal_files.headers());
        let overtaken = || is_overtaken(disk, &stamp, &journals);
        let outcome = load_once(env, previous, journal_files, manifest.as_deref(), &overtaken);
        attempts_left -= 1;
        let regular = outcome.as_ref().is_ok_and(|loaded| loaded.damage.is_empty());
        if regular || attempts_left == 0 || !overtaken()? {
            return outcome;
        }
    }
}

fn load_once(
    env: &Arc<Env>,
    previous: Option<&Version>,
    journal_files: JournalFiles,
    manifest: Option<&[u8]>,
    overtaken: &dyn Fn() -> Result<bool>,
) -> Result<Loaded> {
    let (disk, stamp) = (&env.disk, ManifestStamp::of(manifest));
    let path = disk.path(Folder::Root, names::MANIFEST);
    let decoded = manifest.map(|bytes| decode::manifest(bytes, &path).none_if_damaged());
    let (listed, is_tidy) = decoded.transpose()?.flatten().unzip();
    let mut log = assemble(env, listed, &journal_files)?;
    for codec in BTreeSet::from_iter(log.manifest.segments.iter().map(|meta| &meta.name.codec)) {
        env.codecs.by_name(codec)?;
    }
    let mut damage = Vec::from_iter(log.damage.as_ref().map(Error::duplicate));

    let runs = match log.basis {
        Basis::Segments if is_tidy.is_some() => {
            Err(Error::corrupt(&path, 0, "the manifest does not match the segments"))
        }
        Basis::Segments => Err(Error::corrupt(&path, 0, "the manifest is missing or unreadable")),
        _ => open_runs(disk, &log.manifest, previous),
    };
    let (state, segments) = (log.manifest.state.clone(), segments(env, &log.manifest, previous));
    let (mut version, mut findings) = (None, Vec::new());
    match runs {
        Ok(index) => version = Some(Version::new(env, state, segments, index)),
        // A writer that has moved on explains it, and a rebuild takes long.
        Err(error) if !error.is_corrupt() || overtaken()? => return Err(error),
        Err(finding) => {
            findings.push(finding);
            match damage.is_empty().then(|| Version::index_anew(env, state, segments)) {
                Some(Err(error)) if error.is_corrupt() => damage.push(error),
                rebuilt => version = rebuilt.transpose()?,
            }
        }
    }

    let known = previous.map_or(&[][..], |previous| &previous.journals);
    let replayed = journal_files.replay(disk, &log.manifest.state, known)?;
    damage.extend(replayed.damage);
    if let Some(version) = &mut version {
        version.journals = replayed.journals;
        log.manifest = version.manifest();
    }
    let is_tidy = is_tidy == Some(true) && findings.is_empty();
    Ok(Loaded {
        log,
        journal_files,
        synced_seq: replayed.synced_seq,
        stamp,
        is_tidy,
        version,
        findings,
        damage,
    })
}

fn segments(env: &Arc<Env>, manifest: &Manifest, previous: Option<&Version>) -> Vec<Arc<Segment>> {
    let history = Arc::new(manifest.state.history.clone());
    let segment = |meta: &SegmentMeta| {
        let known = previous.and_then(|previous| {
            Some(&previous.segments[previous.segment_at(meta.position()).ok()?])
        });
        // A copy of the store has the same identities, but other marks once it is written to.
        let is_prefix = |known: &&Arc<Segment>| {
            // What is mapped and cached serves on only if the file still has the old mark.
            let grown = known.meta.len < meta.len
                && history.has(known.meta.mark.write)
                && matches!(known.find(), Ok(Some((_, Likeness::Same))));
            known.meta.id() == meta.id()
                && (grown || (known.meta.mark, known.meta.len) == (meta.mark, meta.len))
        };
        match known.filter(is_prefix) {
            Some(known) => known.updated(meta.clone()),
            None => Segment::new(env, &history, meta.clone()),
        }
    };
    manifest.segments.iter().map(segment).collect()
}

pub fn open_runs(
    disk: &Disk,
    manifest: &Manifest,
    previous: Option<&Version>,
) -> Result<Arc<Index>> {
    let known = previous.map_or(&[][..], |previous| &previous.index.listed);
    let open = |&id: &u64| match known.iter().find(|run| run.id == id && !run.is_damaged()) {
        Some(run) => Ok(run.clone()),
        None => Run::open(disk, id).none_if_damaged()?.ok_or_else(|| {
            let path = disk.path(Folder::Index, &names::run(id));
            Error::corrupt(&path, 0, "the index file is missing, damaged or another store's")
        }),
    };
    manifest.runs.iter().map(open).collect::<Result<_>>().map(Index::new)
}
