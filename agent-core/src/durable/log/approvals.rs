//! Asking a person about a tool call. What was approved is what runs (P16).

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use super::activity::Phase;
use super::branch::Branch;
use super::record::Record;
use crate::run::abort::Abort;
use crate::run::checkpoint::{self, Amendment, Approvals, Checkpoint, Question, Wait, Work};
use crate::run::delivery::emit;
use crate::run::state::RunState;
use crate::run::step::{Key, Path};
use crate::vocabulary::approval::{Answer, Approval, Verdict, millis};
use crate::vocabulary::error::Fault;
use crate::vocabulary::ids::Id;
use crate::vocabulary::text::Name;

const CHANGED: &str = "the arguments have changed since a person was asked";
const ASKED_BEFORE: &str = "a gate has asked about this call";
const KEEPS_CHANGING: &str = "the arguments have changed again since they were approved; a patch \
    must be the same each time";

/// All of a run's approvals.
#[derive(Default)]
pub(super) struct Asked {
    /// The approvals, in the order in which they were asked for.
    all: Vec<Approval>,
    /// The places in `all` of each call's approvals.
    of_call: HashMap<String, Vec<usize>>,
    by_id: HashMap<Name, usize>,
    /// How many of the approvals in `all` the store has.
    pub(super) written: usize,
    /// The approvals that calls are waiting for, each with the `Abort` of the waiting run.
    pub(super) waiting: BTreeMap<Id, (Name, Arc<Abort>)>,
}

impl Asked {
    pub(super) fn new(stored: Vec<Approval>) -> Self {
        let mut asked = Self {
            written: stored.len(),
            ..Self::default()
        };
        for approval in stored {
            asked.add(approval);
        }
        asked
    }

    fn add(&mut self, approval: Approval) {
        let of_call = self.of_call.entry(approval.call.clone()).or_default();
        of_call.push(self.all.len());
        self.by_id.insert(approval.id.clone(), self.all.len());
        self.all.push(approval);
    }

    pub(super) fn unwritten(&self) -> &[Approval] {
        &self.all[self.written..]
    }

    /// Records the answers, and gives whether any of them closed an approval that was still open.
    pub(super) fn take_answers(&mut self, answered: Vec<(Name, Answer)>) -> bool {
        let mut is_any_new = false;
        for (id, answer) in answered {
            if let Some(approval) = self.by_id.get(&id).map(|place| &mut self.all[*place]) {
                is_any_new |= approval.is_open();
                approval.answer = Some(answer);
            }
        }
        is_any_new
    }

    /// Gives the open, announced approvals of the runs that the user's code has not reached in this
    /// stretch. They stay open, since the code may reach those runs in the next. An approval that
    /// was not announced is left out: it must not be waited for (P15), and only its own run can
    /// announce it. The store withdraws it, and that run asks again.
    pub(super) fn unreached(
        &self,
        announced: &HashSet<Name>,
        is_visited: impl Fn(&str) -> bool,
    ) -> Vec<Name> {
        let is_unreached = |approval: &&Approval| {
            let scope = approval.call.rsplit_once("turn:");
            approval.is_open()
                && announced.contains(&approval.id)
                && scope.is_some_and(|(scope, _)| !is_visited(scope))
        };
        Vec::from_iter(self.all.iter().filter(is_unreached).map(|it| it.id.clone()))
    }

    fn is_open(&self, id: &Name) -> bool {
        self.by_id.get(id).is_some_and(|at| self.all[*at].is_open())
    }

    fn about(&self, call: &str) -> Vec<&Approval> {
        let places = self.of_call.get(call).into_iter().flatten();
        places.map(|place| &self.all[*place]).collect()
    }
}

impl Approvals for Branch {
    fn amendment(&self, path: Path) -> Option<Amendment> {
        let state = self.log.state();
        let latest = state
            .asked
            .about(&call_name(&self.run.scope, path.key))
            .pop();
        let latest = latest.filter(|latest| latest.attempt == path.attempt)?;
        let Verdict::ApprovedWith(given) = latest.verdict()? else {
            return None;
        };
        Some(Amendment {
            by: latest.answered_by()?.0.into(),
            shown: latest.arguments.clone(),
            given: given.clone(),
        })
    }

    /// Once a call has been asked about, it needs an answer whether or not a gate still asks.
    fn verdict(&self, question: &Question<'_>) -> Result<checkpoint::Verdict, Fault> {
        let state = self.log.state();
        let earlier = state
            .asked
            .about(&call_name(&self.run.scope, question.path.key));
        Ok(
            match earlier.last().map(|latest| (latest, latest.verdict())) {
                None if question.asks.is_empty() => checkpoint::Verdict::NotNeeded,
                Some((latest, Some(Verdict::Denied(reason)))) => checkpoint::Verdict::Denied {
                    approval: latest.id.clone(),
                    reason: reason.clone(),
                },
                Some((_, Some(Verdict::Answered(content)))) => {
                    checkpoint::Verdict::Answered(content.clone())
                }
                Some((latest, Some(Verdict::Approved | Verdict::ApprovedWith(_))))
                    if covers(latest, question) =>
                {
                    checkpoint::Verdict::Approved
                }
                _ if keeps_changing(&earlier, question) => {
                    return Err(Fault::error(KEEPS_CHANGING));
                }
                _ => checkpoint::Verdict::Missing,
            },
        )
    }

    fn ask<'a>(&'a self, run: &'a RunState, question: Question<'a>) -> Wait<'a> {
        Box::pin(async move {
            // Asking waits for the end of the replay, so that nobody is asked if the log turns out
            // not to fit the code.
            self.begin(Key::End).await;
            if run.meter.check().is_err() {
                return;
            }
            self.set_work(Work::LISTENERS);
            let approval = self.open_approval(run, &question);
            self.log.flush().await;
            let id = approval.id.clone();
            if !self.log.state().tree.announced.contains(&id) && run.meter.check().is_ok() {
                emit!(
                    run.delivery,
                    ApprovalRequested {
                        id: approval.id,
                        key: approval.key,
                        labels: self.log.head.labels.clone(),
                        tool: approval.tool,
                        call_id: question.call.id.clone(),
                        arguments: approval.arguments,
                        reasons: approval.reasons
                    }
                );
                run.delivery.deliver_events(None).await;
                let record = Record::Announced(id.clone());
                self.log.add(&mut self.log.state(), record);
            }
            self.set_work(Work::Idle);
            let _listed = Listed::add(self, id.clone(), run);
            self.wait_for_answer(&id).await;
        })
    }
}

impl Branch {
    async fn wait_for_answer(&self, id: &Name) {
        loop {
            // The count of answers is read before the approval is checked, so that an answer which
            // arrives in between still ends the wait.
            let seen = self.log.flow();
            if seen.is_cancelled || seen.is_closed || !self.log.state().asked.is_open(id) {
                return;
            }
            self.wait(Phase::WaitingForPerson, |now| now.answers != seen.answers)
                .await;
        }
    }

    /// Gives the approval that is open for this very question, which is made if there is none.
    fn open_approval(&self, run: &RunState, question: &Question<'_>) -> Approval {
        let (head, state) = (&self.log.head, &mut *self.log.state());
        let call = call_name(&self.run.scope, question.path.key);
        let latest = state.asked.about(&call).pop();
        if let Some(open) = latest.filter(|it| it.is_open() && covers(it, question)) {
            return open.clone();
        }
        let mut reasons = Vec::from_iter(question.asks.iter().map(|ask| ask.reason.clone()));
        let mut expires_after = question
            .asks
            .iter()
            .filter_map(|ask| ask.within)
            .min()
            .map(millis);
        let mut may_repeat_effect = question.asks.iter().any(|ask| ask.is_doubt);
        match latest {
            _ if !reasons.is_empty() => {}
            Some(latest) => {
                (reasons, expires_after) = (latest.reasons.clone(), latest.expires_after);
                may_repeat_effect = latest.may_repeat_effect;
                if latest.arguments != *question.arguments
                    && !reasons.iter().any(|it| it == CHANGED)
                {
                    reasons.push(CHANGED.to_owned());
                }
            }
            None => reasons.push(ASKED_BEFORE.to_owned()),
        }
        let number = state.asked.all.len() + 1;
        let approval = Approval {
            id: format!("{}{}-{number}", head.address, head.run_id).into(),
            agent: head.agent.clone(),
            key: head.key.clone(),
            labels: head.labels.clone(),
            asked_by: run.lineage.path(),
            call,
            attempt: question.path.attempt,
            tool: question.call.tool.clone(),
            arguments: question.arguments.clone(),
            reasons,
            may_repeat_effect,
            asked_at: 0,
            expires_after,
            answer: None,
        };
        state.asked.add(approval.clone());
        self.log.make_urgent(state, true);
        approval
    }
}

/// The name by which approvals refer to a call. Stored approvals have it, so it must not change.
pub(super) fn call_name(scope: &str, key: Key) -> String {
    match key {
        Key::Call(turn, place) => format!("{scope}turn:{turn}/call:{place}"),
        other => format!("{scope}{other:?}"),
    }
}

fn covers(approval: &Approval, question: &Question<'_>) -> bool {
    let mut reasons = question.asks.iter().map(|ask| &ask.reason);
    let arguments = approval.approved_arguments().unwrap_or(&approval.arguments);
    *arguments == **question.arguments && reasons.all(|it| approval.reasons.contains(it))
}

/// Whether the arguments have changed after each of the last two approvals. Without this check, a
/// hook that patches in the current time would have a person asked for ever.
fn keeps_changing(earlier: &[&Approval], question: &Question<'_>) -> bool {
    let was_approved = |approval: &Approval| {
        approval.attempt == question.path.attempt
            && matches!(approval.verdict(), Some(Verdict::Approved))
    };
    let [.., first, second] = earlier else {
        return false;
    };
    was_approved(first)
        && was_approved(second)
        && first.arguments != second.arguments
        && second.arguments != *question.arguments
}

/// Keeps an approval among those that are waited for, until it is dropped.
struct Listed<'a>(&'a Branch, Id);

impl<'a> Listed<'a> {
    fn add(branch: &'a Branch, approval: Name, run: &RunState) -> Self {
        let (id, waiting) = (Id::next(), &mut branch.log.state().asked.waiting);
        waiting.insert(id, (approval, run.abort.clone()));
        Self(branch, id)
    }
}

impl Drop for Listed<'_> {
    fn drop(&mut self) {
        self.0.log.state().asked.waiting.remove(&self.1);
        self.0.log.changed.notify_one();
    }
}
