//! Tests through the public API, on real files. They are one binary, which keeps the build short.

mod basics;
mod buckets;
#[cfg(feature = "cli")]
mod cli;
mod codecs;
mod compaction;
#[cfg(unix)]
mod copies;
mod crawling;
#[cfg(feature = "zstd")]
mod dictionary;
mod failures;
#[cfg(feature = "cli")]
mod frozen;
mod joining;
#[cfg(feature = "pipeline")]
mod json_streams;
mod model;
mod other_tools;
mod parts;
#[cfg(feature = "pipeline")]
mod pipeline;
mod processes;
mod queues;
mod reading;
mod sharing;
mod support;
#[cfg(target_os = "linux")]
mod system;
mod values;
