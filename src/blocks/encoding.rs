//! A codec with its dictionary and its reusable state.

use std::cell::Cell;
use std::io;
use std::sync::Arc;

use thread_local::ThreadLocal;

use crate::codec::{CompressionCodec, Compressor, Decompressor};
use crate::error::{Error, Result};
use crate::format::block::{Envelope, MAX_BODY_LEN};
use crate::format::checksum;

#[derive(Clone)]
pub struct Dictionary {
    pub id: u64,
    pub bytes: Arc<[u8]>,
    /// No value that it was trained on had died before this write. 0 if that is not known.
    pub sampled_before: u64,
}

/// Each thread's state between uses. It is taken out meanwhile, so one that fails is not used again.
type Idle<T> = ThreadLocal<Cell<Option<T>>>;

pub struct Encoding {
    pub codec: Arc<dyn CompressionCodec>,
    pub dictionary: Option<Dictionary>,
    pub envelope: Envelope,
    compressors: Idle<Box<dyn Compressor>>,
    /// Each with a buffer to inflate into.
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

    /// Appends a frame that inflates to `plain`.
    pub fn compress(&self, plain: &[u8], body: &mut Vec<u8>) -> Result<()> {
        if plain.is_empty() {
            body.extend_from_slice(self.envelope.empty_body());
            return Ok(());
        }
        let idle = self.compressors.get_or_default();
        let compressor =
            idle.take().map_or_else(|| self.codec.create_compressor(self.dictionary_bytes()), Ok);
        let mut compressor = compressor.map_err(|cause| self.failed(cause))?;
        compressor.compress(plain, body).map_err(|cause| self.failed(cause))?;
        idle.set(Some(compressor));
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

    /// What the codec made of a frame: all of it, but for a gzip member's trailer.
    #[inline]
    pub fn stream<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        if self.envelope == Envelope::Gzip {
            &frame[..frame.len().saturating_sub(8)]
        } else {
            frame
        }
    }

    /// Lends out a decompressor and a buffer that goes with it. `Ok(false)` means malformed data.
    #[inline]
    pub fn decompress(
        &self,
        work: impl FnOnce(&mut dyn Decompressor, &mut Vec<u8>) -> io::Result<()>,
    ) -> Result<bool> {
        let idle = self.decompressors.get_or_default();
        let (mut decompressor, mut scratch) = match idle.take() {
            Some(state) => state,
            None => (
                self.codec
                    .create_decompressor(self.dictionary_bytes())
                    .map_err(|cause| self.failed(cause))?,
                Vec::new(),
            ),
        };
        let sound = work(&mut *decompressor, &mut scratch).is_ok();
        if sound {
            idle.set(Some((decompressor, scratch)));
        }
        Ok(sound)
    }
}
