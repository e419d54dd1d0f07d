//! The page around each screen, and the small parts that screens share. The page holds its own style and
//! script, so it fetches nothing.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::SystemTime;

use agent_core::html::{self, duration, line};
use agent_core::{Name, RunState, RunSummary, Stage};
use axum::response::{Html, IntoResponse, Response};
use base64::prelude::{BASE64_STANDARD, Engine};
use maud::{DOCTYPE, Markup, PreEscaped, html};
use ring::digest::{SHA256, digest};

use super::operator::Right;
use super::problem::Problem;
use super::visit::Visit;

// A browser hashes the text as it has parsed it, and a checkout may have changed the ends of its lines.
static STYLE: LazyLock<String> = LazyLock::new(|| {
    [html::STYLE, include_str!("console.css")]
        .concat()
        .replace('\r', "")
});
static SCRIPT: LazyLock<String> = LazyLock::new(|| include_str!("console.js").replace('\r', ""));

pub(super) static CONTENT_POLICY: LazyLock<String> = LazyLock::new(|| {
    let [style, script] =
        [&*STYLE, &*SCRIPT].map(|it| BASE64_STANDARD.encode(digest(&SHA256, it.as_bytes())));
    format!(
        "default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; img-src data:; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    )
});

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Tab {
    Inbox,
    Runs,
    None,
}

pub(super) struct Screen {
    tab: Tab,
    title: &'static str,
    body: Markup,
    /// The script loads the screen again after this many seconds, and swaps its live parts.
    refresh: Option<u8>,
}

impl Screen {
    pub(super) fn new(tab: Tab, title: &'static str, body: Markup) -> Self {
        Self {
            tab,
            title,
            body,
            refresh: None,
        }
    }

    pub(super) fn refreshed(self, seconds: Option<u8>) -> Self {
        Self {
            refresh: seconds,
            ..self
        }
    }
}

pub(super) fn page(visit: &Visit, screen: Screen) -> Response {
    let operator = &visit.operator;
    let current = |tab| (screen.tab == tab).then_some("page");
    let body = html! {
        a.skip href="#main" { "Skip to the content" }
        header {
            nav {
                a href=(visit.link(&[])) aria-current=[current(Tab::Inbox)] { "Inbox" }
                a href=(visit.link(&["runs"])) aria-current=[current(Tab::Runs)] { "Runs" }
            }
            form role="search" action=(visit.link(&["find"])) {
                input type="search" name="q" required aria-label="Find a key or an id" placeholder="Find a key or an id";
            }
            span.quiet {
                (line(&operator.name))
                @for (_, value) in &operator.labels { " · " (line(value)) }
                @if !operator.has(Right::Approve) && !operator.has(Right::Mend) { " · can only read" }
            }
        }
        main #main data-refresh=[screen.refresh] {
            p #stale .notice.wait role="status" hidden {}
            (screen.body)
        }
    };
    document(screen.title, body).into_response()
}

/// A page for somebody who has not logged in.
pub(super) fn bare(problem: &Problem) -> Response {
    (
        problem.status,
        document(problem.title, html! { main { (problem.body(None)) } }),
    )
        .into_response()
}

fn document(title: &str, body: Markup) -> Html<String> {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Agents" }
                link rel="icon" href="data:,";
                style { (PreEscaped(&*STYLE)) }
                script type="module" { (PreEscaped(&*SCRIPT)) }
            }
            body { (body) }
        }
    };
    Html(document.into_string())
}

/// How long ago it was, or how long until then. The script adds the local time for a pointer to show.
pub(super) fn time(at: SystemTime) -> Markup {
    let words = match at.elapsed() {
        Ok(ago) if ago.as_secs() < 120 => "just now".to_owned(),
        Ok(ago) => format!("{} ago", duration(ago)),
        Err(ahead) if ahead.duration().as_secs() < 10 => "just now".to_owned(),
        Err(ahead) => format!("in {}", duration(ahead.duration())),
    };
    // The format ends with the year 9999.
    let last = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    let exact = humantime::format_rfc3339_seconds(at.min(last)).to_string();
    html! { time datetime=(exact) title=(exact) { (words) } }
}

/// Such as `1 run` or `12,000 runs`.
pub(super) fn count(number: u64, noun: &str) -> String {
    let digits = number.to_string();
    let groups = digits
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", Vec::from_iter(groups).join(","))
}

pub(super) fn state_words(state: RunState) -> &'static str {
    match state {
        RunState::Queued => "Waits its turn",
        RunState::Ready => "Waits for a worker",
        RunState::Running => "Running",
        RunState::Waiting => "Waits for approval",
        RunState::Done => "Done",
        RunState::Failed => "Failed",
        RunState::Scheduled => "Scheduled",
        other => other.as_str(),
    }
}

pub(super) fn badge(run: &RunSummary) -> Markup {
    let is_cancelled = run
        .error
        .as_ref()
        .is_some_and(|it| it.stage == Stage::Cancelled);
    let (tone, words) = match run.state {
        _ if is_cancelled => ("", "Cancelled"),
        _ if run.obstacle.is_some() => ("bad", "Cannot go on"),
        RunState::Done => ("good", state_words(run.state)),
        RunState::Failed => ("bad", state_words(run.state)),
        RunState::Waiting => ("wait", state_words(run.state)),
        RunState::Running | RunState::Ready => ("busy", state_words(run.state)),
        _ => ("", state_words(run.state)),
    };
    html! { span.badge.(tone) { (words) } }
}

pub(super) fn labels(labels: &BTreeMap<Name, Name>) -> Markup {
    html! { @for (name, value) in labels { " · " (line(name)) " " (line(value)) } }
}

/// To the cent, unless it is less than one.
pub(super) fn cost(run: &RunSummary) -> Option<String> {
    let cost = run.usage.cost?;
    Some(if cost.as_dollars() < 0.01 {
        format!("{cost:.4}")
    } else {
        format!("{cost:.2}")
    })
}

/// What a run has failed with, or what keeps it from going on.
pub(super) fn trouble(run: &RunSummary) -> Option<&str> {
    run.error
        .as_ref()
        .map(|error| &*error.message)
        .or(run.obstacle.as_deref())
}
