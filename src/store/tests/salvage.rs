//! A power cut in the middle of a repair.

use fastrand::Rng;

use super::crash::{Harness, power_cut};
use super::damage::{Sample, repair};
use super::{Outcome, STORE, ensure, for_seeds, options};
use crate::Progress;

/// Wherever the power goes, the damaged file is kept, and a second repair saves what the first
/// would have.
pub fn crash_during_repair(harness: &Harness, seed: u64) -> Outcome {
    let random = &mut Rng::with_seed(seed);
    let sample = Sample::new(random.bool(), random.bool(), 0);
    let mut segments = sample.image.files();
    segments.retain(|(path, _)| path.to_string_lossy().contains("/segments/"));
    let (path, mut bytes) = segments.swap_remove(random.usize(..segments.len()));
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    let damaged = sample.image.with_file(&path, Some(&bytes));
    let (_, expected) = repair(&damaged)?;

    let sim = harness.recording(damaged);
    sim.controls().no_links = random.bool();
    options(&sim).repair(STORE, &Progress::new())?;
    for (operation, image) in harness.take_history(&sim).iter().enumerate() {
        for cut in (0..4).map(|_| power_cut(image, random)) {
            ensure(cut.files().iter().any(|(_, kept)| *kept == bytes), || {
                format!("operation {operation}: the damaged file is gone")
            })?;
            ensure(repair(&cut)?.1 == expected, || {
                format!("operation {operation}: the second repair saved less")
            })?;
        }
    }
    Ok(())
}

#[test]
fn an_interrupted_repair_can_be_run_again() {
    for_seeds(0..8, |seed| crash_during_repair(&Harness::default(), seed));
}
