//! The failures that need a person, and what a retry would do about them.

use super::RunSummary;
use crate::durable::log::{PlannedCall, planned_calls};
use crate::durable::status::RunState;
use crate::durable::store::backend::{Failures, Logged};
use crate::durable::store::filter::{Filter, Listing, Order, Query};
use crate::durable::store::{Store, StoreError};
use crate::vocabulary::approval::Millis;
use crate::vocabulary::text::Name;

/// The runs of one agent that need a person for one reason.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FailureGroup {
    /// The group's id, for [`Filter::group`].
    pub id: Name,
    /// How many runs the group has.
    pub runs: u64,
    /// The group's run that was submitted first. It has an `error`, or else an `obstacle`.
    pub first: RunSummary,
}

/// What a retry of a failed run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryPlan {
    /// The run.
    pub run: RunSummary,
    /// Why the run cannot be retried, or `None` if it can.
    pub refusal: Option<String>,
    /// The calls that the run has reached, including those of nested agents. After a retry the
    /// model may also make new calls. Repeatable work inside your own handlers, tools and skills
    /// may run again without being listed.
    pub calls: Vec<PlannedCall>,
}

/// Looking into failures.
impl Store {
    /// Groups the failed runs that pass the filter, and those that no worker could go on with. The
    /// errors of a group differ only in numbers and ids. The group with the oldest run comes first,
    /// and the filter's limit caps the number of groups.
    ///
    /// A run is left out if it was cancelled or [dismissed](crate::Intervention::dismiss). It is
    /// also left out if its error lists a call with an unknown outcome, even once that call is
    /// settled. [`unsettled`](Self::unsettled) lists the calls that still need a person.
    pub async fn failures(&self, filter: Filter) -> Result<Vec<FailureGroup>, StoreError> {
        let query = Query::new(filter, Order::OldestFirst)?;
        let found = self
            .backend
            .extras_for("failures")?
            .failures(query.clone())
            .await?;
        let group = |Failures {
                         runs,
                         first,
                         submitted_at,
                     }| {
            let first = RunSummary::of(first, submitted_at);
            Some(FailureGroup {
                id: first.group.clone()?,
                runs,
                first,
            })
        };
        Ok(found
            .into_iter()
            .take(query.filter.limit)
            .filter_map(group)
            .collect())
    }

    /// What a retry would do for each run that passes the filter, oldest first. This loads the logs
    /// of all the runs of one listing into memory at once.
    pub async fn retry_plans(&self, filter: Filter) -> Result<Listing<RetryPlan>, StoreError> {
        let query = Query::new(filter, Order::OldestFirst)?;
        let logs = self
            .backend
            .extras_for("retry_plans")?
            .logs(query.clone())
            .await?;
        let plans = (logs.into_iter())
            .map(|(place, log)| (place.clone(), log.map(|it| plan(it, place.at))));
        Ok(query.listing(plans.collect()))
    }
}

fn plan(log: Logged, submitted_at: Millis) -> RetryPlan {
    let calls = match log.later_run {
        _ if log.head.state != RunState::Failed => Err("it has not failed".to_owned()),
        Some(later) => Err(later),
        None => planned_calls(&log.head, &log.commits, &log.calls),
    };
    RetryPlan {
        run: RunSummary::of(log.head, submitted_at),
        refusal: calls.as_ref().err().cloned(),
        calls: calls.unwrap_or_default(),
    }
}
