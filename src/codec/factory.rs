//! Finding a codec by name or file extension.

use std::path::Path;
use std::sync::Arc;

use super::{CompressionCodec, DeflateCodec, GzipCodec};
use crate::error::{Error, Result};

/// The codecs that a cargo feature adds: name, extension, feature.
const OPTIONAL: [(&str, &str, &str); 6] = [
    ("bzip2", ".bz2", "bzip2"),
    ("lz4", ".lz4", "lz4"),
    ("lzo", ".lzo_deflate", "lzo"),
    ("lzop", ".lzo", "lzo"),
    ("snappy", ".snappy", "snappy"),
    ("zstd", ".zst", "zstd"),
];

const JAVA_PACKAGES: [&str; 4] = [
    "org.apache.hadoop.io.compress.",
    "com.hadoop.compression.lzo.",
    "io.airlift.compress.lzo.",
    "io.airlift.compress.zstd.",
];

/// The codecs that are compiled in, and any that you register: Hadoop's `CompressionCodecFactory`.
///
/// ```
/// let factory = gzstore::CodecFactory::new();
/// assert_eq!(factory.by_name("org.apache.hadoop.io.compress.DefaultCodec")?.name(), "deflate");
/// assert_eq!(factory.by_path("part-00000.GZ")?.unwrap().name(), "gzip");
/// assert!(factory.by_path("notes.txt")?.is_none());
/// # Ok::<(), gzstore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct CodecFactory {
    codecs: Vec<Arc<dyn CompressionCodec>>,
}

impl CodecFactory {
    /// The built-in codecs, at their default levels.
    pub fn new() -> Self {
        let codecs: Vec<Arc<dyn CompressionCodec>> = vec![
            Arc::new(GzipCodec::default()),
            Arc::new(DeflateCodec::default()),
            #[cfg(feature = "bzip2")]
            Arc::new(super::Bzip2Codec::default()),
            #[cfg(feature = "lz4")]
            Arc::new(super::Lz4Codec),
            #[cfg(feature = "lzo")]
            Arc::new(super::LzoCodec),
            #[cfg(feature = "lzo")]
            Arc::new(super::LzopCodec),
            #[cfg(feature = "snappy")]
            Arc::new(super::SnappyCodec),
            #[cfg(feature = "zstd")]
            Arc::new(super::ZstdCodec::default()),
        ];
        Self { codecs }
    }

    /// Adds a codec, in place of any of the same name.
    pub fn register(&mut self, codec: impl CompressionCodec + 'static) {
        self.codecs.retain(|known| known.name() != codec.name());
        self.codecs.push(Arc::new(codec));
    }

    /// Every codec, in the order of registration.
    pub fn codecs(&self) -> impl Iterator<Item = &Arc<dyn CompressionCodec>> {
        self.codecs.iter()
    }

    /// The codec with this name, Hadoop alias or Hadoop class name, in any letter case.
    ///
    /// # Errors
    /// [`Error::UnknownCodec`], which names the cargo feature if one would add the codec.
    pub fn by_name(&self, name: &str) -> Result<Arc<dyn CompressionCodec>> {
        let lower = name.to_ascii_lowercase();
        let class =
            JAVA_PACKAGES.iter().find_map(|package| lower.strip_prefix(package)).unwrap_or(&lower);
        let ours = match class.strip_suffix("codec").unwrap_or(class) {
            "default" => "deflate",
            "zstandard" => "zstd",
            short => short,
        };
        let find =
            |name: &str| self.codecs.iter().find(|codec| codec.name().eq_ignore_ascii_case(name));
        find(name).or_else(|| find(ours)).cloned().ok_or_else(|| {
            let remedy = match OPTIONAL.iter().find(|(known, ..)| *known == ours) {
                Some((.., feature)) => format!("enable gzstore's cargo feature `{feature}`"),
                None => {
                    let names: Vec<_> = self.codecs.iter().map(|codec| codec.name()).collect();
                    format!(
                        "choose from {}, or register it with a `CodecFactory`",
                        names.join(", ")
                    )
                }
            };
            Error::UnknownCodec { name: name.into(), remedy }
        })
    }

    /// The codec whose extension ends `path`, in any letter case, or `None` for a plain file.
    ///
    /// # Errors
    /// [`Error::UnknownCodec`] if the extension is that of a codec that is not compiled in.
    pub fn by_path(&self, path: impl AsRef<Path>) -> Result<Option<Arc<dyn CompressionCodec>>> {
        let path = path.as_ref().as_os_str().as_encoded_bytes().to_ascii_lowercase();
        let fits = |extension: &str| {
            !extension.is_empty() && path.ends_with(extension.to_ascii_lowercase().as_bytes())
        };
        let fitting = self.codecs.iter().filter(|codec| fits(codec.default_extension()));
        match fitting.max_by_key(|codec| codec.default_extension().len()) {
            Some(codec) => Ok(Some(codec.clone())),
            None => OPTIONAL
                .iter()
                .find(|(_, extension, _)| fits(extension))
                .map(|(name, ..)| self.by_name(name))
                .transpose(),
        }
    }
}

impl Default for CodecFactory {
    fn default() -> Self {
        Self::new()
    }
}
