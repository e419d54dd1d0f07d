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
    /// The group's id, for [`Filter::cause`].
    pub cause: Name,
    /// How many runs it has.
    pub runs: u64,
    /// The one that was submitted first. It has an `error`, or else an `obstacle`.
    pub first: RunSummary,
}

/// What a retry of a failed run would do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RetryPlan {
    /// The run.
    pub run: RunSummary,
    /// Why it cannot be retried, if it cannot.
    pub refusal: Option<String>,
    /// The calls that it has come to, those of nested agents too. The model may then make new ones.
    /// Repeatable work inside your own handlers, tools and skills may run again without being listed.
    pub calls: Vec<PlannedCall>,
}

/// Looking into failures.
impl Store {
    /// The failed runs that pass the filter, and those that no worker could go on with, in groups. The
    /// errors of a group differ only in numbers and ids. The group with the oldest run comes first, and
    /// there are as many as the filter's limit at most.
    ///
    /// A run is left out if it was cancelled or [dismissed](crate::Intervention::dismiss), or if it has
    /// left a call [unsettled](Self::unsettled).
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
                cause: first.cause.clone()?,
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

    /// What a retry would do for each run that passes the filter, oldest first. The logs of one
    /// listing are in memory together.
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
