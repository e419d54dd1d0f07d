//! What must be true once a run and its listeners are over.

use std::collections::{HashMap, HashSet};

use agent_core::prelude::*;
use agent_core::{ErrorKind, ErrorRecord, Limit, RecoveryAction, Report};
use tokio::time::Instant;

use super::agents::{PRICE, Subject};
use crate::support::*;

/// Every event of one run and of those nested in it, with the time at which it was emitted.
pub struct Timeline(pub Vec<(Instant, Event)>);

impl Timeline {
    pub fn events(&self) -> Vec<Event> {
        self.0.iter().map(|(_, event)| event.clone()).collect()
    }

    pub fn print(&self) {
        for (time, event) in &self.0 {
            println!(
                "{:?} {} {}",
                *time - self.0[0].0,
                event.kind(),
                payload(event)
            );
        }
    }

    pub fn of_kind(&self, kind: EventKind) -> impl Iterator<Item = &Event> {
        self.0
            .iter()
            .map(|(_, event)| event)
            .filter(move |event| event.kind() == kind)
    }

    fn errors(&self) -> impl Iterator<Item = (Instant, &Event, &ErrorRecord)> {
        self.0
            .iter()
            .filter_map(|(time, event)| match event.payload() {
                Payload::Error { error, .. } => Some((*time, event, error)),
                _ => None,
            })
    }

    /// `pages` has a line for each call of an `on_error` listener that finished, and `began` the
    /// time at which it started.
    pub fn check_pages(
        &self,
        report: Option<&Report<u8>>,
        pages: &[String],
        began: Option<Instant>,
    ) {
        let mut own = Vec::new();
        for (time, event, error) in self.errors() {
            if event.parent_run_id().is_none() {
                own.push(format!("{} {}", error.id, error.message));
                let is_prompt = began.is_some_and(|began| began - time <= secs(5));
                assert!(is_prompt, "each `on_error` starts within 5 s");
            }
        }
        assert_eq!(
            pages, own,
            "P1, P5: each error is observed once, before `drain` ends"
        );
        match report.map(|report| &report.result) {
            Some(Ok(_)) => assert!(
                own.is_empty(),
                "P3: a run that recovered fires no `on_error`"
            ),
            Some(Err(error)) => {
                assert_eq!(
                    own,
                    [format!("{} {error}", error.id())],
                    "P1: it is returned as it was"
                );
            }
            None => {}
        }
    }

    /// Only the outermost agent has a token budget or a cancellation token.
    pub fn check_that_a_stop_has_one_id(&self, error: &AgentError) {
        if !matches!(
            error.kind(),
            ErrorKind::Cancelled | ErrorKind::Budget(Limit::Tokens(_) | Limit::Cost(_))
        ) {
            return;
        }
        for (_, _, told) in self.errors() {
            assert!(
                told.message != error.to_string() || told.id == error.id(),
                "a stop has one id"
            );
        }
    }

    pub fn check_tokens(&self, subject: &Subject, report: Option<&Report<u8>>, billed: u64) {
        let tokens = |event: &Event| payload(event)["usage"]["input_tokens"].as_u64().unwrap();
        let told: u64 = self.of_kind(EventKind::Usage).map(tokens).sum();
        assert_eq!(told, billed, "every billed call emits its usage");
        if let Some(report) = report
            && !subject.spawns
        {
            assert_eq!(
                report.usage.total_tokens(),
                billed,
                "the report has every token"
            );
            assert_eq!(
                report.usage.cost.unwrap_or_default(),
                PRICE.of(Usage::new(billed, 0)),
                "the report has all the cost"
            );
            let is_within = subject.token_budget.is_none_or(|budget| billed <= budget);
            assert!(
                report.result.is_err() || is_within,
                "a run that is `Ok` kept its budget"
            );
        }
    }

    /// Once a call has failed for good, its run starts no other, but for those that start with it.
    /// It fails as soon as those that had started are over, which leaves only the `tool_result`
    /// hooks to wait for.
    pub fn check_fatal_calls(&self, sequential: &HashSet<String>, is_timed: bool) {
        let (mut last_work, mut replies) = (HashMap::new(), HashMap::new());
        for (time, event) in &self.0 {
            let since = last_work.get_mut(event.run_id());
            match (event.payload(), since) {
                (
                    Payload::ToolRecovery {
                        action: RecoveryAction::Fail,
                        ..
                    },
                    _,
                ) => {
                    last_work.insert(event.run_id(), *time);
                }
                (Payload::ToolExecutionStart { call_id, .. }, Some(since)) => {
                    let (replied_at, calls): (Instant, &[ToolCall]) = replies[event.run_id()];
                    let is_together = *time == replied_at
                        || *time == *since
                            && sequential.contains(event.agent())
                            && is_second_of_a_pair_after_act(calls, call_id);
                    assert!(
                        is_together,
                        "P8: a call started after its sibling had failed for good"
                    );
                }
                (Payload::MessageEnd { message, .. }, _) => {
                    replies.insert(event.run_id(), (*time, message.tool_calls()));
                }
                (Payload::ToolExecutionEnd { .. } | Payload::ToolRecovery { .. }, Some(since)) => {
                    *since = *time;
                }
                // A tool may leave a nested run unpolled.
                (Payload::Error { .. }, Some(since)) if is_timed && event.agent() == "outer" => {
                    assert!(
                        *time - *since <= secs(7),
                        "a failure waits for no gate or backoff"
                    );
                }
                _ => {}
            }
        }
    }
}

/// Two calls that follow a sequential one start together, once it is over.
fn is_second_of_a_pair_after_act(calls: &[ToolCall], id: &str) -> bool {
    let is_act = |call: &ToolCall| call.tool() == "act";
    matches!(calls, [act, first, second]
        if is_act(act) && !is_act(first) && !is_act(second) && second.id() == id)
}
