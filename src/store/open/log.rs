//! The one assembly of the log: which of the files in `segments/` are the store.
//!
//! The manifest is believed unless the files contradict it, which no crash can bring about. Then the
//! segments are taken at their own word, if their newest mark says that they were once the store.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::blocks::{BlockFile, BlockReader, Check, Event, walk};
use crate::disk::{self, Disk, Folder};
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, SegmentMeta, State, digest};
use crate::format::names::{self, SegmentName};
use crate::format::{legacy, require};
use crate::journal::JournalFiles;
use crate::segment::probe::{self, Likeness, Probe};
use crate::segment::{Env, Segment};
use crate::store::config::default_settings;

const TWO_STATES: &str = "an earlier copy of the store was laid over it, and this file is from its \
    later state; to go on from that, delete MANIFEST, and to go back to the copy, run repair";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    Manifest,
    /// The manifest of a whole earlier state, which was copied over a later one.
    RestoredManifest,
    /// The list has no index and no counts yet.
    Segments,
}

pub struct Log {
    /// If there is damage, this is only the best guess, for `verify` and `repair`.
    pub manifest: Manifest,
    pub origin: Origin,
    /// The files that are not in the list.
    pub strays: Vec<Stray>,
    /// Why the store cannot be opened.
    pub damage: Option<Error>,
}

#[derive(Clone)]
pub struct Stray {
    pub name: SegmentName,
    pub probe: Option<Probe>,
}

impl Stray {
    fn own_meta(&self, store_id: u64) -> Option<&SegmentMeta> {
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
    pub fn is_replaced(&self, listed: &Manifest) -> bool {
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
    let believe = |manifest, origin, strays, damage| Ok(Log { manifest, origin, strays, damage });
    match (&later, tail) {
        (None, Tail::Agrees) => believe(listed, Origin::Manifest, strays, None),
        (None, Tail::Unexplained(damage)) => {
            believe(listed, Origin::Manifest, strays, Some(damage))
        }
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
            let behind = same_store && state.history.has(last) && last != state.history.last();
            let usable = found.damage.is_none() && !behind;
            // Files that the store had replaced do not come back by themselves.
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
                return believe(listed, Origin::RestoredManifest, strays, damage);
            }
            match tail {
                _ if usable => {}
                Tail::Unlike if same_store && later.is_none() => {
                    return believe(listed, Origin::Manifest, strays, None);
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

/// The log that the files make by themselves. `listed` settles ties, and has the latest settings.
fn from_segments(
    env: &Arc<Env>,
    files: Vec<Stray>,
    listed: Option<&State>,
    journals: &JournalFiles,
) -> Result<Log> {
    let store_id = elect_store(&files, listed, journals);
    let is_candidate = |file: &&Stray| file.probe.is_none() || file.own_meta(store_id).is_some();
    let candidates =
        Vec::from_iter(files.iter().filter(is_candidate).map(|file| file.name.clone()));
    let unreplaced = BTreeSet::from_iter(names::unreplaced(&candidates));
    let (mut chosen, mut strays, mut damage) = (Vec::<Probe>::new(), Vec::new(), None);
    for file in files {
        let path = env.disk.path(Folder::Segments, &file.name.to_string());
        let position = chosen.last().map_or(0, |probe| probe.meta.position());
        let is_own = file.own_meta(store_id).is_some();
        let fault = match &file.probe {
            _ if !unreplaced.contains(&file.name) => (listed.is_none() && !is_own)
                .then_some("the segment is unreadable, or another store's"),
            None => Some("the segment is unreadable"),
            Some(_) if file.name.first != position + 1 => {
                Some("the segment before this one is missing, or overlaps it")
            }
            Some(_) => None,
        };
        damage = damage.or(fault.map(|reason| Error::corrupt(&path, 0, reason)));
        match file.probe {
            Some(probe) if unreplaced.contains(&file.name) && file.name.first > position => {
                chosen.push(probe)
            }
            probe => strays.push(Stray { probe, ..file }),
        }
    }
    if let Some(last) = chosen.last_mut().filter(|_| !journals.0.is_empty()) {
        leave_out_torn_flush(env, last, journals)?;
    }
    damage = damage.or(check_whole(&env.disk, &chosen, journals).err());

    let listed = listed.filter(|state| state.store_id == store_id);
    let stated = chosen
        .iter()
        .filter(|probe| probe.settings.is_some())
        .max_by_key(|probe| probe.meta.mark.number);
    let settings =
        listed.map(|state| &state.settings).or(stated.and_then(|probe| probe.settings.as_ref()));
    let mut state = State::new(store_id, settings.cloned().unwrap_or_else(default_settings));
    let mut segments = Vec::from_iter(chosen.into_iter().map(|probe| probe.meta));
    put_in_write_order(&mut segments);
    for meta in segments.iter().filter(|meta| meta.len > 0) {
        state.history.push(meta.mark.write);
        state.marks = state.marks.max(meta.mark.number);
    }
    if let Some(listed) = listed.filter(|listed| listed.history.last() == state.history.last()) {
        (state.history, state.synced_seq) = (listed.history.clone(), listed.synced_seq);
    }
    let manifest = Manifest { state, segments, runs: Vec::new() };
    Ok(Log { manifest, origin: Origin::Segments, strays, damage })
}

/// The store is the one that most of the segments belong to.
fn elect_store(files: &[Stray], listed: Option<&State>, journals: &JournalFiles) -> u64 {
    let mut votes = Vec::from_iter(
        files.iter().filter_map(|file| Some(file.probe.as_ref()?.meta.mark.store_id)),
    );
    votes.sort_unstable();
    let listed_id = listed.map(|state| state.store_id);
    let winner =
        votes.chunk_by(u64::eq).max_by_key(|votes| (votes.len(), Some(votes[0]) == listed_id));
    let journal_id = journals.0.values().find_map(|journal| Some(journal.header?.store_id));
    winner.map(|votes| votes[0]).or(listed_id).or(journal_id).unwrap_or_else(disk::new_id)
}

/// Unsynced pages reach the disk in any order, so a sound mark may follow torn blocks. Those are
/// left out if a journal still has their writes.
fn leave_out_torn_flush(env: &Arc<Env>, last: &mut Probe, journals: &JournalFiles) -> Result<()> {
    let file = Arc::new(env.disk.open(Folder::Segments, &last.meta.name.to_string())?);
    let segment = Segment::in_file(env, last.meta.clone(), file);
    let mut sound = None;
    let walked = walk(&segment, 0..last.file_len, Check::Checksums, |event| match event {
        Event::Flaw(flaw) => Err(flaw.error(segment.path())),
        Event::Mark { mark, end } => {
            sound = Some((mark, end));
            Ok(())
        }
        _ => Ok(()),
    });
    if let Some((mark, end)) = sound.filter(|(mark, _)| journals.follow(mark.write.seq)) {
        (last.meta.mark, last.meta.len) = (mark, end);
    }
    walked.map(drop).or_else(|error| if error.is_corrupt() { Ok(()) } else { Err(error) })
}

/// Checks that the segments are just those that the newest mark among them was made beside.
fn check_whole(disk: &Disk, chosen: &[Probe], journals: &JournalFiles) -> Result<()> {
    let at = |meta: &SegmentMeta, checked: Result<(), _>| {
        checked.map_err(|reason| {
            Error::corrupt(&disk.path(Folder::Segments, &meta.name.to_string()), meta.len, reason)
        })
    };
    let metas = Vec::from_iter(chosen.iter().map(|probe| &probe.meta));
    for (number, Probe { meta, file_len, .. }) in chosen.iter().enumerate() {
        let torn = number + 1 == chosen.len() && journals.follow(meta.mark.write.seq);
        at(
            meta,
            require(meta.len > 0 && (meta.len == *file_len || torn), "no mark ends the segment"),
        )?;
    }
    let Some(newest) = metas.iter().max_by_key(|meta| meta.mark.number) else { return Ok(()) };
    let whole = if newest.mark.number == 0 {
        metas.windows(2).all(|pair| {
            legacy::is_sealed(&pair[0].mark) && pair[0].mark.write.seq <= pair[1].mark.write.seq
        })
    } else {
        newest.mark.others == digest(metas.iter().copied().filter(|meta| meta.name != newest.name))
    };
    at(
        newest,
        require(whole, "the segments beside this one are not those that it was written with"),
    )
}

/// Gives files whose names were swapped the places that their marks call for.
fn put_in_write_order(segments: &mut [SegmentMeta]) {
    let mut marked = Vec::from_iter(segments.iter().filter(|meta| meta.len > 0).cloned());
    marked.sort_by_key(|meta| meta.mark.write.seq);
    for (place, meta) in segments.iter_mut().filter(|meta| meta.len > 0).zip(marked) {
        let name = SegmentName { codec: meta.name.codec.clone(), ..place.name.clone() };
        *place = SegmentMeta { name, ..meta };
    }
}
