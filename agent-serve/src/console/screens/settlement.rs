//! Settling a call whose outcome is unknown.

use agent_core::html::{line, text, value};
use agent_core::{RunSummary, Settlement, SettlementKind, UnsettledCall};
use axum::extract::Path;
use axum::{Extension, Form};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use maud::{Markup, html};
use serde::Deserialize;

use super::{Handled, Id, typed};
use crate::console::layout::time;
use crate::console::operator::Right;
use crate::console::problem::Problem;
use crate::console::visit::Visit;

const FINDINGS: [(SettlementKind, &str, &str); 3] = [
    (
        SettlementKind::Done,
        "It had its effect",
        "The model gets what you write below as the tool's result.",
    ),
    (
        SettlementKind::Repeat,
        "It had no effect, so run it again",
        "It runs under the same idempotency key.",
    ),
    (
        SettlementKind::NotDone,
        "It had no effect, so let the model decide",
        "The model is told what you write below, and may make a new call.",
    ),
];

pub(super) fn card(visit: &Visit, run: &RunSummary, call: &UnsettledCall) -> Markup {
    // The key ends in an id that the model chose, whose line ends a form would change.
    let key = BASE64_URL_SAFE_NO_PAD.encode(call.idempotency_key());
    html! {
        section.card.urgent {
            h3 { code { (line(call.tool())) } " may or may not have had its effect" }
            (value(call.arguments(), 10_000))
            p.meta { "Attempt " (call.attempt()) " began " (time(call.began_at())) "." }
            p { "Look this idempotency key up at whatever the tool changes:" }
            div.copy {
                div.literal { (text(call.idempotency_key(), 1_000)) }
                button type="button" data-copy=(key) hidden { "Copy" }
            }
            @if visit.operator.has(Right::Mend) {
                form method="post" action=(visit.link(&["runs", &run.run_id, "settle"])) {
                    input type="hidden" name="call" value=(key);
                    input type="hidden" name="attempt" value=(call.attempt());
                    fieldset {
                        legend { "What have you found?" }
                        @for (kind, finding, then) in FINDINGS {
                            label.choice {
                                input type="radio" name="found" value=(kind) required;
                                span { (finding) small.quiet { (then) } }
                            }
                        }
                    }
                    label.finding { "The result, or the reason" textarea name="text" {} }
                    button.primary { "Settle" }
                }
            }
        }
    }
}

#[derive(Deserialize)]
pub(super) struct Finding {
    call: String,
    attempt: u32,
    found: SettlementKind,
    #[serde(default)]
    text: String,
}

pub(super) async fn settle(
    Extension(visit): Extension<Visit>,
    Path(id): Path<Id>,
    Form(finding): Form<Finding>,
) -> Handled {
    let (by, run) = (
        visit.name_with(Right::Mend)?,
        visit.find(&id.console_id).await?,
    );
    let key = BASE64_URL_SAFE_NO_PAD
        .decode(finding.call)
        .ok()
        .and_then(|key| String::from_utf8(key).ok());
    let key = key.ok_or_else(Problem::not_found)?;
    // The store settles a call of any run by its key, and this one may be of a run that is hidden.
    visit
        .store
        .find(&key, visit.filter_for(&run))
        .await?
        .ok_or_else(Problem::not_found)?;
    let settlement = match finding.found {
        SettlementKind::Done => Settlement::done(typed(
            &finding.text,
            "Go back, and write the result that the model is to get.",
        )?),
        SettlementKind::Repeat => Settlement::repeat(),
        _ => Settlement::not_done(typed(
            &finding.text,
            "Go back, and write the reason that the model is to be told.",
        )?),
    };
    let settled = visit
        .store
        .settle(&key, by, settlement.for_attempt(finding.attempt))
        .await;
    settled.map_err(|error| Problem::from(error).about(&run))?;
    Ok(visit.go_to(&["runs", &run.run_id], ""))
}
