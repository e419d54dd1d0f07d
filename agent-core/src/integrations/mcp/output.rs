//! Reading a server's standard output, where its log may stand between its messages.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::model::{RequestId, ServerJsonRpcMessage};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::ChildStdout;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::MAX_MESSAGE_BYTES;
use super::envelope::Envelope;
use super::unreadable::{GARBLED, read_message, stand_in};

/// A line may never end, so the search for its id does.
const MAX_SEARCHED_BYTES: usize = 8 * MAX_MESSAGE_BYTES;
/// How long after a log line that ends in an answer the real one may come.
const ECHO_WAIT: Duration = Duration::from_secs(1);
const MAX_ECHOES: usize = 1024;

pub(super) struct Output {
    pipe: BufReader<ChildStdout>,
    messages: mpsc::Sender<ServerJsonRpcMessage>,
    has_spoken: Arc<AtomicBool>,
    echoes: JoinSet<()>,
}

impl Output {
    pub(super) fn new(
        pipe: ChildStdout,
        messages: mpsc::Sender<ServerJsonRpcMessage>,
        has_spoken: Arc<AtomicBool>,
    ) -> Self {
        Self {
            pipe: BufReader::new(pipe),
            messages,
            has_spoken,
            echoes: JoinSet::new(),
        }
    }

    /// Goes on when nobody listens, since a closed pipe would kill a server that is finishing.
    pub(super) async fn read_to_end(mut self) -> io::Result<()> {
        loop {
            let line = self.read_up_to(MAX_MESSAGE_BYTES + 1).await?;
            if line.is_empty() {
                return Ok(());
            }
            if line.len() > MAX_MESSAGE_BYTES && !line.ends_with(b"\n") {
                self.skip_long_line(line).await?;
            } else {
                let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line);
                self.read_line(line.trim_ascii()).await;
            }
        }
    }

    async fn read_up_to(&mut self, bytes: usize) -> io::Result<Vec<u8>> {
        let mut piece = Vec::new();
        let mut limited = (&mut self.pipe).take(bytes as u64);
        limited.read_until(b'\n', &mut piece).await?;
        Ok(piece)
    }

    async fn read_line(&mut self, line: &[u8]) {
        let Some(message) = read_message(line) else {
            if let Some(id) = answer_at_end(line).and_then(|answer| answered_id(&answer)) {
                self.fail_unless_answered(id);
            }
            return;
        };
        // An answer that was cut may have lost its line break too.
        if matches!(&message, ServerJsonRpcMessage::Error(cut) if cut.error.code == GARBLED)
            && let Some(next) = answer_at_end(line)
        {
            self.pass_on(next).await;
        }
        self.pass_on(message).await;
    }

    async fn skip_long_line(&mut self, start: Vec<u8>) -> io::Result<()> {
        let (mut envelope, mut length) = (Envelope::of(&start), start.len());
        drop(start);
        let mut has_ended = false;
        while !has_ended && envelope.id().is_none() && length < MAX_SEARCHED_BYTES {
            let piece = self.read_up_to(1 << 16).await?;
            envelope.read(&piece);
            length += piece.len();
            has_ended = ends_line(&piece);
        }
        if envelope.is_answer() {
            let why = format!("its answer is longer than {} MiB", MAX_MESSAGE_BYTES >> 20);
            self.pass_on(stand_in(GARBLED, why, envelope.id())).await;
        }
        while !has_ended {
            has_ended = ends_line(&self.read_up_to(1 << 16).await?);
        }
        Ok(())
    }

    /// An answer at the end of a log line is either the log's copy of one, perhaps from another
    /// connection, or the only one that will come. So it is never taken as a result.
    fn fail_unless_answered(&mut self, id: RequestId) {
        while self.echoes.try_join_next().is_some() {}
        if self.echoes.len() >= MAX_ECHOES {
            return;
        }
        let messages = self.messages.clone();
        self.echoes.spawn(async move {
            tokio::time::sleep(ECHO_WAIT).await;
            let why = "its answer shares a line with other output";
            let _ = messages.send(stand_in(GARBLED, why, Some(id))).await;
        });
    }

    async fn pass_on(&self, message: ServerJsonRpcMessage) {
        self.has_spoken.store(true, Ordering::Relaxed);
        let _ = self.messages.send(message).await;
    }
}

fn ends_line(piece: &[u8]) -> bool {
    piece.is_empty() || piece.ends_with(b"\n")
}

/// A whole answer with which the line ends.
fn answer_at_end(line: &[u8]) -> Option<ServerJsonRpcMessage> {
    for opening in [&br#"{"jsonrpc""#[..], br#"{"result""#] {
        let mut parts = line.windows(opening.len());
        if let Some(start) = parts.rposition(|part| part == opening)
            && let Ok(message) = serde_json::from_slice(&line[start..])
            && answered_id(&message).is_some()
        {
            return Some(message);
        }
    }
    None
}

fn answered_id(message: &ServerJsonRpcMessage) -> Option<RequestId> {
    match message {
        ServerJsonRpcMessage::Response(response) => Some(response.id.clone()),
        ServerJsonRpcMessage::Error(error) => error.id.clone(),
        _ => None,
    }
}
