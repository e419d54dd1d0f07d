//! Serves the console of one store on loopback, behind a random token.

use std::net::Ipv4Addr;
use std::process::ExitCode;

use agent_core::{BoxError, Store};
use agent_serve::{Console, Operator};
use axum::Router;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use clap::Parser;
use ring::rand::{SystemRandom, generate};
use tokio::net::TcpListener;

/// A web page for the approvals, unknown outcomes, failures and runs in a store of agent-core.
#[derive(Parser)]
#[command(name = "agent-console", version)]
struct Command {
    /// The store's SQLite file, or its Postgres URL. The password may also be in PGPASSWORD.
    store: String,
    /// Your name, which the store keeps with all that you do. Without it you can only read.
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
    /// The port on loopback. Any free one is taken by default.
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
}

async fn serve(command: Command) -> Result<(), BoxError> {
    let store = Store::open_existing(&command.store).await?;
    let operator = match command.by.filter(|name| !name.trim().is_empty()) {
        Some(name) => Operator::new(name).may_approve().may_mend(),
        None => {
            eprintln!("You can only read. To approve and to mend, give your name with --by.");
            Operator::new("guest")
        }
    };
    // The token is in the path, since a browser would send a cookie to every other port of this machine.
    let token = generate::<[u8; 24]>(&SystemRandom::new())
        .map_err(|_| "the system gives no random bytes")?;
    let path = format!("/{}", BASE64_URL_SAFE_NO_PAD.encode(token.expose()));
    let console = Console::new(&store, move |_| std::future::ready(Some(operator.clone())));
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, command.port)).await;
    let listener = listener.map_err(|error| format!("port {}: {error}", command.port))?;
    println!("http://{}{path}", listener.local_addr()?);
    Ok(axum::serve(listener, Router::new().nest(&path, console.router())).await?)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match serve(Command::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
