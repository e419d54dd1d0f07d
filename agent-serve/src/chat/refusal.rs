//! A response that refuses a request. The client shows its text to the visitor.

use agent_core::{StoreError, StoreErrorKind};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};

use crate::login::NoLogin;

#[derive(Debug)]
pub(super) struct Refusal(StatusCode, String);

impl Refusal {
    pub(super) fn new(status: StatusCode, why: impl Into<String>) -> Self {
        Self(status, why.into())
    }

    pub(super) fn invalid(why: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, why)
    }

    pub(super) fn too_large(why: impl Into<String>) -> Self {
        Self::new(StatusCode::PAYLOAD_TOO_LARGE, why)
    }

    pub(super) fn conflict(why: impl Into<String>) -> Self {
        Self::new(StatusCode::CONFLICT, why)
    }

    pub(super) fn unavailable() -> Self {
        let why = "The chat is unavailable. Try again in a moment.";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, why)
    }
}

/// A store's words are for the operator, so they go to the log.
impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        let refusal = match error.kind() {
            StoreErrorKind::NotFound => {
                return Self::new(StatusCode::NOT_FOUND, "This chat has no such message.");
            }
            StoreErrorKind::Unavailable => Self::unavailable(),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The chat has failed."),
        };
        tracing::error!(%error, "the store has refused a chat's request");
        refusal
    }
}

impl From<NoLogin> for Refusal {
    fn from(why: NoLogin) -> Self {
        match why {
            NoLogin::Stranger => Self::new(StatusCode::UNAUTHORIZED, "Please sign in."),
            NoLogin::Failed => Self::unavailable(),
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        (
            self.0,
            [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
            self.1,
        )
            .into_response()
    }
}
