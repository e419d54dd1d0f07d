//! Finding runs, and what they need of a person.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::Value;

use crate::durable::status::{RunState, Status};
use crate::durable::store::StoreErrorKind::Damaged;
use crate::durable::store::backend::{Detail, RunKey};
use crate::durable::store::filter::{Filter, Listing, Order, Query};
use crate::durable::store::head::Head;
use crate::durable::store::unsettled::UnsettledCall;
use crate::durable::store::{Store, StoreError};
use crate::vocabulary::approval::{Approval, Millis, system_time};
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::json::stored;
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
    /// The run's current state.
    pub state: RunState,
    /// When it was submitted.
    pub submitted_at: SystemTime,
    /// When the run entered that state.
    pub since: SystemTime,
    /// What it has spent, nested agents included.
    pub usage: Usage,
    /// Why it failed, if it has.
    pub error: Option<ErrorRecord>,
    /// Why the last worker that took the run could not go on with it, as when its log no longer
    /// fits the code after a deploy. A store on Temporal does not keep this.
    pub obstacle: Option<String>,
    /// The id of its [group of failures](Store::failures), while it is in one.
    pub group: Option<Name>,
}

impl RunSummary {
    pub(super) fn of(head: Head, submitted_at: Millis) -> Self {
        Self {
            group: head.cause(),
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
            obstacle: head.obstacle,
        }
    }
}

/// Finding runs, and what they need of a person.
impl Store {
    /// The runs that pass the filter, newest first.
    pub async fn runs(&self, filter: Filter) -> Result<Listing<RunSummary>, StoreError> {
        let query = Query::new(filter, Order::NewestFirst)?;
        let found = self.backend.runs(query.clone()).await?.into_iter();
        let found =
            found.map(|(place, head)| (place.clone(), head.map(|it| RunSummary::of(it, place.at))));
        Ok(query.listing(found.collect()))
    }

    /// The run that has this id, if it passes the filter. The id may also be that of one of its errors
    /// or approvals, or the idempotency key of a call that it has left unknown.
    pub async fn find(&self, id: &str, filter: Filter) -> Result<Option<RunSummary>, StoreError> {
        let Some(run) = self
            .backend
            .extras_for("find")?
            .run_of_id(id.trim().into())
            .await?
        else {
            return Ok(None);
        };
        let is_excluded = filter.agent.as_ref().is_some_and(|it| *it != run.agent)
            || filter.key.as_ref().is_some_and(|it| *it != run.key);
        let mut found = self.runs(filter.agent(run.agent).key(run.key)).await?.items;
        Ok(found.pop().filter(|_| !is_excluded))
    }

    /// Where a run stands now.
    pub async fn status(&self, agent: &str, key: impl Display) -> Result<Status, StoreError> {
        let found = self.backend.head(RunKey::new(agent, key), Detail::Whole);
        Ok(Status::of(found.await?.head))
    }

    /// A run's input as it was submitted, before any hook saw it.
    pub async fn input(&self, agent: &str, key: impl Display) -> Result<Value, StoreError> {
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
    /// [settled](Self::settle), oldest first. A successful run of a session can have such calls
    /// too, if a handler let it go on without knowing their outcome.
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
