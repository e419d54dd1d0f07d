//! A server that is a child process, from its start to its end.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::{CancellationToken, DropGuard};
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::error::Label;
use super::output::Output;
use super::receipt::{Fate, Receipt};
use crate::integrations::child::ProcessGroup;

/// The wait after closing the input, and again after SIGTERM.
const GRACE: Duration = Duration::from_secs(2);
/// For what is still in the pipe, which a process outside the group may hold open.
const LAST_OUTPUT_WAIT: Duration = Duration::from_millis(500);

/// A message for the server.
struct Line {
    bytes: Vec<u8>,
    receipt: Receipt,
    written: oneshot::Sender<io::Result<()>>,
}

/// Dropping it begins to stop the process.
pub(super) struct Process {
    stop: CancellationToken,
    stopped: CancellationToken,
}

impl Process {
    /// `tasks` has a task until the process is gone.
    pub(super) fn start(
        command: &mut Command,
        label: &Label,
        tasks: &TaskTracker,
    ) -> io::Result<(Self, Pipes)> {
        let mut group = ProcessGroup::spawn(command)?;
        group.log_stderr(label.server.clone(), label.secrets.clone());
        let pipes = group.child.stdin.take().zip(group.child.stdout.take());
        let (input, output) = pipes.ok_or_else(|| io::Error::other("it has no pipes"))?;
        let (to_server, lines) = mpsc::unbounded_channel();
        let (messages, from_server) = mpsc::channel(16);
        let process = Self {
            stop: CancellationToken::new(),
            stopped: CancellationToken::new(),
        };
        let supervisor = Supervisor {
            group,
            stop: process.stop.clone(),
            _stopped: process.stopped.clone().drop_guard(),
        };
        tasks.spawn(supervisor.run(input, lines, output, messages));
        let pipes = Pipes {
            to_server,
            from_server,
        };
        Ok((process, pipes))
    }

    /// Waits until the process is gone. It goes even if this future is dropped.
    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.stopped.cancelled().await;
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

/// If the runtime ends first, dropping this kills the group.
struct Supervisor {
    group: ProcessGroup,
    stop: CancellationToken,
    _stopped: DropGuard,
}

impl Supervisor {
    async fn run(
        mut self,
        input: ChildStdin,
        lines: mpsc::UnboundedReceiver<Line>,
        output: ChildStdout,
        messages: mpsc::Sender<ServerJsonRpcMessage>,
    ) {
        let has_spoken = Arc::new(AtomicBool::new(false));
        let output = Output::new(output, messages, has_spoken.clone());
        let reading = AbortOnDropHandle::new(tokio::spawn(output.read_to_end()));
        // Leaving this closes the input, even in the middle of a write that the server never reads.
        tokio::select! {
            () = write_lines(input, lines) => {}
            () = server_exit(&mut self.group.child, &has_spoken) => {}
            () = self.stop.cancelled() => {}
        }
        self.group.end_gently(GRACE).await;
        let _ = tokio::time::timeout(LAST_OUTPUT_WAIT, reading).await;
    }
}

async fn write_lines(mut input: ChildStdin, mut lines: mpsc::UnboundedReceiver<Line>) {
    while let Some(line) = lines.recv().await {
        if line.receipt.begin_sending() {
            let outcome = input.write_all(&line.bytes).await;
            // A server acts only on a whole line.
            if outcome.is_err() {
                line.receipt.set(Fate::SessionGone);
            }
            let _ = line.written.send(outcome);
        }
    }
}

/// The end of the output is not enough to go by, since a child of the server may hold the pipe.
async fn server_exit(child: &mut Child, has_spoken: &AtomicBool) {
    let succeeded = child.wait().await.is_ok_and(|status| status.success());
    if succeeded && !has_spoken.load(Ordering::Relaxed) {
        // It may be a launcher, which has left the real server at work.
        std::future::pending().await
    }
}

/// Messages are written whole and in the order sent. Dropping this stops the process.
pub(super) struct Pipes {
    to_server: mpsc::UnboundedSender<Line>,
    from_server: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Transport<RoleClient> for Pipes {
    type Error = io::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let (written, outcome) = oneshot::channel();
        let queued = serde_json::to_vec(&message).map(|mut bytes| {
            bytes.push(b'\n');
            let receipt = Receipt::of(&message);
            let _ = self.to_server.send(Line {
                bytes,
                receipt,
                written,
            });
        });
        async {
            queued?;
            let closed = |_| io::Error::other(super::CLOSED);
            outcome.await.map_err(closed)?
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.from_server.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.from_server.close();
        Ok(())
    }
}
