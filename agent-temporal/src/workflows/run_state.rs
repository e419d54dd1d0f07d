//! What a run's workflow knows, and how each request changes it. It meets Temporal's limits before
//! Temporal does.

use agent_core::__private::store::{Change, Head, Millis, News, Stored, Write};
use agent_core::StoreError;
use agent_core::StoreErrorKind::{Conflict, TooLarge, Unavailable};

use crate::format::{CARRYING, Lease, Published, Reply, Request, to_json};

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
    pub(super) head: Head,
    pub(super) earlier: Option<String>,
    /// The workflow's time when it last changed. A validator has no other.
    pub(super) now: Millis,
    lease: Option<Lease>,
    last_write: u64,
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
    /// An answer, or this time.
    Waiting(Option<Millis>),
    Full,
    Ended,
}

impl RunState {
    pub(super) fn new(head: Head, earlier: Option<String>, now: Millis) -> Self {
        Self {
            head,
            earlier,
            now,
            lease: None,
            last_write: CARRYING,
            used: Use::default(),
            log_bytes: 0,
            published: (Vec::new(), 0),
        }
    }

    pub(super) fn phase(&self) -> Phase {
        let is_due = self.head.is_due(self.now);
        // What a dead worker had carried over would count twice.
        let is_half_carried = self.earlier.is_some() && self.log_bytes > 0;
        match &self.lease {
            _ if self.head.has_ended() => Phase::Ended,
            _ if self.used.reaches(OVERFULL) => Phase::Full,
            Some(lease) => Phase::Held(self.head.claims, lease.clone()),
            None if is_due && (self.used.reaches(FULL) || is_half_carried) => Phase::Full,
            None if is_due => Phase::Due(self.head.claims),
            None => Phase::Waiting(self.head.due_at()),
        }
    }

    pub(super) fn lose_lease(&mut self) {
        if self.lease.take().is_some() {
            self.head.lease_ends = 0;
        }
    }

    pub(super) fn memo(&self) -> Published {
        Published {
            head: self.head.clone(),
            is_due: self.head.is_due(self.now),
        }
    }

    /// The memo, if it is worth writing again.
    pub(super) fn new_memo(&mut self) -> Option<Published> {
        let mut gist = self.memo();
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
        let (reply, may_use_reserve) = match request {
            Request::Claim { lease, deaths } => (next.claim(lease, *deaths)?, true),
            Request::Piece { write, .. } => {
                next.admit(write, bytes)?;
                (Reply::Done, false)
            }
            Request::Write { write, .. } => {
                next.admit(write, bytes)?;
                let is_small = !write.is_progress && bytes < RESERVE_BYTES / 10;
                (next.write(write)?, is_small)
            }
            Request::Change(change) => {
                next.head.change(change.clone(), self.now)?;
                next.used.bytes += bytes;
                (Reply::Done, matches!(change, Change::Cancel))
            }
        };
        next.used.updates += 1;
        next.used.bytes += EVENT_BYTES + to_json(&reply)?.len();
        next.check_size(if may_use_reserve { RESERVE_BYTES } else { 0 })?;
        Ok((next, reply))
    }

    fn claim(&mut self, lease: &Lease, deaths: u32) -> Stored<Reply> {
        if !self.head.may_be_claimed(deaths, self.now) {
            return Err(Conflict.because("the run is not due"));
        }
        // The activity's heartbeats say when the lease ends.
        self.head.claim(Millis::MAX, self.now);
        (self.lease, self.last_write) = (Some(lease.clone()), CARRYING);
        Ok(Reply::Claimed(Box::new(self.head.clone())))
    }

    /// Checks the owner and the position (P14). A write that timed out may still arrive.
    fn admit(&mut self, write: &Write, bytes: usize) -> Stored<()> {
        self.head.check_holder(write)?;
        if self.lease.is_none() || write.number < self.last_write {
            return Err(Conflict.because("the lease has ended, or a later write came first"));
        }
        self.last_write = write.number;
        self.log_bytes += bytes;
        Ok(())
    }

    fn write(&mut self, write: &Write) -> Stored<Reply> {
        self.head.write(write, self.now)?;
        if write.number == CARRYING {
            self.earlier = None;
        }
        if self.head.state != agent_core::RunState::Running {
            self.lease = None;
        }
        Ok(Reply::Written(News {
            is_recalled: self.used.reaches(FULL),
            ..self.head.clone().into_news()
        }))
    }

    fn check_size(&self, reserve: usize) -> Stored<()> {
        // While the log is carried over, it is known to have fitted.
        if self.log_bytes > MAX_LOG_BYTES + 2 * reserve && self.last_write != CARRYING {
            return Err(TooLarge.because(format_args!(
                "its log would pass the limit on Temporal of {} MB, compressed",
                MAX_LOG_BYTES / 1_000_000
            )));
        }
        if to_json(&self.head)?.len() > MAX_HEAD_BYTES + reserve {
            return Err(head_too_large());
        }
        Ok(())
    }
}

pub(crate) fn head_too_large() -> StoreError {
    TooLarge.because(format_args!(
        "its approvals, unread messages and error would pass the limit on Temporal of {} kB",
        MAX_HEAD_BYTES / 1_000
    ))
}
