//! Training a dictionary on a sample of the live values.

use std::io::Read;
use std::sync::Arc;

use super::Maintenance;
use super::jobs::Schedule;
use crate::blocks::{Dictionary, Encoding};
use crate::codec::CompressionCodec;
use crate::disk;
use crate::error::Result;
use crate::format::filter::mix;
use crate::store::read::{Snapshot, View};
use crate::store::version::Version;

const SAMPLE_BYTES: u64 = 2 << 20;
/// A dictionary only helps with the start of a long value.
const BYTES_PER_VALUE: u64 = 16 << 10;
/// Empty and tiny values take memory and training time too.
const MIN_WEIGHT: u64 = 64;
const MAX_DICTIONARY_LEN: usize = 1 << 20;

impl Maintenance {
    /// Trains now if that is due and writes are waiting to use the result. A dictionary lasts only
    /// in a segment, so without this a program that never runs for long would never get one.
    pub fn train_before_close(&self) {
        if self.writer.settings.dictionary
            && self.writer.encoding().dictionary.is_none()
            && self.writer.has_open_journal()
        {
            let mut schedule = self.take_turn();
            self.keep_outcome(self.with_sound_index(|| self.train_if_due(&mut schedule)));
        }
    }

    pub(super) fn train_if_due(&self, schedule: &mut Schedule) -> Result<()> {
        let encoding = self.writer.encoding();
        if !self.writer.settings.dictionary
            || encoding.dictionary.is_some()
            || self.writer.backlog().closing
        {
            return Ok(());
        }
        let version = self.version();
        let journaled = version.journals.iter().map(|journal| journal.table().end.len);
        let raw_bytes: u64 = version
            .segments
            .iter()
            .map(|segment| segment.meta.contents.all.raw_bytes)
            .chain(journaled)
            .sum();
        if raw_bytes >= schedule.train_at_bytes {
            self.train()?;
            schedule.train_at_bytes = raw_bytes.saturating_mul(2);
        }
        Ok(())
    }

    /// Moves to a dictionary made from the live values, or to none if they yield none.
    pub(super) fn train(&self) -> Result<()> {
        let codec = self.writer.encoding().codec.clone();
        let id = disk::new_id();
        // Before the sample is taken, so that any value that dies from here on takes this back.
        self.writer.commit(|edit| {
            edit.state.clean_dictionary = id;
            Ok(())
        })?;
        let dictionary =
            train_on(self.version(), &*codec)?.map(|bytes| Dictionary { id, bytes: bytes.into() });
        self.writer.set_encoding(Encoding::new(codec, dictionary));
        Ok(())
    }
}

fn train_on(version: Arc<Version>, codec: &dyn CompressionCodec) -> Result<Option<Vec<u8>>> {
    let snapshot = Snapshot(View::new(version));
    let weight = |len: u64| len.clamp(MIN_WEIGHT, BYTES_PER_VALUE);
    let total = snapshot.iter().map(|entry| Ok(weight(entry?.value_len()))).sum::<Result<u64>>()?;
    let mut samples = Vec::new();
    // One in so many keys, which spreads the sample over hosts. A fixed step could keep meeting the
    // same kind of record.
    let (stride, mut room) = (total.div_ceil(SAMPLE_BYTES).max(1), 2 * SAMPLE_BYTES);
    for (entry, number) in snapshot.iter().zip(0..) {
        let entry = entry?;
        if !mix(number).is_multiple_of(stride) {
            continue;
        }
        let Some(left) = room.checked_sub(weight(entry.value_len())) else { break };
        room = left;
        let mut sample = Vec::new();
        // A value that cannot be read is for the reads that need it to report.
        if entry.into_reader().take(BYTES_PER_VALUE).read_to_end(&mut sample).is_ok() {
            samples.push(sample);
        }
    }
    drop(snapshot);
    Ok(codec
        .train_dictionary(&samples)
        .filter(|bytes| (1..=MAX_DICTIONARY_LEN).contains(&bytes.len())))
}
