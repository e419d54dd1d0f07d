//! What a run's workflow knows, and how each request changes it. It meets Temporal's limits before
//! Temporal does.

use agent_core::__private::store::{Change, Millis, News, Stored, Then, WholeRun, Write};
use agent_core::StoreError;
use agent_core::StoreErrorKind::{Conflict, TooLarge, Unavailable};

use crate::format::memo::RunMemo;
use crate::format::{CARRYING, Lease, Reply, Request, cancel, to_json};

/// A continue-as-new carries the input and the head in one payload, which must be under 2 MiB.
pub(crate) const MAX_INPUT_BYTES: usize = 1_000_000;
const MAX_HEAD_BYTES: usize = 800_000;

/// Temporal terminates a workflow at 50 MB of history, of which this is for the log.
const MAX_LOG_BYTES: usize = 30_000_000;

/// Room past those limits for the small requests by which a run ends.
const RESERVE_BYTES: usize = 100_000;

/// The run is handed back, and goes on in a new execution.
const FULL: Use = Use {
    updates: 1_000,
    bytes: 8_000_000,
};

/// It goes on there even if its worker still has it. Temporal takes 2,000 updates.
const OVERFULL: Use = Use {
    updates: 1_900,
    bytes: 12_000_000,
};

/// What the events of one update take, beside its request and the head.
const EVENT_BYTES: usize = 1_500;

/// How old the usage in the memo may be while a worker has the run.
const TALLY_MILLIS: Millis = 2_000;

/// Of one execution's history, beside the log.
#[derive(Clone, Copy, Default)]
struct Use {
    updates: u32,
    bytes: usize,
}

impl Use {
    fn reaches(self, limit: Self) -> bool {
        self.updates >= limit.updates || self.bytes >= limit.bytes
    }
}

#[derive(Clone)]
pub(super) struct RunState {
    pub(super) run: WholeRun,
    pub(super) earlier: Option<String>,
    /// The workflow's time when it last changed. A validator has no other.
    pub(super) now: Millis,
    lease: Option<Lease>,
    last_write: u64,
    was_cancelled: bool,
    used: Use,
    log_bytes: usize,
    /// The memo without its usage, and when it was written.
    published: (Vec<u8>, Millis),
}

/// What the workflow waits for.
#[derive(PartialEq)]
pub(super) enum Phase {
    /// A worker, after so many claims.
    Due(u64),
    /// The end of this claim's lease.
    Held(u64, Lease),
    /// An answer or a settlement, or this time.
    Waiting(Option<Millis>),
    /// A new execution.
    Full,
    Ended,
}

impl RunState {
    pub(super) fn new(run: WholeRun, earlier: Option<String>, now: Millis) -> Self {
        Self {
            run,
            earlier,
            now,
            lease: None,
            last_write: CARRYING,
            was_cancelled: false,
            used: Use::default(),
            log_bytes: 0,
            published: (Vec::new(), 0),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        let is_due = self.run.head.is_due(self.now);
        // What a dead worker had carried over would count twice.
        let is_half_carried = self.earlier.is_some() && self.log_bytes > 0;
        match &self.lease {
            // Temporal deletes a closed workflow in time, and with it the only record of the call.
            _ if self.run.has_unsettled_calls() => Phase::Waiting(None),
            _ if self.run.head.has_ended() => Phase::Ended,
            _ if self.used.reaches(OVERFULL) => Phase::Full,
            // Temporal passes on one cancellation for each execution, and drops any other.
            _ if self.was_cancelled && !self.run.head.is_to_cancel => Phase::Full,
            Some(lease) => Phase::Held(self.run.head.claims, lease.clone()),
            None if is_due && (self.used.reaches(FULL) || is_half_carried) => Phase::Full,
            None if is_due => Phase::Due(self.run.head.claims),
            None => Phase::Waiting(self.run.head.due_at()),
        }
    }

    pub(super) fn cancel(&mut self) {
        self.was_cancelled = true;
        cancel(&mut self.run, self.now);
    }

    pub(super) fn lose_lease(&mut self) {
        if self.lease.take().is_some() {
            self.run.head.lease_ends = 0;
        }
    }

    pub(super) fn memo(&self) -> RunMemo {
        RunMemo::of(&self.run, self.now).fitted()
    }

    /// The memo, if it is worth writing again.
    pub(super) fn new_memo(&mut self) -> Option<RunMemo> {
        let mut gist = RunMemo::of(&self.run, self.now);
        gist.head.tally = Default::default();
        let gist = to_json(&gist).unwrap_or_default();
        let (last, at) = &self.published;
        if gist == *last && self.now < at + TALLY_MILLIS {
            return None;
        }
        self.used.bytes += gist.len();
        self.published = (gist, self.now);
        Some(self.memo())
    }

    /// The state after the request, with the reply.
    pub(super) fn after(&self, request: &Request) -> Stored<(Self, Reply)> {
        if self.phase() == Phase::Full {
            return Err(Unavailable.because("the run is moving to a new workflow execution"));
        }
        let (mut next, bytes) = (self.clone(), to_json(request)?.len());
        next.check(request, bytes)?;
        request.apply(&mut next.run, self.now)?;
        let reply = next.granted(request, bytes);
        next.used.updates += 1;
        next.used.bytes += EVENT_BYTES + to_json(&reply)?.len();
        next.check_size(reserve_for(request, bytes))?;
        Ok((next, reply))
    }

    fn check(&mut self, request: &Request, bytes: usize) -> Stored<()> {
        match request {
            Request::Claim { deaths, .. } if !self.run.head.may_be_claimed(*deaths, self.now) => {
                Err(Conflict.because("the run is not due"))
            }
            Request::Piece { write, .. } | Request::Write { write, .. } => self.admit(write, bytes),
            _ => Ok(()),
        }
    }

    /// Checks the owner and the position (P14). A write that timed out may still arrive.
    fn admit(&mut self, write: &Write, bytes: usize) -> Stored<()> {
        self.run.head.check_holder(write)?;
        if self.lease.is_none() || write.number < self.last_write {
            return Err(Conflict.because("the lease has ended, or a later write came first"));
        }
        self.last_write = write.number;
        self.log_bytes += bytes;
        Ok(())
    }

    /// The request has been applied to the run.
    fn granted(&mut self, request: &Request, bytes: usize) -> Reply {
        match request {
            Request::Claim { lease, .. } => {
                (self.lease, self.last_write) = (Some(lease.clone()), CARRYING);
                Reply::Claimed(Box::new(self.run.head.clone()))
            }
            Request::Write { write, .. } => {
                self.earlier.take_if(|_| write.number == CARRYING);
                if self.run.head.state != agent_core::RunState::Running {
                    self.lease = None;
                }
                Reply::Written(News {
                    is_recalled: self.used.reaches(FULL),
                    ..self.run.head.clone().into_news()
                })
            }
            Request::Piece { .. } => Reply::Done,
            Request::Change(_) | Request::Settle(_) | Request::Retry => {
                self.used.bytes += bytes;
                Reply::Done
            }
        }
    }

    fn check_size(&self, reserve: usize) -> Stored<()> {
        // While the log is carried over, it is known to have fitted.
        if self.log_bytes > MAX_LOG_BYTES + 2 * reserve && self.last_write != CARRYING {
            return Err(TooLarge.because(format_args!(
                "its log would pass the limit on Temporal of {} MB, compressed",
                MAX_LOG_BYTES / 1_000_000
            )));
        }
        let calls = self.run.calls.iter().map(|call| Ok(to_json(call)?.len()));
        if to_json(&self.run.head)?.len() + calls.sum::<Stored<usize>>()? > MAX_HEAD_BYTES + reserve
        {
            return Err(head_too_large());
        }
        Ok(())
    }
}

fn reserve_for(request: &Request, bytes: usize) -> usize {
    let may_use_reserve = match request {
        Request::Write {
            write, unsettled, ..
        } => {
            let leaves_calls = matches!(write.then, Then::Fail(_)) && unsettled.is_some();
            leaves_calls || (!write.is_progress && bytes < RESERVE_BYTES / 10)
        }
        Request::Piece { .. } => false,
        Request::Change(change) => matches!(change, Change::Cancel),
        Request::Claim { .. } | Request::Settle(_) | Request::Retry => true,
    };
    if may_use_reserve { RESERVE_BYTES } else { 0 }
}

pub(crate) fn head_too_large() -> StoreError {
    TooLarge.because(format_args!(
        "its approvals, unread messages, error and settlements would pass the limit on Temporal of {} kB",
        MAX_HEAD_BYTES / 1_000
    ))
}
