//! The `gzstore` command, which the Python package compiles too.

mod arguments;
mod bulk;
mod console;
mod convert;
mod export;
mod keys;
mod maintenance;
mod options;
mod run;
mod search;
mod values;

use std::ffi::OsString;
use std::io::{self, Write};

use arguments::{Arguments, Command};
use clap::{CommandFactory, Parser};
use console::{CommandResult, Console, Exit};
use search::ListStyle;

fn run(command: Command, console: Console) -> CommandResult {
    match command {
        Command::Put { at, file, attributes } => {
            keys::put(&at, file.as_deref(), attributes.attributes())
        }
        Command::Get(at) => keys::get(&at),
        Command::Stat(at) => keys::stat(&at, console),
        Command::Touch { store, keys, attributes } => {
            keys::change_each(&store, &keys, |batch, key| {
                batch.touch_with(key, attributes.attributes())
            })
        }
        Command::Delete { store, prefix: Some(prefix), .. } => {
            keys::delete_prefix(&store, &prefix, console)
        }
        Command::Delete { store, keys, .. } => {
            keys::change_each(&store, &keys, |batch, key| batch.delete(key))
        }
        Command::Locate(at) => keys::locate(&at, console),
        Command::List { store, selection, long, null } => {
            let style = match (long, null) {
                (true, _) => ListStyle::Long,
                (false, true) => ListStyle::Null,
                (false, false) => ListStyle::Keys,
            };
            search::list(&store, &selection, style, console)
        }
        Command::Grep(grep) => search::grep(grep, console),
        Command::Export(export) => export::export(export, console),
        Command::Ingest(ingest) => bulk::ingest(ingest, console),
        Command::Roll(roll) => bulk::roll(roll, console),
        Command::Import { store, dump, newest } => {
            bulk::import(&store.path, &dump, newest, console)
        }
        Command::Merge { destination, sources } => bulk::merge(&destination, &sources, console),
        Command::Stats(store) => maintenance::stats(&store, console),
        Command::Backup { store, destination, update } => {
            maintenance::backup(&store, &destination, update, console)
        }
        Command::Prune(prune) => maintenance::prune(&prune, console),
        Command::Compact(compact) => maintenance::compact(&compact, console),
        Command::Verify(store) => maintenance::verify(&store.path, console),
        Command::Repair { store, from } => {
            maintenance::repair(&store.path, from.as_deref(), console)
        }
        Command::Dictionary { store, segment } => {
            maintenance::dictionary(&store.path, segment.as_deref())
        }
        Command::Completions { shell } => {
            // It panics where it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "gzstore", &mut script);
            Ok(io::stdout().write_all(&script).map(|()| Exit::Success)?)
        }
        Command::Compress { files, level } => convert::compress(&files, level, console),
        Command::Decompress(files) => convert::decompress(&files, console),
    }
}

/// Runs a command line, and returns its exit status. A line that is wrong ends the process.
pub fn execute(line: impl IntoIterator<Item = OsString>) -> u8 {
    let Arguments { command, json, verbose } = Arguments::parse_from(line);
    match run(command, Console { json, verbose, output_is_taken: false }) {
        Ok(Exit::Success) => 0,
        Ok(Exit::Incomplete) => 1,
        Err(error) => {
            let io = match error.downcast_ref() {
                Some(gzstore::Error::External(cause)) => cause.downcast_ref::<io::Error>(),
                _ => error.downcast_ref(),
            };
            // The reader of standard output has quit early, as `head` does. That is no failure.
            if io.is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) {
                return 0;
            }
            console::warn(&error);
            let ours = error.downcast_ref().or_else(|| io?.get_ref()?.downcast_ref());
            if matches!(ours, Some(gzstore::Error::Corrupt { .. })) { 1 } else { 2 }
        }
    }
}
