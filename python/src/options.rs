//! The keywords of `open`.

use gzstore::CodecFactory;
use pyo3::prelude::*;

use crate::bucket::Bucket;
use crate::errors::raise;

/// How a store is opened. What is not given stays as the store remembers it, or has its default.
#[pyclass(frozen, module = "gzstore._native")]
pub struct Options(pub gzstore::Options);

#[pymethods]
impl Options {
    #[new]
    #[pyo3(signature = (
        *, codec=None, level=None, dictionary=None, block_size=None, segment_size=None, auto_compact=None,
        threads=None, cache_size=None, sync_writes=None, memory_maps=None, bucket=None,
    ))]
    #[allow(clippy::too_many_arguments)]
    fn new(
        codec: Option<&str>,
        level: Option<i32>,
        dictionary: Option<bool>,
        block_size: Option<usize>,
        segment_size: Option<u64>,
        auto_compact: Option<bool>,
        threads: Option<usize>,
        cache_size: Option<usize>,
        sync_writes: Option<bool>,
        memory_maps: Option<bool>,
        bucket: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let codec =
            codec.map(|name| CodecFactory::new().by_name(name)).transpose().map_err(raise)?;
        let mut options = gzstore::Options::new();
        macro_rules! set {
            ($($name:ident),*) => { $(options = $name.into_iter().fold(options, gzstore::Options::$name);)* };
        }
        set!(codec, level, dictionary, block_size, segment_size, auto_compact);
        let object_storage = bucket.map(Bucket);
        set!(threads, cache_size, sync_writes, memory_maps, object_storage);
        Ok(Self(options))
    }
}
