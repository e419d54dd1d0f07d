//! The bodies that pagers expect.

use serde_json::{Value, json};

const PAGERDUTY_SUMMARY_BYTES: usize = 1024;
/// PagerDuty refuses an event over 512 KB.
const PAGERDUTY_DETAILS_BYTES: usize = 400_000;
const SLACK_TEXT_BYTES: usize = 4000;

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
        let detail = [
            text("tool"),
            text("message").or(text("reason")).or(asked.as_deref()),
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
                let place = fitted(&place, SLACK_TEXT_BYTES / 4, slack_escape);
                json!({
                    "text": fitted(&summary, SLACK_TEXT_BYTES - place.len(), slack_escape) + &place
                })
            }
            Self::PagerDuty {
                routing_key,
                severity,
            } => {
                let fits = context.to_string().len() <= PAGERDUTY_DETAILS_BYTES;
                let payload = json!({
                    "summary": fitted(&summary, PAGERDUTY_SUMMARY_BYTES, |_| None),
                    "source": fitted(
                        text("agent").filter(|name| !name.is_empty()).unwrap_or("agent"),
                        255,
                        |_| None
                    ),
                    "severity": severity,
                    "custom_details": if fits { context.clone() } else {
                        json!({"run_id": context["run_id"]})
                    },
                });
                json!({
                    "routing_key": routing_key,
                    "event_action": "trigger",
                    "dedup_key": text("group").unwrap_or(key),
                    "payload": payload
                })
            }
        }
    }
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
    for c in text.chars() {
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
