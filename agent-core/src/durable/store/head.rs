//! A run's head, which holds its state, and every change to it. The head is a stored format. This
//! module reads no clock and does no I/O, so all back ends share its rules.
//!
//! A store may keep the approvals, messages and output apart from the rest of the head. It then
//! loads into the head only those that a change needs.

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};

use super::backend::RunKey;
use super::error::StoreError;
use super::error::StoreErrorKind::{Conflict, NotFound};
use super::request::{Change, News, Then, Write};
use crate::durable::digest::id_of;
use crate::durable::status::RunState;
use crate::run::checkpoint::Tally;
use crate::vocabulary::approval::{Answer, Approval, Millis, Verdict};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{Stage, StoredError};
use crate::vocabulary::text::{Name, wording_of};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Head {
    pub agent: Name,
    pub key: Name,
    pub run_id: Name,
    /// A prefix for the ids of the run's approvals. A store that cannot find a run by its id uses
    /// the prefix to get from an approval to its run.
    #[serde(default, skip_serializing_if = "str::is_empty")]
    pub address: String,
    /// The session whose stored history the run shares, if any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session: Option<Name>,
    /// While this run is queued, the key of the run whose turn it is in the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub behind: Option<Name>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<Name, Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Millis>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) keeps_reasoning: bool,
    pub state: RunState,
    /// When the run entered its current state.
    pub since: Millis,
    /// Counts the claims. Only the worker that made the latest may write (P14).
    pub claims: u64,
    pub lease_ends: Millis,
    /// How many workers in a row have died on this run without finishing a step.
    pub deaths: u32,
    pub retries: u32,
    pub is_to_cancel: bool,
    /// Why the store cannot let the run go on. The next worker fails the run with this reason.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// Why the last worker that took the run could not go on with it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) obstacle: Option<String>,
    /// Whether a person has dismissed the run's failure, which takes it out of the failure groups.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_dismissed: bool,
    /// Whether, since the latest claim, a person has answered an approval, cancelled the run, or
    /// settled a call of another run of its session.
    pub(super) has_news: bool,
    pub tally: Tally,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    /// Counts the messages that were sent to the run's inbox.
    #[serde(rename = "letters_sent")]
    pub(crate) sent: u64,
    /// The messages that have not been read, by number.
    #[serde(
        rename = "letters",
        default,
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub unread: BTreeMap<u64, Content>,
    /// The messages that a hook has blocked.
    #[serde(
        rename = "blocked_letters",
        default,
        skip_serializing_if = "Vec::is_empty"
    )]
    pub blocked: Vec<Content>,
    /// The run's output as JSON, once the run is done.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<StoredError>,
}

impl Head {
    pub fn new(agent: Name, key: Name, run_id: Name, session: Option<Name>) -> Self {
        Self {
            agent,
            key,
            run_id,
            address: String::new(),
            session,
            behind: None,
            labels: BTreeMap::new(),
            not_before: None,
            keeps_reasoning: false,
            state: RunState::Ready,
            since: 0,
            claims: 0,
            lease_ends: 0,
            deaths: 0,
            retries: 0,
            is_to_cancel: false,
            fault: None,
            obstacle: None,
            is_dismissed: false,
            has_news: false,
            tally: Tally::default(),
            approvals: Vec::new(),
            sent: 0,
            unread: BTreeMap::new(),
            blocked: Vec::new(),
            output: None,
            error: None,
        }
    }

    pub fn run(&self) -> RunKey {
        RunKey::new(&self.agent, &self.key)
    }

    pub fn into_news(self) -> News {
        let approvals = self.approvals.iter().filter(|_| self.has_news);
        let answered = approvals.filter_map(|it| Some((it.id.clone(), it.answer.clone()?)));
        News {
            answered: Vec::from_iter(answered.filter(|(_, answer)| answer.by.is_some())),
            has_ended: self.has_ended(),
            unread: self.unread,
            is_to_cancel: self.is_to_cancel,
            ..News::default()
        }
    }

    pub fn session_id(&self) -> &Name {
        self.session.as_ref().unwrap_or(&self.key)
    }

    pub(super) fn stage(&self) -> Option<Stage> {
        Some(self.error.as_ref()?.record.stage)
    }

    /// The id of the run's failure group, which runs that need a person for the same reason share.
    /// A cancelled or dismissed run has none. Nor has a run whose error lists an unknown call,
    /// since that call is what needs the person.
    pub(crate) fn cause(&self) -> Option<Name> {
        let (place, message) = match self.error.as_ref().map(|error| &error.record) {
            None => (String::new(), self.obstacle.as_ref()?),
            Some(error) => {
                let is_cancelled = error.stage == Stage::Cancelled;
                if self.is_dismissed || is_cancelled || !error.unknown_calls.is_empty() {
                    return None;
                }
                (
                    format!("{} {}", error.stage, error.path.join("/")),
                    &error.message,
                )
            }
        };
        Some(id_of(
            [&*self.agent, &place, &wording_of(message)].map(str::as_bytes),
        ))
    }

    pub fn has_ended(&self) -> bool {
        matches!(self.state, RunState::Done | RunState::Failed)
    }

    /// The time from which a worker may take the run, or `None` if waiting alone never makes it
    /// due.
    pub fn due_at(&self) -> Option<Millis> {
        match self.state {
            RunState::Scheduled => self.not_before,
            RunState::Ready => Some(self.since),
            RunState::Running => Some(self.lease_ends),
            RunState::Waiting => self.approvals.iter().filter_map(Approval::deadline).min(),
            RunState::Queued | RunState::Done | RunState::Failed => None,
        }
    }

    pub fn is_due(&self, now: Millis) -> bool {
        self.state == RunState::Ready || self.due_at().is_some_and(|due| due <= now)
    }

    /// The count of `deaths` that a claim would leave. A run that is claimed while it is still
    /// running has lost one more worker.
    pub fn deaths_so_far(&self) -> u32 {
        self.deaths
            .saturating_add((self.state == RunState::Running).into())
    }

    /// Whether the run is due, and at most `deaths` workers in a row have died on it.
    pub fn may_be_claimed(&self, deaths: u32, now: Millis) -> bool {
        self.is_due(now) && self.deaths_so_far() <= deaths
    }

    pub fn open_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals.iter().filter(|approval| approval.is_open())
    }

    pub fn enter(&mut self, state: RunState, now: Millis) {
        (self.state, self.since) = (state, now);
    }

    pub fn submit(&mut self, now: Millis) {
        match self.not_before.is_some_and(|time| now < time) {
            true => self.enter(RunState::Scheduled, now),
            false => self.enter(RunState::Ready, now),
        }
    }

    fn close_approvals(
        &mut self,
        now: Millis,
        verdict: &Verdict,
        which: impl Fn(&Approval) -> bool,
    ) {
        for approval in self
            .approvals
            .iter_mut()
            .filter(|approval| approval.is_open() && which(approval))
        {
            approval.answer = Some(Answer {
                verdict: verdict.clone(),
                by: None,
                at: now,
            });
        }
    }

    /// Adds the approvals that the head does not have yet. Each withdraws any open approval for the
    /// same call.
    fn add_approvals(&mut self, asked: &[Approval], now: Millis) {
        if asked.is_empty() {
            return;
        }
        let known = HashSet::<&Name>::from_iter(self.approvals.iter().map(|known| &known.id));
        let new = Vec::from_iter(asked.iter().filter(|asked| !known.contains(&asked.id)));
        let calls = HashSet::<&String>::from_iter(new.iter().map(|new| &new.call));
        self.close_approvals(now, &Verdict::Withdrawn, |old| calls.contains(&old.call));
        self.approvals.extend(new.into_iter().map(|new| Approval {
            asked_at: now,
            ..new.clone()
        }));
    }

    fn wake(&mut self, now: Millis) {
        self.has_news = true;
        if self.state == RunState::Waiting {
            self.enter(RunState::Ready, now);
        }
    }

    fn check_not_ended(&self) -> Result<(), StoreError> {
        if self.has_ended() {
            return Err(Conflict.because(format_args!("run {:?} has ended", self.key)));
        }
        Ok(())
    }

    pub fn claim(&mut self, lease: Millis, now: Millis) {
        self.deaths = self.deaths_so_far();
        self.claims += 1;
        (self.has_news, self.obstacle) = (false, None);
        self.lease_ends = now.saturating_add(lease);
        self.enter(RunState::Running, now);
        let expired = Verdict::Denied("nobody approved it in time".to_owned());
        self.close_approvals(now, &expired, |approval| {
            approval.deadline().is_some_and(|at| at <= now)
        });
    }

    pub fn check_holder(&self, write: &Write) -> Result<(), StoreError> {
        let is_latest = self.run_id == write.run_id && self.claims == write.claim;
        if self.state != RunState::Running || !is_latest {
            return Err(Conflict.because("another worker has taken the run over"));
        }
        Ok(())
    }

    /// Applies a write of the worker that holds the run. A worker repeats a write whose reply was
    /// lost, so applying the same write twice must change nothing more.
    pub fn write(&mut self, write: &Write, now: Millis) -> Result<(), StoreError> {
        self.check_holder(write)?;
        self.tally = write.tally.unwrap_or(self.tally);
        self.add_approvals(&write.approvals, now);
        for (number, was_blocked) in &write.read {
            let message = self.unread.remove(number);
            self.blocked.extend(message.filter(|_| *was_blocked));
        }
        match &write.then {
            Then::Hold => {}
            Then::Renew(lease) => self.lease_ends = now.saturating_add(*lease),
            Then::HandBack => {
                self.obstacle = write.obstacle.clone();
                self.enter(RunState::Ready, now);
            }
            Then::Wait(_) if self.has_news => self.enter(RunState::Ready, now),
            Then::Wait(awaited) => {
                let awaited = HashSet::<&Name>::from_iter(awaited);
                self.close_approvals(now, &Verdict::Withdrawn, |approval| {
                    !awaited.contains(&approval.id)
                });
                self.enter(RunState::Waiting, now);
            }
            Then::Succeed {
                yields_to_messages: true,
                ..
            } if !self.unread.is_empty() => self.enter(RunState::Ready, now),
            Then::Succeed { output, .. } => {
                self.output = Some(output.clone());
                self.enter(RunState::Done, now);
            }
            Then::Fail(error) => {
                self.error = Some((**error).clone());
                self.enter(RunState::Failed, now);
            }
        }
        if write.is_progress || self.state != RunState::Running {
            self.deaths = 0;
        }
        if self.has_ended() {
            self.close_approvals(now, &Verdict::Withdrawn, |_| true);
        }
        Ok(())
    }

    pub fn change(&mut self, change: Change, now: Millis) -> Result<(), StoreError> {
        match change {
            Change::Answer { id, by, verdict } => self.answer(&id, by, verdict, now),
            Change::Send(content) => self.send(content),
            Change::Cancel => self.cancel(now),
        }
    }

    fn answer(
        &mut self,
        id: &str,
        by: Name,
        verdict: Verdict,
        now: Millis,
    ) -> Result<(), StoreError> {
        let approval = self.approvals.iter_mut().find(|approval| approval.id == id);
        let approval = approval.ok_or_else(|| no_approval(id))?;
        let why = match &approval.answer {
            Some(Answer { by: Some(by), .. }) => format!("has been answered by {by:?}"),
            Some(Answer {
                verdict: Verdict::Withdrawn,
                ..
            }) => "is closed, since its run no longer waits for it".to_owned(),
            None if approval.deadline().is_none_or(|at| now < at) => {
                approval.answer = Some(Answer {
                    verdict,
                    by: Some(by),
                    at: now,
                });
                self.wake(now);
                return Ok(());
            }
            _ => "has expired".to_owned(),
        };
        Err(Conflict.because(format_args!("approval {id:?} {why}")))
    }

    fn send(&mut self, content: Content) -> Result<(), StoreError> {
        self.check_not_ended()?;
        self.unread.insert(self.sent, content);
        self.sent += 1;
        Ok(())
    }

    fn cancel(&mut self, now: Millis) -> Result<(), StoreError> {
        self.check_not_ended()?;
        self.is_to_cancel = true;
        self.wake(now);
        if matches!(self.state, RunState::Scheduled | RunState::Queued) {
            self.enter(RunState::Ready, now);
        }
        Ok(())
    }

    pub fn retry(&mut self, now: Millis) -> Result<(), StoreError> {
        if self.state != RunState::Failed {
            return Err(Conflict.because(format_args!(
                "run {:?} has not failed: it is {}",
                self.key, self.state
            )));
        }
        (self.retries, self.is_dismissed) = (self.retries + 1, false);
        (self.error, self.fault, self.is_to_cancel) = (None, None, false);
        self.submit(now);
        Ok(())
    }
}

pub(crate) fn no_approval(id: &str) -> StoreError {
    NotFound.because(format_args!("there is no approval {id:?}"))
}

#[cfg(test)]
#[path = "head_tests.rs"]
mod tests;
