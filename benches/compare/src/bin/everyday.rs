//! Runs the everyday workloads, interleaved, and prints medians as Markdown.

use gzstore::GzStore;
use gzstore_compare::arguments::Arguments;
use gzstore_compare::everyday::{Cost, ROWS, Store, queue, round};
use gzstore_compare::figures::median;
use gzstore_compare::measure::clear;
use gzstore_compare::target;

fn main() {
    let (arguments, folder) = (Arguments::read(), target().join("compared"));
    let chosen = |row: &str| arguments.has_row(row);
    let (mut names, mut columns) = (Vec::new(), Vec::new());
    for corpus in arguments.corpora("pages,records,shuffled,small") {
        let both = |_| [round::<GzStore>(&corpus, &folder, &chosen), round::<rocksdb::DB>(&corpus, &folder, &chosen)];
        let rounds = Vec::from_iter((0..arguments.rounds()).map(both));
        eprintln!("{}: {} values, {:.0} MB", corpus.name, corpus.records.len(), corpus.bytes() as f64 / 1e6);
        let cell = |row: &str| {
            let [ours, theirs]: [Cost; 2] = [0, 1].map(|store| [0, 1].map(|clock| median(rounds.iter().map(|both| both[store][row][clock]))));
            eprintln!("  {row:40} gzstore {ours:8.2?}  RocksDB {theirs:8.2?}  {:.2}", theirs[0] / ours[0]);
            format!("{:.2} ({:.2})", theirs[0] / ours[0], theirs[1] / ours[1])
        };
        columns.push(Vec::from_iter(ROWS.into_iter().filter(|row| chosen(row)).map(cell)));
        names.push(corpus.name);
    }
    println!("How many times as fast or as small gzstore is. In brackets, the same for processor time.\n");
    println!("| Workload | {} |\n|---|{}", names.join(" | "), "--:|".repeat(names.len()));
    for (at, row) in ROWS.into_iter().filter(|row| chosen(row)).enumerate() {
        println!("| {row} | {} |", Vec::from_iter(columns.iter().map(|cells| &*cells[at])).join(" | "));
    }
    if chosen("Queue") {
        println!("\n| Turns of a queue | µs each, no backlog | with a backlog as long |\n|--:|--:|--:|");
        for turns in [5_000, 50_000, 500_000] {
            let [empty, long] = [0, turns].map(|backlog| {
                clear(&folder);
                queue(&<GzStore as Store>::open(&folder), backlog, turns)[0]
            });
            println!("| {turns} | {empty:.1} | {long:.1} |");
        }
    }
}
