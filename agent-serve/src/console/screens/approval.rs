//! One approval: what will run and why, and the answers to it.

use std::collections::HashMap;

use agent_core::html::{line, text, value};
use agent_core::{AnswerKind, Approval, RunSummary, StoreErrorKind};
use axum::extract::{Path, Query};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Form};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Handled, Id, amendment, run, typed};
use crate::console::layout::{Screen, Tab, labels, time};
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::Visit;

const ARGUMENT_CHARS: usize = 50_000;

#[derive(Deserialize)]
pub(super) struct View {
    /// The form for other arguments takes the place of the buttons, so that nobody who has changed an amount
    /// can approve the old one by mistake.
    change: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Answer {
    action: Action,
    #[serde(default)]
    text: String,
    #[serde(flatten)]
    fields: HashMap<String, String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Action {
    Approve,
    Change,
    Deny,
    Answer,
}

/// It gives no approval if that has expired or was withdrawn.
async fn find(visit: &Visit, id: &str) -> Result<(RunSummary, Option<Approval>), Problem> {
    let run = visit.find(id).await?;
    let status = visit.store.status(&run.agent, &run.key).await?;
    let approval = status
        .approvals
        .into_iter()
        .chain(status.answered)
        .find(|it| it.id() == id);
    Ok((run, approval))
}

pub(super) async fn show(
    Extension(visit): Extension<Visit>,
    Path(id): Path<Id>,
    Query(view): Query<View>,
) -> Handled {
    let (run, Some(approval)) = find(&visit, &id.console_id).await? else {
        return Ok(visit.go_to(&["runs", &visit.find(&id.console_id).await?.run_id], ""));
    };
    let answers = match approval.answered_by() {
        Some((by, at)) => answered(
            &approval,
            html! { (line(by)) " " (verb(&approval)) " this " (time(at)) "." },
        ),
        None if !visit.operator.has(Right::Approve) => {
            html! { p.quiet { "Somebody who may approve must answer this." } }
        }
        None if view.change.is_some() => amendment::form(&visit, &approval),
        None => buttons(&visit, &approval),
    };
    screen(&visit, &run, &approval, answers).await
}

async fn screen(visit: &Visit, run: &RunSummary, approval: &Approval, answers: Markup) -> Handled {
    let arguments = value(approval.arguments(), ARGUMENT_CHARS);
    let asker = approval.asked_by().last().unwrap_or(&run.agent);
    let body = html! {
        h1 { (line(asker)) " wants to run " code { (line(approval.tool())) } }
        p.meta {
            "Asked " (time(approval.asked_at()))
            @if let Some(at) = approval.expires_at() { " · expires " (time(at)) }
            (labels(&run.labels)) " · " a href=(visit.link(&["runs", &run.run_id])) { "Open the run" }
        }
        @if approval.may_repeat_effect() {
            p.notice.bad { "An earlier call of this tool may have had its effect. Look that up first, or this may do it twice." }
        }
        section.card {
            div.label { "Why a person is asked" }
            @for reason in approval.reasons().iter().take(20) { (text(reason, 2_000)) }
            div.label { "What it will run with" }
            (arguments)
            @if !arguments.is_whole() {
                p.notice.bad {
                    "These arguments are too long to show whole. "
                    a href=(visit.link(&["runs", &run.run_id, "json"])) { "Read all of them" } " before you approve."
                }
            }
            (answers)
        }
        (run::steps(visit, run).await?)
    };
    Ok(visit.show(Screen::new(Tab::Inbox, "Approval", body)))
}

fn buttons(visit: &Visit, approval: &Approval) -> Markup {
    let action = visit.link(&["approvals", approval.id()]);
    let with_text = |summary: &str, label: &str, (name, button): (&str, &str)| {
        html! {
            details {
                summary.button { (summary) }
                form.card method="post" action=(action) {
                    label { (label) textarea name="text" required {} }
                    button.danger[name == "deny"] name="action" value=(name) { (button) }
                }
            }
        }
    };
    html! {
        div.actions {
            form method="post" action=(action) { button.primary name="action" value="approve" { "Approve" } }
            @if amendment::has_fields(approval) { a.button href={ (action) "?change" } { "Change and approve…" } }
            (with_text("Deny…", "The reason, which the model is told", ("deny", "Deny")))
            (with_text("Answer for the tool…", "The tool does not run, and the model gets this as its result.", ("answer", "Send as the result")))
        }
    }
}

fn verb(approval: &Approval) -> &'static str {
    match approval.answer() {
        Some(AnswerKind::Approved) => "approved",
        Some(AnswerKind::ApprovedWith) => "changed and approved",
        Some(AnswerKind::Denied) => "denied",
        _ => "answered",
    }
}

fn answered(approval: &Approval, words: Markup) -> Markup {
    let given = approval
        .approved_arguments()
        .filter(|it| *it != approval.arguments());
    html! {
        p.notice.wait role="status" { (words) }
        @if let Some(given) = given { div.label { "What was approved" } (value(given, ARGUMENT_CHARS)) }
    }
}

pub(super) async fn answer(
    Extension(visit): Extension<Visit>,
    Path(id): Path<Id>,
    Form(answer): Form<Answer>,
) -> Handled {
    let (by, id, store) = (
        visit.name_with(Right::Approve)?,
        &id.console_id,
        &visit.store,
    );
    let (run, approval) = find(&visit, id).await?;
    let closed = || {
        Problem::new(
            StatusCode::CONFLICT,
            "Your answer was not used",
            "The approval has expired, or its run no longer waits for it.",
        )
        .about(&run)
    };
    let approval = approval.ok_or_else(closed)?;
    let given = match answer.action {
        Action::Approve => store.approve(id, by).await,
        Action::Change => match amendment::arguments(&approval, &answer.fields)? {
            arguments if arguments == *approval.arguments() => store.approve(id, by).await,
            arguments => store.approve_with(id, by, arguments).await,
        },
        Action::Deny => {
            store
                .deny(id, by, typed(&answer.text, "Go back, and give a reason.")?)
                .await
        }
        Action::Answer => {
            store
                .answer(
                    id,
                    by,
                    typed(&answer.text, "Go back, and write the result.")?,
                )
                .await
        }
    };
    match given {
        Ok(()) => return Ok(visit.go_to(&["runs", &run.run_id], "")),
        Err(error) if error.kind() != StoreErrorKind::Conflict => return Err(error.into()),
        Err(_) => {}
    }
    let approval = find(&visit, id).await?.1.ok_or_else(closed)?;
    let words = match approval.answered_by().ok_or_else(closed)? {
        (first, _) if first == by => {
            html! { "You had " (verb(&approval)) " this already, and only that answer counts." }
        }
        (first, at) => {
            html! { (line(first)) " was first, and " (verb(&approval)) " this " (time(at)) ". Your answer was not used." }
        }
    };
    let screen = screen(&visit, &run, &approval, answered(&approval, words)).await?;
    Ok((StatusCode::CONFLICT, screen).into_response())
}
