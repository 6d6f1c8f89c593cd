//! `compress` and `decompress`, where they fail or meet something other than a plain file.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use super::*;

#[test]
fn a_named_pipe_whose_reader_quits_is_a_failure() {
    let shell = Shell::with(&[("plain", &noise(1, 3 << 20))]);
    let script = "mkfifo pipe.gz; head -c 10 pipe.gz >start & gzstore compress plain pipe.gz";
    assert!(shell.script(script, 2).err.contains("cannot write pipe.gz"));
}

#[test]
fn a_failure_leaves_no_valid_stream_in_a_pipe() {
    let shell = Shell::with(&[]);
    for codec in CodecFactory::new().codecs() {
        for len in [0, 1000, 3 << 20] {
            // A socket that is closed with bytes unread makes its peer's last read fail.
            let (mut ours, mut theirs) = UnixStream::pair().unwrap();
            theirs.write_all(b"unread").unwrap();
            let mut child = Command::new(env!("CARGO_BIN_EXE_gzstore"))
                .args(["compress", "-", "-", "--codec", codec.name()])
                .stdin(OwnedFd::from(theirs))
                .stdout(fs::File::create(shell.path("out")).unwrap())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            ours.write_all(&noise(1, len)).unwrap();
            drop(ours);
            assert_eq!(child.wait().unwrap().code(), Some(2));
            let left = fs::read(shell.path("out")).unwrap();
            assert!(decompress(codec, &left).is_err(), "{} after {len} bytes", codec.name());
        }
    }
}

#[test]
fn an_open_descriptor_is_written_to_and_never_replaced() {
    let shell = Shell::with(&[("a", b"a\n"), ("all", b"kept\n")]);
    shell.run("compress a a.gz", 0);
    shell.script("gzstore decompress a.gz /dev/stdout --force >>all", 0);
    shell.script("gzstore decompress a.gz /dev/fd/3 --force 3>>all", 0);
    shell.script("ln -s /proc/self/fd/1 link; gzstore decompress a.gz link >>all", 0);
    assert_eq!(fs::read(shell.path("all")).unwrap(), b"kept\na\na\na\n");
    shell.script("{ echo 1; gzstore decompress a.gz /dev/stdout; echo 2; } >all", 0);
    assert_eq!(fs::read(shell.path("all")).unwrap(), b"1\na\n2\n");
}

#[test]
fn a_file_of_no_bytes_is_cut_short_in_any_format_that_has_a_header() {
    for name in ["empty.bz2", "empty.gz", "empty.deflate", "empty.zst", "empty.lzo"] {
        let shell = Shell::with(&[(name, b"")]);
        shell.run(&format!("decompress {name} out"), 2);
        assert!(!shell.path("out").exists());
    }
}

#[test]
fn the_output_gets_no_special_bits_and_no_more_readers() {
    let shell = Shell::with(&[("a", b"a"), ("private", b"")]);
    shell.script("chmod 7755 a; gzstore compress a a.gz", 0);
    assert_eq!(shell.mode("a.gz"), "755");
    shell.script("chmod 6755 a.gz; gzstore decompress a.gz b", 0);
    assert_eq!(shell.mode("b"), "755");
    shell.script("chmod 600 private; gzstore decompress a.gz private --force", 0);
    assert_eq!(shell.mode("private"), "600");
    shell.script("gzstore compress - piped.gz <private", 0);
    assert_eq!(shell.mode("piped.gz"), "600");
    if shell.give_to_another_group("a").is_ok() {
        shell.script("chmod 640 a; gzstore compress a group.gz", 0);
        assert_eq!(shell.mode("group.gz"), "600");
    }
}
