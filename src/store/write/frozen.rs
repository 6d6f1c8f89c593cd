//! A journal that takes no more writes, and is being compressed in the order of its keys.

use std::sync::{Arc, Mutex};

use super::tombstone;
use crate::blocks::value::Label;
use crate::blocks::{BlockFile, Encoding, Packer, value};
use crate::error::Result;
use crate::format::control::Settings;
use crate::format::node::Address;
use crate::journal::Journal;
use crate::store::training::Trainer;
use crate::threads::{InOrder, Pool, lock};

/// Packers share out a journal in slices of about this many bytes.
const SLICE_BYTES: u64 = 512 << 10;

/// A journal's encoding. Choosing it may mean training, so that is left to the first packer.
pub struct LazyEncoding {
    trainer: Arc<Trainer>,
    journal: Arc<Journal>,
    sorted: Arc<[u32]>,
    chosen: Mutex<Option<Arc<Encoding>>>,
}

impl LazyEncoding {
    pub fn get(&self) -> Result<Arc<Encoding>> {
        match &mut *lock(&self.chosen) {
            Some(chosen) => Ok(chosen.clone()),
            open => {
                Ok(open.insert(self.trainer.encoding_for(&self.journal, &self.sorted)?).clone())
            }
        }
    }
}

pub struct Frozen {
    pub journal: Arc<Journal>,
    pub encoding: Arc<LazyEncoding>,
    /// The numbers of the records to keep, in the order of their keys.
    pub sorted: Arc<[u32]>,
    /// The blocks of each slice of those.
    pub slices: InOrder<'static, Vec<u8>>,
}

impl Frozen {
    pub fn new(
        journal: Arc<Journal>,
        trainer: Arc<Trainer>,
        settings: &Settings,
        pool: &Pool<'static>,
    ) -> Self {
        let table = journal.table();
        let (sorted, mut slices) = (Arc::<[u32]>::from(table.sorted()), InOrder::new());
        let encoding = Arc::new(LazyEncoding {
            trainer,
            journal: journal.clone(),
            sorted: sorted.clone(),
            chosen: Mutex::new(None),
        });
        let mut left = sorted.iter().peekable();
        while left.peek().is_some() {
            let (mut numbers, mut bytes) = (Vec::new(), 0);
            while let Some(&number) = left.next_if(|_| bytes < SLICE_BYTES) {
                let (key, address) = table.records.get(number);
                let stored =
                    |it: Address| it.stored + it.touch.map_or(0, |touch| touch.stored.into());
                bytes += address.map_or(key.len() as u64, stored);
                numbers.push(number);
            }
            let (journal, encoding, size) =
                (journal.clone(), encoding.clone(), settings.block_size);
            slices.push(pool, move || pack(&journal, &numbers, Packer::new(encoding.get()?, size)));
        }
        drop(table);
        Self { journal, encoding, sorted, slices }
    }
}

fn pack(journal: &Journal, numbers: &[u32], mut packer: Packer) -> Result<Vec<u8>> {
    let (table, journal) = (journal.table(), journal as &dyn BlockFile);
    for &number in numbers {
        let (key, address) = table.records.get(number);
        let Some(address) = address else {
            packer.push(&tombstone(key), &[])?;
            continue;
        };
        let label = address.touch.map(|touch| Label::read(journal, key, &touch)).transpose()?;
        if let Some(label) = label.as_ref().filter(|_| address.is_touch()) {
            packer.push(&label.record(key), &[])?;
            continue;
        }
        value::for_each_part(journal, key, &address, |body, part| {
            let data = body.data(&part.current)?;
            let record = journal.or_corrupt(address.offset, part.head())?;
            packer.push(&label.as_ref().map_or(record, |label| label.on(record)), data)
        })?;
    }
    packer.finish()
}
