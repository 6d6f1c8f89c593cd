//! Loading and exporting in bulk. Needs the feature `pipeline`.
//!
//! ```text
//! source -> bounded queue -> read and transform -> bounded queue -> one sink
//! ```
//!
//! Reading and the transform run on all cores, yet records reach the sink in the order of the
//! source. The queues are bounded in bytes, and a value over 4 MiB passes through them as a stream.
//!
//! ```
//! use gzstore::GzStore;
//! use gzstore::pipeline::{Files, Pipeline, RollingFiles, Source};
//! # let folder = tempfile::tempdir()?;
//! # let [documents, path, out] = ["in", "store", "out"].map(|name| folder.path().join(name));
//! # std::fs::create_dir(&documents)?;
//! # std::fs::write(documents.join("a.json"), "{\n  \"id\": 1\n}")?;
//!
//! let store = GzStore::open(path)?;
//! let summary = Pipeline::new(Source::files(Files::new(documents))?)
//!     .transform(|record| Ok(vec![record.minify_json()?]))
//!     .on_rejection(|rejection| eprintln!("{rejection}"))
//!     .run(&store)?;
//! assert_eq!(summary.stored, 1);
//!
//! Pipeline::new(Source::entries(store.scan())).run(RollingFiles::create(&out, 1000, None)?)?;
//! assert_eq!(std::fs::read_to_string(out.join("00001.jsonl"))?, "{\"id\":1}\n");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod convert;
mod damage;
mod dump;
mod feed;
mod grep;
mod input;
mod item;
mod json;
mod json_key;
mod json_quirks;
mod json_scanner;
mod json_stream;
mod key_table;
mod output;
mod record;
mod reject;
mod resume;
mod rolling;
mod run;
mod scratch;
mod selection;
mod sink;
mod source;
mod stages;
mod staging;
mod time;
mod tree;
#[cfg(feature = "warc")]
mod warc;

pub use access::create_private_like;
pub use convert::{Conversion, Converted};
pub use dump::Dump;
pub use grep::Grep;
pub use input::Files;
pub use json::json_member;
pub use output::{Field, OutputFormat, Writer};
pub use record::{Record, Value};
pub use reject::Rejection;
pub use rolling::RollingFiles;
pub use run::{Pipeline, Summary};
pub use selection::Selection;
pub use sink::{Newest, Sink, Written};
pub use source::Source;
pub use time::{format_time, parse_time};
pub use tree::FileTree;
#[cfg(feature = "warc")]
#[doc(hidden)]
pub use warc::Revisit;
