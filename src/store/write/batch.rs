//! Several changes that are written as one.

use std::collections::HashMap;
use std::fmt;
use std::ops::Range;
use std::time::SystemTime;

use super::Attributes;
use crate::error::{Error, Result};
use crate::format::record::RecordHead;
use crate::store::read::View;
use crate::store::time;

/// Changes that [`GzStore::write`](crate::GzStore::write) applies in order, all or nothing.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let store = gzstore::GzStore::open(folder.path())?;
/// let mut batch = gzstore::Batch::new();
/// batch.expect_absent("seen/a.html");
/// batch.put("seen/a.html", "");
/// batch.put("queue/a.html", "");
/// store.write(batch.clone())?;
/// assert!(matches!(store.write(batch), Err(gzstore::Error::Conflict { .. })));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Default)]
pub struct Batch {
    bytes: Vec<u8>,
    operations: Vec<Operation>,
    /// Keys, each with the value that it must have.
    conditions: Vec<(Range<usize>, Option<Range<usize>>)>,
}

#[derive(Clone)]
struct Operation {
    key: Range<usize>,
    action: Action,
    metadata: Option<Range<usize>>,
    time_ms: Option<i64>,
}

#[derive(Clone, PartialEq)]
enum Action {
    Put(Range<usize>),
    Delete,
    Touch,
}

/// What a key has, as far as a touch is concerned.
#[derive(Clone)]
enum Found {
    Nothing,
    /// With the metadata that an earlier touch gave it, if one did.
    Value(Option<Range<usize>>),
}

impl Batch {
    /// An empty batch.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a put. Limits are checked when the batch is written.
    pub fn put(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        self.put_with(key, value, Attributes::new());
    }

    /// Adds a put with metadata or a write time.
    pub fn put_with(
        &mut self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
        attributes: Attributes<'_>,
    ) {
        let value = self.keep(value.as_ref());
        self.push(key.as_ref(), Action::Put(value), attributes);
    }

    /// Adds a delete.
    pub fn delete(&mut self, key: impl AsRef<[u8]>) {
        self.push(key.as_ref(), Action::Delete, Attributes::new());
    }

    /// Adds a [`touch`](crate::GzStore::touch), which does nothing to a key that has no value.
    pub fn touch(&mut self, key: impl AsRef<[u8]>) {
        self.touch_with(key, Attributes::new());
    }

    /// Adds a [`touch_with`](crate::GzStore::touch_with).
    pub fn touch_with(&mut self, key: impl AsRef<[u8]>, attributes: Attributes<'_>) {
        self.push(key.as_ref(), Action::Touch, attributes);
    }

    /// Lets the batch apply only if `key` has this value just before it.
    pub fn expect(&mut self, key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) {
        let condition = (self.keep(key.as_ref()), Some(self.keep(value.as_ref())));
        self.conditions.push(condition);
    }

    /// Lets the batch apply only if `key` has no value just before it.
    pub fn expect_absent(&mut self, key: impl AsRef<[u8]>) {
        let condition = (self.keep(key.as_ref()), None);
        self.conditions.push(condition);
    }

    /// The number of puts, deletes and touches.
    pub fn len(&self) -> usize {
        self.operations.len()
    }

    /// Whether there is nothing to write.
    pub fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    fn push(&mut self, key: &[u8], action: Action, attributes: Attributes<'_>) {
        let (key, metadata) = (self.keep(key), attributes.metadata.map(|bytes| self.keep(bytes)));
        self.operations.push(Operation { key, action, metadata, time_ms: attributes.time_ms });
    }

    fn keep(&mut self, bytes: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(bytes);
        self.bytes.len() - bytes.len()..self.bytes.len()
    }

    /// Whether [`Self::fit_to`] has anything to do.
    pub(in crate::store) fn reads(&self) -> bool {
        let touches = self.operations.iter().any(|operation| operation.action == Action::Touch);
        touches || !self.conditions.is_empty()
    }

    /// Checks the conditions, and drops the touches of keys that have no value. Only a key's last touch
    /// counts, so one that keeps the metadata takes over that of the touch before.
    pub(in crate::store) fn fit_to(&mut self, view: &View) -> Result<()> {
        for (key, expected) in &self.conditions {
            let (key, mut value) = (&self.bytes[key.clone()], Vec::new());
            let expected = expected.clone().map(|expected| &self.bytes[expected]);
            let len = view.lookup(key)?.map(|address| address.len);
            if len != expected.map(|expected| expected.len() as u64)
                || view.get_into(key, &mut value)?.then_some(&value[..]) != expected
            {
                return Err(Error::Conflict {
                    path: view.version.disk().root().into(),
                    key: key.into(),
                });
            }
        }
        let (mut known, mut fitted) = (HashMap::<Vec<u8>, Found>::new(), Vec::new());
        for mut operation in self.operations.clone() {
            let key = self.bytes[operation.key.clone()].to_vec();
            let found = match operation.action {
                Action::Put(_) => Found::Value(None),
                Action::Delete => Found::Nothing,
                Action::Touch => {
                    let found =
                        known.get(&key).cloned().map_or_else(|| self.find(view, &key), Ok)?;
                    let Found::Value(earlier) = found else { continue };
                    operation.metadata = operation.metadata.or(earlier);
                    Found::Value(operation.metadata.clone())
                }
            };
            known.insert(key, found);
            fitted.push(operation);
        }
        self.operations = fitted;
        Ok(())
    }

    fn find(&mut self, view: &View, key: &[u8]) -> Result<Found> {
        let Some(entry) = view.entry(key)? else { return Ok(Found::Nothing) };
        let metadata = entry.label()?.and_then(|label| label.metadata);
        Ok(Found::Value(metadata.map(|metadata| self.keep(&metadata))))
    }

    pub(crate) fn records(&self) -> impl Iterator<Item = (RecordHead<'_>, &[u8])> + Clone {
        let now_ms = time::to_ms(SystemTime::now());
        self.operations.iter().map(move |Operation { key, action, metadata, time_ms }| {
            let record = RecordHead {
                key: &self.bytes[key.clone()],
                tombstone: *action == Action::Delete,
                touch: *action == Action::Touch,
                keeps_metadata: *action == Action::Touch && metadata.is_none(),
                time_ms: time_ms.unwrap_or(now_ms),
                metadata: &self.bytes[metadata.clone().unwrap_or_default()],
                ..RecordHead::default()
            };
            (
                record,
                if let Action::Put(value) = action { &self.bytes[value.clone()] } else { &[][..] },
            )
        })
    }
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
