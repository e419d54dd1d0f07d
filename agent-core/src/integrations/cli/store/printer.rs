//! What `agentctl store` prints, for a person or as JSON.

use std::io::Write;

use serde_json::{Value, json};

use crate::durable::store::head::Head;
use crate::durable::store::page::{PageContent, PageRow};
use crate::integrations::cli::line;
use crate::vocabulary::approval::{Millis, millis_at, system_time};
use crate::{Approval, BoxError, Status, UnknownCall, UnsettledCall, Update, UpdateKind};

/// All that `show` prints of a run.
pub(super) struct Details {
    pub(super) head: Head,
    /// These are empty on a store that cannot give them.
    pub(super) input: Option<String>,
    pub(super) steps: Vec<Update>,
    pub(super) unsettled: Vec<UnsettledCall>,
}

pub(super) struct Printer<W> {
    pub(super) out: W,
    pub(super) is_json: bool,
}

fn time(at: Millis) -> String {
    // The last second of the year 9999, past which there is no such form.
    humantime::format_rfc3339_seconds(system_time(at.min(253_402_300_799_000))).to_string()
}

fn run_json(head: &Head) -> Value {
    json!({
        "agent": head.agent, "key": head.key, "run_id": head.run_id, "state": head.state,
        "session": head.session, "labels": head.labels, "obstacle": head.obstacle,
        "since": time(head.since), "error": head.error.as_ref().map(|error| &error.record)
    })
}

fn approval_json(approval: &Approval) -> Value {
    json!({
        "id": approval.id, "agent": approval.agent, "key": approval.key, "tool": approval.tool,
        "arguments": approval.arguments, "reasons": approval.reasons,
        "asked_at": time(approval.asked_at), "answer": approval.answer,
        "asked_by": approval.asked_by, "labels": approval.labels
    })
}

fn unsettled_json(call: &UnsettledCall) -> Value {
    json!({
        "idempotency_key": call.idempotency_key, "agent": call.agent, "key": call.key,
        "labels": call.labels, "tool": call.tool, "arguments": call.arguments,
        "attempt": call.attempt, "began_at": time(call.began_at)
    })
}

/// Gives `None` for a step that says nothing, and for the run's end, which is printed last.
fn step_text(step: &Update) -> Option<String> {
    let text = match step.kind() {
        UpdateKind::Reply { text, .. } if !text.is_empty() => format!("says: {text}"),
        UpdateKind::Message { content } => format!("is sent: {content}"),
        UpdateKind::Call {
            tool, arguments, ..
        } => format!("calls {tool} {arguments}"),
        UpdateKind::CallResult {
            tool,
            content,
            is_error,
            ..
        } => format!(
            "{tool} {}: {content}",
            if *is_error { "fails" } else { "gives" }
        ),
        UpdateKind::Approval { id, reasons, .. } => format!("asks {id}: {}", reasons.join("; ")),
        UpdateKind::Answered { id, answer, by, .. } => match by {
            Some(by) => format!("{id} is {answer} by {by}"),
            None => format!("{id} is {answer}"),
        },
        UpdateKind::Settled {
            idempotency_key,
            settlement,
            by,
            ..
        } => format!("{idempotency_key} is settled as {settlement} by {by}"),
        UpdateKind::AnswerRefused { .. } => "has its answer refused by a validator".to_owned(),
        UpdateKind::Intervened { action, by } => format!("{action} by {by}"),
        UpdateKind::Retried { error } => {
            format!("is reopened after error {}: {}", error.id, error.message)
        }
        _ => return None,
    };
    Some(format!(
        "  {}  {}  {text}",
        time(millis_at(step.at())),
        step.agent()
    ))
}

impl<W: Write> Printer<W> {
    fn print(&mut self, json: Value, text: impl std::fmt::Display) -> Result<(), BoxError> {
        if self.is_json {
            line(&mut self.out, json)
        } else {
            line(&mut self.out, text)
        }
    }

    pub(super) fn done(
        &mut self,
        what: &str,
        subject: impl Into<Value> + ToString,
    ) -> Result<(), BoxError> {
        let text = format!("{what} {}", subject.to_string());
        self.print(json!({what: subject.into()}), text)
    }

    pub(super) fn reopened(
        &mut self,
        key: String,
        unsettled: &[UnsettledCall],
    ) -> Result<(), BoxError> {
        self.done("reopened", key)?;
        for call in unsettled {
            let text = format!(
                "outcome unknown: `{}` (idempotency key {}); unless the tool is idempotent or a handler \
                 settles the call, the run fails again, and you must `settle` it",
                call.tool, call.idempotency_key
            );
            self.print(unsettled_json(call), text)?;
        }
        Ok(())
    }

    pub(super) fn run(&mut self, head: &Head) -> Result<(), BoxError> {
        let error = head
            .error
            .as_ref()
            .map(|error| format!("  {}: {}", error.record.stage, error.record.message));
        let obstacle = head
            .obstacle
            .as_ref()
            .map(|why| format!("  cannot go on: {why}"));
        let text = format!(
            "{}  {:7}  {}  {}{}",
            time(head.since),
            head.state.as_str(),
            head.agent,
            head.key,
            error.or(obstacle).unwrap_or_default()
        );
        self.print(run_json(head), text)
    }

    pub(super) fn approval(&mut self, approval: &Approval) -> Result<(), BoxError> {
        let Approval {
            id,
            agent,
            key,
            tool,
            arguments,
            ..
        } = approval;
        let by = approval
            .answered_by()
            .map(|(by, _)| format!("  answered by {by}"))
            .unwrap_or_default();
        let given = approval
            .approved_arguments()
            .filter(|it| **it != **arguments);
        let given = given.map_or(String::new(), |given| format!(" with {given}"));
        let text = format!(
            "{id}  {agent}  {key}  {tool} {arguments}  ({}){by}{given}",
            approval.reasons.join("; ")
        );
        self.print(approval_json(approval), text)
    }

    pub(super) fn unsettled(&mut self, call: &UnsettledCall) -> Result<(), BoxError> {
        let text = format!(
            "{}  {}  {}  {} {}  attempt {} began {}",
            call.idempotency_key,
            call.agent,
            call.key,
            call.tool,
            call.arguments,
            call.attempt,
            time(call.began_at)
        );
        self.print(unsettled_json(call), text)
    }

    pub(super) fn details(&mut self, details: Details) -> Result<(), BoxError> {
        let Details {
            head,
            input,
            steps,
            unsettled,
        } = details;
        let status = Status::of(head.clone());
        let approvals = status.answered.iter().chain(&status.approvals);
        if self.is_json {
            let mut json = run_json(&head);
            json["turns"] = status.turns.into();
            json["usage"] = json!(status.usage);
            json["approvals"] = approvals.map(approval_json).collect();
            json["unread"] = json!(status.unread);
            let parsed = |json: Option<String>| json.and_then(|json| json.parse().ok());
            json["input"] = parsed(input).unwrap_or_default();
            json["output"] = parsed(head.output).unwrap_or_default();
            json["steps"] = json!(steps);
            json["unsettled"] = unsettled.iter().map(unsettled_json).collect();
            return self.print(json, "");
        }
        self.run(&head)?;
        let (run, turns, tokens) = (&head.run_id, status.turns, status.usage.total_tokens());
        line(
            &mut self.out,
            format_args!(
                "run {run}: {turns} turns, {tokens} tokens, {} unread messages",
                status.unread.len()
            ),
        )?;
        let session = head.session.iter().map(|id| format!("session: {id}"));
        let labels = (head.labels.iter()).map(|(name, value)| format!("label {name}: {value}"));
        let input = input.as_ref().map(|input| format!("input: {input}"));
        let steps = steps.iter().filter_map(step_text);
        let has_details = input.is_some();
        for text in session.chain(labels).chain(input).chain(steps) {
            line(&mut self.out, text)?;
        }
        for approval in approvals {
            self.approval(approval)?;
        }
        for call in unsettled {
            let (tool, key, arguments) = (call.tool(), call.idempotency_key(), call.arguments());
            let text = format!("outcome unknown: `{tool}` (idempotency key {key}) {arguments}");
            line(&mut self.out, text)?;
        }
        let errors = head.error.iter().filter(|_| !has_details);
        for call in errors.flat_map(|error| &error.record.unknown_calls) {
            line(&mut self.out, format_args!("outcome unknown: {call}"))?;
        }
        match (head.output, status.error) {
            (Some(output), _) => line(&mut self.out, format_args!("answer: {output}")),
            (_, Some(error)) => line(&mut self.out, format_args!("error {}", error.id)),
            _ => Ok(()),
        }
    }

    pub(super) fn page(&mut self, page: &PageRow) -> Result<(), BoxError> {
        let (content, is_given_up) = (page.content.json(), page.due_at.is_none());
        let mut json = json!({
            "outbox": page.outbox, "action": page.action, "run": page.run,
            "stored_at": time(page.stored_at),
            "tries": page.tries, "given_up": is_given_up, "last_failure": page.last_failure
        });
        let (field, what) = match page.content {
            PageContent::Error(_) => ("error", page.field("stage")),
            PageContent::Approval(_) => ("approval", "approval_requested"),
        };
        json[field] = content.clone();
        let unknown = serde_json::from_value::<Vec<_>>(content["unknown_calls"].clone());
        let action = page.action.as_ref().map(|action| format!(" ({action})"));
        let state = if is_given_up { "given up" } else { "unsent" };
        let why = page.last_failure.as_deref().unwrap_or("not tried yet");
        let (at, tries) = (time(page.stored_at), page.tries);
        self.print(
            json,
            format_args!(
                "{at}  {}{}  {}  {what}  {state} after {tries} tries: {why}{}",
                page.outbox,
                action.unwrap_or_default(),
                page.field("id"),
                UnknownCall::describe_all(&unknown.unwrap_or_default())
            ),
        )
    }
}
