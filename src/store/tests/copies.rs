//! Files copied, linked, deleted and restored between stores with related histories.

use std::path::{Path, PathBuf};

use fastrand::Rng;

use super::{Contents, Outcome, contents, ensure, for_seeds, options, verify_clean};
use crate::disk::FileSystem;
use crate::disk::sim::{Image, Sim};
use crate::{Attributes, Error, GzStore, Progress};

type Files = Vec<(PathBuf, Vec<u8>)>;

/// Stores on one disk that descend from each other, or from nothing.
struct Family {
    sim: Sim,
    random: Rng,
    /// Every state that any of them has been in.
    states: Vec<Contents>,
    stores: Vec<String>,
    /// Each store's files at the end of each of its runs, with its number and its contents.
    archive: Vec<(usize, Files, Contents)>,
}

/// A store's files, by their paths within it.
fn files_of(image: &Image, store: &str) -> Files {
    let inside = |(path, bytes): (PathBuf, _)| Some((path.strip_prefix(store).ok()?.into(), bytes));
    image.files().into_iter().filter_map(inside).collect()
}

fn lay_over(image: &Image, store: &str, files: &[(PathBuf, Vec<u8>)]) -> Image {
    let lay = |image: Image, (path, bytes): &(PathBuf, Vec<u8>)| {
        image.with_file(&Path::new(store).join(path), Some(bytes))
    };
    files.iter().fold(image.clone(), lay)
}

impl Family {
    fn grow(seed: u64) -> Outcome<Self> {
        let (sim, random) = (Sim::default(), Rng::with_seed(seed));
        let mut family = Self {
            sim,
            random,
            states: vec![Contents::new()],
            stores: Vec::new(),
            archive: Vec::new(),
        };
        for _ in 0..10 {
            let number = family.random.usize(..=family.stores.len()).min(3);
            if number == family.stores.len() {
                family.add_store()?;
            }
            family.run(number)?;
        }
        Ok(family)
    }

    fn add_store(&mut self) -> Outcome {
        let path = format!("/data/{}", self.stores.len());
        if let Some(parent) = self.random.choice(&self.stores) {
            let files = files_of(&self.sim.image(), parent);
            match self.random.u8(..7) {
                0 => {}
                1 | 2 => options(&self.sim).open_read_only(parent)?.backup(&path)?,
                way => {
                    self.sim = Sim::new(lay_over(&self.sim.image(), &path, &files));
                    for (name, _) in files.iter().filter(|_| way > 4) {
                        self.sim.remove(&Path::new(&path).join(name))?;
                        self.sim
                            .link(&Path::new(parent).join(name), &Path::new(&path).join(name))?;
                    }
                }
            }
        }
        self.stores.push(path);
        Ok(())
    }

    /// Opens a store, writes, and closes or kills it. No other store may change meanwhile.
    fn run(&mut self, number: usize) -> Outcome {
        let (path, random) = (&self.stores[number], &mut self.random);
        let others = |sim: &Sim| {
            Vec::from_iter(
                self.stores
                    .iter()
                    .filter(|other| *other != path)
                    .map(|other| files_of(&sim.image(), other)),
            )
        };
        let before = others(&self.sim);
        let store = options(&self.sim).segment_size(700).block_size(0).level(0).open(path)?;
        for _ in 0..random.u8(1..12) {
            let key = [random.u8(..5)];
            match random.u8(..12) {
                0 => store.compact()?,
                1 => store.flush()?,
                2 | 3 => store.delete(key)?,
                // Values of one length, stored as they are, give related stores the same layout.
                _ => store.put_with(
                    key,
                    random.u128(..).to_le_bytes(),
                    Attributes::new().time(std::time::UNIX_EPOCH),
                )?,
            }
            self.states.push(contents(&store)?);
        }
        store.sync()?;
        let (last, killed) = (contents(&store)?, self.sim.image());
        store.close()?;
        if random.u8(..4) == 0 {
            self.sim = Sim::new(killed);
        }
        self.archive.push((number, files_of(&self.sim.image(), path), last));
        ensure(others(&self.sim) == before, || "a writer changed another store".into())
    }

    /// The disk with some of a store's files deleted, or replaced by those of any store at any time.
    fn meddle(&mut self, path: &str) -> Image {
        let mut image = self.sim.image();
        for _ in 0..self.random.u8(1..3) {
            let own = files_of(&image, path);
            let (_, files, _) = &self.archive[self.random.usize(..self.archive.len())];
            let folder =
                ["", "", "segments", "journal", "index", "MANIFEST"][self.random.usize(..6)];
            let share = [1, 1, 2, 4][self.random.usize(..4)];
            let mut chosen = |files: &Files| {
                Vec::from_iter(
                    files
                        .iter()
                        .filter(|(name, _)| {
                            name.starts_with(folder) && self.random.u8(..share) == 0
                        })
                        .cloned(),
                )
            };
            let (doomed, copied) = (chosen(&own), chosen(files));
            if self.random.u8(..4) == 0 {
                image = doomed.iter().fold(image, |image, (name, _)| {
                    image.with_file(&Path::new(path).join(name), None)
                });
            } else {
                image = lay_over(&image, path, &copied);
            }
        }
        image
    }

    /// Whether what can be read of a store is all from one state that existed.
    fn check_state(&self, store: &GzStore) -> Outcome {
        let mut answers = Vec::new();
        for key in (0..5).map(|key| vec![key]) {
            match store.get(&key) {
                Err(Error::Corrupt { .. }) => {}
                value => answers.push((key, value?)),
            }
        }
        let fits =
            |state: &Contents| answers.iter().all(|(key, value)| state.get(key) == value.as_ref());
        ensure(self.states.iter().any(fits), || "the store is in a state that never existed".into())
    }

    fn check(&self, image: &Image, path: &str) -> Outcome {
        let sim = Sim::new(image.clone());
        let before = files_of(image, path);
        for writable in [false, true] {
            let opened = if writable {
                options(&sim).auto_compact(false).open(path)
            } else {
                options(&sim).open_read_only(path)
            };
            match opened {
                Ok(store) => self.check_state(&store)?,
                Err(Error::NotAStore { .. })
                    if !before.iter().any(|(name, _)| name.starts_with("segments")) =>
                {
                    return Ok(());
                }
                Err(error) => {
                    ensure(matches!(error, Error::Corrupt { .. }), || error.to_string())?;
                    let is_data = |(name, _): &&(PathBuf, Vec<u8>)| !name.ends_with("LOCK");
                    let same = files_of(&sim.image(), path)
                        .iter()
                        .filter(is_data)
                        .eq(before.iter().filter(is_data));
                    ensure(same, || "a refusal changed a file".into())?;
                }
            }
        }
        self.check_nothing_unique_is_deleted(image, &sim.image(), path)?;

        let sim = Sim::new(image.clone());
        let report = options(&sim).repair(path, &Progress::new())?;
        verify_clean(&sim, path)?;
        if report.damage.is_empty() {
            let checked = self.check_state(&options(&sim).open_read_only(path)?);
            checked.map_err(|complaint| format!("{complaint} after {report:?}"))?;
        }
        // With no file to state the level, what is saved is compressed and cannot be searched for.
        if report.end_unconfirmed && !before.iter().any(|(name, _)| name.starts_with("segments")) {
            return Ok(());
        }
        self.check_nothing_unique_is_deleted(image, &sim.image(), path)
    }

    /// A value whose bytes have left the folder must have been overwritten or deleted on the way to
    /// the state that the store is in, or lie in a journal that has been packed.
    fn check_nothing_unique_is_deleted(
        &self,
        before: &Image,
        after: &Image,
        path: &str,
    ) -> Outcome {
        let holds = |image: &Image, value: &[u8]| {
            let has_value = |bytes: &[u8]| bytes.windows(value.len()).any(|window| window == value);
            files_of(image, path).iter().any(|(_, bytes)| has_value(bytes))
        };
        let Ok(store) = options(&Sim::new(after.clone())).open_read_only(path) else {
            return Ok(());
        };
        // States are in the order of time, so a state's past is among those before it.
        let now = contents(&store)
            .ok()
            .and_then(|now| self.states.iter().rposition(|state| *state == now));
        let Some(now) = now else { return Ok(()) };
        for value in self.states[now..].iter().flat_map(Contents::values) {
            let is_newer =
                !self.states[..=now].iter().any(|state| state.values().any(|old| old == value));
            ensure(!is_newer || !holds(before, value) || holds(after, value), || {
                "a later write was destroyed".into()
            })?;
        }
        Ok(())
    }
}

#[test]
fn mixed_files_give_a_state_that_existed_or_a_refusal() {
    let seeds = std::env::var("GZSTORE_COPY_SEEDS").map_or(300, |count| count.parse().unwrap());
    for_seeds(0..seeds, |seed| {
        let mut family = Family::grow(seed)?;
        for round in 0..30 {
            let path = family.stores[round % family.stores.len()].clone();
            let image = family.meddle(&path);
            family.check(&image, &path).map_err(|complaint| {
                let list = |image: &Image| {
                    Vec::from_iter(
                        files_of(image, &path).into_iter().map(|(name, bytes)| (name, bytes.len())),
                    )
                };
                format!(
                    "round {round}: {complaint}\nfrom {:?}\nto {:?}",
                    list(&family.sim.image()),
                    list(&image)
                )
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_later_state_laid_over_an_earlier_one_opens_as_the_later() {
    for_seeds(0..100, |seed| {
        let family = Family::grow(seed)?;
        for (at, (number, later, expected)) in family.archive.iter().enumerate() {
            for (_, earlier, _) in family.archive[..at].iter().filter(|(other, ..)| other == number)
            {
                let mirror =
                    lay_over(&lay_over(&Image::default(), "/mirror", earlier), "/mirror", later);
                let sim = Sim::new(mirror);
                let read = contents(&options(&sim).open_read_only("/mirror")?)?;
                ensure(read == *expected, || "a reader found another state".into())?;
                let recovered = contents(&options(&sim).open("/mirror")?)?;
                ensure(recovered == *expected, || "a writer found another state".into())?;
                verify_clean(&sim, "/mirror")?;
            }
        }
        Ok(())
    });
}
