//! The one way to deliver a page, which is an error or an event that someone must be told of.
//!
//! A [`Sender`] has a [`Receiver`], and a [`queue`] that paces the [`tries`] at it. [`pending`] takes
//! a page from its first try to its last, and [`group`] folds a storm of errors into few pages.
//! Between tries a page waits in a [`backlog`], which is a store if there is one and else memory.

mod backlog;
mod group;
mod pending;
mod queue;
mod tries;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use backlog::{Backlog, Held, RunBacklog};
pub(crate) use group::Groups;
use pending::Pending;
pub(crate) use queue::Queue;
use serde_json::{Value, json};
pub(crate) use tries::{Answer, Outcome, Retryable, Tried};

use crate::run::delivery::background::Background;
use crate::slots::handler::Handler;
use crate::vocabulary::error::{AgentError, BoxError};
use crate::vocabulary::event::EventKind;
use crate::vocabulary::ids::new_id;
use crate::vocabulary::retry::RetryPolicy;
use crate::vocabulary::run_info::{Context, DurableRun};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// What every try sends.
#[derive(Clone)]
pub(crate) struct Page {
    /// It is the same on every try, so that a receiver can tell a repeat.
    pub(crate) id: Name,
    pub(crate) content: Value,
    /// The name of the durable agent and the key of the run that the page is about.
    pub(crate) run: Option<(Name, Name)>,
    /// The id of the first error of its group, if the page is to be sent as a part of one.
    pub(crate) group: Option<Name>,
}

impl Page {
    pub(crate) fn new(content: Value) -> Self {
        Self {
            id: content["id"].as_str().map_or_else(new_id, Name::from),
            content,
            run: None,
            group: None,
        }
    }

    pub(crate) fn of_run(content: Value, context: &Context) -> Self {
        let run = context.get::<DurableRun>();
        Self {
            run: run.map(|run| (run.agent.clone(), run.key.clone())),
            ..Self::new(content)
        }
    }

    /// Whether it is the one page that stands for the errors of a group.
    pub(crate) fn is_of_group(&self) -> bool {
        self.content["ids"].is_array()
    }
}

/// Where a sender's pages go: a command, a URL or a closure.
pub(crate) trait Receiver: Send + Sync {
    /// `left` is what remains of the sender's time-out.
    fn try_once<'a>(&'a self, page: &'a Page, left: Duration) -> BoxFuture<'a, Tried>;

    /// Whether its filters pass a page that was stored for another receiver.
    fn accepts(&self, _page: &Page) -> bool {
        true
    }
}

/// What a store may know of a sender. No part of it comes from a URL or a command (P11).
#[derive(Default)]
pub(crate) struct Identity {
    /// The name that the user gave it.
    pub(crate) name: Option<Name>,
    /// The kind of its receiver, such as `slack`.
    pub(crate) kind: &'static str,
    /// Its file, with its name or its line there.
    pub(crate) origin: Name,
}

pub(crate) struct Sender {
    /// It names the sender in failures.
    pub(crate) label: String,
    pub(crate) identity: Identity,
    /// The event that it sends, which is `None` for a gate.
    pub(crate) event: Option<EventKind>,
    pub(crate) receiver: Arc<dyn Receiver>,
    /// The tries that are made while the run waits.
    pub(crate) first_tries: RetryPolicy,
    /// The time for the first tries together, without their time in the queue.
    pub(crate) timeout: Duration,
    /// How long a page is tried after that. `None` leaves it to the backlog.
    pub(crate) retry_for: Option<Duration>,
    pub(crate) queue: Queue,
    pub(crate) groups: Groups,
}

impl Sender {
    /// Makes the first tries and no others, for a caller that waits for the answer.
    pub(crate) async fn ask(self: Arc<Self>, content: Value) -> Result<Answer, String> {
        let _place = self.queue.join()?;
        match self.tries(&Page::new(content), self.first_tries).await {
            Tried::Answered(answer) => Ok(answer),
            Tried::Failed(why) | Tried::Retryable(Retryable { why, .. }) => Err(why),
        }
    }

    /// Puts the page in the backlog and makes the first tries. After an `Err`, more may follow.
    pub(crate) async fn send(
        self: Arc<Self>,
        page: Page,
        backlog: Option<Arc<dyn Backlog>>,
    ) -> Result<(), BoxError> {
        let Some(pending) = Pending::enter(self, page, backlog, Duration::ZERO).await else {
            return Ok(());
        };
        Ok(pending.send(|| Vec::from_iter(Background::here())).await?)
    }

    /// An `on_error` listener. Its backlog is the one given, or else that of the durable run.
    pub(crate) fn on_error(
        self: Arc<Self>,
        backlog: Option<Arc<dyn Backlog>>,
    ) -> Handler<AgentError> {
        let label = self.label.clone();
        let handler = Handler::on_error_async(move |error: AgentError| {
            let of_run = || RunBacklog::of(&error.0.run.context);
            let backlog = backlog.clone().or_else(of_run);
            self.clone().send_error(error, backlog)
        });
        handler.named(label).timeout(None)
    }

    async fn send_error(
        self: Arc<Self>,
        error: AgentError,
        backlog: Option<Arc<dyn Backlog>>,
    ) -> Result<(), BoxError> {
        let mut page = Page::of_run(json!(error), &error.0.run.context);
        let Some((first, wait)) = self.groups.open_for(&error) else {
            return self.send(page, backlog).await;
        };
        page.group = Some(first.clone());
        if let Some(pending) = Pending::enter(self, page, backlog, wait).await {
            group::gather(pending, first, wait);
        }
        Ok(())
    }

    /// Makes one more try at a page that has come due in a store. The errors of a group that was
    /// cut off get `gather_for` to come together again.
    pub(crate) async fn resend(
        self: Arc<Self>,
        page: Page,
        held: Box<dyn Held>,
        gather_for: Duration,
    ) {
        let first = page.group.clone();
        let pending = Pending::claimed(self, page, held);
        match first {
            Some(first) => group::gather(pending, first, gather_for),
            None => drop(pending.attempt(RetryPolicy::none()).await),
        }
    }

    /// Announces a failure that came after the listener had returned.
    fn report(&self, background: &[Background], why: String) {
        match background.first() {
            Some(background) if self.event == Some(EventKind::ListenerFailed) => {
                background.report_to_subscribers(&self.label, why);
            }
            Some(background) => background.report(&self.label, why),
            None => tracing::warn!("{} failed: {why}", self.label),
        }
    }
}
