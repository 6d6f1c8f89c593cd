//! Every way to read a store, at one moment.

use std::fmt;
use std::io::{self, Write};
use std::ops::{Bound, Range, RangeBounds};
use std::path::PathBuf;

use super::{Entry, Iter, Scan, Stat, Stats, ValueReader, View};
use crate::blocks::BlockFile;
use crate::blocks::value::{self, Part};
use crate::codec::{CompressionCodec, GzipCodec};
use crate::error::{Error, Result};
use crate::format::node::Address;
use crate::journal::Journal;

/// A store as it was at one moment. Cheap to take and to clone, and `Send + Sync + 'static`.
///
/// It stays valid through later writes and compaction by the handle that it came from, and keeps
/// the files that it needs on the disk until it is dropped.
///
/// # Errors
/// Every read can fail with [`Error::Io`], or with [`Error::Corrupt`] if what it needs is damaged.
/// It fails with [`Error::Stale`] if another handle has compacted away a file that it needs.
#[derive(Clone)]
pub struct Snapshot(pub(in crate::store) View);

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

impl Snapshot {
    /// Runs `read` on the file and address of `key`'s value, if it has one.
    #[inline]
    fn at<T>(
        &self,
        key: &[u8],
        read: impl FnOnce(&dyn BlockFile, &Address) -> Result<T>,
    ) -> Result<Option<T>> {
        let address = self.0.lookup(key)?;
        address.map(|address| read(self.0.version.file(address.position)?, &address)).transpose()
    }

    /// The exact bytes that were put under `key`, or `None`.
    ///
    /// # Errors
    /// [`Error::OutOfMemory`] if the value cannot be allocated, and those of
    /// [every read](Self#errors).
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let mut value = Vec::new();
        Ok(self.get_into(key, &mut value)?.then_some(value))
    }

    /// Replaces the contents of `buffer` with the value, and returns whether there is one.
    ///
    /// # Errors
    /// As for [`Self::get`]. The buffer is then empty, as it is for a missing key.
    pub fn get_into(&self, key: impl AsRef<[u8]>, buffer: &mut Vec<u8>) -> Result<bool> {
        let key = key.as_ref();
        buffer.clear();
        let found = self.at(key, |file, address| value::read(file, key, address, buffer));
        found.map(|found| found.is_some()).inspect_err(|_| buffer.clear())
    }

    /// The values of `keys`, in their order. Keys that share a block have it inflated once.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn get_many<K: AsRef<[u8]>>(
        &self,
        keys: impl IntoIterator<Item = K>,
    ) -> Result<Vec<Option<Vec<u8>>>> {
        let keys: Vec<K> = keys.into_iter().collect();
        let mut wanted = Vec::new();
        for (at, key) in keys.iter().enumerate() {
            wanted.extend(self.0.lookup(key.as_ref())?.map(|address| (address, at)));
        }
        wanted.sort_unstable();
        let (mut values, mut buffer) = (vec![None; keys.len()], Vec::new());
        for mut group in
            wanted.chunk_by(|(a, _), (b, _)| (a.position, a.offset) == (b.position, b.offset))
        {
            let first = group[0].0;
            let file = self.0.version.file(first.position)?;
            if group[group.len() - 1].0.slot > first.slot {
                let block = file.block(first.offset, value::likely_len(&first))?;
                value::for_each_record(file, &block, &mut buffer, |record, place, data| {
                    while let [(address, at), rest @ ..] = group
                        && address.slot == place.slot
                        && record.key == keys[*at].as_ref()
                    {
                        (values[*at], group) = (Some(data.to_vec()), rest);
                    }
                    Ok(())
                })?;
            }
            for (address, at) in group {
                value::read(file, keys[*at].as_ref(), address, values[*at].insert(Vec::new()))?;
            }
        }
        Ok(values)
    }

    /// Whether `key` has a value. Reads only the index.
    ///
    /// # Errors
    /// Those of [every read](Self#errors).
    pub fn contains(&self, key: impl AsRef<[u8]>) -> Result<bool> {
        Ok(self.0.lookup(key.as_ref())?.is_some())
    }

    /// The value's length, write time and metadata. Inflates nothing.
    ///
    /// # Errors
    /// Those of [every read](Self#errors).
    pub fn stat(&self, key: impl AsRef<[u8]>) -> Result<Option<Stat>> {
        self.at(key.as_ref(), |file, address| Stat::read(file, key.as_ref(), address))
    }

    /// The value as a seekable stream, for values too long to hold in memory.
    ///
    /// # Errors
    /// Those of [every read](Self#errors).
    pub fn reader(&self, key: impl AsRef<[u8]>) -> Result<Option<ValueReader>> {
        let Some(address) = self.0.lookup(key.as_ref())? else { return Ok(None) };
        let entry = Entry {
            key: key.as_ref().to_vec(),
            address,
            file: self.0.version.shared_file(address.position)?,
            loaded: None,
        };
        // A file that has been compacted away is noticed now, while the caller can still refresh.
        entry.stat()?;
        Ok(Some(entry.into_reader()))
    }

    /// The value as one standard gzip member, fit for `Content-Encoding: gzip`.
    ///
    /// A value with a gzip block to itself is copied out as it is stored. That is any flushed value
    /// from the block size up to 2 MiB. Others are compressed for the call.
    ///
    /// # Errors
    /// As for [`Self::get`].
    pub fn get_gzip(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>> {
        let key = key.as_ref();
        self.at(key, |file, address| {
            if let Some(member) = value::stored_gzip(file, key, address)? {
                return Ok(member);
            }
            let (mut plain, mut member) = (Vec::new(), Vec::new());
            value::read(file, key, address, &mut plain)?;
            // Room for the worst case, so that running out of memory is an error.
            value::reserve(file, &mut member, address.len + address.len / 512 + 64)?;
            gzip(&plain, &mut member)
                .map_err(|cause| Error::Codec { name: "gzip".into(), cause })?;
            member.shrink_to_fit();
            Ok(member)
        })
    }

    /// Where the value lies in the segments.
    ///
    /// # Errors
    /// [`Error::NotFlushed`] if it is only in a journal so far, and those of
    /// [every read](Self#errors).
    pub fn locate(&self, key: impl AsRef<[u8]>) -> Result<Option<Location>> {
        self.at(key.as_ref(), |file, address| {
            if Journal::holds(address.position) {
                return Err(Error::NotFlushed { path: file.path().into() });
            }
            let block = file.directory(address.offset, 512)?;
            let part = file.at(address.offset, Part::find(&block, key.as_ref(), address, 0))?;
            let end = if part.more { address.offset + address.stored } else { block.end() };
            let (version, start) = (&self.0.version, part.place.start as u64);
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

    /// Every record, in the order of the keys' bytes.
    pub fn iter(&self) -> Iter {
        self.prefix([])
    }

    /// The records whose keys lie in `range`.
    pub fn range<K: AsRef<[u8]>>(&self, range: impl RangeBounds<K>) -> Iter {
        let owned = |bound: Bound<&K>| bound.map(|key| key.as_ref().to_vec());
        Iter::new(self.0.clone(), owned(range.start_bound()), owned(range.end_bound()))
    }

    /// The records whose keys start with `prefix`.
    pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> Iter {
        let prefix = prefix.as_ref();
        let upper = match prefix.iter().rposition(|&byte| byte < 0xff) {
            Some(at) => Bound::Excluded([&prefix[..at], &[prefix[at] + 1]].concat()),
            None => Bound::Unbounded,
        };
        Iter::new(self.0.clone(), Bound::Included(prefix.to_vec()), upper)
    }

    /// Every record in disk order, which is the fast way to read all values.
    pub fn scan(&self) -> Scan {
        Scan::new(self.0.clone())
    }

    /// Counts keys and bytes, in one pass over the index.
    ///
    /// # Errors
    /// Those of [every read](Self#errors).
    pub fn stats(&self) -> Result<Stats> {
        Stats::of(&self.0)
    }

    /// The dictionary of the newest segment that has one, as `zstd -D` takes it.
    ///
    /// # Errors
    /// Those of [every read](Self#errors).
    pub fn dictionary(&self) -> Result<Option<Vec<u8>>> {
        let Some(segment) =
            self.0.version.segments.iter().rfind(|segment| segment.meta.dictionary_id != 0)
        else {
            return Ok(None);
        };
        Ok(segment
            .encoding()?
            .and_then(|encoding| encoding.dictionary.as_ref())
            .map(|dictionary| dictionary.bytes.to_vec()))
    }
}

fn gzip(plain: &[u8], member: &mut Vec<u8>) -> io::Result<()> {
    let mut stream = GzipCodec::default().create_output_stream(Box::new(member))?;
    stream.write_all(plain)?;
    stream.finish()
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot")
            .field("path", &self.0.version.disk().root())
            .finish_non_exhaustive()
    }
}
