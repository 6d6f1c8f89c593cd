//! An embeddable key-value store for tens of millions of web pages or JSON documents, kept in files
//! that `zcat` and Spark read.
//!
//! ```
//! use gzstore::{Batch, GzStore};
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path();
//!
//! let store = GzStore::open(path)?;
//! store.put("https://example.com/", b"<html>")?;
//! assert_eq!(store.get("https://example.com/")?, Some(b"<html>".to_vec()));
//!
//! let mut batch = Batch::new();
//! batch.put("https://example.com/about", "<p>");
//! batch.delete("https://example.com/");
//! store.write(batch)?;
//!
//! for entry in store.prefix("https://example.com/") {
//!     assert_eq!(entry?.value()?, b"<p>");
//! }
//! store.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! Start at [`GzStore`]. [`Options`] chooses a codec from [`codec`] and the other settings.
//!
//! # Cargo features
//!
//! | Feature | Adds |
//! |---|---|
//! | `bzip2`, `lz4`, `lzo`, `snappy` | That codec, in pure Rust |
//! | `zstd` | zstd and trained dictionaries; needs a C compiler |
//! | `lz4-dictionary` | Writing LZ4 with a dictionary, which `lz4` alone reads; needs a C compiler |
//! | `pipeline` | The module `pipeline`, for loading and exporting in bulk |
//! | `warc` | WARC in the pipeline, both ways; needs a C compiler |
//! | `cli` | The `gzstore` binary, and all of the above |

mod blocks;
pub mod codec;
mod disk;
mod error;
mod format;
mod index;
mod journal;
#[cfg(feature = "pipeline")]
pub mod pipeline;
mod progress;
mod segment;
mod store;
mod threads;

/// Compiles and runs the code in the README and the guide.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/guide.md")]
struct Manual;

#[doc(no_inline)]
pub use codec::{CodecFactory, CompressionCodec, DeflateCodec, GzipCodec};
pub use disk::{Object, ObjectStorage};
pub use error::{Error, Result};
pub use format::{MAX_KEY_LEN, MAX_METADATA_LEN, MAX_VALUE_LEN};
pub use progress::Progress;
#[cfg(gzstore_fuzzing)]
pub use store::fuzz::read_with_edited_file;
pub use store::{
    Attributes, Batch, Bookmark, Damage, Entry, GzStore, Iter, Location, MergeReport, Options,
    Part, RepairReport, Scan, Sequence, Snapshot, Stat, Stats, ValueReader, VerifyReport, Wanted,
};
