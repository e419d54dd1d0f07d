//! The calls that failed runs have left unknown, and what must follow once a person settles them.

use std::collections::BTreeSet;

use agent_core::prelude::*;
use agent_core::{UnsettledCall, Update, UpdateKind};
use serde::Deserialize;

use super::ledger::Ledger;
use super::order::Payment;
use super::rules::{Case, Rule};
use super::scenario::{Action, Intent, Mishap, Quirk, Scenario};
use super::verdicts::Judge;
use crate::support::secs;

/// A call that a failed run, or any run of a session, has left unknown.
pub struct Doubt {
    pub intent: Intent,
    pub tool: String,
    /// The id of the error that named it, unless its run is done.
    error: Option<String>,
    pub settled: Option<Settled>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Finding {
    Done,
    NotDone,
    Repeat,
}

pub struct Settled {
    pub finding: Finding,
    /// A text in the person's words, by which the settlement is known in a request.
    pub mark: String,
    /// How many deaths there had been by then.
    pub deaths: usize,
    /// Its run has been reopened since, and so may have got it as the call's result.
    pub is_reopened: bool,
    /// A worker has claimed a run since, and so knows of it.
    pub is_known: bool,
    pub was_heard: bool,
}

/// Whether the library has written this message to tell of a settlement.
pub fn is_notice(message: &Message) -> bool {
    message.is_synthetic() && (message.content().text()).starts_with("A person has looked into")
}

impl Ledger {
    pub fn unsettled(&self) -> impl Iterator<Item = (&String, &Doubt)> {
        (self.doubts.iter()).filter(|(_, doubt)| doubt.settled.is_none())
    }

    pub fn has_unsettled(&self, job: u64) -> bool {
        self.unsettled().any(|(_, it)| it.intent.run() == job)
    }

    pub fn has_settled(&self, job: u64) -> bool {
        (self.doubts.values()).any(|it| it.intent.run() == job && it.settled.is_some())
    }

    /// The keys of the unsettled calls of `tool` in the runs before that of `intent`.
    pub fn doubts_before(&self, intent: Intent, tool: &str) -> Vec<String> {
        let earlier = self
            .unsettled()
            .filter(|(_, doubt)| doubt.tool == tool && doubt.intent.run() < intent.run());
        earlier.map(|(key, _)| key.clone()).collect()
    }

    pub fn note_claim(&mut self) {
        for settled in self.doubts.values_mut().flat_map(|it| &mut it.settled) {
            settled.is_known = true;
        }
    }

    /// The body of a tool is about to begin.
    pub fn check_doubts(&mut self, intent: Intent, tool: &str) {
        if !self.doubts_before(intent, tool).is_empty() {
            let is_approved = self.entry(intent).is_approved;
            let breach = format_args!("{intent} started unasked, while a `{tool}` is unsettled");
            self.require(is_approved, Rule::DoubtAsks, breach);
        }
        match self.entry(intent).finding.take() {
            Some(Finding::Repeat) => self.reach(Case::Repeated),
            Some(finding) => self.breach(
                Rule::SettlementStands,
                format_args!("{intent} started, though it was settled as {finding:?}"),
            ),
            None => {}
        }
    }

    /// Holds a request of the session's own model to the settlements of its earlier runs.
    pub fn check_notices(&mut self, scenario: &Scenario, messages: &[Message], job: u64) {
        let may_compact = scenario.front().is_some_and(|front| front.overflows);
        let mut doubts = std::mem::take(&mut self.doubts);
        for doubt in doubts.values_mut() {
            let (intent, Some(settled)) = (doubt.intent, &mut doubt.settled) else {
                continue;
            };
            let has_mark = |message: &&Message| message.content().text().contains(&settled.mark);
            let notices = messages.iter().filter(has_mark).filter(|it| is_notice(it));
            let notices = notices.count();
            let breach = format_args!("the model is told of {intent} {notices} times");
            self.require(notices <= 1, Rule::ToldOfSettlement, breach);
            if notices == 1 {
                self.reach(Case::Noticed);
            }

            let is_own = !scenario.steps[intent.step].place.in_tool;
            let is_in_result = settled.is_reopened
                && (crate::support::results(messages).iter())
                    .any(|result| result.content().text().contains(&settled.mark));
            let is_told = notices > 0 || is_in_result;
            settled.was_heard |= is_told;
            // A repeat has no words of its own, and a nested agent's result is for its own model.
            let is_owed = match (settled.finding, settled.is_reopened) {
                (Finding::Repeat, true) => false,
                (Finding::Repeat, false) | (_, true) => is_own,
                (_, false) => true,
            };
            let may_be_gone = (may_compact && (settled.was_heard || settled.is_reopened))
                // A notice is in the history of the run that was about to send it.
                || self.erased.iter().any(|job| settled.was_heard || *job > intent.run())
                || (settled.is_reopened && self.unreplayed.contains(&intent.run()));
            if is_owed && settled.is_known && intent.run() < job && !may_be_gone {
                let breach = format_args!("job {job} is not told what became of {intent}");
                self.require(is_told, Rule::ToldOfSettlement, breach);
            }
        }
        self.doubts = doubts;
    }
}

impl Judge<'_> {
    /// For a run that has just ended, with `error` if it has failed. `listed` is the whole store's.
    pub fn left(&mut self, error: Option<&AgentError>, listed: &[UnsettledCall], steps: &[Update]) {
        let (job, key) = (self.job, format!("job{}", self.job));
        let own = Vec::from_iter(listed.iter().filter(|call| call.key() == key));
        let earlier = BTreeSet::from_iter(self.ledger.doubts.keys().cloned());
        (self.ledger.doubts)
            .retain(|_, doubt| doubt.intent.run() != job || doubt.settled.is_some());
        if let Some(error) = error {
            self.lists_what_is_named(error, &own);
            for call in own {
                self.note_doubt(Some(error), call, earlier.contains(call.idempotency_key()));
            }
            self.misses_no_effect(steps);
        } else if self.scenario.has_session() {
            // A later run of the session could ask again for a call that this one has passed over.
            for call in own {
                self.note_doubt(None, call, earlier.contains(call.idempotency_key()));
            }
        }
        let listed = BTreeSet::from_iter(listed.iter().map(UnsettledCall::idempotency_key));
        let known = self.ledger.unsettled().map(|(key, _)| key.as_str());
        let holds = listed == known.collect();
        let breach = "the list is not of the calls that ended runs have left and nobody settled";
        self.ledger.require(holds, Rule::UnsettledListed, breach);
    }

    fn lists_what_is_named(&mut self, error: &AgentError, listed: &[&UnsettledCall]) {
        // A crash can make the operator come to the same failure again.
        let is_open = |key: &str| {
            let doubt = self.ledger.doubts.get(key);
            doubt.is_none_or(|doubt| {
                doubt.error.as_deref() != Some(error.id()) || doubt.settled.is_none()
            })
        };
        let named = (error.unknown_calls().iter()).map(|it| (it.idempotency_key(), it.tool()));
        let mut named = Vec::from_iter(named.filter(|(key, _)| is_open(key)));
        let mut listed = Vec::from_iter(listed.iter().map(|it| (it.idempotency_key(), it.tool())));
        named.sort_unstable();
        listed.sort_unstable();
        let breach = format_args!("the error names {named:?}, and the list has {listed:?}");
        (self.ledger).require(named == listed, Rule::UnsettledListed, breach);
    }

    fn note_doubt(&mut self, error: Option<&AgentError>, call: &UnsettledCall, is_old: bool) {
        let (tool, key) = (call.tool(), call.idempotency_key());
        let intents = self.scenario.intents(&self.scenario.root, self.job);
        let intent = Intent::of_call(tool, call.arguments()).filter(|it| intents.contains(it));
        let Some(intent) = intent else {
            let breach = format_args!("`{tool}` is listed with {}", call.arguments());
            return self.ledger.breach(Rule::UnsettledListed, breach);
        };
        let ledger = &mut *self.ledger;
        ledger.note(format_args!("{intent} is unsettled"));
        if let Action::Call(kind) = self.scenario.steps[intent.step].action {
            ledger.note_key(intent, key);
            let (payment, has_died) = (
                Payment::deserialize(call.arguments()).ok(),
                ledger.deaths > 0,
            );
            let is_ill_typed =
                payment.is_none() && self.scenario.steps[intent.step].has(Quirk::IllTyped);
            let entry = ledger.entry(intent);
            // A worker may die after it has stored a start, and before the body begins.
            let may_have_got = payment.is_some() && payment == entry.started_with
                || has_died && (entry.passed_gate_with == payment || is_ill_typed);
            let breach = format_args!("{intent} is listed as `{tool}` with {payment:?}");
            let holds = tool == kind.describe().0 && may_have_got;
            ledger.require(holds, Rule::UnsettledListed, breach);
        }
        if let Some(settled) = ledger.doubts.get(key).and_then(|it| it.settled.as_ref()) {
            let is_helper = tool.starts_with("helper");
            let may_have_begun =
                settled.finding == Finding::Repeat && (is_helper || ledger.deaths > settled.deaths);
            let holds = may_have_begun || ledger.entry(intent).finding.is_none();
            let breach = format_args!("{intent} was settled, and is unknown again");
            ledger.require(holds, Rule::SettlementStands, breach);
        }
        ledger.entry(intent).finding = None;
        let doubt = Doubt {
            intent,
            tool: tool.to_owned(),
            error: error.map(|error| error.id().to_owned()),
            settled: None,
        };
        ledger.doubts.insert(key.to_owned(), doubt);
        if error.is_some_and(|error| error.stage() == Stage::Cancelled) && !is_old {
            self.is_not_cut_by_cancel(intent);
        }
    }

    fn is_not_cut_by_cancel(&mut self, intent: Intent) {
        let (scenario, ledger) = (self.scenario, &mut *self.ledger);
        let step = &scenario.steps[intent.step];
        let is_unlucky = scenario.within(intent).into_iter().any(|inner| {
            let step = &scenario.steps[inner.step];
            !matches!(step.mishap, None | Some(Mishap::Refuses(_)))
                || step.place.in_tight_tool
                || step.has(Quirk::TightTimeOut)
        });
        // A tool that runs agents has no bound on its time, and is unknown if one of them fails.
        let is_helper = !matches!(step.action, Action::Call(_));
        let is_slow = (is_helper || step.place.is_unlogged)
            && (ledger.run.cancelled_at).is_some_and(|at| at.elapsed() >= secs(30));
        let is_explained = ledger.deaths > 0
            || scenario.seconds.is_some()
            || is_unlucky
            || is_slow
            || (is_helper && ledger.entry(intent).has_failed);
        let breach = format_args!("the cancellation has left {intent} unknown");
        ledger.require(is_explained, Rule::CancelLeavesNothing, breach);
    }

    /// A payment that has had its effect has a stored result, or else a person must look into it.
    fn misses_no_effect(&mut self, steps: &[Update]) {
        let ended = BTreeSet::from_iter(steps.iter().filter_map(|step| match step.kind() {
            UpdateKind::CallResult { call_id, .. } => Some((step.run_id(), call_id)),
            _ => None,
        }));
        let with_result = BTreeSet::from_iter(steps.iter().filter_map(|step| match step.kind() {
            UpdateKind::Call {
                call_id,
                tool,
                arguments,
                ..
            } if ended.contains(&(step.run_id(), call_id)) => Intent::of_call(tool, arguments),
            _ => None,
        }));
        for intent in self.scenario.intents(&self.scenario.root, self.job) {
            let step = &self.scenario.steps[intent.step];
            if step.is_payment() && !step.place.is_unlogged && self.ledger.has_effect(intent) {
                let is_listed = self.ledger.doubts.values().any(|it| it.intent == intent);
                let holds = is_listed || with_result.contains(&intent);
                let breach = format_args!("{intent} has paid, has no result and is not listed");
                self.ledger.require(holds, Rule::UnsettledListed, breach);
            }
        }
    }
}
