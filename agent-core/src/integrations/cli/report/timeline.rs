//! A run's events as rows.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use crate::integrations::cli::scan::Summary;
use crate::integrations::html::rows::{Detail, Row};
use crate::integrations::html::{text, value};
use crate::vocabulary::text::shortened;
use crate::{
    Content, ErrorRecord, Event, Media, ModelErrorRecord, Outcome, Payload, SuppressedRecord,
};

const MAX_ROWS: usize = 200;
const MAX_CHARS: usize = 300;
const MAX_MEDIA: usize = 8;

pub(super) struct Timeline {
    pub(super) run: Summary,
    pub(super) rows: Vec<Row>,
    pub(super) rows_left_out: usize,
    /// The failures of listeners that came after it are among its suppressed ones.
    pub(super) error: Option<ErrorRecord>,
    /// The rows that have begun and not ended, by run and by `agent`, `model` or a call's id.
    open: HashMap<(String, String), usize>,
    /// The latest turn of each run that has its reply, which a resumed run does not ask for again.
    replied: HashMap<crate::Name, u32>,
}

fn plain(detail: impl ToString) -> Option<Detail> {
    let detail = detail.to_string();
    (!detail.is_empty()).then(|| Detail::Plain(text(detail.trim(), MAX_CHARS)))
}

fn attachments(media: &[Media]) -> impl Iterator<Item = Detail> {
    media.iter().take(MAX_MEDIA).cloned().map(Detail::Media)
}

fn is_failure(outcome: Outcome) -> bool {
    !matches!(outcome, Outcome::Success | Outcome::Suspended)
}

fn told(error: &ModelErrorRecord) -> String {
    format!("{}: {}", error.kind, error.message)
}

impl Timeline {
    pub(super) fn new(run: Summary) -> Self {
        Self {
            run,
            rows: Vec::new(),
            rows_left_out: 0,
            error: None,
            open: HashMap::new(),
            replied: HashMap::new(),
        }
    }

    pub(super) fn add(&mut self, event: &Event, time: SystemTime, depth: usize) {
        match event.payload() {
            Payload::MessageEnd { .. } if self.rows.len() < MAX_ROWS => {
                self.replied.insert(event.run_id().into(), event.turn());
            }
            Payload::TurnStart { .. }
                if self.replied.get(event.run_id()) == Some(&event.turn()) =>
            {
                return;
            }
            _ => {}
        }
        let mut at = At {
            now: time.duration_since(self.run.started).unwrap_or_default(),
            timeline: self,
            event,
            depth,
        };
        let turn = format!("turn {}", event.turn());
        match event.payload() {
            Payload::AgentStart { .. } if depth > 0 => {
                at.begin("agent", "agent", event.agent(), "")
            }
            Payload::AgentStart { resumed: true, .. } => at.point("resumed", "", ""),
            Payload::AgentEnd {
                outcome: Outcome::Suspended,
                ..
            } if depth == 0 => at.point("suspended", "", ""),
            Payload::AgentEnd { outcome, .. } => at.end("agent", is_failure(*outcome), outcome),
            Payload::ApprovalRequested {
                id, tool, reasons, ..
            } => at.point(
                "approval",
                tool,
                format_args!("{} ({id})", reasons.join("; ")),
            ),
            Payload::TurnStart {
                input,
                inbox,
                history,
                ..
            } => {
                if let Some(history) = history {
                    at.point(
                        "history",
                        "",
                        format_args!("{} messages were given", history.len()),
                    );
                }
                if let Some(input) = input {
                    at.said("input", input);
                }
                for message in inbox {
                    at.said("inbox", message);
                }
                at.begin("model", "model", &turn, "");
            }
            Payload::MessageEnd {
                message,
                model,
                usage,
                ..
            } => {
                let cost = usage
                    .cost
                    .map(|cost| format!(", {cost}"))
                    .unwrap_or_default();
                at.end(
                    "model",
                    false,
                    format_args!(
                        "({model}, {} tokens{cost}) {}",
                        usage.total_tokens(),
                        message.content()
                    ),
                );
            }
            Payload::TurnEnd { .. } => at.end("model", true, "no reply"),
            Payload::Retry {
                error: Some(error),
                delay_ms,
                ..
            } => {
                at.end("model", true, told(error));
                at.begin(
                    "retry",
                    "model",
                    &turn,
                    format_args!("after {delay_ms} ms:"),
                );
            }
            Payload::Retry { parse_error, .. } => {
                at.point("repair", &turn, parse_error.as_deref().unwrap_or_default())
            }
            Payload::ModelSelect { from, to, error } => {
                at.point("failover", &format!("{from} → {to}"), told(error))
            }
            Payload::Compaction {
                bytes_before,
                bytes_after,
                ahead,
                ..
            } => {
                at.point(
                    "compaction",
                    if *ahead { "ahead" } else { "" },
                    format_args!("{bytes_before} → {bytes_after} bytes"),
                );
            }
            Payload::ToolExecutionStart {
                tool,
                call_id,
                arguments,
                ..
            } => {
                let has_arguments = !arguments.is_null() && **arguments != serde_json::json!({});
                let arguments = has_arguments.then(|| Detail::Plain(value(arguments, MAX_CHARS)));
                at.begin("tool", call_id, tool, "");
                at.add_to(call_id, arguments);
            }
            Payload::ToolExecutionEnd {
                call_id,
                outcome,
                content,
                ..
            } => {
                let result = content.as_ref().map_or(outcome.as_str(), Content::text);
                let media = content
                    .iter()
                    .flat_map(|content| attachments(content.media()));
                let label = if is_failure(*outcome) {
                    "error"
                } else {
                    "result"
                };
                at.add_to(
                    call_id,
                    [Detail::Labelled(label, text(result, MAX_CHARS))]
                        .into_iter()
                        .chain(media),
                );
                at.end(call_id, is_failure(*outcome), "");
            }
            Payload::ToolRecovery {
                action,
                failure,
                message,
                ..
            } => {
                at.point(
                    "recovery",
                    action.as_str(),
                    message.as_deref().unwrap_or(failure.as_str()),
                );
            }
            Payload::PermissionDenied {
                at: point,
                hook,
                tool,
                reason,
            } => {
                at.point(
                    "blocked",
                    tool.as_deref().unwrap_or(point.as_str()),
                    format_args!("{reason} ({hook})"),
                );
            }
            Payload::LimiterWait { model, waited_ms } => {
                at.point("limiter", model, format_args!("waited {waited_ms} ms"))
            }
            Payload::SkillChosen { skill } => at.point("skill", skill, ""),
            Payload::KnowledgeUsed { knowledge } => at.point("knowledge", knowledge, ""),
            Payload::ListenerFailed { listener, message } => {
                at.point("listener", listener, message);
                if let Some(error) = self
                    .error
                    .as_mut()
                    .filter(|it| it.suppressed.len() < MAX_ROWS)
                {
                    let (who, message) = (listener.clone(), shortened(message, MAX_CHARS));
                    error.suppressed.push(SuppressedRecord {
                        who,
                        message,
                        count: 1,
                    });
                }
            }
            Payload::Error { error } => {
                at.point("error", error.stage.as_str(), &error.message);
                if depth == 0 {
                    self.error = Some(ErrorRecord::clone(error));
                }
            }
            _ => {}
        }
    }
}

/// One event's place in a timeline.
struct At<'a> {
    timeline: &'a mut Timeline,
    event: &'a Event,
    now: Duration,
    depth: usize,
}

impl At<'_> {
    fn point(&mut self, kind: &'static str, name: &str, detail: impl ToString) {
        if self.timeline.rows.len() == MAX_ROWS {
            return self.timeline.rows_left_out += 1;
        }
        let (depth, failed) = (
            self.depth - usize::from(kind == "agent"),
            ["error", "listener", "blocked"].contains(&kind),
        );
        let (details, row) = (
            Vec::from_iter(plain(detail)),
            Row::new(kind, name, depth, self.now),
        );
        self.timeline.rows.push(Row {
            failed,
            details,
            ..row
        });
    }

    fn said(&mut self, kind: &'static str, content: &Content) {
        let place = self.timeline.rows.len();
        self.point(kind, "", content);
        if let Some(row) = self.timeline.rows.get_mut(place) {
            row.details.extend(attachments(content.media()));
        }
    }

    /// Adds to a row that has begun and not ended.
    fn add_to(&mut self, key: &str, details: impl IntoIterator<Item = Detail>) {
        let key = (self.event.run_id().to_owned(), key.to_owned());
        if let Some(place) = self.timeline.open.get(&key) {
            self.timeline.rows[*place].details.extend(details);
        }
    }

    fn begin(&mut self, kind: &'static str, key: &str, name: &str, detail: impl ToString) {
        let place = self.timeline.rows.len();
        self.point(kind, name, detail);
        if place < MAX_ROWS {
            self.timeline
                .open
                .insert((self.event.run_id().to_owned(), key.to_owned()), place);
        }
    }

    fn end(&mut self, key: &str, failed: bool, detail: impl ToString) {
        if let Some(place) = self
            .timeline
            .open
            .remove(&(self.event.run_id().to_owned(), key.to_owned()))
        {
            let row = &mut self.timeline.rows[place];
            (row.end, row.failed) = (self.now, failed);
            row.details.extend(plain(detail));
        }
    }
}
