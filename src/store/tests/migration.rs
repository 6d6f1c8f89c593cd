//! Stores of format 1, opened for writing, with a power cut at every step.

use std::path::Path;

use fastrand::Rng;

use super::crash::{Harness, one_of, power_cut};
use super::{Outcome, STORE, contents, ensure, for_seeds, options, verify_clean};
use crate::disk::sim::{Image, Sim};
use crate::format::manifest::Manifest;

fn frozen(name: &str) -> Image {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/format-1").join(name);
    let files =
        walkdir::WalkDir::new(&source).into_iter().flatten().filter(|entry| entry.path().is_file());
    files.fold(Image::default(), |image, file| {
        let path = Path::new(STORE).join(file.path().strip_prefix(&source).unwrap());
        image.with_file(&path, Some(&std::fs::read(file.path()).unwrap()))
    })
}

fn migrate(image: Image, seed: u64) -> Outcome {
    let (harness, random) = (Harness::default(), &mut Rng::with_seed(seed));
    let sim = harness.recording(image);
    let reader = options(&sim).open_read_only(STORE)?;
    let (mut models, keys) = (vec![contents(&reader)?], reader.stats()?.keys);
    ensure(keys == models[0].len() as u64 && keys > 80, || format!("{keys} keys were counted"))?;
    ensure(harness.take_history(&sim).len() == 1, || "a reader changed a file".into())?;

    let store = options(&sim).open(STORE)?;
    store.put("https://example.com/7", "new")?;
    models.push(contents(&store)?);
    store.compact()?;
    store.close()?;
    for (operation, image) in harness.take_history(&sim).into_iter().enumerate() {
        for image in [power_cut(&image, random), image] {
            let sim = Sim::new(image);
            let check = || {
                verify_clean(&sim, STORE)?;
                one_of(&options(&sim).open_read_only(STORE)?, &models)?;
                one_of(&options(&sim).open(STORE)?, &models)?;
                verify_clean(&sim, STORE)
            };
            check().map_err(|complaint| format!("operation {operation}: {complaint}"))?;
        }
    }
    Ok(())
}

#[test]
fn a_migration_survives_a_crash_at_every_step() {
    for_seeds(0..6, |seed| {
        let image = frozen(["gzip", "killed"][seed as usize % 2]);
        if seed < 4 {
            return migrate(image, seed);
        }
        // As release 0.1 left a compaction that it had committed, but not moved into place.
        let segment = Path::new(STORE).join("segments/00000001-00000001-1.gz");
        let (_, bytes) = image.files().into_iter().find(|(path, _)| *path == segment).unwrap();
        let staged = Path::new(STORE).join("tmp/00000001-00000001-1.gz");
        migrate(image.with_file(&segment, None).with_file(&staged, Some(&bytes)), seed)
    });
}

#[test]
fn a_backup_of_format_1_is_counted_when_it_is_first_opened_for_writing() -> Outcome {
    let sim = Sim::new(frozen("gzip"));
    options(&sim).open_read_only(STORE)?.backup("/backup")?;
    options(&sim).open("/backup")?.close()?;
    let files = sim.image().files();
    let manifest = files.iter().find(|(path, _)| path == Path::new("/backup/MANIFEST")).unwrap();
    let (manifest, _) = Manifest::parse(&manifest.1).unwrap();
    assert!(manifest.state.counted);
    assert!(manifest.segments.iter().map(|meta| meta.live.values).sum::<u64>() > 80);
    Ok(())
}
