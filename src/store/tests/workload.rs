//! Seeded sequences of operations, run beside a model.

use std::time::{Duration, UNIX_EPOCH};

use fastrand::Rng;

use super::{Contents, Masking, STORE, options};
use crate::disk::sim::Sim;
use crate::{Attributes, Batch, GzStore, GzipCodec, Options, Progress, Result};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Closes the store if it is open, and opens it with this codec.
    Reopen {
        masking: bool,
    },
    Put(Vec<u8>, Vec<u8>),
    Stream(Vec<u8>, Vec<u8>),
    Delete(Vec<u8>),
    Batch(Vec<(Vec<u8>, Option<Vec<u8>>)>),
    /// Gives a key a digit as its metadata.
    Touch(Vec<u8>, u8),
    /// Takes in a store that has this newer record.
    Merge(Vec<u8>, Vec<u8>),
    KeepShorterThan(u64),
    Sync,
    Flush,
    Compact,
    Recompress,
    Backup(String),
    UpdateBackup,
    Close,
}

pub const KEPT_BACKUP: &str = "/backups/kept";

pub struct Workload {
    pub steps: Vec<Step>,
    /// The contents before each step, and after the last.
    pub models: Vec<Contents>,
    pub sync_writes: bool,
    pub no_links: bool,
    block_size: usize,
}

impl Workload {
    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        let key = |random: &mut Rng| format!("key{}", random.u8(..12)).into_bytes();
        let value = |random: &mut Rng, len: std::ops::Range<usize>| {
            Vec::from_iter((0..random.usize(len)).map(|_| random.u8(b'a'..b'q')))
        };
        let mut steps = vec![Step::Reopen { masking: random.bool() }];
        for number in 0..40 {
            steps.push(match random.u8(..49) {
                0..17 => Step::Put(key(random), value(random, 0..260)),
                17..22 => Step::Delete(key(random)),
                22..26 => Step::Batch(
                    (0..random.u8(1..5))
                        .map(|_| (key(random), (random.u8(..4) > 0).then(|| value(random, 0..300))))
                        .collect(),
                ),
                26..28 => Step::Stream(key(random), value(random, 300..900)),
                28..32 => Step::Sync,
                32 => Step::Flush,
                33..35 => Step::Compact,
                35 => Step::Recompress,
                36 => Step::KeepShorterThan(random.u64(..400)),
                37 => Step::Backup(format!("/backups/{number}")),
                38..44 => Step::Touch(key(random), random.u8(b'0'..=b'9')),
                44 => Step::Merge(key(random), value(random, 0..260)),
                45..47 => Step::UpdateBackup,
                _ => Step::Reopen { masking: random.bool() },
            });
        }
        steps.push(Step::Close);
        let mut models = vec![Contents::new()];
        for step in &steps {
            models.push(step.apply_to(models[models.len() - 1].clone()));
        }
        Self {
            steps,
            models,
            sync_writes: random.u8(..8) == 0,
            no_links: random.bool(),
            block_size: [0, 150, 4000][random.usize(..3)],
        }
    }

    fn options(&self, sim: &Sim, masking: bool) -> Options {
        let options = options(sim)
            .segment_size(1500)
            .block_size(self.block_size)
            .sync_writes(self.sync_writes);
        if masking {
            options.codec(Masking).dictionary(true)
        } else {
            options.codec(GzipCodec::default())
        }
    }

    /// Whether all writes are durable once step `number` has returned.
    pub fn syncs(&self, number: usize) -> bool {
        match self.steps[number] {
            Step::Put(..) | Step::Delete(_) | Step::Batch(_) | Step::Stream(..) => self.sync_writes,
            Step::Touch(..) | Step::KeepShorterThan(_) | Step::Backup(_) | Step::UpdateBackup => {
                false
            }
            _ => true,
        }
    }

    pub fn run_step(&self, number: usize, sim: &Sim, open: &mut Option<GzStore>) -> Result<()> {
        // A fixed time keeps the files' lengths, and so the crash points, the same in every run.
        let attributes = Attributes::new().time(UNIX_EPOCH + Duration::from_secs(number as u64));
        match (&self.steps[number], &*open) {
            (Step::Reopen { masking }, _) => {
                open.take().map_or(Ok(()), GzStore::close)?;
                self.options(sim, *masking).open(STORE).map(|store| *open = Some(store))
            }
            (Step::Close, _) | (_, None) => open.take().map_or(Ok(()), GzStore::close),
            (Step::Put(key, value), Some(store)) => store.put_with(key, value, attributes),
            (Step::Stream(key, value), Some(store)) => {
                store.put_from_with(key, &value[..], attributes).map(drop)
            }
            (Step::Delete(key), Some(store)) => store.delete(key),
            (Step::Batch(writes), Some(store)) => {
                let mut batch = Batch::new();
                for (key, value) in writes {
                    match value {
                        Some(value) => batch.put_with(key, value, attributes),
                        None => batch.delete(key),
                    }
                }
                store.write(batch)
            }
            (Step::KeepShorterThan(len), Some(store)) => {
                store.retain(|_, stat| stat.len < *len).map(drop)
            }
            (Step::Touch(key, digit), Some(store)) => {
                store.touch_with(key, attributes.metadata(&[*digit])).map(drop)
            }
            (Step::Merge(key, value), Some(store)) => {
                let source = options(&Sim::default()).open(STORE)?;
                source.put_with(key, value, attributes)?;
                store.merge(&source.snapshot(), &Progress::new()).map(drop)
            }
            (Step::UpdateBackup, Some(store)) => store.update_backup(KEPT_BACKUP, &Progress::new()),
            (Step::Sync, Some(store)) => store.sync(),
            (Step::Flush, Some(store)) => store.flush(),
            (Step::Compact, Some(store)) => store.compact(),
            (Step::Recompress, Some(store)) => store.recompress(),
            (Step::Backup(path), Some(store)) => store.backup(path),
        }
    }
}

impl Step {
    fn apply_to(&self, mut model: Contents) -> Contents {
        match self {
            Step::Put(key, value) | Step::Stream(key, value) | Step::Merge(key, value) => {
                drop(model.insert(key.clone(), value.clone()))
            }
            Step::Delete(key) => drop(model.remove(key)),
            Step::Batch(writes) => {
                for (key, value) in writes.iter().cloned() {
                    model.remove(&key);
                    model.extend(value.map(|value| (key, value)));
                }
            }
            Step::Touch(key, digit) => {
                if let Some(value) = model.get_mut(key) {
                    value.retain(u8::is_ascii_alphabetic);
                    value.push(*digit);
                }
            }
            Step::KeepShorterThan(len) => model.retain(|_, value| {
                (value.iter().filter(|byte| byte.is_ascii_alphabetic()).count() as u64) < *len
            }),
            _ => {}
        }
        model
    }
}
