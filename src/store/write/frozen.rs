//! A journal that takes no more writes, and is being compressed.

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock};

use crate::blocks::{BlockFile, Encoding, Packer, value};
use crate::error::Result;
use crate::format::control::Settings;
use crate::journal::Journal;
use crate::store::config::block_size;
use crate::threads::{InOrder, Pool, lock};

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
    /// The blocks of each slice of the journal.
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
        let ends = table.cuts.iter().skip(1).chain([&table.end.len]);
        let mut slices = InOrder::new();
        for (&start, &end) in table.cuts.iter().zip(ends) {
            let (journal, encoding, settings) =
                (journal.clone(), encoding.clone(), settings.clone());
            slices.push(pool, move || {
                let packer = Packer::for_segment(
                    encoding.get().clone(),
                    block_size(&settings, encoding.get()),
                );
                pack(&*journal, start..end, packer)
            });
        }
        drop(table);
        Self { journal, encoding, slices }
    }
}

fn pack(journal: &dyn BlockFile, range: Range<u64>, mut packer: Packer) -> Result<Vec<u8>> {
    let mut blocks = journal.blocks(range)?;
    while let Some(block) = blocks.read()? {
        value::for_each_record(journal, &block, &mut Vec::new(), |record, _, data| {
            packer.push(record, data)
        })?;
    }
    packer.finish()
}
