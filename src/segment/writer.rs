//! Appends blocks to a segment.

use crate::blocks::{Encoding, Indexer};
use crate::disk::{self, Access, Disk, File, Folder};
use crate::error::{Error, Result};
use crate::format::block::{Envelope, Kind, NEWLINE_MEMBER, PLAIN_GZIP_HEADER};
use crate::format::control::{Header, Mark, Settings};
use crate::format::manifest::SegmentMeta;
use crate::format::names::{self, SegmentName};
use crate::format::node::Address;

/// Java's `GZIPInputStream` recurses once for each empty member in a row, so runs are kept short.
const MAX_EMPTY_RUN: u64 = 990;

pub struct SegmentWriter {
    /// As of the last mark.
    pub meta: SegmentMeta,
    store_id: u64,
    file: File,
    len: u64,
    indexer: Indexer,
}

/// A file in `tmp/` that is removed unless it comes to be installed.
pub struct Draft {
    disk: Disk,
    name: Option<String>,
}

impl Draft {
    /// Gives the file the name of a segment, after which it stays.
    pub fn rename(mut self, folder: Folder, name: &SegmentName) -> Result<()> {
        if let Some(draft) = &self.name {
            self.disk.rename((Folder::Tmp, draft), (folder, &name.to_string()))?;
        }
        self.name = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        self.name.iter().for_each(|name| self.disk.discard(Folder::Tmp, name));
    }
}

impl SegmentWriter {
    /// Starts a segment in `tmp/`, so that `segments/` never holds a file without a header.
    pub fn create(
        disk: &Disk,
        store_id: u64,
        settings: &Settings,
        name: SegmentName,
        encoding: &Encoding,
    ) -> Result<(Self, Draft)> {
        let meta = SegmentMeta::new(name, disk::new_id(), settings.level, encoding.dictionary_id());
        let file = disk.open(Folder::Tmp, &names::draft(meta.id), Access::Create)?;
        let draft = Draft { disk: disk.clone(), name: Some(names::draft(meta.id)) };
        let header = Header {
            store_id,
            segment_id: meta.id,
            dictionary_id: meta.dictionary_id,
            settings: settings.clone(),
        };
        let mut writer = Self::resume(file, store_id, meta);
        writer.write(&writer.meta.binding().control_block(0, Kind::Header, &header.encode()))?;
        if let Some(dictionary) = &encoding.dictionary {
            let content = [&dictionary.id.to_le_bytes()[..], &dictionary.bytes].concat();
            writer.write(&writer.meta.binding().control_block(
                writer.len,
                Kind::Dictionary,
                &content,
            ))?;
        }
        writer.indexer.tally.empty_run = 1 + u64::from(encoding.dictionary.is_some());
        Ok((writer, draft))
    }

    /// Goes on after the last mark of a segment that is not sealed.
    pub fn resume(file: File, store_id: u64, meta: SegmentMeta) -> Self {
        Self {
            store_id,
            file,
            len: meta.len,
            indexer: Indexer::new(meta.name.last, meta.tally),
            meta,
        }
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    /// Whether the segment should be sealed before the next journal, rather than risk a filler.
    pub fn has_long_empty_run(&self) -> bool {
        self.meta.name.envelope() == Envelope::Gzip && self.meta.tally.empty_run > MAX_EMPTY_RUN / 2
    }

    /// Appends a packer's blocks, and emits the index entry of each record that they complete.
    pub fn append(
        &mut self,
        blocks: &mut [u8],
        mut emit: &mut dyn FnMut(&[u8], Option<Address>),
    ) -> Result<()> {
        let binding = self.meta.binding();
        let (mut written, mut done) = (0, 0);
        while done < blocks.len() {
            if binding.envelope == Envelope::Gzip && self.indexer.tally.empty_run >= MAX_EMPTY_RUN {
                self.write(&blocks[written..done])?;
                written = done;
                self.write_filler()?;
            }
            let offset = self.len + (done - written) as u64;
            let damaged = |reason| Error::corrupt(&self.file.path, offset, reason);
            let block = binding.bind(offset, &mut blocks[done..]).map_err(damaged)?;
            self.indexer.visit(&block, &mut emit).map_err(damaged)?;
            done += block.head.len;
        }
        self.write(&blocks[written..])
    }

    /// Breaks a run of empty members with a block that has no records and inflates to a newline.
    fn write_filler(&mut self) -> Result<()> {
        let mut block = Vec::new();
        let body = &NEWLINE_MEMBER[PLAIN_GZIP_HEADER.len()..];
        Envelope::Gzip.put_block(&mut block, false, Kind::Records, &[&[1]], body);
        self.indexer.tally.empty_run = 0;
        self.append(&mut block, &mut |_, _| {})
    }

    /// Ends what has been appended with a mark. The caller syncs.
    pub fn mark(&mut self, seq: u64, seal: bool) -> Result<()> {
        let mark = Mark { store_id: self.store_id, segment_id: self.meta.id, seq, seal };
        self.write(&mark.block(self.meta.binding(), self.len))?;
        self.indexer.tally.empty_run += 1;
        let meta = &mut self.meta;
        (meta.len, meta.seq, meta.sealed, meta.tally) = (self.len, seq, seal, self.indexer.tally);
        Ok(())
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }

    /// Makes error messages name the file by its place in `segments/`.
    pub fn moved_to(&mut self, disk: &Disk) {
        self.file.path = disk.path(Folder::Segments, &self.meta.name.to_string());
    }
}
