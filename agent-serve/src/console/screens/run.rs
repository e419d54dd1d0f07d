//! One run, live while it runs.

use agent_core::html::{self, failure, line, text, value};
use agent_core::{AnswerKind, Intervention, RunState, RunSummary, Status, json};
use axum::extract::Path;
use axum::response::IntoResponse;
use axum::{Extension, Form};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Handled, Id, settlement};
use crate::console::layout::{Screen, Tab, badge, cost, count, time};
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::{Visit, encoded};

/// How many approvals, calls or unread messages the screen shows at most.
const AT_ONCE: usize = 20;

pub(super) async fn show(Extension(visit): Extension<Visit>, Path(id): Path<Id>) -> Handled {
    let run = visit.find(&id.console_id).await?;
    let (status, unsettled) = tokio::try_join!(
        visit.store.status(&run.agent, &run.key),
        visit
            .store
            .unsettled_of(visit.filter_for(&run).limit(AT_ONCE)),
    )?;
    let body = html! {
        div #summary data-live { (summary(&visit, &run, &status)) }
        div #needs data-live {
            @for call in &unsettled.items { (settlement::card(&visit, &run, call)) }
            (needs(&visit, &run, &status))
        }
        div #actions data-live { @if visit.operator.has(Right::Mend) { (actions(&visit, &run, &status, unsettled.items.is_empty())) } }
        div #steps data-live { (steps(&visit, &run).await?) }
    };
    let refresh = match run.state {
        RunState::Done => None,
        RunState::Running | RunState::Ready => Some(1),
        _ => Some(3),
    };
    Ok(visit.show(Screen::new(Tab::Runs, "Run", body).refreshed(refresh)))
}

fn summary(visit: &Visit, run: &RunSummary, status: &Status) -> Markup {
    let runs_with =
        |name: &str, text: &str| format!("{}?{name}={}", visit.link(&["runs"]), encoded(text));
    html! {
        div.title { h1 { "Run of " (line(&run.agent)) } div role="status" { (badge(run)) } }
        p.meta {
            "Submitted " (time(run.submitted_at)) " · " (count(status.turns.into(), "turn"))
            @if run.usage.total_tokens() > 0 { " · " (count(run.usage.total_tokens(), "token")) }
            @if let Some(cost) = cost(run) { " · " (cost) }
        }
        dl {
            dt { "key" } dd { code { (line(&run.key)) } }
            @if let Some(session) = &run.session {
                dt { "session" } dd { a href=(runs_with("session", session)) { code { (line(session)) } } }
            }
            @for (name, value) in &run.labels {
                dt { (line(name)) } dd { a href=(runs_with("label", &format!("{name}={value}"))) { (line(value)) } }
            }
        }
    }
}

fn needs(visit: &Visit, run: &RunSummary, status: &Status) -> Markup {
    html! {
        @if status.is_cancelling { p.notice.wait { "The run has been cancelled, and ends as soon as a worker is at it." } }
        @if let Some(error) = &run.error { div.card { (failure(error)) } }
        @if let Some(obstacle) = &run.obstacle { (obstacle_card(obstacle)) }
        @for approval in status.approvals.iter().take(AT_ONCE) {
            article.card.item {
                div { h3 { code { (line(approval.tool())) } " waits for approval" } (value(approval.arguments(), 600)) }
                a.button href=(visit.link(&["approvals", approval.id()])) { "Review" }
            }
        }
        @if status.approvals.len() > AT_ONCE { p.quiet { "The inbox has its other approvals." } }
        // The steps have a person's arguments only once the call has a result.
        @for approval in status.answered.iter().rev().take(AT_ONCE).filter(|_| run.state == RunState::Failed) {
            @if let (Some(AnswerKind::ApprovedWith), Some((by, _)), Some(given)) = (approval.answer(), approval.answered_by(), approval.approved_arguments()) {
                div.card { div.label { (line(by)) " approved " (line(approval.tool())) " with" } (value(given, 600)) }
            }
        }
        @for message in status.unread.iter().take(AT_ONCE) {
            div.card { div.label { "A message that the model has not read" } (text(message.text(), 2_000)) }
        }
    }
}

pub(super) fn obstacle_card(obstacle: &str) -> Markup {
    html! {
        div.card {
            div.failure { (text(obstacle, 2_000)) }
            p.quiet { "No worker can go on with this, and nothing is lost meanwhile. Mend the cause or roll the deploy back, or else cancel the run." }
        }
    }
}

fn actions(visit: &Visit, run: &RunSummary, status: &Status, is_settled: bool) -> Markup {
    let action = visit.link(&["runs", &run.run_id]);
    html! {
        div.actions {
            @if let Some(error) = &run.error {
                a.button.primary[is_settled] href={ (action) "/retry" } { "Retry…" }
                @if run.group.is_some() {
                    form method="post" action=(action) {
                        input type="hidden" name="error" value=(error.id);
                        button name="action" value="dismiss" { "Dismiss from the inbox" }
                    }
                }
            } @else if run.state != RunState::Done && !status.is_cancelling {
                details {
                    summary.button { "Send a message…" }
                    form.card method="post" action=(action) {
                        input type="hidden" name="sent" value=(status.sent);
                        label { "The model reads this before its next request." textarea name="text" required {} }
                        button.primary name="action" value="send" { "Send" }
                    }
                }
                details {
                    summary.button { "Cancel…" }
                    form.card method="post" action=(action) {
                        p { "No new call begins. Calls that have been made are not undone." }
                        button.danger name="action" value="cancel" { "Cancel the run" }
                    }
                }
            }
        }
    }
}

/// The run's input and steps, under their heading.
pub(super) async fn steps(visit: &Visit, run: &RunSummary) -> Result<Markup, Problem> {
    let (input, steps) = tokio::try_join!(
        visit.store.input(&run.agent, &run.key),
        visit.store.steps(&run.agent, &run.key)
    )?;
    Ok(html! {
        h2 { "Steps" }
        div.card { (html::steps(&input, run.submitted_at, &steps)) }
        p.meta { "Run " code { (line(&run.run_id)) } " · " a href=(visit.link(&["runs", &run.run_id, "json"])) { "All of it, as JSON" } }
    })
}

/// All that the screens cut short. It is plain text, which a browser shows and never runs.
pub(super) async fn json(Extension(visit): Extension<Visit>, Path(id): Path<Id>) -> Handled {
    let run = visit.find(&id.console_id).await?;
    let (store, agent, key) = (&visit.store, &*run.agent, &*run.key);
    let (status, input, steps, unsettled) = tokio::try_join!(
        store.status(agent, key),
        store.input(agent, key),
        store.steps(agent, key),
        store.unsettled_of(visit.filter_for(&run).limit(usize::MAX)),
    )?;
    let whole = json!({"agent": agent, "key": key, "status": status, "input": input, "steps": steps, "unsettled": unsettled.items});
    Ok(html::json(&whole).into_response())
}

#[derive(Deserialize)]
pub(super) struct Order {
    action: Action,
    #[serde(default)]
    error: String,
    #[serde(default)]
    text: String,
    #[serde(default)]
    sent: u64,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Cancel,
    Retry,
    Dismiss,
    Send,
}

pub(super) async fn act(
    Extension(visit): Extension<Visit>,
    Path(id): Path<Id>,
    Form(order): Form<Order>,
) -> Handled {
    let (by, run) = (
        visit.name_with(Right::Mend)?,
        visit.find(&id.console_id).await?,
    );
    let intervention = match order.action {
        Action::Cancel => Intervention::cancel(),
        Action::Retry => Intervention::retry(order.error),
        Action::Dismiss => Intervention::dismiss(order.error),
        Action::Send => Intervention::send(
            super::typed(&order.text, "The message is empty.")?,
            order.sent,
        ),
    };
    let done = visit
        .store
        .intervene(&run.agent, &run.key, by, intervention)
        .await;
    done.map_err(|error| Problem::from(error).about(&run))?;
    Ok(visit.go_to(&["runs", &run.run_id], ""))
}
