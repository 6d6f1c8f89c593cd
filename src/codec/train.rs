//! Trains a dictionary with zstd's "fast cover", in one pass.
//!
//! zstd's usual call tries several segment lengths, which takes several times as long and gains nothing.

use zstd::zstd_safe::zstd_sys::{self, ZDICT_fastCover_params_t, ZDICT_params_t};

/// A dictionary is this many times shorter than its samples, as each segment has to carry it.
const SAMPLE_BYTES_PER_BYTE: usize = 16;
const PIECE_LEN: usize = 2000;

/// A dictionary in zstd's format, with entropy tables for `level`, and its content last.
#[allow(unsafe_code)]
pub fn train(samples: &[Vec<u8>], max_len: usize, level: i32) -> Option<Vec<u8>> {
    let (joined, lengths) = (samples.concat(), Vec::from_iter(samples.iter().map(Vec::len)));
    let count = u32::try_from(lengths.len()).ok()?;
    let mut dictionary = vec![0u8; max_len.min(joined.len() / SAMPLE_BYTES_PER_BYTE)];
    let parameters = ZDICT_fastCover_params_t {
        k: PIECE_LEN.min(dictionary.len()) as u32,
        d: 8,
        f: 20,
        accel: 2,
        steps: 0,
        nbThreads: 0,
        splitPoint: 1.0,
        shrinkDict: 0,
        shrinkDictMaxRegression: 0,
        zParams: ZDICT_params_t {
            compressionLevel: level,
            notificationLevel: 0,
            // Each frame repeats this. It takes two bytes, and lies outside the reserved numbers.
            dictID: 0x8000 | crc32fast::hash(&joined) & 0x7fff,
        },
    };
    // SAFETY: `dictionary` is writable for the length given, and `joined` has the `count` samples whose
    // `lengths` are given. zstd checks the parameters, and keeps no pointer.
    let len = unsafe {
        let len = zstd_sys::ZDICT_trainFromBuffer_fastCover(
            dictionary.as_mut_ptr().cast(),
            dictionary.len(),
            joined.as_ptr().cast(),
            lengths.as_ptr(),
            count,
            parameters,
        );
        (zstd_sys::ZDICT_isError(len) == 0).then_some(len)?
    };
    dictionary.truncate(len);
    Some(dictionary)
}
