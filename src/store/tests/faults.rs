//! A full disk, a short write, a read error and a failed sync, each at every operation.

use fastrand::Rng;

use super::crash::{one_of, power_cut};
use super::workload::{Step, Workload};
use super::{Outcome, STORE, ensure, for_seeds, options, verify_clean};
use crate::Error;
use crate::disk::sim::{Fault, Sim};

/// Returns false if the workload ended before the fault was due.
fn run(workload: &Workload, fault: Fault, countdown: u64) -> Outcome<bool> {
    let (sim, mut open) = (Sim::default(), None);
    sim.controls().fault = Some((fault, countdown));
    let failure = (0..workload.steps.len())
        .find_map(|number| Some((number, workload.run_step(number, &sim, &mut open).err()?)));
    if !sim.controls().struck {
        return failure.map_or(Ok(false), |(_, error)| Err(error.into()));
    }
    let mut allowed = &workload.models[workload.steps.len()..];
    if let Some((number, error)) = &failure {
        let reported = matches!(error, Error::Io { .. } | Error::Poisoned { .. });
        ensure(reported && fault != Fault::ShortWrite, || {
            format!("the fault came out as: {error}")
        })?;
        allowed = &workload.models[*number..=number + 1];
        if let Some(store) = &open {
            one_of(store, allowed)?;
            let refused = || {
                matches!(
                    (store.put("k", "v"), store.sync()),
                    (Err(Error::Poisoned { .. }), Err(Error::Poisoned { .. }))
                )
            };
            let elsewhere = matches!(workload.steps[*number], Step::Backup(_) | Step::UpdateBackup);
            ensure(fault != Fault::FailedSync || elsewhere || refused(), || {
                "a write was taken after a failed sync".into()
            })?;
        }
    }
    ensure(failure.is_some() || fault != Fault::FailedSync, || {
        "a failed sync went unreported".into()
    })?;
    if let (Some(store), Some((number, error))) = (&open, &failure)
        && fault != Fault::FailedSync
    {
        sim.controls().fault = None;
        let went_on = store.delete("absent").and_then(|()| store.compact());
        // Only a rename that fails after its commit needs recovery.
        let is_rename = error.to_string().contains("cannot rename")
            || went_on.as_ref().is_err_and(|error| error.to_string().contains("cannot rename"));
        ensure(went_on.is_ok() || is_rename, || {
            format!("step {number} failed for good: {went_on:?}")
        })?;
        one_of(store, allowed)?;
    }
    drop(open);

    // Without a reboot, so the page cache may still show bytes that never reached the disk.
    sim.controls().fault = None;
    let store = options(&sim).open(STORE)?;
    let mut model = one_of(&store, allowed)?;
    store.put("new", "value")?;
    store.sync()?;
    model.insert("new".into(), "value".into());
    let rebooted = Sim::new(power_cut(&sim.image(), &mut Rng::with_seed(countdown)));
    one_of(&options(&rebooted).open(STORE)?, &[model])?;
    verify_clean(&rebooted, STORE).map(|()| true)
}

fn at_every_operation(fault: Fault) {
    let seeds = std::env::var("GZSTORE_FAULT_SEEDS").map_or(4, |count| count.parse().unwrap());
    for_seeds(0..seeds, |seed| {
        let (workload, mut countdown) = (Workload::new(seed), 0);
        while run(&workload, fault, countdown)
            .map_err(|complaint| format!("{fault:?} at operation {countdown}: {complaint}"))?
        {
            countdown += 1;
        }
        ensure(countdown > 30, || "the fault was hardly tried".into())
    });
}

#[test]
fn a_full_disk_loses_nothing_acknowledged() {
    at_every_operation(Fault::DiskFull);
}

#[test]
fn a_short_write_is_completed() {
    at_every_operation(Fault::ShortWrite);
}

#[test]
fn a_read_error_is_never_taken_for_damage() {
    at_every_operation(Fault::ReadError);
}

#[test]
fn a_failed_sync_stops_writes_but_not_reads() {
    at_every_operation(Fault::FailedSync);
}
