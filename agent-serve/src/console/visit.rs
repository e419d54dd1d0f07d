//! One request of an operator who has logged in.

use agent_core::{Filter, RunSummary, Store};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::layout::{self, Screen};
use super::operator::{Operator, Right};
use super::problem::Problem;

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');

#[derive(Clone)]
pub(super) struct Visit {
    pub(super) store: Store,
    pub(super) operator: Operator,
    /// The path under which the console is nested, with no slash at its end.
    base: String,
}

impl Visit {
    pub(super) fn new(store: Store, operator: Operator, base: String) -> Self {
        Self {
            store,
            operator,
            base,
        }
    }

    /// Every list begins with this filter, which passes only what the operator may see.
    pub(super) fn filter(&self) -> Filter {
        let labels = self.operator.labels.iter();
        labels.fold(Filter::new(), |filter, (name, value)| {
            filter.label(name, value)
        })
    }

    /// Passes only this run.
    pub(super) fn filter_for(&self, run: &RunSummary) -> Filter {
        self.filter().agent(&run.agent).key(&run.key)
    }

    /// The run that an id belongs to, if the operator may see it.
    pub(super) async fn find(&self, id: &str) -> Result<RunSummary, Problem> {
        let found = self.store.find(storable(id)?, self.filter()).await?;
        found.ok_or_else(Problem::not_found)
    }

    /// Gives the operator's name, if they have the right.
    pub(super) fn name_with(&self, right: Right) -> Result<&str, Problem> {
        let text = match right {
            _ if self.operator.has(right) => return Ok(&self.operator.name),
            Right::Approve => "You cannot answer approvals, and nothing was done.",
            Right::Mend => "You cannot mend runs, and nothing was done.",
        };
        Err(Problem::new(
            StatusCode::FORBIDDEN,
            "You may not do that",
            text,
        ))
    }

    /// The address that is made of these segments.
    pub(super) fn link(&self, segments: &[&str]) -> String {
        let path = segments
            .iter()
            .map(|segment| format!("/{}", encoded(segment)));
        let link = format!("{}{}", self.base, path.collect::<String>());
        if link.is_empty() {
            "/".to_owned()
        } else {
            link
        }
    }

    /// Sends the browser on after an action, so that a reload does not repeat it.
    pub(super) fn go_to(&self, segments: &[&str], query: &str) -> Response {
        let mark = if query.is_empty() { "" } else { "?" };
        Redirect::to(&format!("{}{mark}{query}", self.link(segments))).into_response()
    }

    pub(super) fn show(&self, screen: Screen) -> Response {
        layout::page(self, screen)
    }
}

pub(super) fn encoded(text: &str) -> String {
    utf8_percent_encode(text, ESCAPED).to_string()
}

/// Postgres fails on a NUL, and no run there has one.
pub(super) fn storable(text: &str) -> Result<&str, Problem> {
    Some(text)
        .filter(|it| !it.contains('\0'))
        .ok_or_else(Problem::not_found)
}
