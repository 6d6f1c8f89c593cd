//! What a repair cost, by key, and keeping that until someone has been told.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::Bound;
use std::path::PathBuf;

use crate::disk::{Disk, Folder};
use crate::error::{Result, ResultExt};
use crate::format::bytes::Reader;
use crate::format::{Parsed, checksum, names, put_item, take_item, take_list};
use crate::index::{Direction, Merged};
use crate::store::check::Damage;
use crate::store::check::inspect::{Inspection, name_live_keys};
use crate::store::open::keep_as;
use crate::store::read::View;
use crate::store::version::Version;

/// What [`GzStore::repair`](crate::GzStore::repair) did. If it found damage, the store's `damaged`
/// folder keeps this as text.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct RepairReport {
    /// What could not be saved of the segments and journals.
    pub damage: Vec<Damage>,
    /// The keys that had a value and now have none, sorted.
    pub lost: Vec<Vec<u8>>,
    /// The keys that went back to an older value, deleted ones among them, sorted.
    pub reverted: Vec<Vec<u8>>,
    /// The damage took the names of keys with it, so `lost` and `reverted` may lack some.
    pub keys_unknown: bool,
    /// There was no manifest to say where the log ended, so its newest segments may be missing.
    pub end_unconfirmed: bool,
    /// How many bytes of damaged blocks were taken from a backup.
    pub restored_bytes: u64,
    /// Where the damaged and foreign files now are, in the store's `damaged` folder.
    pub set_aside: Vec<PathBuf>,
}

impl fmt::Display for RepairReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.damage.iter().try_for_each(|damage| writeln!(f, "damage: {damage}"))?;
        self.lost.iter().try_for_each(|key| writeln!(f, "lost: {}", key.escape_ascii()))?;
        self.reverted.iter().try_for_each(|key| writeln!(f, "reverted: {}", key.escape_ascii()))?;
        if self.keys_unknown {
            writeln!(f, "other keys may be lost or reverted: their names went with the damage")?;
        }
        if self.end_unconfirmed {
            writeln!(f, "the newest writes may be missing: no manifest said where the log ended")?;
        }
        Ok(())
    }
}

impl RepairReport {
    /// Works out which keys suffered. `inspections` are of the segments that were at `positions`.
    /// What was saved of the journals lies at `rescued_position`, and their damage is listed already.
    pub(super) fn add_losses(
        &mut self,
        before: Option<&View>,
        after: &Version,
        mut inspections: Vec<Inspection>,
        positions: Vec<u64>,
        rescued_position: u64,
    ) -> Result<()> {
        let named = before.map(|view| name_live_keys(view, &mut inspections).none_if_damaged());
        let indexed = named.transpose()?.flatten().is_some();
        let mut lost = BTreeSet::from_iter(self.lost.drain(..));
        let mut reverted = BTreeSet::from_iter(self.reverted.drain(..));
        let mut judge = |keys: &[Vec<u8>], later_from: u64| {
            for key in keys {
                match after.lookup(key)? {
                    Some(address) if address.position >= later_from => {}
                    Some(_) => _ = reverted.insert(key.clone()),
                    None => _ = lost.insert(key.clone()),
                }
            }
            Result::<()>::Ok(())
        };
        self.damage.iter().try_for_each(|damage| judge(&damage.keys, u64::MAX))?;
        let mut in_segments = Vec::new();
        for (inspection, position) in inspections.into_iter().zip(positions) {
            // The index names only keys that no later segment has.
            let later_from = if indexed { rescued_position } else { position + 1 };
            inspection.damage.iter().try_for_each(|damage| judge(&damage.keys, later_from))?;
            self.keys_unknown |= inspection.hides_keys;
            in_segments.extend(inspection.damage);
        }
        // A key that is back lost its tombstone, which only the old index remembers.
        if let Some(before) = before.filter(|_| indexed && !in_segments.is_empty()) {
            let mut entries =
                Merged::new(after.runs(), Vec::new(), Direction::Forward, Bound::Unbounded)?;
            while let Some((key, address)) = entries.read()? {
                if address.is_some_and(|address| address.position < rescued_position)
                    && before.lookup(key).none_if_damaged()? == Some(None)
                {
                    reverted.insert(key.to_vec());
                }
            }
        }
        self.damage.splice(..0, in_segments);
        (self.lost, self.reverted) = (Vec::from_iter(lost), Vec::from_iter(reverted));
        Ok(())
    }
}

/// Keeps the report of the repair whose commit has the mark `number`.
pub(super) fn write_pending(disk: &Disk, report: &RepairReport, number: u64) -> Result<()> {
    let text = |path: &PathBuf| path.to_string_lossy().into_owned();
    let range = |damage: &Damage| (text(&damage.path), damage.bytes.start, damage.bytes.end);
    let mut bytes = Vec::new();
    put_item(
        &mut bytes,
        (number, report.keys_unknown, report.end_unconfirmed, report.restored_bytes),
    );
    put_item(&mut bytes, Vec::from_iter(report.damage.iter().map(range)));
    put_item(
        &mut bytes,
        (&report.lost, &report.reverted, Vec::from_iter(report.set_aside.iter().map(text))),
    );
    bytes.extend(checksum(0, &bytes).to_le_bytes());
    let draft = format!("{}.new", names::REPAIR_REPORT);
    let file = disk.create(Folder::Root, &draft)?;
    file.write(0, &bytes)?;
    // Or a power cut could leave keys that have gone back, and a torn report.
    file.sync()?;
    disk.rename((Folder::Root, &draft), (Folder::Root, names::REPAIR_REPORT))?;
    // Or it could leave them with no report at all.
    disk.sync_folder(Folder::Root)
}

/// The report of an interrupted repair, if its commit is among the store's `marks`.
pub(super) fn read_pending(disk: &Disk, marks: u64) -> Result<RepairReport> {
    let Some(file) = disk.open(Folder::Root, names::REPAIR_REPORT).none_if_missing()? else {
        return Ok(RepairReport::default());
    };
    Ok(match parse_pending(&file.read(0, file.len()? as usize)?) {
        Ok((number, report)) if number <= marks => report,
        Ok(_) => RepairReport::default(),
        Err(reason) => {
            let damage = vec![Damage::new(&file.path, 0..0, reason)];
            RepairReport { damage, keys_unknown: true, ..RepairReport::default() }
        }
    })
}

fn parse_pending(bytes: &[u8]) -> Parsed<(u64, RepairReport)> {
    let intact =
        bytes.split_last_chunk().filter(|(body, sum)| checksum(0, body).to_le_bytes() == **sum);
    let mut input = Reader(intact.ok_or("the report of an interrupted repair is unreadable")?.0);
    let (number, keys_unknown, end_unconfirmed, restored_bytes) = take_item(&mut input)?;
    let damage = |(path, start, end): (String, u64, u64)| {
        Damage::new(path.as_ref(), start..end, "an interrupted repair found damage here")
    };
    let damage = take_list(&mut input)?.into_iter().map(damage).collect();
    let (lost, reverted) = (take_list(&mut input)?, take_list(&mut input)?);
    let set_aside = take_list::<String>(&mut input)?.into_iter().map(PathBuf::from).collect();
    Ok((
        number,
        RepairReport {
            damage,
            lost,
            reverted,
            keys_unknown,
            end_unconfirmed,
            restored_bytes,
            set_aside,
        },
    ))
}

/// Lets the store open again, once the report is kept where a person can read it.
pub(super) fn hand_over(disk: &Disk, report: RepairReport) -> Result<RepairReport> {
    if !report.damage.is_empty() {
        keep_as(disk, "report.txt", |name| {
            let file = disk.create(Folder::Damaged, name)?;
            file.write(0, report.to_string().as_bytes())?;
            // Or a power cut could take both forms of the report before the caller has shown it.
            file.sync()
        })?;
    }
    disk.remove(Folder::Root, names::REPAIR_REPORT)?;
    // Or after a power cut the store would ask for another repair.
    disk.sync_folder(Folder::Root).map(|()| report)
}
