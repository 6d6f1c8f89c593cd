//! WARC, the format of web archives.

mod capture;
mod http;
mod read;
mod revisit;
mod write;

pub(super) use capture::Capture;
pub(super) use read::read_all;
pub(super) use revisit::Retry;
pub use revisit::Revisit;
pub(super) use write::Prepared;

use serde::{Deserialize, Serialize};

use crate::format::MAX_METADATA_LEN;

/// An HTTP status and its headers.
type Head = (u16, http::Headers);

/// What a record's metadata says of a capture, as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Metadata {
    /// `response`, `resource` or `conversion`.
    #[serde(rename = "type")]
    kind: String,
    /// `WARC-Date` as written, which a revisit leaves as it is.
    date: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<u16>,
    headers: Vec<(String, String)>,
    /// `WARC-Payload-Digest`, which is of the body as it was sent.
    #[serde(skip_serializing_if = "Option::is_none")]
    digest: Option<String>,
    /// Why the body is not whole.
    #[serde(skip_serializing_if = "Option::is_none")]
    truncated: Option<String>,
    /// Why the body still has its content coding.
    #[serde(skip_serializing_if = "Option::is_none")]
    undecoded: Option<String>,
    /// How many headers were left out, as they passed the limit for metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    headers_dropped: Option<usize>,
}

impl Metadata {
    fn parse(bytes: &[u8]) -> Option<Self> {
        serde_json::from_slice(bytes).ok()
    }

    /// Takes another response's status and headers, but for those that describe the stored body.
    fn set_head(&mut self, head: Option<Head>) {
        let Some((status, mut headers)) = head else { return };
        let is_of_body = |header: &(String, String)| {
            let names = ["Content-Length", "Content-Encoding", "Transfer-Encoding"];
            names.iter().any(|name| header.0.eq_ignore_ascii_case(name))
        };
        headers.retain(|header| !is_of_body(header));
        headers.extend(self.headers.drain(..).filter(is_of_body));
        (self.status, self.headers, self.headers_dropped) = (Some(status), headers, None);
    }

    /// Leaves out the longest headers until it fits.
    fn encode(mut self) -> Vec<u8> {
        let bytes = serde_json::to_vec(&self).unwrap_or_default();
        let Some(mut excess) = (bytes.len() + 32).checked_sub(MAX_METADATA_LEN) else {
            return bytes;
        };
        let len = |at: &usize| serde_json::to_vec(&self.headers[*at]).map_or(0, |json| json.len());
        let mut by_len = Vec::from_iter((0..self.headers.len()).map(|at| (len(&at), at)));
        by_len.sort_unstable();
        let mut is_kept = vec![true; by_len.len()];
        while let Some((len, at)) = by_len.pop().filter(|_| excess > 0) {
            (is_kept[at], excess) = (false, excess.saturating_sub(len));
        }
        self.headers_dropped = Some(is_kept.iter().filter(|kept| !**kept).count());
        let mut is_kept = is_kept.into_iter();
        self.headers.retain(|_| is_kept.next() == Some(true));
        serde_json::to_vec(&self).unwrap_or_default()
    }
}

/// A field's bytes as text: UTF-8, or else Latin-1, which is HTTP's own.
fn text(bytes: &[u8]) -> String {
    str::from_utf8(bytes)
        .map_or_else(|_| bytes.iter().copied().map(char::from).collect(), String::from)
}
