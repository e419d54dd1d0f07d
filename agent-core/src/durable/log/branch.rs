//! The checkpoint of one run, or of one of its steps, in a log.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::activity::{NodeId, Phase};
use super::record::{Layer, Record, Scope};
use super::site::Site;
use super::unwritten::tally_record;
use super::{Flow, Log, State, reopen};
use crate::run::checkpoint::{
    Approvals, Checkpoint, End, Nesting, NewRun, Opened, Progress, Savable, Saved, Wait, Work,
};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::tool::{CallKey, MadeCall};

pub(super) struct Branch {
    pub(super) log: Arc<Log>,
    pub(super) node: NodeId,
    pub(super) run: RunPlace,
    /// It is `None` for the checkpoint of the run itself.
    pub(super) site: Option<(Key, Nesting, Mutex<Site>)>,
}

/// The run that a branch belongs to, and what follows from where that run is nested.
#[derive(Clone)]
pub(super) struct RunPlace {
    pub(super) scope: Scope,
    pub(super) layer: Layer,
    /// The store keeps what the outermost run has spent in its head.
    pub(super) is_outermost: bool,
    /// Tells this run from an earlier one of the same scope, which a failed attempt had spawned.
    pub(super) visit: u64,
    /// All the code around the run can start again, so the run can wait for a person.
    pub(super) can_wait: bool,
    /// The replay is not over until this run has come to the end of its records.
    pub(super) holds_replay: bool,
    /// The run's replies are for the user, and not for the code of a tool.
    pub(super) is_user_facing: bool,
}

/// How far a run has come through its records.
#[derive(Default)]
pub(super) struct Visit {
    pub(super) number: u64,
    last_turn: u32,
    has_read_skill: bool,
    members: usize,
}

impl Visit {
    pub(super) fn numbered(number: u64) -> Self {
        Self {
            number,
            ..Self::default()
        }
    }
}

impl Branch {
    /// Gives this run's progress through its records, or `None` if a later run has taken its scope.
    pub(super) fn visit<'s>(&self, state: &'s mut State) -> Option<&'s mut Visit> {
        let visit = state.visits.get_mut(&self.run.scope);
        visit.filter(|visit| visit.number == self.run.visit)
    }

    /// Describes the mismatch if the log has a reply or a skill's record that the run has not read.
    fn passed_over(&self, state: &mut State) -> Option<String> {
        let visit = self.visit(state)?;
        let (last_turn, has_read_skill) = (visit.last_turn, visit.has_read_skill);
        let run = state.tree.run(&self.run.scope)?;
        if run.last_turn() > last_turn {
            return Some(format!(
                "it no longer comes to its turn {}",
                run.last_turn()
            ));
        }
        let is_skill_unread = !has_read_skill && run.get(Key::Skill).is_some();
        is_skill_unread.then(|| "it no longer runs its skill written in Rust".to_owned())
    }

    /// Whether this step is on the way to records that are yet to be replayed.
    fn leads_replay(&self, key: Key) -> bool {
        match &self.site {
            Some((own, Nesting::ByPlace | Nesting::ByInput, site)) if *own == key => {
                key == Key::Skill || unpoisoned(site.lock()).has_unread()
            }
            _ => matches!(key, Key::Start | Key::Prompt),
        }
    }

    /// Waits in this phase until `is_over`, or until the run is cancelled or its log is closed.
    pub(super) async fn wait(&self, phase: Phase, is_over: impl Fn(&Flow) -> bool) {
        let is_over = |flow: &Flow| is_over(flow) || flow.is_cancelled || flow.is_closed;
        let mut flow = self.log.flow.subscribe();
        if is_over(&flow.borrow()) {
            return;
        }
        self.log.state().has_parked_code |= !self.run.holds_replay;
        let _waiting = InPhase::enter(self, phase);
        let _ = flow.wait_for(is_over).await;
    }

    fn set_phase(&self, phase: Phase) {
        let mut state = self.log.state();
        state.activity.change(self.node, |node| node.phase = phase);
        self.log.changed.notify_one();
    }
}

impl Checkpoint for Branch {
    fn load(&self, key: Key) -> Option<Saved> {
        let mut state = self.log.state();
        let RunPlace { scope, layer, .. } = &self.run;
        if key == Key::Spent && self.run.is_outermost {
            return (self.log.head.claims > 1).then(|| state.tally.into_saved());
        }
        let saved = state.tree.run(scope)?.steps.get(&(*layer, key))?.clone();
        match (self.visit(&mut state)?, key) {
            (visit, Key::Turn(turn)) => visit.last_turn = turn,
            (visit, Key::Skill) => visit.has_read_skill = true,
            _ => {}
        }
        Some(saved)
    }

    fn save(&self, key: Key, value: &dyn Fn() -> Saved) {
        let (value, RunPlace { scope, layer, .. }) = (value(), &self.run);
        let state = &mut *self.log.state();
        let Some(visit) = self.visit(state) else {
            return;
        };
        if self.log.flow().is_suspended && !may_save_when_suspended(&value) {
            return;
        }
        match (&value, key) {
            (Saved::Spent(tally), _) if self.run.is_outermost => return state.tally = **tally,
            (Saved::Spent(tally), _) => {
                state.tree.apply(tally_record(scope, *layer, **tally));
                state
                    .unwritten
                    .tallies
                    .insert((scope.clone(), *layer), **tally);
                return;
            }
            (Saved::End(end), _) if scope.is_empty() => match **end {
                End::Failed(_) => {
                    state.unwritten.is_history_final = self.passed_over(state).is_none()
                }
                // The store keeps the root's answer itself, and a late message may reopen it.
                End::Succeeded | End::Dropped => return,
            },
            (_, Key::Turn(turn)) => visit.last_turn = turn,
            (_, Key::Skill) => visit.has_read_skill = true,
            _ => {}
        }
        let mut reasoning = None;
        if let Some(run) = state.tree.run(scope) {
            let (run_id, call) = (&run.opened.run_id, run.asked(key).map(|call| &call.id));
            match &value {
                Saved::Reply(_) => reasoning = state.drafting.end_reply(run_id),
                Saved::Call(it) if it.ending.is_some() && call.is_some() => {
                    state.drafting.drop_step(run_id, call);
                }
                _ => {}
            }
        }
        if let Some(text) = reasoning {
            let scope = scope.clone();
            self.log.add(state, Record::Reasoning { scope, text });
        }
        let record = Record::Step {
            scope: scope.clone(),
            layer: *layer,
            key,
            value: Some(value),
        };
        self.log.add(state, record);
    }

    fn take_back_start(&self, call: &CallKey) {
        self.log.take_back_start(call);
    }

    fn progress(&self, key: Key) -> Progress {
        match (self.log.state().tree.run(&self.run.scope), key) {
            (Some(run), Key::Turn(turn)) => run.progress_of_turn(turn),
            (Some(run), _) if run.sites.contains_key(&key) && key != Key::Route => Progress::Begun,
            _ => Progress::New,
        }
    }

    fn begin(&self, key: Key) -> Wait<'_> {
        if matches!(key, Key::Turn(_) | Key::Skill) {
            let state = &mut *self.log.state();
            if let Some(why) = self.passed_over(state) {
                self.log.mismatch(state, why);
            }
        }
        let leads_replay = self.leads_replay(key);
        Box::pin(self.wait(Phase::Parked, move |flow| {
            let is_halted =
                flow.is_mismatched || flow.is_leaving || flow.is_cancelling || flow.is_suspended;
            !is_halted && (flow.is_replayed || leads_replay)
        }))
    }

    fn commit(&self, key: Key) -> Wait<'_> {
        Box::pin(async move {
            if self.log.is_replayed() || !self.leads_replay(key) {
                self.wait(Phase::Parked, |flow| flow.is_replayed).await;
                self.log.flush().await;
            }
            // The answer to this very commit may have brought a cancellation.
            if !matches!(key, Key::Listeners(..) | Key::End) {
                self.wait(Phase::Parked, |flow| !flow.is_cancelling).await;
            }
        })
    }

    fn set_work(&self, work: Work) {
        let mut state = self.log.state();
        let run = state.tree.run(&self.run.scope);
        // The code of a run that has succeeded is known to return, so the replay can wait for it.
        let is_replay = run.is_some_and(|run| run.has_succeeded());
        if let Work::Running { timeout } = work {
            state.be_patient(timeout);
        }
        state.activity.change(self.node, |node| {
            node.is_at_work = matches!(work, Work::Running { .. });
            if node.is_at_work && !is_replay {
                node.phase = Phase::Active;
            }
        });
        self.log.changed.notify_one();
    }

    fn unread(&self) -> Option<String> {
        let state = &mut *self.log.state();
        match &self.site {
            Some((_, Nesting::ByInput, site)) => unpoisoned(site.lock()).unread(&state.tree),
            Some(_) => None,
            None if self.run.layer.is_some() => None,
            None => state
                .mismatch
                .clone()
                .or(self.passed_over(state))
                .or_else(|| {
                    let members = self.visit(state)?.members;
                    state.tree.site(&self.run.scope, Key::Member(members))?;
                    Some(format!("it had more than {members} members or rounds"))
                }),
        }
    }

    fn mismatch(&self, why: String) -> Wait<'_> {
        self.log.mismatch(&mut self.log.state(), why);
        Box::pin(self.wait(Phase::Parked, |_| false))
    }

    fn is_suspended(&self) -> bool {
        self.log.flow().is_suspended || self.visit(&mut self.log.state()).is_none()
    }

    fn enter(&self, key: Key, nesting: Nesting) -> Arc<dyn Checkpoint> {
        let state = &mut *self.log.state();
        if let (Key::Member(place), Some(visit)) = (key, self.visit(state)) {
            visit.members = visit.members.max(place + 1);
        }
        let site = Site::read(&state.tree, &self.run.scope, key, nesting);
        Arc::new(Self {
            log: self.log.clone(),
            node: state.activity.add(Some(self.node), self.run.first_phase()),
            run: self.run.clone(),
            site: Some((key, nesting, Mutex::new(site))),
        })
    }

    fn open(&self, new: &NewRun<'_>) -> (Arc<dyn Checkpoint>, Option<Opened>) {
        self.open_nested(new)
    }

    fn leave(&self) {
        self.log.state().activity.end(self.node);
        self.log.changed.notify_one();
    }

    fn calls_made(&self) -> Vec<MadeCall> {
        let tree = &self.log.state().tree;
        match &self.site {
            Some((key, ..)) => tree.calls_made_at(&self.run.scope, *key),
            None => tree.calls_made(&self.run.scope),
        }
    }

    fn resumes_runs(&self) -> bool {
        let Some((key, nesting, _)) = &self.site else {
            return true;
        };
        let state = self.log.state();
        let site = state.tree.site(&self.run.scope, *key);
        *nesting != Nesting::Once && site.is_none_or(|site| site.made.is_empty())
    }

    fn reopen(&self, blamed: Option<&str>) {
        let Some((key, nesting, site)) = &self.site else {
            return;
        };
        let (state, scope) = (&mut *self.log.state(), &self.run.scope);
        for record in reopen::site(&state.tree, scope, *key, blamed) {
            self.log.add(state, record);
        }
        *unpoisoned(site.lock()) = Site::read(&state.tree, scope, *key, *nesting);
    }

    fn approvals(&self) -> Option<&dyn Approvals> {
        (self.run.can_wait && !self.log.flow().is_done).then_some(self)
    }

    fn doubts_about(&self, tool: &str) -> Vec<String> {
        self.log.state().doubts_about(tool)
    }

    fn time_waited(&self) -> Duration {
        self.log.state().activity.time_waited(self.node)
    }
}

impl RunPlace {
    pub(super) fn first_phase(&self) -> Phase {
        match self.holds_replay {
            true => Phase::Replaying,
            false => Phase::Active,
        }
    }
}

/// Whether a value may still be saved once the run is suspended. A spawned run sees the suspension
/// as an error, and what it does about that error must not be recorded as an outcome.
fn may_save_when_suspended(value: &Saved) -> bool {
    match value {
        Saved::Spent(_) | Saved::Heard(_) => true,
        Saved::Call(call) => call.state == CallState::New && call.ending.is_none(),
        _ => false,
    }
}

/// Makes the branch active again when its wait ends or is dropped.
struct InPhase<'a>(&'a Branch);

impl<'a> InPhase<'a> {
    fn enter(branch: &'a Branch, phase: Phase) -> Self {
        branch.set_phase(phase);
        Self(branch)
    }
}

impl Drop for InPhase<'_> {
    fn drop(&mut self) {
        self.0.set_phase(Phase::Active);
    }
}
