//! Writes a run from sorted entries, in memory that does not grow with their number.

use std::sync::Arc;

use super::run::{Home, Lease, Run, Storage};
use crate::disk::{self, Access, File, Folder};
use crate::error::Result;
use crate::format::filter::{self, KeyHash};
use crate::format::node::{Address, Extent, Footer, NodeWriter, Root};
use crate::format::{checksum, names};

/// Nodes are searched from their start, so they are short.
const LEAF_LEN: usize = 768;
const BRANCH_LEN: usize = 384;
/// Each filter covers this many neighbouring keys.
const KEYS_PER_FILTER: usize = 1 << 18;

pub struct RunWriter {
    home: Home,
    sink: Sink,
    keys: Tree,
    filters: Tree,
    hashes: Vec<KeyHash>,
    payload: Vec<u8>,
    count: u64,
}

struct Sink {
    id: u64,
    file: Option<(File, Lease)>,
    buffer: Vec<u8>,
    flushed: u64,
    checksum: u32,
}

impl Sink {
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

/// The open node of each level, leaves first.
#[derive(Default)]
struct Tree(Vec<NodeWriter>);

impl Tree {
    #[inline]
    fn push(&mut self, sink: &mut Sink, level: usize, key: &[u8], payload: &[u8]) {
        if level == self.0.len() {
            self.0.push(NodeWriter::default());
        }
        if self.0[level].is_full(if level == 0 { LEAF_LEN } else { BRANCH_LEN }) {
            self.promote(sink, level);
        }
        self.0[level].push(key, payload);
    }

    fn write_node(&mut self, sink: &mut Sink, level: usize) -> (Vec<u8>, Extent) {
        let offset = sink.offset();
        let last_key = self.0[level].finish(sink.id, offset, &mut sink.buffer);
        (last_key, Extent { offset, len: sink.offset() - offset })
    }

    fn promote(&mut self, sink: &mut Sink, level: usize) {
        let (last_key, extent) = self.write_node(sink, level);
        let mut payload = Vec::new();
        extent.put(&mut payload);
        self.push(sink, level + 1, &last_key, &payload);
    }

    fn finish(mut self, sink: &mut Sink) -> Root {
        if self.0.is_empty() {
            return Root::default();
        }
        let mut level = 0;
        while level + 1 < self.0.len() {
            self.promote(sink, level);
            level += 1;
        }
        Root { extent: self.write_node(sink, level).1, height: level as u64 + 1 }
    }
}

impl RunWriter {
    pub fn new(home: &Home) -> Result<Self> {
        let id = disk::new_id();
        let file = if home.in_memory {
            None
        } else {
            let file = home.disk.open(Folder::Index, &names::run(id), Access::Create)?;
            Some((file, Lease { disk: home.disk.clone(), id, listed: false.into() }))
        };
        Ok(Self {
            home: home.clone(),
            sink: Sink { id, file, buffer: Vec::new(), flushed: 0, checksum: 0 },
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
        self.keys.push(&mut self.sink, 0, key, &self.payload);
        self.hashes.push(KeyHash::of(key));
        self.count += 1;
        if self.hashes.len() == KEYS_PER_FILTER {
            self.write_filter();
        }
        if self.sink.buffer.len() >= 1 << 20 { self.sink.flush() } else { Ok(()) }
    }

    fn write_filter(&mut self) {
        let (Some(leaf), false) = (self.keys.0.first(), self.hashes.is_empty()) else { return };
        let offset = self.sink.offset();
        filter::put(&mut self.sink.buffer, self.sink.id, offset, &self.hashes);
        self.hashes.clear();
        self.payload.clear();
        Extent { offset, len: self.sink.offset() - offset }.put(&mut self.payload);
        self.filters.push(&mut self.sink, 0, &leaf.last_key, &self.payload);
    }

    /// Completes the run. Its file goes away again unless a manifest comes to list it.
    pub fn finish(mut self) -> Result<Arc<Run>> {
        self.write_filter();
        let mut sink = self.sink;
        let (keys, filters) = (self.keys.finish(&mut sink), self.filters.finish(&mut sink));
        let footer = Footer {
            keys,
            filters,
            count: self.count,
            file_checksum: checksum(sink.checksum, &sink.buffer),
        };
        footer.put(sink.id, sink.offset(), &mut sink.buffer);
        sink.flush()?;
        let Some((file, lease)) = sink.file else {
            return Run::new(&self.home.disk, sink.id, Storage::Memory(sink.buffer), None);
        };
        // Or a power cut could leave a manifest that lists a torn run.
        file.sync()?;
        Run::new(&self.home.disk, sink.id, Storage::File(file), Some(lease))
    }
}
