//! The screens, each with the actions that it offers.

mod amendment;
mod approval;
mod failures;
mod inbox;
mod plan;
mod run;
mod runs;
mod settlement;

use axum::Router;
use axum::response::Response;
use axum::routing::{get, post};
use serde::Deserialize;

use super::problem::Problem;

type Handled = Result<Response, Problem>;

/// The parameter is found by its name, since the user's own path may have others.
#[derive(Deserialize)]
struct Id {
    console_id: String,
}

pub(super) fn router<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/", get(inbox::show))
        .route("/pages/dismiss", post(inbox::dismiss_pages))
        .route("/find", get(runs::search))
        .route("/find/{console_id}", get(runs::follow_link))
        .route("/runs", get(runs::show))
        .route("/runs/{console_id}", get(run::show).post(run::act))
        .route("/runs/{console_id}/json", get(run::json))
        .route("/runs/{console_id}/retry", get(plan::show))
        .route("/runs/{console_id}/settle", post(settlement::settle))
        .route(
            "/approvals/{console_id}",
            get(approval::show).post(approval::answer),
        )
        .route(
            "/failures/{console_id}",
            get(failures::show).post(failures::act),
        )
}

/// What a person has typed, without the carriage returns that a form adds. `if_empty` says what is missing.
fn typed(text: &str, if_empty: &str) -> Result<String, Problem> {
    match text.trim() {
        "" => Err(Problem::invalid(if_empty)),
        text => Ok(text.replace("\r\n", "\n")),
    }
}
