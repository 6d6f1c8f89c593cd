//! Revisits. They wait for the end of the source, as the capture that one names may come after it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{self, BufReader, BufWriter, Seek};
use std::sync::mpsc::{self, Sender};

use serde::{Deserialize, Serialize};
use tempfile::SpooledTempFile;

use super::capture::{Capture, read_head};
use super::http::entity_tag;
use super::{Head, Metadata};
use crate::error::{Error, Result};
use crate::pipeline::item::Item;
use crate::pipeline::parse_time;
use crate::pipeline::record::{Content, Record, Value};
use crate::pipeline::scratch::Scratch;
use crate::pipeline::sink::{Newest, Sink, UNMATCHED_REVISITS, Written};
use crate::pipeline::source::Emit;
use crate::store::{Attributes, GzStore, from_ms, to_ms};

/// A WARC record which says that a page was found to be as in an earlier capture.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revisit {
    pub(in crate::pipeline) key: Vec<u8>,
    /// The key of that capture.
    pub(in crate::pipeline) original: Vec<u8>,
    pub(super) time_ms: i64,
    pub(super) digest: Option<String>,
    pub(super) original_date: Option<String>,
    pub(super) is_not_modified: bool,
    /// The `ETag` of a 304.
    pub(super) tag: Option<String>,
    /// Its own, if its URI is another. Only the body is known to be the same.
    pub(super) head: Option<Head>,
}

impl Revisit {
    pub(in crate::pipeline) fn apply(self, store: &GzStore) -> Result<Written> {
        let (Some(entry), time) = (store.entry(&self.original)?, from_ms(self.time_ms)) else {
            return Ok(Written::Unmatched);
        };
        let stat = entry.stat()?;
        if self.key == self.original && stat.time >= time {
            return Ok(Written::Skipped);
        }
        let Some(mut metadata) = Metadata::parse(&stat.metadata).filter(|it| self.names(it)) else {
            return Ok(Written::Superseded);
        };
        if self.key == self.original {
            store.touch_with(&self.key, Attributes::new().time(time))?;
            return Ok(Written::Refreshed);
        }
        metadata.set_head(self.head);
        let copy = Record::new(self.key, Value::new(Content::Stored(entry.into())));
        Newest(store).write(Record { metadata: metadata.encode(), time: Some(time), ..copy })
    }

    /// One that says nothing of its capture names whichever its URI has, but a 304 names no error page.
    fn names(&self, capture: &Metadata) -> bool {
        // One of them may lack the fraction of a second.
        let second = |date| parse_time(date).ok().map(|time| to_ms(time) / 1000);
        match (self.digest.as_ref().zip(capture.digest.as_ref()), &self.original_date) {
            (Some((own, other)), _) if own.eq_ignore_ascii_case(other) => true,
            (_, Some(date)) => second(date).is_some() && second(date) == second(&capture.date),
            (Some(_), None) => false,
            (None, None) => match self.tag.as_deref().zip(entity_tag(&capture.headers)) {
                Some((own, other)) => own == other,
                None if self.is_not_modified && capture.kind == "response" => {
                    matches!(capture.status, Some(200..300))
                }
                None => true,
            },
        }
    }
}

/// Takes a revisit back to its source, which may have the capture that the sink has not kept.
pub struct Retry(Revisit, Sender<Revisit>);

impl Retry {
    pub fn send(self) {
        // The run may have ended.
        let _ = self.1.send(self.0);
    }
}

pub struct Revisits {
    file: RefCell<BufWriter<SpooledTempFile>>,
    scratch: Scratch,
}

impl Revisits {
    pub fn new(scratch: &Scratch) -> Self {
        Self { file: BufWriter::new(scratch.buffer(1 << 20)).into(), scratch: scratch.clone() }
    }

    pub fn hold(&self, revisit: &Revisit) -> Result<()> {
        serde_json::to_writer(&mut *self.file.borrow_mut(), revisit).map_err(|it| self.failed(it))
    }

    /// Emits them all, and waits until the sink has had them.
    pub fn release(self, emit: Emit<'_>) -> Result<Superseded> {
        let spent = BufWriter::new(self.scratch.buffer(0));
        let mut file = self.file.replace(spent).into_inner().map_err(|it| self.failed(it))?;
        let (back, superseded) = mpsc::channel();
        // Copies go first, as one may be refreshed in its turn.
        for are_copies in [true, false] {
            file.rewind().map_err(|cause| self.failed(cause))?;
            for revisit in
                serde_json::Deserializer::from_reader(BufReader::new(&mut file)).into_iter()
            {
                let revisit: Revisit = revisit.map_err(|cause| self.failed(cause))?;
                if (revisit.key != revisit.original) == are_copies {
                    emit(Item::Revisit(Box::new((revisit.clone(), Retry(revisit, back.clone())))))?;
                }
            }
        }
        drop(back);
        let mut by_original = HashMap::<_, Vec<_>>::new();
        for revisit in superseded {
            by_original.entry(revisit.original.clone()).or_default().push((revisit, false));
        }
        Ok(Superseded(by_original))
    }

    fn failed(&self, cause: impl Into<io::Error>) -> Error {
        self.scratch.error(cause.into())
    }
}

/// The revisits whose original's URI has another capture in the sink, and whether theirs has been met.
pub struct Superseded(HashMap<Vec<u8>, Vec<(Revisit, bool)>>);

impl Superseded {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Emits a capture once for each revisit that names it.
    pub fn meet(&mut self, record: &Record, capture: &Capture, emit: Emit<'_>) -> Result<()> {
        let Some(revisits) = self.0.get_mut(&record.key) else { return Ok(()) };
        // Without the status, as only a tag tells which of several pages a 304 means.
        let headers =
            read_head(&record.value)?.map(|((_, headers), _)| headers).unwrap_or_default();
        let metadata = Metadata { headers, ..capture.metadata() };
        for (revisit, is_met) in revisits {
            if revisit.names(&metadata) {
                let (key, time) = (revisit.key.clone(), Some(from_ms(revisit.time_ms)));
                let capture = Capture { head: revisit.head.clone(), ..capture.clone() };
                emit(Item::Capture(Record { key, time, ..record.clone() }, capture.into()))?;
                *is_met = true;
            }
        }
        Ok(())
    }

    pub fn count_the_rest(self, emit: Emit<'_>) -> Result<()> {
        let mut rest = self.0.into_values().flatten().filter(|(_, is_met)| !is_met);
        rest.try_for_each(|_| emit(Item::LeftOut(UNMATCHED_REVISITS)))
    }
}
