//! A durable run's steps as rows.

use std::collections::HashMap;
use std::time::{Duration, SystemTime};

use maud::html;
use serde::Deserialize;
use serde_json::Value;

use super::rows::{Detail, MAX_IMAGE_BYTES, Row, list};
use super::{Html, text, value};
use crate::{AnswerKind, Content, InterventionKind, SettlementKind, Update, UpdateKind};

/// Of a long run the first and the last steps are shown, since trouble is found at its end.
const FIRST_STEPS: usize = 40;
const LAST_STEPS: usize = 260;
/// How many characters a step may show. In a run of many steps each gets fewer, so that the page stays quick.
const ROOM: usize = 2_000;
const PAGE_ROOM: usize = 120_000;
/// A longer result is not tried as JSON, since little of its table would be shown.
const MAX_JSON_BYTES: usize = 64 << 10;
const MAX_IMAGES_BYTES: usize = 2 << 20;
const MAX_MEDIA: usize = 8;

/// A durable run's [input](crate::Store::input) and [steps](crate::Store::steps), with who did what. Times
/// count from `submitted_at`.
pub fn steps(input: &Value, submitted_at: SystemTime, steps: &[Update]) -> Html {
    let room = ROOM.min(PAGE_ROOM / steps.len().clamp(1, FIRST_STEPS + LAST_STEPS));
    let mut rows = Rows {
        room,
        submitted_at,
        now: Duration::ZERO,
        all: Vec::new(),
        depths: HashMap::new(),
        open: HashMap::new(),
        image_room: MAX_IMAGES_BYTES,
        last_reply: None,
    };
    let details = match Content::deserialize(input) {
        Ok(content) if !content.media().is_empty() => rows.content(None, &content),
        _ => vec![Detail::Plain(value(input, room))],
    };
    rows.add("input", "", 0).details = details;
    let left_out = steps.len().saturating_sub(FIRST_STEPS + LAST_STEPS);
    for (place, step) in steps.iter().enumerate() {
        let depth = rows.depth_of(step);
        match place
            .checked_sub(FIRST_STEPS)
            .filter(|beyond| *beyond < left_out)
        {
            None => rows.read(step, depth),
            Some(0) => {
                rows.add("omitted", &format!("{left_out} steps"), 0);
            }
            Some(_) => {}
        }
    }
    Html::new(html! { (list(&rows.all, rows.now)) }, left_out == 0)
}

struct Rows<'a> {
    submitted_at: SystemTime,
    now: Duration,
    all: Vec<Row>,
    /// How deep each run is nested, by its id.
    depths: HashMap<&'a str, usize>,
    /// The rows of the calls that have no result yet, by their run's id and their own.
    open: HashMap<(&'a str, &'a str), usize>,
    room: usize,
    image_room: usize,
    last_reply: Option<&'a str>,
}

impl<'a> Rows<'a> {
    fn add(&mut self, kind: &'static str, name: &str, depth: usize) -> &mut Row {
        let place = self.all.len();
        self.all.push(Row::new(kind, name, depth, self.now));
        &mut self.all[place]
    }

    /// A nested run gets a row of its own when it is first seen.
    fn depth_of(&mut self, step: &'a Update) -> usize {
        let Some(parent) = step.parent_run_id() else {
            return 0;
        };
        if let Some(depth) = self.depths.get(step.run_id()) {
            return *depth;
        }
        let outer = self.depths.get(parent).copied().unwrap_or(0);
        self.depths.insert(step.run_id(), outer + 1);
        if self.all.len() < FIRST_STEPS + LAST_STEPS {
            self.add("agent", step.agent(), outer);
        }
        outer + 1
    }

    fn read(&mut self, step: &'a Update, depth: usize) {
        let (before, room) = (self.now, self.room);
        self.now = before.max(
            step.at()
                .duration_since(self.submitted_at)
                .unwrap_or_default(),
        );
        let changed = |arguments: &Option<Value>| {
            Some(Detail::Labelled(
                "changed to",
                value(arguments.as_ref()?, room),
            ))
        };
        match step.kind() {
            UpdateKind::Reply {
                turn,
                text: said,
                reasoning,
                ..
            } => {
                self.last_reply = Some(said);
                let row = self.add("model", &format!("turn {turn}"), depth);
                row.start = before;
                row.details
                    .extend((!said.is_empty()).then(|| Detail::Plain(text(said, room))));
                row.details.extend(
                    (!reasoning.is_empty())
                        .then(|| Detail::Labelled("reasoning", text(reasoning, room))),
                );
            }
            UpdateKind::Message { content, .. } => {
                let details = self.content(None, content);
                self.add("inbox", "", depth).details = details;
            }
            UpdateKind::Call {
                call_id,
                tool,
                arguments,
                ..
            } => {
                self.open.insert((step.run_id(), call_id), self.all.len());
                let has_arguments = arguments
                    .as_object()
                    .is_none_or(|fields| !fields.is_empty());
                let arguments = has_arguments.then(|| Detail::Plain(value(arguments, room)));
                self.add("tool", tool, depth).details.extend(arguments);
            }
            UpdateKind::CallResult {
                call_id,
                tool,
                content,
                is_error,
                changed_arguments,
                ..
            } => {
                // What came between a call and its result, such as an approval, stays between them.
                let place = self.open.remove(&(step.run_id(), call_id));
                let is_next =
                    place.is_some_and(|place| self.all[place..].iter().all(|it| it.kind == "tool"));
                let label = if *is_error { "error" } else { "result" };
                let needs_label = is_next || *is_error || changed_arguments.is_some();
                let result = self.content(needs_label.then_some(label), content);
                let now = self.now;
                let row = match place.filter(|_| is_next) {
                    Some(place) => &mut self.all[place],
                    None => self.add("result", tool, depth),
                };
                (row.end, row.failed) = (now, *is_error);
                row.details
                    .extend(changed(changed_arguments).into_iter().chain(result));
            }
            UpdateKind::Approval {
                tool,
                reasons,
                changed_arguments,
                ..
            } => {
                let reasons = Detail::Plain(text(&reasons.join("\n"), room));
                let details = changed(changed_arguments).into_iter().chain([reasons]);
                self.add("approval", tool, depth).details.extend(details);
            }
            UpdateKind::Answered {
                answer,
                by: Some(by),
                ..
            } => self.person(by, answered(*answer), depth),
            UpdateKind::Answered { answer, .. } => {
                self.add("approval", answer.as_str(), depth);
            }
            UpdateKind::Settled {
                tool,
                settlement,
                by,
                ..
            } => {
                self.person(
                    by,
                    &format!("settled the call of {tool}: {}", settled(*settlement)),
                    depth,
                );
            }
            UpdateKind::Intervened { action, by, .. } => {
                self.person(by, intervened(*action), depth)
            }
            UpdateKind::AnswerRefused { .. } => {
                self.add("repair", "answer refused", depth).failed = true
            }
            UpdateKind::Retried { error, .. } => {
                let row = self.add("reopened", "", depth);
                row.details.push(Detail::Labelled(
                    "it had failed with",
                    text(&error.message, room),
                ));
            }
            UpdateKind::Done { output, .. } => {
                let is_repeated = output
                    .as_str()
                    .is_some_and(|it| Some(it) == self.last_reply);
                let answer = (!is_repeated).then(|| Detail::Plain(value(output, room)));
                self.add("done", "", depth).details.extend(answer);
            }
            UpdateKind::Failed { error, .. } => {
                self.add("error", error.stage.as_str(), depth).failed = true
            }
            _ => {}
        }
    }

    fn person(&mut self, name: &str, did: &str, depth: usize) {
        self.add("person", name, depth)
            .details
            .push(Detail::Plain(text(did, ROOM)));
    }

    fn content(&mut self, label: Option<&'static str>, content: &Content) -> Vec<Detail> {
        let (said, room) = (content.text(), self.room);
        let json = (said.len() <= MAX_JSON_BYTES).then(|| serde_json::from_str::<Value>(said).ok());
        let shown = match json
            .flatten()
            .filter(|json| json.is_object() || json.is_array())
        {
            Some(json) => value(&json, room),
            None => text(said, room),
        };
        let mut details = vec![match label {
            Some(label) => Detail::Labelled(label, shown),
            None => Detail::Plain(shown),
        }];
        for media in content.media().iter().take(MAX_MEDIA) {
            let size = media
                .size()
                .filter(|size| *size <= MAX_IMAGE_BYTES)
                .unwrap_or(0);
            details.push(match self.image_room.checked_sub(size) {
                Some(rest) => {
                    self.image_room = rest;
                    Detail::Media(media.clone())
                }
                None => Detail::Plain(text(&media.to_string(), room)),
            });
        }
        details
    }
}

fn answered(answer: AnswerKind) -> &'static str {
    match answer {
        AnswerKind::Approved => "approved the call",
        AnswerKind::ApprovedWith => "approved the call with other arguments",
        AnswerKind::Answered => "answered in place of the tool",
        AnswerKind::Denied | AnswerKind::Expired | AnswerKind::Withdrawn => "denied the call",
    }
}

fn settled(settlement: SettlementKind) -> &'static str {
    match settlement {
        SettlementKind::Done => "it had its effect",
        SettlementKind::NotDone => "it had no effect",
        SettlementKind::Repeat => "it had no effect, and is to run again",
    }
}

fn intervened(action: InterventionKind) -> &'static str {
    match action {
        InterventionKind::Cancel => "cancelled the run",
        InterventionKind::Retry => "retried the run",
        InterventionKind::Dismiss => "dismissed the failure",
        InterventionKind::SendMessage => "sent a message",
    }
}
