//! Gathering streamed text and tools' progress into drafts, for those who follow the run.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Log;
use crate::durable::store::draft::{Draft, DraftKind, Drafts};
use crate::slots::handler::Handler;
use crate::vocabulary::event::{Event, EventKind, Payload};
use crate::vocabulary::text::Name;

/// For how long text is gathered before it is written.
const GATHERING: Duration = Duration::from_millis(40);

#[derive(Default)]
pub(super) struct Drafting {
    /// The runs of the log by their ids, and whether each one's text is for the user.
    pub(super) is_user_facing: HashMap<Name, bool>,
    count: u64,
    next: Drafts,
    /// The numbers of the drafts that the store has, by their run and their call.
    written: HashMap<(Name, Option<Name>), Vec<u64>>,
    /// All that each run has streamed as the reasoning for its next reply.
    reasoning: HashMap<Name, String>,
}

impl Drafting {
    /// Drops the drafts of the run's call with this id or, given no id, of the run's reply.
    pub(super) fn drop_step(&mut self, run_id: &Name, call: Option<&Name>) {
        self.next.new.retain(|draft| !draft.is_of(run_id, call));
        let written = self.written.remove(&(run_id.clone(), call.cloned()));
        self.next.stale.extend(written.into_iter().flatten());
    }

    /// Drops the drafts of the run's reply, and gives its reasoning.
    pub(super) fn end_reply(&mut self, run_id: &Name) -> Option<String> {
        self.drop_step(run_id, None);
        self.reasoning.remove(run_id)
    }

    fn add(&mut self, run_id: Name, kind: DraftKind) {
        self.count += 1;
        let draft = Draft {
            number: self.count,
            run_id,
            kind,
        };
        if let DraftKind::Reasoning(more) = &draft.kind {
            *self.reasoning.entry(draft.run_id.clone()).or_default() += more;
        }
        let mut earlier = self.next.new.iter_mut();
        let last = earlier.rfind(|earlier| earlier.is_of(&draft.run_id, None));
        match (&draft.kind, last.map(|last| &mut last.kind)) {
            (DraftKind::Text(more), Some(DraftKind::Text(text)))
            | (DraftKind::Reasoning(more), Some(DraftKind::Reasoning(text))) => {
                return text.push_str(more);
            }
            (DraftKind::Text(_) | DraftKind::Reasoning(_), _) => {}
            (DraftKind::Reset, _) => drop(self.end_reply(&draft.run_id)),
            // A tool's latest progress replaces its earlier progress.
            (DraftKind::Progress { .. }, _) => self.drop_step(&draft.run_id, draft.call_id()),
        }
        self.next.new.push(draft);
    }

    /// Takes the changes to the drafts for the next write. The drafts count as written even if that
    /// write fails, since followers are allowed to miss them.
    pub(super) fn take(&mut self) -> Drafts {
        for draft in &self.next.new {
            let step = (draft.run_id.clone(), draft.call_id().cloned());
            self.written.entry(step).or_default().push(draft.number);
        }
        take(&mut self.next)
    }
}

impl Log {
    /// The listener that makes the drafts.
    pub(in crate::durable) fn drafter(self: &Arc<Self>) -> Handler<Event> {
        let log = Arc::downgrade(self);
        let listener = move |event: &Event| {
            if let Some(log) = log.upgrade() {
                log.draft(event);
            }
        };
        let reasoning = (self.head.keeps_reasoning).then_some(EventKind::ReasoningUpdate);
        let always = [EventKind::MessageUpdate, EventKind::ToolExecutionUpdate];
        Handler::on_event(listener).only(always.into_iter().chain(reasoning))
    }

    fn draft(&self, event: &Event) {
        let drafting = &mut self.state().drafting;
        let Some(&is_user_facing) = drafting.is_user_facing.get(event.run_id()) else {
            return;
        };
        let kind = match event.payload() {
            Payload::MessageUpdate { discard: true, .. }
            | Payload::ReasoningUpdate { discard: true, .. }
                if is_user_facing =>
            {
                DraftKind::Reset
            }
            Payload::ReasoningUpdate { delta, .. } if is_user_facing => {
                DraftKind::Reasoning(delta.to_string())
            }
            Payload::MessageUpdate { delta, .. } if is_user_facing => {
                DraftKind::Text(delta.to_string())
            }
            Payload::ToolExecutionUpdate {
                tool,
                call_id,
                text,
                ..
            } => DraftKind::Progress {
                call_id: call_id.clone(),
                tool: tool.clone(),
                text: text.as_ref().map(ToString::to_string),
            },
            _ => return,
        };
        drafting.add(event.run_id().into(), kind);
        self.has_drafts.notify_one();
    }

    /// Waits until there are new drafts and they have gathered long enough for a write of their
    /// own.
    pub(in crate::durable) async fn wait_for_drafts(&self) {
        while self.state().drafting.next.new.is_empty() {
            self.has_drafts.notified().await;
        }
        sleep(GATHERING).await;
    }

    pub(in crate::durable) fn take_drafts(&self) -> Drafts {
        self.state().drafting.take()
    }
}
