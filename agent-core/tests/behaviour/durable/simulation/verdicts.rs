//! Holding what a caller is told of a run to the ledger.

use agent_core::prelude::*;
use agent_core::{Approval, Status};

use super::agents::PRICED_REPLIES;
use super::ingredients::Ingredient;
use super::ledger::{Body, Ledger};
use super::model::TOKENS_PER_REPLY;
use super::order::{Order, parts_of};
use super::policy::note_question;
use super::rules::Rule;
use super::scenario::*;

pub struct Judge<'a> {
    pub scenario: &'a Scenario,
    pub ledger: &'a mut Ledger,
    pub job: u64,
}

impl Judge<'_> {
    pub fn waiting(&mut self, approvals: &[Approval]) {
        self.ledger.note(format_args!(
            "the run waits for {} answers",
            approvals.len()
        ));
        self.ledger.require(
            !approvals.is_empty(),
            Rule::GoesOn,
            "the run waits for nothing",
        );
        for approval in approvals {
            let intent = note_question(self.ledger, approval.tool(), approval.arguments());
            self.announced(approval.id(), &format!("the question about {intent}"));
        }
        self.no_failure_is_hidden("waits");
    }

    pub fn done(&mut self, answer: &Order) {
        let (scenario, job) = (self.scenario, self.job);
        self.ledger.note("the run is done");
        self.ledger.runs_done += 1;
        self.no_failure_is_hidden("is done");
        let breach = format_args!("job {job} is done with the answer to job {}", answer.job);
        self.ledger
            .require(answer.job == job, Rule::DoneMeansDone, breach);
        if job == AUDIT {
            return;
        }
        if let Some(intent) = self.owed(&scenario.root, job) {
            self.ledger
                .breach(Rule::DoneMeansDone, format_args!("{intent} never happened"));
        }
        self.one_finish();

        let ledger = &mut *self.ledger;
        // A reply that an upset kept from being written is not counted by the run.
        if ledger.upsets == 0 && !ledger.deploy.budget_lifted {
            let (tokens, dollars) = (
                ledger.run.replies * TOKENS_PER_REPLY,
                ledger.run.priced_replies,
            );
            let holds =
                scenario.tokens.is_none_or(|limit| tokens <= limit) && dollars <= PRICED_REPLIES;
            ledger.require(
                holds,
                Rule::WithinBudget,
                format_args!("it spent {tokens} tokens and ${dollars}"),
            );
        }
    }

    pub fn failed(&mut self, error: &AgentError) {
        self.ledger
            .note(format_args!("the run has failed: {error}"));
        self.announced(error.id(), "the run's failure");
        self.has_cause(error.stage());
        self.names_unknown_calls(error);
        self.one_finish();
        // A stretch that ends before it has replayed leaves the session's history as it was.
        let run = &mut self.ledger.run;
        let has_unstored_turns = std::mem::take(&mut run.has_unstored_turns);
        let may_not_have_replayed = match error.stage() {
            Stage::ResumeFailed => true,
            _ => run.is_cancelled && run.shapes.len() > 1,
        };
        if may_not_have_replayed && has_unstored_turns {
            self.ledger.unreplayed.insert(self.job);
        }
    }

    /// For a `resume_failed` that has left the run as it was.
    pub fn mismatched(&mut self, error: &AgentError, is_rollback: bool) {
        let ledger = &mut *self.ledger;
        let may_differ =
            self.scenario.reshape != Some(Reshape::RemoveTool) || ledger.deploy.reshaped;
        let is_deployed = ledger.run.shapes.len() > 1 && may_differ && !is_rollback;
        ledger.require(
            is_deployed,
            Rule::Resumes,
            format_args!("with no deploy to explain it: {error}"),
        );
        ledger.upsets += 1;
        ledger.doubt_recoveries();
    }

    /// For a run that has ended and will not be retried.
    pub fn closed(&mut self, status: &Status, is_done: bool) {
        let (job, ledger) = (self.job, &mut *self.ledger);
        (ledger.messages)
            .retain(|message, _| status.unread.iter().all(|unread| unread.text() != message));
        // A session's last run looks for the rest in the history. Without a session, the history of
        // a failed run cannot be read, but it is known to be empty if the model never replied.
        if !self.scenario.has_session() && (is_done || ledger.run.replies == 0) {
            for message in std::mem::take(&mut ledger.messages).into_keys() {
                let breach =
                    format_args!("job {job} neither read {message} nor has it in `unread`");
                ledger.breach(Rule::MessageKept, breach);
            }
        }
    }

    pub fn announced(&mut self, id: &str, what: &str) {
        let ledger = &mut *self.ledger;
        let times = ledger.announced.iter().filter(|heard| *heard == id).count();
        ledger.require(
            times > 0,
            Rule::Announced,
            format_args!("no listener heard of {what}"),
        );
        let most = 1 + ledger.upsets + ledger.run.retries;
        ledger.require(
            times <= most,
            Rule::AnnouncedOnce,
            format_args!("{what} was announced {times} times"),
        );
    }

    fn no_failure_is_hidden(&mut self, state: &str) {
        if let Some(intent) = self.ledger.run.fatal.filter(|_| self.ledger.upsets == 0) {
            let breach = format_args!(
                "the run {state} and nobody is paged, though {intent} failed for good"
            );
            self.ledger.breach(Rule::Announced, breach);
        }
    }

    fn has_cause(&mut self, stage: Stage) {
        let (scenario, ledger) = (self.scenario, &mut *self.ledger);
        let has_limit =
            scenario.tokens.is_some() || scenario.seconds.is_some() || ledger.deploy.priced;
        let may_be_over_budget = has_limit && !ledger.deploy.budget_lifted;
        let is_in_doubt = ledger.deaths > 0
            || ledger
                .entries
                .values()
                .any(|entry| entry.body == Body::CutOff && entry.finding.is_none())
            || (ledger.run.retries > 0 && scenario.steps.iter().any(|step| step.place.is_unlogged));
        // A patch that changes again and again after approvals counts as a broken hook.
        let may_be_broken =
            ledger.deploys > 1 && scenario.ingredients.has(Ingredient::PatchDeploys);
        let (rule, holds) = match stage {
            Stage::ResumeFailed => (Rule::Resumes, ledger.deaths >= 3),
            Stage::Cancelled => (Rule::FailsForCause, ledger.run.is_cancelled),
            Stage::BudgetExceeded => (Rule::FailsForCause, may_be_over_budget),
            Stage::HookFailed => (Rule::FailsForCause, may_be_broken),
            Stage::LlmCallFailed | Stage::ToolFailed | Stage::SkillFailed => {
                // Code that starts one run after another has failed looks like a fallback, so a
                // retry reopens only the last of those that failed.
                let may_look_recovered = stage != Stage::LlmCallFailed
                    && ledger.run.retries > 0
                    && ledger.run.failures_in_user_code > ledger.run.retries;
                let is_in_doubt = is_in_doubt || may_look_recovered;
                let is_stopped = ledger.run.is_cancelled || may_be_over_budget || may_be_broken;
                (
                    Rule::FailsForCause,
                    ledger.run.has_new_cause || is_in_doubt || is_stopped,
                )
            }
            _ => (Rule::FailsForCause, false),
        };
        ledger.require(holds, rule, format_args!("nothing explains {stage}"));
    }

    fn names_unknown_calls(&mut self, error: &AgentError) {
        let named = json!(error)["unknown_calls"].take();
        let named = named.as_array().map_or(&[][..], Vec::as_slice);
        for intent in self.scenario.intents(&self.scenario.root, self.job) {
            let step = &self.scenario.steps[intent.step];
            let Action::Call(kind) = step.action else {
                continue;
            };
            let (tool, allowed) = kind.describe();
            let entry = self.ledger.entry(intent);
            if entry.body == Body::CutOff && !entry.is_settled && !allowed.restarts {
                let key = entry.key.as_deref();
                let is_named = named
                    .iter()
                    .any(|call| call["tool"] == tool && call["idempotency_key"].as_str() == key);
                let breach = format_args!("{} does not name {intent}", error.stage());
                self.ledger
                    .require(is_named, Rule::UnknownCallsNamed, breach);
            }
        }
    }

    fn one_finish(&mut self) {
        let scenario = self.scenario;
        for intent in scenario.intents(&scenario.root, self.job) {
            let step = &scenario.steps[intent.step];
            if !step.finishes() || step.reply.len() < 2 || step.reply[0] != intent.step {
                continue;
            }
            let ledger = &mut *self.ledger;
            let both_went_through = step.reply.iter().all(|&step| {
                let rival = Intent { step, ..intent };
                let entry = ledger.entry(rival);
                !entry.has_failed
                    && !entry.was_told_failed
                    && scenario
                        .within(rival)
                        .into_iter()
                        .any(|inner| ledger.has_effect(inner))
            });
            let breach = format_args!("{intent} and the finishing call beside it both ran");
            ledger.require(!both_went_through, Rule::OneFinish, breach);
        }
    }

    /// An intent that `node` needed for `job`, and that has neither happened nor been excused.
    fn owed(&mut self, node: &Node, job: u64) -> Option<Intent> {
        match node {
            Node::Clerk(clerk) => clerk.turns.iter().find_map(|turn| {
                let owed: Vec<_> = turn
                    .iter()
                    .filter_map(|&step| self.owed_by(Intent { job, step }))
                    .collect();
                let one_is_enough = self.scenario.steps[turn[0]].finishes();
                owed.first()
                    .copied()
                    .filter(|_| !one_is_enough || owed.len() == turn.len())
            }),
            Node::Then(pair) | Node::FanOut(pair) => {
                pair.iter().find_map(|node| self.owed(node, job))
            }
            Node::Fallback(pair) => self.owed(&pair[0], job).and(self.owed(&pair[1], job)),
            Node::Within(inner) | Node::Branch(inner) => self.owed(inner, job),
            Node::Loop(inner) => parts_of(job)
                .into_iter()
                .find_map(|job| self.owed(inner, job)),
            Node::Skill(batch) => self.owed_by_batch(batch, job),
        }
    }

    fn owed_by(&mut self, intent: Intent) -> Option<Intent> {
        let entry = self.ledger.entry(intent);
        if entry.effects > 0 || entry.has_stand_in || entry.was_told_failed {
            return None;
        }
        match &self.scenario.steps[intent.step].action {
            Action::Book | Action::Call(_) => Some(intent),
            Action::Delegate(_, node) => self.owed(node, intent.job),
            Action::Batch(batch) => self.owed_by_batch(batch, intent.job),
        }
    }

    fn owed_by_batch(&mut self, batch: &Batch, job: u64) -> Option<Intent> {
        parts_of(job).into_iter().find_map(|job| {
            let booking = batch
                .booking
                .and_then(|step| self.owed_by(Intent { job, step }));
            booking.or_else(|| self.owed(&batch.agent, job))
        })
    }
}
