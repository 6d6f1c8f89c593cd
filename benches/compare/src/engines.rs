//! The stores being compared, and their settings.

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flate2::{Compress, Compression, Decompress, FlushCompress, FlushDecompress};
use gzstore::codec::{Lz4Codec, ZstdCodec};
use gzstore::{GzStore, Options};
use redb::{ReadableDatabase, ReadableTable};
use rocksdb::DBCompressionType;

pub type Records<'a, 'b> = &'a mut dyn Iterator<Item = (&'b [u8], &'b [u8])>;

pub trait Engine: Sync {
    /// A put for each record, in one transaction where the store has transactions.
    fn put_all(&self, records: Records<'_, '_>);
    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool;
    /// Reads every value, and returns their total length.
    fn scan(&self) -> usize;
    /// Makes everything durable, and closes.
    fn close(self: Box<Self>) {}
    /// Finishes background work, which is not counted against the load.
    fn settle(&self) {}
}

pub type Open = fn(&Path) -> Box<dyn Engine>;

pub const ROWS: &[(&str, Open)] = &[
    ("gzstore gzip", |path| gzstore(path, "gzip")),
    ("gzstore zstd", |path| gzstore(path, "zstd")),
    ("gzstore zstd+dictionary", |path| gzstore(path, "dictionary")),
    ("gzstore LZ4", |path| gzstore(path, "lz4")),
    ("gzstore LZ4+dictionary", |path| gzstore(path, "lz4-dictionary")),
    ("RocksDB zstd", |path| rocks(path, 4, |options| options.set_compression_type(DBCompressionType::Zstd))),
    ("RocksDB zstd, 8 KiB blocks", |path| rocks(path, 8, |options| options.set_compression_type(DBCompressionType::Zstd))),
    ("RocksDB zstd+dictionary", |path| {
        rocks(path, 4, |options| {
            options.set_compression_type(DBCompressionType::Zstd);
            options.set_compression_options(-14, 3, 0, 110 << 10);
            options.set_zstd_max_train_bytes(100 * (110 << 10));
        })
    }),
    ("RocksDB zlib", |path| rocks(path, 4, |options| options.set_compression_type(DBCompressionType::Zlib))),
    ("RocksDB blobs, zstd", |path| {
        rocks(path, 4, |options| {
            options.set_enable_blob_files(true);
            options.set_blob_compression_type(DBCompressionType::Zstd);
        })
    }),
    ("RocksDB LZ4", |path| rocks(path, 4, |options| options.set_compression_type(DBCompressionType::Lz4))),
    ("RocksDB default", |path| rocks(path, 4, |_| {})),
    ("fjall", fjall),
    ("redb+flate2", |path| Box::new(redb::Database::create(path.join("data")).unwrap())),
    ("LMDB+flate2", lmdb),
    ("SQLite+flate2", |path| Box::new(Sqlite::open(path))),
];

pub fn setting(name: &str) -> Options {
    match name {
        "gzip" => Options::new(),
        "zstd" => Options::new().codec(ZstdCodec::default()),
        "dictionary" => Options::new().dictionary(true),
        "lz4-dictionary" => Options::new().codec(Lz4Codec).dictionary(true),
        "lz4" => Options::new().codec(Lz4Codec),
        _ => panic!("there is no setting {name}"),
    }
}

fn gzstore(path: &Path, name: &str) -> Box<dyn Engine> {
    Box::new(setting(name).open(path).unwrap())
}

impl Engine for GzStore {
    fn put_all(&self, records: Records<'_, '_>) {
        records.for_each(|(key, value)| self.put(key, value).unwrap());
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        self.get_into(key, value).unwrap()
    }

    fn scan(&self) -> usize {
        self.scan().map(|entry| entry.unwrap().into_pair().unwrap().1.len()).sum()
    }

    fn close(self: Box<Self>) {
        (*self).close().unwrap();
    }
}

fn rocks(path: &Path, block_kib: usize, adjust: fn(&mut rocksdb::Options)) -> Box<dyn Engine> {
    Box::new(open_rocks(path, block_kib, adjust))
}

pub fn open_rocks(path: &Path, block_kib: usize, adjust: fn(&mut rocksdb::Options)) -> rocksdb::DB {
    let mut table = rocksdb::BlockBasedOptions::default();
    table.set_block_size(block_kib << 10);
    table.set_bloom_filter(10.0, false);
    let mut options = rocksdb::Options::default();
    options.create_if_missing(true);
    options.increase_parallelism(crate::cores() as i32);
    options.set_block_based_table_factory(&table);
    adjust(&mut options);
    rocksdb::DB::open(&options, path).unwrap()
}

fn fill(value: &mut Vec<u8>, found: Option<impl AsRef<[u8]>>) -> bool {
    value.clear();
    found.map(|bytes| value.extend_from_slice(bytes.as_ref())).is_some()
}

impl Engine for rocksdb::DB {
    fn put_all(&self, records: Records<'_, '_>) {
        records.for_each(|(key, value)| self.put(key, value).unwrap());
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        fill(value, self.get_pinned(key).unwrap())
    }

    fn scan(&self) -> usize {
        let (mut iterator, mut total) = (self.raw_iterator(), 0);
        iterator.seek_to_first();
        while let Some(value) = iterator.value() {
            total += value.len();
            iterator.next();
        }
        total
    }

    fn close(self: Box<Self>) {
        self.flush().unwrap();
        self.cancel_all_background_work(true);
    }

    fn settle(&self) {
        self.wait_for_compact(&rocksdb::WaitForCompactOptions::default()).unwrap();
    }
}

struct Fjall(fjall::Keyspace, fjall::Database);

fn fjall(path: &Path) -> Box<dyn Engine> {
    let database = fjall::Database::builder(path).open().unwrap();
    let options = || fjall::KeyspaceCreateOptions::default().with_kv_separation(Some(fjall::KvSeparationOptions::default()));
    Box::new(Fjall(database.keyspace("data", options).unwrap(), database))
}

impl Engine for Fjall {
    fn put_all(&self, records: Records<'_, '_>) {
        records.for_each(|(key, value)| self.0.insert(key, value).unwrap());
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        fill(value, self.0.get(key).unwrap())
    }

    fn scan(&self) -> usize {
        self.0.iter().map(|entry| entry.value().unwrap().len()).sum()
    }

    fn close(self: Box<Self>) {
        self.0.rotate_memtable_and_wait().unwrap();
        self.1.persist(fjall::PersistMode::SyncAll).unwrap();
    }
}

thread_local! {
    /// The B-trees do not compress, so their values go through zlib-rs at gzstore's level, with
    /// reused state.
    static FLATE: RefCell<(Compress, Decompress)> = RefCell::new((Compress::new(Compression::new(4), false), Decompress::new(false)));
}

fn deflate(value: &[u8]) -> Vec<u8> {
    let mut packed = Vec::with_capacity(value.len() + value.len() / 8 + 128);
    packed.extend((value.len() as u32).to_le_bytes());
    FLATE.with_borrow_mut(|(compress, _)| {
        compress.reset();
        compress.compress_vec(value, &mut packed, FlushCompress::Finish).unwrap();
    });
    packed
}

fn inflate(packed: &[u8], value: &mut Vec<u8>) -> usize {
    let (len, stream) = packed.split_first_chunk().unwrap();
    value.clear();
    value.reserve(u32::from_le_bytes(*len) as usize + 1);
    FLATE.with_borrow_mut(|(_, decompress)| {
        decompress.reset(false);
        decompress.decompress_vec(stream, value, FlushDecompress::Finish).unwrap();
    });
    value.len()
}

const TABLE: redb::TableDefinition<&[u8], &[u8]> = redb::TableDefinition::new("data");

impl Engine for redb::Database {
    fn put_all(&self, records: Records<'_, '_>) {
        let transaction = self.begin_write().unwrap();
        let mut table = transaction.open_table(TABLE).unwrap();
        records.for_each(|(key, value)| drop(table.insert(key, &deflate(value)[..]).unwrap()));
        drop(table);
        transaction.commit().unwrap();
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        let table = self.begin_read().unwrap().open_table(TABLE).unwrap();
        table.get(key).unwrap().map(|packed| inflate(packed.value(), value)).is_some()
    }

    fn scan(&self) -> usize {
        let (table, mut value) = (self.begin_read().unwrap().open_table(TABLE).unwrap(), Vec::new());
        table.iter().unwrap().map(|entry| inflate(entry.unwrap().1.value(), &mut value)).sum()
    }
}

struct Lmdb(heed::Env, heed::Database<heed::types::Bytes, heed::types::Bytes>);

fn lmdb(path: &Path) -> Box<dyn Engine> {
    // SAFETY: nothing else touches the mapped file.
    let env = unsafe { heed::EnvOpenOptions::new().map_size(64 << 30).flags(heed::EnvFlags::NO_READ_AHEAD).open(path) }.unwrap();
    let mut transaction = env.write_txn().unwrap();
    let database = env.create_database(&mut transaction, None).unwrap();
    transaction.commit().unwrap();
    Box::new(Lmdb(env, database))
}

impl Engine for Lmdb {
    fn put_all(&self, records: Records<'_, '_>) {
        let mut transaction = self.0.write_txn().unwrap();
        records.for_each(|(key, value)| self.1.put(&mut transaction, key, &deflate(value)).unwrap());
        transaction.commit().unwrap();
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        self.1.get(&self.0.read_txn().unwrap(), key).unwrap().map(|packed| inflate(packed, value)).is_some()
    }

    fn scan(&self) -> usize {
        let (transaction, mut value) = (self.0.read_txn().unwrap(), Vec::new());
        self.1.iter(&transaction).unwrap().map(|entry| inflate(entry.unwrap().1, &mut value)).sum()
    }
}

/// In WAL mode, memory-mapped, with a connection for each thread at work.
struct Sqlite(PathBuf, Mutex<Vec<Box<rusqlite::Connection>>>);

impl Sqlite {
    fn open(path: &Path) -> Self {
        let sqlite = Self(path.join("data"), Mutex::default());
        sqlite.with(|connection| connection.execute_batch("CREATE TABLE IF NOT EXISTS data (key BLOB PRIMARY KEY, value BLOB)").unwrap());
        sqlite
    }

    fn with<T>(&self, work: impl FnOnce(&rusqlite::Connection) -> T) -> T {
        let idle = self.1.lock().unwrap().pop();
        let connection = idle.unwrap_or_else(|| {
            let connection = rusqlite::Connection::open(&self.0).unwrap();
            connection.execute_batch("PRAGMA journal_mode = WAL; PRAGMA cache_size = -65536; PRAGMA mmap_size = 2000000000").unwrap();
            Box::new(connection)
        });
        let result = work(&connection);
        self.1.lock().unwrap().push(connection);
        result
    }
}

impl Engine for Sqlite {
    fn put_all(&self, records: Records<'_, '_>) {
        self.with(|connection| {
            let transaction = connection.unchecked_transaction().unwrap();
            let mut insert = connection.prepare_cached("INSERT OR REPLACE INTO data VALUES (?, ?)").unwrap();
            records.for_each(|(key, value)| assert_eq!(insert.execute((key, deflate(value))), Ok(1)));
            transaction.commit().unwrap();
        });
    }

    fn get(&self, key: &[u8], value: &mut Vec<u8>) -> bool {
        self.with(|connection| {
            let mut select = connection.prepare_cached("SELECT value FROM data WHERE key = ?").unwrap();
            select.query_row([key], |row| Ok(inflate(row.get_ref(0)?.as_blob()?, value))).is_ok()
        })
    }

    fn scan(&self) -> usize {
        self.with(|connection| {
            let (mut select, mut value) = (connection.prepare("SELECT value FROM data").unwrap(), Vec::new());
            select.query_map([], |row| Ok(inflate(row.get_ref(0)?.as_blob()?, &mut value))).unwrap().map(Result::unwrap).sum()
        })
    }
}
