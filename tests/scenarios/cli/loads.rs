//! No wrong row gets in, and no input takes more than its share of memory.

use std::io::{BufRead, BufReader};

use gzstore::GzipCodec;

use super::*;

/// Rows that both `ingest --key-field key` and `import` take.
fn rows(keys: std::ops::Range<usize>, value: &str) -> Vec<u8> {
    let row = |key| format!(r#"{{"key":"{key}","length":{},"value":"{value}"}}"#, value.len());
    String::from_iter(keys.map(|key| row(key) + "\n")).into()
}

/// The same loads from a file and from a pipe.
fn loads(name: &str) -> [String; 4] {
    let piped = format!("ln -sf /dev/stdin piped-{name}; cat {name} |");
    [
        format!("gzstore ingest s {name} --key-field key"),
        format!("gzstore import s {name}"),
        format!("{piped} gzstore ingest s piped-{name} --key-field key"),
        format!("{piped} gzstore import s piped-{name}"),
    ]
}

fn keys(shell: &Shell) -> u64 {
    shell.json("stats s", 0)["keys"].as_u64().unwrap()
}

#[test]
fn no_row_of_a_member_that_fails_its_checksum_is_stored() {
    let shell = Shell::with(&[("good", &rows(0..10, "good")), ("bad", &rows(5..9000, "evil"))]);
    // How far from the end a byte lies that the checksum covers or consists of.
    let formats =
        [("gzip", ".gz", 8), ("bzip2", ".bz2", 2), ("zstd", ".zst", 1), ("lz4", ".lz4", 1)];
    let by_tool = formats.map(|(name, extension, from_end)| {
        let members = ["good", "bad"].map(|file| tool(&[name, "-c"], &[shell.path(file)]));
        (extension, members.concat(), from_end)
    });
    let by_us = [(".deflate", 1), (".lzo", 9)].map(|(extension, from_end)| {
        let codec = CodecFactory::new().by_path(extension).unwrap().unwrap();
        let member = |file| compress(&codec, &fs::read(shell.path(file)).unwrap(), 4096);
        (extension, ["good", "bad"].map(member).concat(), from_end)
    });
    for (extension, mut file, from_end) in by_tool.into_iter().chain(by_us) {
        let name = format!("rows{extension}");
        let at = file.len() - from_end;
        file[at] ^= 1;
        fs::write(shell.path(&name), file).unwrap();
        for load in loads(&name) {
            let ran = shell.script(&format!("rm -rf s; {load}"), 1);
            assert!(ran.err.contains(&format!("{name}:11: ")), "{}", ran.err);
            assert_eq!(keys(&shell), 10, "{load}");
            assert!(String::from_utf8(shell.run("get s 7", 0).out).unwrap().contains("good"));
        }
    }
}

#[test]
fn members_too_long_for_memory_are_checked_too() {
    let (codec, wide) = (GzipCodec::new(1).unwrap(), "x".repeat(100_000));
    let plain = rows(0..403, &wide);
    // The first member ends inside a line.
    let (short, long) = plain.split_at(150_000);
    let members = [short, long, &rows(403..404, "short"), &rows(404..800, &wide)];
    let mut file = members.map(|member| compress(&codec, member, 1 << 20)).concat();
    let at = file.len() - 8;
    file[at] ^= 1;
    let shell = Shell::with(&[("rows.gz", &file)]);
    for load in loads("rows.gz") {
        let ran = shell.script(&format!("rm -rf s; {load}"), 1);
        assert_eq!(ran.err.matches("rows.gz:").count(), 1, "{}", ran.err);
        assert_eq!(keys(&shell), 404, "{load}");
    }
}

/// The most memory that `ingest` has used, in MiB, by the time it is through `member`.
fn peak_mib(member: &[u8]) -> u64 {
    let shell = Shell::with(&[]);
    std::os::unix::fs::symlink("/dev/stdin", shell.path("piped.gz")).unwrap();
    let mut child = shell.start("ingest s piped.gz --key-field key");
    let mut input = child.stdin.take().unwrap();
    input.write_all(member).unwrap();
    input.write_all(&compress(&GzipCodec::default(), &b"the end\n".repeat(9), 99)).unwrap();
    let mut messages = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(messages.any(|message| message.unwrap().contains("not a JSON object")));
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
    drop(input);
    child.wait().unwrap();
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
    peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() >> 10
}

#[test]
fn memory_grows_neither_with_a_member_nor_with_the_fields_of_a_line() {
    let codec = GzipCodec::new(1).unwrap();
    let padded = format!("{}{{\"key\":1}}\n", " ".repeat(1000)).repeat(300_000);
    let peak = peak_mib(&compress(&codec, padded.as_bytes(), 1 << 20));
    assert!(peak < 200, "{peak} MiB for a member of 300 MB");
    let fields = format!("{{{}\"key\":1}}\n", "\"\":0,".repeat(6_000_000));
    let peak = peak_mib(&compress(&codec, fields.as_bytes(), 1 << 20));
    assert!(peak < 150, "{peak} MiB for a line of 30 MB");
}

#[test]
fn an_age_whose_unit_has_two_meanings_is_refused() {
    let shell = Shell::with(&[]);
    shell.run("put s key", 0);
    for age in ["6m", "6M", "6Ms", "6ms", "6MS", "1d6mS"] {
        assert!(shell.run(&format!("prune s --older-than {age}"), 2).err.contains("ambiguous"));
    }
    for age in ["6months", "60Min", "30D", "9999999msec"] {
        assert_eq!(shell.json(&format!("prune s --older-than {age}"), 0)["deleted"], 0);
    }
}

#[test]
fn a_glob_matches_characters_and_empty_alternatives() {
    let names = ["a.htm", "a.html", "d/e/a.txt", "é.txt", "Ü.txt", "ß.txt", "ab.txt", "[x].c"];
    let paths = names.map(|name| format!("in/{name}"));
    let shell = Shell::with(&paths.each_ref().map(|path| (&path[..], &b""[..])));
    let cases = [
        ("*.htm{,l}", "a.htm a.html"),
        ("{*.{htm,c},ab*}", "[x].c a.htm ab.txt"),
        ("?.txt", "Ü.txt ß.txt é.txt"),
        ("??.txt", "ab.txt"),
        ("[éü].txt", "Ü.txt é.txt"),
        ("[!à-ê].txt", "Ü.txt ß.txt"),
        ("./**/a.*", "a.htm a.html d/e/a.txt"),
        ("d/**/e/**", "d/e/a.txt"),
        (r"\[x[]].*", "[x].c"),
    ];
    for (number, (glob, expected)) in cases.into_iter().enumerate() {
        shell.run(&format!("ingest s{number} in --glob {glob}"), 0);
        let listed = String::from_utf8(shell.run(&format!("list s{number}"), 0).out).unwrap();
        assert_eq!(listed.trim().replace('\n', " "), expected, "{glob}");
    }
    for glob in ["[a", "{a", "a}", "[z-a]", "a\\"] {
        assert!(shell.run(&format!("ingest s in --glob {glob}"), 2).err.contains("glob"));
    }
}

#[test]
fn a_resumed_run_ends_as_an_uninterrupted_one_does() {
    let keys_and_values = ["a1", "b1", "a2", "z1", "a1", "c1", "z2", "b2", "b3", "c1"];
    let lines = keys_and_values
        .map(|pair| format!("{{\"id\": \"{}\", \"v\": {}}}\n", &pair[..1], &pair[1..]));
    let shell = Shell::with(&[("older", b"from elsewhere")]);
    for options in ["", " --minify"] {
        let run = |store: &str, lines: &[String]| {
            let line = format!("ingest {store} - --key-field id --skip-existing{options}");
            assert_eq!(shell.feed(&line, lines.concat().as_bytes()).status, 0);
            contents(&shell.store(store))
        };
        shell.script("rm -rf whole; gzstore put whole z older", 0);
        let expected = run("whole", &lines);
        assert_eq!(expected[&b"z"[..]], b"from elsewhere");
        for done in 0..=lines.len() {
            shell.script("rm -rf s; gzstore put s z older", 0);
            run("s", &lines[..done]);
            assert_eq!(run("s", &lines), expected, "interrupted after {done} lines");
        }
    }
}

#[test]
fn a_store_is_not_taken_for_a_folder_of_files() {
    let shell = Shell::with(&[("in/MANIFEST", b"a user's own"), ("in/a.html", b"a")]);
    shell.run("put in/other key", 0);
    for load in ["ingest s in/other", "import s in/other", "roll in/other s"] {
        assert!(shell.run(load, 2).err.contains("`merge`"), "{load}");
        assert!(!shell.path("s").exists());
    }
    assert_eq!(shell.counts("ingest s in", 1), [2, 0, 0, 1]);
    assert_eq!(shell.counts("ingest s in --glob *.html", 0), [0, 1, 0, 0]);
    fs::remove_file(shell.path("in/other/MANIFEST")).unwrap();
    assert_eq!(shell.counts("ingest s in", 1), [0, 2, 0, 1]);
}

#[test]
fn work_goes_on_when_no_thread_can_be_started() {
    let shell = Shell::with(&[("in/a.json", b"[ 1 ]"), ("in/b.json", b"2")]);
    shell.run("ingest s in", 0);
    // No thread gets a stack of this size.
    let no_threads = "export RUST_MIN_STACK=1000000000000000000";
    for (command, out) in [("roll in rolled", "rolled"), ("export s json --format json", "json")] {
        shell.script(&format!("{no_threads}; gzstore {command}"), 0);
        assert_eq!(fs::read(shell.path(out).join("00001.jsonl")).unwrap(), b"[1]\n2\n");
    }
    for command in ["ingest s in", "compact s", "verify s", "repair s"] {
        shell.script(&format!("{no_threads}; gzstore {command}"), 0);
    }
}
