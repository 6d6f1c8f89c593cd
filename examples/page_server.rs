//! Serves a store's pages on loopback, and sends the stored gzip untouched to clients that take it.
//!
//! `cargo run --release --example page_server STORE [PORT]`, then
//! `curl --compressed http://127.0.0.1:8080/KEY`. A writer may be at work on the store meanwhile.

use std::error::Error;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use gzstore::GzStore;
use percent_encoding::percent_decode_str;

fn takes_gzip(header: &str) -> bool {
    let header = header.to_ascii_lowercase().replace([' ', '\t'], "");
    let mut codings =
        header.strip_prefix("accept-encoding:").into_iter().flat_map(|list| list.split(','));
    codings.any(|coding| {
        coding == "gzip"
            || coding.strip_prefix("gzip;q=").and_then(|weight| weight.parse().ok()) > Some(0.0)
    })
}

fn serve(store: &GzStore, mut client: &TcpStream) -> Result<(), Box<dyn Error>> {
    client.set_read_timeout(Some(Duration::from_secs(5)))?;
    client.set_write_timeout(Some(Duration::from_secs(30)))?;
    let lines = BufReader::new(client.take(64 << 10)).lines().map_while(Result::ok);
    let request = Vec::from_iter(lines.take_while(|line| !line.is_empty()));
    let target = request.first().and_then(|line| line.strip_prefix("GET /")?.split(' ').next());
    let key = target.map(|target| Vec::from_iter(percent_decode_str(target)));
    let gzip = request.iter().any(|header| takes_gzip(header));

    store.refresh()?;
    let (status, body) =
        match key.map(|key| if gzip { store.get_gzip(key) } else { store.get(key) }).transpose()? {
            Some(Some(body)) if gzip => ("200 OK\r\nContent-Encoding: gzip", body),
            Some(Some(body)) => ("200 OK", body),
            Some(None) => ("404 Not Found", Vec::new()),
            None => ("405 Method Not Allowed\r\nAllow: GET", Vec::new()),
        };
    // The sandbox keeps the scripts of a crawled page from reading the rest of the store.
    let headers = "Content-Type: text/html\r\nContent-Security-Policy: sandbox\r\nVary: Accept-Encoding\r\nConnection: close";
    let head = format!("HTTP/1.1 {status}\r\n{headers}\r\nContent-Length: {}\r\n\r\n", body.len());
    Ok(client.write_all(&[head.as_bytes(), &body].concat())?)
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut arguments = std::env::args().skip(1);
    let store =
        GzStore::open_read_only(arguments.next().ok_or("usage: page_server STORE [PORT]")?)?;
    let listener =
        TcpListener::bind(("127.0.0.1", arguments.next().map_or(Ok(8080), |port| port.parse())?))?;
    println!("serving on http://{}/", listener.local_addr()?);
    let accept = || {
        for client in listener.incoming().flatten() {
            serve(&store, &client).unwrap_or_else(|error| eprintln!("{error}"));
        }
    };
    std::thread::scope(|scope| (0..8).for_each(|_| drop(scope.spawn(accept))));
    Ok(())
}
