//! Groups a write's records into blocks that are not compressed.

use crate::format::block::{Envelope, Kind};
use crate::format::bytes::put_varint;
use crate::format::record::{ListWriter, RecordHead, WriteHeader};

/// Short, since records are read back one at a time, in the order of their keys.
const BLOCK_SIZE: usize = 2 << 10;

#[derive(Default)]
pub struct JournalPacker {
    /// What the next block says about its write.
    pub write_header: WriteHeader,
    /// The finished blocks, which are not yet bound to a place.
    pub blocks: Vec<u8>,
    records: ListWriter,
    /// The data of the open block's records but the last.
    plain: Vec<u8>,
    lead: Vec<u8>,
}

impl JournalPacker {
    /// `next` is the record that follows in the same write.
    #[inline]
    pub fn push(
        &mut self,
        record: &RecordHead<'_>,
        data: &[u8],
        next: Option<&(RecordHead<'_>, &[u8])>,
    ) {
        self.records.push(record, data.len());
        let plain_len = self.plain.len() + data.len();
        let joins = |(next, data): &(RecordHead<'_>, &[u8])| {
            !next.is_part() && !record.is_part() && data.len() < BLOCK_SIZE
        };
        if self.records.bytes.len() + plain_len < BLOCK_SIZE && next.is_some_and(joins) {
            return self.plain.extend_from_slice(data);
        }
        let mut body = data;
        if !self.plain.is_empty() {
            self.plain.extend_from_slice(data);
            body = &self.plain;
        }
        self.lead.clear();
        WriteHeader { last: next.is_none(), ..self.write_header }.put(&mut self.lead);
        self.write_header.ordinal += 1;
        put_varint(&mut self.lead, plain_len as u64);
        let content = [&self.lead[..], &self.records.bytes];
        Envelope::Private.put_block(&mut self.blocks, false, Kind::JournalRecords, &content, body);
        self.records.clear();
        self.plain.clear();
    }
}
