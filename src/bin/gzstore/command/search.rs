//! Commands that print keys.

use std::io::{self, BufWriter, Stdout, Write};

use gzstore::pipeline::{self, Pipeline, Record, Sink, Source, Written, format_time, json_member};
use gzstore::{Entry, Stat};

use super::arguments::Grep;
use super::console::{CommandResult, Console, Exit, printable};
use super::options::{SelectionArgs, StoreArg};
use super::run::run;

/// A key as one line, from which its bytes can be told.
fn escaped(key: &[u8]) -> String {
    Vec::from_iter(key.split(|&byte| byte == b'\\').map(printable)).join("\\\\")
}

#[derive(Clone, Copy, PartialEq)]
pub enum ListStyle {
    Keys,
    Long,
    Null,
}

pub fn list(
    store: &StoreArg,
    chosen: &SelectionArgs,
    style: ListStyle,
    console: Console,
) -> CommandResult {
    let mut out = BufWriter::new(io::stdout().lock());
    for entry in chosen.selection().in_key_order(&store.read()?.snapshot()) {
        let entry: Entry = entry?;
        let (key, len) = (entry.key(), entry.value_len());
        match (style == ListStyle::Long).then(|| entry.stat()).transpose()? {
            Some(Stat { time, metadata, .. }) if console.json => {
                let (key, metadata) = (json_member("key", key), json_member("metadata", &metadata));
                let time = serde_json::json!(format_time(time));
                writeln!(out, "{{{key},\"bytes\":{len},\"time\":{time},{metadata}}}")
            }
            Some(Stat { time, .. }) => {
                writeln!(
                    out,
                    "{:24} {len:>10} {}",
                    format_time(time).unwrap_or("?".into()),
                    escaped(key)
                )
            }
            None if console.json => {
                writeln!(out, "{{{},\"bytes\":{len}}}", json_member("key", key))
            }
            None if style == ListStyle::Null => out.write_all(&[key, &[0]].concat()),
            None => writeln!(out, "{}", escaped(key)),
        }?;
    }
    out.flush()?;
    Ok(Exit::Success)
}

pub fn grep(grep: Grep, console: Console) -> CommandResult {
    let regex = pipeline::Grep::new(&format!(
        "{}{}",
        if grep.ignore_case { "(?i)" } else { "" },
        grep.regex
    ))?;
    let entries = grep.selection.selection().in_any_order(&grep.store.read()?.snapshot());
    let search = |record| if grep.lines { regex.lines(record) } else { regex.records(record) };
    let matches =
        Matches { out: BufWriter::new(io::stdout()), lines: grep.lines, json: console.json };
    let summary =
        run(Pipeline::new(Source::entries(entries)).transform(search), matches, |_| None, console)?;
    Ok(Exit::success_if(summary.stored > 0 && summary.rejected == 0))
}

struct Matches {
    out: BufWriter<Stdout>,
    lines: bool,
    json: bool,
}

impl Sink for Matches {
    fn write(&mut self, record: Record) -> gzstore::Result<Written> {
        let key = if self.json { json_member("key", &record.key) } else { escaped(&record.key) };
        match record.value.as_bytes().filter(|_| self.lines) {
            None if self.json => writeln!(self.out, "{{{key}}}")?,
            None => writeln!(self.out, "{key}")?,
            Some(lines) => {
                for line in lines.split_inclusive(|&byte| byte == b'\n') {
                    let line = line.strip_suffix(b"\r\n").unwrap_or(&line[..line.len() - 1]);
                    match self.json {
                        true => writeln!(self.out, "{{{key},{}}}", json_member("line", line))?,
                        false => writeln!(self.out, "{key}\t{}", printable(line))?,
                    }
                }
            }
        }
        Ok(Written::New)
    }

    fn finish(&mut self) -> gzstore::Result<()> {
        Ok(self.out.flush()?)
    }
}
