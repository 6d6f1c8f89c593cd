//! The log that the segments make without a manifest, and whether it was ever the whole store.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::log::{Basis, Log, Stray};
use crate::blocks::{Check, Event, walk_to_flaw};
use crate::disk::{self, Disk, Folder};
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, SegmentMeta, State, digest};
use crate::format::names::{self, SegmentName};
use crate::format::{legacy, require};
use crate::journal::JournalFiles;
use crate::segment::probe::Probe;
use crate::segment::{Env, Segment};
use crate::store::config::default_settings;

/// `listed` settles ties, and has the latest settings.
pub fn from_segments(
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
    Ok(Log { manifest, basis: Basis::Segments, strays, damage })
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
    let walked = walk_to_flaw(&segment, 0..last.file_len, Check::Checksums, |event| {
        if let Event::Mark { mark, end } = event {
            sound = Some((mark, end));
        }
        Ok(())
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
