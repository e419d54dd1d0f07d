//! The error that a run has ended with.

use maud::html;

use super::{Html, line, text};
use crate::vocabulary::error::ErrorRecord;
use crate::vocabulary::tool::UnknownCall;

const ROOM: usize = 2_000;
const MAX_LINES: usize = 200;

/// An error with its causes, the calls that it has left unknown and the failures that were kept beside it.
pub fn failure(error: &ErrorRecord) -> Html {
    let named = UnknownCall::describe_all(&error.unknown_calls);
    let message = error.message.strip_suffix(&named).unwrap_or(&error.message);
    let causes = error
        .causes
        .iter()
        .filter(|cause| !error.message.contains(*cause));
    let markup = html! {
        div.failure {
            (text(message, ROOM))
            dl {
                @for cause in causes.take(MAX_LINES) { dt { "caused by" } dd { (text(cause, ROOM)) } }
                @for call in error.unknown_calls.iter().take(MAX_LINES) {
                    dt { "outcome unknown" }
                    dd { code { (line(call.tool())) } ", idempotency key " code { (line(call.idempotency_key())) } }
                }
                @for beside in error.suppressed.iter().take(MAX_LINES) {
                    dt { "suppressed" } dd { (text(&beside.to_string(), ROOM)) }
                }
                dt { "error" }
                dd { code { (line(&error.id)) } " · " (error.stage) " in " (line(&error.path.join(" › "))) }
            }
        }
    };
    Html::new(
        markup,
        error.unknown_calls.len().max(error.suppressed.len()) <= MAX_LINES,
    )
}
