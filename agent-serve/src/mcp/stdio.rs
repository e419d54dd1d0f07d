//! Serving over standard input and output.

use std::io::{self, BufRead};
use std::sync::Arc;

use agent_core::CancellationToken;
use futures_util::future::join_all;
use rmcp::ServiceExt;
use rmcp::service::{QuitReason, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio::runtime::Handle;

use super::Mcp;
use super::handler::Handler;
use crate::Visitor;

impl Mcp {
    /// Serves the program that has started this one, as `caller`. Nothing else in the process may write to
    /// standard output.
    ///
    /// It returns once the input has closed or the [shutdown](Self::until) is over, and the agents'
    /// listeners have finished. Plain runs that outlast the input are cancelled, and durable ones stay in
    /// their store. If the future is dropped, plain runs are cancelled and nothing is waited for.
    ///
    /// # Errors
    ///
    /// If the caller's id is empty, or the client does not begin as the protocol demands.
    pub async fn stdio(self, caller: Visitor) -> io::Result<()> {
        if caller.id().is_empty() {
            let why = "the caller's id is empty";
            return Err(io::Error::new(io::ErrorKind::InvalidInput, why));
        }
        let server = Arc::new(self);
        let handler = Handler {
            server: server.clone(),
            sole_caller: Some(caller),
        };
        let stop = CancellationToken::new();
        let mut serving = Box::pin(serve(handler, stop.clone()));
        let shut_down = async {
            server.shutdown.cancelled().await;
            server.in_flight.all_ended().await;
        };
        let served = tokio::select! {
            served = &mut serving => served,
            () = shut_down => {
                stop.cancel();
                serving.await
            }
        };
        // The process may end next, and a cancelled run has yet to tell its listeners what it cut off.
        server.in_flight.all_ended().await;
        join_all(server.tools.values().map(|tool| tool.drain())).await;
        served
    }
}

async fn serve(handler: Handler, stop: CancellationToken) -> io::Result<()> {
    let transport = AsyncRwTransport::new_server(stdin()?, tokio::io::stdout())
        .with_max_line_length(handler.server.limits.body_bytes);
    match handler.serve_with_ct(transport, stop).await {
        Ok(service) => match service.waiting().await {
            Ok(QuitReason::JoinError(error)) | Err(error) => Err(io::Error::other(error)),
            Ok(_) => Ok(()),
        },
        Err(ServerInitializeError::ConnectionClosed(_) | ServerInitializeError::Cancelled) => {
            Ok(())
        }
        Err(error) => Err(io::Error::other(error)),
    }
}

/// Standard input, read on a thread of its own. A runtime cannot end while `tokio::io::stdin` waits for a
/// line, so with that the process would outlive its shutdown.
fn stdin() -> io::Result<DuplexStream> {
    let (reader, mut writer) = tokio::io::duplex(64 << 10);
    let runtime = Handle::current();
    let copy = move || -> io::Result<()> {
        let mut input = io::stdin().lock();
        loop {
            let bytes = match input.fill_buf() {
                Ok([]) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                read => read?,
            };
            let written = runtime.block_on(writer.write(bytes))?;
            input.consume(written);
        }
    };
    std::thread::Builder::new().spawn(copy)?;
    Ok(reader)
}
