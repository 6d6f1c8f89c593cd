//! Writes a run from sorted entries, in memory that does not grow with their number.

use std::sync::Arc;

use super::run::{Run, Storage};
use crate::disk::{self, Disk, File, Folder, TempName};
use crate::error::Result;
use crate::format::filter::{self, KeyHash};
use crate::format::leaf::LeafWriter;
use crate::format::node::{self, Address, BranchWriter, Extent, Footer, Leaves, Root};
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
    leaf: LeafWriter,
    keys: Tree,
    filters: Tree,
    hashes: Vec<KeyHash>,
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

    /// Writes a node, and returns its last key and its place.
    fn put_node(&mut self, put_entries: impl FnOnce(&mut Vec<u8>) -> Vec<u8>) -> Child {
        let offset = self.offset();
        let last_key = node::put(&mut self.buffer, self.id, offset, put_entries);
        (last_key, Extent { offset, len: self.offset() - offset })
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

/// A node or a filter that is written, after its last key.
type Child = (Vec<u8>, Extent);

/// The levels of branches above some leaves or filters, lowest first.
#[derive(Default)]
struct Tree(Vec<Level>);

#[derive(Default)]
struct Level {
    open: BranchWriter,
    /// The children that no branch lists yet.
    orphans: Vec<Child>,
    orphan_bytes: usize,
}

impl Tree {
    fn push(&mut self, output: &mut RunOutput, depth: usize, child: Child) {
        if depth == self.0.len() {
            self.0.push(Level::default());
        }
        let level = &mut self.0[depth];
        level.orphan_bytes += size_of::<Child>() + child.0.len();
        level.orphans.push(child);
        if level.orphan_bytes >= ORPHAN_BYTES {
            self.adopt(output, depth);
        }
    }

    fn adopt(&mut self, output: &mut RunOutput, depth: usize) {
        self.0[depth].orphan_bytes = 0;
        for (last_key, extent) in std::mem::take(&mut self.0[depth].orphans) {
            let open = &mut self.0[depth].open;
            // A branch takes at least two entries, or a tree of long keys would never reach a root.
            if open.count >= 2 && open.bytes.len() >= BRANCH_LEN {
                let full = output.put_node(|out| open.finish(out));
                self.push(output, depth + 1, full);
            }
            self.0[depth].open.push(&last_key, extent);
        }
    }

    /// `height` is that of the children.
    fn finish(mut self, output: &mut RunOutput, height: u64) -> Root {
        let mut depth = 0;
        while depth < self.0.len() {
            self.adopt(output, depth);
            let last = output.put_node(|out| self.0[depth].open.finish(out));
            depth += 1;
            if depth == self.0.len() {
                return Root { extent: last.1, height: height + depth as u64 };
            }
            self.push(output, depth, last);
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
            leaf: LeafWriter::default(),
            keys: Tree::default(),
            filters: Tree::default(),
            hashes: Vec::new(),
            count: 0,
        })
    }

    /// Adds an entry whose key is greater than all before.
    #[inline]
    pub fn push(&mut self, key: &[u8], address: Option<Address>) -> Result<()> {
        if self.leaf.len() >= LEAF_LEN && self.leaf.count() >= 2 {
            self.write_leaf();
        }
        self.leaf.push(key, address);
        self.hashes.push(KeyHash::of(key));
        self.count += 1;
        if self.hashes.len() == KEYS_PER_FILTER {
            self.write_filter();
        }
        if self.output.buffer.len() >= 1 << 20 { self.output.flush() } else { Ok(()) }
    }

    fn write_leaf(&mut self) {
        if self.leaf.count() > 0 {
            let leaf = self.output.put_node(|out| self.leaf.finish(out));
            self.keys.push(&mut self.output, 0, leaf);
        }
    }

    fn write_filter(&mut self) {
        if !self.hashes.is_empty() {
            let offset = self.output.offset();
            filter::put(&mut self.output.buffer, self.output.id, offset, &self.hashes);
            self.hashes.clear();
            let extent = Extent { offset, len: self.output.offset() - offset };
            self.filters.push(&mut self.output, 0, (self.leaf.last_key.clone(), extent));
        }
    }

    /// Completes the run. Its file goes away again unless a manifest comes to list it.
    pub fn finish(mut self) -> Result<Arc<Run>> {
        self.write_filter();
        self.write_leaf();
        let mut output = self.output;
        let (keys, filters) =
            (self.keys.finish(&mut output, 1), self.filters.finish(&mut output, 0));
        let footer = Footer {
            keys,
            filters,
            leaves: Leaves::Columns,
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
        let address = |offset| Address { position: 1, offset, ..Address::default() };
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
