//! The reads that a store and a snapshot both have, each written and documented once.

use super::View;
use crate::error::Result;

/// Where the reads get their view from.
pub trait Readable {
    /// Runs a read that ends with the call.
    fn read<T>(&self, read: impl FnMut(&View) -> Result<T>) -> Result<T>;

    /// The same for a read that needs a value to be in a segment.
    fn read_flushed<T>(&self, read: impl FnMut(&View) -> Result<T>) -> Result<T> {
        self.read(read)
    }

    /// A view that stays readable for as long as it is held.
    fn lasting_view(&self) -> View;
}

/// Expands to the public methods of a [`Readable`].
macro_rules! read_methods {
    () => {
        /// The exact bytes that were put under `key`, or `None`.
        ///
        /// # Errors
        /// [`OutOfMemory`](crate::Error::OutOfMemory) if the value cannot be allocated, and those of
        /// [every read](crate::GzStore#errors-of-reads).
        pub fn get(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<Vec<u8>>> {
            let mut value = Vec::new();
            Ok(self.get_into(key, &mut value)?.then_some(value))
        }

        /// Replaces the contents of `buffer` with the value, and returns whether there is one.
        ///
        /// # Errors
        /// As for [`Self::get`]. The buffer is then empty, as it is for a missing key.
        pub fn get_into(&self, key: impl AsRef<[u8]>, buffer: &mut Vec<u8>) -> crate::Result<bool> {
            buffer.clear();
            self.read(|view| view.get_into(key.as_ref(), buffer))
        }

        /// The values of `keys`, in their order. Each block is inflated once, on up to 8 cores.
        ///
        /// # Errors
        /// As for [`Self::get`].
        pub fn get_many<K: AsRef<[u8]>>(
            &self,
            keys: impl IntoIterator<Item = K>,
        ) -> crate::Result<Vec<Option<Vec<u8>>>> {
            let keys = Vec::from_iter(keys);
            self.read(|view| view.get_many(&keys))
        }

        /// Whether `key` has a value. Reads only the index.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn contains(&self, key: impl AsRef<[u8]>) -> crate::Result<bool> {
            self.read(|view| Ok(view.lookup(key.as_ref())?.is_some()))
        }

        /// The value's length, write time and metadata. Inflates no value.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn stat(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<crate::Stat>> {
            self.read(|view| view.stat(key.as_ref()))
        }

        /// The value, time and metadata of one moment, each read when it is asked for.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn entry(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<crate::Entry>> {
            self.read(|view| view.entry(key.as_ref()))
        }

        /// The value as a seekable stream, for values too long to hold in memory.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn reader(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<crate::ValueReader>> {
            Ok(self.entry(key)?.map(crate::Entry::into_reader))
        }

        /// The value as one standard gzip member, fit for `Content-Encoding: gzip`.
        ///
        /// A value with a gzip block to itself is copied out as it is stored. That is any flushed
        /// value from the block size up to 2 MiB. Others are compressed for the call.
        ///
        /// # Errors
        /// As for [`Self::get`].
        pub fn get_gzip(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<Vec<u8>>> {
            self.read(|view| view.get_gzip(key.as_ref()))
        }

        /// Where the value lies in the segments. A writer flushes first if it is not there yet.
        ///
        /// # Errors
        /// [`NotFlushed`](crate::Error::NotFlushed) from a read-only handle or a snapshot if the
        /// value is only in a journal, and those of [every read](crate::GzStore#errors-of-reads).
        pub fn locate(&self, key: impl AsRef<[u8]>) -> crate::Result<Option<crate::Location>> {
            self.read_flushed(|view| view.locate(key.as_ref()))
        }

        /// Every record, in the order of the keys' bytes.
        pub fn iter(&self) -> crate::Iter {
            self.prefix([])
        }

        /// The records whose keys lie in `range`.
        ///
        /// ```
        /// # let folder = tempfile::tempdir()?;
        /// # let store = gzstore::GzStore::open(folder.path())?;
        /// for key in ["a", "b", "c"] {
        ///     store.put(key, "")?;
        /// }
        /// assert_eq!(store.range("a".."c").next_back().unwrap()?.key(), b"b");
        /// # Ok::<(), Box<dyn std::error::Error>>(())
        /// ```
        pub fn range<K: AsRef<[u8]>>(&self, range: impl std::ops::RangeBounds<K>) -> crate::Iter {
            crate::Iter::range(self.lasting_view(), range)
        }

        /// The records whose keys start with `prefix`.
        pub fn prefix(&self, prefix: impl AsRef<[u8]>) -> crate::Iter {
            crate::Iter::prefix(self.lasting_view(), prefix.as_ref())
        }

        /// Every record in disk order, which is the fast way to read all values.
        pub fn scan(&self) -> crate::Scan {
            crate::Scan::new(self.lasting_view())
        }

        /// Goes on with a scan from its [`bookmark`](crate::Scan::bookmark).
        ///
        /// In a store that has not changed, this yields just what that scan had left. Otherwise no
        /// record is missed that has not been written since, but those of a file that was compacted or
        /// flushed meanwhile may come again.
        ///
        /// # Errors
        /// [`InvalidArgument`](crate::Error::InvalidArgument) for another store's bookmark, and those
        /// of [every read](crate::GzStore#errors-of-reads).
        pub fn scan_from(&self, bookmark: &crate::Bookmark) -> crate::Result<crate::Scan> {
            crate::Scan::resume(self.lasting_view(), bookmark)
        }

        /// The number of keys that have a value. The cost does not grow with it, except in a store of
        /// format 1 that no writer has opened since.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn len(&self) -> crate::Result<u64> {
            self.read(|view| view.len())
        }

        /// Whether no key has a value.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn is_empty(&self) -> crate::Result<bool> {
            Ok(self.len()? == 0)
        }

        /// The numbers of keys and bytes. It costs about as much as [`Self::len`].
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn stats(&self) -> crate::Result<crate::Stats> {
            self.read(crate::Stats::of)
        }

        /// The dictionary of the newest segment that has one, as `zstd -D` takes it.
        ///
        /// # Errors
        /// Those of [every read](crate::GzStore#errors-of-reads).
        pub fn dictionary(&self) -> crate::Result<Option<Vec<u8>>> {
            self.read(|view| view.dictionary(None))
        }

        /// The dictionary of one segment, if it has one. Only the path's file name counts.
        ///
        /// # Errors
        /// [`InvalidArgument`](crate::Error::InvalidArgument) if the store has no such segment, and
        /// those of [every read](crate::GzStore#errors-of-reads).
        pub fn dictionary_of(
            &self,
            segment: impl AsRef<std::path::Path>,
        ) -> crate::Result<Option<Vec<u8>>> {
            self.read(|view| view.dictionary(Some(segment.as_ref())))
        }
    };
}

pub(in crate::store) use read_methods;
