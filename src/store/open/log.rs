//! The one assembly of the log: which of the files in `segments/` are the store.
//!
//! The manifest is believed unless the files contradict it, which no crash can bring about. Then the
//! segments are taken at their own word, if their newest mark says that they were once the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::from_segments::from_segments;
use crate::blocks::BlockReader;
use crate::disk::{Disk, Folder};
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, SegmentMeta, State};
use crate::format::names::SegmentName;
use crate::journal::JournalFiles;
use crate::segment::probe::{self, Likeness, Probe};
use crate::segment::{Env, Segment};

const TWO_STATES: &str = "an earlier copy of the store was laid over it, and this file is from its \
    later state; to go on from that, delete MANIFEST, and to go back to the copy, run repair";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Basis {
    Manifest,
    /// The manifest of a whole earlier state, which was copied over a later one.
    RestoredManifest,
    /// The list has no index and no counts yet.
    Segments,
}

pub struct Log {
    /// If there is damage, this is only the best guess, for `verify` and `repair`.
    pub manifest: Manifest,
    pub basis: Basis,
    /// The files that are not in the list.
    pub strays: Vec<Stray>,
    /// Why the store cannot be opened.
    pub damage: Option<Error>,
}

/// A file in `segments/` that has not been given a place in the log.
#[derive(Clone)]
pub struct Stray {
    pub name: SegmentName,
    pub probe: Option<Probe>,
}

impl Stray {
    pub fn own_meta(&self, store_id: u64) -> Option<&SegmentMeta> {
        self.probe.as_ref().map(|probe| &probe.meta).filter(|meta| meta.mark.store_id == store_id)
    }

    /// Whether it proves that the store went on after `listed`.
    fn is_later(&self, listed: &Manifest) -> bool {
        self.own_meta(listed.state.store_id).is_some_and(|meta| {
            meta.mark.number > listed.state.marks
                || meta.mark.write.seq > listed.state.history.last().seq
                || listed.segments.iter().any(|own| meta.name.replaces(&own.name))
        })
    }

    /// Whether all its writes are proved to be in the past of `listed`.
    pub fn is_in_the_past(&self, listed: &Manifest) -> bool {
        let state = &listed.state;
        let ends_in_mark =
            self.probe.as_ref().is_some_and(|probe| probe.meta.len == probe.file_len);
        self.own_meta(state.store_id).is_some_and(|meta| {
            ends_in_mark
                && (state.history.has(meta.mark.write)
                    || state.replaced.contains(&meta.fingerprint()))
        })
    }
}

/// What the end of the last listed segment says of the manifest.
enum Tail {
    Agrees,
    /// The file is missing, damaged or another.
    Unlike,
    /// It has gone on, further than one commit that a crash cut short.
    Ahead(Error),
    /// Blocks follow the listed mark that no journal accounts for.
    Unexplained(Error),
}

pub fn assemble(env: &Arc<Env>, listed: Option<Manifest>, journals: &JournalFiles) -> Result<Log> {
    let disk = &env.disk;
    let present = probe::list(disk)?;
    let Some(listed) = listed else {
        return from_segments(env, probe_each(disk, present)?, None, journals);
    };
    let mut unlisted = present.clone();
    listed.segments.iter().for_each(|meta| _ = unlisted.remove(&meta.name));
    let strays = probe_each(disk, unlisted)?;
    let later = strays.iter().find(|stray| stray.is_later(&listed));
    let later = later.map(|stray| disk.path(Folder::Segments, &stray.name.to_string()));
    let tail = match listed.segments.last() {
        Some(last) => examine_tail(env, &listed.state, last, journals)?,
        // Nothing ties a manifest that lists no segment to this folder.
        None if strays.iter().any(|stray| stray.probe.is_some()) => Tail::Unlike,
        None => Tail::Agrees,
    };
    let believe = |manifest, basis, strays, damage| Ok(Log { manifest, basis, strays, damage });
    match (&later, tail) {
        (None, Tail::Agrees) => believe(listed, Basis::Manifest, strays, None),
        (None, Tail::Unexplained(damage)) => believe(listed, Basis::Manifest, strays, Some(damage)),
        (_, tail) => {
            let files = probe_each(disk, present)?;
            let is_exact = |meta: &SegmentMeta| {
                let at = files.binary_search_by(|file| file.name.cmp(&meta.name));
                let probe = at.ok().and_then(|at| files[at].probe.as_ref());
                probe
                    .is_some_and(|probe| (probe.meta.mark, probe.file_len) == (meta.mark, meta.len))
            };
            let listed_is_whole = listed.segments.iter().all(is_exact);
            let mut found = from_segments(env, files, Some(&listed.state), journals)?;
            let (state, last) = (&listed.state, found.manifest.state.history.last());
            let same_store = found.manifest.state.store_id == state.store_id;
            // The history forgets old epochs, so an unknown write may be this store's too.
            let behind = same_store && last.seq < state.history.last().seq;
            let usable = found.damage.is_none() && !behind;
            // The manifest lists a segment that a later one replaces. Compaction deleted that
            // segment, so someone has copied it in again.
            let brought_back = last != state.history.last()
                && found
                    .strays
                    .iter()
                    .any(|stray| listed.segments.iter().any(|meta| meta.name == stray.name));
            if let Some(path) = &later
                && listed_is_whole
                && (brought_back || !usable)
            {
                let damage = Some(Error::corrupt(path, 0, TWO_STATES));
                return believe(listed, Basis::RestoredManifest, strays, damage);
            }
            match tail {
                _ if usable => {}
                Tail::Unlike if same_store && later.is_none() => {
                    return believe(listed, Basis::Manifest, strays, None);
                }
                Tail::Ahead(damage) => _ = found.damage.get_or_insert(damage),
                _ => _ = found.damage.get_or_insert_with(|| lacking(disk)),
            }
            Ok(found)
        }
    }
}

fn lacking(disk: &Disk) -> Error {
    let reason = "the segments lack writes that the manifest lists";
    Error::corrupt(&disk.folder(Folder::Segments), 0, reason)
}

fn probe_each(disk: &Disk, names: BTreeSet<SegmentName>) -> Result<Vec<Stray>> {
    names.into_iter().map(|name| Ok(Stray { probe: Probe::of(disk, &name)?, name })).collect()
}

fn examine_tail(
    env: &Arc<Env>,
    state: &State,
    last: &SegmentMeta,
    journals: &JournalFiles,
) -> Result<Tail> {
    let segment = Segment::new(env, &Arc::new(state.history.clone()), last.clone());
    let (file, likeness) = match segment.find()? {
        None | Some((_, Likeness::Other)) => return Ok(Tail::Unlike),
        Some(found) => found,
    };
    let (len, seq) = (file.len()?, last.mark.write.seq);
    if len > last.len {
        let damage = |reason| Error::corrupt(&file.path, last.len, reason);
        // A journal's name is durable before its blocks are appended, and outlasts their commit.
        let journaled = journals.follow(seq);
        match probe::last_mark(&file, last.framing(), last.len)? {
            Some((mark, _))
                if mark.number > state.marks + 1 || mark.write.seq > seq && !journaled =>
            {
                return Ok(Tail::Ahead(damage(
                    "the segment goes on beyond what the manifest lists",
                )));
            }
            None if !journaled && likeness == Likeness::Same => {
                let mut beyond = BlockReader::new(file.clone(), last.framing(), last.len..len);
                if beyond.read_past_damage()?.is_some() {
                    return Ok(Tail::Unexplained(damage("the segment ends before its mark")));
                }
            }
            _ => {}
        }
    }
    Ok(if likeness == Likeness::Same { Tail::Agrees } else { Tail::Unlike })
}
