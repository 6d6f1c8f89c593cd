//! The `gzstore` command.

mod arguments;
mod bulk;
mod console;
mod convert;
mod keys;
mod maintenance;

use std::io;
use std::process::ExitCode;

use arguments::{Arguments, Command};
use clap::Parser;
use console::{CommandResult, Console, Exit};
use keys::ListStyle;

fn run(command: Command, console: Console) -> CommandResult {
    match command {
        Command::Put { store, key, file } => keys::put(&store, &key, file.as_deref()),
        Command::Get { store, key } => keys::get(&store, &key),
        Command::Delete { store, keys } => keys::delete(&store, &keys),
        Command::List { store, prefix, null } => {
            let style = match (console.json, null) {
                (true, _) => ListStyle::Json,
                (false, true) => ListStyle::Null,
                (false, false) => ListStyle::Escaped,
            };
            keys::list(&store, &prefix.unwrap_or_default(), style)
        }
        Command::Locate { store, key } => keys::locate(&store, &key, console),
        Command::Ingest(ingest) => bulk::ingest(ingest, console),
        Command::Export(export) => bulk::export(export, console),
        Command::Roll(roll) => bulk::roll(roll, console),
        Command::Import { store, dump } => bulk::import(&store, &dump, console),
        Command::Stats { store } => maintenance::stats(&store, console),
        Command::Backup { store, destination } => {
            maintenance::backup(&store, &destination, console)
        }
        Command::Prune { store, older_than } => maintenance::prune(&store, older_than, console),
        Command::Compact { store, encoding, sort } => {
            maintenance::compact(&store, &encoding, sort, console)
        }
        Command::Verify { store } => maintenance::verify(&store, console),
        Command::Repair { store, from } => maintenance::repair(&store, from.as_deref(), console),
        Command::Dictionary { store, segment } => {
            maintenance::dictionary(&store, segment.as_deref())
        }
        Command::Compress { files, level } => convert::compress(&files, level, console),
        Command::Decompress { files, level: _ } => convert::decompress(&files, console),
    }
}

/// Records are freed on other threads than made them, where the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let Arguments { command, json } = Arguments::parse();
    match run(command, Console { json }) {
        Ok(Exit::Success) => ExitCode::SUCCESS,
        Ok(Exit::Incomplete) => ExitCode::from(1),
        Err(error) => {
            let io = error.downcast_ref::<io::Error>();
            // The reader of standard output has quit early, as `head` does. That is no failure.
            if io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) {
                return ExitCode::SUCCESS;
            }
            console::warn(&error);
            let ours = error.downcast_ref().or_else(|| io?.get_ref()?.downcast_ref());
            ExitCode::from(if matches!(ours, Some(gzstore::Error::Corrupt { .. })) { 1 } else { 2 })
        }
    }
}
