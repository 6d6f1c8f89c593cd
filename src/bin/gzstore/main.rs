//! The `gzstore` binary.

mod command;

/// Records are freed on other threads than made them, where the system's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    command::execute(std::env::args_os()).into()
}
