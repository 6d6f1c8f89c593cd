//! Appends blocks to a segment.

use super::duckdb::misleads_duckdb;
use crate::blocks::{Encoding, Indexer};
use crate::disk::{self, Disk, File, Folder, TempName};
use crate::error::{Error, Result};
use crate::format::block::{Envelope, Kind, NEWLINE_MEMBER, PLAIN_GZIP_HEADER};
use crate::format::control::{Mark, SegmentHeader, Settings, encode_header};
use crate::format::history::WriteId;
use crate::format::manifest::SegmentMeta;
use crate::format::names::{self, SegmentName};
use crate::format::node::Address;

/// Java's `GZIPInputStream` recurses once for each empty member in a row, so runs are kept short.
const MAX_EMPTY_RUN: u64 = 990;

pub struct SegmentWriter {
    /// As of the last mark.
    pub meta: SegmentMeta,
    /// The name of a new segment until its commit.
    pub draft: Option<TempName>,
    file: File,
    len: u64,
    indexer: Indexer,
}

impl SegmentWriter {
    /// Starts a segment as a draft, which no reader and no other tool sees.
    pub fn create(
        disk: &Disk,
        store_id: u64,
        settings: &Settings,
        name: SegmentName,
        encoding: &Encoding,
    ) -> Result<Self> {
        let (segment_id, dictionary_id) = (disk::new_id(), encoding.dictionary_id());
        let meta = SegmentMeta {
            level: settings.level,
            dictionary_id,
            sampled_before: encoding.dictionary.as_ref().map_or(0, |it| it.sampled_before),
            ..SegmentMeta::new(name, store_id, segment_id)
        };
        let (file, draft) = TempName::create(disk, Folder::Segments, names::draft(segment_id))?;
        let mut writer = Self { draft: Some(draft), ..Self::resume(file, meta) };
        let header =
            SegmentHeader { store_id, segment_id, dictionary_id, settings: settings.clone() };
        writer.write_control(Kind::Header, &encode_header(header))?;
        if let Some(dictionary) = &encoding.dictionary {
            let content = [&dictionary.id.to_le_bytes()[..], &dictionary.bytes].concat();
            writer.write_control(Kind::Dictionary, &content)?;
        }
        Ok(writer)
    }

    /// Goes on after the last mark of a segment.
    pub fn resume(file: File, meta: SegmentMeta) -> Self {
        let indexer = Indexer::new(meta.position(), meta.contents);
        Self { draft: None, file, len: meta.len, indexer, meta }
    }

    /// Whether a segment should be left as it is, rather than risk a filler's newline.
    pub fn has_long_empty_run(meta: &SegmentMeta) -> bool {
        meta.name.envelope() == Envelope::Gzip && meta.contents.empty_run > MAX_EMPTY_RUN / 2
    }

    fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write(self.len, bytes)?;
        self.len += bytes.len() as u64;
        Ok(())
    }

    fn write_control(&mut self, kind: Kind, content: &[u8]) -> Result<()> {
        self.indexer.contents.empty_run += 1;
        self.write(&self.meta.framing().control_block(self.len, kind, content))
    }

    /// Appends a packer's blocks, and emits the index entry of each record that they complete.
    pub fn append(
        &mut self,
        blocks: &mut [u8],
        mut emit: &mut dyn FnMut(&[u8], Option<Address>),
    ) -> Result<()> {
        let framing = self.meta.framing();
        let (mut written, mut done) = (0, 0);
        while done < blocks.len() {
            if framing.envelope == Envelope::Gzip
                && self.indexer.contents.empty_run >= MAX_EMPTY_RUN
            {
                self.write(&blocks[written..done])?;
                written = done;
                self.write_filler()?;
            }
            let offset = self.len + (done - written) as u64;
            let damaged = |reason| Error::corrupt(&self.file.path, offset, reason);
            let block = framing.bind(offset, &mut blocks[done..]).map_err(damaged)?;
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
        self.indexer.contents.empty_run = 0;
        self.append(&mut block, &mut |_, _| {})
    }

    /// Ends what has been appended with a mark. The caller syncs.
    pub fn mark(&mut self, write: WriteId, number: u64, others: u64) -> Result<()> {
        let (mark, framing) =
            (Mark { write, number, others, ..self.meta.mark }, self.meta.framing());
        let mark_len = mark.block(framing, self.len).len() as u64;
        while framing.envelope == Envelope::Gzip
            && misleads_duckdb(&self.file, self.len + mark_len)?
        {
            self.write_control(Kind::Records, &[0])?;
        }
        self.write(&mark.block(framing, self.len))?;
        self.indexer.contents.empty_run += 1;
        (self.meta.len, self.meta.mark, self.meta.contents) =
            (self.len, mark, self.indexer.contents);
        Ok(())
    }

    #[track_caller]
    pub fn sync(&self) -> Result<()> {
        self.file.sync()
    }
}
