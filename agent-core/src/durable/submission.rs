//! What is known of a run beside its input.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::SystemTime;

use super::store::StoreErrorKind::{Invalid, TooLarge};
use super::store::backend::{RunKey, Stored};
use super::store::head::Head;
use crate::vocabulary::approval::{Millis, millis_at};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::text::{Name, shortened};

/// Labels are limited because they are in the run's row, which every step writes.
const MAX_LABELS: usize = 16;
const MAX_LABEL_BYTES: usize = 256;

/// What is known of a run beside its input, for [`submit_with`](crate::Durable::submit_with). None
/// of it reaches the model.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Submission {
    session: Option<Name>,
    labels: BTreeMap<Name, Name>,
    not_before: Option<Millis>,
    keeps_reasoning: bool,
}

impl Submission {
    /// A run that stands alone, has no labels and can start at once.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts the run in a session. The runs of one session share a stored history, and take turns in
    /// the order submitted. This overrides [`session_of`](crate::Durable::session_of).
    pub fn session(mut self, id: impl Display) -> Self {
        self.session = Some(id.to_string().into());
        self
    }

    /// Adds a label, which [`prepare`](crate::Durable::prepare) can read, pages and approvals
    /// carry, and a [`Filter`](crate::Filter) can find. A run has at most 16 labels, and a label's
    /// name and value have at most 256 bytes together.
    pub fn label(mut self, name: impl Into<Name>, value: impl Display) -> Self {
        self.labels.insert(name.into(), value.to_string().into());
        self
    }

    /// Keeps the run [`Scheduled`](crate::RunState::Scheduled) until this time. It joins its
    /// session's queue only then, so it holds no other run up.
    ///
    /// Submitting the key again is no error, and does not change the time.
    pub fn not_before(mut self, time: SystemTime) -> Self {
        self.not_before = Some(millis_at(time));
        self
    }

    /// Stores the reasoning that the model streams, and gives it to those who
    /// [follow](crate::Durable::follow) the run. No hook sees reasoning, so none is kept under an `output`
    /// hook. A store on Temporal keeps none either.
    pub fn keep_reasoning(mut self) -> Self {
        self.keeps_reasoning = true;
        self
    }

    /// Makes the head of the new run. `otherwise` gives its session if the submission names none.
    pub(super) fn into_head(
        self,
        run: RunKey,
        otherwise: impl FnOnce() -> Stored<Option<Name>>,
    ) -> Stored<Head> {
        // All the callers whose key or session id is missing would share one run or one history.
        if run.key.is_empty() {
            return Err(Invalid.because("the run's key is empty; give each run a key of its own"));
        }
        let session = match self.session {
            Some(id) => Some(id),
            None => otherwise()?,
        };
        if session.as_deref() == Some("") {
            return Err(Invalid.because("the session's id is empty; give an id, or no session"));
        }
        if self.labels.len() > MAX_LABELS {
            let count = self.labels.len();
            return Err(TooLarge.because(format_args!(
                "a run can have {MAX_LABELS} labels, and this one has {count}"
            )));
        }
        let is_long = |(name, value): &(&Name, &Name)| name.len() + value.len() > MAX_LABEL_BYTES;
        if let Some((name, _)) = self.labels.iter().find(is_long) {
            return Err(TooLarge.because(format_args!(
                "the label {:?} has more than {MAX_LABEL_BYTES} bytes with its name",
                shortened(name, 40)
            )));
        }
        let mut head = Head::new(run.agent, run.key, new_id(), session);
        (head.labels, head.not_before) = (self.labels, self.not_before);
        head.keeps_reasoning = self.keeps_reasoning;
        Ok(head)
    }
}
