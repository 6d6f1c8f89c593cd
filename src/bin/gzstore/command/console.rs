//! Reports, warnings and progress bars.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use gzstore::Progress;
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use serde::Serializer;
use serde_json::Value;

const REDRAW_INTERVAL: Duration = Duration::from_millis(150);

pub enum Exit {
    Success,
    /// A key is missing, damage was found or some inputs were rejected.
    Incomplete,
}

impl Exit {
    pub fn success_if(whole: bool) -> Self {
        if whole { Self::Success } else { Self::Incomplete }
    }
}

pub type CommandResult<T = Exit> = Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Bytes as text that cannot move a terminal's cursor or pass for two lines.
pub fn printable(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    if bytes.iter().all(|byte| (b' '..=b'~').contains(byte)) {
        return String::from_utf8_lossy(bytes).into();
    }
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() {
                text.extend(character.escape_default())
            } else {
                text.push(character)
            }
        }
        let _ = write!(text, "{}", chunk.invalid().escape_ascii());
    }
    text
}

/// A key in a JSON report: a string, or `{"base64":"…"}`.
pub fn json_key(key: &[u8]) -> Value {
    str::from_utf8(key)
        .map_or_else(|_| serde_json::json!({ "base64": BASE64_STANDARD.encode(key) }), Value::from)
}

pub fn warn(message: impl Display) {
    // On a terminal, the line may hold a progress bar.
    let clear = if io::stderr().is_terminal() { "\r\x1b[K" } else { "" };
    let _ = writeln!(io::stderr(), "{clear}gzstore: {}", printable(message.to_string().as_bytes()));
}

#[derive(Clone, Copy)]
pub struct Console {
    pub json: bool,
    pub verbose: bool,
    /// Data goes to standard output, so reports go to standard error.
    pub output_is_taken: bool,
}

impl Console {
    /// Prints named figures, as one JSON object or one to a line.
    pub fn report(self, fields: &[(&str, Value)]) -> io::Result<()> {
        let mut text = Vec::new();
        if self.json {
            // A `Value` would sort the fields by name.
            serde_json::Serializer::new(&mut text).collect_map(fields.iter().cloned())?;
            writeln!(text)?;
        } else {
            let width = fields.iter().map(|(name, _)| name.len()).max().unwrap_or(0);
            for (name, value) in fields {
                let shown = match value.as_u64().filter(|_| name.ends_with("bytes")) {
                    Some(bytes @ 1024..) => format!("{bytes} ({})", HumanBytes(bytes)),
                    _ if name.ends_with("percent") => format!("{value}%"),
                    _ => plain(value),
                };
                writeln!(text, "{:width$}  {shown}", name.replace('_', " "))?;
            }
        }
        // A closed pipe must not hide the status that follows the report.
        let out: &mut dyn Write =
            if self.output_is_taken { &mut io::stderr() } else { &mut io::stdout() };
        match out.write_all(&text) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
            written => written,
        }
    }
}

fn plain(value: &Value) -> String {
    match value {
        Value::String(text) => printable(text.as_bytes()),
        Value::Null => "none".into(),
        Value::Array(items) if items.is_empty() => "none".into(),
        Value::Array(items) if items.len() == 1 && !items[0].is_object() => plain(&items[0]),
        Value::Array(items) => {
            items.iter().map(|item| format!("\n  {}", plain(item).replace('\n', "\n  "))).collect()
        }
        Value::Object(members) if members.values().all(Value::is_number) => {
            Vec::from_iter(members.iter().map(|(name, count)| format!("{count} {name}"))).join(", ")
        }
        Value::Object(members) => {
            Vec::from_iter(members.iter().map(|(name, value)| format!("{name}: {}", plain(value))))
                .join("\n")
        }
        other => other.to_string(),
    }
}

/// A bar for bytes, which draws only on a terminal and clears itself when dropped.
fn bar(total: Option<u64>) -> ProgressBar {
    let template = if total.is_some() {
        "{wide_bar} {bytes} of {total_bytes}, {eta} left"
    } else {
        "{spinner} {bytes}, {bytes_per_sec}"
    };
    let style =
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    total.map_or_else(ProgressBar::no_length, ProgressBar::new).with_style(style)
}

/// Runs `work`, and shows its progress on a bar.
pub fn with_bar<T>(work: impl FnOnce(&Progress) -> T) -> T {
    let progress = &Progress::new();
    let (running, finished) = mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // Where no thread can be had, the work goes on without a bar.
        let _ = std::thread::Builder::new().spawn_scoped(scope, move || {
            let mut shown = bar(None);
            while finished.recv_timeout(REDRAW_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if progress.total() > shown.length().unwrap_or(0) {
                    shown = bar(Some(progress.total()));
                }
                shown.set_position(progress.done());
            }
        });
        let _running = running;
        work(progress)
    })
}
