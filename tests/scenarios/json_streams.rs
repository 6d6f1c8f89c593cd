//! JSON in every layout, through `Source::json_lines_from`.

use std::io::{self, Cursor, Read};

use gzstore::pipeline::{Pipeline, Record, Source};
use serde_json::json;

use crate::pipeline::Each;

/// Each record as its key and value, and each rejection.
fn read_from(input: impl Read + Send + 'static, field: &str) -> (Vec<String>, Vec<String>) {
    let (mut records, mut rejections) = (Vec::new(), Vec::new());
    let sink = Each(|record: Record| {
        let pair = [&record.key[..], b" ", record.value.as_bytes().unwrap()].concat();
        records.push(String::from_utf8(pair).unwrap());
        Ok(())
    });
    Pipeline::new(Source::json_lines_from(input, "in", field))
        .on_rejection(|rejection| rejections.push(rejection.to_string()))
        .run(sink)
        .unwrap();
    (records, rejections)
}

fn read_lines(text: impl Into<Vec<u8>>) -> (Vec<String>, Vec<String>) {
    read_from(Cursor::new(text.into()), "id")
}

fn keys(records: &[String]) -> String {
    Vec::from_iter(records.iter().map(|record| record.split(' ').next().unwrap())).join(" ")
}

/// Yields a few bytes at a time, as a pipe may.
struct Trickle(Cursor<Vec<u8>>, fastrand::Rng);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.by_ref().take(self.1.u64(1..40)).read(buffer)
    }
}

#[test]
fn json_lines_read_the_same_however_they_were_saved() {
    let (first, second) = (r#"{"x": {"id": 0}, "id": "a\u00e9"}"#, r#"{"i\u0064":1.50e3}"#);
    let variants = [
        "1\n2\n",
        "1\n2",
        "\u{feff}1\r\n2\r\n",
        "\n \r\n1\n\n\t\n  2  \n\n",
        "\u{feff}1\n\u{feff}2\n",
        "\u{feff}\n1\n2\n",
    ];
    for variant in variants {
        let text = String::from_iter(variant.chars().map(|character| match character {
            '1' => first.into(),
            '2' => second.into(),
            other => other.to_string(),
        }));
        assert_eq!(
            read_lines(text),
            (vec![format!("aé {first}"), format!("1.50e3 {second}")], vec![]),
            "{variant:?}"
        );
    }
}

#[test]
fn every_layout_gives_the_same_records_wherever_reads_end() {
    let mut random = fastrand::Rng::with_seed(0);
    for round in 0..400 {
        let mut string = || -> String {
            let letters = ['"', '\\', ' ', '\n', '{', '}', '[', ']', ',', 'é', '😀', 'a'];
            (0..random.usize(..12)).filter_map(|_| random.choice(letters)).collect()
        };
        let rows = [0, 1, 2, 3].map(|id| {
            json!({"a": string(), "id": id, "parts": [{"id": 9}, { string(): [[], {}] }, string()]})
        });
        let compact = rows.each_ref().map(|row| row.to_string());
        let pretty = rows.each_ref().map(|row| format!("{row:#}"));
        let unindented = |text: &str| Vec::from_iter(text.lines().map(str::trim)).join("\n");
        let text = match round % 12 {
            0 => compact.join("\n"),
            1 => compact.concat(),
            2 => compact.join("\r"),
            3 => compact.map(|row| format!("\x1e{row}\n")).concat(),
            4 => pretty.join("\n"),
            5 => pretty.concat().replace('\n', "\r\n"),
            6 => unindented(&pretty.join("\n")),
            7 => json!(rows).to_string(),
            8 => format!("{:#}", json!(rows)),
            9 => unindented(&format!("{:#}", json!(rows))),
            10 => format!("[\n{}\n]\n", compact.join(",\n")),
            _ => format!("{}[]\n[\n{}\n]", json!(rows[..2]), compact[2..].join("\n,")),
        };
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        let bytes = match random.u8(..5) {
            0 => units().flat_map(u16::to_le_bytes).collect(),
            1 => units().flat_map(u16::to_be_bytes).collect(),
            _ => text.clone().into_bytes(),
        };
        let found = match random.bool() {
            true => read_from(Trickle(Cursor::new(bytes), random.fork()), "id"),
            false => read_lines(bytes),
        };
        let expected = Vec::from_iter(rows.iter().map(|row| format!("{} {row}", row["id"])));
        assert_eq!(found, (expected, vec![]), "{text}");
    }
}

#[test]
fn a_bad_line_is_named_with_its_cause_and_the_rest_go_on() {
    let (records, rejections) = read_lines(
        &b"{\"id\":\n{\"ID\":1}\n\n{\"id\":null}\n{\"id\":1,\"id\":2}\n[1]\n\
           {\"id\":\"\xe9\"}\n{\"id\":1} x\n{\"id\":1,\"x\":NaN}\r\n[INFO] done\n{\"id\":9}\n"[..],
    );
    let expected = [
        "in:1: not JSON: EOF while parsing a value at column 6",
        "in:2: no field \"id\", but there is \"ID\"",
        "in:4: the field \"id\" is neither a string nor a number",
        "in:5: the field \"id\" appears twice",
        "in:6: byte 46: not a JSON object",
        "in:7: not UTF-8",
        "in:8: not JSON: trailing characters at column 10",
        "in:9: not JSON: it has no NaN",
        "in:10: not a JSON object",
    ];
    assert!(rejections.len() == expected.len(), "{rejections:#?}");
    assert!(
        rejections.iter().zip(expected).all(|(found, start)| found.starts_with(start)),
        "{rejections:#?}"
    );
    assert_eq!(records, ["9 {\"id\":9}"]);
}

#[test]
fn a_bad_record_costs_itself_alone_and_nothing_in_it_passes_for_a_record() {
    let rows =
        [1, 2, 3].map(|id| json!({"id": id, "parts": [{"id": 9}], "text": format!("T{id}")}));
    let [compact, pretty] =
        [rows.each_ref().map(|it| format!("{it}")), rows.each_ref().map(|it| format!("{it:#}"))];
    let layouts = [
        compact.join("\n"),
        pretty.join("\n"),
        format!("[\n{}\n]", compact.join(",\n")),
        format!("{:#}", json!(rows)),
        compact.concat(),
        json!(rows).to_string(),
    ];
    for (number, layout) in layouts.iter().enumerate() {
        // Where one line holds all, nothing shows where a string or a bracket should have closed.
        let faults = ["NaN", "'x'", "1,", "\"a \"b\" c\"", "\"\\x\"", "\"open", "[1", "{\"a\":1"];
        for fault in &faults[..if number < 4 { 8 } else { 5 }] {
            let text = layout.replace("\"T2\"", fault);
            let (records, rejections) = read_lines(text.clone());
            assert_eq!((&*keys(&records), rejections.len()), ("1 3", 1), "{text}\n{rejections:?}");
        }
    }
}

#[test]
fn an_array_that_is_cut_short_gives_its_whole_elements_and_says_so() {
    for text in [
        "[\n{\"id\":1},\n{\"id\":2},\n",
        "[{\"id\":1},{\"id\":2},{\"id\":3",
        "[{\"id\":1}[{\"id\":2}]",
        "[\n{\"id\":1},\n[\n{\"id\":2}\n]",
    ] {
        let (records, rejections) = read_lines(text);
        assert_eq!(keys(&records), "1 2");
        assert!(rejections.last().unwrap().contains("cut short"), "{rejections:?}");
    }
}

#[test]
fn a_key_is_found_by_name_or_by_pointer() {
    let row = r#"{"_id":{"$oid":"5f1d"},"a/b":{"~":[0,{"c":7}]},"n":1001.0,"f":1.50,"x.y":"z"}"#;
    let found = |field| read_from(row.as_bytes(), field);
    let cases =
        [("/_id/$oid", "5f1d"), ("/a~1b/~0/1/c", "7"), ("n", "1001"), ("/f", "1.50"), ("x.y", "z")];
    for (field, key) in cases {
        assert_eq!(found(field), (vec![format!("{key} {row}")], vec![]));
    }
    assert!(found("_id").1[0].contains("a pointer such as"));
    assert!(found("_id.$oid").1[0].contains("write /_id/$oid"));
    assert!(found("/a~1b/~0/2").1[0].contains("no field \"2\""));
}

#[test]
fn a_record_past_the_limit_is_rejected_and_the_rest_go_on() {
    for (start, end) in
        [("{\"id\":1,\"a\":\"", "\"}\n{\"id\":2}"), ("[{\"id\":1,\"a\":\"", "\"},{\"id\":2}]")]
    {
        let long = start.as_bytes().chain(io::repeat(b'x').take(65 << 20)).chain(end.as_bytes());
        let (records, rejections) = read_from(long, "id");
        assert_eq!(keys(&records), "2");
        assert!(matches!(&rejections[..], [only] if only.contains("limit")), "{rejections:?}");
    }
}

#[test]
fn a_brace_in_a_string_is_only_text() {
    let (records, rejections) = read_lines(r#"{"id":"{"}"#);
    assert_eq!((records, rejections), (vec![r#"{ {"id":"{"}"#.into()], vec![]));
}

#[test]
fn cut_lines_cost_only_themselves() {
    let long = format!("{{\"id\":0,\"text\":\"{}\"}}\n", "x".repeat(1_100_000));
    for cut in ["{\"id\":1,\"a\":\n", "{\"id\":1,\"a\":[\n", "{\"id\":1,\n", "{\"id\":1\n"] {
        for (cuts, rows) in [(2, 1000), (2, 0), (100, 1000)] {
            let text = cut.repeat(cuts) + &long + &"{\"id\":2}\n".repeat(rows);
            let (records, rejections) = read_lines(text);
            assert_eq!(records.len(), 1 + rows, "{cuts} of {cut}");
            assert_eq!(rejections.len(), cuts, "{cuts} of {cut}");
        }
    }
}

#[test]
fn a_carriage_return_between_tokens_becomes_a_space() {
    let (records, _) = read_lines("{\"id\":1,\r\"text\":\"\\r\"}\r\n");
    assert_eq!(records, [r#"1 {"id":1, "text":"\r"}"#]);
}

#[test]
fn lines_around_a_document_are_read() {
    let cases = [
        ("{\"id\":1,\"parts\":[\n{\"id\":2}\n]}\n{\"id\":3}", "1 3", 0),
        ("# a title\n{\n\"parts\":[\n{\"id\":2}\n]}\n{\"id\":3}", "3", 2),
        ("{\"id\":1,\"text\":\"cut\nnonsense\n  {\"id\":3}", "3", 2),
        ("{\"id\":1,\"cut\":\n{\"id\":3}", "3", 1),
        ("{\"id\":1,\"cut\":{}\n{\"id\":3}", "3", 1),
        ("{\"id\":1,\"a\":{}\n,\"b\":\n{\"id\":2}\n}\n{\"id\":3}", "1 3", 0),
        ("[ {\n  \"id\" : \"a\nb\"\n}, {\n  \"id\" : 3\n} ]", "3", 1),
    ];
    for (text, stored, rejected) in cases {
        let (records, rejections) = read_lines(text);
        assert_eq!(
            (&*keys(&records), rejections.len()),
            (stored, rejected),
            "{text} {rejections:?}"
        );
    }
}
