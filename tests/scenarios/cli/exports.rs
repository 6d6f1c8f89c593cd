//! An export is whole or absent, a dump shows what it has lost, and neither leaks.

use std::os::unix::fs::MetadataExt;

use super::*;

const EXPORTS: [&str; 5] = [
    "export s out --format json --records-per-file 1",
    "export s out --format json --records-per-file 1 --codec gzip",
    "export s out --format dump --records-per-file 1",
    "export s out --format files",
    "roll in out --records-per-file 1",
];

/// Three documents, in the folder `in` and the store `s`. The last is long.
fn documents() -> Shell {
    let long = Value::from(noise(1, 400_000)).to_string();
    let shell =
        Shell::with(&[("in/a.json", b"1"), ("in/b.json", b"2"), ("in/d/c.json", long.as_bytes())]);
    shell.script("chmod -R u=rwX,go=rX in; gzstore ingest s in", 0);
    shell
}

fn names(shell: &Shell, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(shell.path(folder)).into_iter().flatten();
    let mut names =
        Vec::from_iter(entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn nothing_of_a_killed_export_is_read() {
    const KILLED_FOR_A_LONG_FILE: i32 = 128 + 25;
    for export in EXPORTS {
        for prepare in ["true", "mkdir out"] {
            let shell = documents();
            let script = format!("{prepare}; ulimit -c 0; ulimit -f 100; gzstore {export}");
            shell.script(&script, KILLED_FOR_A_LONG_FILE);
            let mut visible = names(&shell, "out");
            visible.retain(|name| !name.starts_with(['.', '_']));
            assert_eq!(visible, [""; 0], "{script}");
            // DuckDB's `**` looks into hidden folders too.
            for path in paths(shell.path("out")) {
                assert!(!path.to_str().unwrap().contains(".jsonl"), "{script}: {path:?}");
            }
            for load in ["ingest t out", "ingest t out --key-field key", "import t out"] {
                shell.run(load, 2);
                assert!(!shell.path("t").exists());
            }
            shell.script("rm -r s in", 0);
            assert_eq!(shell.counts("ingest t .", 1), [0, 0, 0, 1], "{script}");
        }
    }
}

#[test]
fn an_empty_folder_is_filled_where_it_is_and_nothing_is_left_over() {
    let expected: [&[&str]; 5] = [
        &["00001.jsonl", "00002.jsonl", "00003.jsonl"],
        &["00001.jsonl.gz", "00002.jsonl.gz", "00003.jsonl.gz"],
        &["00001.jsonl", "00002.jsonl", "00003.jsonl", "_PARTS"],
        &["a.json", "b.json", "d"],
        &["00001.jsonl", "00002.jsonl", "00003.jsonl"],
    ];
    for (export, expected) in EXPORTS.into_iter().zip(expected) {
        let shell = documents();
        shell.run(export, 0);
        assert_eq!(names(&shell, "out"), expected);
        assert_eq!(names(&shell, ""), ["in", "out", "s"]);

        // The root of a new file system looks like this.
        shell.script("rm -r out; mkdir -p out/lost+found", 0);
        let inode = shell.path("out").metadata().unwrap().ino();
        shell.run(export, 0);
        assert_eq!(shell.path("out").metadata().unwrap().ino(), inode);
        assert_eq!(names(&shell, "out"), [expected, &["lost+found"]].concat());
    }
}

#[test]
fn a_key_may_have_the_name_of_the_marker() {
    for key in ["_INCOMPLETE", "_INCOMPLETE/a"] {
        let shell = Shell::with(&[("value", b"mine")]);
        shell.run(&format!("put s {key} value"), 0);
        shell.script("mkdir out; gzstore export s out --format files", 0);
        assert_eq!(fs::read(shell.path("out").join(key)).unwrap(), b"mine");
        assert_eq!(shell.counts("ingest t out", 0), [1, 0, 0, 0]);
    }
}

/// Six records in three parts.
fn dump() -> Shell {
    let shell = Shell::with(&[]);
    shell.script(r#"seq -f '{"id":%g}' 6 | gzstore ingest s - --key-field id"#, 0);
    shell.run("export s out --format dump --records-per-file 2", 0);
    shell
}

#[test]
fn a_dump_that_has_lost_anything_says_so() {
    let cases = [
        ("rm 00003.jsonl", "00003.jsonl", 4),
        (": >00002.jsonl", "00002.jsonl", 4),
        ("sed -i 2d 00002.jsonl", "00002.jsonl", 4),
        ("sed -i s/id/ib/ 00002.jsonl", "00002.jsonl", 4),
        ("ln -sf nowhere 00001.jsonl", "00001.jsonl", 4),
        ("cp 00001.jsonl 00004.jsonl", "00004.jsonl", 6),
    ];
    for (damage, part, stored) in cases {
        let shell = dump();
        shell.script(&format!("cd out; {damage}"), 0);
        assert_eq!(shell.counts("import t out", 1), [stored, 0, 0, 1], "{damage}");
        assert!(shell.run("import t out", 1).err.contains(part), "{damage}");
    }
    let shell = dump();
    assert_eq!(shell.counts("ingest t out --key-field key", 0), [6, 0, 0, 0]);
    shell.script("sed -i '$d' out/_PARTS", 0);
    assert!(shell.run("import t out", 2).err.contains("_PARTS"));
}

#[test]
fn a_dump_without_a_list_imports_and_is_checked_as_far_as_it_can_be() {
    let shell = dump();
    shell.script("rm -f out/_PARTS", 0);
    assert_eq!(shell.counts("import t out", 0), [6, 0, 0, 0]);
    for damage in ["rm 00001.jsonl", ": >00003.jsonl", "ln -sf nowhere 00003.jsonl"] {
        let shell = dump();
        shell.script(&format!("cd out; rm -f _PARTS; {damage}"), 0);
        assert_eq!(shell.counts("import t out", 1), [4, 0, 0, 1], "{damage}");
    }
}

#[test]
fn an_export_is_no_more_readable_than_its_source() {
    let cases = [
        ("true", "755", "644"),
        ("chmod 700 s in", "700", "600"),
        ("chmod 750 s in", "750", "640"),
        ("chmod 600 s/segments/* in/d/c.json", "700", "600"),
    ];
    for (restrict, folder_mode, file_mode) in cases {
        let shell = documents();
        shell.script(restrict, 0);
        for export in EXPORTS {
            shell.script(&format!("rm -rf out; gzstore {export}"), 0);
            assert_eq!(shell.mode("out"), folder_mode, "{restrict}; {export}");
            shell.script(&format!("rm -r out; mkdir out; gzstore {export}"), 0);
            for path in paths(shell.path("out")) {
                assert_eq!(shell.mode(path.to_str().unwrap()), file_mode, "{restrict}; {export}");
            }
        }
    }
    let shell = documents();
    shell.script("chmod 700 s; mkdir named; gzstore export s named --format files", 0);
    assert_eq!(shell.mode("named"), "700", "the names of the files are keys");
    if shell.give_to_another_group("s").is_ok() {
        shell.script("chmod 750 s; gzstore export s out --format json", 0);
        assert_eq!(shell.mode("out/00001.jsonl"), "600");
    }
}

/// DuckDB 1.4 and 1.5 drop the last members of a gzip file at some lengths, but never the first.
#[test]
fn a_gzip_file_that_we_write_has_one_member() {
    let shell = Shell::with(&[("in/a", Value::from(noise(1, 3 << 20)).to_string().as_bytes())]);
    shell.run("compress in/a a.gz", 0);
    shell.run("roll in out --codec gzip", 0);
    for name in ["a.gz", "out/00001.jsonl.gz"] {
        let file = fs::read(shell.path(name)).unwrap();
        let mut member = flate2::bufread::GzDecoder::new(&file[..]);
        std::io::copy(&mut member, &mut std::io::sink()).unwrap();
        assert_eq!(member.into_inner().len(), 0);
    }
}

#[test]
fn json_that_other_tools_misread_is_written_and_named() {
    let shell =
        Shell::with(&[("in/list", b"[1]"), ("in/twice", br#"{"a":1,"a":2}"#), ("in/z", b"{}")]);
    shell.run("ingest s in", 0);
    let named = |options: &str| {
        let ran = shell.run(&format!("export s - --format {options}"), 0);
        assert_eq!(ran.out.iter().filter(|&&byte| byte == b'\n').count(), 3);
        ["list", "twice", "z"].map(|key| ran.err.contains(&format!("key \"{key}\": ")))
    };
    assert_eq!(named("json"), [true, true, false]);
    assert_eq!(named("json --with-key"), [false, true, false]);
    assert_eq!(named("rows"), [false; 3]);
    for (key, mib) in [("list", 3), ("twice", 5)] {
        shell.feed(&format!("put s {key}"), &vec![0; mib << 20]);
    }
    assert_eq!(named("rows"), [true, true, false]);
}

#[test]
fn a_merge_leaves_a_folder_that_it_refuses_as_it_was() {
    let shell = documents();
    shell.script("chmod 700 s; gzstore merge in s", 2);
    assert_eq!(fs::metadata(shell.path("in")).unwrap().mode() & 0o777, 0o755);
}

#[test]
fn a_url_is_not_taken_for_a_folder() {
    let shell = Shell::with(&[("f", b"")]);
    shell.run("put s key f", 0);
    for line in [
        "backup s kind://b",
        "export s kind://b --format rows",
        "merge kind://b s",
        "put kind://b key f",
    ] {
        assert!(shell.run(line, 2).err.contains("not a URL"), "{line}");
    }
    assert!(!shell.path("kind:").exists());
}
