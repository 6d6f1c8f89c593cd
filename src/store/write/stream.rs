//! Long values, each built as a segment of its own while other writes go on.

use std::io::{self, Read};
use std::sync::MutexGuard;
use std::sync::atomic::Ordering::SeqCst;

use super::appender::Emit;
use super::writer::Front;
use super::{Writer, check_limits, space};
use crate::blocks::{Encoding, Packer};
use crate::error::{Error, Result, catch_panic};
use crate::format::history::WriteId;
use crate::format::names::SegmentName;
use crate::format::node::Address;
use crate::format::record::RecordHead;
use crate::journal::Gaps;
use crate::segment::SegmentWriter;

fn read_up_to(source: &mut impl Read, len: usize, capacity: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(capacity);
    // A panic in the caller's reader says nothing about the store.
    let read = catch_panic(|| Ok(source.take(len as u64).read_to_end(&mut bytes)));
    read.unwrap_or_else(|panic| Err(io::Error::other(panic))).map_err(Error::Input)?;
    Ok(bytes)
}

impl Writer {
    /// Stores what `source` yields and returns its length.
    pub fn write_from(&self, record: RecordHead<'_>, mut source: impl Read) -> Result<u64> {
        check_limits(&record, 0)?;
        self.health.check()?;
        let start = read_up_to(&mut source, self.tuning.stream_threshold, 0)?;
        if start.len() < self.tuning.stream_threshold {
            self.write(self.front(), std::iter::once((record, &start[..])))?;
            return Ok(start.len() as u64);
        }
        self.write_segment(record, start.as_slice().chain(source))
    }

    /// Stores a value that is not empty.
    pub fn write_segment(&self, record: RecordHead<'_>, source: impl Read) -> Result<u64> {
        // The position is a stand-in until the segment is whole.
        let name = SegmentName::fresh(1, &self.settings.codec);
        let (segment, address) = self.health.run(|| {
            // A dictionary would gain little, and `compact` may retire it while the value streams.
            let encoding = Encoding::new(self.trainer.encoding().codec.clone(), None);
            let mut segment =
                SegmentWriter::create(&self.disk, self.store_id, &self.settings, name, &encoding)?;
            let address = self.append_parts(&mut segment, record, source, || {
                Packer::new(encoding.clone(), Some(0))
            })?;
            // Or other writers would wait for this at the commit.
            segment.sync()?;
            Ok((segment, address))
        })?;

        // The value takes its turn after all that was written while it streamed.
        self.commit_draft(self.drain()?, segment, |emit| emit(record.key, Some(address)))?;
        Ok(address.len)
    }

    /// Makes a draft of values the next write. No journal may be left, and `entries` emits the values
    /// in the order of their keys.
    pub fn commit_draft(
        &self,
        mut front: MutexGuard<'_, Front>,
        mut segment: SegmentWriter,
        entries: impl FnOnce(Emit<'_>) -> Result<()>,
    ) -> Result<()> {
        // The keys may lie in them.
        front.gaps = Gaps::default();
        // The draft has taken room that was counted as free.
        front.allowance = 0;
        let mut appender = self.appender();
        let (seq, position) = (self.last_seq() + 1, self.catalog.current().last_position() + 1);
        segment.meta.name = SegmentName::fresh(position, &segment.meta.name.codec);
        let placed = |emit: Emit<'_>| {
            entries(&mut |key, address| emit(key, address.map(|it| Address { position, ..it })))
        };
        let write = WriteId { epoch: self.epoch, seq };
        self.health.run(|| appender.commit_writes(segment, placed, write, false))?;
        // So that its room can come back without a copy of anything else.
        appender.close_through(position);
        self.last_seq.store(seq, SeqCst);
        self.synced_seq.fetch_max(seq, SeqCst);
        self.update(|backlog| backlog.events += 1);
        Ok(())
    }

    /// Refuses `bytes` more for a draft if they would leave no room to delete and compact.
    pub fn require_room(&self, bytes: u64) -> Result<()> {
        space::spare_bytes(&self.catalog.current(), self.segment_limit, bytes).map(drop)
    }

    fn append_parts(
        &self,
        segment: &mut SegmentWriter,
        record: RecordHead<'_>,
        mut source: impl Read,
        packer: impl Fn() -> Packer,
    ) -> Result<Address> {
        let part_len = self.tuning.part_len;
        let mut ahead = read_up_to(&mut source, part_len, part_len)?;
        let (mut len, mut whole) = (0, None);
        let next_job = || {
            let data = std::mem::take(&mut ahead);
            if data.is_empty() {
                return Ok(None);
            }
            if data.len() == part_len {
                ahead = read_up_to(&mut source, part_len, part_len)?;
            }
            let (value_offset, more, time_ms) = (len, !ahead.is_empty(), record.time_ms);
            len += data.len() as u64;
            check_limits(&record, len)?;
            let (key, metadata) = (
                record.key.to_vec(),
                if value_offset == 0 { record.metadata.to_vec() } else { Vec::new() },
            );
            let mut packer = packer();
            Ok(Some(move || {
                packer.push(
                    &RecordHead {
                        key: &key,
                        time_ms,
                        metadata: &metadata,
                        value_offset,
                        more,
                        ..RecordHead::default()
                    },
                    &data,
                )?;
                drop(data);
                packer.finish()
            }))
        };
        self.pool.run_in_order(next_job, |mut blocks| {
            self.require_room(blocks.len() as u64)?;
            segment.append(&mut blocks, &mut |_, address| whole = address)
        })?;
        whole.ok_or_else(|| Error::Input(io::ErrorKind::UnexpectedEof.into()))
    }
}
