//! One visitor's chat as runs in the store. Its session's id is made of the visitor and the client's
//! id for the chat, and each run's key is that id, a slash and the id of the user's message.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, SystemTime};

use agent_core::{
    Content, Durable, Filter, RunState, RunSummary, Status, StoreError, StoreErrorKind, Submission,
    Update, Updates,
};
use axum::http::StatusCode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::sync::Mutex;

use super::answering::Answering;
use super::input::ChatInput;
use super::refusal::Refusal;
use crate::store_results::{found, unless_conflict};
use crate::visitor::Visitor;

/// Older runs count against no limit, so that approvals which nobody answers shut no visitor out.
const COUNTED_FOR: Duration = Duration::from_secs(24 * 60 * 60);
/// Visitors who share a lock only take turns to submit, so a fixed number of locks will do.
const LOCKS: usize = 1024;

impl Visitor {
    /// The id of the session that holds this visitor's chat, for
    /// [`erase_session`](Durable::erase_session) or a [`Filter`].
    pub fn chat_session(&self, chat_id: &str) -> String {
        self.name_of("chat1", chat_id)
    }
}

pub(super) struct Threads<In, Out> {
    agent: Durable<In, Out>,
    /// A visitor's messages are submitted one at a time, so that they keep their order and their limit.
    locks: Box<[Mutex<()>]>,
    hasher: RandomState,
}

pub(super) struct Thread<'a, In, Out> {
    agent: &'a Durable<In, Out>,
    lock: &'a Mutex<()>,
    visitor: &'a Visitor,
    session: String,
}

impl<In, Out> Threads<In, Out> {
    pub(super) fn new(agent: Durable<In, Out>) -> Self {
        let locks = (0..LOCKS).map(|_| Mutex::new(())).collect();
        Self {
            agent,
            locks,
            hasher: RandomState::new(),
        }
    }

    pub(super) fn open<'a>(&'a self, visitor: &'a Visitor, chat_id: &str) -> Thread<'a, In, Out> {
        let hash = self.hasher.hash_one(Vec::from_iter(visitor.labels()));
        Thread {
            agent: &self.agent,
            lock: &self.locks[hash as usize % LOCKS],
            session: visitor.chat_session(chat_id),
            visitor,
        }
    }
}

impl<In: ChatInput, Out: Serialize + DeserializeOwned + Send + 'static> Thread<'_, In, Out> {
    pub(super) fn submission(&self) -> Submission {
        self.visitor.submission().session(&self.session)
    }

    /// A message that is there already is no error, and counts against no limit.
    pub(super) async fn send(
        &self,
        message: &str,
        input: In,
        submission: Submission,
        max_unanswered: usize,
    ) -> Result<(), Refusal> {
        let _turn = self.lock.lock().await;
        if self.unanswered().await? >= max_unanswered && self.status(message).await?.is_none() {
            return Err(too_many(max_unanswered));
        }
        let submitted = self
            .agent
            .submit_with(&self.key(message), input, submission)
            .await;
        submitted
            .map_err(|error| conflict(error, "That message has been sent, and cannot be changed."))
    }

    /// Gives `None` if the message has never arrived.
    pub(super) async fn status(&self, message: &str) -> Result<Option<Status>, StoreError> {
        found(self.agent.status(&self.key(message)).await)
    }

    pub(super) async fn retry(
        &self,
        message: &str,
        status: &Status,
        max_unanswered: usize,
    ) -> Result<(), Refusal> {
        const ONLY_FAILED: &str =
            "Only the last reply can be regenerated, and only if it has failed.";
        let error = match &status.error {
            Some(error) => error,
            None if status.state == RunState::Done => return Err(Refusal::conflict(ONLY_FAILED)),
            // The same request has come before, or an operator has retried the run.
            None => return Ok(()),
        };
        // A retry would page again, and would hide the call from the person who is settling it.
        if !error.unknown_calls.is_empty() {
            return Err(Refusal::conflict(
                "A person must look into this reply before it can go on.",
            ));
        }
        let _turn = self.lock.lock().await;
        if self.unanswered().await? >= max_unanswered {
            return Err(too_many(max_unanswered));
        }
        let retried = self.agent.retry(&self.key(message)).await;
        retried.map_err(|error| conflict(error, ONLY_FAILED))
    }

    pub(super) fn answering(&self) -> Answering {
        Answering::new(self.agent.store(), self.visitor)
    }

    /// The newest run goes first, so that none starts in the place of one that is cancelled.
    pub(super) async fn stop(&self) -> Result<(), StoreError> {
        for run in self
            .runs(Filter::new().unfinished().limit(usize::MAX))
            .await?
        {
            unless_conflict(self.agent.cancel(&run.key).await)?;
        }
        Ok(())
    }

    /// The ids of the visitor's messages whose runs pass the filter, oldest first.
    pub(super) async fn messages(&self, filter: Filter) -> Result<Vec<String>, StoreError> {
        let runs = self.runs(filter).await?;
        Ok(runs
            .iter()
            .rev()
            .filter_map(|run| self.message_of(run))
            .collect())
    }

    /// The ids of the messages that have no whole reply yet, oldest first.
    pub(super) async fn open_messages(&self) -> Result<Vec<String>, StoreError> {
        self.messages(Filter::new().unfinished().limit(usize::MAX))
            .await
    }

    /// Gives `None` if the run has been removed.
    pub(super) async fn exchange(
        &self,
        message: &str,
    ) -> Result<Option<(Content, Vec<Update>)>, StoreError> {
        let input = self
            .agent
            .store()
            .input(self.agent.name(), &self.key(message))
            .await;
        // The input of an agent that was of another type before a deploy is shown as its JSON.
        let content = |input: agent_core::Value| {
            Content::deserialize(&input).unwrap_or_else(|_| input.to_string().into())
        };
        Ok(found(input)?
            .map(content)
            .zip(found(self.steps(message).await)?))
    }

    pub(super) async fn steps(&self, message: &str) -> Result<Vec<Update>, StoreError> {
        self.agent
            .store()
            .steps(self.agent.name(), &self.key(message))
            .await
    }

    pub(super) fn follow(&self, message: &str) -> Updates {
        self.agent.follow(self.key(message))
    }

    fn key(&self, message: &str) -> String {
        format!("{}/{message}", self.session)
    }

    /// Gives `None` for a run that other code has put in the session.
    fn message_of(&self, run: &RunSummary) -> Option<String> {
        Some(
            run.key
                .strip_prefix(&self.session)?
                .strip_prefix('/')?
                .to_owned(),
        )
    }

    /// The session's runs that pass the filter, newest first.
    async fn runs(&self, filter: Filter) -> Result<Vec<RunSummary>, StoreError> {
        let filter = filter.agent(self.agent.name()).session(&self.session);
        Ok(self.agent.store().runs(filter).await?.items)
    }

    async fn unanswered(&self) -> Result<usize, StoreError> {
        let since = SystemTime::now()
            .checked_sub(COUNTED_FOR)
            .unwrap_or(SystemTime::UNIX_EPOCH);
        let filter = self.visitor.filter().agent(self.agent.name()).since(since);
        let listing = self
            .agent
            .store()
            .runs(filter.unfinished().limit(usize::MAX))
            .await?;
        Ok(listing.items.len())
    }
}

fn too_many(limit: usize) -> Refusal {
    let why = format!("Too many of your messages wait for a reply. The limit is {limit}.");
    Refusal::new(StatusCode::TOO_MANY_REQUESTS, why)
}

fn conflict(error: StoreError, why: &str) -> Refusal {
    match error.kind() {
        StoreErrorKind::Conflict => Refusal::conflict(why),
        _ => error.into(),
    }
}
