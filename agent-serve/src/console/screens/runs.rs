//! The list of runs, and the box that finds one.

use std::time::{Duration, SystemTime};

use agent_core::html::line;
use agent_core::{Filter, RunState, RunSummary, Stage};
use axum::Extension;
use axum::extract::{Path, Query};
use axum::response::Response;
use maud::{Markup, html};
use serde::Deserialize;

use super::{Handled, Id};
use crate::console::layout::{Screen, Tab, badge, cost, labels, state_words, time, trouble};
use crate::console::problem::Problem;
use crate::console::visit::{Visit, encoded, storable};

const SPANS: [(&str, &str, u64); 4] = [
    ("1h", "The last hour", 1),
    ("24h", "The last 24 hours", 24),
    ("7d", "The last 7 days", 168),
    ("30d", "The last 30 days", 720),
];

/// A field that is empty chooses nothing.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Chosen {
    state: String,
    agent: String,
    label: String,
    session: String,
    stage: String,
    last: String,
    key: String,
    cause: String,
    after: String,
}

impl Chosen {
    fn fields(&self) -> impl Iterator<Item = (&'static str, &str)> {
        let fields = [
            ("state", &self.state),
            ("agent", &self.agent),
            ("label", &self.label),
            ("session", &self.session),
            ("stage", &self.stage),
            ("last", &self.last),
            ("key", &self.key),
            ("cause", &self.cause),
        ];
        fields
            .into_iter()
            .map(|(name, text)| (name, text.trim()))
            .filter(|(_, text)| !text.is_empty())
    }

    fn narrow(&self, mut filter: Filter) -> Result<Filter, Problem> {
        for (name, text) in self.fields() {
            let unknown = || Problem::invalid(format!("That is no value for `{name}`."));
            filter = match (name, storable(text)?) {
                ("state", _) => filter.state(text.parse().map_err(|_| unknown())?),
                ("stage", _) => filter.stage(text.parse().map_err(|_| unknown())?),
                ("agent", _) => filter.agent(text),
                ("session", _) => filter.session(text),
                ("key", _) => filter.key(text),
                ("cause", _) => filter.group(text),
                ("label", _) => {
                    let pair = text.split_once('=');
                    let (name, value) =
                        pair.ok_or_else(|| Problem::invalid("Write a label as name=value."))?;
                    filter.label(name.trim(), value.trim())
                }
                _ => {
                    let (.., hours) = SPANS
                        .iter()
                        .find(|(name, ..)| *name == text)
                        .ok_or_else(unknown)?;
                    let since = SystemTime::now().checked_sub(Duration::from_secs(hours * 3_600));
                    filter.since(since.unwrap_or(SystemTime::UNIX_EPOCH))
                }
            };
        }
        Ok(if self.after.is_empty() {
            filter
        } else {
            filter.after(&*self.after)
        })
    }

    fn form(&self) -> Markup {
        let text = |name: &str, label: &str, value: &str, example: &str| {
            html! {
                label { (label) input name=(name) value=(value) placeholder=(example); }
            }
        };
        let choice = |name: &str, label: &str, value: &str, options: Vec<(&str, &str)>| {
            html! {
                label {
                    (label)
                    select name=(name) {
                        option value="" { "Any" }
                        @for (option, words) in options { option value=(option) selected[option == value] { (words) } }
                    }
                }
            }
        };
        html! {
            form.filters {
                (choice("state", "State", &self.state, RunState::ALL.iter().map(|it| (it.as_str(), state_words(*it))).collect()))
                (choice("last", "Submitted", &self.last, SPANS.iter().map(|(name, words, _)| (*name, *words)).collect()))
                (choice("stage", "Failed at", &self.stage, Stage::ALL.iter().map(|it| (it.as_str(), it.as_str())).collect()))
                (text("agent", "Agent", &self.agent, ""))
                (text("label", "Label", &self.label, "name=value"))
                (text("session", "Session", &self.session, ""))
                button { "Filter" }
            }
        }
    }
}

pub(super) async fn show(
    Extension(visit): Extension<Visit>,
    Query(chosen): Query<Chosen>,
) -> Handled {
    let listing = visit.store.runs(chosen.narrow(visit.filter())?).await?;
    let query: String = chosen
        .fields()
        .map(|(name, text)| format!("{name}={}&", encoded(text)))
        .collect();
    let body = html! {
        h1 {
            "Runs"
            @if !chosen.cause.is_empty() { " with one cause" }
            @if !chosen.key.is_empty() { " with the key " (line(&chosen.key)) }
        }
        (chosen.form())
        @if listing.items.is_empty() {
            p.empty.quiet { @if query.is_empty() { "There are no runs yet." } @else { "No run passes this filter." } }
        } @else {
            ul.card.rows.runs { @for run in &listing.items { (row(&visit, run)) } }
        }
        @if let Some(next) = listing.next {
            p { a href={ "?" (query) "after=" (encoded(next.as_str())) } { "Show older runs" } }
        }
    };
    Ok(visit.show(Screen::new(Tab::Runs, "Runs", body)))
}

fn row(visit: &Visit, run: &RunSummary) -> Markup {
    html! {
        li {
            div { (badge(run)) }
            div {
                a href=(visit.link(&["runs", &run.run_id])) { (line(&run.key)) }
                @if let Some(trouble) = trouble(run) { p { (line(trouble)) } }
                p.meta { (line(&run.agent)) (labels(&run.labels)) }
            }
            div.meta { (time(run.submitted_at)) @if let Some(cost) = cost(run) { " · " (cost) } }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Search {
    q: String,
}

pub(super) async fn search(
    Extension(visit): Extension<Visit>,
    Query(Search { q }): Query<Search>,
) -> Handled {
    let text = storable(q.trim())?;
    if let Some(run) = visit.store.find(text, visit.filter()).await? {
        return Ok(screen_of(&visit, &run, text));
    }
    for (name, filter) in [
        ("key", visit.filter().key(text)),
        ("session", visit.filter().session(text)),
    ] {
        match &visit.store.runs(filter.limit(2)).await?.items[..] {
            [] => {}
            [run] => return Ok(visit.go_to(&["runs", &run.run_id], "")),
            _ => return Ok(visit.go_to(&["runs"], &format!("{name}={}", encoded(text)))),
        }
    }
    Err(Problem::not_found())
}

/// The address of any id, which a page can link to.
pub(super) async fn follow_link(Extension(visit): Extension<Visit>, Path(id): Path<Id>) -> Handled {
    Ok(screen_of(
        &visit,
        &visit.find(&id.console_id).await?,
        &id.console_id,
    ))
}

/// An approval's id is its run's, a hyphen and a number. The approval's screen sends any other on to its run.
fn screen_of(visit: &Visit, run: &RunSummary, id: &str) -> Response {
    match id
        .strip_prefix(&*run.run_id)
        .is_some_and(|rest| rest.starts_with('-'))
    {
        true => visit.go_to(&["approvals", id], ""),
        false => visit.go_to(&["runs", &run.run_id], ""),
    }
}
