//! The memos, by which a workflow's state can be read in one call and with no worker. Temporal
//! terminates a workflow whose memo passes its limit, which is 40 KB on Temporal Cloud.

use agent_core::__private::store::{CallRow, Head, Millis, PageRow, Stored, WholeRun};
use agent_core::StoreErrorKind::TooLarge;
use serde::{Deserialize, Serialize};

use super::to_json;

/// No memo is larger, with all that Temporal wraps it in.
pub(crate) const MAX_MEMO_BYTES: usize = 10_000;

/// A run that is larger is abridged.
const MAX_WHOLE_BYTES: usize = 8_000;

/// Of a page's last failure. JSON may take six bytes for each.
const MAX_FAILURE_CHARS: usize = 1_000;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct RunMemo {
    pub(crate) head: Head,
    pub(crate) is_due: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) calls: Vec<CallRow>,
    /// The approvals, messages, output, error and calls are left out. The history has them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub(crate) is_abridged: bool,
}

impl RunMemo {
    pub(crate) fn of(run: &WholeRun, now: Millis) -> Self {
        Self {
            head: run.head.clone(),
            is_due: run.head.is_due(now),
            calls: run.calls.clone(),
            is_abridged: false,
        }
    }

    /// The memo as it is written.
    pub(crate) fn fitted(mut self) -> Self {
        if !self.fits() {
            let head = &mut self.head;
            (head.approvals, head.unread, head.blocked) = Default::default();
            (head.output, head.error, head.fault) = (None, None, None);
            (self.calls, self.is_abridged) = (Vec::new(), true);
        }
        self
    }

    fn fits(&self) -> bool {
        to_json(self).is_ok_and(|json| json.len() <= MAX_WHOLE_BYTES)
    }

    /// A new run has only what is never left out.
    pub(crate) fn check_new(run: &WholeRun) -> Stored<()> {
        if Self::of(run, 0).fits() {
            return Ok(());
        }
        Err(TooLarge.because("its key and labels pass the limit on Temporal of 7 kB, as JSON"))
    }
}

/// How the sending of a page stands. The page itself is its workflow's input.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct PageMemo {
    pub(crate) due_at: Option<Millis>,
    pub(crate) tries: u32,
    pub(crate) last_failure: Option<String>,
}

impl PageMemo {
    pub(crate) fn of(page: &PageRow) -> Self {
        let shortened = |why: &String| why.chars().take(MAX_FAILURE_CHARS).collect();
        Self {
            due_at: page.due_at,
            tries: page.tries,
            last_failure: page.last_failure.as_ref().map(shortened),
        }
    }
}
