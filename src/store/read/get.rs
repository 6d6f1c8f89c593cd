//! Reads by key.

use std::mem::take;
use std::ops::Range;
use std::path::{Path, PathBuf};

use super::ahead::{Ahead, share_a_block};
use super::{Entry, Stat, View};
use crate::blocks::{BlockFile, value};
use crate::codec::gzip_member;
use crate::error::{Error, Result};
use crate::format::node::Address;
use crate::journal::Journal;
use crate::segment::ValueId;

/// Threads share out the values of one call in jobs of about this many bytes.
const JOB_WORK: u64 = 16 << 10;

/// Where a value lies, for programs that read the files themselves.
///
/// Read `bytes` of `path`, decompress them, and take the range `value` of the result. For a gzip
/// segment the bytes are whole gzip members, and for a zstd segment whole frames. A location holds
/// until its segment is compacted.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Location {
    /// The segment.
    pub path: PathBuf,
    /// The name of the segment's codec.
    pub codec: String,
    /// The blocks that hold the value.
    pub bytes: Range<u64>,
    /// The value's place in what those blocks decompress to.
    pub value: Range<u64>,
}

impl View {
    /// Runs `read` on the file and address of `key`'s value, if it has one.
    #[inline]
    fn with_value<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&dyn BlockFile, &Address) -> Result<T>,
    ) -> Result<Option<T>> {
        let address = self.lookup(key)?;
        address.map(|address| read(self.version.file(address.position)?, &address)).transpose()
    }

    /// What the cache knows a value by. It takes none from a journal, where they are not compressed.
    #[inline]
    fn value_id(&self, key: &[u8], address: &Address) -> Option<ValueId> {
        let position = Some(address.position).filter(|&position| !Journal::holds(position))?;
        Some(self.version.segments[self.version.segment_at(position).ok()?].value_id(key, address))
    }

    #[inline]
    pub fn get_into(&self, key: &[u8], buffer: &mut Vec<u8>) -> Result<bool> {
        let cache = &self.version.env.values;
        let found = self.with_value(key, |file, address| {
            let Some(id) = self.value_id(key, address) else {
                return value::read(file, key, address, buffer);
            };
            match cache.get(&id) {
                Some(value) => buffer.extend_from_slice(&value),
                None => {
                    value::read(file, key, address, buffer).map(|()| cache.offer(id, buffer))?
                }
            }
            Ok(())
        });
        found.map(|found| found.is_some()).inspect_err(|_| buffer.clear())
    }

    pub fn get_many(&self, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Option<Vec<u8>>>> {
        let env = &self.version.env;
        let (mut values, mut missed) = (vec![None; keys.len()], Vec::new());
        for (at, key) in keys.iter().map(AsRef::as_ref).enumerate() {
            let Some(address) = self.lookup(key)? else { continue };
            let id = self.value_id(key, &address);
            match id.and_then(|id| env.values.get(&id)) {
                Some(value) => values[at] = Some(value.to_vec()),
                None => missed.push((address, at, id)),
            }
        }
        missed.sort_unstable_by_key(|&(address, ..)| address);
        let (mut ahead, mut job, mut work) =
            (Ahead::new(Some(env.clone())), Vec::<Entry>::new(), 0);
        for &(address, at, _) in &missed {
            let previous = job.last().map(|entry| entry.address);
            if work >= JOB_WORK && previous.is_some_and(|last| !share_a_block(&last, &address)) {
                ahead.push_entries(take(&mut work), take(&mut job));
            }
            let entry = Entry::at(&self.version, keys[at].as_ref(), address)?;
            work += entry.work_after(previous.as_ref());
            job.push(entry);
        }
        ahead.push_entries(0, job);
        let mut places = missed.into_iter();
        while let Some(entries) = ahead.pop() {
            for (entry, (_, at, id)) in entries?.open().zip(&mut places) {
                let value = values[at].insert(entry?.into_pair()?.1);
                if let Some(id) = id {
                    env.values.offer(id, value);
                }
            }
        }
        Ok(values)
    }

    pub fn stat(&self, key: &[u8]) -> Result<Option<Stat>> {
        self.entry(key)?.map(|entry| entry.stat()).transpose()
    }

    pub fn entry(&self, key: &[u8]) -> Result<Option<Entry>> {
        self.lookup(key)?.map(|address| Entry::at(&self.version, key, address)).transpose()
    }

    pub fn get_gzip(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        self.with_value(key, |file, address| {
            if let Some(member) = value::stored_gzip(file, key, address)? {
                return Ok(member);
            }
            let (mut plain, mut member) = (Vec::new(), Vec::new());
            value::read(file, key, address, &mut plain)?;
            // Room for the worst case, so that running out of memory is an error.
            value::reserve(file, &mut member, address.len + address.len / 512 + 64)?;
            gzip_member(&plain, &mut member)
                .map_err(|cause| Error::Codec { name: "gzip".into(), cause })?;
            member.shrink_to_fit();
            Ok(member)
        })
    }

    pub fn locate(&self, key: &[u8]) -> Result<Option<Location>> {
        self.with_value(key, |file, address| {
            if Journal::holds(address.position) {
                return Err(Error::NotFlushed { path: file.path().into() });
            }
            let block = file.directory(address.offset, 512)?;
            let part = value::find(file, &block, key, address, 0)?.current;
            let end = if part.has_more() { address.offset + address.stored } else { block.end() };
            let (version, start) = (&self.version, part.place.start as u64);
            let codec =
                version.segments[version.segment_at(address.position)?].meta.name.codec.clone();
            Ok(Location {
                path: file.path().into(),
                codec,
                bytes: address.offset..end,
                value: start..start + address.len,
            })
        })
    }

    /// That of the segment with this file name, or of the newest that has one.
    pub fn dictionary(&self, segment: Option<&Path>) -> Result<Option<Vec<u8>>> {
        let mut segments = self.version.segments.iter();
        let carrier = match segment {
            None => segments.rfind(|segment| segment.meta.dictionary_id != 0),
            Some(path) => {
                let named = segments.find(|segment| segment.path().file_name() == path.file_name());
                let (path, root) = (path.display(), self.version.disk().root().display());
                let unknown = || Error::InvalidArgument(format!("{path} is no segment of {root}"));
                Some(named.ok_or_else(unknown)?)
            }
        };
        let dictionary = carrier.map(|segment| segment.dictionary()).transpose()?.flatten();
        Ok(dictionary.map(|dictionary| dictionary.bytes.to_vec()))
    }
}
