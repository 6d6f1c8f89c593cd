//! One object, read by ranges, with caches that spare requests.

use std::io::{self, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

use quick_cache::Weighter;
use quick_cache::sync::Cache;

use super::{Object, ObjectStorage, fatal};
use crate::disk::seam::{FileStatus, RawFile};

const WINDOW_LEN: u64 = 128 << 10;
/// Enough for the branches above about 150 million keys.
const WINDOW_BYTES: u64 = 128 << 20;
const RECENT_BYTES: u64 = 32 << 20;

#[derive(Clone)]
struct ByLength;

/// An object's number, and a range of it.
type Request = (usize, Range<u64>);
type Replies = Cache<Request, Arc<[u8]>, ByLength>;

impl Weighter<Request, Arc<[u8]>> for ByLength {
    fn weight(&self, _: &Request, bytes: &Arc<[u8]>) -> u64 {
        bytes.len() as u64 + 128
    }
}

/// What the objects of one listing share.
pub struct Client {
    storage: Arc<dyn ObjectStorage>,
    reads_ahead: bool,
    /// Aligned pieces of index runs.
    windows: Replies,
    /// So that a record's value, time and metadata, or its neighbours, come from one request.
    recent: Replies,
}

impl Client {
    pub fn new(storage: Arc<dyn ObjectStorage>, reads_ahead: bool) -> Arc<Self> {
        let cache = |bytes| Cache::with_weighter(128, bytes, ByLength);
        let (windows, recent) = (cache(WINDOW_BYTES), cache(RECENT_BYTES));
        Arc::new(Self { storage, reads_ahead, windows, recent })
    }
}

#[derive(Clone)]
pub struct RemoteFile {
    client: Arc<Client>,
    number: usize,
    object: Arc<Object>,
}

impl RemoteFile {
    pub(super) fn new(client: &Arc<Client>, number: usize, object: Object) -> Self {
        Self { client: client.clone(), number, object: object.into() }
    }

    pub(super) fn reads_ahead(&self) -> bool {
        self.client.reads_ahead
    }

    /// As much of a range as the object has.
    pub(super) fn clamp(&self, offset: u64, len: u64) -> Range<u64> {
        offset.min(self.object.len)..offset.saturating_add(len).min(self.object.len)
    }

    /// One request, for a range within the object.
    pub(super) fn fetch(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        if range.is_empty() {
            return Ok(Vec::new());
        }
        let bytes = self.client.storage.read(&self.object, range.clone()).map_err(fatal)?;
        let (got, wanted) = (bytes.len() as u64, range.end - range.start);
        if got != wanted {
            let message = format!("the reply has {got} bytes, not {wanted}");
            return Err(io::Error::new(ErrorKind::UnexpectedEof, message));
        }
        Ok(bytes)
    }

    fn fetch_through(&self, cache: &Replies, range: Range<u64>) -> io::Result<Arc<[u8]>> {
        // No thread waits for another's request, which in a forked child would never end.
        let request = (self.number, range);
        cache.get(&request).map(Ok).unwrap_or_else(|| {
            let bytes = Arc::<[u8]>::from(self.fetch(request.1.clone())?);
            cache.insert(request, bytes.clone());
            Ok(bytes)
        })
    }

    /// Like `read_at`, for bytes whose neighbours will be wanted too.
    pub fn read_with_neighbours(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let within = offset % WINDOW_LEN;
        let window = self.clamp(offset - within, WINDOW_LEN);
        let bytes = self.fetch_through(&self.client.windows, window)?;
        bytes.get(within as usize..).unwrap_or_default().read(buffer)
    }
}

impl RawFile for RemoteFile {
    fn status(&self) -> io::Result<FileStatus> {
        Ok(FileStatus::of_len(self.object.len))
    }

    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let range = self.clamp(offset, buffer.len() as u64);
        (&self.fetch_through(&self.client.recent, range)?[..]).read(buffer)
    }

    fn as_remote(&self) -> Option<&RemoteFile> {
        Some(self)
    }
}
