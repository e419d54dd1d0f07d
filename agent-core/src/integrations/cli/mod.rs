//! The `agentctl` command. It lives in the library so that none of what it needs has to be
//! exported.

mod hooks;
mod report;
mod runs;
mod scan;
mod store;

use std::io::{ErrorKind, Write};
use std::process::ExitCode;

use clap::Parser;
pub use store::StoreCommand;

use super::visible::visible;
use crate::{BoxError, HookFileError};

/// Tools for operating agents that are built with agent-core.
#[derive(Parser)]
#[command(name = "agentctl", version)]
enum Command {
    /// List events, and check or try out a hook file.
    #[command(subcommand)]
    Hooks(hooks::Command),
    /// List the runs in a journal.
    Runs(runs::Command),
    /// Write a journal's runs as one self-contained page.
    Report(report::Command),
    /// Look into a store of durable runs, and answer its approvals.
    Store(store::Command),
}

/// Runs `agentctl` with this process's arguments.
pub fn agentctl() -> ExitCode {
    let out = &mut std::io::stdout().lock();
    exit_code(match Command::parse() {
        Command::Hooks(command) => command.run(out),
        Command::Runs(command) => command.run(out),
        Command::Report(command) => command.run(out),
        Command::Store(command) => command.run(),
    })
}

/// Prints the error, if there is one.
pub fn exit_code(result: Result<(), BoxError>) -> ExitCode {
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as `head` does.
        Err(error)
            if error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|io| io.kind() == ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        // A syntax error shows its line below it.
        Err(error) if error.is::<HookFileError>() => {
            for text in format!("error: {error}").lines() {
                let _ = line(&mut std::io::stderr(), text);
            }
            ExitCode::FAILURE
        }
        Err(error) => {
            let _ = line(&mut std::io::stderr(), format_args!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}

/// One line, in which nobody's words can drive the terminal, or hide or reorder what it shows.
fn line(out: &mut impl Write, text: impl std::fmt::Display) -> Result<(), BoxError> {
    let text = text.to_string().replace(['\n', '\r', '\t'], " ");
    Ok(writeln!(out, "{}", visible(&text))?)
}
