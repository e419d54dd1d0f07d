//! The permission gate in a process of its own. With no arguments this program starts itself with
//! `serve`, as a Rust extension. Any other words are the command of the extension to start.
//!
//!     cargo run -p examples --features extensions --bin gate-extension
//!     cargo run -p examples --features extensions --bin gate-extension -- python3 examples/gate.py

use std::process::{Command, ExitCode};

use agent_core::prelude::*;
use examples::{Arguments, exit_code, gate};

async fn serve() -> Result<(), BoxError> {
    let audit = listeners! {
        on_event(permission_denied) |event| eprintln!("denied: {:?}", event.payload())
    };
    Ok(
        ExtensionServer::new("gate", "1.0.0", gate::policy().attach(audit))
            .serve()
            .await?,
    )
}

async fn run() -> Result<(), BoxError> {
    let mut arguments = Arguments::parse()?;
    let (program, words) = match &std::mem::take(&mut arguments.words)[..] {
        [word] if word == "serve" => return serve().await,
        [program, words @ ..] => (program.into(), words.to_vec()),
        [] => (std::env::current_exe()?, vec!["serve".to_owned()]),
    };
    let mut command = Command::new(program);
    command.args(words);
    // `bash` is not the extension's own tool, so patching its calls needs leave.
    let extension = Extension::builder(command)
        .may_patch(|tool| tool == "bash")
        .spawn()
        .await?;
    let result = gate::operate(&extension, arguments).await;
    extension.shutdown().await;
    result
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(run().await)
}
