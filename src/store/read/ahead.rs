//! Inflating many values: each block once, and on other cores when there is enough to do.

use std::sync::Arc;

use super::Entry;
use super::parcel::Parcel;
use crate::blocks::{BlockFile, Body, value};
use crate::error::Result;
use crate::format::block::MAX_PLAIN_LEN;
use crate::format::directory::Records;
use crate::format::node::Address;
use crate::segment::{Env, Lent};
use crate::threads::{InOrder, Pool};

/// Work is counted in bytes to inflate. To reach a value in a block costs about this many.
const BLOCK_WORK: u64 = 4 << 10;
/// Less work than this does not pay for waking a thread.
const MIN_SHARED_WORK: u64 = 32 << 10;
/// The heap for the entries of one job. The more there are, the more of them share a block.
pub const MAX_JOB_BYTES: u64 = 2 << 20;

pub fn share_a_block(a: &Address, b: &Address) -> bool {
    (a.position, a.offset) == (b.position, b.offset)
}

impl Entry {
    /// What [`load`] has to do for this entry, if its neighbour is at `previous`.
    pub(super) fn work_after(&self, previous: Option<&Address>) -> u64 {
        let is_near = previous.is_some_and(|previous| share_a_block(previous, &self.address));
        self.address.len + if is_near { 0 } else { BLOCK_WORK }
    }

    pub(in crate::store) fn heap_bytes(&self) -> u64 {
        // The stored bytes include the metadata, which is taken to inflate to four times as much.
        (size_of::<Self>() + self.key.len()) as u64 + self.address.len.max(4 * self.address.stored)
    }
}

/// Inflates the values that lie in one block each. After a failure it goes on with the other blocks.
pub fn load(entries: Vec<Entry>) -> (Parcel, Result<()>) {
    let short =
        entries.iter().zip(0..).filter(|(entry, _)| entry.address.len <= MAX_PLAIN_LEN as u64);
    let mut by_address = Vec::from_iter(short.map(|(entry, number)| (entry.address, number)));
    by_address.sort_unstable();
    let mut parcel = Parcel::from_iter(entries.into_iter().map(Ok));
    parcel.reserve(by_address.iter().map(|(address, _)| address.len));
    let (mut outcome, mut buffer) = (Ok(()), Vec::new());
    for group in by_address.chunk_by(|a, b| share_a_block(&a.0, &b.0)) {
        if let Ok(first) = &parcel.entries[group[0].1].0 {
            let file = first.file.clone();
            outcome = outcome.and(load_block(&*file, group, &mut parcel, &mut buffer));
        }
    }
    (parcel, outcome)
}

fn load_block(
    file: &dyn BlockFile,
    group: &[(Address, usize)],
    parcel: &mut Parcel,
    buffer: &mut Vec<u8>,
) -> Result<()> {
    let (first, _) = group[0];
    let block = file.block(first.offset, value::likely_len(&first))?;
    let mut records = file.or_corrupt(first.offset, Records::of(&block))?;
    let mut body = Body::new(file, &block, buffer)?;
    for (address, number) in group {
        let key = parcel.entries[*number].0.as_ref().map_or(&[][..], Entry::key);
        file.or_corrupt(first.offset, value::seek(&mut records, key, address, 0))?;
        let record = records.current.clone();
        if !record.has_more() {
            let metadata = file.or_corrupt(first.offset, records.metadata())?;
            parcel.load(*number, record.time_ms, metadata, |out| match group.len() {
                1 => body.append(&record, out),
                _ => body.data(&record).map(|data| out.extend_from_slice(data)),
            })?;
        }
    }
    Ok(())
}

/// Jobs that run in order on their reader's thread, until there is enough work to call in helpers.
pub struct Ahead<T: Send + 'static> {
    jobs: InOrder<'static, T>,
    /// `None` to call in no helpers.
    pub env: Option<Arc<Env>>,
    helpers: Option<Lent>,
    /// That of all the jobs so far.
    pub work: u64,
}

impl<T: Send + 'static> Ahead<T> {
    pub fn new(env: Option<Arc<Env>>) -> Self {
        Self { jobs: InOrder::new(), env, helpers: None, work: 0 }
    }

    /// Whether a thread would be idle without another job.
    pub fn has_room(&self) -> bool {
        self.jobs.len() <= self.helpers.as_ref().map_or(0, |lent| lent.pool.window())
    }

    pub fn push(&mut self, work: u64, job: impl FnOnce() -> T + Send + 'static) {
        self.work += work;
        if self.work >= MIN_SHARED_WORK && self.helpers.is_none() {
            self.helpers = self.env.as_ref().map(|env| env.helpers.lend());
        }
        let alone = Pool::default();
        self.jobs.push(self.helpers.as_ref().map_or(&alone, |lent| &lent.pool), || Ok(job()));
    }

    /// The result of the oldest job. An error is a panic of the codec.
    pub fn pop(&mut self) -> Option<Result<T>> {
        self.jobs.next()
    }

    /// Leaves no job waiting or running.
    pub fn cancel(&mut self) {
        // In a forked child, a job that had started will never end.
        if self.helpers.as_ref().is_none_or(Lent::is_own) {
            self.jobs.cancel();
        }
    }
}

impl<T: Send + 'static> Drop for Ahead<T> {
    fn drop(&mut self) {
        self.cancel();
        if let (Some(env), Some(lent)) = (&self.env, self.helpers.take()) {
            env.helpers.give_back(lent);
        }
    }
}

impl Ahead<Parcel> {
    pub fn push_entries(&mut self, work: u64, entries: Vec<Entry>) {
        // An entry that is not loaded meets the failure again when its value is asked for.
        self.push(work, move || load(entries).0);
    }
}
