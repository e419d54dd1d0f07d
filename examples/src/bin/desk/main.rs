//! A support desk with a chat window and a console. The customer confirms a change of address, and a manager
//! approves a large refund. Kill it in the middle of a reply and start it again, and the window goes on.
//!
//!     cargo run -p examples --features desk --bin desk
//!
//! Its store is `desk.db`, or the file or the Postgres URL that you give after `--`. Postgres needs the
//! feature `postgres`. It listens on loopback, at the port in `PORT` or else 3000.

mod agent;
mod page;
mod scripted;

use std::process::ExitCode;

use agent_core::Store;
use agent_core::prelude::*;
use agent_serve::{Chat, Console, Operator};
use axum::http::request::Parts;
use examples::{Arguments, exit_code};
use tokio::net::TcpListener;

async fn open(address: &str) -> Result<Store, BoxError> {
    match address.contains("://") {
        #[cfg(feature = "postgres")]
        true => Ok(Store::postgres(address).await?),
        #[cfg(not(feature = "postgres"))]
        true => Err("a URL needs `--features desk,postgres`".into()),
        false => Ok(Store::sqlite(address)?),
    }
}

async fn run() -> Result<(), BoxError> {
    let arguments = Arguments::parse()?;
    let address = arguments.words.first().map_or("desk.db", String::as_str);
    let store = open(address).await?.lease(Duration::from_secs(3));
    let desk = match arguments.model()? {
        Some(model) => agent::desk(model, agent::print_payment, &store),
        None => agent::desk(scripted::Scripted, agent::print_payment, &store),
    };

    let shutdown = CancellationToken::new();
    let chat = Chat::new(&desk, async |request: Parts| {
        page::visitor(&request.headers)
    })
    .show(["find_order", "refund"])
    .may_approve(["change_address"])
    .until(shutdown.clone());
    // A path that nobody can guess stands in for the staff's login.
    let staff = format!(
        "/staff-{:016x}",
        getrandom::u64().map_err(|error| error.to_string())?
    );
    let console = Console::new(&store, async |_| {
        Some(Operator::new("manager").may_approve().may_mend())
    });
    let app = page::router()
        .nest("/api/chat", chat.router())
        .nest(&staff, console.router());

    let port = std::env::var("PORT").unwrap_or_else(|_| "3000".to_owned());
    let listener = TcpListener::bind(format!("127.0.0.1:{port}")).await;
    let listener =
        listener.map_err(|error| format!("port {port}: {error}; set PORT to another"))?;
    println!("The customer's chat: http://{}/", listener.local_addr()?);
    println!(
        "The manager's console: http://{}{staff}",
        listener.local_addr()?
    );

    let working = tokio::spawn(desk.work().until(shutdown.clone()));
    let interrupted = async move {
        let _ = tokio::signal::ctrl_c().await;
        shutdown.cancel();
    };
    axum::serve(listener, app)
        .with_graceful_shutdown(interrupted)
        .await?;
    Ok(working.await??)
}

#[tokio::main]
async fn main() -> ExitCode {
    exit_code(run().await)
}
