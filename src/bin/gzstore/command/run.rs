//! Runs a pipeline with a bar, and tells of what it rejected.

use std::collections::BTreeMap;

use gzstore::pipeline::{Pipeline, Rejection, Sink, Summary};

use super::console::{CommandResult, Console, Exit, warn, with_bar};

/// A cause is named this often, and then counted.
const TIMES_NAMED: u64 = 5;
/// Past this many causes, the rest count as one.
const MAX_CAUSES: usize = 100;

/// By cause, how often it came and the reason that it was first given as.
#[derive(Default)]
struct Tally(BTreeMap<String, (u64, String)>);

impl Tally {
    /// Returns whether the rejection is still to be named.
    fn count(&mut self, rejection: &Rejection) -> bool {
        // Positions, lengths and what follows a semicolon differ from one input to the next.
        let start = rejection.reason.split(';').next().unwrap_or_default();
        let (mut cause, mut reason) = (start.replace(char::is_numeric, ""), start);
        if self.0.len() >= MAX_CAUSES && !self.0.contains_key(&cause) {
            (cause, reason) = (String::new(), "various causes");
        }
        let (count, _) = self.0.entry(cause).or_insert_with(|| (0, reason.into()));
        *count += 1;
        *count <= TIMES_NAMED
    }

    fn name(&mut self, rejection: Rejection, console: Console) {
        if console.verbose || self.count(&rejection) {
            warn(rejection);
        }
    }
}

/// What to do about a rejection with this reason, unless that says so itself.
pub type Advice = fn(&str) -> Option<&'static str>;

pub fn run(
    pipeline: Pipeline<'_>,
    sink: impl Sink,
    advise: Advice,
    console: Console,
) -> gzstore::Result<Summary> {
    let (mut rejections, mut cautions) = (Tally::default(), Tally::default());
    let (mut next_step, mut way_round) = (None, None);
    let pipeline = pipeline.on_rejection(|rejection| {
        next_step = next_step.or_else(|| advise(&rejection.reason));
        rejections.name(rejection, console);
    });
    let pipeline = pipeline.on_caution(|caution| {
        way_round =
            Some("that is valid JSON, and was written; Spark and DuckDB read any value as text");
        cautions.name(caution, console);
    });
    let outcome = with_bar(|progress| pipeline.progress(progress).run(sink));
    let causes = rejections.0.values().chain(cautions.0.values());
    for (count, reason) in causes.filter(|(count, _)| *count > TIMES_NAMED) {
        warn(format_args!(
            "{} more like this, which --verbose names: {reason}",
            count - TIMES_NAMED
        ));
    }
    next_step.into_iter().chain(way_round).for_each(warn);
    outcome
}

pub fn conclude(summary: &Summary, counts: &[(&str, u64)], console: Console) -> CommandResult {
    if *summary == Summary::default() {
        warn("nothing matched, or there were no records");
    }
    let shared = [("rejected", summary.rejected), ("bytes", summary.bytes)];
    let refreshed = (summary.refreshed > 0).then_some(("refreshed", summary.refreshed));
    let all = counts.iter().copied().chain(refreshed).chain(shared);
    let mut fields = Vec::from_iter(all.map(|(name, count)| (name, count.into())));
    if !summary.left_out.is_empty() {
        fields.push(("left_out", serde_json::json!(summary.left_out)));
    }
    console.report(&fields)?;
    Ok(Exit::success_if(summary.rejected == 0))
}
