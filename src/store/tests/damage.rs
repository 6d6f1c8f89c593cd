//! Every byte flipped, every length cut, and whole files lost, swapped or rolled back.

use std::path::{Path, PathBuf};

use super::{
    Contents, Masking, Outcome, STORE, contents, ensure, for_seeds, labelled, options, verify_clean,
};
use crate::disk::sim::{Image, Sim};
use crate::{Batch, Error, GzStore, Options, Progress, RepairReport};

/// A small store with overwrites, deletes, touches, a value in parts, several segments and several runs.
pub struct Sample {
    pub image: Image,
    pub model: Contents,
    /// The disk at each earlier flush.
    earlier: Vec<Image>,
    /// Every key that ever had a value, and one that never had.
    keys: Vec<Vec<u8>>,
    /// The contents with each length of the journal, which when cut looks like one that is torn.
    torn: Vec<Contents>,
}

impl Sample {
    pub fn new(masking: bool, closed: bool, salt: u8) -> Self {
        let sim = Sim::default();
        let options = options(&sim).segment_size(600).block_size(60).auto_compact(false);
        let store = if masking { options.codec(Masking).dictionary(true) } else { options }
            .open(STORE)
            .unwrap();
        let value = |round: u8, len: u8| {
            Vec::from_iter((0..len).map(|at| b'a' + (at + salt + 3 * round) % 23))
        };
        let mut earlier = Vec::new();
        for round in 0..6 {
            let mut batch = Batch::new();
            (round..round + 3).for_each(|number| {
                batch.put(format!("key{number}"), value(round + number, 20 * (number % 4) + round))
            });
            batch.delete(format!("key{}", round / 2));
            if round > 3 {
                batch.touch_with("key3", crate::Attributes::new().metadata(&[round]));
            }
            store.write(batch).unwrap();
            match round {
                1 => store.put("parts", value(0, 150).repeat(3)).unwrap(),
                2 => store.compact().unwrap(),
                3 => store.put("streamed", value(1, 130).repeat(4)).unwrap(),
                _ => {}
            }
            store.flush().unwrap();
            earlier.push(sim.image());
        }
        let mut torn = vec![contents(&store).unwrap()];
        for key in ["key5", "key6", "key9"] {
            store.put(key, value(9, 30)).unwrap();
            torn.push(contents(&store).unwrap());
        }
        store.sync().unwrap();
        let (model, killed) = (contents(&store).unwrap(), sim.image());
        store.close().unwrap();
        let keys = (0..11)
            .map(|number| format!("key{number}"))
            .chain(["parts".into(), "streamed".into()])
            .map(Vec::from)
            .collect();
        Self {
            image: if closed { sim.image() } else { killed },
            model,
            earlier,
            keys,
            torn: if closed { Vec::new() } else { torn },
        }
    }

    fn files(&self) -> Vec<(PathBuf, Vec<u8>)> {
        self.image.files().into_iter().filter(|(_, bytes)| !bytes.is_empty()).collect()
    }

    /// The keys whose gets fail, provided that all the others are right.
    fn failed_gets(&self, store: &GzStore) -> Outcome<Vec<Vec<u8>>> {
        let mut failed = Vec::new();
        for key in &self.keys {
            let get = || {
                let (value, stat) = (store.get(key)?, store.stat(key)?);
                Ok(value.zip(stat).map(|(value, stat)| [value, stat.metadata].concat()))
            };
            match get() {
                Err(Error::Corrupt { .. }) => failed.push(key.clone()),
                got => ensure(got?.as_ref() == self.model.get(key), || {
                    format!("a wrong answer for {}", key.escape_ascii())
                })?,
            }
        }
        Ok(failed)
    }

    /// Reads a store in each way, each on a handle of its own, so that none profits from an index
    /// that another has rebuilt. Only the keys in `harmed` may fail, and no failure may be silent.
    fn check_reads(
        &self,
        open: impl Fn() -> crate::Result<GzStore>,
        harmed: &[&Vec<u8>],
    ) -> Outcome {
        let failed = self.failed_gets(&open()?)?;
        ensure(failed.iter().all(|key| harmed.contains(&key)), || {
            format!("damage spread to {failed:?}")
        })?;
        let listings: [Vec<_>; 2] = [open()?.scan().take(1000).collect(), open()?.iter().collect()];
        for entries in listings {
            let (mut seen, mut errors) = (Contents::new(), 0);
            for entry in entries {
                match entry.and_then(labelled) {
                    Err(Error::Corrupt { .. }) => errors += 1,
                    pair => seen.extend([pair?]),
                }
            }
            let mut expected = self.model.clone();
            expected
                .retain(|key, _| seen.contains_key(key) || errors == 0 || !harmed.contains(&key));
            ensure(seen == expected, || "a listing is wrong or short".into())?;
        }
        Ok(())
    }

    /// Checks a damaged disk. Only damage in `segments/` or `journal/` may cost anything.
    fn check(&self, image: &Image, path: &Path, may_look_torn: &[Contents]) -> Outcome {
        let derived = !path.to_string_lossy().contains("/segments/")
            && !path.to_string_lossy().contains("/journal/");
        let found = options(&Sim::new(image.clone())).verify(STORE, &Progress::new())?.damage;
        let seen = || {
            options(&Sim::new(image.clone()))
                .open_read_only(STORE)
                .ok()
                .and_then(|store| contents(&store).ok())
        };
        if found.is_empty() {
            return ensure(seen().is_some_and(|seen| may_look_torn.contains(&seen)), || {
                "verify found nothing".into()
            });
        }
        let harmed = Vec::from_iter(found.iter().flat_map(|damage| &damage.keys));
        ensure(!derived || harmed.is_empty(), || "damage to a derived file cost a value".into())?;
        for open in [Options::open_read_only, Options::open] {
            let open = || open(&options(&Sim::new(image.clone())), STORE);
            match open() {
                Err(Error::Corrupt { .. }) if !derived => {}
                _ => self.check_reads(open, &harmed)?,
            }
        }
        let (report, repaired) = repair(image)?;
        if derived {
            ensure(repaired == self.model, || format!("repair lost data: {report:?}"))?;
            let end_unconfirmed = path.ends_with("MANIFEST") && report.end_unconfirmed;
            ensure(report == RepairReport { end_unconfirmed, ..RepairReport::default() }, || {
                format!("{report:?}")
            })?;
        }
        // The keys of a journal's unreadable directory are gone with it. The index knows all the
        // others.
        let in_journal = path.to_string_lossy().contains("/journal/");
        ensure(in_journal || !report.keys_unknown, || {
            format!("repair gave up on names: {report:?}")
        })?;
        let unnamed = report.keys_unknown;
        for key in self.keys.iter().filter(|_| !unnamed) {
            let (was, is) = (self.model.get(key), repaired.get(key));
            let right = (report.lost.contains(key), report.reverted.contains(key))
                == (was.is_some() && is.is_none(), is.is_some() && is != was);
            ensure(right, || format!("repair misreports {}: {report:?}", key.escape_ascii()))?;
        }
        Ok(())
    }
}

/// Repairs, and checks that the result is a sound store.
pub fn repair(image: &Image) -> Outcome<(RepairReport, Contents)> {
    let sim = Sim::new(image.clone());
    let report = options(&sim).repair(STORE, &Progress::new())?;
    verify_clean(&sim, STORE)?;
    let store = options(&sim).open(STORE)?;
    let repaired = contents(&store)?;
    store.put("new", "value")?;
    store.close()?;
    Ok((report, repaired))
}

fn for_samples(check: impl Fn(&Sample, u64) -> Outcome + Sync) {
    for_seeds(0..4, |seed| check(&Sample::new(seed & 1 == 1, seed & 2 == 0, 0), seed));
}

#[test]
fn a_flipped_byte_never_gives_a_wrong_answer() {
    for_samples(|sample, _| {
        for (path, bytes) in sample.files() {
            for at in 0..bytes.len() {
                let mut flipped = bytes.clone();
                flipped[at] ^= 1 << (at % 8);
                // Only the note of the sync, at the journal's very end, can be lost unnoticed.
                let torn = &sample.torn[sample.torn.len().saturating_sub(1)..];
                let checked =
                    sample.check(&sample.image.with_file(&path, Some(&flipped)), &path, torn);
                checked
                    .map_err(|complaint| format!("byte {at} of {}: {complaint}", path.display()))?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_cut_or_deleted_file_never_gives_a_wrong_answer() {
    for_samples(|sample, _| {
        for (path, bytes) in sample.files() {
            for cut in (0..bytes.len()).map(|len| Some(&bytes[..len])).chain([None]) {
                let checked =
                    sample.check(&sample.image.with_file(&path, cut), &path, &sample.torn);
                checked.map_err(|complaint| {
                    format!("{} cut to {:?}: {complaint}", path.display(), cut.map(<[u8]>::len))
                })?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_file_from_another_store_is_noticed() {
    for_samples(|sample, seed| {
        let other = Sample::new(seed & 1 == 1, seed & 2 == 0, 1).files();
        for (path, _) in sample.files() {
            for (source, bytes) in
                other.iter().filter(|(source, _)| source.parent() == path.parent())
            {
                let checked = sample.check(&sample.image.with_file(&path, Some(bytes)), &path, &[]);
                checked.map_err(|complaint| {
                    format!("{} in place of {}: {complaint}", source.display(), path.display())
                })?;
            }
        }
        Ok(())
    });
}

#[test]
fn a_file_restored_from_an_older_copy_brings_back_no_older_value() {
    for_samples(|sample, _| {
        let current = sample.files();
        for (path, bytes) in sample
            .earlier
            .iter()
            .flat_map(Image::files)
            .filter(|file| !file.1.is_empty() && !current.contains(file))
        {
            // One that the store no longer has is merely left over, and so is a manifest that is
            // one write behind.
            let checked = sample.check(
                &sample.image.with_file(&path, Some(&bytes)),
                &path,
                std::slice::from_ref(&sample.model),
            );
            checked.map_err(|complaint| format!("an older {}: {complaint}", path.display()))?;
        }
        Ok(())
    });
}

#[test]
fn a_whole_older_copy_laid_over_a_closed_store_brings_back_no_older_value() {
    let sample = Sample::new(false, true, 0);
    let mut kept = Vec::from_iter(sample.files().into_iter().map(|(path, _)| path));
    kept.retain(|path| path.extension().is_some_and(|end| end == "gz"));
    let mut refusals = 0;
    for earlier in &sample.earlier {
        let old_files = earlier.files().into_iter().filter(|(path, _)| !kept.contains(path));
        let mut image = old_files.fold(sample.image.clone(), |image, (path, bytes)| {
            image.with_file(&path, Some(&bytes))
        });
        // Where a compaction lies between, both states are whole, and the user must choose.
        if let Err(error) = options(&Sim::new(image.clone())).open(STORE) {
            assert!(error.to_string().contains("delete MANIFEST"), "{error}");
            image = image.with_file(&Path::new(STORE).join("MANIFEST"), None);
            refusals += 1;
        }
        assert_eq!(
            contents(&options(&Sim::new(image)).open(STORE).unwrap()).unwrap(),
            sample.model
        );
    }
    assert_eq!(refusals, 2);
}

#[test]
fn segments_whose_names_are_swapped_are_noticed_and_put_back_in_order() {
    let sample = Sample::new(false, true, 0);
    let (segments, derived): (Vec<_>, Vec<_>) = sample
        .files()
        .into_iter()
        .partition(|(path, _)| path.extension().is_some_and(|end| end == "gz"));
    for pair in segments.windows(2) {
        let swapped = sample
            .image
            .with_file(&pair[0].0, Some(&pair[1].1))
            .with_file(&pair[1].0, Some(&pair[0].1));
        sample.check(&swapped, &pair[0].0, &[]).unwrap();
        let bare = derived.iter().fold(swapped, |image, (path, _)| image.with_file(path, None));
        assert!(matches!(options(&Sim::new(bare.clone())).open(STORE), Err(Error::Corrupt { .. })));
        assert_eq!(repair(&bare).unwrap().1, sample.model);
    }
}

#[test]
fn with_only_the_segments_left_damage_is_still_noticed() {
    for masking in [false, true] {
        let sample = Sample::new(masking, true, 0);
        let (segments, derived): (Vec<_>, Vec<_>) = sample
            .files()
            .into_iter()
            .partition(|(path, _)| path.to_string_lossy().contains("/segments/"));
        let bare = derived
            .iter()
            .fold(sample.image.clone(), |image, (path, _)| image.with_file(path, None));
        for (path, bytes) in segments {
            for at in (0..bytes.len()).step_by(3) {
                let mut flipped = bytes.clone();
                flipped[at] ^= 0x10;
                let image = bare.with_file(&path, Some(&flipped));
                match options(&Sim::new(image.clone())).open(STORE) {
                    Err(error) => assert!(
                        matches!(error, Error::Corrupt { .. })
                            && error.to_string().contains("repair"),
                        "{error}"
                    ),
                    Ok(store) => drop(sample.failed_gets(&store).unwrap()),
                }
                let (report, repaired) = repair(&image).unwrap();
                assert!(
                    report
                        .damage
                        .iter()
                        .any(|damage| damage.path == path && damage.bytes.contains(&(at as u64))),
                    "{report:?}"
                );
                let saved = sample
                    .model
                    .iter()
                    .filter(|&(key, value)| repaired.get(key) == Some(value))
                    .count();
                assert!(
                    saved + 3 >= sample.model.len(),
                    "byte {at} of {} cost more than a block",
                    path.display()
                );
                assert!(report.end_unconfirmed);
                let is_named = |key| report.lost.contains(key) || report.reverted.contains(key);
                let mut changed =
                    sample.keys.iter().filter(|key| repaired.get(*key) != sample.model.get(*key));
                assert!(report.keys_unknown || changed.all(is_named), "{report:?}");
            }
        }
    }
}

#[test]
fn a_journal_notices_that_the_flushed_writes_before_it_are_gone() {
    let sim = Sim::default();
    let store = options(&sim).open(STORE).unwrap();
    store.put("flushed", "value").unwrap();
    store.flush().unwrap();
    store.put("journaled", "value").unwrap();
    let lost = sim
        .image()
        .files()
        .into_iter()
        .filter(|(path, _)| !path.to_string_lossy().contains("/journal/"));
    let image = lost.fold(sim.image(), |image, (path, _)| image.with_file(&path, None));
    assert!(matches!(options(&Sim::new(image)).open(STORE), Err(Error::Corrupt { .. })));
}

#[test]
fn a_damaged_dictionary_is_read_from_another_segment_even_without_a_manifest() {
    let sample = Sample::new(true, true, 0);
    let dictionary = options(&Sim::new(sample.image.clone()))
        .open(STORE)
        .unwrap()
        .dictionary()
        .unwrap()
        .unwrap();
    let find = |bytes: &[u8]| {
        bytes[..200].windows(dictionary.len()).position(|window| window == dictionary)
    };
    let (path, mut bytes) = sample
        .files()
        .into_iter()
        .rfind(|(path, bytes)| {
            path.to_string_lossy().contains("/segments/") && find(bytes).is_some()
        })
        .unwrap();
    let at = find(&bytes).unwrap();
    bytes[at] ^= 1;
    let image = sample
        .image
        .with_file(&path, Some(&bytes))
        .with_file(&Path::new(STORE).join("MANIFEST"), None);
    assert_eq!(repair(&image).unwrap().1, sample.model);
}

#[test]
fn a_replaced_segment_is_kept_while_its_successor_is_damaged() {
    let sample = Sample::new(false, true, 0);
    let first_segment = |image: &Image| {
        image
            .files()
            .into_iter()
            .filter(|(path, _)| path.to_string_lossy().contains("/segments/"))
            .min()
            .unwrap()
    };
    let ((old_path, old), (path, mut bytes)) =
        (first_segment(&sample.earlier[0]), first_segment(&sample.image));
    bytes[150] ^= 1;
    let sim =
        Sim::new(sample.image.with_file(&old_path, Some(&old)).with_file(&path, Some(&bytes)));
    drop(options(&sim).open(STORE).unwrap());
    options(&sim).repair(STORE, &Progress::new()).unwrap();
    assert!(sim.image().files().iter().any(|(_, kept)| *kept == old));
}
