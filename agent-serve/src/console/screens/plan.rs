//! What a retry would run again, and what it would not.

use std::collections::BTreeMap;

use agent_core::html::{failure, line, value};
use agent_core::{Name, OnRetry, PlannedCall, RetryPlan};
use axum::Extension;
use axum::extract::Path;
use maud::{Markup, html};

use super::{Handled, Id};
use crate::console::layout::{Screen, Tab, count};
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::Visit;

const MAX_ROWS: usize = 100;

/// The calls of some runs, counted by what a retry does with them and by their tool.
#[derive(Default)]
pub(super) struct Tally(BTreeMap<(OnRetry, Name), u64>);

impl Tally {
    pub(super) fn add(&mut self, plan: &RetryPlan) {
        for call in &plan.calls {
            *self
                .0
                .entry((call.on_retry, call.tool.clone()))
                .or_default() += 1;
        }
    }

    pub(super) fn table(&self) -> Markup {
        let rows = self
            .0
            .iter()
            .map(|((on_retry, tool), calls)| (*on_retry, tool, html! { (count(*calls, "call")) }));
        table(rows)
    }
}

fn words(on_retry: OnRetry) -> (&'static str, &'static str) {
    match on_retry {
        OnRetry::MayRepeatEffect => ("bad", "Runs again, and may have had its effect"),
        OnRetry::RunsAgain => ("wait", "Runs again"),
        OnRetry::Runs => ("busy", "Runs for the first time"),
        OnRetry::Kept => ("good", "Does not run again"),
        _ => ("bad", "Outcome unknown"),
    }
}

/// The rows come with those that will run first.
fn table<'a>(rows: impl ExactSizeIterator<Item = (OnRetry, &'a Name, Markup)>) -> Markup {
    let left_out = rows.len().saturating_sub(MAX_ROWS);
    let rows = Vec::from_iter(rows.take(MAX_ROWS));
    html! {
        h2 { "What a retry does" }
        div.card {
            ul.rows.plan {
                @for (on_retry, tool, detail) in &rows {
                    @let (tone, words) = words(*on_retry);
                    li { div { span.badge.(tone) { (words) } } code { (line(tool)) } div { (detail) } }
                }
            }
            @if left_out > 0 { p.cut { "… and " (left_out) " more" } }
            @if rows.iter().any(|(on_retry, ..)| *on_retry == OnRetry::Unknown) {
                p.notice.bad {
                    "A call whose outcome is unknown runs again only if its tool is idempotent or a handler says so. \
                     Otherwise the run fails again, and the call must be settled."
                }
            }
            p.quiet {
                @if rows.is_empty() { "No tool has been called so far. " }
                "The model goes on from the step that failed, and may make new calls. Each passes the hooks first, \
                 and an approval that was given still holds. Repeatable work in your own code may run again too."
            }
        }
    }
}

pub(super) async fn show(Extension(visit): Extension<Visit>, Path(id): Path<Id>) -> Handled {
    let run = visit.find(&id.console_id).await?;
    let plan = visit
        .store
        .retry_plans(visit.filter_for(&run))
        .await?
        .items
        .pop();
    let mut plan = plan.ok_or_else(Problem::not_found)?;
    let (link, Some(error)) = (visit.link(&["runs", &run.run_id]), &plan.run.error) else {
        return Ok(visit.go_to(&["runs", &run.run_id], ""));
    };
    plan.calls.sort_by_key(|call| call.on_retry);
    let arguments = |call: &PlannedCall| html! { @if !call.arguments.is_null() { (value(&call.arguments, 400)) } };
    let body = html! {
        h1 { "Retry this run of " (line(&run.agent)) "?" }
        p.meta { code { (line(&run.key)) } }
        div.card { (failure(error)) }
        @match &plan.refusal {
            Some(why) => p.notice.wait { "It cannot be retried, since " (line(why)) "." }
            None => (table(plan.calls.iter().map(|call| (call.on_retry, &call.tool, arguments(call)))))
        }
        div.actions {
            @if plan.refusal.is_none() && visit.operator.has(Right::Mend) {
                form method="post" action=(link) {
                    input type="hidden" name="error" value=(error.id);
                    button.primary name="action" value="retry" { "Retry" }
                }
            }
            a.button href=(link) { "Back" }
        }
    };
    Ok(visit.show(Screen::new(Tab::Runs, "Retry", body)))
}
