//! Tests on the simulated disk. They live here because the seam is private.

mod copies;
mod crash;
mod damage;
mod faults;
mod migration;
mod salvage;
mod workload;

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use super::config::Tuning;
use crate::codec::{CompressionOutputStream, Compressor, Decompressor};
use crate::disk::sim::Sim;
use crate::{CodecFactory, CompressionCodec, GzStore, Options, Progress};

const STORE: &str = "/data/store";

type Contents = BTreeMap<Vec<u8>, Vec<u8>>;
type Outcome<T = ()> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn ensure(condition: bool, complaint: impl FnOnce() -> String) -> Outcome {
    if condition { Ok(()) } else { Err(complaint().into()) }
}

/// Options with no threads and no clock, and sizes so small that a few kilobytes go everywhere.
fn options(sim: &Sim) -> Options {
    let mut codecs = CodecFactory::new();
    codecs.register(Masking);
    let mut options = Options::new().codec_factory(codecs).threads(0);
    options.fs = Arc::new(sim.clone());
    options.config.tuning = Tuning {
        journal_bytes: 500,
        part_len: 200,
        stream_threshold: 500,
        sync_delay: Duration::MAX,
        training_bytes: 600,
        min_dead_bytes: 1500,
        ..Tuning::default()
    };
    options
}

fn contents(store: &GzStore) -> Outcome<Contents> {
    Ok(store.iter().map(|entry| labelled(entry?)).collect::<Result<_, _>>()?)
}

/// The key, and the value followed by its metadata.
fn labelled(entry: crate::Entry) -> crate::Result<(Vec<u8>, Vec<u8>)> {
    let (metadata, (key, value)) = (entry.stat()?.metadata, entry.into_pair()?);
    Ok((key, [value, metadata].concat()))
}

fn verify_clean(sim: &Sim, path: &str) -> Outcome {
    let report = options(sim).verify(path, &Progress::new())?;
    ensure(report.damage.is_empty(), || format!("verify found {:?}", report.damage))
}

/// Runs `check` for each seed on all cores, and panics with the first complaint.
fn for_seeds(seeds: impl Iterator<Item = u64> + Send, check: impl Fn(u64) -> Outcome + Sync) {
    let replay = std::env::var("GZSTORE_SEED").ok().map(|seed| seed.parse().unwrap());
    let seeds = std::sync::Mutex::new(seeds.take_while(|_| replay.is_none()).chain(replay));
    let work = || {
        for seed in std::iter::from_fn(|| seeds.lock().ok()?.next()) {
            if let Err(complaint) = check(seed) {
                let _stop_the_others = seeds.lock();
                panic!("{complaint}\nreplay with GZSTORE_SEED={seed}");
            }
        }
    };
    std::thread::scope(|scope| (0..crate::threads::cores()).for_each(|_| drop(scope.spawn(work))));
}

/// A quick codec with dictionaries, where the wrong dictionary silently gives wrong bytes. It pads
/// its output, the more so without a dictionary, so that the first always wins and a later one may.
#[derive(Debug)]
struct Masking;

struct Mask(Vec<u8>);

impl CompressionCodec for Masking {
    fn name(&self) -> &str {
        "masking"
    }

    fn default_extension(&self) -> &str {
        ".masked"
    }

    fn create_output_stream<'a>(
        &self,
        _: Box<dyn Write + Send + 'a>,
    ) -> io::Result<Box<dyn CompressionOutputStream + 'a>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn create_input_stream<'a>(
        &self,
        _: Box<dyn Read + Send + 'a>,
    ) -> io::Result<Box<dyn Read + Send + 'a>> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn create_compressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Compressor>> {
        Ok(Box::new(Mask(dictionary.unwrap_or(&[0]).into())))
    }

    fn create_decompressor(&self, dictionary: Option<&[u8]>) -> io::Result<Box<dyn Decompressor>> {
        Ok(Box::new(Mask(dictionary.unwrap_or(&[0]).into())))
    }

    fn supports_dictionary(&self) -> bool {
        true
    }

    fn train_dictionary(&self, samples: &[Vec<u8>]) -> Option<Vec<u8>> {
        Some(samples.iter().rev().take(8).filter_map(|sample| sample.last().copied()).collect())
    }
}

impl Compressor for Mask {
    fn compress(&mut self, input: &[u8], output: &mut Vec<u8>) -> io::Result<()> {
        output.extend(input.iter().zip(self.0.iter().cycle()).map(|(byte, mask)| byte ^ mask));
        let padding = if self.0 == [0] { 8 } else { self.0.first().map_or(0, |byte| byte % 4) };
        output.resize(output.len() + input.len() * usize::from(padding) / 8, 0);
        Ok(())
    }
}

impl Decompressor for Mask {
    fn decompress(&mut self, input: &[u8], output: &mut [u8], _: usize) -> io::Result<()> {
        let mut plain = Vec::new();
        self.compress(input, &mut plain)?;
        plain.as_slice().read_exact(output)
    }
}
