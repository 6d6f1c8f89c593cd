//! Choosing records, getting them out, and joining stores.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn lines(ran: Ran) -> Vec<String> {
    String::from_utf8(ran.out).unwrap().lines().map(String::from).collect()
}

fn rows(ran: Ran) -> Vec<Value> {
    lines(ran).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The keys `a/1` to `b/4`, each written on that day of January.
fn dated() -> Shell {
    let shell = Shell::with(&[]);
    for (key, day) in ["a", "b"].into_iter().flat_map(|key| (1..=4).map(move |day| (key, day))) {
        let line = format!("put s {key}/{day} --time 2026-01-0{day} --metadata m{day}");
        let value = format!("<p>\r\nDay {day}\r\n\x1b[0m {key}");
        assert_eq!(shell.feed(&line, value.as_bytes()).status, 0);
    }
    shell
}

#[test]
fn one_set_of_filters_serves_list_export_grep_and_prune() {
    let (shell, filters) =
        (dated(), "--prefix b/ --since 2026/1/2 --before 2026-01-04T01:00:00+01:00");
    assert_eq!(lines(shell.run(&format!("list s {filters}"), 0)), ["b/2", "b/3"]);
    assert_eq!(lines(shell.run(&format!("grep s Day {filters}"), 0)), ["b/2", "b/3"]);
    let exported = shell.run(&format!("export s - --format rows --fields time,KEY {filters}"), 0);
    assert!(exported.err.contains("written") && !shell.path("-").exists());
    assert_eq!(lines(exported)[0], r#"{"time":"2026-01-02T00:00:00.000Z","key":"b/2"}"#);
    assert_eq!(rows(shell.run("export s - --format rows --since 2026-01-04", 0)).len(), 2);

    let sample = |more| lines(shell.run(&format!("list s --since 2026-01-02 --sample {more}"), 0));
    assert!(sample("3").len() == 3 && sample("3").iter().all(|key| sample("4").contains(key)));
    assert!(sample("9").len() == 6 && sample("3") != sample("3 --seed 1"));

    assert_eq!(shell.json(&format!("prune s --dry-run {filters}"), 0), json!({"would_delete": 2}));
    assert_eq!(shell.json(&format!("prune s {filters}"), 0), json!({"deleted": 2}));
    for refused in
        ["prune s", "prune s --prefix=", "delete s --prefix=", "list s --since 01/02/2026"]
    {
        shell.run(refused, 2);
    }
    assert_eq!(shell.json("delete s --prefix a/", 0), json!({"deleted": 4}));
    assert_eq!(lines(shell.run("list s", 0)), ["b/1", "b/4"]);
    assert!(shell.json("compact s", 0)["freed_bytes"].as_u64().unwrap() > 0);
}

#[test]
fn times_and_metadata_are_set_and_shown() {
    let shell = dated();
    shell.run("touch s a/1 absent --time 2026-02-01", 1);
    shell.run("touch s a/2 --time 2026-02-01 --metadata new", 0);
    let stat =
        |metadata| json!({"bytes": 18, "time": "2026-02-01T00:00:00.000Z", "metadata": metadata});
    assert_eq!(
        [shell.json("stat s a/1", 0), shell.json("stat s a/2", 0)],
        [stat("m1"), stat("new")]
    );
    assert_eq!(lines(shell.run("list s --long", 0))[0], "2026-02-01T00:00:00.000Z         18 a/1");
    assert_eq!(rows(shell.run("list s --long --json", 0))[1]["metadata"], "new");
    shell.run("stat s absent", 1);
}

#[test]
fn grep_matches_within_lines_and_prints_them_as_text() {
    let shell = dated();
    let long = ["x".repeat(100), "\n".into()].concat().repeat(60_000) + "needle\n";
    shell.store("s").put("long", long).unwrap();
    assert_eq!(lines(shell.run("grep s -i --lines ^day.3$", 0)), ["a/3\tDay 3", "b/3\tDay 3"]);
    assert_eq!(lines(shell.run("grep s --lines m.b --prefix b/1", 0)), ["b/1\t\\u{1b}[0m b"]);
    assert_eq!(
        rows(shell.run("grep s --lines --json ne+dle", 0)),
        [json!({"key": "long", "line": "needle"})]
    );
    assert_eq!(lines(shell.run(r"grep s (?s)<p>.*Day|4$", 0)), ["a/4", "b/4"]);
    shell.run("grep s ^$", 1);
    shell.store("crlf").put("k", "x\r\ny\r\na,b\r\n").unwrap();
    assert_eq!(lines(shell.run("grep crlf --lines ^[^,]*$", 0)).len(), 2);
    assert_eq!(lines(shell.run(r"grep crlf --lines [xy]\s+", 0)).len(), 2);
    assert!(shell.run("grep s (", 2).err.contains("unclosed group"));
}

#[test]
fn a_row_holds_a_whole_value_of_any_length_and_kind() {
    let shell = Shell::with(&[]);
    let (long_text, long_bytes) = ("é\"\n€".repeat(1 << 20), noise(1, 5 << 20));
    let store = shell.store("s");
    store.put("1", &long_text).unwrap();
    store.put("2", &long_bytes).unwrap();
    store.put_with(b"3\xff", b"\xfe", Attributes::new().metadata("200").time(UNIX_EPOCH)).unwrap();
    store.close().unwrap();
    let printed = shell.run("export s - --format rows", 0);
    shell.run("export s out --format rows", 0);
    assert!(fs::read(shell.path("out/00001.jsonl")).unwrap() == printed.out);
    let packed = shell.run("export s - --format rows --codec gzip", 0).out;
    assert!(decompress(&gzstore::GzipCodec::default(), &packed).unwrap() == printed.out);
    let rows = rows(printed);
    assert!(rows.len() == 3 && rows[0]["value"] == long_text);
    let member = format!("\"value_base64\":{}", rows[1]["value_base64"]);
    assert!(member == gzstore::pipeline::json_member("value", &long_bytes));
    let time = "1970-01-01T00:00:00.000Z";
    assert_eq!(
        rows[2],
        json!({"key_base64": "M/8=", "value_base64": "/g==", "metadata": "200", "time": time})
    );
    let mut cut_off = shell.start("export s - --format rows");
    drop(cut_off.stdout.take());
    assert!(cut_off.wait().unwrap().success());
}

#[test]
fn merge_and_import_keep_the_newest_and_a_new_store_is_as_private_as_its_sources() {
    let shell = dated();
    shell.run("export s dump --format dump", 0);
    shell.run("compact s --codec zstd --level 5", 0);
    shell.feed("put t a/1 --time 2026-03-01", b"newer");
    shell.feed("put t a/2 --time 2025-03-01", b"older");
    fs::set_permissions(shell.path("t"), fs::Permissions::from_mode(0o700)).unwrap();
    shell.run("merge all s typo", 2);
    assert!(!shell.path("all").exists());
    assert_eq!(shell.json("merge all s t", 0), json!({"stored": 8, "replaced": 1, "skipped": 1}));
    assert_eq!(fs::metadata(shell.path("all")).unwrap().permissions().mode() & 0o077, 0);
    assert_eq!(shell.json("stats all", 0)["level"], 5);
    assert_eq!(shell.counts("import t dump --newest", 0), [6, 1, 1, 0]);
    assert!(stored(shell.path("t")) == stored(shell.path("all")));
    shell.run("backup t copy", 0);
    assert_eq!(shell.counts("import t dump", 0), [0, 8, 0, 0]);
    shell.run("backup t copy", 2);
    shell.run("backup t copy --update", 0);
    assert!(stored(shell.path("copy")) == stored(shell.path("s")));
}

#[test]
fn a_cause_that_repeats_is_counted() {
    let rows = String::from_iter((0..1000).map(|number| format!("{{\"url\":{number}}}\n")));
    let shell = Shell::with(&[("in.JSONL", rows.as_bytes())]);
    let err = shell.run("ingest s in.JSONL --key-field id", 1).err;
    assert!(
        err.lines().count() == 7 && err.contains("995 more") && err.contains("\"url\""),
        "{err}"
    );
    assert_eq!(
        shell.run("ingest s in.JSONL --key-field id --verbose", 1).err.lines().count(),
        1001
    );
    assert!(shell.run("ingest s in.JSONL", 0).err.contains("--key-field"));
    assert!(shell.run("export s - --format json", 1).err.contains("--format rows"));
    assert!(
        String::from_utf8(shell.run("completions Bash", 0).out).unwrap().contains("--older-than")
    );
}
