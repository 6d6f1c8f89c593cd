//! The commands and their arguments.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use gzstore::pipeline::Field;

use super::options::{AttributeArgs, EncodingArgs, FilterArgs, SelectionArgs, StoreArg};
use super::values::{self, Codec};

/// A key-value store for web pages and JSON documents, in files that zcat and Spark read.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit status: 0 success; 1 a missing key, no match, damage found or some inputs rejected; 2 any other error."
)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print reports as JSON
    #[arg(long, global = true)]
    pub json: bool,
    /// Name every rejected input, where a cause that repeats is otherwise only counted
    #[arg(long, global = true)]
    pub verbose: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Store a file, or standard input, under a key
    #[command(
        after_help = "Example:\n  gzstore put pages https://example.com/ index.html --metadata '200 OK'"
    )]
    Put {
        #[command(flatten)]
        at: KeyArgs,
        /// The file with the value [default: standard input]
        file: Option<PathBuf>,
        #[command(flatten)]
        attributes: AttributeArgs,
    },
    /// Write a value to standard output
    #[command(after_help = "Example:\n  gzstore get pages https://example.com/ > index.html")]
    Get(KeyArgs),
    /// Show a value's length, time and metadata
    #[command(after_help = "Example:\n  gzstore stat pages https://example.com/")]
    Stat(KeyArgs),
    /// Give values a new time, or new metadata, without writing them again
    #[command(
        after_help = "Example:\n  gzstore touch pages https://example.com/ https://example.com/about"
    )]
    Touch {
        #[command(flatten)]
        store: StoreArg,
        /// The keys
        #[arg(required = true)]
        keys: Vec<OsString>,
        #[command(flatten)]
        attributes: AttributeArgs,
    },
    /// Delete keys
    #[command(after_help = "Example:\n  gzstore delete pages --prefix https://example.com/tmp/")]
    Delete {
        #[command(flatten)]
        store: StoreArg,
        /// The keys
        #[arg(required_unless_present = "prefix")]
        keys: Vec<OsString>,
        /// Delete all the keys that start with this, which must not be empty
        #[arg(long, conflicts_with = "keys")]
        prefix: Option<OsString>,
    },
    /// List keys in order
    #[command(after_help = "Example:\n  gzstore list pages --long --since 2026-01-05 --sample 20")]
    List {
        #[command(flatten)]
        store: StoreArg,
        #[command(flatten)]
        selection: SelectionArgs,
        /// Show each value's time and length too, and with --json its metadata
        #[arg(long, short)]
        long: bool,
        /// Print exact keys, each followed by a NUL byte
        #[arg(long, short = '0', conflicts_with_all = ["json", "long"])]
        null: bool,
    },
    /// Name the keys whose values match a regular expression
    #[command(after_help = "Example:\n  gzstore grep pages -i --lines '<title>.*rust'")]
    Grep(Grep),
    /// Show the file and bytes that hold a value
    #[command(after_help = "Example:\n  gzstore locate pages https://example.com/ --json")]
    Locate(KeyArgs),
    /// Show the number of keys and the space they take
    #[command(after_help = "Example:\n  gzstore stats pages")]
    Stats(StoreArg),
    /// Store the files of a folder or an archive, the objects of a JSON dump, or the pages of WARC
    #[command(
        after_help = "Examples:\n  gzstore ingest pages ./crawl --glob '*.html'\n  gzstore ingest events events.jsonl.gz --key-field id\n  gzstore ingest pages crawl.warc.gz --format warc"
    )]
    Ingest(Ingest),
    /// Write the live records into a new folder, or to standard output
    #[command(
        after_help = "Example:\n  gzstore export pages - --format rows --fields key,value --sample 100"
    )]
    Export(Export),
    /// Turn a folder of JSON files into rolled JSON Lines files
    #[command(after_help = "Example:\n  gzstore roll ./documents out --codec gzip")]
    Roll(Roll),
    /// Store the records of a dump
    #[command(after_help = "Example:\n  gzstore import pages ./dump")]
    Import {
        #[command(flatten)]
        store: StoreArg,
        /// A folder, a file or - for standard input
        dump: PathBuf,
        /// Keep a value that is newer than the dump's, as merge does
        #[arg(long)]
        newest: bool,
    },
    /// Take the newest record of each key from other stores
    #[command(after_help = "Example:\n  gzstore merge all from-berlin from-lima")]
    Merge {
        /// The store to add to. A new one gets the codec of the first source.
        #[arg(value_name = "DEST")]
        destination: PathBuf,
        /// The stores to read
        #[arg(value_name = "SOURCE", required = true)]
        sources: Vec<PathBuf>,
    },
    /// Make a consistent copy, even beside a writer, and verify it
    #[command(after_help = "Example:\n  gzstore backup pages /mnt/backups/pages --update")]
    Backup {
        #[command(flatten)]
        store: StoreArg,
        /// A new or empty folder
        destination: PathBuf,
        /// Let that be an earlier backup, and copy only what it lacks
        #[arg(long)]
        update: bool,
    },
    /// Delete the records that meet all the conditions given
    #[command(after_help = "Example:\n  gzstore prune pages --older-than 30d --dry-run")]
    Prune(Prune),
    /// Reclaim dead space, or move the store to another codec, level or a new dictionary
    #[command(after_help = "Example:\n  gzstore compact pages --dictionary --level 9")]
    Compact(Compact),
    /// Check every byte of a store, changing nothing
    #[command(after_help = "Example:\n  gzstore verify pages")]
    Verify(StoreArg),
    /// Rebuild a working store from what is intact
    #[command(after_help = "Example:\n  gzstore repair pages --from /mnt/backups/pages")]
    Repair {
        #[command(flatten)]
        store: StoreArg,
        /// First mend damaged blocks from this backup, which undoes no later write
        #[arg(long, value_name = "BACKUP")]
        from: Option<PathBuf>,
    },
    /// Write a segment's dictionary to standard output, for zstd -D
    #[command(
        after_help = "Example:\n  gzstore dictionary pages pages/segments/00000001.zst > dictionary"
    )]
    Dictionary {
        #[command(flatten)]
        store: StoreArg,
        /// A file in STORE/segments [default: the newest that has a dictionary]
        segment: Option<PathBuf>,
    },
    /// Compress a file with any of Hadoop's codecs
    #[command(after_help = "Example:\n  gzstore compress events.jsonl events.jsonl.snappy")]
    Compress {
        #[command(flatten)]
        files: ConversionArgs,
        /// The compression level
        #[arg(long, allow_negative_numbers = true)]
        level: Option<i32>,
    },
    /// Decompress a file written by any of Hadoop's codecs
    #[command(after_help = "Example:\n  gzstore decompress part-00000.snappy -")]
    Decompress(ConversionArgs),
    /// Print a script that completes these commands in a shell
    #[command(after_help = "Example:\n  source <(gzstore completions bash)")]
    Completions {
        /// The shell
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
pub struct KeyArgs {
    #[command(flatten)]
    pub store: StoreArg,
    /// The key
    pub key: OsString,
}

#[derive(Args)]
pub struct Grep {
    #[command(flatten)]
    pub store: StoreArg,
    /// A regular expression, as ripgrep takes it
    pub regex: String,
    /// Match in any letter case
    #[arg(long, short)]
    pub ignore_case: bool,
    /// Show each matching line after its key
    #[arg(long)]
    pub lines: bool,
    #[command(flatten)]
    pub selection: SelectionArgs,
}

#[derive(Args)]
pub struct Ingest {
    #[command(flatten)]
    pub store: StoreArg,
    /// A folder, a file, a tar archive, or - for standard input
    pub source: PathBuf,
    /// Read web archives, and store each page under its URI
    #[arg(long, ignore_case = true, conflicts_with_all = ["key_field", "minify", "skip_existing"])]
    pub format: Option<InputFormat>,
    /// Only the files whose path below SOURCE matches, in any letter case, such as '*.html'
    #[arg(long)]
    pub glob: Option<String>,
    /// Put this before every key
    #[arg(long)]
    pub prefix: Option<OsString>,
    /// Read JSON, and store each object under the string or number in this field or at this /json/pointer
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

#[derive(Clone, Copy, ValueEnum)]
pub enum InputFormat {
    /// WARC and WET, plain or compressed
    Warc,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    /// A JSON line for each record, with any value as a string
    Rows,
    /// Each JSON value on a line
    Json,
    /// A file for each key
    Files,
    /// Everything, losslessly, for import
    Dump,
    /// WARC 1.1, with a gzip member for each record
    Warc,
}

#[derive(Args)]
pub struct Export {
    #[command(flatten)]
    pub store: StoreArg,
    /// A new or empty folder, or - for standard output
    pub out: PathBuf,
    /// What to write
    #[arg(long, ignore_case = true)]
    pub format: Format,
    /// With --format rows, which of key, value, metadata and time to write [default: all]
    #[arg(long, value_delimiter = ',', value_parser = values::field)]
    pub fields: Vec<Field>,
    /// With --format json, write {"key":…,"value":…}
    #[arg(long)]
    pub with_key: bool,
    /// Start a new file after this many records [default: 100000]
    #[arg(long)]
    pub records_per_file: Option<u64>,
    /// Compress the output with this codec
    #[arg(long, value_parser = values::codec)]
    pub codec: Option<Codec>,
    #[command(flatten)]
    pub selection: SelectionArgs,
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
    /// Start a new file after this many records
    #[arg(long, default_value_t = 1000)]
    pub records_per_file: u64,
    /// Compress the files with this codec
    #[arg(long, value_parser = values::codec)]
    pub codec: Option<Codec>,
}

#[derive(Args)]
#[command(group(
    ArgGroup::new("condition").args(["older_than", "prefix", "since", "before"]).required(true).multiple(true)
))]
pub struct Prune {
    #[command(flatten)]
    pub store: StoreArg,
    /// Only the records older than an age such as 30d, 12h or 1year
    #[arg(long, value_name = "AGE", value_parser = values::age, conflicts_with = "before")]
    pub older_than: Option<Duration>,
    #[command(flatten)]
    pub filters: FilterArgs,
    /// Only count them
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Args)]
pub struct Compact {
    #[command(flatten)]
    pub store: StoreArg,
    #[command(flatten)]
    pub encoding: EncodingArgs,
    /// Stop using dictionaries, and rewrite the segments that have one
    #[arg(long, conflicts_with = "dictionary")]
    pub no_dictionary: bool,
    /// Write every segment again in the order of its keys, for smaller files and faster ranges
    #[arg(long)]
    pub sort: bool,
}

#[derive(Args)]
pub struct ConversionArgs {
    /// A file, or - for standard input
    #[arg(value_name = "IN")]
    pub input: PathBuf,
    /// A file, or - for standard output
    #[arg(value_name = "OUT")]
    pub output: PathBuf,
    /// The codec [default: by the compressed file's first bytes or extension]
    #[arg(long, value_parser = values::codec)]
    pub codec: Option<Codec>,
    /// Replace OUT if it exists
    #[arg(long)]
    pub force: bool,
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn every_argument_has_help_and_every_command_an_example_that_parses() {
        for command in Arguments::command().get_subcommands() {
            for argument in command.get_arguments() {
                assert!(argument.get_help().is_some(), "{command} {}", argument.get_id());
            }
            let help = command.get_after_help().unwrap().to_string();
            for example in help.lines().skip(1).map(|line| &line[line.find("gzstore").unwrap()..]) {
                let line = example.split([')']).next().unwrap().split(" > ").next().unwrap();
                let words = line.split('\'').enumerate().flat_map(|(number, piece)| {
                    if number % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() }
                });
                assert!(line.starts_with(&format!("gzstore {} ", command.get_name())), "{line}");
                Arguments::try_parse_from(words).unwrap_or_else(|error| panic!("{line}: {error}"));
            }
        }
    }
}
