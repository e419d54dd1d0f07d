//! Folding a storm of errors into few pages. The first of its kind goes out at once, and the rest
//! of its window go as one.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout};
use tokio_util::sync::CancellationToken;
use tracing::instrument::WithSubscriber;

use super::pending::{Kept, Pending, Unfinished};
use super::{Backlog, Held, Outcome, Page, Sender};
use crate::run::delivery::background::Background;
use crate::vocabulary::error::{AgentError, ErrorKind, Stage};
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::{Name, wording_of};

/// So many fit in a PagerDuty event. The count has no limit.
const MAX_IDS: usize = 10_000;

pub(crate) struct Groups {
    window: Option<Duration>,
    /// For each kind of error, the id and the time of the one that opened its latest window.
    opened: Mutex<HashMap<Key, (Name, Instant)>>,
    /// They are found by the id of that first error.
    gathering: Mutex<HashMap<Name, Group>>,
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

impl Groups {
    /// With no window, every error goes out at once.
    pub(crate) fn new(window: Option<Duration>) -> Self {
        Self {
            window,
            opened: Mutex::default(),
            gathering: Mutex::default(),
        }
    }

    /// Gives the id of the first error of this one's window, and the time that the window has left.
    /// It is `None` if the error must be sent now, because it opens a window or has an unknown call.
    pub(super) fn open_for(&self, error: &AgentError) -> Option<(Name, Duration)> {
        // Someone must look up each such call by its key, which a count would lose.
        let window = self.window.filter(|_| error.unknown_calls().is_empty())?;
        let (key, mut opened) = (Key::of(error), unpoisoned(self.opened.lock()));
        if let Some((first, since)) = opened.get(&key)
            && since.elapsed() < window
        {
            return Some((first.clone(), window.saturating_sub(since.elapsed())));
        }
        if opened.len() == opened.capacity() {
            opened.retain(|_, (_, since)| since.elapsed() < window);
        }
        opened.insert(key, (error.id().into(), Instant::now()));
        None
    }
}

/// The errors that are to go as one page.
#[derive(Default)]
struct Group {
    count: u64,
    ids: Vec<Name>,
    /// Each stays unsent in its store until the group's page is there, so a crash loses none.
    stored: Vec<Arc<dyn Held>>,
    backlog: Option<Arc<dyn Backlog>>,
    /// For the drains of its errors' agents, which may be several of one name.
    background: Vec<Background>,
    hurry: CancellationToken,
}

/// Adds an error to the group of `first`. If there is none, it makes one that is sent after `wait`.
pub(super) fn gather(error: Pending, first: Name, wait: Duration) {
    let sender = error.sender.clone();
    let mut gathering = unpoisoned(sender.groups.gathering.lock());
    let group = gathering.entry(first.clone()).or_default();
    let sending = (group.count == 0).then(|| {
        let mut unfinished = Unfinished::of(&error, format!("the group of {first}").into());
        let (slot, page) = (Slot(sender.clone(), Some(first)), error.page.clone());
        let hurry = group.hurry.clone();
        async move {
            let _ = timeout(wait, hurry.cancelled()).await;
            hurry.cancel();
            slot.send(page).await;
            unfinished.finish();
        }
    });
    group.add(error);
    drop(gathering);
    if let Some(sending) = sending {
        tokio::spawn(sending.with_current_subscriber());
    }
}

impl Group {
    fn add(&mut self, error: Pending) {
        self.count += 1;
        match error.kept {
            Kept::InMemory => {}
            Kept::Refused { backlog, .. } => self.backlog = Some(backlog),
            Kept::Stored(held) => {
                self.backlog = Some(held.backlog());
                self.stored.push(held.into());
            }
        }
        if self.stored.len() == MAX_IDS {
            self.hurry.cancel();
        }
        if self.ids.len() == MAX_IDS {
            return;
        }
        self.ids.push(error.page.id);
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

/// A group's entry among those that its sender is gathering, with its key until it is closed.
struct Slot(Arc<Sender>, Option<Name>);

impl Slot {
    fn close(&mut self) -> Option<(Name, Group)> {
        unpoisoned(self.0.groups.gathering.lock()).remove_entry(&self.1.take()?)
    }

    /// `page` is that of the group's second error, which stands for the rest.
    async fn send(mut self, mut page: Page) {
        let Some((first, group)) = self.close() else {
            return;
        };
        if let Some(content) = page.content.as_object_mut() {
            content.insert("group".into(), json!(first));
            content.insert("count".into(), json!(group.count));
            content.insert("ids".into(), json!(group.ids));
        }
        page.group = None;
        let entering = Pending::enter(self.0.clone(), page, group.backlog, Duration::ZERO);
        let Some(pending) = entering.await else {
            return;
        };
        let mut settling = JoinSet::new();
        if pending.is_stored() {
            for held in &group.stored {
                let held = held.clone();
                settling.spawn(async move { held.settle(&Outcome::Sent).await });
            }
        }
        let sent = pending.send(|| group.background.clone()).await;
        while settling.join_next().await.is_some() {}
        if let Err(why) = sent {
            let why = format!("the group of {first} was not delivered: {why}");
            self.0.report(&group.background, why);
        }
    }
}

impl Drop for Slot {
    /// If the runtime ends first, the group must not go on taking errors that nobody will send.
    fn drop(&mut self) {
        self.close();
    }
}
