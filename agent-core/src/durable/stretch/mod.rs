//! One worker's time at one run: claiming it, setting it up for the driver, and giving it back.

mod giving_up;
pub(super) mod isolation;
pub(super) mod lease;

use std::future::poll_fn;
use std::sync::Arc;
use std::time::Duration;

use isolation::{Seat, Seated};
use lease::{Lease, Renewal};
use tracing::Instrument;

use super::agent::{Durable, Storable};
use super::driver::{Driver, Halt};
use super::log::Log;
use super::outside::{OutsideFailure, Why};
use super::setup::Setup;
use super::shutdown::Shutdown;
use super::store::StoreErrorKind;
use super::store::backend::Claimed;
use super::store::head::Head;
use super::store::history::HistoryPart;
use super::store::request::Then;
use crate::run::callback::DEFAULT_TIMEOUT;
use crate::run::config::AgentKind;
use crate::run::history::{History, Origin, SessionHistory};
use crate::vocabulary::approval::millis;
use crate::vocabulary::error::{AgentError, Cause, Fault, Stage, StoredError};
use crate::vocabulary::json::stored;
use crate::vocabulary::message::{HistoryError, check_pairing};
use crate::vocabulary::panics::catch;

/// If a run has killed this many workers at one step, the next runs it with no other run beside it.
const DEATHS_TO_GO_ALONE: u32 = 2;

/// The run's result, if it ended in this stretch.
type Ended<Out> = Option<Result<Out, AgentError>>;

/// A session's history, as the run found it and as the run has it now.
pub(super) struct StoredSession {
    before: History,
    now: Arc<SessionHistory>,
}

impl StoredSession {
    fn new(before: History) -> Self {
        let now = Arc::new(SessionHistory::new(before.clone()));
        Self { before, now }
    }

    fn part(&self) -> Result<HistoryPart, String> {
        HistoryPart::between(&self.before, self.now.saved())
    }
}

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// Takes the run if it is still due, and works on it until it ends or has to wait. At the
    /// `shutdown`, its tools get `grace` to finish, and it is handed back.
    pub(super) async fn stretch(
        &self,
        seen: &Head,
        shutdown: &Shutdown,
        grace: Option<Duration>,
    ) -> Result<Ended<Out>, Box<OutsideFailure>> {
        let is_alone = seen.deaths_so_far() >= DEATHS_TO_GO_ALONE;
        let seat = Seat::take(&self.store, is_alone);
        let Some(seat) = shutdown.token.run_until_cancelled(seat).await.map(Seated) else {
            return Ok(None);
        };
        let deaths = match is_alone {
            true => u32::MAX,
            false => DEATHS_TO_GO_ALONE - 1,
        };
        let lease = millis(self.store.lease);
        let mut setup = None;
        let worked = match self.store.backend.claim(seen.run(), lease, deaths).await {
            Ok(None) => Ok(None),
            Ok(Some(claimed)) => {
                Box::pin(self.work_claimed(claimed, &seat.0, &mut setup, shutdown, grace)).await
            }
            Err(error) => Err(error.into()),
        };
        worked.map_err(|why| OutsideFailure::of_run(seen, why, setup))
    }

    async fn work_claimed(
        &self,
        claimed: Claimed,
        seat: &Seat,
        setup: &mut Option<Setup>,
        shutdown: &Shutdown,
        grace: Option<Duration>,
    ) -> Result<Ended<Out>, Why> {
        let (head, lease) = (&claimed.head, Arc::new(Lease::new(&self.store, &claimed)));
        let log = match &claimed.commits {
            Ok(commits) => Log::read(head, commits, &claimed.calls).map_err(Why::mismatch),
            Err(lost) => Err(Why::Store(lost.clone())),
        };
        let mut open = log.map(|log| (Renewal::start(&lease, &log), CloseOnDrop(log)));
        let worked = match &mut open {
            Ok((renewal, CloseOnDrop(log))) => {
                let driver = Driver {
                    lease: &lease,
                    log,
                    renewal,
                    shutdown: &shutdown.token,
                    grace,
                };
                self.work_from_log(&claimed, driver, seat, setup).await
            }
            Err(why) => Err(why.clone()),
        };
        let log = open.as_ref().ok().map(|(_, log)| &*log.0);
        let error = match worked {
            // No later stretch could store or read the run either.
            Err(Why::Store(error))
                if error.kind() == StoreErrorKind::TooLarge || claimed.commits.is_err() =>
            {
                let message = format!("the run cannot go on: {error}");
                self.final_error(head, log, Stage::StoreFailed, message)
            }
            // A run that is to be cancelled need not fit the code.
            Err(Why::Mismatch(_) | Why::Unprepared(_)) if head.is_to_cancel => {
                let message = "the run was cancelled".to_owned();
                self.final_error(head, log, Stage::Cancelled, message)
            }
            Err(ref why @ (Why::Mismatch(ref obstacle) | Why::Unprepared(ref obstacle))) => {
                // If this fails, the lease runs out instead.
                let _ = lease.refuse(obstacle).await;
                return Err(why.clone());
            }
            worked => return unless_taken_over(worked),
        };
        let ended = self.give_up(head, &lease, log, error, setup.take()).await;
        unless_taken_over(ended.map_err(Why::Store))
    }

    async fn work_from_log(
        &self,
        claimed: &Claimed,
        mut driver: Driver<'_>,
        seat: &Seat,
        setup: &mut Option<Setup>,
    ) -> Result<Ended<Out>, Why> {
        let (head, log, lease) = (&claimed.head, driver.log, driver.lease);
        if let Some(error) = self.reason_to_give_up(head, log) {
            let ended = self.give_up(head, lease, Some(log), error, None).await;
            return ended.map_err(Why::Store);
        }
        let input = || {
            stored::read::<In>(&claimed.input)
                .map_err(|why| Why::mismatch(format!("its input does not parse: {why}")))
        };
        let setup = setup.insert(self.prepared(head, input).await?);
        let history = HistoryPart::join(&claimed.history);
        let history =
            history.map_err(|why| Why::mismatch(format!("its session is damaged: {why}")))?;
        let session = head.session.as_ref().map(|_| StoredSession::new(history));
        let is_single = self.agent.config.innermost().kind == AgentKind::Single;
        if let Some(given) = &setup.history {
            let checked = match is_single {
                true => check_pairing(given),
                false => Err(HistoryError::Composed),
            };
            checked
                .map_err(|why| Why::Unprepared(Cause::new(format!("`Setup::history`: {why}"))))?;
        }
        let origin = Origin {
            given: log.history(setup.history.take()),
            session: session.as_ref().map(|session| session.now.clone()),
            mailbox: is_single.then(|| log.mailbox()),
            ..Origin::default()
        };
        let mut run = setup
            .equip(setup.limit(self.agent.run_in(origin, input()?)))
            .context(seat.clone())
            .session_id(head.session_id())
            .cancel_on(log.cancelled.clone())
            .rooted(head.run_id.clone(), log.root());
        if self.store.backend.extras().is_some() {
            run = run.attach(log.drafter());
        }
        let run = self.identify(run, &head.key, &head.labels, Some(setup));

        let session = session.as_ref();
        let driven = driver.drive(run, session).instrument(setup.parent_span());
        let (then, ended) = match driven.await {
            Halt::Store(error) => return Err(Why::Store(error)),
            Halt::Mismatch(why) => {
                // Tools may have finished before the mismatch came to light.
                if log.is_replayed() {
                    let committed = lease.commit(log, session, Then::Hold).await;
                    committed.map_err(Why::Store)?;
                }
                return Err(Why::mismatch(why));
            }
            Halt::Suspend(then) if !log.is_replayed() => {
                return lease.release(then).await.map(|_| None).map_err(Why::Store);
            }
            Halt::Suspend(then) => (then, None),
            Halt::Ended(Err(error)) => (
                Then::Fail(Box::new(StoredError::of(&error))),
                Some(Err(error)),
            ),
            Halt::Ended(Ok(output)) => {
                let then = match stored::write(&output) {
                    Ok(output) => Then::Succeed {
                        output,
                        yields_to_messages: log.ended_on_answer(),
                    },
                    Err(why) => {
                        let committed = lease.commit(log, session, Then::Hold).await;
                        committed.map_err(Why::Store)?;
                        return Err(Why::mismatch(format!("its answer cannot be stored: {why}")));
                    }
                };
                (then, Some(Ok(output)))
            }
        };
        let has_ended = lease.commit(log, session, then).await.map_err(Why::Store)?;
        if has_ended && matches!(ended, Some(Ok(_))) {
            log.mark_done();
        }
        Ok(ended.filter(|_| has_ended))
    }

    async fn prepared(
        &self,
        head: &Head,
        input: impl FnOnce() -> Result<In, Why>,
    ) -> Result<Setup, Why> {
        let setup = Setup::new(head);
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

/// A `Conflict` means that another worker has the run now, which is no failure.
fn unless_taken_over<Out>(worked: Result<Ended<Out>, Why>) -> Result<Ended<Out>, Why> {
    match worked {
        Err(Why::Store(error)) if error.kind() == StoreErrorKind::Conflict => Ok(None),
        worked => worked,
    }
}

struct CloseOnDrop(Arc<Log>);

impl Drop for CloseOnDrop {
    fn drop(&mut self) {
        self.0.close();
    }
}
