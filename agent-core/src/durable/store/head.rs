//! Where a run stands, and every change that it can undergo. It is a stored format, and knows no
//! clock and no back end.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::error::StoreError;
use super::error::StoreErrorKind::{Conflict, NotFound};
use crate::durable::status::RunState;
use crate::run::log::Tally;
use crate::vocabulary::approval::{Answer, Approval, Millis, Verdict};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::StoredError;
use crate::vocabulary::text::Name;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Head {
    pub(crate) agent: Name,
    pub(crate) key: Name,
    pub(crate) run_id: Name,
    /// Only if it shares a stored history.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) session: Option<Name>,
    /// The key of the earlier run of its session that has to end first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) behind: Option<Name>,
    pub(crate) state: RunState,
    /// When it entered that state.
    pub(crate) since: Millis,
    /// Counts the claims. Only the worker that made the latest may write (P14).
    pub(crate) claims: u64,
    pub(crate) lease_ends: Millis,
    /// Workers in a row that died without finishing a step.
    pub(crate) deaths: u32,
    pub(crate) retries: u32,
    pub(crate) is_to_cancel: bool,
    /// An answer has come that the worker has not seen.
    has_news: bool,
    pub(crate) tally: Tally,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) approvals: Vec<Approval>,
    letters_sent: u64,
    /// Those that have not been read, by number.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) letters: BTreeMap<u64, Content>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) blocked_letters: Vec<Content>,
    /// JSON.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) output: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) error: Option<StoredError>,
}

/// One commit of the worker that holds a run.
#[derive(Clone, Default)]
pub(crate) struct Write {
    pub(crate) claim: u64,
    /// A JSON list of paths and records.
    pub(crate) records: Option<String>,
    pub(crate) is_progress: bool,
    pub(crate) tally: Option<Tally>,
    pub(crate) approvals: Vec<Approval>,
    /// By number, and whether a hook blocked each.
    pub(crate) letters_read: Vec<(u64, bool)>,
    /// The session's history as this run leaves it, in JSON.
    pub(crate) history: Option<String>,
    pub(crate) then: Then,
}

#[derive(Clone, Default)]
pub(crate) enum Then {
    #[default]
    Hold,
    /// Hold it for this long from now.
    Renew(Millis),
    HandBack,
    /// For these approvals.
    Wait(Vec<Name>),
    Succeed {
        output: String,
        yields_to_letters: bool,
    },
    Fail(Box<StoredError>),
}

impl Head {
    pub(crate) fn new(agent: Name, key: Name, run_id: Name, session: Option<Name>) -> Self {
        Self {
            agent,
            key,
            run_id,
            session,
            behind: None,
            state: RunState::Ready,
            since: 0,
            claims: 0,
            lease_ends: 0,
            deaths: 0,
            retries: 0,
            is_to_cancel: false,
            has_news: false,
            tally: Tally::default(),
            approvals: Vec::new(),
            letters_sent: 0,
            letters: BTreeMap::new(),
            blocked_letters: Vec::new(),
            output: None,
            error: None,
        }
    }

    pub(crate) fn session_id(&self) -> &Name {
        self.session.as_ref().unwrap_or(&self.key)
    }

    pub(crate) fn has_ended(&self) -> bool {
        matches!(self.state, RunState::Done | RunState::Failed)
    }

    /// From when a worker may take it.
    pub(crate) fn due_at(&self) -> Option<Millis> {
        match self.state {
            RunState::Ready => Some(self.since),
            RunState::Running => Some(self.lease_ends),
            RunState::Waiting => self.approvals.iter().filter_map(Approval::expires_at).min(),
            RunState::Queued | RunState::Done | RunState::Failed => None,
        }
    }

    pub(crate) fn is_due(&self, now: Millis) -> bool {
        self.state == RunState::Ready || self.due_at().is_some_and(|due| due <= now)
    }

    /// How many workers will have died at one step, once it is claimed.
    pub(crate) fn deaths_so_far(&self) -> u32 {
        self.deaths
            .saturating_add((self.state == RunState::Running).into())
    }

    pub(crate) fn open_approvals(&self) -> impl Iterator<Item = &Approval> {
        self.approvals.iter().filter(|approval| approval.is_open())
    }

    pub(super) fn enter(&mut self, state: RunState, now: Millis) {
        (self.state, self.since) = (state, now);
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

    pub(super) fn claim(&mut self, lease: Millis, now: Millis) {
        self.deaths = self.deaths_so_far();
        self.claims += 1;
        self.has_news = false;
        self.lease_ends = now.saturating_add(lease);
        self.enter(RunState::Running, now);
        let expired = Verdict::Denied("nobody approved it in time".to_owned());
        self.close_approvals(now, &expired, |approval| {
            approval.expires_at().is_some_and(|at| at <= now)
        });
    }

    /// A write that is made twice, since its first answer was lost, changes nothing more.
    pub(super) fn write(&mut self, write: &Write, now: Millis) -> Result<(), StoreError> {
        if self.state != RunState::Running || self.claims != write.claim {
            return Err(Conflict.because("another worker has taken the run over"));
        }
        self.tally = write.tally.unwrap_or(self.tally);
        for approval in &write.approvals {
            if self.approvals.iter().all(|known| known.id != approval.id) {
                self.close_approvals(now, &Verdict::Withdrawn, |earlier| {
                    earlier.call == approval.call
                });
                self.approvals.push(Approval {
                    asked_at: now,
                    ..approval.clone()
                });
            }
        }
        for (number, was_blocked) in &write.letters_read {
            let letter = self.letters.remove(number);
            self.blocked_letters.extend(letter.filter(|_| *was_blocked));
        }
        match &write.then {
            Then::Hold => {}
            Then::Renew(lease) => self.lease_ends = now.saturating_add(*lease),
            Then::HandBack => self.enter(RunState::Ready, now),
            Then::Wait(_) if self.has_news => self.enter(RunState::Ready, now),
            Then::Wait(awaited) => {
                self.close_approvals(now, &Verdict::Withdrawn, |approval| {
                    !awaited.contains(&approval.id)
                });
                self.enter(RunState::Waiting, now);
            }
            Then::Succeed {
                yields_to_letters: true,
                ..
            } if !self.letters.is_empty() => self.enter(RunState::Ready, now),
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

    pub(super) fn answer(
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
            None if approval.expires_at().is_none_or(|at| now < at) => {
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

    pub(super) fn send(&mut self, content: Content) -> Result<(), StoreError> {
        self.check_not_ended()?;
        self.letters.insert(self.letters_sent, content);
        self.letters_sent += 1;
        Ok(())
    }

    pub(super) fn cancel(&mut self, now: Millis) -> Result<(), StoreError> {
        self.check_not_ended()?;
        self.is_to_cancel = true;
        self.wake(now);
        if self.state == RunState::Queued {
            self.enter(RunState::Ready, now);
        }
        Ok(())
    }

    pub(super) fn retry(&mut self, now: Millis) -> Result<(), StoreError> {
        if self.state != RunState::Failed {
            return Err(Conflict.because(format_args!(
                "run {:?} has not failed: it is {}",
                self.key, self.state
            )));
        }
        self.retries += 1;
        (self.error, self.is_to_cancel) = (None, false);
        self.enter(RunState::Ready, now);
        Ok(())
    }
}

pub(super) fn no_approval(id: &str) -> StoreError {
    NotFound.because(format_args!("there is no approval {id:?}"))
}
