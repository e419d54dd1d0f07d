//! The form in which a person changes a call's arguments. A field keeps its type, and one that the person
//! leaves alone keeps its very value.

use std::collections::HashMap;

use agent_core::html::{json, line};
use agent_core::{Approval, Value};
use maud::{Markup, html};

use crate::console::problem::Problem;
use crate::console::visit::Visit;

/// An argument past these limits has no field, and stays as it is.
const MAX_FIELDS: usize = 50;
const MAX_FIELD_BYTES: usize = 10_000;

struct Field<'a> {
    /// The form's name for it. The argument's own may be any text.
    id: String,
    name: &'a str,
    kind: Kind,
    text: String,
}

#[derive(PartialEq)]
enum Kind {
    Number,
    Line,
    /// It is any other value, or text with a character that a form would hide or change.
    Json,
}

fn fields(approval: &Approval) -> Vec<Field<'_>> {
    let arguments = approval.arguments().as_object().into_iter().flatten();
    // The order of a map depends on how the program was built, and the form may go to another replica.
    let mut arguments = Vec::from_iter(arguments);
    arguments.sort_by_key(|(name, _)| *name);
    let fields =
        arguments
            .into_iter()
            .take(MAX_FIELDS)
            .enumerate()
            .map(|(place, (name, value))| {
                let (kind, text) = match (value, json(value)) {
                    (Value::Number(_), json) => (Kind::Number, json),
                    (Value::String(text), json) if !json.contains('\\') => {
                        (Kind::Line, text.clone())
                    }
                    (_, json) => (Kind::Json, json),
                };
                Field {
                    id: format!("field-{place}"),
                    name,
                    kind,
                    text,
                }
            });
    fields
        .filter(|field| field.text.len() <= MAX_FIELD_BYTES)
        .collect()
}

pub(super) fn has_fields(approval: &Approval) -> bool {
    approval
        .arguments()
        .as_object()
        .is_some_and(|fields| !fields.is_empty())
}

pub(super) fn form(visit: &Visit, approval: &Approval) -> Markup {
    let action = visit.link(&["approvals", approval.id()]);
    html! {
        form.amendment method="post" action=(action) {
            div.label { "What it is to run with instead" }
            @for (place, field) in fields(approval).iter().enumerate() {
                @let is_cents = field.kind == Kind::Number && field.name.to_lowercase().ends_with("cents");
                div {
                    label for=(field.id) { (line(field.name)) @if field.kind == Kind::Json { span.quiet { " as JSON" } } }
                    @if field.kind == Kind::Json {
                        textarea.literal id=(field.id) name=(field.id) rows=(field.text.lines().count().min(12)) { (field.text) }
                    } @else {
                        input id=(field.id) name=(field.id) value=(field.text) autofocus[place == 0] autocomplete="off" data-cents[is_cents];
                        @if is_cents { output.amount for=(field.id) {} }
                    }
                }
            }
            div.actions {
                button.primary name="action" value="change" { "Approve as changed" }
                a.button href=(action) { "Back" }
            }
        }
    }
}

pub(super) fn arguments(
    approval: &Approval,
    given: &HashMap<String, String>,
) -> Result<Value, Problem> {
    let mut arguments = approval.arguments().clone();
    for field in fields(approval) {
        let text = given.get(&field.id).map(|text| text.replace("\r\n", "\n"));
        let Some(text) = text.filter(|text| *text != field.text) else {
            continue;
        };
        let refusal = |what: String| {
            Problem::invalid(format!(
                "Nothing was approved. Go back, and make `{:.100}` {what}.",
                field.name
            ))
        };
        arguments[field.name] = match field.kind {
            Kind::Line => text.into(),
            Kind::Number => Value::Number(text.trim().parse().map_err(|_| {
                refusal("a number, such as 1250 or 12.5, with no commas or units".to_owned())
            })?),
            Kind::Json => text
                .parse()
                .map_err(|error| refusal(format!("valid JSON: {error}")))?,
        };
    }
    Ok(arguments)
}
