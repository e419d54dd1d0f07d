//! The runs that have failed for one cause, which one action retries or dismisses.

use std::time::{Duration, SystemTime};

use agent_core::html::{failure, line};
use agent_core::{FailureGroup, Filter, Intervention, RunSummary, StoreError, StoreErrorKind};
use axum::extract::Path;
use axum::http::StatusCode;
use axum::{Extension, Form};
use futures_util::{StreamExt, TryStreamExt, stream};
use maud::{Markup, html};
use serde::Deserialize;

use super::plan::Tally;
use super::{Handled, Id, run};
use crate::console::layout::{Screen, Tab, count, time};
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::{Visit, encoded, storable};

/// One action covers only runs whose calls it has shown, and reading more would make the screen slow.
const MAX_RUNS: u64 = 10_000;
const LOGS_AT_ONCE: usize = 100;
const WRITES_AT_ONCE: usize = 16;

/// What a retry would do for the oldest runs of a group.
#[derive(Default)]
struct Preview {
    tally: Tally,
    runs: u64,
    refused: u64,
    /// The latest times among those runs, in milliseconds since the Unix epoch.
    submitted_by: u128,
    failed_by: u128,
}

impl Preview {
    async fn of(visit: &Visit, filter: Filter) -> Result<Self, StoreError> {
        let (mut preview, filter) = (Self::default(), filter.limit(LOGS_AT_ONCE));
        let mut next = Some(filter.clone());
        while let Some(part) = next.filter(|_| preview.runs < MAX_RUNS) {
            let listing = visit.store.retry_plans(part).await?;
            for plan in &listing.items {
                preview.tally.add(plan);
                preview.runs += 1;
                preview.refused += u64::from(plan.refusal.is_some());
                preview.submitted_by = millis(plan.run.submitted_at);
                preview.failed_by = preview.failed_by.max(millis(plan.run.since));
            }
            next = listing.next.map(|cursor| filter.clone().after(cursor));
        }
        Ok(preview)
    }

    fn show(&self, visit: &Visit, group: &FailureGroup) -> Markup {
        let retried = self.runs - self.refused;
        html! {
            @if retried > 0 { (self.tally.table()) }
            @if self.refused > 0 {
                p.notice.wait { (count(self.refused, "run")) " cannot be retried, as when a later message of the conversation has been answered." }
            }
            @if self.runs < group.runs { p.quiet { "This covers the oldest " (count(self.runs, "run")) ". The others stay in the inbox." } }
            @if visit.operator.has(Right::Mend) {
                form.actions method="post" action=(visit.link(&["failures", &group.id])) {
                    input type="hidden" name="submitted_by" value=(self.submitted_by);
                    input type="hidden" name="failed_by" value=(self.failed_by);
                    @if retried > 0 { button.primary name="action" value="retry" { "Retry " (count(retried, "run")) } }
                    button name="action" value="dismiss" { "Dismiss " (count(self.runs, "run")) }
                }
            }
        }
    }
}

fn millis(time: SystemTime) -> u128 {
    time.duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_millis()
}

pub(super) async fn show(Extension(visit): Extension<Visit>, Path(id): Path<Id>) -> Handled {
    let filter = visit.filter().group(storable(&id.console_id)?);
    let gone = || {
        Problem::new(
            StatusCode::NOT_FOUND,
            "These failures are gone",
            "No run that you can see still has this cause.",
        )
    };
    let group = visit
        .store
        .failures(filter.clone())
        .await?
        .pop()
        .ok_or_else(gone)?;
    let first = &group.first;
    let body = html! {
        h1 { (count(group.runs, "run")) " of " (line(&first.agent)) ", with one cause" }
        p.meta {
            "Since " (time(first.since))
            " · " a href=(visit.link(&["runs", &first.run_id])) { "Open the first" }
            " · " a href={ (visit.link(&["runs"])) "?cause=" (encoded(&group.id)) } { "List them" }
        }
        @match &first.error {
            Some(error) => {
                div.card { (failure(error)) }
                (Preview::of(&visit, filter.agent(&first.agent)).await?.show(&visit, &group))
            }
            None => (run::obstacle_card(first.obstacle.as_deref().unwrap_or_default()))
        }
    };
    Ok(visit.show(Screen::new(Tab::Inbox, "Failures", body)))
}

#[derive(Deserialize)]
pub(super) struct Order {
    action: Action,
    submitted_by: u64,
    /// A run that has failed since, perhaps after this very order, was not in the preview.
    failed_by: u64,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Retry,
    Dismiss,
}

pub(super) async fn act(
    Extension(visit): Extension<Visit>,
    Path(id): Path<Id>,
    Form(order): Form<Order>,
) -> Handled {
    visit.name_with(Right::Mend)?;
    let before = SystemTime::UNIX_EPOCH
        .checked_add(Duration::from_millis(order.submitted_by.saturating_add(1)));
    let before = before.ok_or_else(|| Problem::invalid("The form's time is out of range."))?;
    let filter = visit
        .filter()
        .group(storable(&id.console_id)?)
        .before(before);
    let mut runs = visit
        .store
        .runs(filter.limit(MAX_RUNS as usize))
        .await?
        .items;
    runs.retain(|run| millis(run.since) <= order.failed_by.into());
    // The work has a task of its own, so that it is finished although the browser has left.
    let working = tokio::spawn(intervene_in_all(visit.clone(), runs, order.action));
    let lost = |_| {
        Problem::new(
            StatusCode::SERVICE_UNAVAILABLE,
            "The server is stopping",
            "Look at the inbox for what is left.",
        )
    };
    let taken = working.await.map_err(lost)??;
    let done = taken.iter().filter(|is_done| **is_done).count();
    let verb = match order.action {
        Action::Retry => "retried",
        Action::Dismiss => "dismissed",
    };
    Ok(visit.go_to(
        &[],
        &format!("{verb}={done}&skipped={}", taken.len() - done),
    ))
}

/// Gives whether each run has taken the action. The oldest go first, as their workers will.
async fn intervene_in_all(
    visit: Visit,
    runs: Vec<RunSummary>,
    action: Action,
) -> Result<Vec<bool>, StoreError> {
    let mut pending = Vec::new();
    for run in runs.into_iter().rev() {
        pending.push(intervene(&visit, run, action));
    }
    stream::iter(pending)
        .buffer_unordered(WRITES_AT_ONCE)
        .try_collect()
        .await
}

async fn intervene(visit: &Visit, run: RunSummary, action: Action) -> Result<bool, StoreError> {
    let error_id = run.error.map(|error| error.id).unwrap_or_default();
    let intervention = match action {
        Action::Retry => Intervention::retry(error_id),
        Action::Dismiss => Intervention::dismiss(error_id),
    };
    match visit
        .store
        .intervene(&run.agent, &run.key, &visit.operator.name, intervention)
        .await
    {
        Err(error)
            if matches!(
                error.kind(),
                StoreErrorKind::Conflict | StoreErrorKind::NotFound
            ) =>
        {
            Ok(false)
        }
        done => done.map(|()| true),
    }
}
