//! One `tools/call` request. rmcp's own has no way to hear its progress.

use rmcp::model::{
    CallToolRequest, CallToolRequestParams, CallToolResult, CancelledNotificationParam,
    ClientRequest, ProgressNotificationParam, RequestId, ServerResult,
};
use rmcp::service::{Peer, PeerRequestOptions};
use rmcp::{RoleClient, ServiceError};
use tokio::runtime::Handle;

use super::in_flight::ProgressSender;
use super::receipt::{Fate, Receipt};

pub(super) enum Answer {
    Result(CallToolResult),
    InputRequired,
}

pub(super) struct Unanswered {
    pub(super) error: ServiceError,
    pub(super) fate: Fate,
}

impl Unanswered {
    pub(super) fn needs_new_session(&self) -> bool {
        self.fate == Fate::SessionGone
    }
}

/// If the future is dropped, the server is told to cancel.
pub(super) async fn send(
    peer: &Peer<RoleClient>,
    params: CallToolRequestParams,
    progress: Option<ProgressSender>,
) -> Result<Answer, Unanswered> {
    let (mut request, receipt) = (CallToolRequest::new(params), Receipt::default());
    request.extensions.insert(receipt.clone());
    let unanswered = |error| Unanswered {
        error,
        fate: receipt.settle(),
    };
    if let Some(progress) = progress {
        request.extensions.insert(progress);
    }
    let request = ClientRequest::CallToolRequest(request);
    let sent = peer
        .send_cancellable_request(request, PeerRequestOptions::no_options())
        .await
        .map_err(unanswered)?;
    let mut guard = CancelOnDrop {
        peer,
        runtime: Handle::current(),
        unanswered: Some(sent.id.clone()),
    };
    let answer = sent.await_response().await;
    guard.unanswered = None;
    let answer = answer.and_then(|answer| read(answer).ok_or(ServiceError::UnexpectedResponse));
    answer.map_err(unanswered)
}

fn read(answer: ServerResult) -> Option<Answer> {
    let empty = || Some(Answer::Result(CallToolResult::default()));
    match answer {
        ServerResult::CallToolResult(result) => Some(Answer::Result(result)),
        ServerResult::InputRequiredResult(_) => Some(Answer::InputRequired),
        // These are what rmcp makes of a result that has no `content`.
        ServerResult::EmptyResult(_) | ServerResult::TaskAckResult(_) => empty(),
        ServerResult::CustomResult(other) => {
            let fields = other.0.as_object()?;
            if other.0["resultType"] == "input_required" {
                Some(Answer::InputRequired)
            } else if fields.keys().all(|key| key == "_meta") {
                empty()
            } else {
                None
            }
        }
        _ => None,
    }
}

struct CancelOnDrop<'a> {
    peer: &'a Peer<RoleClient>,
    /// A run may be dropped outside it.
    runtime: Handle,
    unanswered: Option<RequestId>,
}

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        if let Some(id) = self.unanswered.take() {
            let cancel = CancelledNotificationParam::new(Some(id), None);
            let peer = self.peer.clone();
            self.runtime
                .spawn(async move { peer.notify_cancelled(cancel).await });
        }
    }
}

/// `3/10`, `3/10: copying`, or the server's words alone if it has no total.
pub(super) fn progress_text(update: ProgressNotificationParam) -> String {
    let done = update.progress;
    match (update.total, update.message) {
        (Some(total), Some(message)) => format!("{done}/{total}: {message}"),
        (Some(total), None) => format!("{done}/{total}"),
        (None, Some(message)) => message,
        (None, None) => done.to_string(),
    }
}
