//! Asking the members of a failover. The next one starts when the one before it has failed, or has
//! been silent for its share of the time that is left. The first whole reply wins.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::sync::Mutex;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use super::attempt::{Attempt, AttemptError, not_asked};
use super::call::announce_retry;
use super::streaming::SharedSink;
use crate::run::delivery::emit;
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::event::ModelErrorRecord;
use crate::vocabulary::ids::Id;
use crate::vocabulary::model::{Member, Model, ModelError, ModelErrorKind, Reply, Request};
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::usage::Usage;

pub(super) async fn ask_members(
    outer: &Attempt<'_>,
    members: &[Member],
    request: Request<'_>,
) -> Result<Reply, ModelError> {
    let text = SharedSink::new(outer.text, members.len());
    let mut race = Race {
        outer,
        members,
        text: &text,
        spares_the_cooling: !members.iter().all(Member::is_cooling),
        running: Vec::new(),
        errors: BTreeMap::new(),
        retries: 0,
        retried: Usage::default(),
    };
    for (place, member) in members.iter().enumerate() {
        race.start(place, request, Duration::ZERO);
        let Some(next) = members.get(place + 1) else {
            break;
        };
        let reason = match race.watch(place).await {
            Watched::Won(reply) => return Ok(reply),
            Watched::Stopped => break,
            Watched::GivesWay(reason) => reason,
        };
        let (from, latest) = match reason.0.fallbacks.last() {
            Some((name, error)) => (&**name, error),
            None => (member.model.name(), &reason),
        };
        emit!(
            outer.run.delivery,
            ModelSelect {
                from: from.into(),
                to: next.model.name().into(),
                error: ModelErrorRecord::of(latest)
            }
        );
    }
    while !race.running.is_empty() {
        race.retry_beside_the_silent(request);
        if let Finished::Won(reply) = race.next_to_finish().await {
            return Ok(reply);
        }
    }
    Err(race.into_error())
}

struct Race<'a> {
    outer: &'a Attempt<'a>,
    members: &'a [Member],
    text: &'a SharedSink<'a>,
    /// Whether members that are cooling down are skipped. It is false if all of them are, since any
    /// chance is better than none.
    spares_the_cooling: bool,
    running: Vec<(usize, BoxFuture<'a, Result<Reply, AttemptError>>)>,
    /// The latest error of each member, by the member's index.
    errors: BTreeMap<usize, ModelError>,
    retries: u32,
    /// The usage of the failed attempts whose errors a retry has replaced in `errors`.
    retried: Usage,
}

enum Finished {
    Won(Reply),
    Failed(usize),
    Stopped,
}

enum Watched {
    Won(Reply),
    /// The member failed or fell silent, for this reason, so the next member starts.
    GivesWay(ModelError),
    Stopped,
}

impl<'a> Race<'a> {
    fn start(&mut self, place: usize, request: Request<'a>, after: Duration) {
        let (outer, member) = (self.outer, &self.members[place]);
        let text = self.text.for_member(place);
        let health = member.health.as_deref();
        let gate = health.filter(|_| self.spares_the_cooling);
        let call = async move {
            if !after.is_zero() {
                sleep(after).await;
            }
            if let Some(error) = outer.call.resting.error_of(member.id) {
                return Err(AttemptError::Failed(error));
            }
            let probe = gate.map(|health| health.admit()).transpose();
            let _probe = probe.map_err(AttemptError::Failed)?;
            let replied = outer.make_inner(&member.model, &text, request).await;
            if let Err(AttemptError::Failed(error)) = &replied {
                outer.call.resting.add(member.id, error);
            }
            match (health, &replied) {
                (Some(health), Ok(_)) => health.answered(),
                (Some(health), Err(AttemptError::Failed(error))) => health.failed(error),
                _ => {}
            }
            replied
        };
        self.running.push((place, Box::pin(call)));
    }

    /// Retries a failed member while all the running ones are silent. The failover as a whole is
    /// retried only once all its members have failed, which a silent one may never do.
    fn retry_beside_the_silent(&mut self, request: Request<'a>) {
        let policy = self.outer.call.retry;
        let is_running = |place: usize| self.running.iter().any(|(running, _)| *running == place);
        if !self
            .running
            .iter()
            .all(|(place, _)| self.text.is_silent(*place))
        {
            return;
        }
        let mut failed = self.errors.iter().filter(|(place, _)| !is_running(**place));
        let is_worth_a_wait = |error: &ModelError| {
            error.is_retryable()
                && error
                    .retry_after()
                    .is_none_or(|delay| delay <= policy.max_server_delay)
        };
        let Some((&place, error)) = failed.find(|(_, error)| is_worth_a_wait(error)) else {
            return;
        };
        let Some(backoff) = policy.wait_after(self.retries) else {
            return;
        };
        let wait = error.retry_after().unwrap_or(backoff);
        self.retries += 1;
        announce_retry(self.outer.run, self.retries, wait, error);
        self.start(place, request, wait);
    }

    /// Waits for any member to win, or for the one that has just started to give way.
    async fn watch(&mut self, latest: usize) -> Watched {
        let started = Instant::now();
        let share = self.share_of_time(latest);
        let text = self.text;
        let silent_at = || {
            text.last_heard(latest)
                .unwrap_or(started)
                .checked_add(share?)
        };
        loop {
            let finished = match silent_at() {
                Some(deadline) => timeout_at(deadline, self.next_to_finish()).await.ok(),
                None => Some(self.next_to_finish().await),
            };
            match finished {
                Some(Finished::Won(reply)) => return Watched::Won(reply),
                Some(Finished::Stopped) => return Watched::Stopped,
                Some(Finished::Failed(place)) if place == latest => {
                    return Watched::GivesWay(self.errors[&place].clone());
                }
                None if silent_at().is_some_and(|deadline| deadline <= Instant::now()) => {
                    text.mark_silent(latest);
                    let silence = silence(share.unwrap_or_default());
                    if let Some(health) = &self.members[latest].health {
                        health.failed(&silence);
                    }
                    return Watched::GivesWay(silence);
                }
                Some(Finished::Failed(_)) | None => {}
            }
        }
    }

    /// How long the member at `place` may be silent before the next one starts. It is `None` if
    /// there is no time budget, or no later member that can be asked.
    fn share_of_time(&self, place: usize) -> Option<Duration> {
        let time_left = self.outer.run.meter.time_left()?;
        let resting = &self.outer.call.resting;
        let later = self.members[place + 1..].iter();
        let waiting = later.filter(|member| {
            resting.error_of(member.id).is_none()
                && !(self.spares_the_cooling && member.is_cooling())
        });
        match u32::try_from(waiting.count()) {
            Ok(waiting @ 1..) => Some(time_left / waiting.saturating_add(1)),
            _ => None,
        }
    }

    /// Waits for the next running member to finish. Dropping this future loses nothing, since the
    /// members' calls stay in `running`.
    async fn next_to_finish(&mut self) -> Finished {
        let (index, result) = poll_fn(|cx| {
            for (index, (_, call)) in self.running.iter_mut().enumerate() {
                if let Poll::Ready(result) = call.as_mut().poll(cx) {
                    return Poll::Ready((index, result));
                }
            }
            Poll::Pending
        })
        .await;
        let (place, _) = self.running.remove(index);
        match result {
            Ok(reply) => Finished::Won(self.won(place, reply)),
            Err(AttemptError::Failed(error)) => {
                if let Some(earlier) = self.errors.insert(place, error) {
                    self.retried += earlier.usage();
                }
                Finished::Failed(place)
            }
            Err(AttemptError::Stopped(stop)) => {
                self.outer.call.stop.get_or_init(|| stop);
                Finished::Stopped
            }
        }
    }

    fn won(&mut self, place: usize, mut reply: Reply) -> Reply {
        self.running.clear();
        self.text.pass_to(place);
        reply.0.usage += self.retried;
        for error in std::mem::take(&mut self.errors).values() {
            reply.0.usage += error.usage();
        }
        let asked = &self.members[place].model;
        reply.0.model.get_or_insert_with(|| asked.name().into());
        reply
    }

    /// The first member's error, with those of the others as its fallbacks.
    fn into_error(mut self) -> ModelError {
        let Some((_, mut first)) = self.errors.pop_first() else {
            return not_asked();
        };
        first.0.usage += self.retried;
        for (place, mut error) in std::mem::take(&mut self.errors) {
            let its_fallbacks = std::mem::take(&mut error.0.fallbacks);
            let name = self.members[place].model.name().into();
            first.0.fallbacks.push((name, error));
            first.0.fallbacks.extend(its_fallbacks);
        }
        first
    }
}

impl Drop for Race<'_> {
    /// If the run was stopped while a member was still being waited for, the errors of the members
    /// that had failed are kept as suppressed failures.
    fn drop(&mut self) {
        if self.outer.run.meter.check().is_ok() {
            return;
        }
        for (place, error) in std::mem::take(&mut self.errors) {
            let who = format!("model `{}`", self.members[place].model.name());
            self.outer
                .run
                .delivery
                .suppress(Suppressed::new(who, Fault::error(error)));
        }
    }
}

fn silence(share: Duration) -> ModelError {
    let message = format!("silent for its share of `Budget::time` ({share:.1?})");
    ModelError::new(ModelErrorKind::Timeout, message)
}

/// The members that a retry of the failover leaves out, since their errors are not retryable or
/// asked for a delay.
#[derive(Default)]
pub(super) struct RestingMembers(Mutex<Vec<Resting>>);

struct Resting {
    member: Id,
    error: ModelError,
    /// When the member may be asked again, or `None` if its error is not retryable.
    until: Option<Instant>,
}

impl RestingMembers {
    /// Notes a member's failure. A member that is itself a failover rests only until the first of
    /// its own members may be asked again.
    fn add(&self, member: Id, error: &ModelError) {
        let retryable = error.all().filter(|error| error.is_retryable());
        let delay = retryable
            .map(|error| error.retry_after().unwrap_or_default())
            .min();
        // This error is returned in place of later calls, which cost nothing, so its usage is
        // cleared.
        let mut error = error.clone().with_usage(Usage::default());
        for (_, fallback) in &mut error.0.fallbacks {
            fallback.0.usage = Usage::default();
        }
        let until = delay.and_then(|delay| Instant::now().checked_add(delay));
        unpoisoned(self.0.lock()).push(Resting {
            member,
            error,
            until,
        });
    }

    fn error_of(&self, member: Id) -> Option<ModelError> {
        let members = unpoisoned(self.0.lock());
        let resting = members.iter().rfind(|resting| resting.member == member)?;
        let still_rests = resting.until.is_none_or(|until| Instant::now() < until);
        still_rests.then(|| resting.error.clone())
    }
}
