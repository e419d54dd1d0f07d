//! Whether a call may have reached its server. Only the transport can tell, since rmcp gives the
//! same error for a request that it never wrote and for one that got no answer.

use std::sync::{Arc, Mutex};

use rmcp::model::{ClientJsonRpcMessage, GetExtensions};

use crate::vocabulary::sync::unpoisoned;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Fate {
    /// The request has not left this process.
    #[default]
    Queued,
    /// The server may have acted on it.
    Sent,
    /// The server could not be reached, or turned it away before doing anything.
    Refused,
    /// The process or the session was gone, so nothing was done and a new one may take the call.
    SessionGone,
}

/// It travels among a request's extensions.
#[derive(Clone, Default)]
pub(super) struct Receipt(Arc<Mutex<Fate>>);

impl Receipt {
    /// A message that is no call gets a receipt that nobody reads.
    pub(super) fn of(message: &ClientJsonRpcMessage) -> Self {
        let ClientJsonRpcMessage::Request(sent) = message else {
            return Self::default();
        };
        let receipt = sent.request.extensions().get::<Self>();
        receipt.cloned().unwrap_or_default()
    }

    /// The transport calls this before it writes. False means that the caller has already taken the
    /// request for unsent, so it must not be written.
    pub(super) fn begin_sending(&self) -> bool {
        self.leave_queue(Fate::Sent) == Fate::Sent
    }

    pub(super) fn set(&self, fate: Fate) {
        *unpoisoned(self.0.lock()) = fate;
    }

    /// The fate of a request that has failed. One that is still queued will now never be written.
    pub(super) fn settle(&self) -> Fate {
        self.leave_queue(Fate::SessionGone)
    }

    fn leave_queue(&self, next: Fate) -> Fate {
        let mut fate = unpoisoned(self.0.lock());
        if *fate == Fate::Queued {
            *fate = next;
        }
        *fate
    }
}
