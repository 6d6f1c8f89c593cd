use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use gzstore::pipeline::{Conversion, Files, Pipeline, Record, RollingFiles, Sink, Source, Written};
use gzstore::{Error, GzStore, GzipCodec, Progress, Result};

use crate::support::*;

pub struct Each<F>(pub F);

impl<F: FnMut(Record) -> Result<()>> Sink for Each<F> {
    fn write(&mut self, record: Record) -> Result<Written> {
        self.0(record).map(|()| Written::New)
    }
}

fn numbers(len: usize) -> impl Iterator<Item = Result<Record>> + Send {
    (0u32..).map(move |number| Ok(Record::new(number.to_be_bytes(), vec![0; len])))
}

fn number(record: &Record) -> u32 {
    u32::from_be_bytes(record.key[..].try_into().unwrap())
}

#[test]
fn output_order_is_input_order_whatever_the_threads() {
    for threads in [1, 2, 7] {
        let (mut seen, mut rejected) = (Vec::new(), Vec::new());
        let pipeline = Pipeline::new(Source::records(numbers(3000).take(8000)))
            .threads(threads)
            .transform(|record| match number(&record) % 4 {
                3 => Err(Error::Rejected(number(&record).to_string())),
                copies => Ok(vec![record; copies as usize]),
            });
        let summary = pipeline
            .on_rejection(|rejection| rejected.push(rejection.reason))
            .run(Each(|record| {
                seen.push(number(&record));
                Ok(())
            }))
            .unwrap();
        assert_eq!(
            seen,
            Vec::from_iter(
                (0..8000).flat_map(|number| vec![number; [0, 1, 2, 0][number as usize % 4]])
            )
        );
        assert_eq!(rejected, Vec::from_iter((3..8000).step_by(4).map(|number| number.to_string())));
        assert_eq!((summary.stored, summary.skipped, summary.rejected), (6000, 2000, 2000));
    }
}

#[test]
fn an_error_or_panic_in_any_stage_ends_an_endless_run() {
    let fail = |panics: bool, record: &Record| match number(record) {
        5000 if panics => panic!("at 5000"),
        5000 => Err(Error::External("at 5000".into())),
        _ => Ok(()),
    };
    for (stage, panics) in (0..3).flat_map(|stage| [(stage, false), (stage, true)]) {
        let at = move |this: i32, record: Record| {
            if this == stage { fail(panics, &record).map(|()| record) } else { Ok(record) }
        };
        let (source, mut written) =
            (Source::records(numbers(100).map(move |record| at(0, record?))), 0);
        let outcome = Pipeline::new(source)
            .transform(|record| Ok(vec![at(1, record)?]))
            .run(Each(|record| at(2, record).map(|_| written += 1)));
        assert!(outcome.unwrap_err().to_string().contains("at 5000"));
        assert!(written == 5000);
    }
}

#[test]
fn a_source_that_waits_for_ever_does_not_hold_back_an_error() {
    let (_never_sent, receiver) = std::sync::mpsc::channel();
    let outcome = Pipeline::new(Source::records(numbers(1).take(1).chain(receiver)))
        .run(Each(|_| Err(Error::Cancelled)));
    assert!(matches!(outcome, Err(Error::Cancelled)));
}

#[test]
fn the_source_runs_no_further_ahead_than_the_queues_allow() {
    let produced = Arc::new(AtomicUsize::new(0));
    let (counter, mut lead) = (produced.clone(), 0);
    let source = Source::records(
        numbers(1 << 20).take(300).inspect(move |_| _ = counter.fetch_add(1, SeqCst)),
    );
    let sink = Each(|record: Record| {
        std::thread::sleep(std::time::Duration::from_millis(1));
        lead = lead.max(produced.load(SeqCst) - number(&record) as usize);
        Ok(())
    });
    Pipeline::new(source).threads(2).transform(|record| Ok(vec![record])).run(sink).unwrap();
    assert!(lead <= 3 * 16 + 8, "{lead} MiB were in flight");
}

#[test]
fn a_huge_file_is_minified_and_stored_as_a_stream() {
    let (source, root, out) = (folder(), folder(), folder());
    let item = "{ \"a b\" : [ 1.10, \"é\\\" \\\\\" ] }";
    let document = format!("\u{feff}[\r\n{}\r\n]\r\n", vec![item; 200_000].join(" ,\n"));
    fs::write(source.path().join("huge.json"), &document).unwrap();
    fs::write(source.path().join("huge and cut.json"), &document[..document.len() - 4]).unwrap();
    fs::write(
        source.path().join("huge in Latin-1.json"),
        [b"[\"\xe9\",", &document.as_bytes()[4..]].concat(),
    )
    .unwrap();
    let store = GzStore::open(&root).unwrap();
    let pipeline =
        Pipeline::new(Source::files(Files::new(source.path())).unwrap()).transform(|record| {
            assert!(record.value.as_bytes().is_none());
            Ok(vec![record.minify_json()?])
        });
    assert_eq!(pipeline.run(&store).unwrap().rejected, 2);
    Pipeline::new(Source::entries(store.iter()))
        .run(RollingFiles::create(out.path(), 5, None).unwrap())
        .unwrap();
    let expected = format!("[{}]\n", vec!["{\"a b\":[1.10,\"é\\\" \\\\\"]}"; 200_000].join(","));
    assert!(fs::read_to_string(out.path().join("00001.jsonl")).unwrap() == expected);
}

#[test]
fn files_roll_at_the_set_number_and_a_failure_leaves_none() {
    for (count, fails, lines) in
        [(6, false, &[3, 3][..]), (7, false, &[3, 3, 1]), (7, true, &[]), (0, false, &[])]
    {
        let out = folder();
        let records = (0..count)
            .map(|number| Ok(Record::new("", format!("[ {number} ]"))))
            .chain(fails.then_some(Err(Error::Cancelled)));
        let sink =
            RollingFiles::create(out.path(), 3, Some(Arc::new(GzipCodec::default()))).unwrap();
        assert_eq!(Pipeline::new(Source::records(records)).run(sink).is_err(), fails);
        assert_eq!(fs::remove_file(out.path().join(RollingFiles::INCOMPLETE)).is_ok(), fails);
        assert_eq!(
            paths(&out),
            Vec::from_iter(
                (1..=lines.len()).map(|number| out.path().join(format!("0000{number}.jsonl.gz")))
            )
        );
        let texts =
            files(&out).into_values().map(|file| decompress(&GzipCodec::default(), &file).unwrap());
        assert_eq!(Vec::from_iter(texts.map(|text| text.len() / "[0]\n".len())), lines);
    }
}

#[test]
fn a_resumed_run_transforms_only_the_keys_that_are_new_or_repeat() {
    let root = folder();
    let store = GzStore::open(&root).unwrap();
    store.put("a", "1!").unwrap();
    store.put("b", "1!").unwrap();
    let records = [("a", "1"), ("b", "1"), ("c", "1"), ("a", "2")];
    let calls = AtomicUsize::new(0);
    Pipeline::new(Source::records(records.map(|(key, value)| Ok(Record::new(key, value)))))
        .skip_existing(store.snapshot())
        .transform(|record| {
            calls.fetch_add(1, SeqCst);
            Ok(vec![Record::new(record.key, [record.value.as_bytes().unwrap(), b"!"].concat())])
        })
        .run(&store)
        .unwrap();
    assert_eq!(Vec::from_iter(contents(&store).into_values()), [b"2!", b"1!", b"1!"]);
    assert_eq!(calls.into_inner(), 2);
}

#[test]
fn rolled_rows_can_carry_their_keys() {
    let out = tempfile::tempdir().unwrap();
    let records = [Record::new("a", "[ 1 ]"), Record::new(*b"\xff", "2")];
    let sink = RollingFiles::create(out.path(), 10, None)
        .unwrap()
        .format(gzstore::pipeline::OutputFormat::JsonWithKey);
    Pipeline::new(Source::records(records.map(Ok))).run(sink).unwrap();
    assert_eq!(
        fs::read_to_string(out.path().join("00001.jsonl")).unwrap(),
        "{\"key\":\"a\",\"value\":[1]}\n{\"key_base64\":\"/w==\",\"value\":2}\n"
    );
}

#[test]
fn a_conversion_that_is_cancelled_or_refused_leaves_the_output_alone() {
    let folder = tempfile::tempdir().unwrap();
    let [input, output] = ["a", "a.gz"].map(|name| folder.path().join(name));
    fs::write(&input, "new").unwrap();
    fs::write(&output, "old").unwrap();
    let conversion = || Conversion::new(&input, &output);
    let (codec, progress) = (GzipCodec::default(), Progress::new());

    let refused = conversion().compress(&codec).unwrap_err();
    assert_eq!(refused.kind(), std::io::ErrorKind::AlreadyExists);
    progress.cancel();
    let cancelled = conversion().replace_existing().progress(&progress).compress(&codec);
    assert_eq!(cancelled.unwrap_err().to_string(), "cancelled");
    assert_eq!(fs::read(&output).unwrap(), b"old");
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn a_long_value_that_is_minified_has_its_new_length() {
    let (root, text) = (folder(), format!("[{}1]", "1 ,   ".repeat(1 << 20)));
    fs::write(root.path().join("long"), &text).unwrap();
    let mut dump = Vec::new();
    let sink = gzstore::pipeline::Writer::new(&mut dump, gzstore::pipeline::OutputFormat::Dump);
    Pipeline::new(Source::files(Files::new(root.path())).unwrap()).minify_json().run(sink).unwrap();
    let length = format!("\"length\":{},", text.replace(' ', "").len());
    assert!(str::from_utf8(&dump[..100]).unwrap().contains(&length));
}
