//! What people do to the runs in a store, from any process and with no agent at hand.

use std::collections::BTreeMap;
use std::future::IntoFuture;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use serde::Serialize;
use serde_json::Value;

use super::status::RunState;
use super::store::StoreErrorKind::{Damaged, Invalid};
use super::store::backend::{Erased, RunKey, Stored};
use super::store::filter::{Filter, Listing, Order, Query};
use super::store::head::{Head, no_approval};
use super::store::request::Change;
use super::store::unsettled::{Settlement, Settling, UnsettledCall};
use super::store::{Store, StoreError};
use crate::vocabulary::approval::{Approval, Verdict, millis, system_time};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::json::stored;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::usage::Usage;

/// A durable run as it stands in a list.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct RunSummary {
    /// The name that the agent was made durable under.
    pub agent: Name,
    /// The key that it was submitted under.
    pub key: Name,
    /// The id in its errors and events.
    pub run_id: Name,
    /// The session whose history it shares, if any.
    pub session: Option<Name>,
    /// The labels that it was submitted with.
    pub labels: BTreeMap<Name, Name>,
    /// Where it stands.
    pub state: RunState,
    /// When it was submitted.
    pub submitted_at: SystemTime,
    /// When it came to its state.
    pub since: SystemTime,
    /// What it has spent, nested agents included.
    pub usage: Usage,
    /// Why it failed, if it has.
    pub error: Option<ErrorRecord>,
}

/// Finding runs, and what they need of a person.
impl Store {
    /// The runs that pass the filter, newest first.
    pub async fn runs(&self, filter: Filter) -> Result<Listing<RunSummary>, StoreError> {
        let query = Query::new(filter, Order::NewestFirst)?;
        let found = self.backend.runs(query.clone()).await?.into_iter();
        let summary = |head: Head, submitted_at| RunSummary {
            agent: head.agent,
            key: head.key,
            run_id: head.run_id,
            session: head.session,
            labels: head.labels,
            state: head.state,
            submitted_at: system_time(submitted_at),
            since: system_time(head.since),
            usage: head.tally.usage,
            error: head.error.map(|error| error.record),
        };
        let found =
            found.map(|(place, head)| (place.clone(), head.map(|it| summary(it, place.at))));
        Ok(query.listing(found.collect()))
    }

    /// A run's input as it was submitted, before any hook saw it.
    pub async fn input(&self, agent: &str, key: &str) -> Result<Value, StoreError> {
        let extras = self.backend.extras_for("input")?;
        let json = extras.input(RunKey::new(agent, key)).await?;
        stored::read(&json).map_err(|why| Damaged.because(why))
    }

    /// All the approvals that wait for an answer, of all agents, oldest first.
    pub async fn approvals(&self) -> Result<Vec<Approval>, StoreError> {
        let all = Filter::new().limit(usize::MAX);
        Ok(self.approvals_of(all).await?.items)
    }

    /// The approvals that wait for an answer in the runs that pass the filter, oldest first.
    pub async fn approvals_of(&self, filter: Filter) -> Result<Listing<Approval>, StoreError> {
        let query = Query::new(filter, Order::OldestFirst)?;
        Ok(query.listing(self.backend.approvals(query.clone()).await?))
    }

    /// All the calls whose outcome a failed or cancelled run has left unknown, and that nobody has
    /// [settled](Self::settle), oldest first. In a session, those that a handler let a successful run
    /// pass over are among them.
    pub async fn unsettled(&self) -> Result<Vec<UnsettledCall>, StoreError> {
        let all = Filter::new().limit(usize::MAX);
        Ok(self.unsettled_of(all).await?.items)
    }

    /// The [unsettled](Self::unsettled) calls of the runs that pass the filter.
    pub async fn unsettled_of(&self, filter: Filter) -> Result<Listing<UnsettledCall>, StoreError> {
        let query = Query::new(filter, Order::OldestFirst)?;
        Ok(query.listing(self.backend.unsettled(query.clone()).await?))
    }
}

/// Answering. Each takes `by`, which is kept as who said so and may not be empty.
impl Store {
    /// Lets the call run, once it has passed the gates again.
    ///
    /// # Errors
    ///
    /// Only the first answer counts, so a second is a [`Conflict`](crate::StoreErrorKind::Conflict).
    pub async fn approve(&self, id: &str, by: &str) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Approved).await
    }

    /// Lets the call run with other arguments, which are given whole. They pass the gates, where a
    /// block wins. If they do not fit the tool, or a hook changes them, a new approval says so. The
    /// model is told what ran.
    pub async fn approve_with(
        &self,
        id: &str,
        by: &str,
        arguments: Value,
    ) -> Result<(), StoreError> {
        if !arguments.is_object() {
            return Err(Invalid.because("a call's arguments must be a JSON object"));
        }
        // This is the limit on a model's arguments too.
        let json = stored::write(&arguments).and_then(|json| {
            serde_json::from_str::<Value>(&json).map_err(|error| error.to_string())
        });
        json.map_err(|why| Invalid.because(format_args!("the arguments cannot be used: {why}")))?;
        let verdict = Verdict::ApprovedWith(Arc::new(arguments));
        self.decide(id, by, verdict).await
    }

    /// Refuses the call. The model is told the reason, as for a block.
    pub async fn deny(
        &self,
        id: &str,
        by: &str,
        reason: impl Into<String>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Denied(reason.into())).await
    }

    /// Gives `content` as the call's result, and the tool does not run. It passes the `tool_result`
    /// hooks.
    pub async fn answer(
        &self,
        id: &str,
        by: &str,
        content: impl Into<Content>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Answered(content.into())).await
    }

    async fn decide(&self, id: &str, by: &str, verdict: Verdict) -> Stored<()> {
        let (id, by) = (Name::from(id.trim()), person(by)?);
        let run = self.backend.run_of_approval(id.clone()).await?;
        let run = run.ok_or_else(|| no_approval(&id))?;
        self.change(run, Change::Answer { id, by, verdict }).await
    }

    /// Says what became of an [unsettled](Self::unsettled) call. Once all its calls are settled, a
    /// failed run is reopened, and any worker goes on with it.
    ///
    /// A cancelled run stays cancelled, and a run stays failed if a later run of its session has
    /// begun. The model is then told the outcome in the session's next request.
    ///
    /// # Errors
    ///
    /// Only the first settlement counts, so a second is a
    /// [`Conflict`](crate::StoreErrorKind::Conflict). So is [`Settlement::repeat`] for a call that
    /// its run will not come to again.
    pub async fn settle(
        &self,
        idempotency_key: &str,
        by: &str,
        settlement: Settlement,
    ) -> Result<(), StoreError> {
        let settling = Settling {
            idempotency_key: idempotency_key.to_owned(),
            by: person(by)?,
            attempt: settlement.attempt,
            settlement,
        };
        self.announced(self.backend.settle(settling)).await
    }
}

fn person(by: &str) -> Stored<Name> {
    match by.trim() {
        "" => Err(Invalid.because("`by` must say who answers")),
        _ => Ok(by.into()),
    }
}

/// Removing runs.
impl Store {
    /// Removes the runs that ended and the sent pages that were stored at least `age` ago, and
    /// gives how many. Their keys can then run again. It works in small steps, so other runs go on.
    ///
    /// It spares the runs that have an unsettled call, and the histories of sessions.
    pub async fn prune(&self, age: Duration) -> Result<usize, StoreError> {
        self.backend.prune(millis(age)).await
    }

    /// Removes a run that has ended, with its pages and its messages in its session's history. The key
    /// can then run again. What later runs have said of it stays.
    pub fn erase(&self, agent: &str, key: &str) -> Erasure<'_> {
        Erasure::of(self, Erased::Run(RunKey::new(agent, key)))
    }
}

/// Erases a run or a session when it is awaited, and gives how many runs it has removed. On SQLite
/// their bytes leave the file too.
///
/// # Errors
///
/// It is a [`Conflict`](crate::StoreErrorKind::Conflict), and removes nothing, if a run has not ended
/// or has an unsettled call, or if a later run of the session is under way. A run cannot be erased
/// without its session once a compaction, or the notice of a settlement, has copied from it.
#[must_use = "nothing is erased until this is awaited"]
pub struct Erasure<'a> {
    store: &'a Store,
    erased: Erased,
    is_forced: bool,
}

impl<'a> Erasure<'a> {
    pub(super) fn of(store: &'a Store, erased: Erased) -> Self {
        Self {
            store,
            erased,
            is_forced: false,
        }
    }

    /// Erases runs that have unsettled calls too. Nothing then records that those were made.
    pub fn force(mut self) -> Self {
        self.is_forced = true;
        self
    }
}

impl<'a> IntoFuture for Erasure<'a> {
    type Output = Result<usize, StoreError>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async move {
            let extras = self.store.backend.extras_for("erase")?;
            extras.erase(self.erased, self.is_forced).await
        })
    }
}

impl std::fmt::Debug for Erasure<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Erasure").finish_non_exhaustive()
    }
}
