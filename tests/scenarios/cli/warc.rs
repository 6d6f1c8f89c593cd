//! WARC in and out. The files of wget and warcio are tried in `tests/interop`.

use gzstore::GzipCodec;

use super::*;

fn record(kind: &str, uri: &str, day: u8, fields: &str, block: &[u8]) -> Vec<u8> {
    let (date, len) = (format!("2026-01-{day:02}T00:00:00Z"), block.len());
    let head = format!(
        "WARC/1.0\r\nWARC-Type: {kind}\r\nWARC-Target-URI: {uri}\r\nWARC-Date: {date}\r\n\
         {fields}Content-Length: {len}\r\n\r\n"
    );
    [head.as_bytes(), block, b"\r\n\r\n"].concat()
}

fn response(uri: &str, day: u8, headers: &str, body: &[u8]) -> Vec<u8> {
    let block = [format!("HTTP/1.1 200 OK\r\n{headers}\r\n").as_bytes(), body].concat();
    record("response", uri, day, &format!("WARC-Payload-Digest: sha1:D{day}\r\n"), &block)
}

fn revisit(uri: &str, day: u8, original: &str, original_day: u8) -> Vec<u8> {
    let fields = format!(
        "WARC-Payload-Digest: sha1:D{original_day}\r\nWARC-Refers-To-Target-URI: {original}\r\n"
    );
    record("revisit", uri, day, &fields, b"HTTP/1.1 404 Not Found\r\n\r\n")
}

fn pack(codec: &str, plain: &[u8]) -> Vec<u8> {
    compress(&*CodecFactory::new().by_name(codec).unwrap(), plain, 1 << 16)
}

/// A key's value, metadata, and day of January 2026.
fn page(store: &GzStore, key: &str) -> (Vec<u8>, Value, u64) {
    let stat = store.stat(key).unwrap().unwrap_or_else(|| panic!("no {key}"));
    let day = stat.time.duration_since(UNIX_EPOCH).unwrap().as_secs() / 86_400 - 20_453;
    (store.get(key).unwrap().unwrap(), serde_json::from_slice(&stat.metadata).unwrap(), day)
}

#[test]
fn a_page_is_stored_as_a_browser_gets_it_however_it_was_sent_and_packed() {
    let html = text(0, 3000);
    let chunked = |body: &[u8]| {
        let chunks = body
            .chunks(100)
            .map(|it| [format!("{:X};x=y\r\n", it.len()).as_bytes(), it, b"\r\n"].concat());
        Vec::from_iter(chunks.flatten().chain(*b"0\r\nTrailer: 1\r\n\r\n"))
    };
    let zlib = pack("deflate", &html);
    let sent = [
        ("", html.clone()),
        ("transfer-encoding: Chunked\r\n", chunked(&html)),
        ("Transfer-Encoding: chunked\r\n", html.clone()),
        ("Content-Encoding: gzip\r\nTransfer-Encoding: chunked\r\n", chunked(&pack("gzip", &html))),
        (
            "Content-Encoding: gzip\r\n",
            html.chunks(999).flat_map(|it| pack("gzip", it)).chain(*b"\n").collect(),
        ),
        ("Content-Encoding: deflate\r\n", zlib.clone()),
        ("Content-Encoding: deflate\r\n", zlib[2..zlib.len() - 4].into()),
        ("Content-Encoding: deflate\r\n", zlib[2..].into()),
        ("Content-Encoding: zstd, gzip\r\n", pack("gzip", &pack("zstd", &html))),
    ];
    let records = Vec::from_iter(sent.iter().enumerate().map(|(number, (headers, body))| {
        response(&format!("<http://h/{number}>"), 2, &format!("A: 1\r\n{headers}A: é\r\n"), body)
    }));
    let by_record = |codec| Vec::from_iter(records.iter().flat_map(|it| pack(codec, it)));
    let whole = records.concat();
    for file in [by_record("gzip"), by_record("zstd"), pack("gzip", &whole), whole] {
        let shell = Shell::with(&[]);
        assert_eq!(shell.feed("ingest s - --format warc", &file).status, 0);
        let store = shell.store("s");
        for number in 0..sent.len() {
            let metadata = json!({
                "type": "response", "date": "2026-01-02T00:00:00Z", "status": 200, "digest": "sha1:D2",
                "headers": [["A", "1"], ["A", "é"], ["Content-Length", "3000"]],
            });
            assert_eq!(page(&store, &format!("http://h/{number}")), (html.clone(), metadata, 2));
        }
    }
}

#[test]
fn a_body_that_is_cut_or_cannot_be_decoded_is_kept_and_marked() {
    let (html, gzip) = (text(0, 90_000), "Content-Encoding: gzip\r\n");
    let bomb = pack("zstd", &vec![0; 1 << 20]).repeat(257);
    let file = [
        response("not gzip", 1, gzip, b"<html> and more of it"),
        response("unknown", 1, "Content-Encoding: sdch\r\n", b"?"),
        response("bomb", 1, "Content-Encoding: zstd\r\n", &bomb),
        response("short", 1, "Content-Length: 9\r\n", b"abc"),
        response("cut", 1, gzip, &pack("gzip", &html)[..3000]),
        record(
            "response",
            "range",
            1,
            "",
            b"HTTP/1.1 206\r\nContent-Range: bytes 0-2/9\r\n\r\nabc",
        ),
        record("resource", "said", 1, "WARC-Truncated: length\r\n", b"abc"),
    ];
    let shell = Shell::with(&[("f", &file.concat())]);
    assert_eq!(shell.counts("ingest s f --format warc", 0), [7, 0, 0, 0]);
    let store = shell.store("s");
    for (key, sent) in
        [("not gzip", &b"<html> and more of it"[..]), ("unknown", b"?"), ("bomb", &bomb)]
    {
        let (value, metadata, _) = page(&store, key);
        assert!(value == sent && metadata["undecoded"].is_string(), "{key}: {metadata}");
        assert_eq!(metadata["headers"][0][0], "Content-Encoding");
    }
    for (key, whole) in
        [("short", &b"abc"[..]), ("cut", &html), ("range", b"abc"), ("said", b"abc")]
    {
        let (value, metadata, _) = page(&store, key);
        assert!(!value.is_empty() && whole.starts_with(&value), "{key}");
        assert!(metadata["truncated"].is_string() && metadata["undecoded"].is_null(), "{metadata}");
    }
}

#[test]
fn a_body_that_its_crawler_has_decoded_is_kept_whatever_it_resembles() {
    let sent = [
        ("Content-Encoding: br\r\n", ";(function(){alert(1)})();"),
        ("Content-Encoding: deflate\r\n", r#"{"id":1,"name":"Alice"}"#),
        ("Transfer-Encoding: chunked\r\n", "0\r\n1\r\n2\r\n"),
    ];
    let file = sent.map(|(header, body)| response(&header[..20], 1, header, body.as_bytes()));
    let shell = Shell::with(&[("f", &file.concat())]);
    shell.run("ingest s f --format warc", 0);
    for (header, body) in sent {
        assert_eq!(page(&shell.store("s"), &header[..20]).0, body.as_bytes());
    }
}

#[test]
fn a_304_refreshes_its_page_and_no_error_page() {
    let visits = [("tagged", "ETag: \"x\"\r\n"), ("plain", "")].map(|(uri, tag)| {
        let unmodified = format!("HTTP/1.1 304 Not Modified\r\n{tag}\r\n");
        let busy = record("response", uri, 2, "", b"HTTP/1.1 503 Busy\r\n\r\nbusy");
        [
            response(uri, 1, tag, b"page"),
            busy,
            record("response", uri, 3, "", unmodified.as_bytes()),
        ]
    });
    let shell = Shell::with(&[("f", &visits.concat().concat())]);
    let summary = shell.json("ingest s f --format warc", 0);
    assert_eq!(summary["left_out"], json!({"revisits without their capture": 1}));
    let found = ["tagged", "plain"].map(|key| page(&shell.store("s"), key));
    assert_eq!(found.map(|it| (it.0, it.2)), [(b"page".into(), 3), (b"busy".into(), 2)]);
}

#[test]
fn the_newest_capture_wins_and_revisits_refresh_it_in_any_order() {
    let mut records = [
        response("a", 1, "", b"old"),
        response("a", 3, "", b"new"),
        revisit("a", 5, "a", 3),
        revisit("a", 4, "a", 3),
        revisit("copy", 6, "a", 3),
        revisit("old copy", 2, "a", 1),
        response("back", 1, "", b"first"),
        response("back", 2, "", b"second"),
        revisit("back", 3, "back", 1),
        response("b", 2, "", b"kept"),
        revisit("b", 9, "b", 8),
        record("response", "b", 7, "", b"HTTP/1.1 304 Not Modified\r\n\r\n"),
        record("conversion", "text", 1, "Content-Type: text/plain\r\n", b"words"),
        record("request", "a", 9, "", b"GET / HTTP/1.1\r\n\r\n"),
        record("future", "a", 9, "", b""),
    ];
    let expected = [
        ("a", "new", 5),
        ("copy", "new", 6),
        ("old copy", "old", 2),
        ("back", "first", 3),
        ("b", "kept", 7),
        ("text", "words", 1),
    ];
    let mut random = fastrand::Rng::with_seed(0);
    for _ in 0..12 {
        random.shuffle(&mut records);
        let shell =
            Shell::with(&[("in/1", &records[..5].concat()), ("in/2", &records[5..].concat())]);
        let summary = shell.json("ingest s in --format warc", 0);
        let left_out = json!({
            "request records": 1, "records of unknown types": 1, "revisits without their capture": 1,
        });
        assert_eq!(summary["left_out"], left_out);
        let store = shell.store("s");
        for (key, value, day) in expected {
            let found = page(&store, key);
            assert_eq!((&found.0[..], found.2), (value.as_bytes(), day), "{key}");
        }
        let statuses = ["a", "copy", "old copy"].map(|key| page(&store, key).1["status"].clone());
        assert_eq!(statuses, [200, 404, 404]);
    }
}

#[test]
fn a_broken_record_is_named_by_its_offset_and_the_rest_goes_on() {
    let [first, sound, last] = ["1", "2", "3"].map(|key| response(key, 1, "", &text(0, 700)));
    let with_len = |len: &str| {
        String::from_utf8_lossy(&sound)
            .replace("Length: 719", &format!("Length: {len}"))
            .into_bytes()
    };
    let broken = ["700", "750", "5000", "99999999999", "x"].map(with_len);
    let mut files =
        Vec::from_iter(broken.iter().map(|it| [first.clone(), it.clone(), last.clone()]));
    files.extend(broken.iter().map(|it| [&first, it, &last].map(|it| pack("gzip", it))));
    let mut flipped = [&first, &sound, &last].map(|it| compress(&GzipCodec::default(), it, 9999));
    let mut cut = flipped.clone();
    flipped[1][100] ^= 4;
    cut[1].truncate(100);
    files.extend([flipped, cut]);
    for (number, file) in files.iter().enumerate() {
        let shell = Shell::with(&[("f", &file.concat())]);
        let message = shell.run("ingest s f --format warc", 1).err;
        assert!(message.contains(&format!("f: byte {}:", file[0].len())), "{number}: {message}");
        assert_eq!(Vec::from_iter(stored(shell.path("s")).into_keys()), [b"1", b"3"], "{number}");
    }
}

#[test]
fn the_wrong_format_is_called_what_it_is() {
    let shell =
        Shell::with(&[("warc", &response("a", 1, "", b"")), ("arc", b"filedesc://x.arc 0\n")]);
    assert!(shell.run("ingest s arc --format warc", 1).err.contains("this is ARC"));
    assert!(shell.script("gzstore ingest s - --format warc <.", 1).err.contains("cannot be read"));
    assert!(shell.run("ingest s warc --key-field id", 1).err.contains("--format warc"));
}

#[test]
fn an_export_comes_back_the_same_and_nothing_breaks_out_of_a_header() {
    let shell = Shell::with(&[("f", &response("http://h/", 1, "A: 1\r\n", b"page"))]);
    shell.run("ingest s f --format warc", 0);
    let (store, attack) = (shell.store("s"), "x\r\n\r\nWARC/1.1\r\nInjected: 1");
    let capture = json!({
        "type": "response", "date": attack, "status": 200, "truncated": attack,
        "headers": [[attack, "1"], ["B", attack]],
    });
    store
        .put_with("http://h/capture", "1", Attributes::new().metadata(&capture.to_string()))
        .unwrap();
    store.put_with(attack, "2", Attributes::new().metadata(attack)).unwrap();
    store.put(b"\xff key", noise(0, 5 << 20)).unwrap();
    store.put("", "").unwrap();
    store.close().unwrap();

    assert_eq!(shell.exported("export s out --format warc --records-per-file 2", 0), [5, 0]);
    let files = paths(shell.path("out"));
    assert!(files.len() == 3 && files.iter().all(|it| it.to_str().unwrap().ends_with(".warc.gz")));
    let plain = tool(&["gzip", "-dc"], &files);
    assert!(!String::from_utf8_lossy(&plain).contains("\nInjected"));
    assert_eq!(shell.counts("ingest back out --format warc", 0), [5, 0, 0, 0]);
    let (store, back) = (shell.store("s"), shell.store("back"));
    assert!(contents(&store) == contents(&back));
    for key in [attack.as_bytes(), b"\xff key", b""] {
        let [before, after] = [&store, &back].map(|it| it.stat(key).unwrap().unwrap());
        assert_eq!((before.time, before.metadata), (after.time, after.metadata));
    }
    assert_eq!(page(&store, "http://h/").1["headers"], page(&back, "http://h/").1["headers"]);
}
