//! Crawls a folder of HTML pages on four threads, with all its state in the store.
//!
//! `cargo run --release --example crawler STORE FOLDER` starts at `index.html`. A run that was killed
//! goes on where it stopped. One after a finished run is a recrawl: it refreshes the pages that have
//! not changed, and expires those that are gone.

use std::time::Duration;
use std::{env, fs, thread};

use gzstore::{Batch, Error, GzStore, Result};

/// Reads a page, if there is one.
type Fetch<'a> = &'a (dyn Fn(&str) -> Option<Vec<u8>> + Sync);

/// A URL passes from `todo/` through `doing/` to `page/`. `seen/` keeps it from being queued twice, and
/// the time of `round` is when this crawl began.
pub fn crawl(store: &GzStore, fetch: Fetch<'_>) -> Result<u64> {
    if !store.contains("round")? {
        store.delete_prefix("seen/")?;
        store.put("round", "")?;
    }
    enqueue(store, "index.html")?;
    for entry in store.prefix("doing/") {
        shift(store, &entry?.value()?, "doing/", "todo/")?;
    }
    thread::scope(|scope| {
        let workers = [(); 4].map(|()| scope.spawn(|| work(store, fetch)));
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;
    let began = store.stat("round")?.map(|stat| stat.time);
    let expired =
        store.retain(|key, stat| !key.starts_with(b"page/") || Some(stat.time) >= began)?;
    store.delete("round").map(|()| expired)
}

/// Returns whether the batch was applied.
fn try_write(store: &GzStore, batch: Batch) -> Result<bool> {
    match store.write(batch) {
        Err(Error::Conflict { .. }) => Ok(false),
        written => written.map(|()| true),
    }
}

fn enqueue(store: &GzStore, url: &str) -> Result<bool> {
    let mut batch = Batch::new();
    batch.expect_absent(format!("seen/{url}"));
    batch.put(format!("seen/{url}"), "");
    batch.put(format!("todo/{url}"), url);
    try_write(store, batch)
}

/// Moves a URL from one list to another, unless another thread has taken it.
fn shift(store: &GzStore, url: &[u8], from: &str, to: &str) -> Result<bool> {
    let mut batch = Batch::new();
    batch.expect([from.as_bytes(), url].concat(), url);
    batch.delete([from.as_bytes(), url].concat());
    batch.put([to.as_bytes(), url].concat(), url);
    try_write(store, batch)
}

fn work(store: &GzStore, fetch: Fetch<'_>) -> Result<()> {
    loop {
        let now = store.snapshot();
        match now.prefix("todo/").next() {
            Some(entry) => {
                let url = entry?.value()?;
                if shift(store, &url, "todo/", "doing/")? {
                    visit(store, &String::from_utf8_lossy(&url), fetch)?;
                }
            }
            // Another thread may still find links.
            None if now.prefix("doing/").next().is_some() => {
                thread::sleep(Duration::from_millis(1))
            }
            None => return Ok(()),
        }
    }
}

fn visit(store: &GzStore, url: &str, fetch: Fetch<'_>) -> Result<()> {
    let (key, mut done) = (format!("page/{url}"), Batch::new());
    if let Some(page) = fetch(url) {
        for link in String::from_utf8_lossy(&page).split("href=\"").skip(1) {
            if let Some(link) = resolve(url, link.split(['"', '#', '?']).next().unwrap_or("")) {
                enqueue(store, &link)?;
            }
        }
        if store.get(&key)?.as_ref() == Some(&page) { done.touch(key) } else { done.put(key, page) }
    }
    done.delete(format!("doing/{url}"));
    store.write(done)
}

/// The page that a link leads to, if that lies in the folder.
fn resolve(base: &str, link: &str) -> Option<String> {
    let mut parts = Vec::from_iter(base.split('/'));
    parts.pop();
    for part in link.split('/').filter(|part| *part != ".") {
        if part == ".." { _ = parts.pop()? } else { parts.push(part) }
    }
    let is_local = !link.contains([':', '\\']) && !parts.contains(&"");
    (is_local && link.ends_with(".html")).then(|| parts.join("/"))
}

fn main() -> Result<()> {
    let [_, path, folder] = &Vec::from_iter(env::args())[..] else {
        return Err(Error::InvalidArgument("usage: crawler STORE FOLDER".into()));
    };
    // A wrong folder must not pass for a site whose pages are all gone.
    fs::metadata(format!("{folder}/index.html"))?;
    let store = GzStore::open(path)?;
    let expired = crawl(&store, &|url| fs::read(format!("{folder}/{url}")).ok())?;
    println!("{} pages, {expired} expired", store.prefix("page/").count());
    store.close()
}
