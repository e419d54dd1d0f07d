//! An HTTP service in which every request shares one frozen agent.
//!
//! ```sh
//! cargo run -p examples --features service --bin service
//! curl -N 127.0.0.1:3000/ask -d 'Where is order 7?'   # order 13 fails, and 99 takes a minute
//! curl -X PUT 127.0.0.1:3001/journal                  # and DELETE to stop it
//! ```
//!
//! `PORT`, `ADMIN_PORT` and `JOURNAL` change the ports and the file. docs/tracing.md has the
//! settings for spans.

mod admin;
mod desk;
mod telemetry;

use std::future::ready;
use std::net::Ipv4Addr;
use std::process::ExitCode;

use agent_core::prelude::*;
use axum::Router;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{self, KeepAlive, Sse};
use axum::routing::post;
use examples::{Arguments, exit_code};
use futures_util::{StreamExt, stream};
use tokio::net::TcpListener;
use tokio::sync::watch;

#[derive(Clone)]
struct Service {
    agent: Agent<String, String>,
    trace_content: bool,
    shutdown: CancellationToken,
    /// Each run holds a receiver, so that shutdown can wait for those whose client has gone too.
    runs: watch::Sender<()>,
}

fn main() -> ExitCode {
    exit_code(telemetry::exporting(serve))
}

#[tokio::main]
async fn serve() -> Result<(), BoxError> {
    let agent = desk::agent(Arguments::parse()?.model()?);
    let trace_content = std::env::var("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")
        .is_ok_and(|value| value.eq_ignore_ascii_case("true"));
    let (shutdown, runs) = (CancellationToken::new(), watch::Sender::new(()));
    let service = Service {
        agent: agent.clone(),
        trace_content,
        shutdown: shutdown.clone(),
        runs: runs.clone(),
    };
    let journal = std::env::var_os("JOURNAL").unwrap_or_else(|| "runs.jsonl".into());

    // Two listeners, so that a proxy in front of the public one cannot reach the admin route.
    let (public, private) = (
        listen("PORT", 3000).await?,
        listen("ADMIN_PORT", 3001).await?,
    );
    println!("serving on http://{}", public.local_addr()?);
    println!("admin on http://{}", private.local_addr()?);
    let serving = |listener, routes: Router| {
        axum::serve(listener, routes)
            .with_graceful_shutdown(shutdown.clone().cancelled_owned())
            .into_future()
    };
    tokio::try_join!(
        serving(
            public,
            Router::new().route("/ask", post(ask)).with_state(service)
        ),
        serving(private, admin::routes(agent.clone(), journal.into())),
        async { tokio::signal::ctrl_c().await.map(|()| shutdown.cancel()) },
    )?;
    runs.closed().await;
    agent.drain().await;
    Ok(())
}

async fn listen(variable: &str, default: u16) -> Result<TcpListener, String> {
    let port = std::env::var(variable).map_or(Ok(default), |port| port.parse());
    let port = port.map_err(|_| format!("{variable} must be a port number"))?;
    let bound = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    bound.map_err(|error| {
        format!("cannot listen on port {port} ({error}); set {variable} to another")
    })
}

/// Arguments, results and errors may hold what is not the client's, so it is told only of progress.
fn for_client(event: &Event) -> Option<(&'static str, agent_core::Value)> {
    let mut payload = match event.payload() {
        Payload::AgentStart { .. } | Payload::AgentEnd { .. } => json!({}),
        Payload::ToolExecutionStart { tool, .. } => json!({"tool": tool}),
        _ => return None,
    };
    payload["session_id"] = event.session_id().into();
    let name = event.kind().as_str();
    Some((name, json!({"event": name, "payload": payload})))
}

/// Streams the progress of this request's run, and then its `result`.
#[tracing::instrument(name = "POST /ask", skip_all, fields(otel.kind = "server"))]
async fn ask(State(service): State<Service>, question: String) -> impl IntoResponse {
    let stop = service.shutdown.child_token();
    let mut run = service.agent.run(question).cancel_on(stop.clone());
    if service.trace_content {
        run = run.trace_content();
    }
    let events = run.events().filter_map(|event| ready(for_client(&event)));

    // On a task of its own, the run goes on however slowly the client reads, and gets to its end if
    // the client leaves.
    let counted = service.runs.subscribe();
    let running = tokio::spawn(async move {
        let _counted = counted;
        run.await
    });
    // The server drops the stream when the client disconnects, and this guard with it.
    let cancel_on_drop = stop.drop_guard();
    let result = stream::once(async move {
        let _guard = cancel_on_drop;
        let result = match running.await {
            Ok(Ok(answer)) => json!({"answer": answer}),
            Ok(Err(error)) => json!({"error": {"id": error.id(), "stage": error.stage()}}),
            Err(_) => json!({"error": {}}),
        };
        ("result", result)
    });
    let frames = events
        .chain(result)
        .map(|(name, data)| sse::Event::default().event(name).data(data.to_string()));
    Sse::new(frames.map(Ok::<_, std::convert::Infallible>)).keep_alive(KeepAlive::default())
}
