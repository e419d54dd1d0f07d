//! Folding a storm of errors into few pages. The first of its kind goes out at once, and the rest
//! of its window go as one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::Hook;
use super::tries::Unfinished;
use crate::run::delivery::background::Background;
use crate::vocabulary::sync::unpoisoned;
use crate::{AgentError, ErrorKind, Name, Stage};

/// So many fit in a PagerDuty event. The count has no limit.
const MAX_IDS: usize = 10_000;

pub(super) struct Groups {
    window: Duration,
    open: Mutex<HashMap<Key, Group>>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    /// The agent that the error is leaving, whose drain must find the group.
    outermost: Option<Name>,
    agent: Name,
    stage: Stage,
    /// The tool, the hook or the kind of model error, whose name may differ only in a digit.
    culprit: Option<Name>,
    wording: String,
}

impl Key {
    fn of(error: &AgentError) -> Self {
        let culprit = match error.kind() {
            ErrorKind::Tool(failure) => Some(failure.tool().into()),
            ErrorKind::Denied { hook, .. } | ErrorKind::Hook { hook, .. } => Some(hook.clone()),
            ErrorKind::Model { error, .. } => Some(error.kind().as_str().into()),
            _ => None,
        };
        Self {
            outermost: error.path().first().cloned(),
            agent: error.agent().into(),
            stage: error.stage(),
            culprit,
            wording: wording_of(&error.to_string()),
        }
    }
}

/// The message without its numbers and ids, which differ between the errors of one storm. A status
/// code stays, since it may be all that tells two causes apart.
fn wording_of(message: &str) -> String {
    let words = message.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c));
    let (mut kept, mut is_status) = (Vec::new(), false);
    for word in words.filter(|word| !word.is_empty()) {
        if is_status || !word.contains(|c: char| c.is_ascii_digit()) {
            kept.push(word);
        }
        is_status = ["http", "status", "code"].contains(&&*word.to_ascii_lowercase());
    }
    kept.join(" ")
}

struct Group {
    first_id: Name,
    opened: Instant,
    count: u64,
    ids: Vec<Name>,
    /// For the drains of its errors' agents, which may be several of one name.
    background: Vec<Background>,
    hurry: CancellationToken,
}

impl Group {
    fn add(&mut self, error: &AgentError) {
        self.count += 1;
        if self.ids.len() == MAX_IDS {
            return;
        }
        self.ids.push(error.id().into());
        if !self
            .background
            .last()
            .is_some_and(Background::stands_for_here)
            && let Some(background) = Background::here()
        {
            let (hurried, hurry) = (background.hurried(), self.hurry.clone());
            tokio::spawn(async move {
                hurry.run_until_cancelled(hurried).await;
                hurry.cancel();
            });
            self.background.push(background);
        }
    }
}

impl Groups {
    pub(super) fn new(window: Duration) -> Self {
        Self {
            window,
            open: Mutex::default(),
        }
    }

    /// False if the error must be sent now, because it opens a window or has an unknown call.
    pub(super) fn take(self: &Arc<Self>, hook: &Arc<Hook>, error: &AgentError) -> bool {
        // Someone must look up each such call by its key, which a count would lose.
        if !error.unknown_calls().is_empty() {
            return false;
        }
        let key = Key::of(error);
        // A group with errors in it stays open until it is sent.
        let is_open = |group: &Group| group.count > 0 || group.opened.elapsed() < self.window;
        let mut open = unpoisoned(self.open.lock());
        let Some(group) = open.get_mut(&key).filter(|group| is_open(group)) else {
            if open.len() == open.capacity() {
                open.retain(|_, group| is_open(group));
            }
            let group = Group {
                first_id: error.id().into(),
                opened: Instant::now(),
                count: 0,
                ids: Vec::new(),
                background: Vec::new(),
                hurry: CancellationToken::new(),
            };
            open.insert(key, group);
            return false;
        };
        group.add(error);
        if group.count == 1 {
            let left = self.window.saturating_sub(group.opened.elapsed());
            let unfinished = Unfinished::of(hook, &format!("the group of {}", group.first_id));
            let hurry = group.hurry.clone();
            drop(open);
            let pending = PendingGroup {
                hook: hook.clone(),
                groups: self.clone(),
                key,
                context: json!(error),

                unfinished,
            };
            tokio::spawn(pending.send_after(left, hurry).with_current_subscriber());
        }
        true
    }
}

struct PendingGroup {
    hook: Arc<Hook>,
    groups: Arc<Groups>,
    key: Key,
    /// Of the group's second error, which stands for the rest.
    context: Value,
    unfinished: Unfinished,
}

impl PendingGroup {
    async fn send_after(mut self, wait: Duration, hurry: CancellationToken) {
        let _ = timeout(wait, hurry.cancelled()).await;
        hurry.cancel();
        let Some(group) = self.close() else { return };
        let mut context = self.context.take();
        context["group"] = json!(group.first_id);
        context["count"] = json!(group.count);
        context["ids"] = json!(group.ids);

        let sent = self.hook.clone().first_tries(context).await;
        self.unfinished.finish();
        let failure = match sent {
            Ok(answer) => answer.into_result().err(),
            Err(unsent) => Some(unsent.keep_trying(|| group.background.clone())),
        };
        if let Some(why) = failure {
            let why = format!("the group of {} was not delivered: {why}", group.first_id);
            self.hook.report(group.background.first(), why);
        }
    }

    fn close(&self) -> Option<Group> {
        unpoisoned(self.groups.open.lock()).remove(&self.key)
    }
}

impl Drop for PendingGroup {
    /// If the runtime ends first, the group must not go on taking errors that nobody will send.
    fn drop(&mut self) {
        if !self.context.is_null() {
            self.close();
        }
    }
}
