//! A journal that takes no more writes, and is being compressed in the order of its keys.

use std::sync::{Arc, Mutex, OnceLock};

use super::batch::tombstone;
use crate::blocks::{BlockFile, Encoding, Packer, value};
use crate::error::Result;
use crate::format::control::Settings;
use crate::journal::Journal;
use crate::threads::{InOrder, Pool, lock};

/// Packers share out a journal in slices of about this many bytes.
const SLICE_BYTES: u64 = 512 << 10;

/// The store's encoding at the moment that work on a journal starts, which lets a new dictionary
/// reach the journals that are still waiting.
pub struct LazyEncoding {
    current: Arc<Mutex<Arc<Encoding>>>,
    chosen: OnceLock<Arc<Encoding>>,
}

impl LazyEncoding {
    pub fn get(&self) -> &Arc<Encoding> {
        self.chosen.get_or_init(|| lock(&self.current).clone())
    }
}

pub struct Frozen {
    pub journal: Arc<Journal>,
    pub encoding: Arc<LazyEncoding>,
    /// The numbers of the records to keep, in the order of their keys.
    pub sorted: Vec<u32>,
    /// The blocks of each slice of those.
    pub slices: InOrder<'static, Vec<u8>>,
}

impl Frozen {
    pub fn new(
        journal: Arc<Journal>,
        current: Arc<Mutex<Arc<Encoding>>>,
        settings: &Settings,
        pool: &Pool<'static>,
    ) -> Self {
        let encoding = Arc::new(LazyEncoding { current, chosen: OnceLock::new() });
        let table = journal.table();
        let (sorted, mut slices) = (table.sorted(), InOrder::new());
        let mut left = sorted.iter().peekable();
        while left.peek().is_some() {
            let (mut numbers, mut bytes) = (Vec::new(), 0);
            while let Some(&number) = left.next_if(|_| bytes < SLICE_BYTES) {
                let (key, address) = table.records.get(number);
                bytes += address.map_or(key.len() as u64, |address| address.stored);
                numbers.push(number);
            }
            let (journal, encoding, size) =
                (journal.clone(), encoding.clone(), settings.block_size);
            slices.push(pool, move || {
                pack(&journal, &numbers, Packer::new(encoding.get().clone(), size))
            });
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
        value::for_each_part(journal, key, &address, |body, part| {
            let data = body.data(&part.current)?;
            packer.push(&journal.or_corrupt(address.offset, part.head())?, data)
        })?;
    }
    packer.finish()
}
