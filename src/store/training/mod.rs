//! Dictionaries: samples of the values, the trial that a new one must win, and when to hold one.

mod sample;
mod trainer;

use std::sync::Arc;

pub use sample::Sample;
pub use trainer::Trainer;

use crate::blocks::{Dictionary, Encoding};
use crate::disk;
use crate::error::Result;

const MAX_DICTIONARY_LEN: usize = 1 << 20;
/// A new dictionary starts a new segment, and must save this share to be worth it.
const MIN_GAIN: f64 = 0.05;

/// What an encoding makes of the values that are held out of a sample.
#[derive(Clone, Copy, Default)]
struct Score {
    /// The length of those values, and an estimate of it once they are compressed.
    raw_bytes: f64,
    whole_bytes: f64,
    /// What their starts, which is all that a sample has, were compressed to.
    start_bytes: f64,
}

impl Score {
    fn of(encoding: &Encoding, sample: &Sample) -> Result<Self> {
        let (mut score, mut frame) = (Self::default(), Vec::new());
        for (start, len) in sample.held_out() {
            frame.clear();
            encoding.compress(start, &mut frame)?;
            score.raw_bytes += len as f64;
            score.start_bytes += frame.len() as f64;
            score.whole_bytes += frame.len() as f64 * len as f64 / start.len() as f64;
        }
        Ok(score)
    }

    fn ratio(self) -> f64 {
        self.raw_bytes / self.whole_bytes.max(1.0)
    }
}

/// An encoding with a new dictionary, if that beats `current` on values that it was not trained on,
/// and pays for its own room within `raw_bytes` of them.
pub fn challenge(
    current: &Encoding,
    sample: &Sample,
    raw_bytes: u64,
) -> Result<Option<Arc<Encoding>>> {
    let trained = current.codec.train_dictionary(&sample.for_training());
    let Some(bytes) = trained.filter(|bytes| (1..=MAX_DICTIONARY_LEN).contains(&bytes.len()))
    else {
        return Ok(None);
    };
    let (own_bytes, sampled_before) = (bytes.len() as f64, sample.taken_before());
    let dictionary = Dictionary { id: disk::new_id(), bytes: bytes.into(), sampled_before };
    let challenger = Encoding::new(current.codec.clone(), Some(dictionary));
    let (old, new) = (Score::of(current, sample)?, Score::of(&challenger, sample)?);
    let saved = old.start_bytes - new.start_bytes;
    let wins =
        saved > MIN_GAIN * old.whole_bytes && saved * raw_bytes as f64 > own_bytes * old.raw_bytes;
    Ok(wins.then_some(challenger))
}
