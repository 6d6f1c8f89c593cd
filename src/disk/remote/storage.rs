//! What a user's client for object storage has to do.

use std::io;
use std::ops::Range;

/// A client for S3 or the like, for [`Options::object_storage`](crate::Options::object_storage).
///
/// Several threads call it at once. Retries and timeouts are its own business.
///
/// ```
/// use std::{collections::BTreeMap, io, ops::Range};
/// use gzstore::{Object, ObjectStorage};
///
/// /// The version and bytes of each object, by name.
/// struct InMemory(BTreeMap<String, (String, Vec<u8>)>);
///
/// impl ObjectStorage for InMemory {
///     fn list(&self, prefix: &str) -> io::Result<Vec<Object>> {
///         let found = self.0.iter().filter(|(name, _)| name.starts_with(prefix));
///         Ok(found.map(|(name, (tag, bytes))| Object::new(name, bytes.len() as u64, tag)).collect())
///     }
///
///     fn read(&self, object: &Object, range: Range<u64>) -> io::Result<Vec<u8>> {
///         let same = self.0.get(&object.name).filter(|(tag, _)| *tag == object.version);
///         let (_, bytes) = same.ok_or_else(|| io::Error::other("it has changed"))?;
///         Ok(bytes[range.start as usize..range.end as usize].to_vec())
///     }
/// }
/// ```
pub trait ObjectStorage: Send + Sync {
    /// Every object whose name starts with `prefix`, which is the store's path and a slash.
    ///
    /// # Errors
    /// If the listing is not whole.
    fn list(&self, prefix: &str) -> io::Result<Vec<Object>>;

    /// Some bytes of a listed object. The range is within it, and never empty.
    ///
    /// # Errors
    /// It must fail if the object's version is no longer the listed one, as `If-Match` does.
    fn read(&self, object: &Object, range: Range<u64>) -> io::Result<Vec<u8>>;
}

/// One entry of an [`ObjectStorage`]'s listing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Object {
    /// Its whole name, which starts with the prefix that was listed.
    pub name: String,
    /// Its length in bytes.
    pub len: u64,
    /// What differs once it is replaced, such as its ETag.
    pub version: String,
}

impl Object {
    /// An entry with these fields.
    pub fn new(name: impl Into<String>, len: u64, version: impl Into<String>) -> Self {
        Self { name: name.into(), len, version: version.into() }
    }
}
