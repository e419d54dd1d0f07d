//! What people do about a run that has failed, in any order.

use agent_core::{
    AgentError, RunState, Settlement, Stage, Status, StoreError, StoreErrorKind, json,
};

use super::super::doubts::{Finding, Settled};
use super::super::ingredients::Ingredient::*;
use super::super::rules::{Case, Rule};
use super::super::scenario::{Action, Intent, Mend, Quirk};
use super::super::tools::receipt;
use super::{Exit, Operator, Process};

enum Act {
    /// The call with this idempotency key is settled.
    Settle(String),
    Retry,
    Cancel,
    Prune,
    Erase,
}

fn is_conflict<T>(result: &Result<T, StoreError>) -> bool {
    matches!(result, Err(error) if error.kind() == StoreErrorKind::Conflict)
}

impl Operator {
    /// For a run that has just ended, with `error` if it has failed.
    pub(super) async fn check_unsettled(
        &self,
        process: &Process,
        error: Option<&AgentError>,
    ) -> Result<(), Exit> {
        let listed = self.stored(process.store.unsettled().await)?;
        let steps = match error {
            Some(_) => self.stored(process.store.steps("desk", &self.key()).await)?,
            None => Vec::new(),
        };
        self.judge(|judge| judge.left(error, &listed, &steps));
        Ok(())
    }

    pub(super) async fn after_failure(
        &mut self,
        process: &Process,
        status: &Status,
    ) -> Result<(), Exit> {
        self.mismatches = 0;
        self.world.ledger().run.has_failed = true;
        let mut acts = self.choose_acts();
        while !acts.is_empty() {
            match acts.swap_remove(self.mending.below(acts.len() as u64) as usize) {
                Act::Settle(key) => self.settle(process, &key).await?,
                Act::Retry => self.retry(process).await?,
                Act::Cancel => self.cancel(process).await,
                Act::Prune => self.prune(process).await?,
                Act::Erase => self.erase(process).await?,
            }
            if self.world.ledger().run.is_beyond_mending {
                return self.close(process, status).await;
            }
        }
        if self.world.ledger().run.has_failed {
            self.check_follower(process).await?;
            return self.close(process, status).await;
        }
        let stage = status.error.as_ref().map(|error| error.stage);
        self.perhaps_deploy(stage == Some(Stage::BudgetExceeded))
    }

    fn choose_acts(&mut self) -> Vec<Act> {
        let is_patient = self.world.ledger().run.retries < 3 && !self.dice.one_in(5);
        let retries = self.roll(Retries, 1) && is_patient;
        let mut acts = Vec::from_iter(self.some_doubts().into_iter().map(Act::Settle));
        let races = !acts.is_empty();
        let others = [
            (retries && (!races || self.mending.one_in(2)), Act::Retry),
            (self.may(Cancels, 4) && races, Act::Cancel),
            (self.may(Prunes, 2), Act::Prune),
            (self.may(Erasures, 3), Act::Erase),
        ];
        acts.extend((others.into_iter()).filter_map(|(is_due, act)| is_due.then_some(act)));
        acts
    }

    /// The keys of all, some or none of the unsettled calls. Those of a run that the operator has
    /// closed are left until a later run has begun, since to settle them would reopen it.
    fn some_doubts(&mut self) -> Vec<String> {
        if !self.may(Settlements, 1) || !self.is_meddling() {
            return Vec::new();
        }
        let (job, ledger) = (self.job(), self.world.ledger());
        let quarters = self.mending.pick(&[0, 2, 4, 4]);
        let ripe = ledger.unsettled().filter(|(_, doubt)| {
            let run = doubt.intent.run();
            run < ledger.begun || (run == job && ledger.run.has_failed)
        });
        // Keys are random, so their order would not repeat.
        let mut ripe = Vec::from_iter(ripe.map(|(key, doubt)| (doubt.intent, key.clone())));
        ripe.sort();
        ripe.retain(|_| self.mending.below(4) < quarters);
        ripe.into_iter().map(|(_, key)| key).collect()
    }

    /// Settles calls of the session's earlier runs, while a later one is under way.
    pub(super) async fn settle_late(&mut self, process: &Process) -> Result<(), Exit> {
        for key in self.some_doubts() {
            self.settle(process, &key).await?;
        }
        Ok(())
    }

    async fn retry(&mut self, process: &Process) -> Result<(), Exit> {
        let retried = process.console.retry(&self.key()).await;
        if !self.world.ledger().run.has_failed {
            let breach = "a run that a settlement has reopened is retried as well";
            (self.world.ledger()).require(is_conflict(&retried), Rule::SettledGoesOn, breach);
            return Ok(());
        }
        self.stored(retried)?;
        self.note_reopened("retry");
        Ok(())
    }

    fn note_reopened(&self, line: &str) {
        let (job, ledger) = (self.job(), &mut *self.world.ledger());
        ledger.note(line);
        let run = &mut ledger.run;
        run.retries += 1;
        (run.has_new_cause, run.has_failed, run.fatal) = (false, false, None);
        (run.is_cancelled, run.cancelled_at) = (false, None);
        ledger.forget_idle_approvals();
        let own = (ledger.doubts.values_mut()).filter(|doubt| doubt.intent.run() == job);
        for settled in own.flat_map(|doubt| &mut doubt.settled) {
            settled.is_reopened = true;
        }
    }

    /// Says what the ledger has of the call, and checks what that does to its run.
    async fn settle(&mut self, process: &Process, key: &str) -> Result<(), Exit> {
        let Some(intent) = self.world.ledger().doubts.get(key).map(|it| it.intent) else {
            return Ok(());
        };
        let is_current = intent.run() == self.job();
        let (is_retried, may_go_on) = {
            let run = &self.world.ledger().run;
            (
                is_current && !run.has_failed,
                is_current && !run.is_cancelled,
            )
        };
        let mut finding = match self.has_paid(intent) {
            true => Finding::Done,
            false => self.mending.pick(&[Finding::NotDone, Finding::Repeat]),
        };
        let mut mark = self.say(process, key, intent, finding).await?;
        if is_retried {
            let breach = format_args!("{intent} was settled while its run was under way");
            (self.world.ledger()).require(mark.is_none(), Rule::SettlementStands, breach);
            return Ok(());
        }
        if finding == Finding::Repeat {
            self.check_repeat(intent, may_go_on, mark.is_some());
            if mark.is_none() {
                finding = Finding::NotDone;
                mark = self.say(process, key, intent, finding).await?;
            }
        }
        let Some(mark) = mark else {
            let breach = format_args!("{intent} cannot be settled as {finding:?}");
            return Err(self.give_up(Rule::SettledGoesOn, breach));
        };
        self.note_settled(key, intent, finding, mark);

        let is_due = may_go_on && !self.world.ledger().has_unsettled(intent.run());
        let run = format!("job{}", intent.run());
        let state = self.stored(process.console.status(&run).await)?.state;
        if is_due == matches!(state, RunState::Failed | RunState::Done) {
            let breach = format_args!("{run} is {state} once {intent} is settled");
            return Err(self.give_up(Rule::SettledGoesOn, breach));
        }
        if is_due {
            self.note_reopened("the settlement reopens the run");
            self.world.ledger().reach(Case::Reopened);
        } else if !is_current {
            self.world.ledger().reach(Case::SettledLate);
        }
        Ok(())
    }

    fn has_paid(&self, intent: Intent) -> bool {
        let (scenario, ledger) = (&self.world.scenario, &mut *self.world.ledger());
        (scenario.within(intent).into_iter())
            .any(|inner| scenario.steps[inner.step].is_payment() && ledger.has_effect(inner))
    }

    /// One person settles the call, or two try at once. Gives the mark of the one that counts, or
    /// `None` if it is refused.
    async fn say(
        &mut self,
        process: &Process,
        key: &str,
        intent: Intent,
        finding: Finding,
    ) -> Result<Option<String>, Exit> {
        // A repeat has no words of its own, so its notice is known by how it names the call.
        let named = match self.world.scenario.steps[intent.step].action {
            Action::Call(_) => intent.to_string(),
            _ => format!("`helper{}` with {{\"job\":{},", intent.step, intent.job),
        };
        let try_as = async |person: &str| {
            let mark = format!("<{person} on call {} of job {}>", intent.step, intent.job);
            let (settlement, mark) = match finding {
                Finding::Done => {
                    let mut result = receipt(intent);
                    result.prices.insert(mark.clone(), 0);
                    (Settlement::done(json!(result).to_string()), mark)
                }
                Finding::NotDone => (Settlement::not_done(&mark), mark),
                Finding::Repeat => (Settlement::repeat(), named.clone()),
            };
            let settled = process.store.settle(key, person, settlement).await;
            settled.map(|()| mark)
        };
        let mut tries = match self.mending.one_in(3) {
            true => <[_; 2]>::from(tokio::join!(try_as("ada"), try_as("bo"))).into(),
            false => vec![try_as("ada").await],
        };
        tries.retain(|tried| !is_conflict(tried));
        if tries.len() > 1 {
            let breach = format_args!("two people have both settled {intent}: {tries:?}");
            return Err(self.give_up(Rule::SettlementStands, breach));
        }
        self.stored(tries.pop().transpose())
    }

    fn check_repeat(&self, intent: Intent, may_go_on: bool, is_accepted: bool) {
        let (step, ledger) = (
            &self.world.scenario.steps[intent.step],
            &mut *self.world.ledger(),
        );
        // The run must come again to a call that no code or handler can have gone on without.
        let is_open = matches!(step.action, Action::Call(_))
            && !step.place.in_tool
            && !step.place.in_user_code
            && step.mend.is_none();
        let holds = match is_accepted {
            true => may_go_on,
            false => !may_go_on || !is_open,
        };
        let verb = if is_accepted { "accepted" } else { "refused" };
        let breach = format_args!("a repeat of {intent} is {verb}");
        ledger.require(holds, Rule::SettledGoesOn, breach);
    }

    fn note_settled(&self, key: &str, intent: Intent, finding: Finding, mark: String) {
        let (step, ledger) = (
            &self.world.scenario.steps[intent.step],
            &mut *self.world.ledger(),
        );
        ledger.note(format_args!("a person settles {intent} as {finding:?}"));
        let settled = Settled {
            finding,
            mark,
            deaths: ledger.deaths,
            is_reopened: false,
            is_known: false,
            was_heard: false,
        };
        if let Some(doubt) = ledger.doubts.get_mut(key) {
            doubt.settled = Some(settled);
        }
        let entry = ledger.entry(intent);
        (entry.finding, entry.is_settled) = (Some(finding), true);
        entry.may_repeat = finding == Finding::Repeat;
        // Whoever says that a tool with agents in it is done has seen to the rest of its work.
        entry.has_stand_in |= finding == Finding::Done && !step.is_payment();
        // A model that asks again for a call that had no effect makes a new call.
        let may_ask_again = step.has(Quirk::Repeated) && step.mend == Some(Mend::TellModel);
        if finding == Finding::NotDone && may_ask_again {
            (entry.finding, entry.key, entry.may_repeat) = (None, None, true);
        }
    }
}
