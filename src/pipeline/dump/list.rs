//! The files of a dump, and the list that shows when one is missing or has changed.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use flate2::CrcWriter;
use serde_json::{Value, json};

use crate::codec::CodecFactory;
use crate::error::{Error, Result};
use crate::pipeline::input::{Input, Opener, check_source};
use crate::pipeline::reject::{rejected, unreadable};

/// Spark passes over a name that starts with `_`, and `*.json*` does not match this one.
pub const LIST_NAME: &str = "_PARTS";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FileChecksum {
    bytes: u64,
    crc32: u32,
}

impl FileChecksum {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut file = BufReader::with_capacity(256 << 10, File::open(path)?);
        let mut sink = CrcWriter::new(io::sink());
        let bytes = io::copy(&mut file, &mut sink)?;
        Ok(Self { bytes, crc32: sink.crc().sum() })
    }
}

/// One JSON array, so that a list that is cut anywhere does not parse.
pub fn encode_list(files: &[(String, FileChecksum)]) -> String {
    let entries = files.iter().map(|(name, FileChecksum { bytes, crc32 })| {
        format!("\n{}", json!({ "name": name, "bytes": bytes, "crc32": crc32 }))
    });
    format!("[{}\n]\n", Vec::from_iter(entries).join(","))
}

fn decode_list(text: &[u8]) -> Option<Vec<(String, FileChecksum)>> {
    let decode = |entry: &Value| {
        let name = entry["name"].as_str()?;
        let (bytes, crc32) = (entry["bytes"].as_u64()?, entry["crc32"].as_u64()?.try_into().ok()?);
        // A name must not lead out of the folder.
        (Path::new(name).file_name()? == name).then(|| (name.into(), FileChecksum { bytes, crc32 }))
    };
    serde_json::from_slice::<Vec<Value>>(text).ok()?.iter().map(decode).collect()
}

/// A file to import.
pub struct DumpFile {
    pub path: Arc<Path>,
    listing: Listing,
}

enum Listing {
    /// Named by the caller, so it may be a pipe.
    Single,
    Listed(FileChecksum),
    /// In a folder without a list, as release 0.1 wrote them.
    Unlisted,
    Rejected(&'static str),
}

/// The files of the dump at `path`, in their order.
pub fn find_files(path: &Path) -> Result<Vec<DumpFile>> {
    let failed = |cause| Error::io("read", path, cause);
    if !path.metadata().map_err(failed)?.is_dir() {
        return Ok(vec![DumpFile { path: path.into(), listing: Listing::Single }]);
    }
    check_source(path)?;
    let entries = fs::read_dir(path).map_err(failed)?;
    let mut names: BTreeSet<OsString> =
        entries.map(|entry| Ok(entry?.file_name())).collect::<io::Result<_>>().map_err(failed)?;
    let (has_list, is_empty) = (names.contains(&OsString::from(LIST_NAME)), names.is_empty());
    names.retain(|name| !name.as_encoded_bytes().starts_with(b".") && !path.join(name).is_dir());
    if has_list {
        return listed_files(path, names);
    }
    // The dump of an empty store may be an empty folder, but a folder of folders is a wrong path.
    if names.is_empty() && !is_empty {
        return Err(Error::InvalidArgument(format!("{} has no dump files in it", path.display())));
    }
    Ok(unlisted_files(path, names))
}

fn listed_files(folder: &Path, mut names: BTreeSet<OsString>) -> Result<Vec<DumpFile>> {
    let path = folder.join(LIST_NAME);
    let text = fs::read(&path).map_err(|cause| Error::io("read", &path, cause))?;
    let list = decode_list(&text).ok_or_else(|| {
        let way_out = "copy it again, or delete it to import the files unchecked";
        Error::InvalidArgument(format!("{} is damaged; {way_out}", path.display()))
    })?;
    let mut files = Vec::new();
    for (name, checksum) in list {
        names.remove(&OsString::from(&name));
        files.push(DumpFile { path: folder.join(name).into(), listing: Listing::Listed(checksum) });
    }
    for name in names.into_iter().filter(|name| !name.as_encoded_bytes().starts_with(b"_")) {
        let listing = Listing::Rejected("not one of this dump's files; import it by its own name");
        files.push(DumpFile { path: folder.join(name).into(), listing });
    }
    Ok(files)
}

/// Without a list, a file that is missing shows only as a gap in the numbers.
fn unlisted_files(folder: &Path, names: BTreeSet<OsString>) -> Vec<DumpFile> {
    let number_of =
        |name: &OsString| name.to_str()?.split_once(".jsonl")?.0.parse::<u32>().ok().map(u64::from);
    let mut names = Vec::from_iter(names);
    names.sort_by_key(number_of);
    let (mut files, mut expected) = (Vec::new(), 1);
    for name in names {
        if let Some(number) = number_of(&name) {
            if number > expected {
                let path = folder.join(format!("{expected:05}.jsonl*")).into();
                let listing = Listing::Rejected("the numbers of the dump's files have a gap here");
                files.push(DumpFile { path, listing });
            }
            expected = number + 1;
        }
        files.push(DumpFile { path: folder.join(name).into(), listing: Listing::Unlisted });
    }
    files
}

impl DumpFile {
    /// The file's text, unless it is known not to be what was exported.
    pub fn open(&self, opener: &Opener<'_>) -> Result<Box<dyn Read>> {
        let reject = |reason| Err(rejected(reason));
        if let Listing::Rejected(reason) = self.listing {
            return reject(reason);
        }
        let file = self.path.metadata().map_err(unreadable)?;
        match self.listing {
            Listing::Listed(_) | Listing::Unlisted if !file.is_file() => {
                reject("not a regular file")
            }
            Listing::Listed(_) | Listing::Unlisted if file.len() == 0 => {
                reject("empty, as no file of a dump is")
            }
            Listing::Listed(listed) => Ok(self.open_listed(listed, &opener.codecs)?),
            _ => Ok(Box::new(opener.open_path(&self.path).map_err(unreadable)?.input)),
        }
    }

    fn open_listed(&self, listed: FileChecksum, codecs: &CodecFactory) -> Result<Input> {
        let found = FileChecksum::of(&self.path).map_err(unreadable)?;
        if found != listed {
            let change = if found.bytes == listed.bytes {
                "its checksum differs".into()
            } else {
                format!("it has {} bytes and had {}", found.bytes, listed.bytes)
            };
            let way_out = "import it by its own name to take what it holds now";
            return Err(rejected(format!("not as it was exported: {change}; {way_out}")));
        }
        // The whole file has passed a checksum, so its rows need not wait for the codec's.
        let file = Box::new(File::open(&self.path).map_err(unreadable)?);
        match codecs.by_path(&self.path).map_err(unreadable)? {
            Some(codec) => codec.create_input_stream(file).map_err(unreadable),
            None => Ok(file),
        }
    }
}
