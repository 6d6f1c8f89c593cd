//! Dumps as people have them, made by the tools that make them.

use super::*;

const ROWS: [(&str, &[u8]); 2] = [("a", b"{\"id\":\"a\"}\n"), ("b", b"{\"id\":\"b\"}\n")];

fn keys(shell: &Shell, store: &str) -> String {
    let keys = stored(shell.path(store)).into_keys().map(|key| String::from_utf8(key).unwrap());
    Vec::from_iter(keys).join(" ")
}

#[test]
#[ignore = "needs bzip2, lz4, lzop and zstd"]
fn with_tools_compression_is_known_by_its_first_bytes_in_files_and_pipes() {
    let skippable = r"printf 'P*M\030\001\0\0\0x'";
    let scripts = [
        "cat a b | gzip",
        "cat a b | gzip | gzip",
        "gzip <a; gzip </dev/null; gzip <b; head -c 600 /dev/zero",
        "bzip2 <a; bzip2 <b",
        "cat a b | lzop",
        "cat a b | zstd --long=31",
        &format!("{skippable}; zstd <a; {skippable}; zstd <b"),
        &format!("{skippable}; lz4 <a; {skippable}; lz4 <b; {skippable}"),
        "cat a b | lz4 -l",
        "lz4 </dev/null; cat a b | lz4 -BD -BX --content-size",
        // A frame whose first block is empty.
        r"printf '\004\042M\030`@\202\0\0\0\200\013\0\0\200'; cat a; printf '\0\0\0\0'; lz4 <b",
        // The same with a checksum for each block.
        r"cat a b | lz4 -BX >f; head -c 7 f; printf '\0\0\0\200\005]\314\002'; tail -c +8 f",
    ];
    for script in scripts {
        let shell = Shell::with(&ROWS);
        shell.script(&format!("({script}) >dump"), 0);
        shell.run("ingest file dump --key-field id", 0);
        shell.script("cat dump | gzstore ingest pipe - --key-field id", 0);
        assert_eq!([keys(&shell, "file"), keys(&shell, "pipe")], ["a b"; 2], "{script}");
        if !script.ends_with("gzip | gzip") {
            let plain = shell.script("cat dump | gzstore decompress - -", 0).out;
            assert_eq!(plain, [ROWS[0].1, ROWS[1].1].concat(), "{script}");
        }
    }
}

#[test]
fn snappys_own_frames_are_read() {
    let mut framed = snap::write::FrameEncoder::new(Vec::new());
    framed.write_all(ROWS[0].1).unwrap();
    let shell = Shell::with(&[("rows.snappy", &framed.into_inner().unwrap())]);
    shell.run("ingest s rows.snappy --key-field id", 0);
    assert_eq!(keys(&shell, "s"), "a");
}

#[test]
#[ignore = "needs zstd"]
fn with_tools_a_name_that_lies_or_a_file_of_no_bytes_is_no_fault() {
    let shell = Shell::with(&ROWS);
    shell.script("mkdir in; cp a in/a.gz; zstd <b >in/b.gz; : >in/c.gz; : >in/d.snappy", 0);
    assert_eq!(shell.counts("ingest s in --key-field id", 0), [2, 0, 0, 0]);
}

#[test]
fn a_download_that_is_still_zeros_is_rejected() {
    let shell = Shell::with(&[("rows.zst", &[0; 2048])]);
    assert!(shell.run("ingest s rows.zst --key-field id", 1).err.contains("zeros"));
}

#[test]
fn trailing_bytes_get_one_message_and_cost_no_row() {
    let shell = Shell::with(&ROWS);
    shell.script("(cat a b | gzip; echo '<!-- served -->'; echo more) >dump.gz", 0);
    let ran = shell.run("ingest s dump.gz --key-field id", 1);
    assert_eq!((keys(&shell, "s"), ran.err.matches("trailing bytes").count()), ("a b".into(), 1));
}

#[test]
#[ignore = "needs xz"]
fn with_tools_a_format_that_is_not_read_is_named_with_a_pipe_that_works() {
    let shell = Shell::with(&ROWS);
    shell.script("cat a b | xz >FILE", 0);
    let message = shell.run("ingest s FILE --key-field id", 1).err;
    assert!(message.contains("it is xz") && keys(&shell, "s").is_empty(), "{message}");
    assert!(shell.run("decompress FILE -", 2).err.contains("it is xz"));
    let pipe = message.split_once("its place: ").unwrap().1.split_once('…').unwrap().0;
    shell.script(&format!("{pipe} ingest s - --key-field id"), 0);
    assert_eq!(keys(&shell, "s"), "a b");
}

#[test]
fn what_spark_keeps_beside_its_rows_is_left_out_and_counted() {
    let shell = Shell::with(&[
        ("out/_day=1/part-0.json", ROWS[0].1),
        ("out/_day=1/.part-0.json.crc", b"crc\0"),
        ("out/_SUCCESS", b""),
        ("out/_temporary/0/part-1.json", ROWS[1].1),
    ]);
    let summary = shell.json("ingest s out --key-field id", 0);
    assert_eq!(
        (&summary["left_out"], keys(&shell, "s")),
        (&json!({"hidden files": 3}), "a".into())
    );
    shell.run("ingest s out/_temporary/0/part-1.json --key-field id", 0);
    assert_eq!(keys(&shell, "s"), "a b");
}

#[test]
fn an_archive_is_a_folder() {
    let long = "n".repeat(150);
    for flags in ["", "-z", "-j", "--zstd", "--format=pax", "--format=gnu -z"] {
        let shell = Shell::with(&ROWS);
        shell.script(&format!("mkdir -p in/sub; cp a in/{long}; gzip <b >in/sub/b.gz"), 0);
        shell.script(&format!(": >in/empty; tar {flags} -cf archive -C in ."), 0);
        shell.run("ingest rows archive --key-field id", 0);
        assert_eq!(keys(&shell, "rows"), "a b", "{flags}");
        shell.run("ingest some archive --key-field id --glob *.gz", 0);
        assert_eq!(keys(&shell, "some"), "b", "{flags}");

        shell.run("ingest folder in", 0);
        shell.run("ingest file archive", 0);
        shell.script("cat archive | gzstore ingest pipe -", 0);
        let [folder, file, pipe] = ["folder", "file", "pipe"].map(|it| stored(shell.path(it)));
        assert!(folder.len() == 3 && folder == file && folder == pipe, "{flags}");
    }
}

#[test]
fn a_file_that_an_archive_ends_in_is_not_stored() {
    let shell = Shell::with(&[("in/a", &[0; 512]), ("in/b", &noise(0, 5000))]);
    shell.script("tar -cf - -C in a b | head -c 4000 >cut.tar", 0);
    assert!(shell.run("ingest s cut.tar", 1).err.contains("cut short"));
    assert_eq!(keys(&shell, "s"), "a");
    let between_files = shell.script("head -c 1024 cut.tar | gzstore ingest t -", 1);
    assert!(between_files.err.contains("cut short"));
    assert_eq!(keys(&shell, "t"), "a");
}

#[test]
fn a_glob_reaches_into_an_archive_in_an_archive() {
    let shell = Shell::with(&ROWS);
    shell.script("mv a a.json; tar -czf day.tgz a.json b; tar -cf all.tar day.tgz", 0);
    shell.run("ingest s all.tar --key-field id --glob *.json", 0);
    assert_eq!(keys(&shell, "s"), "a");
}

#[test]
fn a_dump_of_no_records_is_imported() {
    let shell = Shell::with(&ROWS);
    shell.run("put s key a", 0);
    shell.script("gzstore export s - --format dump --prefix z >none; gzstore import t none", 0);
    assert_eq!(keys(&shell, "t"), "");
}

#[test]
fn the_stream_without_an_archive_or_a_field_is_refused() {
    let shell = Shell::with(&ROWS);
    assert!(shell.script("gzstore ingest s - <a", 2).err.contains("no tar archive"));
}
