//! What the options come to once they are laid over what a store remembers.

use std::sync::Arc;
use std::time::Duration;

use crate::blocks::PART_LEN;
use crate::codec::{CodecFactory, CompressionCodec, GzipCodec};
use crate::disk::Disk;
use crate::error::{Error, Result};
use crate::format::control::{MAX_BLOCK_SIZE, Settings};
use crate::format::names;
use crate::segment::Env;
use crate::threads::cores;

const DEFAULT_CACHE_SIZE: usize = 32 << 20;
/// With a dictionary, zstd's first level beats gzip's size by a quarter.
const DICTIONARY_LEVEL: i32 = 1;

/// The options of one `open`. `None` keeps what the store remembers.
#[derive(Clone, Debug, Default)]
pub struct Config {
    pub codecs: CodecFactory,
    pub codec: Option<Arc<dyn CompressionCodec>>,
    pub level: Option<i32>,
    pub dictionary: Option<bool>,
    pub block_size: Option<usize>,
    pub segment_size: Option<u64>,
    pub auto_compact: Option<bool>,
    pub threads: Option<usize>,
    pub cache_size: Option<usize>,
    pub sync_writes: bool,
    pub tuning: Tuning,
}

/// Sizes that users need not set. The crash tests shrink them, so that small workloads go
/// everywhere.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// A journal is handed to the packers at this length, this much heap for its table, or this
    /// age.
    pub journal_bytes: u64,
    pub table_bytes: usize,
    pub journal_age: Duration,
    pub part_len: usize,
    /// A longer value is built as a segment of its own rather than journaled.
    pub stream_threshold: usize,
    /// How long a write may wait before a sync starts.
    pub sync_delay: Duration,
    /// A dictionary is tried once the values come to this many bytes, and never more often.
    pub training_bytes: u64,
    /// Less dead space than this is not worth a background compaction.
    pub min_dead_bytes: u64,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            journal_bytes: 64 << 20,
            table_bytes: 4608 << 10,
            journal_age: Duration::from_secs(30),
            part_len: PART_LEN,
            stream_threshold: 16 << 20,
            sync_delay: Duration::from_millis(400),
            training_bytes: 8 << 20,
            min_dead_bytes: 256 << 10,
        }
    }
}

pub fn default_settings() -> Settings {
    let codec = GzipCodec::default();
    Settings {
        codec: codec.name().into(),
        level: codec.level(),
        block_size: None,
        segment_size: 256 << 20,
        dictionary: false,
        auto_compact: true,
    }
}

impl Config {
    pub fn env(&self, disk: Disk) -> Arc<Env> {
        let cache_size = self.cache_size.unwrap_or(DEFAULT_CACHE_SIZE);
        Env::new(disk, self.codecs.clone(), cache_size, self.threads.unwrap_or_else(cores))
    }

    /// The settings to write with from now on, and their codec.
    pub fn resolve(&self, remembered: &Settings) -> Result<(Settings, Arc<dyn CompressionCodec>)> {
        let invalid = |message: String| Err(Error::InvalidArgument(message));
        let codec = self.choose_codec(remembered)?;
        let name = codec.name();
        if !names::is_codec_name(name) {
            return invalid(format!(
                "a codec's name must be 1 to 32 of a-z, 0-9 and _, not {name:?}"
            ));
        }
        if self.dictionary == Some(true) && !codec.supports_dictionary() {
            return invalid(format!(
                "{name} cannot use a dictionary; zstd can, and lz4 with the feature `lz4-dictionary`"
            ));
        }
        if let Some(size) = self.block_size.filter(|&size| size > MAX_BLOCK_SIZE as usize) {
            return invalid(format!(
                "the block size is {size} bytes; the limit is {MAX_BLOCK_SIZE}"
            ));
        }
        if self.segment_size == Some(0) {
            return invalid("the segment size must be at least 1 byte".into());
        }
        let settings = Settings {
            codec: name.into(),
            level: codec.level(),
            block_size: self.block_size.map(|size| size as u32).or(remembered.block_size),
            segment_size: self.segment_size.unwrap_or(remembered.segment_size),
            dictionary: self.dictionary.unwrap_or(remembered.dictionary)
                && codec.supports_dictionary(),
            auto_compact: self.auto_compact.unwrap_or(remembered.auto_compact),
        };
        Ok((settings, codec))
    }

    fn choose_codec(&self, remembered: &Settings) -> Result<Arc<dyn CompressionCodec>> {
        let (codec, level) = match &self.codec {
            Some(codec) => (codec.clone(), self.level),
            None if self.dictionary == Some(true)
                && !remembered.dictionary
                && remembered.codec != "zstd" =>
            {
                (self.codecs.by_name("zstd")?, self.level.or(Some(DICTIONARY_LEVEL)))
            }
            None => (self.codecs.by_name(&remembered.codec)?, self.level.or(remembered.level)),
        };
        match level {
            Some(level) if codec.level() != Some(level) => codec.with_level(level),
            _ => Ok(codec),
        }
    }
}
