//! Power cuts and kills at every file operation, and again during the recovery.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use fastrand::Rng;

use super::workload::{KEPT_BACKUP, Step, Workload};
use super::{
    Contents, Outcome, STORE, contents, damage, ensure, for_seeds, options, salvage, verify_clean,
};
use crate::disk::sim::{Image, Sim, Site};
use crate::disk::{Disk, FileSystem};
use crate::format::names::{self, SegmentName};
use crate::store::config::Tuning;
use crate::store::engine::Engine;
use crate::store::open;
use crate::{Error, GzStore};

/// Runs crash scenarios, perhaps with one sync left out.
#[derive(Default)]
pub struct Harness {
    omitted: Option<Site>,
    states: AtomicU64,
    sites: Mutex<BTreeSet<Site>>,
}

impl Harness {
    /// A disk that keeps its image before every change.
    pub fn recording(&self, image: Image) -> Sim {
        let sim = Sim::new(image);
        let mut controls = sim.controls();
        (controls.history, controls.omitted) = (Some(Vec::new()), self.omitted);
        drop(controls);
        sim
    }

    /// The images since the last call, and the present one.
    pub fn take_history(&self, sim: &Sim) -> Vec<Image> {
        let mut controls = sim.controls();
        self.sites.lock().unwrap().extend(&controls.sites);
        let mut images = controls.history.replace(Vec::new()).unwrap_or_default();
        images.push(controls.image.clone());
        images
    }

    fn run(&self, seed: u64) -> Outcome {
        let (workload, random) = (Workload::new(seed), &mut Rng::with_seed(seed));
        let (sim, mut store, mut synced) = (self.recording(Image::default()), None, 0);
        sim.controls().no_links = workload.no_links;
        for (number, step) in workload.steps.iter().enumerate() {
            workload.run_step(number, &sim, &mut store)?;
            let images = self.take_history(&sim);
            for (operation, image) in images.iter().enumerate() {
                let done = operation + 1 == images.len();
                if done && workload.syncs(number) {
                    synced = number + 1;
                }
                let mut check = || {
                    let cut = power_cut(image, random);
                    match step {
                        Step::Backup(path) => {
                            check_backup(&cut, path, &workload.models[number..=number], done)?
                        }
                        Step::UpdateBackup => {
                            let oldest = if done { number } else { 0 };
                            check_backup(
                                &cut,
                                KEPT_BACKUP,
                                &workload.models[oldest..=number],
                                done,
                            )?
                        }
                        Step::Compact | Step::Close if done => {
                            check_segments_alone(&cut, &workload.models[number])?
                        }
                        _ => {}
                    }
                    let survivable = &workload.models[synced..=number + 1];
                    if random.u8(..4) == 0 {
                        check_repair(&cut, survivable)?;
                        check_without_manifest(&cut, survivable)?;
                    }
                    self.check(cut, survivable, survivable, random)?;
                    if random.u8(..8) == 0 {
                        check_without_manifest(image, survivable)?;
                    }
                    // A kill leaves the page cache, so it loses nothing that was acknowledged.
                    self.check(
                        image.clone(),
                        &workload.models[number + usize::from(done)..=number + 1],
                        survivable,
                        random,
                    )
                };
                check().map_err(|complaint| {
                    format!(
                        "step {number} ({:.60}), operation {operation}: {complaint}",
                        format!("{step:?}")
                    )
                })?;
            }
        }
        Ok(())
    }

    /// Recovers `image`, which must hold one of `allowed`, writes on, and cuts the power somewhere
    /// in that.
    fn check(
        &self,
        image: Image,
        allowed: &[Contents],
        after_power_cut: &[Contents],
        random: &mut Rng,
    ) -> Outcome {
        let sim = self.recording(image);
        // A crash is no damage: it costs no rebuild of the index, and a reader needs no recovery.
        if sim.image().target(&Path::new(STORE).join(names::MANIFEST)).is_ok() {
            verify_clean(&sim, STORE)?;
            one_of(&options(&sim).open_read_only(STORE)?, allowed)?;
            ensure(self.take_history(&sim).len() == 1, || "a reader changed a file".into())?;
        }
        let store = options(&sim).open(STORE)?;
        let mut models = vec![one_of(&store, allowed)?];
        let recovering = self.take_history(&sim);
        check_none_replaced(&sim.image().after_power_cut(|_| 0))?;
        verify_clean(&sim, STORE)?;
        // Enough writes to reach the sequence numbers of any journal that was cut off.
        for key in (0..random.u8(1..4)).map(|number| vec![number]) {
            store.put_with(&key, [7; 90], crate::Attributes::new().time(std::time::UNIX_EPOCH))?;
            models.push(
                models[models.len() - 1].clone().into_iter().chain([(key, vec![7; 90])]).collect(),
            );
        }
        store.close()?;
        let writing = self.take_history(&sim);

        for (images, allowed) in [(&recovering, after_power_cut), (&writing, &models)] {
            let at = random.usize(..images.len());
            let allowed = if std::ptr::eq(images, &writing) && at + 1 == images.len() {
                &models[models.len() - 1..]
            } else {
                allowed
            };
            let sim = Sim::new(power_cut(&images[at], random));
            let again = || {
                if sim.image().target(&Path::new(STORE).join(names::MANIFEST)).is_ok() {
                    verify_clean(&sim, STORE)?;
                }
                one_of(&options(&sim).open(STORE)?, allowed)
            };
            again().map_err(|complaint| format!("after a second crash: {complaint}"))?;
        }
        self.states.fetch_add(3, Relaxed);
        Ok(())
    }
}

pub fn power_cut(image: &Image, random: &mut Rng) -> Image {
    image.after_power_cut(|bound| random.usize(..bound))
}

pub fn one_of(store: &GzStore, allowed: &[Contents]) -> Outcome<Contents> {
    let found = contents(store)?;
    ensure(allowed.contains(&found), || {
        "the store is not a prefix of the history that has all synced writes".into()
    })?;
    Ok(found)
}

/// Repair may save writes from beyond a tear, but must lose none that was synced.
fn check_repair(image: &Image, allowed: &[Contents]) -> Outcome {
    if image.target(&Path::new(STORE).join(names::MANIFEST)).is_err() {
        return Ok(());
    }
    let (_, repaired) =
        damage::repair(image).map_err(|complaint| format!("repair: {complaint}"))?;
    let mut keys = allowed[0].keys().chain(repaired.keys());
    ensure(keys.all(|key| allowed.iter().any(|model| model.get(key) == repaired.get(key))), || {
        "repair lost a synced write".into()
    })
}

/// The manifest is derived, so losing it with the power costs no synced write either.
fn check_without_manifest(image: &Image, allowed: &[Contents]) -> Outcome {
    let sim = Sim::new(image.with_file(&Path::new(STORE).join(names::MANIFEST), None));
    let recovered = || {
        let found = one_of(&options(&sim).open(STORE)?, allowed)?;
        let rebooted = Sim::new(sim.image().after_power_cut(|_| 0));
        one_of(&options(&rebooted).open(STORE)?, &[found])
    };
    recovered().map(drop).map_err(|complaint| format!("without the manifest: {complaint}").into())
}

/// A backup is whole, or until it has returned may instead refuse to open.
fn check_backup(image: &Image, path: &str, allowed: &[Contents], done: bool) -> Outcome {
    let sim = Sim::new(image.clone());
    match options(&sim).open_read_only(path) {
        Err(Error::NotAStore { .. }) if !done => Ok(()),
        opened => one_of(&opened?, allowed).and_then(|_| verify_clean(&sim, path)),
    }
}

/// Other tools find no replaced segment among the others.
fn check_none_replaced(image: &Image) -> Outcome {
    let segments = Sim::new(image.clone()).list(&Path::new(STORE).join("segments"))?;
    let names = Vec::from_iter(segments.iter().filter_map(|name| SegmentName::parse(name)));
    ensure(names::unreplaced(&names).len() == names.len(), || "a replaced segment is back".into())
}

/// The segments are the whole truth.
fn check_segments_alone(image: &Image, model: &Contents) -> Outcome {
    check_none_replaced(image)?;
    let mut others = Vec::from_iter(image.files().into_iter().map(|(path, _)| path));
    others.retain(|path| !path.starts_with(Path::new(STORE).join("segments")));
    let bare = others.iter().fold(image.clone(), |image, path| image.with_file(path, None));
    one_of(&options(&Sim::new(bare)).open(STORE)?, std::slice::from_ref(model)).map(drop)
}

/// A power cut leaves a gap before a later journal. New writes then reach that journal's numbers.
fn refill_a_gap(harness: &Harness, seed: u64) -> Outcome {
    let (random, sim) = (&mut Rng::with_seed(seed), Sim::default());
    let store = options(&sim).open(STORE)?;
    store.put("fills a journal", [0; 450])?;
    store.put("beyond the gap", "")?;
    let image =
        sim.image().with_file(&Path::new(STORE).join("journal").join(names::journal(1)), None);
    let sim = harness.recording(image);
    let store = options(&sim).open(STORE)?;
    store.put_from("streamed", &[1; 600][..])?;
    let rebooted = options(&Sim::new(power_cut(&sim.image(), random))).open(STORE)?;
    one_of(&rebooted, &[contents(&store)?]).map(drop)
}

/// The last segment goes on beyond both the manifest and the journal. Those bytes are never lost.
fn cut_an_unjournaled_tail(harness: &Harness, seed: u64) -> Outcome {
    let (random, sim) = (&mut Rng::with_seed(seed), Sim::default());
    let (store, path) = (options(&sim).open(STORE)?, Path::new(STORE).join("segments/00000001.gz"));
    let segment = |image: &Image| image.files().into_iter().find(|file| file.0 == path).unwrap().1;
    store.put("committed", "")?;
    store.flush()?;
    store.put("journaled", "")?;
    store.sync()?;
    let earlier = sim.image();
    store.put("only in the tail", "")?;
    store.flush()?;
    let longer = segment(&sim.image());
    let tail = &longer[segment(&earlier).len()..];
    let sim = harness.recording(earlier.with_file(&path, Some(&longer)));
    options(&sim).open(STORE)?.close()?;
    harness.take_history(&sim).iter().try_for_each(|image| {
        let files = power_cut(image, random).files();
        ensure(files.iter().any(|(_, bytes)| bytes.ends_with(tail)), || "the tail is gone".into())
    })
}

#[test]
fn a_journal_beyond_a_gap_never_comes_back() {
    for_seeds(0..50, |seed| refill_a_gap(&Harness::default(), seed));
}

#[test]
fn folders_that_a_killed_writer_made_survive_a_power_cut() {
    let (harness, path) = (Harness::default(), "/three/new/folders");
    let creating = harness.recording(Image::default());
    drop(options(&creating).open(path).unwrap());
    for killed in harness.take_history(&creating) {
        let sim = Sim::new(killed);
        let store = options(&sim).open(path).unwrap();
        store.put("key", "value").unwrap();
        store.close().unwrap();
        let rebooted = Sim::new(sim.image().after_power_cut(|_| 0));
        assert!(options(&rebooted).open(path).unwrap().contains("key").unwrap());
    }
}

#[test]
fn a_store_that_was_just_copied_into_place_survives_a_power_cut() {
    let sim = Sim::default();
    drop(options(&sim).open(STORE).unwrap());
    let manifest =
        sim.image().files().into_iter().find(|(path, _)| path.ends_with(names::MANIFEST));
    Disk::new(Arc::new(sim.clone()), "/data/copy".as_ref(), true)
        .unwrap()
        .create_root(0o777)
        .unwrap();
    let copied = Path::new("/data/copy").join(names::MANIFEST);
    let sim = Sim::new(sim.image().with_file(&copied, Some(&manifest.unwrap().1)));
    let store = options(&sim).open("/data/copy").unwrap();
    store.put("key", "value").unwrap();
    store.close().unwrap();
    let rebooted = Sim::new(sim.image().after_power_cut(|_| 0));
    assert!(options(&rebooted).open("/data/copy").unwrap().contains("key").unwrap());
}

/// Whether a key would survive if the power were cut within the next minute or so.
fn becomes_durable(sim: &Sim, key: &str) -> bool {
    (0..6000).any(|_| {
        std::thread::sleep(Duration::from_millis(10));
        // Drawing 0 every time loses all that is not synced.
        let rebooted = Sim::new(sim.image().after_power_cut(|_| 0));
        options(&rebooted).open(STORE).unwrap().contains(key).unwrap()
    })
}

#[test]
fn a_write_reaches_the_disk_unasked_with_the_default_clock() {
    // A write waits for up to two turns of the clock.
    let delay = Tuning::default().sync_delay;
    assert!(2 * delay < Duration::from_secs(1));
    for threads in [0, 1] {
        let sim = Sim::default();
        let mut timed = options(&sim).threads(threads);
        // Only a sync can save the key, since its journal never grows old.
        timed.config.tuning = Tuning { journal_age: Duration::MAX, ..Tuning::default() };
        let store = timed.open(STORE).unwrap();
        store.put("key", "value").unwrap();
        if threads == 0 {
            std::thread::sleep(delay);
            store.put("next", "write").unwrap();
        }
        assert!(becomes_durable(&sim, "key"));
    }
}

#[test]
fn the_clock_goes_on_syncing_while_a_long_write_holds_the_lock() {
    let sim = Sim::default();
    let mut timed = options(&sim).threads(1);
    timed.config.tuning.sync_delay = Duration::from_millis(200);
    let (writer, lock) =
        open::open(&Disk::new(Arc::new(sim.clone()), STORE.as_ref(), true).unwrap(), &timed.config)
            .unwrap();
    let engine = Engine::start(writer, lock).unwrap();
    let put = |key: &'static str| {
        let record = (crate::Attributes::new().record(key.as_bytes()), &b"value"[..]);
        engine.writer.write(engine.writer.front(), std::iter::once(record)).unwrap();
    };
    put("first");
    // The first turn of the clock sees the first write, and the second syncs it.
    std::thread::sleep(Duration::from_millis(300));
    put("second");
    let _front = engine.writer.front();
    assert!(becomes_durable(&sim, "second"));
    engine.writer.sync_through(engine.writer.last_seq()).unwrap();
}

#[test]
fn writers_that_share_syncs_each_survive_a_power_cut() {
    let sim = Sim::default();
    let mut synced = options(&sim).threads(1).sync_writes(true);
    synced.config.tuning.journal_bytes = 5000;
    let store = synced.open(STORE).unwrap();
    let write = |thread: u8| {
        for key in (0..40).map(|number| [thread, number]) {
            store.put(key, "value").unwrap();
            let rebooted = Sim::new(sim.image().after_power_cut(|_| 0));
            assert!(options(&rebooted).open_read_only(STORE).unwrap().contains(key).unwrap());
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|thread| _ = scope.spawn(move || write(thread))));
}

#[test]
fn an_idle_writer_moves_its_journal_into_the_segments() {
    let mut timed = options(&Sim::default()).threads(1);
    timed.config.tuning.sync_delay = Duration::from_millis(5);
    timed.config.tuning.journal_age = Duration::from_millis(20);
    let store = timed.open(STORE).unwrap();
    store.put("key", "value").unwrap();
    let is_located = |_| {
        std::thread::sleep(Duration::from_millis(10));
        matches!(store.snapshot().locate("key"), Ok(Some(_)))
    };
    assert!((0..1000).any(is_located));
}

#[test]
fn every_crash_recovers_to_a_prefix_with_all_synced_writes() {
    let wanted =
        std::env::var("GZSTORE_CRASH_STATES").map_or(30_000, |count| count.parse().unwrap());
    let harness = Harness::default();
    for_seeds((0..).take_while(|_| harness.states.load(Relaxed) < wanted), |seed| {
        harness.run(seed)
    });
    println!("{} crash states", harness.states.load(Relaxed));
}

/// Shows that the harness has teeth, and that no sync is there for nothing.
#[test]
fn leaving_out_any_sync_is_noticed() {
    let scenarios = |harness: &Harness, seed| {
        refill_a_gap(harness, seed)
            .and_then(|()| cut_an_unjournaled_tail(harness, seed))
            .and_then(|()| salvage::crash_during_repair(harness, seed))
            .and_then(|()| salvage::crash_during_restore(harness, seed))
            .and_then(|()| harness.run(seed))
    };
    let first_pass = Harness::default();
    for_seeds(0..8, |seed| scenarios(&first_pass, seed));
    let mut sites = Vec::from_iter(first_pass.sites.into_inner().unwrap());
    // These sync a long draft early, only to move a wait out from under the appender's lock.
    sites
        .retain(|site| !["rewrite.rs", "stream.rs"].iter().any(|file| site.file().ends_with(file)));
    let unnoticed = Mutex::new(Vec::new());
    for_seeds(0..sites.len() as u64, |number| {
        let (site, harness) = (
            sites[number as usize],
            Harness { omitted: Some(sites[number as usize]), ..Harness::default() },
        );
        match (0..60).find_map(|seed| scenarios(&harness, seed).err()) {
            Some(complaint) => println!("{site}: {:.150}", complaint.to_string()),
            None => unnoticed.lock().unwrap().push(site.to_string()),
        }
        Ok(())
    });
    let unnoticed = unnoticed.into_inner().unwrap();
    assert!(unnoticed.is_empty(), "of {} syncs, these are not missed: {unnoticed:?}", sites.len());
}
