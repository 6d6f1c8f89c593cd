//! Parts of a scan, as bytes that other processes open.
//!
//! A writer deletes journals and index runs all the time, so a part that reads blocks needs neither. It
//! lists the live records of its range, unless all are, and carries what it needs of the journals.

mod open;
mod plan;

use std::collections::BTreeMap;
use std::io::Read;
use std::mem::replace;
use std::ops::Range;

use bincode::config::{self, Config};
use bincode::{Decode, Encode};
pub use open::{Part, open};

use super::read::LiveList;
use crate::codec::{CompressionCodec, GzipCodec, gzip_member};
use crate::disk::Excerpts;
use crate::error::{Error, Result};
use crate::format::manifest::{SegmentMeta, State};

/// The most that will be asked of each [`Entry`](crate::Entry). The rest can still be had, but slowly.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wanted {
    /// Its key and its value's length, which a flushed store's index has.
    Keys,
    /// Its [`Stat`](crate::Stat) too. No value is inflated.
    Stats,
    /// Everything.
    Values,
}

#[derive(Encode, Decode)]
struct Description {
    /// Another release would misread the rest.
    release: String,
    state: State,
    /// Only those that the part reads.
    segments: Vec<SegmentMeta>,
    content: Content,
}

#[derive(Encode, Decode)]
enum Content {
    /// The keys of these runs from `start` on and before `end`.
    Keys { runs: Vec<u64>, start: Vec<u8>, end: Option<Vec<u8>> },
    /// The journals go by the numbers of their first writes.
    Blocks { spans: Vec<Span>, journals: BTreeMap<u64, Excerpts>, inflates: bool },
}

/// The blocks of one file that start in a range. Only a part's first and last are less than a file.
#[derive(Encode, Decode)]
struct Span {
    position: u64,
    range: Range<u64>,
    /// `None` if all values are wanted.
    list: Option<LiveList>,
}

const RELEASE: &str = env!("CARGO_PKG_VERSION");

fn layout() -> impl Config {
    config::standard().with_limit::<{ u32::MAX as usize }>()
}

impl Description {
    fn lists(&mut self) -> impl Iterator<Item = &mut LiveList> {
        let spans = match &mut self.content {
            Content::Blocks { spans, .. } => &mut spans[..],
            Content::Keys { .. } => &mut [],
        };
        spans.iter_mut().filter_map(|span| span.list.as_mut())
    }

    /// A gzip member, for its checksum and because the steps between listed places repeat.
    fn into_bytes(mut self) -> Result<Vec<u8>> {
        for list in self.lists() {
            let mut last = 0;
            list.places.iter_mut().for_each(|place| *place -= replace(&mut last, *place));
        }
        let plain = bincode::encode_to_vec(self, layout()).map_err(std::io::Error::other)?;
        let mut bytes = Vec::new();
        gzip_member(&plain, &mut bytes)?;
        Ok(bytes)
    }

    fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let not_one = || Error::InvalidArgument("those bytes are no whole part".into());
        let (stream, mut plain) =
            (GzipCodec::default().create_input_stream(Box::new(bytes)), vec![]);
        stream.and_then(|mut stream| stream.read_to_end(&mut plain)).map_err(|_| not_one())?;
        let decoded = bincode::borrow_decode_from_slice::<&str, _>(&plain, layout());
        let (release, _) = decoded.map_err(|_| not_one())?;
        if release != RELEASE {
            let message = format!("the part is from gzstore {release:.40?}, and this is {RELEASE}");
            return Err(Error::InvalidArgument(message));
        }
        let (mut this, _) =
            bincode::decode_from_slice::<Self, _>(&plain, layout()).map_err(|_| not_one())?;
        for list in this.lists() {
            let mut last = 0u64;
            for place in &mut list.places {
                last = last.saturating_add(*place);
                *place = last;
            }
        }
        this.segments.iter().all(|meta| meta.name.is_valid()).then_some(this).ok_or_else(not_one)
    }
}
