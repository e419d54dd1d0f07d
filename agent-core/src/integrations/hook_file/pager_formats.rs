//! The bodies that pagers expect.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::UnknownCall;
use crate::integrations::visible::visible;

const PAGERDUTY_SUMMARY_BYTES: usize = 1024;
/// PagerDuty refuses an event over 512 KB.
const PAGERDUTY_DETAILS_BYTES: usize = 400_000;
/// How many unknown calls stay in details that are too large.
const PAGERDUTY_CALLS: usize = 500;
const SLACK_TEXT_BYTES: usize = 4000;
/// The room that is kept for a durable run's key.
const KEY_BYTES: usize = 300;
const LINK_BYTES: usize = 500;

pub(super) enum Format {
    Json,
    Slack,
    PagerDuty {
        routing_key: String,
        severity: &'static str,
    },
}

impl Format {
    pub(super) fn pagerduty() -> Self {
        Self::PagerDuty {
            routing_key: String::new(),
            severity: "error",
        }
    }

    pub(super) fn body(&self, context: &Value, key: &str) -> Value {
        let text = |field: &str| context[field].as_str();
        let what = text("stage").or(text("event")).unwrap_or_default();
        let asked = context["reasons"].as_array().map(|reasons| {
            let reasons: Vec<_> = reasons.iter().filter_map(Value::as_str).collect();
            format!("{}: {}", reasons.join("; "), context["arguments"])
        });
        // The unknown calls end the message, where a cut would take them first.
        let unknown = Vec::deserialize(&context["unknown_calls"]).unwrap_or_default();
        let named = UnknownCall::describe_all(&unknown);
        let message = text("message").map(|all| all.strip_suffix(&named).unwrap_or(all));
        let detail = [
            text("tool"),
            message.or(text("reason")).or(asked.as_deref()),
        ]
        .into_iter()
        .flatten();
        let more = context["count"]
            .as_u64()
            .map(|count| format!("{count} more like this: "))
            .unwrap_or_default();
        let summary = detail.fold(
            format!("{more}{}: {what}", text("agent").unwrap_or_default()),
            |line, part| line + ": " + part,
        );
        match self {
            Self::Json => context.clone(),
            Self::Slack => {
                let id = match (context["ids"].as_array(), text("id")) {
                    (Some(ids), _) => {
                        let ids: Vec<_> = ids.iter().filter_map(Value::as_str).collect();
                        format!(", errors {}", ids.join(" "))
                    }
                    (None, Some(id)) if asked.is_some() => format!(", approval {id}"),
                    (None, Some(id)) => format!(", error {id}"),
                    (None, None) => String::new(),
                };
                let place = format!(
                    "\nsession {}, turn {}{id}",
                    text("session_id").unwrap_or_default(),
                    context["turn"]
                );
                let key = text("key").map(|key| format!("\nkey {key}"));
                let link = text("link").map(|link| format!("\n{link}"));
                let end = fitted(&listed(&unknown), SLACK_TEXT_BYTES / 2, slack_escape)
                    + &fitted(&key.unwrap_or_default(), KEY_BYTES, slack_escape)
                    + &fitted(&place, SLACK_TEXT_BYTES / 4, slack_escape)
                    + &fitted(&link.unwrap_or_default(), LINK_BYTES, slack_escape);
                json!({"text": fitted(&summary, SLACK_TEXT_BYTES - end.len(), slack_escape) + &end})
            }
            Self::PagerDuty {
                routing_key,
                severity,
            } => {
                let fits = context.to_string().len() <= PAGERDUTY_DETAILS_BYTES;
                let run_key = text("key").map(|key| format!(" (key {key})"));
                let end = fitted(&run_key.unwrap_or_default(), KEY_BYTES, |_| None)
                    + &fitted(&named, PAGERDUTY_SUMMARY_BYTES / 2, |_| None);
                let start = fitted(&summary, PAGERDUTY_SUMMARY_BYTES - end.len(), |_| None);
                let mut brief = json!({"run_id": context["run_id"]});
                if let Some(run_key) = text("key") {
                    brief["key"] = json!(fitted(run_key, KEY_BYTES, |_| None));
                }
                if !unknown.is_empty() {
                    brief["unknown_calls"] = json!(unknown[..unknown.len().min(PAGERDUTY_CALLS)]);
                }
                let payload = json!({
                    "summary": start + &end,
                    "source": fitted(
                        text("agent").filter(|name| !name.is_empty()).unwrap_or("agent"),
                        255,
                        |_| None
                    ),
                    "severity": severity,
                    "custom_details": if fits { context.clone() } else { brief },
                });
                let mut event = json!({
                    "routing_key": routing_key,
                    "event_action": "trigger",
                    "dedup_key": dedup_key(text("group").unwrap_or(key)),
                    "payload": payload
                });
                if let Some(link) = text("link") {
                    event["links"] = json!([{"href": link, "text": "Open in the console"}]);
                }
                event
            }
        }
    }
}

/// PagerDuty takes 255 characters. An id that is longer begins with its run's key, and is told from
/// others by its end.
fn dedup_key(id: &str) -> &str {
    let start = id.char_indices().rev().take(255).last();
    &id[start.map_or(0, |(start, _)| start)..]
}

/// The count and then a line for each call. It is empty if there are none.
fn listed(calls: &[UnknownCall]) -> String {
    if calls.is_empty() {
        return String::new();
    }
    let lines: String = calls.iter().map(|call| format!("\n• {call}")).collect();
    format!("\ncalls whose outcome is unknown: {}{lines}", calls.len())
}

/// These three are all that Slack reads as mentions and links.
fn slack_escape(c: char) -> Option<&'static str> {
    [('&', "&amp;"), ('<', "&lt;"), ('>', "&gt;")]
        .into_iter()
        .find(|(special, _)| *special == c)
        .map(|(_, entity)| entity)
}

/// Escaped and cut to `bytes`, never in the middle of a character or an escape.
fn fitted(text: &str, bytes: usize, escape: fn(char) -> Option<&'static str>) -> String {
    let mut fitted = String::new();
    for c in visible(text).chars() {
        let mut buffer = [0; 4];
        let piece = escape(c).unwrap_or_else(|| c.encode_utf8(&mut buffer));
        if fitted.len() + piece.len() + '…'.len_utf8() > bytes {
            fitted.push('…');
            break;
        }
        fitted.push_str(piece);
    }
    fitted
}

#[cfg(test)]
mod tests {
    use super::dedup_key;

    #[test]
    fn a_dedup_key_is_the_last_255_characters_of_a_long_id() {
        let end = "請".repeat(250) + "run-1";
        assert_eq!(dedup_key(&format!("desk/{end}")), end);
        assert_eq!(dedup_key("run-1"), "run-1");
    }
}
