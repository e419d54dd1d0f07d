//! The log of a durable run, as one worker keeps it in memory during a stretch.
//!
//! The run sees the log as its checkpoint, with one [`branch`] for each of its runs and steps. What
//! they save is a [`record`], and the records add up to a [`tree`]. The log knows no store: the
//! driver takes what is [`unwritten`], commits it, and then confirms the commit to the log.
//!
//! Replay comes first. No new effect begins, and nothing is written, until every part of the run
//! has come to the end of its records, as the [`activity`] tells. So a log that does not fit the
//! code is left as it was.

mod activity;
mod approvals;
mod branch;
mod drafting;
mod inbox;
mod nesting;
mod plan;
mod record;
mod reopen;
mod site;
mod starts;
mod steps;
mod tree;
mod unsettled;
mod unwritten;
mod v1;
mod witness;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use activity::Activity;
use approvals::Asked;
use branch::Visit;
use drafting::Drafting;
pub(super) use plan::planned_calls;
pub use plan::{OnRetry, PlannedCall};
use record::{Record, Scope};
pub(super) use steps::{StepPlace, Steps};
use tokio::sync::{Notify, watch};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use tree::Tree;
use unwritten::Unwritten;

use super::store::head::Head;
use super::store::request::News;
use super::store::unsettled::{CallRow, Standing};
use crate::run::abort::Level;
use crate::run::checkpoint::Tally;
use crate::vocabulary::approval::{Millis, millis};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::message::Message;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::{MadeCall, UnknownCall};

pub(super) struct Log {
    /// The run as the store had it when the worker took it.
    head: Head,
    taken_at: Instant,
    state: Mutex<State>,
    flow: watch::Sender<Flow>,
    /// The version of `unwritten` that is in the store.
    committed: watch::Sender<u64>,
    /// Wakes the driver to commit.
    has_urgent: Notify,
    has_drafts: Notify,
    /// Wakes the driver to `review` the run.
    changed: Notify,
    /// The token that cancels the root run.
    pub(super) cancelled: CancellationToken,
}

#[derive(Default)]
struct State {
    tree: Tree,
    unwritten: Unwritten,
    activity: Activity,
    asked: Asked,
    drafting: Drafting,
    /// The calls that were left unknown by the session's earlier runs, and this run's settled calls
    /// that it will not reach again. The model can learn their outcomes only from a notice.
    earlier_calls: Vec<CallRow>,
    /// How far each run has come through its records in this stretch.
    visits: HashMap<Scope, Visit>,
    /// What the root run has spent, with the runs nested in it.
    tally: Tally,
    /// The messages that the store still has as unread, by number.
    inbox: BTreeMap<u64, Content>,
    /// The run has given an answer and tried to close its inbox. If the store has an unread message
    /// when that answer is written, the run goes on to answer the message too.
    ended_on_answer: bool,
    /// Why the records do not fit the code.
    mismatch: Option<String>,
    /// A run that the user's code has started waits for the replay to end. That code may hold a
    /// lock, so the replay must not wait for other code of the user's.
    has_parked_code: bool,
    /// The latest time-out of the user's code that is running. Until then, the lease is renewed
    /// even if that code blocks the runtime.
    patience: Patience,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Patience {
    #[default]
    None,
    Until(Instant),
    Endless,
}

/// The flags that decide whether the run's steps may begin.
#[derive(Clone, Copy, Default)]
struct Flow {
    is_replayed: bool,
    is_mismatched: bool,
    /// The run is being handed back.
    is_leaving: bool,
    /// Somebody has cancelled the run, and the tools that have started are finishing.
    is_cancelling: bool,
    is_cancelled: bool,
    /// The driver is dropping the run, or the run has failed.
    is_suspended: bool,
    /// The store has the run as done, so the runs that were spawned in it go on as plain ones.
    is_done: bool,
    /// Counts the times that answers have come during this stretch.
    answers: u64,
    /// The last commit has been made, so what still waits must end.
    is_closed: bool,
}

/// What the driver is to do about the run.
#[derive(PartialEq)]
pub(super) enum Review {
    EndReplay,
    Cancel,
    Mismatch(String),
    /// The run can go on only when one of these approvals is answered.
    Wait(Vec<Name>),
    HandBack,
}

impl Log {
    /// Fails if a commit cannot be read.
    pub(super) fn read(
        head: &Head,
        commits: &[String],
        calls: &[CallRow],
    ) -> Result<Arc<Self>, String> {
        let is_own = |row: &CallRow| row.call.key == head.key;
        let needs_notice = |row: &&CallRow| {
            !is_own(row) || (row.settled.is_some() && row.call.standing == Standing::Passed)
        };
        let log = Self {
            head: head.clone(),
            taken_at: Instant::now(),
            state: Mutex::new(State {
                tree: read_tree(head, commits)?,
                asked: Asked::new(head.approvals.clone()),
                earlier_calls: calls.iter().filter(needs_notice).cloned().collect(),
                tally: head.tally,
                inbox: head.unread.clone(),
                ..State::default()
            }),
            flow: watch::Sender::new(Flow::default()),
            committed: watch::Sender::new(0),
            has_urgent: Notify::new(),
            has_drafts: Notify::new(),
            changed: Notify::new(),
            cancelled: CancellationToken::new(),
        };
        let mut state = log.state();
        if state.tree.retries < head.retries {
            for record in reopen::run(&state.tree, "") {
                log.add(&mut state, record);
            }
            for record in unsettled::settle(&state.tree, head, calls) {
                log.add(&mut state, record);
            }
            log.add(&mut state, Record::Retried(head.retries));
        }
        state.tree.starts.make_final();
        drop(state);
        if commits.is_empty() {
            log.end_replay();
        }
        Ok(Arc::new(log))
    }

    /// Gives the time by the store's clock: the time of the claim, plus the time that has passed
    /// here.
    fn now(&self) -> Millis {
        self.head.since + millis(self.taken_at.elapsed())
    }

    /// The messages that the run starts from, if they are not those of its session. What is `given`
    /// counts only until the model has replied, since the recorded steps build on the messages.
    pub(super) fn history(&self, given: Option<Arc<Vec<Message>>>) -> Option<Arc<Vec<Message>>> {
        let state = &mut *self.state();
        if let Some(given) = given
            && state.last_turn() == 0
            && state.tree.history.as_ref() != Some(&given)
        {
            self.add(state, Record::History(given));
        }
        state.tree.history.clone()
    }

    fn state(&self) -> MutexGuard<'_, State> {
        unpoisoned(self.state.lock())
    }

    fn flow(&self) -> Flow {
        *self.flow.borrow()
    }

    fn set_flow(&self, change: impl FnOnce(&mut Flow)) {
        self.flow.send_modify(change);
        self.changed.notify_one();
    }

    fn mismatch(&self, state: &mut State, why: String) {
        state.mismatch.get_or_insert(why);
        self.set_flow(|flow| flow.is_mismatched = true);
    }

    /// Waits until there is something for the driver to do.
    pub(super) async fn review(&self) -> Review {
        loop {
            let Some(review) = self.review_now() else {
                self.changed.notified().await;
                continue;
            };
            // A part of the run may have been woken and not yet polled, so the driver acts only if
            // the review is the same after a yield.
            tokio::task::yield_now().await;
            if self.review_now().as_ref() == Some(&review) {
                return review;
            }
        }
    }

    fn review_now(&self) -> Option<Review> {
        let (state, flow) = (self.state(), self.flow());
        let counts = state.activity.counts();
        let is_idle = counts.at_work == 0;
        if flow.is_cancelled {
            return (flow.is_leaving && is_idle).then_some(Review::HandBack);
        }
        if flow.is_cancelling {
            return is_idle.then_some(Review::Cancel);
        }
        if let Some(why) = &state.mismatch {
            let cancel = self.head.is_to_cancel.then_some(Review::Cancel);
            return cancel.or(is_idle.then(|| Review::Mismatch(why.clone())));
        }
        if flow.is_leaving && is_idle && !counts.is_only_waiting() {
            return Some(Review::HandBack);
        }
        if !flow.is_replayed {
            let excused = match state.has_parked_code {
                true => counts.replaying_code,
                false => 0,
            };
            return (counts.replaying == excused).then_some(Review::EndReplay);
        }
        if !counts.is_only_waiting() {
            return None;
        }
        let waiting = state.asked.waiting.values();
        let is_failing = waiting.clone().any(|(_, at)| at.is_raised(Level::Failing));
        let awaited = waiting.map(|(id, _)| id.clone());
        let unreached = state.asked.unreached(&state.tree.announced, |scope| {
            state.visits.contains_key(scope)
        });
        (!is_failing).then(|| Review::Wait(awaited.chain(unreached).collect()))
    }

    /// Lets new steps begin, or cancels the run if that was asked for before this stretch. Such a
    /// cancellation waits for the replay, so that the session's history has all that the run did.
    pub(super) fn end_replay(&self) {
        if self.head.is_to_cancel {
            return self.cancel();
        }
        self.set_flow(|flow| flow.is_replayed = true);
        self.has_urgent.notify_one();
    }

    pub(super) fn cancel(&self) {
        self.cancelled.cancel();
        self.set_flow(|flow| (flow.is_replayed, flow.is_cancelled) = (true, true));
        self.has_urgent.notify_one();
    }

    pub(super) fn is_replayed(&self) -> bool {
        self.flow().is_replayed
    }

    /// Keeps new steps from beginning, so that the run can be handed back.
    pub(super) fn leave(&self) {
        self.set_flow(|flow| flow.is_leaving = true);
    }

    /// Marks the run as suspended. Call this before the run is dropped, so that its destructors
    /// know that it will go on later.
    pub(super) fn suspend(&self) {
        self.set_flow(|flow| flow.is_suspended = true);
    }

    pub(super) fn mark_done(&self) {
        self.set_flow(|flow| flow.is_done = true);
    }

    /// Ends the waits of the runs that were spawned, and so were not dropped with the rest.
    pub(super) fn close(&self) {
        self.set_flow(|flow| (flow.is_suspended, flow.is_closed) = (!flow.is_done, true));
        self.committed.send_replace(u64::MAX);
    }

    pub(super) fn take_news(&self, news: News) {
        self.state().inbox.extend(news.unread);
        self.state().take_settlements(news.earlier_calls);
        if self.state().asked.take_answers(news.answered) {
            self.set_flow(|flow| flow.answers += 1);
        }
        if news.is_recalled {
            self.leave();
        }
        if news.is_to_cancel && !self.head.is_to_cancel {
            self.set_flow(|flow| flow.is_cancelling = true);
        }
    }

    /// Waits until somebody has cancelled the run during this stretch.
    pub(super) async fn cancelling(&self) {
        let _ = self.flow.subscribe().wait_for(|it| it.is_cancelling).await;
    }

    pub(super) fn ended_on_answer(&self) -> bool {
        self.state().ended_on_answer
    }

    /// Whether a tool or skill is running that is still within its time-out.
    pub(super) fn may_hold_thread(&self) -> bool {
        let state = self.state();
        state.activity.counts().at_work > 0 && state.patience > Patience::Until(Instant::now())
    }

    /// The error with which the run has been given up, since its latest retry.
    pub(super) fn given_up(&self) -> Option<StoredError> {
        let (retries, error) = self.state().tree.given_up.clone()?;
        (retries == self.head.retries).then_some(error)
    }

    pub(super) fn unknown_calls(&self) -> Vec<UnknownCall> {
        let calls = self.state().tree.calls_made("");
        calls.iter().filter_map(MadeCall::as_unknown).collect()
    }
}

impl State {
    fn be_patient(&mut self, timeout: Option<Duration>) {
        if self.activity.counts().at_work == 0 {
            self.patience = Patience::None;
        }
        let until = timeout.and_then(|timeout| Instant::now().checked_add(timeout));
        self.patience = self
            .patience
            .max(until.map_or(Patience::Endless, Patience::Until));
    }
}

fn read_tree(head: &Head, commits: &[String]) -> Result<Tree, String> {
    let (old, new) = commits.split_at(commits.iter().take_while(|it| v1::is_v1_commit(it)).count());
    let mut tree = v1::read(head, old)?;
    for commit in new {
        let commit = record::read_commit(commit)?;
        tree.now = commit.at;
        for record in commit.records {
            tree.apply(record);
        }
    }
    Ok(tree)
}

/// Gives the calls that a failed run has left unknown, or `None` if its commits cannot be read.
pub fn left_unsettled(
    head: &Head,
    commits: &[String],
) -> Option<Vec<super::store::unsettled::UnsettledCall>> {
    Some(unsettled::left_in(&read_tree(head, commits).ok()?, head))
}

/// The commit that ends a run from outside its loop.
pub(super) fn give_up(head: &Head, error: StoredError) -> Result<String, String> {
    record::write_commit(
        head.since,
        &[Record::GivenUp {
            retries: head.retries,
            error: Box::new(error),
        }],
    )
}
