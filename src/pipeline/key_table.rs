//! A map from keys to numbers that moves to a scratch file when it outgrows memory.
//!
//! It is a hash table of pages, which doubles when one is full. A key is known by a random hash of
//! 128 bits.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;

use super::scratch::Scratch;

const MAX_MEMORY_LEN: usize = 48 << 20;
const HASH_LEN: usize = size_of::<u128>();
const ENTRY_LEN: usize = HASH_LEN + size_of::<u64>();
const PAGE_LEN: usize = 128 * ENTRY_LEN;
/// The hash of an entry that is not in use. Those come last in their page.
const FREE: u128 = 0;

type EncodedEntry = [u8; ENTRY_LEN];

pub struct KeyTable {
    pages: SpooledTempFile,
    /// There are two to this power pages, and as many leading bits of a hash choose one.
    page_bits: u32,
    hasher: RandomState,
    scratch: Scratch,
}

/// Where a key is or would go, until the table is next used.
pub struct KeySlot {
    pub value: Option<u64>,
    hash: u128,
    offset: u64,
}

impl KeyTable {
    pub fn new(scratch: Scratch) -> Self {
        let pages = scratch.buffer(MAX_MEMORY_LEN);
        Self { pages, page_bits: 0, hasher: RandomState::new(), scratch }
    }

    pub fn find(&mut self, key: &[u8]) -> io::Result<KeySlot> {
        let [high, low] = [0, 1].map(|half| u128::from(self.hasher.hash_one((half, key))));
        let hash = (high << 64 | low).max(FREE + 1);
        if self.page_bits == 0 {
            self.pages.set_len(PAGE_LEN as u64)?;
        }
        loop {
            let number = page_of(hash, self.page_bits);
            let page = self.read_page(number)?;
            for (index, entry) in page.as_chunks().0.iter().enumerate() {
                let (found, value) = decode(entry);
                if found == hash || found == FREE {
                    let offset = number * PAGE_LEN as u64 + (index * ENTRY_LEN) as u64;
                    return Ok(KeySlot { value: (found == hash).then_some(value), hash, offset });
                }
            }
            self.double()?;
        }
    }

    pub fn set(&mut self, slot: KeySlot, value: u64) -> io::Result<()> {
        let mut entry = [0; ENTRY_LEN];
        entry[..HASH_LEN].copy_from_slice(&slot.hash.to_le_bytes());
        entry[HASH_LEN..].copy_from_slice(&value.to_le_bytes());
        self.pages.seek(SeekFrom::Start(slot.offset))?;
        self.pages.write_all(&entry)
    }

    fn read_page(&mut self, number: u64) -> io::Result<[u8; PAGE_LEN]> {
        let mut page = [0; PAGE_LEN];
        self.pages.seek(SeekFrom::Start(number * PAGE_LEN as u64))?;
        self.pages.read_exact(&mut page).map(|()| page)
    }

    /// Splits each page in two by the next bit of the hash.
    fn double(&mut self) -> io::Result<()> {
        let (mut doubled, bits) = (self.scratch.buffer(MAX_MEMORY_LEN), self.page_bits + 1);
        doubled.set_len((PAGE_LEN as u64) << bits)?;
        for number in 0..1 << self.page_bits {
            let mut halves = [Vec::with_capacity(PAGE_LEN), Vec::with_capacity(PAGE_LEN)];
            for entry in self.read_page(number)?.as_chunks().0 {
                let (hash, _) = decode(entry);
                if hash != FREE {
                    halves[(page_of(hash, bits) % 2) as usize].extend_from_slice(entry);
                }
            }
            for mut half in halves {
                half.resize(PAGE_LEN, 0);
                doubled.write_all(&half)?;
            }
        }
        (self.pages, self.page_bits) = (doubled, bits);
        Ok(())
    }
}

fn page_of(hash: u128, page_bits: u32) -> u64 {
    hash.checked_shr(u128::BITS - page_bits).unwrap_or(0) as u64
}

fn decode(entry: &EncodedEntry) -> (u128, u64) {
    let hash = u128::from_le_bytes(std::array::from_fn(|at| entry[at]));
    (hash, u64::from_le_bytes(std::array::from_fn(|at| entry[HASH_LEN + at])))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_keep_their_values_as_the_table_grows_out_of_memory() {
        let folder = tempfile::tempdir().unwrap();
        let mut table = KeyTable::new(Scratch::new(folder.path().into()));
        let mut count = 0u64;
        while !table.pages.is_rolled() {
            let slot = table.find(&count.to_le_bytes()).unwrap();
            assert_eq!(slot.value, None);
            table.set(slot, count).unwrap();
            count += 1;
        }
        for key in (0..count).step_by(97) {
            assert_eq!(table.find(&key.to_le_bytes()).unwrap().value, Some(key));
        }
    }
}
