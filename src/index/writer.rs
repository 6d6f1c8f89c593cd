//! Writes a run from sorted entries, in memory that does not grow with their number.

use std::sync::Arc;

use super::run::{Run, Storage};
use crate::disk::{self, Disk, File, Folder, TempName};
use crate::error::Result;
use crate::format::filter::{self, KeyHash};
use crate::format::node::{Address, Extent, Footer, NodeWriter, Root};
use crate::format::{checksum, names};

/// Nodes are searched from their start, so they are short.
const LEAF_LEN: usize = 768;
const BRANCH_LEN: usize = 384;
/// Parents are written in batches, so that branches fill pages of their own. Strewn among the
/// leaves, they would take ten times the page cache, and a cold get a read for each level.
const ORPHAN_BYTES: usize = 256 << 10;
/// Each filter covers this many neighbouring keys.
const KEYS_PER_FILTER: usize = 1 << 18;

pub struct RunWriter {
    disk: Disk,
    output: RunOutput,
    keys: Tree,
    filters: Tree,
    hashes: Vec<KeyHash>,
    payload: Vec<u8>,
    count: u64,
}

struct RunOutput {
    id: u64,
    file: Option<(File, TempName)>,
    buffer: Vec<u8>,
    flushed: u64,
    checksum: u32,
}

impl RunOutput {
    fn offset(&self) -> u64 {
        self.flushed + self.buffer.len() as u64
    }

    fn flush(&mut self) -> Result<()> {
        if let Some((file, _)) = &self.file {
            file.write(self.flushed, &self.buffer)?;
            self.checksum = checksum(self.checksum, &self.buffer);
            self.flushed += self.buffer.len() as u64;
            self.buffer.clear();
        }
        Ok(())
    }
}

/// The levels of a tree, leaves first.
#[derive(Default)]
struct Tree(Vec<Level>);

#[derive(Default)]
struct Level {
    open: NodeWriter,
    /// The nodes that are written, with their last keys, and that no parent lists yet.
    orphans: Vec<(Vec<u8>, Extent)>,
    orphan_bytes: usize,
}

impl Level {
    fn write_node(&mut self, output: &mut RunOutput) {
        let offset = output.offset();
        let last_key = self.open.finish(output.id, offset, &mut output.buffer);
        self.orphan_bytes += size_of::<(Vec<u8>, Extent)>() + last_key.len();
        self.orphans.push((last_key, Extent { offset, len: output.offset() - offset }));
    }
}

impl Tree {
    #[inline]
    fn push(&mut self, output: &mut RunOutput, depth: usize, key: &[u8], payload: &[u8]) {
        if depth == self.0.len() {
            self.0.push(Level::default());
        }
        let level = &mut self.0[depth];
        if level.open.is_full(if depth == 0 { LEAF_LEN } else { BRANCH_LEN }) {
            level.write_node(output);
            if level.orphan_bytes >= ORPHAN_BYTES {
                self.promote(output, depth);
            }
        }
        self.0[depth].open.push(key, payload);
    }

    fn promote(&mut self, output: &mut RunOutput, depth: usize) {
        self.0[depth].orphan_bytes = 0;
        let mut payload = Vec::new();
        for (last_key, extent) in std::mem::take(&mut self.0[depth].orphans) {
            payload.clear();
            extent.put(&mut payload);
            self.push(output, depth + 1, &last_key, &payload);
        }
    }

    fn finish(mut self, output: &mut RunOutput) -> Root {
        let mut height = 0;
        while let Some(level) = self.0.get_mut(height) {
            level.write_node(output);
            height += 1;
            match self.0[height - 1].orphans[..] {
                [(_, extent)] if height == self.0.len() => {
                    return Root { extent, height: height as u64 };
                }
                _ => self.promote(output, height - 1),
            }
        }
        Root::default()
    }
}

impl RunWriter {
    /// Without the right to change files, the run stays in memory.
    pub fn new(disk: &Disk) -> Result<Self> {
        let id = disk::new_id();
        let create = || TempName::create(disk, Folder::Index, names::run(id));
        let file = disk.is_writable().then(create).transpose()?;
        Ok(Self {
            disk: disk.clone(),
            output: RunOutput { id, file, buffer: Vec::new(), flushed: 0, checksum: 0 },
            keys: Tree::default(),
            filters: Tree::default(),
            hashes: Vec::new(),
            payload: Vec::new(),
            count: 0,
        })
    }

    /// Adds an entry whose key is greater than all before.
    #[inline]
    pub fn push(&mut self, key: &[u8], address: Option<Address>) -> Result<()> {
        self.payload.clear();
        Address::put(address, &mut self.payload);
        self.keys.push(&mut self.output, 0, key, &self.payload);
        self.hashes.push(KeyHash::of(key));
        self.count += 1;
        if self.hashes.len() == KEYS_PER_FILTER {
            self.write_filter();
        }
        if self.output.buffer.len() >= 1 << 20 { self.output.flush() } else { Ok(()) }
    }

    fn write_filter(&mut self) {
        let (Some(leaves), false) = (self.keys.0.first(), self.hashes.is_empty()) else { return };
        let offset = self.output.offset();
        filter::put(&mut self.output.buffer, self.output.id, offset, &self.hashes);
        self.hashes.clear();
        self.payload.clear();
        Extent { offset, len: self.output.offset() - offset }.put(&mut self.payload);
        self.filters.push(&mut self.output, 0, &leaves.open.last_key, &self.payload);
    }

    /// Completes the run. Its file goes away again unless a manifest comes to list it.
    pub fn finish(mut self) -> Result<Arc<Run>> {
        self.write_filter();
        let mut output = self.output;
        let (keys, filters) = (self.keys.finish(&mut output), self.filters.finish(&mut output));
        let footer = Footer {
            keys,
            filters,
            count: self.count,
            file_checksum: checksum(output.checksum, &output.buffer),
        };
        footer.put(output.id, output.offset(), &mut output.buffer);
        output.flush()?;
        let Some((file, name)) = output.file else {
            return Run::new(&self.disk, output.id, Storage::Memory(output.buffer), None);
        };
        // Or a power cut could leave a manifest that lists a torn run.
        file.sync()?;
        Run::new(&self.disk, output.id, Storage::File(file), Some(name))
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Bound;

    use super::*;
    use crate::disk::sim::Sim;
    use crate::index::{Direction, Merged, lookup};

    #[test]
    fn trees_of_every_shape_hold_their_keys() {
        let disk = Disk::new(Arc::new(Sim::default()), "/store".as_ref(), false).unwrap();
        // Two of these keys fill a node, and sixteen nodes a batch of orphans.
        let key = |number: u64| number.to_be_bytes().repeat(2048);
        let address = |offset| Address { position: 1, offset, slot: 0, len: 0, stored: 1 };
        for count in 0..140 {
            let mut writer = RunWriter::new(&disk).unwrap();
            (0..count).for_each(|at| writer.push(&key(2 * at), Some(address(at))).unwrap());
            let runs = [writer.finish().unwrap()];
            let mut walk =
                Merged::new(&runs, Vec::new(), Direction::Backward, Bound::Unbounded).unwrap();
            for at in (0..count).rev() {
                assert_eq!(lookup(&runs, &key(2 * at)).unwrap(), Some(address(at)));
                assert_eq!(lookup(&runs, &key(2 * at + 1)).unwrap(), None);
                assert!(walk.read().unwrap() == Some((&key(2 * at), Some(address(at)))));
            }
            assert!(walk.read().unwrap().is_none());
        }
    }
}
