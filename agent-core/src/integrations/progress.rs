//! Passing on the progress of a tool that runs in another process.
//!
//! The task that reads a connection serves every run, so it only queues an update. The call's own
//! task makes the event, at the pace of its own listeners.

use tokio::sync::broadcast::error::{RecvError, TryRecvError};
use tokio::sync::broadcast::{self, Receiver};

use crate::ToolContext;

/// For one call. Past this the oldest is lost, since the newest says where the work stands.
const MAX_WAITING: usize = 64;

/// Sending never waits.
pub(super) type Updates<T> = broadcast::Sender<T>;

/// Runs `call`, and reports the updates that it gets meanwhile. It is given `None` if nobody wants
/// them.
pub(super) async fn relay<T: Clone, F: Future>(
    cx: &ToolContext,
    text_of: impl Fn(T) -> String,
    call: impl FnOnce(Option<Updates<T>>) -> F,
) -> F::Output {
    if cx.progress.is_none() {
        return call(None).await;
    }
    let (updates, mut waiting) = broadcast::channel(MAX_WAITING);
    let outcome = tokio::select! {
        outcome = call(Some(updates)) => outcome,
        outcome = report_for_ever(cx, &text_of, &mut waiting) => outcome,
    };
    // Counted, since a process may go on sending after its answer.
    for _ in 0..=MAX_WAITING {
        match waiting.try_recv() {
            Ok(update) => cx.report_progress(&text_of(update)),
            Err(TryRecvError::Lagged(_)) => {}
            Err(TryRecvError::Empty | TryRecvError::Closed) => break,
        }
    }
    outcome
}

async fn report_for_ever<T: Clone, Never>(
    cx: &ToolContext,
    text_of: impl Fn(T) -> String,
    waiting: &mut Receiver<T>,
) -> Never {
    loop {
        match waiting.recv().await {
            Ok(update) => cx.report_progress(&text_of(update)),
            Err(RecvError::Lagged(_)) => continue,
            Err(RecvError::Closed) => return std::future::pending().await,
        }
        // An async listener's queue has no limit of its own.
        let sink = cx
            .progress
            .as_ref()
            .and_then(|progress| progress.sink.upgrade());
        if let Some(sink) = sink {
            sink.heard().await;
        }
    }
}
