//! Stores every HTML page of a folder, reopens the store, reads all back at random and compares.
//!
//! `cargo run --release --example pages [FOLDER]`. The default is the Rust toolchain's
//! documentation.

use std::error::Error;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use gzstore::GzStore;

fn toolchain_documentation() -> Result<PathBuf, Box<dyn Error>> {
    let sysroot =
        String::from_utf8(Command::new("rustc").args(["--print", "sysroot"]).output()?.stdout)?;
    Ok(PathBuf::from(sysroot.trim()).join("share/doc/rust/html"))
}

fn main() -> Result<(), Box<dyn Error>> {
    let source = std::env::args_os()
        .nth(1)
        .map_or_else(toolchain_documentation, |folder| Ok(folder.into()))?;
    let is_page = |entry: &walkdir::DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        entry.file_type().is_file()
            && ["html", "htm"].iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let entries = walkdir::WalkDir::new(&source).sort_by_file_name().into_iter().flatten();
    let mut pages = Vec::new();
    for entry in entries.filter(is_page) {
        let key = entry.path().strip_prefix(&source)?.as_os_str().as_encoded_bytes().to_vec();
        pages.push((key, std::fs::read(entry.path())?));
    }
    if pages.is_empty() {
        return Err(format!(
            "no HTML pages in {}; name a folder, or run `rustup component add rust-docs`",
            source.display()
        )
        .into());
    }

    let (folder, start) = (tempfile::tempdir()?, Instant::now());
    let store = GzStore::open(&folder)?;
    for (key, page) in &pages {
        store.put(key, page)?;
    }
    store.close()?;
    let load = start.elapsed().as_secs_f64();

    let (store, mut reading) = (GzStore::open(&folder)?, Duration::ZERO);
    fastrand::shuffle(&mut pages);
    for (key, page) in &pages {
        let start = Instant::now();
        let found = store.get(key)?;
        reading += start.elapsed();
        if found.as_ref() != Some(page) {
            return Err(format!("{} came back different", key.escape_ascii()).into());
        }
    }

    let stats = store.stats()?;
    let [raw, stored] = [stats.raw_bytes, stats.stored_bytes].map(|bytes| bytes as f64 / 1e6);
    println!("{} pages, {raw:.1} MB, all read back the same", stats.keys);
    println!("on disk  {stored:.1} MB, a ratio of {:.1}", raw / stored);
    println!("load     {:.0} MB/s, through close", raw / load);
    println!(
        "get      {:.1} µs a page, in random order",
        reading.as_secs_f64() * 1e6 / pages.len() as f64
    );
    Ok(())
}
