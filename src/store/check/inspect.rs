//! Reads every byte of a segment or a journal, and records the damage.

use std::collections::BTreeMap;
use std::ops::{Bound, Range};

use super::Damage;
use crate::blocks::{BlockFile, Check, Event, Flaw, walk};
use crate::error::Result;
use crate::format::control::Mark;
use crate::format::node::Address;
use crate::index::Direction;
use crate::journal::Journal;
use crate::progress::Progress;
use crate::store::read::View;

#[derive(Default)]
pub struct Inspection {
    /// In order.
    pub damage: Vec<Damage>,
    /// The damaged ranges and the intact parts of the values and writes that they break, in order.
    unusable: Vec<Range<u64>>,
    /// There may be keys in the damage that it does not name.
    pub hides_keys: bool,
    pub last_mark: Option<Mark>,
    /// The highest sequence number of a whole write in a journal.
    pub last_seq: u64,
}

impl Inspection {
    /// Of a file of which nothing can be read.
    pub fn of_lost(damage: Damage) -> Self {
        Self {
            unusable: vec![damage.bytes.clone()],
            damage: vec![damage],
            hides_keys: true,
            ..Self::default()
        }
    }

    pub fn is_usable(&self, offset: u64) -> bool {
        let at = self.unusable.partition_point(|range| range.end <= offset);
        !self.unusable.get(at).is_some_and(|range| range.contains(&offset))
    }

    fn add(&mut self, file: &dyn BlockFile, flaw: &Flaw) {
        match self.damage.last_mut() {
            Some(last) if last.bytes.end == flaw.bytes.start => last.bytes.end = flaw.bytes.end,
            _ => self.damage.push(Damage::new(file.path(), flaw.bytes.clone(), flaw.reason)),
        }
        self.unusable.push(flaw.unusable_from..flaw.bytes.end);
        self.hides_keys |= flaw.hides_keys;
    }
}

/// Checks the first `len` bytes of a file, and shows each intact record to `visit` with its place.
pub fn inspect(
    file: &dyn BlockFile,
    len: u64,
    progress: &Progress,
    mut visit: impl FnMut(&[u8], Option<Address>, (u64, u32)),
) -> Result<Inspection> {
    let mut found = Inspection::default();
    // The keys seen in damage and not since, with the number of that damage.
    let mut harmed = BTreeMap::new();
    let (mut committed, mut reported) = (0, 0);
    let walked = walk(file, 0..len, Check::Everything, |event| {
        match event {
            Event::Record { key, address, place } => {
                if !address.is_some_and(|address| address.is_touch()) {
                    harmed.remove(key);
                }
                visit(key, address, place);
                if place.0 > reported {
                    progress.advance(place.0 - std::mem::replace(&mut reported, place.0))?;
                }
            }
            Event::Mark { mark, end } => (found.last_mark, committed) = (Some(mark), end),
            Event::Write { seq, .. } => {
                (found.last_seq, committed) = (found.last_seq.max(seq), len)
            }
            Event::Synced(_) => {}
            Event::Flaw(flaw) => {
                found.add(file, &flaw);
                committed = committed.max(flaw.bytes.end);
                harmed.extend(flaw.keys.into_iter().map(|key| (key, found.damage.len() - 1)));
            }
        }
        Ok(())
    });
    if let Err(error) = walked {
        return Ok(Inspection::of_lost(Damage { bytes: 0..len, ..Damage::from_error(error)? }));
    }
    progress.advance(len - reported)?;
    if committed < len && !Journal::holds(file.position()) {
        let reason = "the segment ends before its mark";
        found.add(
            file,
            &Flaw {
                bytes: len..len,
                unusable_from: len,
                reason,
                keys: Vec::new(),
                hides_keys: true,
            },
        );
    }
    for (key, number) in harmed {
        found.damage[number].keys.push(key);
    }
    Ok(found)
}

/// Replaces the keys of the damage in the view's segments with those that its index has there.
pub fn name_live_keys(view: &View, inspections: &mut [Inspection]) -> Result<()> {
    if inspections.iter().all(|inspection| inspection.damage.is_empty()) {
        return Ok(());
    }
    let harmed = view.version.with_index(|| {
        let mut harmed = Vec::new();
        let mut entries =
            view.entries(view.version.runs(), Direction::Forward, Bound::Unbounded)?;
        while let Some((key, address)) = entries.read()? {
            let Some(address) = address else { continue };
            let touch = address.touch.map(|touch| (touch.position, touch.offset));
            let places = [(address.position, address.offset)].into_iter().chain(touch);
            for (position, offset) in places.filter(|(position, _)| !Journal::holds(*position)) {
                let at = view.version.segment_at(position)?;
                if !inspections[at].is_usable(offset) {
                    harmed.push((at, offset, key.to_vec()));
                    break;
                }
            }
        }
        Ok(harmed)
    })?;
    for inspection in inspections.iter_mut() {
        inspection.hides_keys = false;
        inspection.damage.iter_mut().for_each(|damage| damage.keys.clear());
    }
    for (at, offset, key) in harmed {
        let damage = &mut inspections[at].damage;
        let number =
            damage.partition_point(|damage| damage.bytes.end <= offset).min(damage.len() - 1);
        damage[number].keys.push(key);
    }
    Ok(())
}
