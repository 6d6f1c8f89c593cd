//! Checks a whole store, changing nothing.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;

use super::Damage;
use super::identify::identify;
use super::inspect::{Inspection, inspect, name_live_keys};
use crate::blocks::BlockFile;
use crate::disk::Folder;
use crate::error::{Error, Result, Tolerate};
use crate::format::control::Mark;
use crate::format::node::Address;
use crate::index::{self, Home, Merged, Run};
use crate::journal::JournalFiles;
use crate::progress::Progress;
use crate::segment::{Segment, Shelf};
use crate::store::read::{View, census};
use crate::store::recover::{require_store, segment_names, survey};
use crate::store::version::Version;
use crate::threads::Pool;

/// What [`GzStore::verify`](crate::GzStore::verify) found.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct VerifyReport {
    /// The number of segments, index files and journals that were checked.
    pub files: usize,
    /// Their length in bytes.
    pub bytes: u64,
    /// Everything that is wrong. Empty for a sound store.
    pub damage: Vec<Damage>,
}

pub fn verify(shelf: &Arc<Shelf>, pool: &Pool, progress: &Progress) -> Result<VerifyReport> {
    require_store(shelf)?;
    let mut report = VerifyReport::default();
    let found = match survey(shelf, &Home { disk: shelf.disk.clone(), in_memory: true }, None) {
        Ok(found) => found,
        Err(error) => {
            report.damage.push(Damage::from_error(error)?);
            report.check_segments(&loose_segments(shelf)?, None, pool, progress)?;
            return Ok(report);
        }
    };
    for error in found.findings.into_iter().chain(found.journal_damage) {
        report.damage.push(Damage::from_error(error)?);
    }
    let view = View::new(Arc::new(found.version));
    let version = &view.version;
    report.files += version.journals.len() + version.runs.len();
    report.bytes += view
        .journals()
        .map(|(_, reach)| reach.len)
        .chain(version.runs.iter().map(|run| run.len))
        .sum::<u64>();
    let checks: Vec<_> =
        version.runs.iter().cloned().map(|run| pool.submit(move || run.verify())).collect();
    for (check, run) in checks.into_iter().zip(&version.runs) {
        if let Err(error) = check.wait() {
            report.damage.push(Damage { bytes: 0..run.len, ..Damage::from_error(error)? });
        }
    }
    report.check_segments(
        &version.segments,
        Some(&view).filter(|_| !version.index_is_damaged()),
        pool,
        progress,
    )?;
    report.check_lengths(version)?;
    Ok(report)
}

/// The segments of a store that cannot be surveyed, at the greatest length that is claimed for
/// each.
fn loose_segments(shelf: &Arc<Shelf>) -> Result<Vec<Arc<Segment>>> {
    let (manifest, mut segments) = (shelf.manifest()?, Vec::new());
    for name in segment_names(&shelf.disk, Folder::Segments)? {
        if let Some(mut file) = identify(shelf, &name, manifest.as_ref())? {
            let listed = manifest
                .iter()
                .flat_map(|manifest| &manifest.segments)
                .find(|meta| meta.id == file.meta.id);
            file.meta.len = file.meta.len.max(listed.map_or(0, |meta| meta.len));
            segments.push(Segment::new(shelf, file.meta));
        }
    }
    Ok(segments)
}

impl VerifyReport {
    fn check_segments(
        &mut self,
        segments: &[Arc<Segment>],
        view: Option<&View>,
        pool: &Pool,
        progress: &Progress,
    ) -> Result<()> {
        let bytes = segments.iter().map(|segment| segment.meta.len).sum();
        progress.expect(bytes);
        (self.files, self.bytes) = (self.files + segments.len(), self.bytes + bytes);
        let hasher = RandomState::new();
        let submit = |segment: &Arc<Segment>| {
            let (segment, progress) = (segment.clone(), progress.clone());
            let mut audit = Audit {
                runs: view.map(|view| view.version.runs.clone()),
                hasher: hasher.clone(),
                ..Audit::default()
            };
            pool.submit(move || {
                let inspection = inspect(&segment, &progress, |key, address, place| {
                    audit.visit(segment.position(), key, address, place)
                })?;
                Ok((inspection, audit))
            })
        };
        let (mut inspections, mut audits) = (HashMap::<u64, Inspection>::new(), Vec::new());
        for (task, segment) in
            segments.iter().map(submit).collect::<Vec<_>>().into_iter().zip(segments)
        {
            match task.wait() {
                Ok((inspection, audit)) => {
                    inspections.insert(segment.meta.id, inspection);
                    audits.push(audit);
                }
                // A writer has compacted it away, so it is no longer part of the store.
                Err(Error::Stale { .. }) => {}
                Err(error) => return Err(error),
            }
        }
        if let Some(view) = view {
            name_live_keys(view, &mut inspections).intact()?;
            let sound = audits.len() == segments.len()
                && inspections.values().all(|inspection| inspection.damage.is_empty());
            if sound && !index_agrees(&view.version, audits).intact()?.unwrap_or(false) {
                self.damage.push(Damage::new(
                    &view.version.disk().folder(Folder::Index),
                    0..0,
                    "the index disagrees with the segments",
                ));
            }
        }
        self.damage.extend(
            segments
                .iter()
                .filter_map(|segment| inspections.remove(&segment.meta.id))
                .flat_map(|inspection| inspection.damage),
        );
        Ok(())
    }

    /// Finds bytes after the end of a segment that no crash and no writer explains.
    fn check_lengths(&mut self, version: &Version) -> Result<()> {
        for segment in &version.segments {
            let file = match segment.file() {
                Err(Error::Stale { .. } | Error::Corrupt { .. }) => continue,
                other => other?,
            };
            let (meta, len) = (&segment.meta, file.len()?);
            let torn_seal = if meta.sealed { 0 } else { Mark::block_len(meta.binding()) };
            let in_progress = || -> Result<bool> {
                Ok(JournalFiles::open(version.disk())?.follow(meta.seq)
                    || version.shelf.manifest()?.is_some_and(|now| now.last_seq() > meta.seq))
            };
            if len > meta.len + torn_seal && (meta.sealed || !in_progress()?) {
                self.damage.push(Damage::new(
                    segment.path(),
                    meta.len..len,
                    "foreign bytes follow the end of the segment",
                ));
            }
        }
        Ok(())
    }
}

/// Holds one segment's records against the index.
#[derive(Default)]
struct Audit {
    runs: Option<Vec<Arc<Run>>>,
    hasher: RandomState,
    /// The records that the index points at.
    matched: u64,
    /// The index points at a record older than one here, or cannot be read.
    contradicted: bool,
    /// For each key that the index does not have, by hash: whether its last record here is a value.
    absent: HashMap<u64, bool>,
}

impl Audit {
    fn visit(
        &mut self,
        position: u64,
        key: &[u8],
        address: Option<Address>,
        (offset, slot): (u64, u32),
    ) {
        let Some(runs) = &self.runs else { return };
        match index::lookup(runs, key) {
            Ok(None) => drop(self.absent.insert(self.hasher.hash_one(key), address.is_some())),
            Ok(indexed) if indexed == address => self.matched += 1,
            Ok(Some(indexed)) => {
                self.contradicted |=
                    (indexed.position, indexed.offset, indexed.slot) <= (position, offset, slot)
            }
            Err(_) => self.contradicted = true,
        }
    }
}

/// Whether the index has exactly the newest record of each key that is not deleted.
fn index_agrees(version: &Version, audits: Vec<Audit>) -> Result<bool> {
    let usages = census(version, Merged::of_runs(&version.runs)?)?;
    let counts_agree = audits
        .iter()
        .zip(&usages)
        .all(|(audit, usage)| !audit.contradicted && audit.matched == usage.values);
    let absent: HashMap<u64, bool> = audits.into_iter().flat_map(|audit| audit.absent).collect();
    Ok(counts_agree && !absent.values().any(|&is_value| is_value))
}
