//! Driving a run for one stretch: polling it, committing what it saves, and keeping its lease.

use std::future::pending;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::log::{Log, Review};
use super::store::StoreError;
use super::store::request::Then;
use super::stretch::StoredSession;
use super::stretch::lease::{Lease, Renewal};
use crate::run::future::Run;
use crate::vocabulary::error::AgentError;

/// How long running tools get to finish at a shutdown or a cancellation.
pub(super) const GRACE: Duration = Duration::from_secs(30);

/// Why the run is no longer polled.
pub(super) enum Halt<Out> {
    Ended(Result<Out, AgentError>),
    Suspend(Then),
    Mismatch(String),
    Store(StoreError),
}

pub(super) struct Driver<'a> {
    pub(super) lease: &'a Lease,
    pub(super) log: &'a Arc<Log>,
    pub(super) renewal: &'a mut Renewal,
    /// When this token is cancelled, the run's tools get `grace` to finish, and the run is handed
    /// back.
    pub(super) shutdown: &'a CancellationToken,
    pub(super) grace: Option<Duration>,
}

impl Driver<'_> {
    /// Polls the run until it ends or has to stop. The run is polled before the commit loop, so all
    /// that it saves in one poll shares a commit.
    pub(super) async fn drive<Out>(
        &mut self,
        run: Run<Out>,
        session: Option<&StoredSession>,
    ) -> Halt<Out> {
        let Self {
            lease,
            log,
            shutdown,
            grace,
            ..
        } = *self;
        let run = pin!(run);
        // The guard is declared after the run so that it is dropped first, even if the runtime
        // ends. The run's destructors then see the log as suspended.
        let suspend = Suspend(log);
        let halt = tokio::select! {
            biased;
            () = out_of_grace(log, shutdown, grace) => Halt::Suspend(Then::HandBack),
            never = cancel_after_grace(log) => never,
            result = run => Halt::Ended(result),
            error = self.renewal.failure() => Halt::Store(error),
            error = commit_all(lease, log, session) => Halt::Store(error),
            halt = review(log) => halt,
        };
        if let Halt::Ended(Ok(_)) = halt {
            // What was spawned in the run is held back until the store says whether it is done.
            log.leave();
            std::mem::forget(suspend);
        }
        halt
    }
}

async fn out_of_grace(log: &Log, shutdown: &CancellationToken, grace: Option<Duration>) {
    shutdown.cancelled().await;
    log.leave();
    match grace {
        Some(grace) => sleep(grace).await,
        None => pending().await,
    }
}

/// Cancels the run `GRACE` after that was asked for. The delay lets running tools finish, so that
/// their outcomes are known. If they finish sooner, `review` cancels the run then.
async fn cancel_after_grace<Out>(log: &Log) -> Halt<Out> {
    log.cancelling().await;
    sleep(GRACE).await;
    log.cancel();
    pending().await
}

async fn commit_all(lease: &Lease, log: &Log, session: Option<&StoredSession>) -> StoreError {
    loop {
        let written = tokio::select! {
            biased;
            () = log.wait_for_urgent() => lease.commit(log, session, Then::Hold).await.map(drop),
            () = log.wait_for_drafts() => lease.write_drafts(log).await,
        };
        if let Err(error) = written {
            return error;
        }
    }
}

async fn review<Out>(log: &Log) -> Halt<Out> {
    loop {
        match log.review().await {
            Review::EndReplay => log.end_replay(),
            Review::Cancel => log.cancel(),
            Review::Mismatch(why) => return Halt::Mismatch(why),
            Review::Wait(approvals) => return Halt::Suspend(Then::Wait(approvals)),
            Review::HandBack => return Halt::Suspend(Then::HandBack),
        }
    }
}

struct Suspend<'a>(&'a Log);

impl Drop for Suspend<'_> {
    fn drop(&mut self) {
        self.0.suspend();
    }
}
