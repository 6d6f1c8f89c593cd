//! The binary, run as a process.

#[cfg(target_os = "linux")]
mod conversions;
#[cfg(unix)]
mod datasets;
#[cfg(target_os = "linux")]
mod dumps;
#[cfg(target_os = "linux")]
mod exports;
#[cfg(target_os = "linux")]
mod loads;
#[cfg(target_os = "linux")]
mod warc;

use std::fs;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use gzstore::{Attributes, CodecFactory, GzStore};
use serde_json::{Value, json};

use crate::support::*;

struct Shell(TempDir);

struct Ran {
    status: i32,
    out: Vec<u8>,
    err: String,
}

impl Shell {
    fn with(files: &[(&str, &[u8])]) -> Self {
        let shell = Self(folder());
        for (name, bytes) in files {
            fs::create_dir_all(shell.path(name).parent().unwrap()).unwrap();
            fs::write(shell.path(name), bytes).unwrap();
        }
        shell
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn start(&self, line: &str) -> std::process::Child {
        let mut command = Command::new(env!("CARGO_BIN_EXE_gzstore"));
        command
            .args(line.split(' '))
            .current_dir(&self.0)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    }

    fn feed(&self, line: &str, input: &[u8]) -> Ran {
        let mut child = self.start(line);
        child.stdin.take().unwrap().write_all(input).unwrap();
        let output = child.wait_with_output().unwrap();
        Ran {
            status: output.status.code().unwrap(),
            out: output.stdout,
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    fn run(&self, line: &str, status: i32) -> Ran {
        let ran = self.feed(line, b"");
        assert_eq!(ran.status, status, "{line}: {}", ran.err);
        ran
    }

    #[track_caller]
    fn json(&self, line: &str, status: i32) -> Value {
        serde_json::from_slice(&self.run(&format!("{line} --json"), status).out).unwrap()
    }

    #[track_caller]
    fn counts(&self, line: &str, status: i32) -> [u64; 4] {
        let summary = self.json(line, status);
        ["stored", "replaced", "skipped", "rejected"].map(|name| summary[name].as_u64().unwrap())
    }

    #[track_caller]
    fn exported(&self, line: &str, status: i32) -> [u64; 2] {
        let summary = self.json(line, status);
        ["written", "rejected"].map(|name| summary[name].as_u64().unwrap())
    }

    fn store(&self, name: &str) -> GzStore {
        GzStore::open(self.path(name)).unwrap()
    }
}

#[cfg(target_os = "linux")]
impl Shell {
    /// Runs a script for `sh`, in which `gzstore` is the binary.
    #[track_caller]
    fn script(&self, script: &str, status: i32) -> Ran {
        let output = Command::new("sh")
            .args(["-c", &format!("umask 022; gzstore() {{ \"$0\" \"$@\"; }}; {script}; exit $?")])
            .arg(env!("CARGO_BIN_EXE_gzstore"))
            .current_dir(&self.0)
            .output()
            .unwrap();
        let err = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(status), "{script}: {err}");
        Ran { status, out: output.stdout, err }
    }

    /// The permissions in octal.
    fn mode(&self, name: &str) -> String {
        use std::os::unix::fs::MetadataExt;
        format!("{:o}", self.path(name).metadata().unwrap().mode() & 0o7777)
    }

    /// Gives a file to a group that is not ours, which takes root.
    fn give_to_another_group(&self, name: &str) -> std::io::Result<()> {
        std::os::unix::fs::chown(self.path(name), None, Some(54_321))
    }
}

#[test]
fn single_keys_go_in_and_out() {
    let shell = Shell::with(&[("page", b"<html>\0")]);
    shell.run("put s a/1 page", 0);
    assert_eq!(shell.feed("put s b\x1b[2J\n", b"piped").status, 0);
    assert_eq!(shell.run("get s a/1", 0).out, b"<html>\0");
    assert_eq!(shell.run("list s", 0).out, b"a/1\nb\\u{1b}[2J\\n\n");
    assert_eq!(shell.run("list s -0 --prefix b", 0).out, b"b\x1b[2J\n\0");
    assert_eq!(shell.json("list s --prefix a", 0), json!({"key": "a/1", "bytes": 7}));
    assert_eq!(shell.json("locate s a/1", 0)["value_length"], 7);
    assert!(shell.run("delete s a/1 absent", 1).err.contains("no such key: absent"));
    assert!(shell.run("get s a/1", 1).out.is_empty());
    assert_eq!(shell.json("stats s", 0)["keys"], 1);
}

#[test]
fn a_mistake_creates_no_store() {
    let shell = Shell::with(&[]);
    let lines = [
        "get s k",
        "list s",
        "locate s k",
        "stats s",
        "delete s k",
        "compact s",
        "verify s",
        "repair s",
        "backup s b",
        "prune s --older-than 1d",
    ];
    let more = [
        "export s o --format json",
        "put s k absent",
        "ingest s absent",
        "ingest s . --codec rar",
        "ingest s . --level 99",
        "import s absent",
    ];
    lines.into_iter().chain(more).for_each(|line| assert!(!shell.run(line, 2).err.is_empty()));
    assert_eq!(fs::read_dir(&shell.0).unwrap().count(), 0);
}

#[test]
fn reading_works_beside_a_writer_and_is_quiet_on_a_closed_pipe() {
    let shell = Shell::with(&[]);
    let store = shell.store("s");
    store.put("big", noise(1, 3 << 20)).unwrap();
    assert!(shell.run("put s k", 2).err.contains("locked"));
    assert_eq!(shell.json("backup s copy", 0)["damage"], json!([]));
    let mut child = shell.start("get s big");
    child.stdout.take().unwrap().read_exact(&mut [0; 10]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success());
    assert!(output.stderr.is_empty());
}

#[test]
fn a_folder_is_ingested_resumed_and_exported_as_it_was() {
    let tree: [(&str, &[u8]); 4] = [
        ("in/a.html", b"\xef\xbb\xbfA\r\n"),
        ("in/A.HTML", b""),
        ("in/d/100% \\.html", b"\xff"),
        ("in/skip.txt", b"x"),
    ];
    let shell = Shell::with(&tree);
    assert_eq!(
        shell.counts("ingest s in --glob *.html --codec ZStandard --level -1", 0),
        [3, 0, 0, 0]
    );
    assert_eq!(shell.counts("ingest s in --skip-existing", 0), [1, 0, 3, 0]);
    assert_eq!(shell.counts("ingest s in/", 0), [0, 4, 0, 0]);
    assert_eq!(shell.exported("export s out --format files", 0), [4, 0]);
    tree.iter().for_each(|(name, bytes)| {
        assert_eq!(fs::read(shell.path(&name.replace("in/", "out/"))).unwrap(), *bytes)
    });
    assert!(shell.run("export s out --format files", 2).err.contains("not empty"));
    assert!(shell.run("export s out --format json", 2).err.contains("not empty"));
    assert_eq!(shell.counts("ingest s in/a.html --prefix site/", 0), [1, 0, 0, 0]);
    assert_eq!(shell.json("stats s", 0)["codecs"], json!(["zstd"]));
    shell.run("get s site/a.html", 0);
}

#[cfg(target_os = "linux")]
#[test]
fn loops_pipes_odd_names_and_a_store_inside_its_source_cause_no_hang() {
    use std::os::unix::{ffi::OsStrExt, fs::symlink};
    let shell = Shell::with(&[("in/file", b"1")]);
    symlink("..", shell.path("in/loop")).unwrap();
    symlink("itself", shell.path("in/itself")).unwrap();
    symlink("file", shell.path("in/link")).unwrap();
    symlink("in", shell.path("alias")).unwrap();
    tool(&["mkfifo"], &[shell.path("in/pipe")]);
    [b"\xfe", b"\xff"].into_iter().for_each(|name| {
        fs::write(shell.path("in").join(std::ffi::OsStr::from_bytes(name)), name).unwrap()
    });
    assert_eq!(shell.counts("ingest in/store alias", 1), [4, 0, 0, 3]);
    assert_eq!(shell.run("list in/store", 0).out, b"file\nlink\n\\xfe\n\\xff\n");
    assert!(
        shell
            .run("ingest in/store in/store", 2)
            .err
            .contains("both the source and the destination")
    );
}

#[test]
fn json_lines_come_from_files_of_any_codec_and_standard_input() {
    let shell = Shell::with(&[("in/bad.jsonl", b"{\"id\":\"x\"}\nnonsense\n")]);
    for codec in CodecFactory::new().codecs() {
        let line = format!("{{\"id\": \"{}\"}}\r\n", codec.name());
        fs::write(
            shell.path(&format!("in/part{}", codec.default_extension().to_uppercase())),
            compress(codec, line.as_bytes(), 9),
        )
        .unwrap();
    }
    assert!(
        shell
            .run("ingest s in --key-field id", 1)
            .err
            .contains("in/bad.jsonl:2: not a JSON object")
    );
    assert_eq!(
        (shell.json("stats s", 0)["keys"].clone(), shell.run("get s lzop", 0).out),
        (json!(9), b"{\"id\": \"lzop\"}".to_vec())
    );
    assert_eq!(
        shell
            .feed(
                "ingest s - --key-field id --prefix n/ --minify --skip-existing",
                b"{\"id\": 7, \"v\": 1}\n{\"id\": 7, \"v\": 2}"
            )
            .status,
        0
    );
    assert_eq!(shell.run("get s n/7", 0).out, b"{\"id\":7,\"v\":2}");
}

#[test]
fn json_is_rolled_and_exported_with_numbers_and_order_intact() {
    let shell = Shell::with(&[
        ("in/a.json", b"\xef\xbb\xbf{\r\n \"z\": 1.10,\r\n \"a\": 12345678901234567890123\r\n}"),
        ("in/b.json", b"[ ]"),
        ("in/c.json", b"{\n oops"),
    ]);
    let first = "{\"z\":1.10,\"a\":12345678901234567890123}";
    assert!(
        shell
            .run("roll in in/rolled --records-per-file 1", 1)
            .err
            .contains("in/c.json: not JSON: key must be a string at line 2 column 2")
    );
    assert_eq!(
        Vec::from_iter(files(shell.path("in/rolled")).into_values()),
        [format!("{first}\n").as_bytes(), b"[]\n"]
    );
    assert_eq!(shell.counts("ingest s in --glob *.json", 0), [3, 0, 0, 0]);
    shell.run("delete s b.json", 0);
    assert!(
        shell
            .run("export s out --format json --with-key --codec gzip", 1)
            .err
            .contains("key \"c.json\": not JSON")
    );
    assert_eq!(
        tool(&["zcat"], &paths(shell.path("out"))),
        format!("{{\"key\":\"a.json\",\"value\":{first}}}\n").as_bytes()
    );
    assert_eq!(shell.exported("export s only --format json --prefix a", 0), [1, 0]);
}

#[test]
fn no_key_escapes_the_export_or_collides_silently() {
    let shell = Shell::with(&[]);
    let escape = shell.path("absolute").to_str().unwrap().to_owned();
    let keys = [
        "../up",
        &escape,
        "a",
        "a/b",
        "",
        "%",
        "https://example.com/",
        "x/./y",
        "nul\0",
        &"long".repeat(100),
    ];
    let store = shell.store("s");
    keys.iter().for_each(|key| store.put(key, key).unwrap());
    store.close().unwrap();
    let ran = shell.run("export s out --format files", 1);
    let exported = Vec::from_iter(files(shell.path("out")).into_values());
    for key in keys {
        assert_ne!(
            exported.contains(&key.as_bytes().to_vec()),
            ran.err.contains(&format!("key {key:?}:")),
            "{key:?}: {}",
            ran.err
        );
    }
    assert_eq!(fs::read_dir(&shell.0).unwrap().count(), 2);
    assert_eq!(fs::read(shell.path("out/%2E%2E/up")).unwrap(), b"../up");
    assert_eq!(fs::read(shell.path("out/a%folder/b")).unwrap(), b"a/b");
}

#[test]
fn a_dump_loses_nothing_and_a_cut_one_is_noticed() {
    let shell = Shell::with(&[]);
    let store = shell.store("s");
    store
        .put_with(
            b"\xff\0",
            "",
            Attributes::new().metadata(b"\x80").time(UNIX_EPOCH - Duration::from_millis(1500)),
        )
        .unwrap();
    store
        .put_with("text", "é".repeat(1 << 20) + "\n", Attributes::new().metadata("200 OK"))
        .unwrap();
    store.put("z", noise(1, (5 << 20) + 1)).unwrap();
    let everything = |store: &GzStore| {
        (contents(store), Vec::from_iter(store.iter().map(|entry| entry.unwrap().stat().unwrap())))
    };
    assert_eq!(
        shell.exported("export s dump --format dump --records-per-file 2 --codec lz4", 0),
        [3, 0]
    );
    assert_eq!(shell.counts("import copy dump", 0), [3, 0, 0, 0]);
    assert!(everything(&shell.store("copy")) == everything(&store));

    shell.run("export s plain --format dump", 0);
    edit(&shell.path("plain/00001.jsonl"), |bytes| {
        bytes.truncate(bytes[..bytes.len() - 1].iter().rposition(|&byte| byte == b'\n').unwrap())
    });
    assert_eq!(shell.counts("import cut plain/00001.jsonl", 1), [2, 0, 0, 1]);
    shell.run("get cut z", 1);
    fs::write(shell.path("dump/_INCOMPLETE"), "").unwrap();
    assert!(shell.run("import copy dump", 2).err.contains("did not finish"));
    assert_eq!(
        shell.feed("import copy -", br#"{"key":"from a JSON export","value":"text"}"#).status,
        1
    );
}

#[test]
fn a_store_is_pruned_recompressed_damaged_and_repaired() {
    let shell = Shell::with(&[]);
    let store = shell.store("s");
    (0..500).for_each(|number| {
        let value = [noise(number % 7, 1000), text(number, 2000)].concat();
        store.put(number.to_string(), value).unwrap()
    });
    store
        .put_with(
            "old",
            "value",
            Attributes::new().time(SystemTime::now() - Duration::from_secs(31 * 86_400)),
        )
        .unwrap();
    store.close().unwrap();
    assert_eq!(shell.json("prune s --older-than 30d", 0), json!({"deleted": 1}));
    assert!(shell.run("prune s --older-than 1m", 2).err.contains("ambiguous"));
    for endless in ["18446744073709551615s1000ms", "584542046090y19759215s1000ms"] {
        assert!(shell.run(&format!("prune s --older-than {endless}"), 2).err.contains("12 digits"));
    }
    shell.run("dictionary s", 1);
    let stats = shell.json("compact s --dictionary", 0);
    assert_eq!(
        (&stats["codecs"], &stats["live_only"], &stats["keys"]),
        (&json!(["zstd"]), &json!(true), &json!(500))
    );
    assert!(shell.run("dictionary s", 0).out.starts_with(b"\x37\xa4\x30\xec"));
    shell.run("backup s plain", 0);
    assert_eq!(shell.json("compact plain --no-dictionary", 0)["dictionary"], false);
    shell.run("dictionary plain", 1);
    let segment = segments(shell.path("s")).pop().unwrap();
    let own = shell.run(&format!("dictionary s {}", segment.display()), 0).out;
    assert!(own == shell.run("dictionary s", 0).out);
    assert!(shell.run("dictionary s other.zst", 2).err.contains("no segment"));
    assert_eq!(shell.json("verify s", 0)["damage"], json!([]));

    let location = shell.json("locate s 7", 0);
    edit(location["path"].as_str().unwrap().as_ref(), |bytes| {
        bytes[location["offset"].as_u64().unwrap() as usize + 60] ^= 1
    });
    shell.run("get s 7", 1);
    shell.run("backup s copy", 1);
    let damage = &shell.json("verify s", 1)["damage"][0];
    assert_eq!((&damage["file"], &damage["offset"]), (&location["path"], &location["offset"]));
    let in_block = damage["keys"].as_array().unwrap();
    assert!(in_block.contains(&json!("7")) && in_block.len() < 10);
    let harmed = in_block.len() as u64;
    assert_eq!(shell.exported("export s out --format dump", 1), [500 - harmed, harmed]);
    assert_eq!(shell.json("repair s", 1)["lost"], damage["keys"]);
    shell.run("verify s", 0);
}

#[test]
fn repair_takes_the_missing_blocks_from_a_backup_and_keeps_later_writes() {
    let shell = Shell::with(&[]);
    fill(&shell.store("s"), "early", 1000, 1);
    shell.run("backup s copy", 0);
    fill(&shell.store("s"), "late", 4000, 2);
    // Written to since, the backup has blocks of its own where the store has others.
    fill(&shell.store("copy"), "late", 4000, 3);
    shell.run("backup s later", 0);
    fill(&shell.store("other"), "early", 1000, 1);
    let expected = stored(shell.path("s"));
    let flip = |key: &str| {
        let at = GzStore::open_read_only(shell.path("s")).unwrap().locate(key).unwrap().unwrap();
        edit(&at.path, |bytes| bytes[at.bytes.end as usize - 20] ^= 1);
    };

    flip("early0500");
    assert!(shell.run("repair s --from other", 2).err.contains("another store"));
    assert_eq!(shell.json("repair s --from later", 0)["lost"], json!([]));
    assert!(stored(shell.path("s")) == expected);

    flip("late2000");
    let report = shell.json("repair s --from copy", 1);
    assert_eq!(report["restored_bytes"], 0);
    let lost = report["lost"].as_array().unwrap();
    assert!(lost.contains(&json!("late2000")));
    let left = stored(shell.path("s"));
    assert_eq!(left.len() + lost.len(), 5000);
    assert!(left.iter().all(|(key, value)| expected[key] == *value));
}

#[test]
fn repair_mends_the_part_of_a_lost_segment_that_an_earlier_backup_has() {
    let shell = Shell::with(&[]);
    fill(&shell.store("s"), "early", 100, 1);
    shell.run("backup s copy", 0);
    fill(&shell.store("s"), "late", 30, 2);
    fs::remove_file(&segments(shell.path("s"))[0]).unwrap();
    assert_eq!(shell.json("repair s --from copy", 1)["lost"].as_array().unwrap().len(), 30);
    assert!(stored(shell.path("s")) == stored(shell.path("copy")));
}

#[test]
fn repair_says_what_it_cannot_know() {
    let shell = Shell::with(&[]);
    fill(&shell.store("s"), "key", 100, 1);
    let location = shell.json("locate s key0050", 0);
    fs::remove_file(shell.path("s/MANIFEST")).unwrap();
    edit(&segments(shell.path("s"))[0], |bytes| {
        bytes[location["offset"].as_u64().unwrap() as usize + 30] ^= 1
    });
    let ran = shell.run("repair s", 1);
    let out = String::from_utf8(ran.out).unwrap();
    let lost = out.lines().find(|line| line.starts_with("lost")).unwrap();
    assert!(lost.ends_with("unknown"), "{out}");
    assert!(ran.err.contains("names went with the damage"));
    assert!(ran.err.contains("newest writes may be missing"));
}

#[test]
fn files_are_compressed_by_extension_and_a_failure_leaves_no_output() {
    let plain = text(1, 400_000);
    let shell = Shell::with(&[("plain", &plain)]);
    for extension in CodecFactory::new().codecs().map(|codec| codec.default_extension()) {
        let message = shell.run(&format!("compress plain x{extension}"), 0).err;
        let len = shell.path(&format!("x{extension}")).metadata().unwrap().len();
        assert_eq!(
            message,
            format!(
                "400000 bytes in, {len} bytes out, {:.1}%\n",
                (len as f64 / 400.0).round() / 10.0
            )
        );
        assert!(shell.run(&format!("decompress x{extension} -"), 0).out == plain);
        edit(&shell.path(&format!("x{extension}")), |bytes| bytes.truncate(bytes.len() - 9));
        assert!(
            shell
                .run(&format!("decompress x{extension} out"), 2)
                .err
                .contains(&format!("x{extension}"))
        );
    }
    assert!(shell.run("compress plain x.gz", 2).err.contains("--force"));
    assert!(shell.run("compress plain out", 2).err.contains("--codec"));
    assert!(shell.run("compress plain y.lz4 --level 3", 2).err.contains("no levels"));
    assert_eq!(paths(&shell.0).len(), 9);
    let piped = shell.feed("compress - - --codec bzip2 --level 1", b"through pipes").out;
    assert_eq!(shell.feed("decompress - - --codec bzip2", &piped).out, b"through pipes");
}

#[test]
fn an_export_counts_every_record_that_damage_took() {
    let shell = Shell::with(&[]);
    let store = shell.store("s");
    (0..100).for_each(|number| store.put([number], noise(number.into(), 9000)).unwrap());
    let cut = store.locate([40]).unwrap().unwrap();
    store.close().unwrap();
    edit(&cut.path, |bytes| bytes.truncate(cut.bytes.start as usize));
    assert_eq!(shell.exported("export s out --format dump", 1), [40, 60]);
}

#[test]
fn an_export_goes_on_past_a_long_value_that_is_damaged() {
    let shell = Shell::with(&[]);
    let (store, long) = (shell.store("s"), format!("[{}0]", "1234567,".repeat(700_000)));
    for (key, value) in [("a", "{}"), ("long", &long), ("z", "{}")] {
        store.put(key, value).unwrap();
    }
    let location = store.locate("long").unwrap().unwrap();
    store.close().unwrap();
    edit(&location.path, |bytes| bytes[location.bytes.end as usize - 100] ^= 1);
    for format in ["dump", "json", "files"] {
        assert_eq!(shell.exported(&format!("export s {format} --format {format}"), 1), [2, 1]);
        let err = shell.run(&format!("export s {format}2 --format {format}"), 1).err;
        assert!(err.contains("long"), "{err}");
        assert!(err.contains("damaged"), "{err}");
        assert!(!err.contains("JSON"), "{err}");
    }
}

#[test]
fn a_glob_ignores_the_case_of_any_letter() {
    let shell = Shell::with(&[("in/ÉTÉ.HTML", b""), ("in/été.html", b""), ("in/hiver.html", b"")]);
    assert_eq!(shell.counts("ingest s in --glob Été.*", 0), [2, 0, 0, 0]);
}
