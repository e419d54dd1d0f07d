//! The requests that a server has not answered, and the messages that belong to them without
//! bearing their id.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::{Arc, Mutex};

use rmcp::RoleClient;
use rmcp::model::{
    ClientJsonRpcMessage, ClientNotification, ErrorCode, ErrorData, GetExtensions, GetMeta,
    ProgressNotificationParam, ProgressToken, RequestId, ServerJsonRpcMessage, ServerNotification,
};
use rmcp::transport::Transport;

use super::scrub::scrubbed;
use super::unreadable::{GARBLED, INVALID, stand_in};
use crate::integrations::progress::Updates;
use crate::integrations::secrets::Secrets;
use crate::vocabulary::sync::unpoisoned;

/// Among a request's extensions, it gets that request's progress. rmcp's own handler runs in a task
/// for each notification, so it would get them out of order, or after the result.
pub(super) type ProgressSender = Updates<ProgressNotificationParam>;

pub(super) struct InFlight<T> {
    transport: T,
    secrets: Arc<Secrets>,
    /// Ids rise in the order that requests are made.
    requests: BTreeMap<i64, Option<ProgressToken>>,
    progress: HashMap<ProgressToken, ProgressSender>,
    newest_request: i64,
    /// The request before our latest notification, until a later one is answered. Some servers
    /// answer notifications, and with no id.
    notified_after: Option<i64>,
    failures: VecDeque<ServerJsonRpcMessage>,
    /// Requests that could not be sent, and so will get no answer.
    unsent: Arc<Mutex<Vec<i64>>>,
}

impl<T> InFlight<T> {
    pub(super) fn new(transport: T, secrets: Arc<Secrets>) -> Self {
        Self {
            transport,
            secrets,
            requests: BTreeMap::new(),
            progress: HashMap::new(),
            newest_request: 0,
            notified_after: None,
            failures: VecDeque::new(),
            unsent: Arc::default(),
        }
    }

    fn note_sent(&mut self, message: &ClientJsonRpcMessage) {
        match message {
            ClientJsonRpcMessage::Request(sent) => {
                let Some(id) = number_of(&sent.id) else {
                    return;
                };
                let token = sent.request.get_meta().get_progress_token();
                let sender = sent.request.extensions().get::<ProgressSender>();
                if let (Some(token), Some(sender)) = (&token, sender) {
                    self.progress.insert(token.clone(), sender.clone());
                }
                self.requests.insert(id, token);
                self.newest_request = self.newest_request.max(id);
            }
            ClientJsonRpcMessage::Notification(sent) => {
                self.notified_after = Some(self.newest_request);
                if let ClientNotification::CancelledNotification(cancelled) = &sent.notification
                    && let Some(id) = cancelled.params.request_id.as_ref().and_then(number_of)
                {
                    self.forget(id);
                }
            }
            _ => {}
        }
    }

    /// Gives back what is for rmcp.
    fn note_received(&mut self, message: ServerJsonRpcMessage) -> Option<ServerJsonRpcMessage> {
        let id = match &message {
            ServerJsonRpcMessage::Response(response) => &response.id,
            ServerJsonRpcMessage::Error(failed) => {
                let Some(id) = &failed.id else {
                    self.fail_all(&failed.error);
                    return None;
                };
                id
            }
            ServerJsonRpcMessage::Notification(sent) => {
                let ServerNotification::ProgressNotification(update) = &sent.notification else {
                    return Some(message);
                };
                let sender = self.progress.get(&update.params.progress_token)?;
                let _ = sender.send(update.params.clone());
                return None;
            }
            ServerJsonRpcMessage::Request(_) => return Some(message),
        };
        if let Some(id) = number_of(id)
            && self.forget(id)
        {
            self.notified_after.take_if(|earlier| *earlier < id);
        }
        Some(message)
    }

    /// Any of the requests may be the one that will now get no answer.
    fn fail_all(&mut self, error: &ErrorData) {
        let is_garbled = [GARBLED, ErrorCode::PARSE_ERROR].contains(&error.code);
        if self.notified_after.is_some() && !is_garbled {
            return;
        }
        self.progress.clear();
        for id in std::mem::take(&mut self.requests).into_keys() {
            let why = format!("{} (the answer names no call)", error.message);
            let failure = stand_in(INVALID, why, Some(RequestId::Number(id)));
            self.failures.push_back(failure);
        }
    }

    /// False if the request was not in flight.
    fn forget(&mut self, id: i64) -> bool {
        let Some(token) = self.requests.remove(&id) else {
            return false;
        };
        if let Some(token) = token {
            self.progress.remove(&token);
        }
        true
    }
}

/// Our ids are numbers, and some servers give them back as strings.
pub(super) fn number_of(id: &RequestId) -> Option<i64> {
    match id {
        RequestId::Number(number) => Some(*number),
        RequestId::String(text) => text.parse().ok(),
    }
}

impl<T: Transport<RoleClient>> Transport<RoleClient> for InFlight<T> {
    type Error = T::Error;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), T::Error>> + Send + 'static {
        let unsent = std::mem::take(&mut *unpoisoned(self.unsent.lock()));
        for id in unsent {
            self.forget(id);
        }
        self.note_sent(&message);
        let id = match &message {
            ClientJsonRpcMessage::Request(request) => number_of(&request.id),
            _ => None,
        };
        let (sending, unsent) = (self.transport.send(message), self.unsent.clone());
        async move {
            let sent = sending.await;
            if sent.is_err() {
                unpoisoned(unsent.lock()).extend(id);
            }
            sent
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            if let Some(failure) = self.failures.pop_front() {
                return Some(failure);
            }
            let message = scrubbed(self.transport.receive().await?, &self.secrets);
            if let Some(message) = self.note_received(message) {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), T::Error> {
        self.transport.close().await
    }
}
