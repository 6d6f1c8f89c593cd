//! How to open a store.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use super::check::{self, RepairReport, VerifyReport};
use super::config::Config;
use super::handle::GzStore;
use crate::codec::{CodecFactory, CompressionCodec};
use crate::disk::{Disk, FileSystem, ObjectStorage, Os, Remote};
use crate::error::{Result, catch_panic};
use crate::progress::Progress;
use crate::segment::Env;
use crate::threads::Pool;

/// Settings for opening a store.
///
/// A store remembers its codec, level, dictionary, block size, segment size and whether it compacts
/// by itself, so leave out what you do not mean to change. The rest applies to one handle.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let path = folder.path();
/// use gzstore::{GzipCodec, Options};
///
/// let store = Options::new().codec(GzipCodec::new(9)?).segment_size(1 << 20).open(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
#[must_use]
pub struct Options {
    pub(super) config: Config,
    pub(super) fs: Arc<dyn FileSystem>,
    object_storage: Option<Arc<dyn ObjectStorage>>,
    memory_maps: bool,
}

impl Options {
    /// No changes to an existing store, and the defaults for a new one.
    pub fn new() -> Self {
        let fs = Arc::new(Os::default());
        Self { config: Config::default(), fs, object_storage: None, memory_maps: true }
    }

    /// The codec for new segments, at its own level. Default: gzip at level 4.
    ///
    /// Existing segments keep theirs until [`GzStore::compact`] moves them over.
    pub fn codec(mut self, codec: impl CompressionCodec + 'static) -> Self {
        let codec: Arc<dyn CompressionCodec> = Arc::new(codec);
        self.config.codecs.register(codec.clone());
        self.config.codec = Some(codec);
        self
    }

    /// Another level for the store's codec, whichever that is.
    pub fn level(mut self, level: i32) -> Self {
        self.config.level = Some(level);
        self
    }

    /// Where to find the codecs that the store names. Needed only for codecs of your own.
    pub fn codec_factory(mut self, factory: CodecFactory) -> Self {
        self.config.codecs = factory;
        if let Some(codec) = &self.config.codec {
            self.config.codecs.register(codec.clone());
        }
        self
    }

    /// Whether to compress with dictionaries that are trained as the values come. Default: no.
    ///
    /// Unless a codec is given, this selects zstd at level 1, which needs the feature `zstd`. A
    /// dictionary holds pieces of values, so [`GzStore::compact`] replaces it once any value has died.
    pub fn dictionary(mut self, on: bool) -> Self {
        self.config.dictionary = Some(on);
        self
    }

    /// How many bytes of small values are compressed together, up to 1 MiB. Default: 8 KiB, or 1 KiB
    /// with a dictionary.
    ///
    /// More makes the store smaller and a get slower. With 0 each value is compressed alone.
    pub fn block_size(mut self, bytes: usize) -> Self {
        self.config.block_size = Some(bytes);
        self
    }

    /// The length in bytes after which a new segment is started. Default: 256 MiB.
    ///
    /// A segment ends after a whole journal, batch or value, so it can be somewhat longer. On a
    /// small disk it ends at a sixteenth of the disk, so that compaction has room.
    pub fn segment_size(mut self, bytes: u64) -> Self {
        self.config.segment_size = Some(bytes);
        self
    }

    /// Whether dead space is reclaimed in the background. Default: yes.
    pub fn auto_compact(mut self, on: bool) -> Self {
        self.config.auto_compact = Some(on);
        self
    }

    /// How many threads compress, up to 256, or share a read of many values, up to 8. Default: one
    /// for each core.
    ///
    /// With 0 the store starts no thread at all, and the calls that write do all the work. That
    /// includes the sync after a second, so call [`GzStore::sync`] before a pause.
    pub fn threads(mut self, count: usize) -> Self {
        self.config.threads = Some(count);
        self
    }

    /// How many bytes of popular values to keep inflated, or 0 for none. Default: 32 MiB.
    ///
    /// Gets fill the cache, and scans do not. It takes no value longer than a 16th of it.
    pub fn cache_size(mut self, bytes: usize) -> Self {
        self.config.cache_size = Some(bytes);
        self
    }

    /// Whether each write waits until it is on the disk. Default: no, it gets there within about a
    /// second.
    pub fn sync_writes(mut self, on: bool) -> Self {
        self.config.sync_writes = on;
        self
    }

    /// Whether to read through memory maps. Default: yes.
    ///
    /// Under a map, a read error of the disk, or another program that truncates a file of the
    /// store, kills the process with a signal. Without maps both are errors, and gets are slower.
    /// A snapshot still reads through a map what has been compacted away under it.
    pub fn memory_maps(mut self, on: bool) -> Self {
        self.memory_maps = on;
        self
    }

    /// Looks for the store in object storage, where a closed one was copied. Its path is then the start
    /// of its objects' names, such as `s3://bucket/pages`. It can only be read.
    ///
    /// Opening lists the objects, and the handle stays with that state. Once the upper index is cached,
    /// which takes up to 128 MiB, a get makes two requests. A scan reads 8 MiB at a time, ahead.
    /// [`Error::Incomplete`](crate::Error::Incomplete) says that the upload is not whole.
    pub fn object_storage(mut self, client: impl ObjectStorage + 'static) -> Self {
        self.object_storage = Some(Arc::new(client));
        self
    }

    fn disk(&self, path: &Path) -> Result<Disk> {
        let fs = match self.object_storage.clone() {
            Some(client) => Arc::new(Remote::new(client, path, self.config.threads != Some(0))?),
            None => self.fs.clone(),
        };
        Disk::new(fs, path, self.memory_maps)
    }

    fn env(&self, path: &Path) -> Result<Arc<Env>> {
        Ok(self.config.env(self.disk(path)?))
    }

    /// [`GzStore::open`] with these options.
    ///
    /// # Errors
    /// As there, and [`Error::InvalidArgument`](crate::Error::InvalidArgument) for an option out of
    /// range.
    pub fn open(&self, path: impl AsRef<Path>) -> Result<GzStore> {
        GzStore::start_writer(&self.disk(path.as_ref())?, &self.config)
    }

    /// [`GzStore::open_read_only`] with these options, of which those for writing do not apply.
    ///
    /// # Errors
    /// As there.
    pub fn open_read_only(&self, path: impl AsRef<Path>) -> Result<GzStore> {
        GzStore::start_reader(&self.env(path.as_ref())?)
    }

    /// The snapshot of the store at `path` that [`Snapshot::to_bytes`](crate::Snapshot::to_bytes) described,
    /// whatever has been written since. If the writer has merged its index since, that is built again in
    /// memory.
    ///
    /// ```
    /// # let folder = tempfile::tempdir()?;
    /// # let store = gzstore::GzStore::open(folder.path())?;
    /// store.put("key", "old")?;
    /// let bytes = store.snapshot().to_bytes()?;
    /// store.put("key", "new")?;
    /// let snapshot = gzstore::Options::new().open_snapshot(folder.path(), &bytes)?;
    /// assert_eq!(snapshot.get("key")?.unwrap(), b"old");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    /// [`Error::Stale`](crate::Error::Stale) if one of its segments has been compacted away,
    /// [`Error::InvalidArgument`](crate::Error::InvalidArgument) if the bytes are not whole, and
    /// otherwise as for [`GzStore::open_read_only`].
    pub fn open_snapshot(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<crate::Snapshot> {
        super::saved::open(&self.env(path.as_ref())?, bytes)
    }

    /// One of the [`parts`](crate::Snapshot::parts) of a snapshot of the store at `path`.
    ///
    /// # Errors
    /// As for [`Self::open_snapshot`].
    pub fn open_part(&self, path: impl AsRef<Path>, bytes: &[u8]) -> Result<crate::Part> {
        super::parts::open(&self.env(path.as_ref())?, bytes)
    }

    /// [`GzStore::verify`] with these options, showing its progress.
    ///
    /// # Errors
    /// As there.
    pub fn verify(&self, path: impl AsRef<Path>, progress: &Progress) -> Result<VerifyReport> {
        let env = self.env(path.as_ref())?;
        check::verify(&env, &Pool::new(env.threads), progress)
    }

    /// [`GzStore::repair`] with these options, showing its progress.
    ///
    /// # Errors
    /// As there.
    pub fn repair(&self, path: impl AsRef<Path>, progress: &Progress) -> Result<RepairReport> {
        catch_panic(|| check::repair(&self.disk(path.as_ref())?, &self.config, None, progress))
    }

    /// [`GzStore::repair`], after mending the damaged segments from a backup. Only blocks that are
    /// proved to be the missing ones are taken, so nothing written since the backup is undone.
    ///
    /// # Errors
    /// As there, and [`NotAStore`](crate::Error::NotAStore) or
    /// [`InvalidArgument`](crate::Error::InvalidArgument) if `backup` is not a copy of this store.
    pub fn repair_from(
        &self,
        path: impl AsRef<Path>,
        backup: impl AsRef<Path>,
        progress: &Progress,
    ) -> Result<RepairReport> {
        let (disk, backup) = (self.disk(path.as_ref())?, self.disk(backup.as_ref())?);
        catch_panic(|| check::repair(&disk, &self.config, Some(&backup), progress))
    }
}

impl Default for Options {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("config", &self.config)
            .field("memory_maps", &self.memory_maps)
            .finish_non_exhaustive()
    }
}

/// The ways to open and check a store with default options.
impl GzStore {
    /// Opens the store in the folder `path` for reading and writing, and creates it if need be.
    ///
    /// It recovers from a kill or a power cut at any moment, and rebuilds a missing index or
    /// manifest.
    ///
    /// # Errors
    /// [`Locked`](crate::Error::Locked) if another writer has it open,
    /// [`NotAStore`](crate::Error::NotAStore) if the folder holds something else,
    /// [`NewerFormat`](crate::Error::NewerFormat), [`UnknownCodec`](crate::Error::UnknownCodec),
    /// [`Corrupt`](crate::Error::Corrupt) if only [`Self::repair`] can open it, or
    /// [`Io`](crate::Error::Io).
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open(path)
    }

    /// Opens an existing store for reading, beside any writer and any number of other readers.
    ///
    /// The handle sees every write acknowledged before it opened, and each later one within 100 ms or
    /// at [`Self::refresh`]. It changes no file.
    ///
    /// # Errors
    /// As for [`Self::open`], but never `Locked`, and `NotAStore` for a missing or empty folder
    /// too.
    pub fn open_read_only(path: impl AsRef<Path>) -> Result<Self> {
        Options::new().open_read_only(path)
    }

    /// Checks every byte of a store, and its index against its segments, on all cores. It changes
    /// nothing, and may run beside a writer.
    ///
    /// # Errors
    /// As for [`Self::open_read_only`], except that damage is in the report instead.
    pub fn verify(path: impl AsRef<Path>) -> Result<VerifyReport> {
        Options::new().verify(path, &Progress::new())
    }

    /// Rebuilds a working store from what is intact, if need be from nothing but `segments/`.
    ///
    /// Damaged files are kept in the store's `damaged` folder. This is the only call that can take
    /// a key back to an older value, and the report says where it did.
    ///
    /// # Errors
    /// As for [`Self::open`], except that damage is in the report instead.
    pub fn repair(path: impl AsRef<Path>) -> Result<RepairReport> {
        Options::new().repair(path, &Progress::new())
    }
}
