//! What an operator does to a run between two resumes, or during one.

use agent_core::{Approval, json};
use serde::Deserialize;
use tokio::time::Instant;

use super::super::ingredients::Ingredient::*;
use super::super::ledger::{Body, Deploy};
use super::super::order::Payment;
use super::super::policy::note_question;
use super::super::rules::{Case, Rule};
use super::super::scenario::Intent;
use super::super::tools::receipt;
use super::{Exit, Operator, Process};

impl Operator {
    pub(super) fn perhaps_deploy(&mut self, is_over_budget: bool) -> Result<(), Exit> {
        let old = self.world.ledger().deploy;
        let may_reshape = self.world.scenario.reshape.is_some() && self.is_meddling();
        let new = Deploy {
            gates_changed: old.gates_changed ^ self.roll(GateDeploys, 3),
            patched: old.patched ^ self.roll(PatchDeploys, 3),
            priced: old.priced | self.roll(PriceDeploys, 4),
            reshaped: old.reshaped ^ (self.dice.one_in(3) && may_reshape),
            budget_lifted: old.budget_lifted | (self.dice.one_in(2) && is_over_budget),
        };
        if new == old {
            Ok(())
        } else {
            Err(Exit::Restart(new))
        }
    }

    /// Answers at least one, in any order.
    pub(super) async fn answer_some(
        &mut self,
        process: &Process,
        approvals: &[Approval],
    ) -> Result<(), Exit> {
        let mut open = approvals.to_vec();
        while !open.is_empty() {
            let approval = open.swap_remove(self.dice.below(open.len() as u64) as usize);
            self.answer(process, &approval).await?;
            if self.dice.one_in(2) && self.is_meddling() {
                break;
            }
        }
        Ok(())
    }

    async fn answer(&mut self, process: &Process, approval: &Approval) -> Result<(), Exit> {
        let (store, id) = (&process.store, approval.id());
        let intent = note_question(
            &mut self.world.ledger(),
            approval.tool(),
            approval.arguments(),
        );
        self.check_question(intent, approval);
        if let Some(cents) = approval.arguments()["cents"].as_u64()
            && self.may(Amendments, 2)
            && self.is_meddling()
        {
            return self.amend(process, approval, intent, cents).await;
        }
        let (denies, stands_in) = (self.roll(Denials, 4), self.roll(Answers, 4));
        let verb = if denies {
            "denies"
        } else if stands_in {
            "answers"
        } else {
            "approves"
        };
        {
            let ledger = &mut *self.world.ledger();
            ledger.note(format_args!(
                "a person {verb} {intent} with {} cents",
                approval.arguments()["cents"]
            ));
            let entry = ledger.entry(intent);
            entry.is_refused = denies || stands_in;
            entry.has_stand_in |= stands_in && !denies;
            if !entry.is_refused {
                entry
                    .approved
                    .extend(Payment::deserialize(approval.arguments()));
                entry.is_approved = true;
                entry.idle_approvals += 1;
            }
        }
        if self.world.ledger().entry(intent).idle_approvals > 4 {
            return Err(self.give_up(
                Rule::GoesOn,
                format_args!("{intent} is approved again and again, and never runs"),
            ));
        }
        self.stored(if denies {
            store.deny(id, "ada", "no").await
        } else if stands_in {
            store
                .answer(id, "ada", json!(receipt(intent)).to_string())
                .await
        } else {
            store.approve(id, "ada").await
        })
    }

    fn check_question(&self, intent: Intent, approval: &Approval) {
        let ledger = &mut *self.world.ledger();
        for key in ledger.doubts_before(intent, approval.tool()) {
            let holds = approval.reasons().iter().any(|it| it.contains(&key));
            let breach = format_args!("the question about {intent} omits an unsettled call");
            ledger.require(holds, Rule::DoubtAsks, breach);
            ledger.reach(Case::AskedInDoubt);
        }
        let (shown, has_deployed) = (
            Payment::deserialize(approval.arguments()),
            ledger.deploys > 0,
        );
        let entry = ledger.entry(intent);
        let is_needless = entry.is_amended
            && entry.approved.len() == 1
            && shown.is_ok_and(|shown| entry.approved == [shown]);
        let breach = format_args!("{intent} is asked about with the arguments that a person gave");
        ledger.require(has_deployed || !is_needless, Rule::AsApproved, breach);
    }

    /// Approves a smaller amount, or one that is no number. What was approved before is then void.
    async fn amend(
        &mut self,
        process: &Process,
        approval: &Approval,
        intent: Intent,
        cents: u64,
    ) -> Result<(), Exit> {
        let mut arguments = approval.arguments().clone();
        arguments["cents"] = match self.mending.one_in(3) {
            true => json!("less"),
            false => json!(cents * 7 / 9),
        };
        {
            let (ledger, cents) = (&mut *self.world.ledger(), &arguments["cents"]);
            ledger.note(format_args!("a person amends {intent} to {cents} cents"));
            let entry = ledger.entry(intent);
            entry.approved = Vec::from_iter(Payment::deserialize(&arguments));
            entry.is_amended = !entry.approved.is_empty();
            (entry.is_approved, entry.is_refused) = (entry.is_amended, false);
            entry.idle_approvals = 0;
        }
        let store = &process.store;
        self.stored(store.approve_with(approval.id(), "ada", arguments).await)
    }

    pub(super) async fn cancel(&self, process: &Process) {
        if process.console.cancel(&self.key()).await.is_ok() {
            let ledger = &mut *self.world.ledger();
            ledger.note("cancel");
            ledger.upsets += 1;
            ledger.run.is_cancelled = true;
            ledger.run.cancelled_at.get_or_insert_with(Instant::now);
            if ledger.entries.values().any(|it| it.body == Body::Running) {
                ledger.reach(Case::CancelledAtWork);
            }
        }
    }

    pub(super) async fn send(&mut self, process: &Process) {
        self.messages += 1;
        let message = format!("<message {}>", self.messages);
        if process
            .console
            .send(&self.key(), message.clone())
            .await
            .is_ok()
        {
            let ledger = &mut *self.world.ledger();
            ledger.note(format_args!("send {message}"));
            ledger.messages.insert(message, self.job());
        }
    }
}
