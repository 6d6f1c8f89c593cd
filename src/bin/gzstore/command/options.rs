//! The arguments that several commands share, and what they come to in the library.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use gzstore::pipeline::Selection;
use gzstore::{Attributes, GzStore, Options, Result};

use super::values::{self, Codec};

#[derive(Args)]
pub struct StoreArg {
    /// The store's folder
    #[arg(value_name = "STORE")]
    pub path: PathBuf,
}

impl StoreArg {
    pub fn read(&self) -> Result<GzStore> {
        GzStore::open_read_only(&self.path)
    }

    /// Opens it for writing, where a mistyped path must not create one.
    pub fn change(&self, options: &Options) -> Result<GzStore> {
        self.read()?;
        options.open(&self.path)
    }
}

#[derive(Args)]
pub struct EncodingArgs {
    /// gzip, deflate, zstd, lz4, snappy, bzip2, lzo or lzop [default: the store's, or gzip]
    #[arg(long, value_parser = values::codec)]
    codec: Option<Codec>,
    /// The codec's compression level [default: the store's, or with --codec that codec's usual one]
    #[arg(long, allow_negative_numbers = true)]
    level: Option<i32>,
    /// Compress with dictionaries trained on the values, and with zstd unless --codec says lz4
    #[arg(long)]
    pub dictionary: bool,
}

impl EncodingArgs {
    pub fn options(&self) -> Options {
        let mut options = Options::new();
        if let Some(codec) = &self.codec {
            options = options.codec(codec.clone());
        }
        if let Some(level) = self.level {
            options = options.level(level);
        }
        if self.dictionary { options.dictionary(true) } else { options }
    }
}

#[derive(Args)]
pub struct AttributeArgs {
    /// Up to 64 KiB to keep beside the value
    #[arg(long)]
    metadata: Option<OsString>,
    /// The time to record, in RFC 3339 or as a date in UTC [default: now]
    #[arg(long, value_parser = gzstore::pipeline::parse_time)]
    time: Option<SystemTime>,
}

impl AttributeArgs {
    pub fn attributes(&self) -> Attributes<'_> {
        let mut attributes = Attributes::new();
        if let Some(metadata) = &self.metadata {
            attributes = attributes.metadata(metadata.as_encoded_bytes());
        }
        self.time.map_or(attributes, |time| attributes.time(time))
    }
}

#[derive(Args)]
pub struct FilterArgs {
    /// Only the keys that start with this
    #[arg(long)]
    pub prefix: Option<OsString>,
    /// Only the records of this time or later, in RFC 3339 or as a date in UTC
    #[arg(long, value_name = "TIME", value_parser = gzstore::pipeline::parse_time)]
    since: Option<SystemTime>,
    /// Only the records of an earlier time
    #[arg(long, value_name = "TIME", value_parser = gzstore::pipeline::parse_time)]
    before: Option<SystemTime>,
}

impl FilterArgs {
    pub fn selection(&self) -> Selection {
        let mut selection = Selection::new();
        if let Some(prefix) = &self.prefix {
            selection = selection.prefix(prefix.as_encoded_bytes());
        }
        if let Some(time) = self.since {
            selection = selection.since(time);
        }
        if let Some(time) = self.before { selection.before(time) } else { selection }
    }
}

#[derive(Args)]
pub struct SelectionArgs {
    #[command(flatten)]
    filters: FilterArgs,
    /// Only N of the records, at random
    #[arg(long, value_name = "N")]
    sample: Option<usize>,
    /// Another seed gives another sample
    #[arg(long, default_value_t = 0, requires = "sample")]
    seed: u64,
}

impl SelectionArgs {
    pub fn selection(&self) -> Selection {
        let selection = self.filters.selection();
        if let Some(count) = self.sample { selection.sample(count, self.seed) } else { selection }
    }
}
