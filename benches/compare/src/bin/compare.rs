//! Runs every row on every corpus, interleaved, and prints medians as Markdown.

use gzstore_compare::arguments::Arguments;
use gzstore_compare::chart::{self, Panel};
use gzstore_compare::engines::ROWS;
use gzstore_compare::figures::median;
use gzstore_compare::measure::{self, COLUMNS, Figures, GET, LOAD, RATIO};
use gzstore_compare::{limit, target};

/// A row of ours, and the rows whose best it is held against.
const MATCHES: &[(&str, &str, &[&str])] = &[
    ("gzstore gzip", "RocksDB zstd", &["RocksDB zstd"]),
    ("gzstore gzip", "RocksDB zstd, 8 KiB blocks", &["RocksDB zstd, 8 KiB blocks"]),
    ("gzstore gzip", "RocksDB zlib", &["RocksDB zlib"]),
    ("gzstore gzip", "best of redb, LMDB, SQLite", &["redb+flate2", "LMDB+flate2", "SQLite+flate2"]),
    ("gzstore gzip", limit::NAME, &[limit::NAME]),
    ("gzstore zstd+dictionary", "RocksDB zstd", &["RocksDB zstd"]),
    ("gzstore LZ4+dictionary", "RocksDB zstd", &["RocksDB zstd"]),
    ("gzstore LZ4+dictionary", "RocksDB LZ4", &["RocksDB LZ4"]),
    ("gzstore zstd+dictionary", "RocksDB zstd+dictionary", &["RocksDB zstd+dictionary"]),
    ("gzstore zstd+dictionary", "best of all peers", &[]),
    ("gzstore LZ4", "fjall", &["fjall"]),
    ("gzstore LZ4", "RocksDB default", &["RocksDB default"]),
];

struct Results(Vec<(&'static str, Vec<Figures>)>);

impl Results {
    fn median(&self, row: &str, column: &str) -> Option<f64> {
        let (_, rounds) = self.0.iter().find(|(name, _)| *name == row)?;
        rounds[0].contains_key(column).then(|| median(rounds.iter().map(|figures| figures[column])))
    }

    fn print_rows(&self) {
        println!("| | {} |\n|---|{}", COLUMNS.join(" | "), "--:|".repeat(COLUMNS.len()));
        for (name, rounds) in &self.0 {
            let cell = |column| {
                let Some(value) = self.median(name, column) else { return String::new() };
                let text = format!("{value:.*}", if value >= 100.0 { 0 } else if value >= 10.0 { 1 } else { 2 });
                let spread = rounds.iter().map(|figures| (figures[column] / value - 1.0).abs()).fold(0.0, f64::max);
                if [LOAD, GET].contains(&column) { format!("{text} ±{:.0}%", 100.0 * spread) } else { text }
            };
            println!("| {name} | {} |", COLUMNS.map(cell).join(" | "));
        }
    }

    fn print_ratios(&self) {
        println!("\n| gzstore | against | load | get | size |\n|---|---|--:|--:|--:|");
        let peers = Vec::from_iter(ROWS.iter().map(|(name, _)| *name).filter(|name| !name.starts_with("gzstore")));
        for &(ours, label, theirs) in MATCHES {
            let theirs = if theirs.is_empty() { &peers } else { theirs };
            let ratio = |column, best: fn(f64, f64) -> f64| Some(self.median(ours, column)? / theirs.iter().filter_map(|row| self.median(row, column)).reduce(best)?);
            if let (Some(load), Some(get), Some(size)) = (ratio(LOAD, f64::max), ratio(GET, f64::min), ratio(RATIO, f64::max)) {
                println!("| {} | {label} | {load:.2}× | {:.2}× | {:+.1}% |", &ours["gzstore ".len()..], 1.0 / get, 100.0 / size - 100.0);
            }
        }
    }

    fn panels(&self, corpus: &str) -> [Panel; 2] {
        let points = |speed: &dyn Fn(&str) -> Option<f64>| {
            let stores = self.0.iter().filter(|(name, _)| *name != limit::NAME);
            stores.filter_map(|&(name, _)| Some((name, self.median(name, RATIO)?, speed(name)?))).collect()
        };
        [
            Panel { title: format!("{corpus}: load"), speed_label: "MB/s", points: points(&|row| self.median(row, LOAD)) },
            Panel { title: format!("{corpus}: random gets, one thread"), speed_label: "thousand gets/s", points: points(&|row| Some(1e3 / self.median(row, GET)?)) },
        ]
    }
}

fn main() {
    let arguments = Arguments::read();
    let (rounds, mut panels) = (arguments.rounds(), Vec::new());
    for corpus in arguments.corpora("pages,records") {
        let rows = ROWS.iter().map(|&(name, open)| (name, Some(open))).chain([(limit::NAME, None)]);
        let rows = Vec::from_iter(rows.filter(|(name, _)| arguments.has_row(name)));
        let mut results = Results(rows.iter().map(|&(name, _)| (name, Vec::new())).collect());
        for round in 1..=rounds {
            eprintln!("{}: round {round} of {rounds}", corpus.name);
            for ((_, open), (_, figures)) in rows.iter().zip(&mut results.0) {
                figures.push(open.map_or_else(|| limit::round(&corpus), |open| measure::round(open, &corpus, &target().join("compared"))));
            }
        }
        println!("\n### {}: {} values, {:.0} MB\n", corpus.name, corpus.records.len(), corpus.bytes() as f64 / 1e6);
        results.print_rows();
        results.print_ratios();
        panels.extend(results.panels(&corpus.name));
    }
    if let Some(path) = arguments.get("--chart") {
        std::fs::write(path, chart::draw(&panels)).unwrap();
    }
}
