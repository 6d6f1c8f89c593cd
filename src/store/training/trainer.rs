//! Keeps the dictionary for new writes fit for them.

use std::sync::{Arc, Mutex};

use super::{Sample, Score, challenge};
use crate::blocks::Encoding;
use crate::error::Result;
use crate::journal::Journal;
use crate::store::catalog::Catalog;
use crate::threads::lock;

/// After a trial that changed nothing, this many times as much is written before the next.
const BACK_OFF: u64 = 4;
/// No more than this is written between trials, or with one dictionary while a better one is known.
const MAX_WAIT_BYTES: u64 = 1 << 30;
/// A dictionary serves at least this share of the store, which keeps the number of segments low.
const MIN_SHARE: u64 = 64;
/// A ratio that has moved by this factor means other data, which calls for a trial at once.
const NOTICED_CHANGE: f64 = 1.2;

pub struct Trainer {
    catalog: Arc<Catalog>,
    /// The least that is written between trials. `None` if the store uses no dictionary.
    least_wait: Option<u64>,
    /// Apart from the rest, so that it can be read during a trial.
    encoding: Mutex<Arc<Encoding>>,
    state: Mutex<State>,
}

/// The lengths are those of values before compression.
struct State {
    recent: Sample,
    written_bytes: u64,
    /// What `written_bytes` was at the last trial or when the store was opened, and when the
    /// dictionary was last changed.
    tried_at: u64,
    changed_at: u64,
    wait_bytes: u64,
    /// The ratio right after the last trial, if there has been one.
    ratio: Option<f64>,
}

impl Trainer {
    pub fn new(catalog: Arc<Catalog>, encoding: Arc<Encoding>, least_wait: u64) -> Arc<Self> {
        let version = catalog.current();
        let metas = version.segments.iter().map(|segment| &segment.meta);
        let written_bytes = metas.clone().map(|meta| meta.contents.all.raw_bytes).sum();
        let served = metas.filter(|meta| meta.dictionary_id == encoding.dictionary_id());
        let state = State {
            recent: Sample::new(Sample::USUAL_BYTES),
            written_bytes,
            tried_at: written_bytes,
            changed_at: written_bytes - served.map(|meta| meta.contents.all.raw_bytes).sum::<u64>(),
            wait_bytes: least_wait,
            ratio: None,
        };
        let least_wait = version.state.settings.dictionary.then_some(least_wait);
        Arc::new(Self { catalog, least_wait, encoding: encoding.into(), state: state.into() })
    }

    /// What new writes are compressed with, as things stand.
    pub fn encoding(&self) -> Arc<Encoding> {
        lock(&self.encoding).clone()
    }

    pub fn set_encoding(&self, encoding: Arc<Encoding>) {
        *lock(&self.encoding) = encoding;
    }

    /// Gives up all that may hold a piece of a value that died by the write `last_death`.
    pub fn forget_through(&self, last_death: u64) {
        let (mut state, current) = (lock(&self.state), self.encoding());
        state.recent.forget_through(last_death);
        if current.dictionary.as_ref().is_some_and(|it| it.sampled_before <= last_death) {
            self.set_encoding(Encoding::new(current.codec.clone(), None));
            state.wait_bytes = self.least_wait.unwrap_or(0);
        }
    }

    /// What to compress a frozen journal with. `numbers` are those of the records that it keeps.
    pub fn encoding_for(&self, journal: &Journal, numbers: &[u32]) -> Result<Arc<Encoding>> {
        let Some(least_wait) = self.least_wait else { return Ok(self.encoding()) };
        let (mut state, current) = (lock(&self.state), self.encoding());
        let table = journal.table();
        let values = numbers.iter().filter_map(|&number| table.records.address(number));
        let (before, added) = (state.written_bytes, values.map(|value| value.len).sum::<u64>());
        drop(table);
        state.written_bytes += added;
        state.recent.add_journal(journal, numbers)?;
        if !state.is_due(&current, before, least_wait)? {
            return Ok(current);
        }
        if !state.recent.is_half_full() {
            self.top_up(&mut state.recent, least_wait)?;
        }
        let served_bytes = state.written_bytes - state.changed_at;
        let winner = challenge(&current, &state.recent, served_bytes.max(least_wait))?;
        let waited = (state.written_bytes - state.tried_at).max(state.wait_bytes);
        (state.tried_at, state.wait_bytes) =
            (state.written_bytes, MAX_WAIT_BYTES.min(BACK_OFF * waited));
        if let Some(winner) = &winner {
            self.set_encoding(winner.clone());
            state.changed_at = before;
            // Data that has just changed is likely to go on changing.
            if current.dictionary.is_some() {
                state.wait_bytes = least_wait;
            }
        }
        let chosen = winner.unwrap_or(current);
        state.ratio = Some(Score::of(&chosen, &state.recent)?.ratio());
        Ok(chosen)
    }

    /// Adds the values that were written last before those of the journals.
    fn top_up(&self, sample: &mut Sample, raw_bytes: u64) -> Result<()> {
        let (version, mut found) = (self.catalog.current(), 0);
        let start = version.segments.iter().rposition(|segment| {
            found += segment.meta.live.raw_bytes;
            found >= raw_bytes
        });
        match sample.add_segments(&version, &version.segments[start.unwrap_or(0)..]) {
            // They may just have been compacted away.
            Err(crate::Error::Stale { .. }) => Ok(()),
            outcome => outcome,
        }
    }
}

impl State {
    /// `before` is what had been written before the journal at hand.
    fn is_due(&self, current: &Encoding, before: u64, least_wait: u64) -> Result<bool> {
        let least_served = MAX_WAIT_BYTES.min(before / MIN_SHARE);
        if current.dictionary.is_some() && before.saturating_sub(self.changed_at) < least_served {
            return Ok(false);
        }
        let waited = self.written_bytes - self.tried_at;
        let Some(ratio) = self.ratio else {
            // A program that never writes much in one run gets its trials as the store doubles.
            let doublings = |bytes: u64| (bytes / least_wait).checked_ilog2();
            return Ok(waited >= least_wait || doublings(self.written_bytes) > doublings(before));
        };
        if waited < least_wait || waited >= self.wait_bytes {
            return Ok(waited >= least_wait);
        }
        let now = Score::of(current, &self.recent)?.ratio();
        Ok(now.max(ratio) >= NOTICED_CHANGE * now.min(ratio))
    }
}
