//! A queue that is bounded in bytes and keeps the order of work done in parallel.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard};

use super::record::Item;
use crate::threads::{lock, unpoisoned};

const MAX_BYTES: usize = 16 << 20;
/// The limit with the batches that are being worked on, or each thread could hold a huge record.
const MAX_BYTES_WITH_TAKEN: usize = 48 << 20;
/// Workers take this much at a time, so that small records do not cost a wake-up each.
const BATCH_BYTES: usize = 256 << 10;

#[derive(Default)]
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    items: VecDeque<(Item, usize)>,
    bytes: usize,
    taken_bytes: usize,
    /// The number of the next batch to come in, and of the next to go out.
    turn_in: u64,
    turn_out: u64,
    /// How many batches there will have been in all, once that is known.
    total_in: Option<u64>,
    aborted: bool,
    sleepers: usize,
}

impl State {
    fn has_room(&self) -> bool {
        self.bytes < MAX_BYTES && self.bytes + self.taken_bytes < MAX_BYTES_WITH_TAKEN
    }
}

/// Items that were taken together. Their room in the queue is freed when this is dropped.
pub struct Batch<'a> {
    pub turn: u64,
    pub items: Vec<Item>,
    bytes: usize,
    queue: &'a Queue,
}

impl Drop for Batch<'_> {
    fn drop(&mut self) {
        let mut state = lock(&self.queue.state);
        state.taken_bytes -= self.bytes;
        self.queue.release(state);
    }
}

impl Queue {
    /// `None` if the queue was aborted.
    fn when(&self, ready: impl Fn(&State) -> bool) -> Option<MutexGuard<'_, State>> {
        let mut state = lock(&self.state);
        while !ready(&state) && !state.aborted {
            state.sleepers += 1;
            state = unpoisoned(self.changed.wait(state));
            state.sleepers -= 1;
        }
        (!state.aborted).then_some(state)
    }

    fn release(&self, state: MutexGuard<'_, State>) {
        let wake = state.sleepers > 0;
        drop(state);
        if wake {
            self.changed.notify_all();
        }
    }

    /// Waits until all batches before number `turn` have been added. False if aborted.
    pub fn await_turn(&self, turn: u64) -> bool {
        self.when(|state| state.turn_in == turn).is_some()
    }

    /// Adds batch number `turn`, after all earlier ones and once there is room. False if aborted.
    pub fn push(&self, turn: u64, items: impl IntoIterator<Item = Item>) -> bool {
        let Some(mut state) = self.when(|state| state.turn_in == turn && state.has_room()) else {
            return false;
        };
        for item in items {
            let weight = item.weight();
            state.bytes += weight;
            state.items.push_back((item, weight));
        }
        state.turn_in += 1;
        self.release(state);
        true
    }

    /// The next batch or, at the end, how many there were. `Err(None)` if aborted.
    pub fn take(&self) -> Result<Batch<'_>, Option<u64>> {
        let mut state = self
            .when(|state| !state.items.is_empty() || state.total_in == Some(state.turn_in))
            .ok_or(None)?;
        let (turn, mut batch, mut bytes) = (state.turn_out, Vec::new(), 0);
        while bytes < BATCH_BYTES
            && let Some((item, weight)) = state.items.pop_front()
        {
            bytes += weight;
            batch.push(item);
        }
        if batch.is_empty() {
            return Err(Some(turn));
        }
        (state.turn_out, state.bytes) = (turn + 1, state.bytes - bytes);
        state.taken_bytes += bytes;
        self.release(state);
        Ok(Batch { turn, items: batch, bytes, queue: self })
    }

    /// Says how many batches come in altogether.
    pub fn close(&self, total: u64) {
        let mut state = lock(&self.state);
        state.total_in = Some(total);
        self.release(state);
    }

    pub fn abort(&self) {
        let mut state = lock(&self.state);
        state.aborted = true;
        self.release(state);
    }
}
