//! A codec with its dictionary and its reusable state.

use std::io;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crate::codec::{CompressionCodec, Compressor, Decompressor};
use crate::error::{Error, Result};
use crate::format::block::{Envelope, MAX_BODY_LEN};
use crate::format::checksum;
use crate::threads::lock;

#[derive(Clone)]
pub struct Dictionary {
    pub id: u64,
    pub bytes: Arc<[u8]>,
}

pub struct Encoding {
    pub codec: Arc<dyn CompressionCodec>,
    pub dictionary: Option<Dictionary>,
    pub envelope: Envelope,
    compressors: Idle<Box<dyn Compressor>>,
    decompressors: Idle<(Box<dyn Decompressor>, Vec<u8>)>,
}

impl Encoding {
    pub fn new(codec: Arc<dyn CompressionCodec>, dictionary: Option<Dictionary>) -> Arc<Self> {
        let envelope = Envelope::of_codec(codec.name());
        Arc::new(Self {
            codec,
            dictionary,
            envelope,
            compressors: Idle::new(),
            decompressors: Idle::new(),
        })
    }

    pub fn dictionary_id(&self) -> u64 {
        self.dictionary.as_ref().map_or(0, |dictionary| dictionary.id)
    }

    fn dictionary_bytes(&self) -> Option<&[u8]> {
        self.dictionary.as_ref().map(|dictionary| &*dictionary.bytes)
    }

    fn failed(&self, cause: io::Error) -> Error {
        Error::Codec { name: self.codec.name().into(), cause }
    }

    /// Appends the body of a block that inflates to `plain`.
    pub fn compress(&self, plain: &[u8], body: &mut Vec<u8>) -> Result<()> {
        if plain.is_empty() {
            body.extend_from_slice(self.envelope.empty_body());
            return Ok(());
        }
        let compressor = self
            .compressors
            .take()
            .map_or_else(|| self.codec.create_compressor(self.dictionary_bytes()), Ok);
        let mut compressor = compressor.map_err(|cause| self.failed(cause))?;
        compressor.compress(plain, body).map_err(|cause| self.failed(cause))?;
        self.compressors.give_back(compressor);
        if self.envelope == Envelope::Gzip {
            body.extend(checksum(0, plain).to_le_bytes());
            body.extend((plain.len() as u32).to_le_bytes());
        }
        // What could not be read back must not be written.
        if body.len() > MAX_BODY_LEN - 64 {
            return Err(self.failed(io::Error::other("a block grew past 8 MiB")));
        }
        Ok(())
    }

    /// Lends out a decompressor and a buffer that goes with it. `Ok(false)` means malformed data.
    #[inline]
    pub fn decompress(
        &self,
        work: impl FnOnce(&mut dyn Decompressor, &mut Vec<u8>) -> io::Result<()>,
    ) -> Result<bool> {
        let (mut decompressor, mut scratch) = match self.decompressors.take() {
            Some(idle) => idle,
            None => (
                self.codec
                    .create_decompressor(self.dictionary_bytes())
                    .map_err(|cause| self.failed(cause))?,
                Vec::new(),
            ),
        };
        let sound = work(&mut *decompressor, &mut scratch).is_ok();
        if sound {
            self.decompressors.give_back((decompressor, scratch));
        }
        Ok(sound)
    }
}

/// State that waits for its next use. Threads keep to their own shelves, so they do not contend.
struct Idle<T>([Shelf<T>; SHELVES]);

const SHELVES: usize = 16;

#[repr(align(128))]
struct Shelf<T>(Mutex<Vec<T>>);

impl<T> Idle<T> {
    fn new() -> Self {
        Self(std::array::from_fn(|_| Shelf(Mutex::default())))
    }

    fn shelf(&self) -> &Mutex<Vec<T>> {
        static THREADS: AtomicUsize = AtomicUsize::new(0);
        thread_local!(static SHELF: usize = THREADS.fetch_add(1, Relaxed) % SHELVES);
        &self.0[SHELF.with(|shelf| *shelf)].0
    }

    fn take(&self) -> Option<T> {
        lock(self.shelf()).pop()
    }

    fn give_back(&self, state: T) {
        lock(self.shelf()).push(state);
    }
}
