//! A power cut in the middle of a repair.

use fastrand::Rng;

use super::crash::{Harness, power_cut};
use super::damage::{Sample, repair};
use super::{Outcome, STORE, ensure, for_seeds, options, verify_clean};
use crate::Progress;
use crate::disk::sim::Sim;

/// Wherever the power goes, the damaged file is kept, and a second repair saves and reports
/// what the first would have.
pub fn crash_during_repair(harness: &Harness, seed: u64) -> Outcome {
    let random = &mut Rng::with_seed(seed);
    let sample = Sample::new(random.bool(), random.bool(), 0);
    let mut segments = sample.image.files();
    segments.retain(|(path, _)| path.to_string_lossy().contains("/segments/"));
    let (path, mut bytes) = segments.swap_remove(random.usize(..segments.len()));
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let damaged = sample.image.with_file(&path, Some(&bytes));
    let (report, expected) = repair(&damaged)?;

    let sim = harness.recording(damaged);
    sim.controls().no_links = random.bool();
    options(&sim).repair(STORE, &Progress::new())?;
    let history = harness.take_history(&sim);
    for (operation, image) in history.iter().enumerate() {
        for cut in (0..4).map(|_| power_cut(image, random)).chain([image.clone()]) {
            let check = || {
                ensure(cut.files().iter().any(|(_, kept)| *kept == bytes), || {
                    "the damaged file is gone".into()
                })?;
                let (again, saved) = repair(&cut)?;
                ensure(saved == expected, || "the second repair saved less".into())?;
                let looks_sound = verify_clean(&Sim::new(cut.clone()), STORE).is_ok();
                ensure(looks_sound || operation + 1 < history.len(), || {
                    "the repair did not last".into()
                })?;
                if looks_sound {
                    let text = report.to_string().into_bytes();
                    return ensure(cut.files().iter().any(|(_, kept)| *kept == text), || {
                        "the report is gone".into()
                    });
                }
                ensure((&again.lost, &again.reverted) == (&report.lost, &report.reverted), || {
                    format!("{again:?}")
                })?;
                ensure(!again.damage.is_empty(), || "the second repair found no damage".into())
            };
            check().map_err(|complaint| format!("operation {operation}: {complaint}"))?;
        }
    }
    Ok(())
}

#[test]
fn an_interrupted_repair_can_be_run_again() {
    for_seeds(0..8, |seed| crash_during_repair(&Harness::default(), seed));
}

/// A backup mends a segment at any crash point, whether the segment is flipped, cut or gone.
pub fn crash_during_restore(harness: &Harness, seed: u64) -> Outcome {
    let random = &mut Rng::with_seed(seed);
    let sample = Sample::new(random.bool(), true, 0);
    let mut segments = sample.image.files();
    segments.retain(|(path, _)| path.to_string_lossy().contains("/segments/"));
    let sim = Sim::new(sample.image);
    let store = options(&sim).open(STORE)?;
    store.backup("/backup")?;
    store.put("after the backup", "value")?;
    let expected = super::contents(&store)?;
    store.close()?;

    let (path, _) = segments.swap_remove(random.usize(..segments.len() - 1));
    let (_, mut bytes) = sim.image().files().into_iter().find(|file| file.0 == path).unwrap();
    let at = random.usize(..bytes.len());
    bytes[at] ^= 1;
    let damaged = sim
        .image()
        .with_file(&path, [Some(&bytes[..]), Some(&bytes[..at]), None][seed as usize % 3]);
    let sim = harness.recording(damaged);
    let report = options(&sim).repair_from(STORE, "/backup", &Progress::new())?;
    ensure(report.damage.is_empty() && report.restored_bytes > 0, || format!("{report:?}"))?;
    let history = harness.take_history(&sim);
    for (operation, image) in history.iter().enumerate() {
        let sim = Sim::new(power_cut(image, random));
        if operation + 1 < history.len() {
            options(&sim).repair_from(STORE, "/backup", &Progress::new())?;
        }
        verify_clean(&sim, STORE)?;
        super::crash::one_of(&options(&sim).open(STORE)?, std::slice::from_ref(&expected))?;
    }
    Ok(())
}

#[test]
fn a_backup_mends_a_segment_even_if_the_repair_is_interrupted() {
    for_seeds(0..24, |seed| crash_during_restore(&Harness::default(), seed));
}
