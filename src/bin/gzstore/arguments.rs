//! The command line.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use gzstore::{CodecFactory, CompressionCodec, Options};

/// A key-value store for web pages and JSON documents, in files that zcat and Spark read.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success; 1 a missing key, damage found or some inputs rejected; 2 any other error."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print reports as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Store a file, or standard input, under a key
    Put { store: PathBuf, key: OsString, file: Option<PathBuf> },
    /// Write a value to standard output
    Get { store: PathBuf, key: OsString },
    /// Delete keys
    Delete {
        store: PathBuf,
        #[arg(required = true)]
        keys: Vec<OsString>,
    },
    /// List keys in order
    List {
        store: PathBuf,
        /// Only the keys that start with this
        #[arg(long)]
        prefix: Option<OsString>,
        /// Print exact keys, each followed by a NUL byte
        #[arg(long, short = '0', conflicts_with = "json")]
        null: bool,
    },
    /// Show the file and bytes that hold a value
    Locate { store: PathBuf, key: OsString },
    /// Show the number of keys and the space they take
    Stats { store: PathBuf },
    /// Store the files of a folder, or the lines of JSON Lines
    Ingest(Ingest),
    /// Write the live records into a new folder
    Export(Export),
    /// Turn a folder of JSON files into rolled JSON Lines files
    Roll(Roll),
    /// Store the records of a dump: a folder, a file or - for standard input
    Import { store: PathBuf, dump: PathBuf },
    /// Make a consistent copy in a new folder, even beside a writer, and verify it
    Backup { store: PathBuf, destination: PathBuf },
    /// Delete the records written before some time
    Prune {
        store: PathBuf,
        /// An age such as 30d, 12h or 1year
        #[arg(long, value_parser = age)]
        older_than: Duration,
    },
    /// Reclaim dead space, or move the store to another codec, level or a new dictionary
    Compact {
        store: PathBuf,
        #[command(flatten)]
        encoding: EncodingArgs,
        /// Write every segment again in the order of its keys, for smaller files and faster ranges
        #[arg(long)]
        sort: bool,
    },
    /// Check every byte of a store, changing nothing
    Verify { store: PathBuf },
    /// Rebuild a working store from what is intact
    Repair {
        store: PathBuf,
        /// First mend damaged blocks from this backup, which undoes no later write
        #[arg(long, value_name = "BACKUP")]
        from: Option<PathBuf>,
    },
    /// Write a segment's dictionary to standard output, for zstd -D
    Dictionary {
        store: PathBuf,
        /// A file in STORE/segments [default: the newest that has a dictionary]
        segment: Option<PathBuf>,
    },
    /// Compress a file with any of Hadoop's codecs
    Compress {
        #[command(flatten)]
        files: ConversionArgs,
        /// The compression level
        #[arg(long, allow_negative_numbers = true)]
        level: Option<i32>,
    },
    /// Decompress a file written by any of Hadoop's codecs
    Decompress {
        #[command(flatten)]
        files: ConversionArgs,
        /// Accepted for symmetry with compress; a file states all that is needed to read it
        #[arg(long, allow_negative_numbers = true)]
        level: Option<i32>,
    },
}

pub type Codec = Arc<dyn CompressionCodec>;

fn age(text: &str) -> Result<Duration, String> {
    // The parser panics where the seconds only just fit in 64 bits, which takes 12 digits of years.
    if text.matches(char::is_numeric).count() >= 12 {
        return Err("an age must have fewer than 12 digits".into());
    }
    // Minutes where months were meant would delete nearly everything.
    for unit in text.split(|character: char| !character.is_alphabetic()) {
        if unit.eq_ignore_ascii_case("m") || unit.eq_ignore_ascii_case("ms") {
            return Err(format!("{unit} is ambiguous; write months, min or msec"));
        }
    }
    humantime::parse_duration(&text.to_ascii_lowercase()).map_err(|cause| cause.to_string())
}

fn codec(name: &str) -> Result<Codec, String> {
    let factory = CodecFactory::new();
    let names = Vec::from_iter(factory.codecs().map(|codec| codec.name()));
    factory.by_name(name).map_err(|_| format!("choose from {}", names.join(", ")))
}

#[derive(Args)]
pub struct EncodingArgs {
    /// gzip, deflate, zstd, lz4, snappy, bzip2, lzo or lzop [default: the store's, or gzip]
    #[arg(long, value_parser = codec)]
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
pub struct Ingest {
    pub store: PathBuf,
    /// A folder or a file; with --key-field also - for uncompressed standard input
    pub source: PathBuf,
    /// Only the files whose path below SOURCE matches, in any letter case, such as '*.html'
    #[arg(long)]
    pub glob: Option<String>,
    /// Put this before every key
    #[arg(long)]
    pub prefix: Option<OsString>,
    /// Read JSON Lines, and store each line under the string or number in this field
    #[arg(long)]
    pub key_field: Option<String>,
    /// Check each value as JSON and store it on one line
    #[arg(long)]
    pub minify: bool,
    /// Resume a run: leave out the keys that the store has, but for lines after the one it stored
    #[arg(long)]
    pub skip_existing: bool,
    #[command(flatten)]
    pub encoding: EncodingArgs,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// Each JSON value on a line
    Json,
    /// A file for each key
    Files,
    /// Everything, losslessly, for import
    Dump,
}

#[derive(Args)]
pub struct Export {
    pub store: PathBuf,
    /// A new or empty folder
    pub out: PathBuf,
    #[arg(long, ignore_case = true)]
    pub format: Format,
    /// Only the keys that start with this
    #[arg(long)]
    pub prefix: Option<OsString>,
    /// With --format json, write {"key":…,"value":…}
    #[arg(long)]
    pub with_key: bool,
    /// [default: 100000]
    #[arg(long)]
    pub records_per_file: Option<u64>,
    /// Compress the files with this codec
    #[arg(long, value_parser = codec)]
    pub codec: Option<Codec>,
}

#[derive(Args)]
pub struct Roll {
    /// A folder of JSON files
    pub source: PathBuf,
    /// A new or empty folder
    pub out: PathBuf,
    /// Only the files whose path below SOURCE matches, in any letter case, such as '*.json'
    #[arg(long)]
    pub glob: Option<String>,
    #[arg(long, default_value_t = 1000)]
    pub records_per_file: u64,
    /// Compress the files with this codec
    #[arg(long, value_parser = codec)]
    pub codec: Option<Codec>,
}

#[derive(Args)]
pub struct ConversionArgs {
    /// A file, or - for standard input
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// A file, or - for standard output
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    /// [default: by the compressed file's extension]
    #[arg(long, value_parser = codec)]
    pub codec: Option<Codec>,
    /// Replace OUT if it exists
    #[arg(long)]
    pub force: bool,
}
