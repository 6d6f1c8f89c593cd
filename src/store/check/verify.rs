//! Checks a whole store, changing nothing.

use std::sync::Arc;

use super::Damage;
use super::inspect::{Inspection, inspect, name_live_keys};
use crate::blocks::BlockFile;
use crate::disk::Folder;
use crate::error::{Error, Result, ResultExt};
use crate::format::decode::MAX_MARK_LEN;
use crate::format::node::Address;
use crate::index::{self, Run};
use crate::progress::Progress;
use crate::segment::{Env, Segment};
use crate::store::open::{Loaded, ManifestStamp, load, require_no_pending_repair, require_store};
use crate::store::read::View;
use crate::store::version::Version;
use crate::threads::{InOrder, Pool};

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

pub fn verify(env: &Arc<Env>, pool: &Pool<'static>, progress: &Progress) -> Result<VerifyReport> {
    require_store(&env.disk)?;
    let mut loaded = load(env, None)?;
    while let Some(Err(error)) = loaded.version.as_ref().map(Version::pin) {
        if !matches!(error, Error::Stale { .. }) || ManifestStamp::read(&env.disk)? == loaded.stamp
        {
            break;
        }
        loaded = load(env, None)?;
    }
    let mut report = VerifyReport::default();
    loaded.damage.extend(require_no_pending_repair(&env.disk).err());
    for error in loaded.damage.iter().chain(&loaded.findings) {
        report.damage.push(Damage::from_error(error.duplicate())?);
    }
    let view = loaded.version.take().map(|version| View::new(Arc::new(version)));
    let segments = match &view {
        Some(view) => {
            report.check_runs_and_journals(view, pool)?;
            view.version.segments.to_vec()
        }
        None => Segment::all(env, &loaded.log.manifest.state, &loaded.log.manifest.segments),
    };
    let view = view.filter(|view| !view.version.index.is_damaged());
    report.check_segments(&segments, view.as_ref(), pool, progress)?;
    report.check_extra_bytes(env, &segments, &loaded)?;
    Ok(report)
}

impl VerifyReport {
    fn count_file(&mut self, len: u64) {
        self.files += 1;
        self.bytes += len;
    }

    /// The journals have been read through by loading them.
    fn check_runs_and_journals(&mut self, view: &View, pool: &Pool<'static>) -> Result<()> {
        view.journals().for_each(|(_, end)| self.count_file(end.len));
        let runs = view.version.runs();
        let mut checks = InOrder::new();
        for run in runs {
            let run = run.clone();
            checks.push(pool, move || run.verify());
        }
        for (check, run) in checks.zip(runs) {
            self.count_file(run.len);
            if let Err(error) = check {
                self.damage.push(Damage { bytes: 0..run.len, ..Damage::from_error(error)? });
            }
        }
        Ok(())
    }

    fn check_segments(
        &mut self,
        segments: &[Arc<Segment>],
        view: Option<&View>,
        pool: &Pool<'static>,
        progress: &Progress,
    ) -> Result<()> {
        progress.expect(segments.iter().map(|segment| segment.meta.len).sum());
        let runs: Arc<[_]> = view.map_or(&[][..], |view| view.version.runs()).into();
        let mut audits = InOrder::new();
        for segment in segments {
            let (segment, runs, progress) = (segment.clone(), runs.clone(), progress.clone());
            audits.push(pool, move || audit(&segment, &runs, &progress));
        }
        let (mut inspections, mut indexed) = (Vec::new(), Vec::new());
        for (audited, segment) in audits.zip(segments) {
            let (inspection, count) = audited?;
            self.count_file(segment.meta.len);
            inspections.push(inspection);
            indexed.push(count);
        }
        if let Some(view) = view {
            name_live_keys(view, &mut inspections).none_if_damaged()?;
            let sound = inspections.iter().all(|inspection| inspection.damage.is_empty());
            if sound && index_agrees(&view.version, &indexed).none_if_damaged()? != Some(true) {
                let index = view.version.disk().folder(Folder::Index);
                self.damage.push(Damage::new(
                    &index,
                    0..0,
                    "the index disagrees with the segments",
                ));
            }
        }
        self.damage.extend(inspections.into_iter().flat_map(|inspection| inspection.damage));
        Ok(())
    }

    /// Finds files and bytes that other tools would read, and that no crash and no writer explains.
    fn check_extra_bytes(
        &mut self,
        env: &Env,
        segments: &[Arc<Segment>],
        loaded: &Loaded,
    ) -> Result<()> {
        let (disk, listed, mut extra) = (&env.disk, &loaded.log.manifest, Vec::new());
        for stray in loaded.log.strays.iter().filter(|stray| !stray.is_in_the_past(listed)) {
            let name = stray.name.to_string();
            if let Some(file) = disk.open(Folder::Segments, &name).none_if_missing()? {
                extra.push(Damage::new(
                    &file.path,
                    0..file.len()?,
                    "the file is not part of the store",
                ));
            }
        }
        for (number, segment) in segments.iter().enumerate() {
            let Some((file, _)) = segment.find()? else { continue };
            let (meta, len) = (&segment.meta, file.len()?);
            let is_last = number + 1 == segments.len();
            // Format 1 sealed a segment with no journal in sight.
            let seal_len = if is_last && meta.mark.number == 0 { MAX_MARK_LEN } else { 0 };
            if len > meta.len + seal_len
                && !(is_last && loaded.journal_files.follow(meta.mark.write.seq))
            {
                extra.push(Damage::new(
                    segment.path(),
                    meta.len..len,
                    "foreign bytes follow the end of the segment",
                ));
            }
        }
        if !loaded.is_overtaken(disk)? {
            self.damage.extend(extra);
        }
        Ok(())
    }
}

/// Inspects a segment, and counts the records that `runs` point at. The count is `None` if they point
/// at a record older than one here.
fn audit(
    segment: &Segment,
    runs: &[Arc<Run>],
    progress: &Progress,
) -> Result<(Inspection, Option<u64>)> {
    let mut indexed = Some(0);
    let inspection =
        inspect(segment, segment.meta.len, progress, |key, address, (offset, slot)| {
            indexed = match index::lookup(runs, key) {
                Ok(None) => indexed,
                Ok(Some(at)) if Some(Address { touch: None, ..at }) == address => {
                    indexed.map(|count| count + 1)
                }
                Ok(Some(at)) if address.is_some_and(|it| it.is_touch()) => {
                    indexed.filter(|_| at.newest_place() >= (segment.position(), offset, slot))
                }
                Ok(Some(at))
                    if (at.position, at.offset, at.slot) > (segment.position(), offset, slot) =>
                {
                    indexed
                }
                _ => None,
            };
        })?;
    Ok((inspection, indexed))
}

/// Each entry of the index must have met its record. That none is lacking shows in the manifest's
/// counts, which are kept apart from the index, so no key has to be remembered.
fn index_agrees(version: &Version, indexed: &[Option<u64>]) -> Result<bool> {
    let mut counts = version.segments.iter().zip(version.count_live()?).zip(indexed);
    Ok(counts.all(|((segment, live), &indexed)| {
        let listed = if version.state.counted { segment.meta.live } else { live };
        indexed == Some(live.values)
            && (listed.values, listed.raw_bytes) == (live.values, live.raw_bytes)
    }))
}
