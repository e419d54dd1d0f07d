//! One worker's time at one run.

mod giving_up;
mod lease;

use std::collections::HashMap;
use std::future::{pending, poll_fn};
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use lease::Lease;
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::agent::{Durable, Storable, from_json, to_json};
use super::leave::Leave;
use super::setup::Setup;
use super::store::backend::Claimed;
use super::store::head::{Head, Then};
use super::store::{StoreError, StoreErrorKind};
use super::trouble::{Trouble, Why};
use crate::run::callback::DEFAULT_TIMEOUT;
use crate::run::future::Run;
use crate::run::history::{Origin, SessionHistory};
use crate::run::log::{Log, Record, Site, Stored};
use crate::vocabulary::approval::millis;
use crate::vocabulary::error::{AgentError, Cause, Fault, Stage, StoredError};
use crate::vocabulary::panics::catch;

/// After this many deaths at one step a run is taken alone, so that it takes no other along.
const DEATHS_TO_GO_ALONE: u32 = 2;

/// The run's result, if it ended in this stretch.
type Ended<Out> = Option<Result<Out, AgentError>>;

/// Why the loop stopped being polled.
enum Stop<Out> {
    Ended(Result<Out, AgentError>),
    Suspend(Then),
    Misfit(String),
    Store(StoreError),
}

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// Takes the run if it is still due, and works on it until it ends or has to wait. When `leave`
    /// fires, its tools get `grace` to finish, and it is handed back.
    pub(super) async fn stretch(
        &self,
        seen: &Head,
        leave: &Leave,
        grace: Option<Duration>,
    ) -> Result<Ended<Out>, Box<Trouble>> {
        let (company, leave) = (&self.store.company, &leave.token);
        let goes_alone = seen.deaths_so_far() >= DEATHS_TO_GO_ALONE;
        let place = async {
            match goes_alone {
                true => (Some(company.write().await), None),
                false => (None, Some(company.read().await)),
            }
        };
        let Some(_place) = leave.run_until_cancelled(place).await else {
            return Ok(None);
        };
        let deaths = if goes_alone {
            u32::MAX
        } else {
            DEATHS_TO_GO_ALONE - 1
        };
        let lease = millis(self.store.lease);
        let claim = self.store.backend.claim(seen.run(), lease, deaths);
        let mut setup = None;
        let worked = match claim.await {
            Ok(None) => Ok(None),
            Ok(Some(claimed)) => {
                Box::pin(self.work_claimed(claimed, &mut setup, leave, grace)).await
            }
            Err(error) => Err(error.into()),
        };
        worked.map_err(|why| Trouble::of_run(seen, why, setup))
    }

    async fn work_claimed(
        &self,
        claimed: Claimed,
        setup: &mut Option<Setup>,
        leave: &CancellationToken,
        grace: Option<Duration>,
    ) -> Result<Ended<Out>, Why> {
        let lease = Arc::new(Lease::new(&self.store, &claimed.head));
        let mut keeping = None;
        let stop = match read_log(&claimed) {
            Ok(log) => {
                let renewing = (lease.clone(), log.clone());
                // On a task of its own, so that a tool which holds its thread does not cost the
                // lease.
                let keeper = tokio::spawn(async move { renewing.0.keep(&renewing.1).await });
                let keeper = keeping.insert(AbortOnDropHandle::new(keeper));
                let stretch = Stretch {
                    lease: &lease,
                    log: &log,
                    leave,
                    grace,
                    keeper,
                };
                self.work_from_log(&claimed, stretch, setup).await
            }
            Err(why) => Err(why),
        };
        let stop = match stop {
            // No later stretch could store or read it either.
            Err(Why::Store(error))
                if error.kind() == StoreErrorKind::TooLarge || claimed.commits.is_err() =>
            {
                let error = self.final_error(&claimed.head, Stage::StoreFailed, error);
                let ended = self.give_up(&claimed.head, &lease, error, setup.take());
                ended.await.map_err(Why::Store)
            }
            stop => stop,
        };
        match stop {
            // Another worker has it now.
            Err(Why::Store(error)) if error.kind() == StoreErrorKind::Conflict => Ok(None),
            Err(why @ (Why::Misfit(_) | Why::Unprepared(_))) => {
                // If this fails, the lease runs out instead.
                let _ = lease.release(Then::HandBack).await;
                Err(why)
            }
            stop => stop,
        }
    }

    async fn work_from_log(
        &self,
        claimed: &Claimed,
        stretch: Stretch<'_>,
        setup: &mut Option<Setup>,
    ) -> Result<Ended<Out>, Why> {
        let (head, log, lease) = (&claimed.head, stretch.log, stretch.lease);
        if let Some(error) = self.hopeless(head, log) {
            return self
                .give_up(head, lease, error, None)
                .await
                .map_err(Why::Store);
        }
        let input = || {
            from_json::<In>(&claimed.input)
                .map_err(|why| Why::misfit(format!("its input does not parse: {why}")))
        };
        let setup = setup.insert(self.prepared(head, input).await?);
        let history = claimed.history.as_deref().map(from_json).transpose();
        let history =
            history.map_err(|why| Why::misfit(format!("its session is damaged: {why}")))?;
        let session = head
            .session
            .as_ref()
            .map(|_| Arc::new(SessionHistory::new(history.unwrap_or_default())));
        let run = self.agent.run_in(
            Origin {
                session: session.clone(),
                ..Origin::default()
            },
            input()?,
        );
        let run = setup
            .equip(setup.limit(run))
            .session_id(head.session_id())
            .cancel_on(log.cancelled.clone());
        let run = run.durable(head.run_id.clone(), Some(Site::root(log)));

        let session = session.as_deref();
        let mut stretch = stretch;
        let driven = stretch.drive(run, session).instrument(setup.parent_span());
        let (then, result) = match driven.await {
            Stop::Misfit(why) => return Err(Why::misfit(why)),
            Stop::Store(error) => return Err(Why::Store(error)),
            Stop::Suspend(then) => (then, None),
            Stop::Ended(Err(error)) => (
                Then::Fail(Box::new(StoredError::of(&error))),
                Some(Err(error)),
            ),
            Stop::Ended(Ok(output)) => {
                let json = to_json(&output)
                    .map_err(|why| Why::misfit(format!("its answer cannot be stored: {why}")))?;
                (
                    Then::Succeed {
                        output: json,
                        yields_to_letters: log.state().ended_on_answer,
                    },
                    Some(Ok(output)),
                )
            }
        };
        let has_ended = lease.commit(log, session, then).await.map_err(Why::Store)?;
        Ok(result.filter(|_| has_ended))
    }

    async fn prepared(
        &self,
        head: &Head,
        input: impl FnOnce() -> Result<In, Why>,
    ) -> Result<Setup, Why> {
        let setup = Setup::new(head.key.clone());
        let Some(prepare) = &self.prepare else {
            return Ok(setup);
        };
        let failed = |fault: Fault| Why::Unprepared(Cause::new(format!("`prepare` {fault}")));
        let input = input()?;
        let mut preparing = catch(|| prepare(setup, input)).map_err(failed)?;
        let guarded = poll_fn(|cx| catch(|| preparing.as_mut().poll(cx).map_err(Fault::error))?);
        let prepared = tokio::time::timeout(DEFAULT_TIMEOUT, guarded).await;
        prepared
            .unwrap_or(Err(Fault::Timeout(DEFAULT_TIMEOUT)))
            .map_err(failed)
    }
}

fn read_log(Claimed { head, commits, .. }: &Claimed) -> Result<Arc<Log>, Why> {
    let mut records = HashMap::new();
    for commit in commits.as_ref().map_err(|lost| Why::Store(lost.clone()))? {
        let commit: Vec<(String, Record)> =
            from_json(commit).map_err(|why| Why::misfit(format!("a record is damaged: {why}")))?;
        records.extend(commit);
    }
    let stored = Stored {
        agent: head.agent.clone(),
        key: head.key.clone(),
        run_id: head.run_id.clone(),
        address: head.address.clone(),
        stretch: head.claims,
        retries: head.retries,
        tally: head.tally,
        records,
    };
    let log = Log::new(stored, head.approvals.clone());
    let mut state = log.state();
    (state.letters, state.is_to_cancel) = (head.letters.clone(), head.is_to_cancel);
    drop(state);
    Ok(Arc::new(log))
}

struct Stretch<'a> {
    lease: &'a Lease,
    log: &'a Arc<Log>,
    leave: &'a CancellationToken,
    grace: Option<Duration>,
    keeper: &'a mut AbortOnDropHandle<StoreError>,
}

impl Stretch<'_> {
    /// Polls the run, and commits what it records whenever it has to wait. So all that it records
    /// in one poll shares a commit.
    async fn drive<Out>(&mut self, run: Run<Out>, session: Option<&SessionHistory>) -> Stop<Out> {
        let Self {
            lease,
            log,
            leave,
            grace,
            ..
        } = *self;
        let mut run = pin!(run);
        // Dropped before the run, even if the runtime ends, so that the run knows it can go on.
        let _suspend = Suspend(log);
        let mut writing = pin!(async {
            loop {
                log.changed.notified().await;
                while log.has_urgent() {
                    if let Err(error) = lease.commit(log, session, Then::Hold).await {
                        return error;
                    }
                }
            }
        });
        let mut out_of_grace = pin!(async {
            leave.cancelled().await;
            log.state().is_leaving = true;
            match grace {
                Some(grace) => tokio::time::sleep(grace).await,
                None => pending().await,
            }
        });
        poll_fn(|cx| {
            let is_out_of_grace = out_of_grace.as_mut().poll(cx).is_ready();
            if let Poll::Ready(result) = run.as_mut().poll(cx) {
                return Poll::Ready(Stop::Ended(result));
            }
            let state = log.state();
            let (misfit, is_leaving) = (state.misfit.clone(), state.is_leaving);
            drop(state);
            if let Some(why) = misfit {
                return Poll::Ready(Stop::Misfit(why));
            }
            if let Some(approvals) = log.root.awaited() {
                return Poll::Ready(Stop::Suspend(Then::Wait(approvals)));
            }
            if is_out_of_grace || (is_leaving && !log.root.is_at_work()) {
                return Poll::Ready(Stop::Suspend(Then::HandBack));
            }
            if let Poll::Ready(Ok(error)) = pin!(&mut self.keeper).poll(cx) {
                return Poll::Ready(Stop::Store(error));
            }
            writing.as_mut().poll(cx).map(Stop::Store)
        })
        .await
    }
}

struct Suspend<'a>(&'a Log);

impl Drop for Suspend<'_> {
    fn drop(&mut self) {
        self.0.state().is_suspended = true;
    }
}
