//! A long range of an object, fetched in large pieces ahead of its reader.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::thread::{Builder, JoinHandle};

use super::RemoteFile;

/// Long enough that the wait for a reply counts for little.
const PIECE_LEN: u64 = 8 << 20;
const PIECES_AHEAD: usize = 3;

type Request = JoinHandle<io::Result<Vec<u8>>>;

/// Dropping it leaves the requests that are under way to end by themselves.
pub struct Stream {
    file: RemoteFile,
    /// Nothing beyond this is fetched before it is asked for.
    end: u64,
    piece: Vec<u8>,
    piece_offset: u64,
    /// The pieces after that one. Where no thread was started, the reader makes the request.
    ahead: VecDeque<(Range<u64>, Option<Request>)>,
}

impl Stream {
    pub fn new(file: &RemoteFile, end: u64) -> Self {
        Self { file: file.clone(), end, piece: Vec::new(), piece_offset: 0, ahead: VecDeque::new() }
    }

    /// The offsets should rise from call to call.
    pub fn read_at(&mut self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if !(self.piece_offset..self.piece_offset + self.piece.len() as u64).contains(&offset) {
            self.move_to(offset, buffer.len() as u64)?;
        }
        let start = offset.saturating_sub(self.piece_offset) as usize;
        self.piece.get(start..).unwrap_or_default().read(buffer)
    }

    fn piece_from(&self, offset: u64, least_len: u64) -> Range<u64> {
        self.file.clamp(offset, self.end.saturating_sub(offset).min(PIECE_LEN).max(least_len))
    }

    fn move_to(&mut self, offset: u64, least_len: u64) -> io::Result<()> {
        self.piece = Vec::new();
        let found = std::iter::from_fn(|| self.ahead.pop_front()).find(|it| it.0.contains(&offset));
        let (range, request) = found.unwrap_or((self.piece_from(offset, least_len), None));
        while self.ahead.len() < PIECES_AHEAD && self.file.reads_ahead() {
            let next = self.piece_from(self.ahead.back().map_or(range.end, |it| it.0.end), 0);
            if next.is_empty() {
                break;
            }
            let (file, wanted) = (self.file.clone(), next.clone());
            self.ahead.push_back((next, Builder::new().spawn(move || file.fetch(wanted)).ok()));
        }
        self.piece_offset = range.start;
        self.piece = match request.map(JoinHandle::join) {
            Some(reply) => reply.map_err(|_| io::Error::other("the client panicked"))??,
            None => self.file.fetch(range)?,
        };
        Ok(())
    }
}
