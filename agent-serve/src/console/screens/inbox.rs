//! All that needs a person, oldest first. Each item links to the screen that shows the whole of it and acts
//! on it, so a list that has shifted cannot make anybody approve the wrong call.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use agent_core::html::{line, value};
use agent_core::{
    Approval, Cursor, FailureGroup, Filter, Listing, RunSummary, UnsentPage, UnsettledCall,
};
use axum::Extension;
use axum::extract::Query;
use futures_util::future::try_join_all;
use maud::{Markup, html};
use serde::Deserialize;

use super::Handled;
use crate::console::layout::{Screen, Tab, count, labels, time, trouble};
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::{Visit, encoded};

/// How many items each section has at most.
const AT_ONCE: usize = 20;
const ARGUMENT_CHARS: usize = 600;

#[derive(Deserialize)]
pub(super) struct Asked {
    /// These go on from where their section ended.
    approvals: Option<Cursor>,
    calls: Option<Cursor>,
    pages: Option<Cursor>,
    /// These say what the last action has done.
    retried: Option<u64>,
    dismissed: Option<u64>,
    #[serde(default)]
    skipped: u64,
}

struct Inbox {
    approvals: Listing<Approval>,
    calls: Listing<UnsettledCall>,
    failures: Vec<FailureGroup>,
    pages: Listing<UnsentPage>,
}

pub(super) async fn show(
    Extension(visit): Extension<Visit>,
    Query(asked): Query<Asked>,
) -> Handled {
    let from = |cursor: &Option<Cursor>| {
        cursor
            .iter()
            .fold(visit.filter().limit(AT_ONCE), Filter::after)
    };
    let (approvals, calls, failures, pages) = tokio::try_join!(
        visit.store.approvals_of(from(&asked.approvals)),
        visit.store.unsettled_of(from(&asked.calls)),
        visit.store.failures(visit.filter().limit(AT_ONCE + 1)),
        visit.store.unsent_pages(from(&asked.pages)),
    )?;
    let inbox = Inbox {
        approvals,
        calls,
        failures,
        pages,
    };
    let is_whole = [&asked.approvals, &asked.calls, &asked.pages]
        .iter()
        .all(|it| it.is_none());
    let body = html! {
        (outcome(&asked))
        div #inbox data-version=(inbox.version()) {
            @if inbox.is_empty() && is_whole {
                div.empty {
                    h1 { "Nothing needs you" }
                    p.quiet { "No call waits for approval, no outcome is unknown, no failure is open and every page has been sent." }
                }
            } @else {
                h1 { "Inbox" }
                (inbox.tiles())
                (inbox.sections(&visit).await?)
            }
        }
    };
    Ok(visit.show(Screen::new(Tab::Inbox, "Inbox", body).refreshed(Some(10))))
}

impl Inbox {
    fn is_empty(&self) -> bool {
        self.approvals.items.is_empty()
            && self.calls.items.is_empty()
            && self.failures.is_empty()
            && self.pages.items.is_empty()
    }

    /// It changes when the items do, by which the script tells that the screen is out of date.
    fn version(&self) -> u64 {
        BuildHasherDefault::<DefaultHasher>::default().hash_one((
            Vec::from_iter(self.approvals.items.iter().map(Approval::id)),
            Vec::from_iter(self.calls.items.iter().map(UnsettledCall::idempotency_key)),
            Vec::from_iter(self.failures.iter().map(|group| (&*group.id, group.runs))),
            Vec::from_iter(self.pages.items.iter().map(UnsentPage::about)),
        ))
    }

    fn tiles(&self) -> Markup {
        let failed = self.failures.iter().map(|group| group.runs).sum();
        let tiles = [
            (
                "approvals",
                "approval",
                "wait",
                self.approvals.items.len() as u64,
                self.approvals.next.is_some(),
            ),
            (
                "calls",
                "unknown outcome",
                "bad",
                self.calls.items.len() as u64,
                self.calls.next.is_some(),
            ),
            (
                "failures",
                "failed run",
                "bad",
                failed,
                self.failures.len() > AT_ONCE,
            ),
            (
                "pages",
                "unsent page",
                "wait",
                self.pages.items.len() as u64,
                self.pages.next.is_some(),
            ),
        ];
        html! {
            div.tiles {
                @for (id, noun, tone, number, has_more) in tiles {
                    @let words = count(number, noun);
                    @let (digits, noun) = words.split_once(' ').unwrap_or_default();
                    a.card.(if number > 0 { tone } else { "quiet" }) href=[(number > 0).then(|| format!("#{id}"))] {
                        strong { (digits) @if has_more { "+" } } " " span { (noun) }
                    }
                }
            }
        }
    }

    async fn sections(&self, visit: &Visit) -> Result<Markup, Problem> {
        let run_of = async |agent: &str, key: &str| {
            visit
                .store
                .runs(visit.filter().agent(agent).key(key))
                .await
                .map(|mut found| found.items.pop())
        };
        let (asking, cut_off) = tokio::try_join!(
            try_join_all(
                self.approvals
                    .items
                    .iter()
                    .map(|it| run_of(it.agent(), it.key()))
            ),
            try_join_all(
                self.calls
                    .items
                    .iter()
                    .map(|it| run_of(it.agent(), it.key()))
            ),
        )?;
        let more = |name: &str, next: &Option<Cursor>| {
            html! {
                @if let Some(cursor) = next {
                    p { a href={ "?" (name) "=" (encoded(cursor.as_str())) "#" (name) } { "Show the next ones" } }
                }
            }
        };
        Ok(html! {
            @if !asking.is_empty() {
                h2 #approvals { "Waiting for approval" }
                @for (it, run) in self.approvals.items.iter().zip(&asking) { @if let Some(run) = run { (approval(visit, it, run)) } }
                (more("approvals", &self.approvals.next))
            }
            @if !cut_off.is_empty() {
                h2 #calls { "Outcome unknown" }
                @for (it, run) in self.calls.items.iter().zip(&cut_off) { @if let Some(run) = run { (unsettled(visit, it, run)) } }
                (more("calls", &self.calls.next))
            }
            @if !self.failures.is_empty() {
                h2 #failures { "Failures" }
                @for group in self.failures.iter().take(AT_ONCE) { (failures(visit, group)) }
                @if self.failures.len() > AT_ONCE {
                    p { a href={ (visit.link(&["runs"])) "?state=failed" } { "There are more causes. Show all failed runs" } }
                }
            }
            @if !self.pages.items.is_empty() {
                h2 #pages { "Pages that have not been sent" }
                (pages(visit, &self.pages.items))
                (more("pages", &self.pages.next))
            }
        })
    }
}

fn outcome(asked: &Asked) -> Markup {
    let done = asked
        .retried
        .map(|runs| ("Reopened", runs))
        .or(asked.dismissed.map(|runs| ("Dismissed", runs)));
    html! {
        @if let Some((verb, runs)) = done {
            p.notice.good role="status" {
                @if runs == 0 { "Nothing was left to do." } @else { (verb) " " (count(runs, "run")) "." }
                @if asked.skipped > 0 {
                    " Passed over " (count(asked.skipped, "run")) " that had changed meanwhile, or whose conversation has gone on."
                }
            }
        }
    }
}

fn item(heading: Markup, link: &str, action: &str, body: Markup) -> Markup {
    html! { article.card.item { div { h3 { (heading) } (body) } a.button href=(link) { (action) } } }
}

fn approval(visit: &Visit, approval: &Approval, run: &RunSummary) -> Markup {
    let body = html! {
        @for reason in approval.reasons().iter().take(5) { p { (line(reason)) } }
        (value(approval.arguments(), ARGUMENT_CHARS))
        p.meta {
            "Asked " (time(approval.asked_at()))
            @if let Some(at) = approval.expires_at() { " · expires " (time(at)) }
            " · " (line(&run.agent)) (labels(&run.labels))
        }
    };
    let link = visit.link(&["approvals", approval.id()]);
    item(
        html! { code { (line(approval.tool())) } },
        &link,
        "Review",
        body,
    )
}

fn unsettled(visit: &Visit, call: &UnsettledCall, run: &RunSummary) -> Markup {
    let body = html! {
        (value(call.arguments(), ARGUMENT_CHARS))
        p.meta { "Began " (time(call.began_at())) " · " (line(&run.agent)) (labels(&run.labels)) }
    };
    let heading = html! { code { (line(call.tool())) } " may or may not have had its effect" };
    item(
        heading,
        &visit.link(&["runs", &run.run_id]),
        "Look into it",
        body,
    )
}

fn failures(visit: &Visit, group: &FailureGroup) -> Markup {
    let first = &group.first;
    let verb = match (first.error.is_some(), group.runs) {
        (true, 1) => " has failed",
        (true, _) => " have failed",
        (false, _) => " cannot go on",
    };
    let body = html! {
        p { (line(trouble(first).unwrap_or_default())) }
        p.meta { @if group.runs > 1 { "The first " } @else { "It was " } (time(first.since)) }
    };
    let heading = html! { (count(group.runs, "run")) " of " (line(&first.agent)) (verb) };
    item(
        heading,
        &visit.link(&["failures", &group.id]),
        "Review",
        body,
    )
}

fn pages(visit: &Visit, pages: &[UnsentPage]) -> Markup {
    html! {
        div.card {
            ul.rows {
                @for page in pages {
                    li {
                        a href=(visit.link(&["find", page.about()])) { (line(page.message().unwrap_or("A request for approval"))) }
                        p.meta {
                            @if page.is_given_up() { span.badge.bad { "Given up" } " " }
                            "For " (line(page.receiver())) " · " (time(page.stored_at()))
                            " · " (line(page.last_failure().unwrap_or("not tried yet")))
                        }
                    }
                }
            }
            @let given_up = Vec::from_iter(pages.iter().filter(|it| it.is_given_up()).map(UnsentPage::about));
            @if !given_up.is_empty() && visit.operator.has(Right::Mend) {
                form method="post" action=(visit.link(&["pages", "dismiss"])) {
                    @for id in given_up { input type="hidden" name="about" value=(id); }
                    button { "Dismiss those that were given up" }
                }
            }
        }
    }
}

/// Only the pages that the operator has been shown are dismissed.
pub(super) async fn dismiss_pages(
    Extension(visit): Extension<Visit>,
    axum::Form(shown): axum::Form<Vec<(String, String)>>,
) -> Handled {
    visit.name_with(Right::Mend)?;
    let (filter, shown) = (
        visit.filter().limit(1_000),
        &shown[..shown.len().min(AT_ONCE)],
    );
    let mut next = Some(filter.clone());
    while let Some(part) = next {
        let listing = visit.store.unsent_pages(part).await?;
        for page in listing.items {
            if page.is_given_up() && shown.iter().any(|(_, id)| id == page.about()) {
                visit.store.dismiss_page(page).await?;
            }
        }
        next = listing.next.map(|cursor| filter.clone().after(cursor));
    }
    Ok(visit.go_to(&[], ""))
}
