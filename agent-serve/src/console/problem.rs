//! A request that the console cannot serve, in words for the operator.

use agent_core::html::text;
use agent_core::{Name, RunSummary, StoreError, StoreErrorKind};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use maud::{Markup, html};

use super::layout::{Screen, Tab};
use super::visit::Visit;

#[derive(Clone)]
pub(super) struct Problem {
    pub(super) status: StatusCode,
    pub(super) title: &'static str,
    text: String,
    /// The store's own words, which may name its address.
    cause: Option<String>,
    /// The id of the run that it is about.
    run_id: Option<Name>,
}

impl Problem {
    pub(super) fn new(status: StatusCode, title: &'static str, text: impl Into<String>) -> Self {
        Self {
            status,
            title,
            text: text.into(),
            cause: None,
            run_id: None,
        }
    }

    /// A run that is hidden from the operator gets the same words as one that does not exist.
    pub(super) fn not_found() -> Self {
        let text = "No run that you can see has this key or id. It may have been pruned, or may not be a durable one.";
        Self::new(StatusCode::NOT_FOUND, "Nothing was found", text)
    }

    pub(super) fn invalid(text: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "That cannot be used", text)
    }

    pub(super) fn about(self, run: &RunSummary) -> Self {
        Self {
            run_id: Some(run.run_id.clone()),
            ..self
        }
    }

    /// `visit` is `None` for a stranger.
    pub(super) fn body(&self, visit: Option<&Visit>) -> Markup {
        let sees_all = visit.is_some_and(|it| it.operator.labels.is_empty());
        html! {
            div.empty role="alert" {
                h1 { (self.title) }
                (text(&self.text, 1_000))
                @if let Some(cause) = self.cause.as_ref().filter(|_| sees_all) {
                    div.quiet { (text(cause, 1_000)) }
                }
                @if let Some((visit, run_id)) = visit.zip(self.run_id.as_ref()) {
                    p { a href=(visit.link(&["runs", run_id])) { "See the run as it is now, and who did what" } }
                }
            }
        }
    }

    pub(super) fn page(&self, visit: &Visit) -> Response {
        let screen = Screen::new(Tab::None, self.title, self.body(Some(visit)));
        (self.status, visit.show(screen)).into_response()
    }
}

impl From<StoreError> for Problem {
    fn from(error: StoreError) -> Self {
        let (status, title, text) = match error.kind() {
            StoreErrorKind::NotFound => return Self::not_found(),
            StoreErrorKind::Invalid | StoreErrorKind::TooLarge => {
                return Self::invalid(sentence(&error));
            }
            StoreErrorKind::Conflict => {
                return Self::new(
                    StatusCode::CONFLICT,
                    "Nothing more was done",
                    sentence(&error),
                );
            }
            StoreErrorKind::Unavailable => (
                StatusCode::SERVICE_UNAVAILABLE,
                "The store is down",
                "The console cannot reach it, so it cannot tell what needs you. If you have just pressed a \
                 button, check afterwards whether that took effect.",
            ),
            _ => (
                StatusCode::INTERNAL_SERVER_ERROR,
                "The store cannot give this",
                "Nothing was changed.",
            ),
        };
        tracing::error!(%error, "the store has refused the console's request");
        Self {
            cause: Some(error.to_string()),
            ..Self::new(status, title, text)
        }
    }
}

/// The guard makes the page, since that needs to know who is visiting.
impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        (self.status, axum::Extension(self)).into_response()
    }
}

fn sentence(error: &StoreError) -> String {
    let words = error.to_string();
    let mut letters = words.chars();
    let first = letters.next().into_iter().flat_map(char::to_uppercase);
    first.chain(letters).chain(['.']).collect()
}
