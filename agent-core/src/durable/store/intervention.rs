//! What a person does to a run as a whole.

use super::StoreErrorKind::Conflict;
use super::backend::Stored;
use super::head::Head;
use crate::vocabulary::content::Content;
use crate::vocabulary::name_table::name_table;
use crate::vocabulary::text::Name;

/// What a person does to a run, for [`Store::intervene`](crate::Store::intervene). The store
/// refuses an intervention if the run is no longer as the person saw it, so one that is sent twice
/// acts once.
#[derive(Clone, Debug)]
#[must_use = "nothing happens until it is given to `Store::intervene`"]
pub struct Intervention(pub(crate) Action);

#[derive(Clone, Debug)]
pub(crate) enum Action {
    Cancel,
    Retry { error_id: Name },
    Dismiss { error_id: Name },
    Send { content: Content, sent: u64 },
}

name_table! {
    /// The kinds of [`Intervention`].
    InterventionKind, "a kind of intervention" {
        /// The run is to end.
        Cancel = "cancel",
        /// The failed run is to go on.
        Retry = "retry",
        /// The failed run no longer needs a person's attention.
        Dismiss = "dismiss",
        /// The model is to read a message.
        // A public variant named `Send` would make rustc spell out `std::marker::Send` in users' errors.
        SendMessage = "send",
    }
}

impl Intervention {
    /// As [`Durable::cancel`](crate::Durable::cancel).
    pub fn cancel() -> Self {
        Self(Action::Cancel)
    }

    /// As [`Durable::retry`](crate::Durable::retry), if the run's error still has this id.
    pub fn retry(error_id: impl Into<Name>) -> Self {
        let error_id = error_id.into();
        Self(Action::Retry { error_id })
    }

    /// Takes the run out of the [failures](crate::Store::failures), if its error still has this id. It
    /// stays failed, and can still be retried.
    pub fn dismiss(error_id: impl Into<Name>) -> Self {
        let error_id = error_id.into();
        Self(Action::Dismiss { error_id })
    }

    /// As [`Durable::send`](crate::Durable::send), if [`Status::sent`](crate::Status::sent) is still
    /// `sent`. A composed agent leaves the message unread.
    pub fn send(content: impl Into<Content>, sent: u64) -> Self {
        let content = content.into();
        Self(Action::Send { content, sent })
    }

    pub(crate) fn kind(&self) -> InterventionKind {
        match self.0 {
            Action::Cancel => InterventionKind::Cancel,
            Action::Retry { .. } => InterventionKind::Retry,
            Action::Dismiss { .. } => InterventionKind::Dismiss,
            Action::Send { .. } => InterventionKind::SendMessage,
        }
    }

    /// Fails if the run is no longer as the person saw it.
    pub(crate) fn check(&self, head: &Head) -> Stored<()> {
        let has_error = |id: &Name| head.error.as_ref().is_some_and(|it| it.record.id == *id);
        let why = match &self.0 {
            Action::Cancel if head.is_to_cancel => "has been cancelled already",
            Action::Retry { error_id } | Action::Dismiss { error_id } if !has_error(error_id) => {
                "has been retried since that error"
            }
            Action::Dismiss { .. } if head.is_dismissed => "has been dismissed already",
            Action::Send { sent, .. } if *sent != head.sent => "has been sent a message meanwhile",
            _ => return Ok(()),
        };
        Err(Conflict.because(format_args!("the run {why}")))
    }
}
