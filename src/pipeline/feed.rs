//! The queue between a pipeline's source and its workers, which is bounded in bytes.

use std::sync::mpsc::{self, Receiver, Sender};

use super::item::Item;
use super::source::Producer;
use crate::error::Error;
use crate::threads::spawn;

/// The limit for all that has left the source and not reached the sink.
const MAX_BYTES: usize = 32 << 20;
/// A job takes this much at a time, so that small records do not cost a wake-up each.
const BATCH_BYTES: usize = 256 << 10;

/// Runs a source on a thread of its own, since it may wait on its input for ever.
pub(super) struct Feed {
    items: Receiver<(Item, usize)>,
    /// Tells that thread of the bytes that have reached the sink.
    released: Sender<usize>,
}

impl Feed {
    /// Gives the source back if no thread can be started.
    pub fn start(source: Producer) -> Result<Self, Producer> {
        let (hand_over, handed) = mpsc::channel();
        let ((sender, items), (released, releases)) = (mpsc::channel(), mpsc::channel());
        // Not joined: after a failure it may still be waiting, and it holds nothing else.
        let _ = spawn("gzstore-source", move || {
            if let Ok(source) = handed.recv() {
                feed(source, &sender, &releases);
            }
        });
        hand_over.send(source).map(|()| Self { items, released }).map_err(|unsent| unsent.0)
    }

    /// Waits for an item, and returns it with others that are ready. `None` at the end.
    pub fn wait_for_batch(&self) -> Option<(Vec<Item>, usize)> {
        self.items.recv().ok().map(|first| self.fill_batch(first))
    }

    /// Some items and their weight, if any is ready.
    pub fn ready_batch(&self) -> Option<(Vec<Item>, usize)> {
        self.items.try_recv().ok().map(|first| self.fill_batch(first))
    }

    fn fill_batch(&self, (first, mut bytes): (Item, usize)) -> (Vec<Item>, usize) {
        let mut batch = vec![first];
        while bytes < BATCH_BYTES
            && let Ok((item, weight)) = self.items.try_recv()
        {
            batch.push(item);
            bytes += weight;
        }
        (batch, bytes)
    }

    pub fn release(&self, bytes: usize) {
        // The source may have ended.
        let _ = self.released.send(bytes);
    }
}

fn feed(source: Producer, queue: &Sender<(Item, usize)>, releases: &Receiver<usize>) {
    let mut bytes = 0;
    let outcome = source.run(&mut |item| {
        let weight = item.weight();
        bytes += weight;
        // The run has ended.
        queue.send((item, weight)).map_err(|_| Error::Cancelled)?;
        while bytes >= MAX_BYTES {
            bytes -= releases.recv().map_err(|_| Error::Cancelled)?;
        }
        Ok(())
    });
    if let Err(error) = outcome {
        let _ = queue.send((Item::Failed(error), 0));
    }
}
