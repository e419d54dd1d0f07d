//! Answering approvals, settling calls and intervening in runs.

use std::fmt::Display;
use std::sync::Arc;

use serde_json::Value;

use crate::durable::store::StoreErrorKind::Invalid;
use crate::durable::store::backend::{RunKey, Stored};
use crate::durable::store::head::no_approval;
use crate::durable::store::intervention::Intervention;
use crate::durable::store::request::Change;
use crate::durable::store::unsettled::{Settlement, Settling};
use crate::durable::store::{Store, StoreError};
use crate::vocabulary::approval::Verdict;
use crate::vocabulary::content::Content;
use crate::vocabulary::json::stored;
use crate::vocabulary::text::Name;

/// Answering approvals, settling calls and intervening. Each method takes `by`, the name of the
/// person who decides. The name is recorded, and may not be empty.
impl Store {
    /// Lets the call run, once the agent's current `tool_call` hooks have checked it again.
    ///
    /// # Errors
    ///
    /// Only the first answer counts, so a second is a [`Conflict`](crate::StoreErrorKind::Conflict).
    pub async fn approve(&self, id: &str, by: &str) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Approved).await
    }

    /// Lets the call run with a whole new set of arguments. The `tool_call` hooks check them, and
    /// can still block the call. If they do not fit the tool, or a hook changes them, a new
    /// approval says so. The model is told which arguments ran.
    pub async fn approve_with(
        &self,
        id: &str,
        by: &str,
        arguments: Value,
    ) -> Result<(), StoreError> {
        if !arguments.is_object() {
            return Err(Invalid.because("a call's arguments must be a JSON object"));
        }
        // Reading the JSON back applies the same limit on nesting that a model's arguments have.
        let json = stored::write(&arguments).and_then(|json| {
            serde_json::from_str::<Value>(&json).map_err(|error| error.to_string())
        });
        json.map_err(|why| Invalid.because(format_args!("the arguments cannot be used: {why}")))?;
        let verdict = Verdict::ApprovedWith(Arc::new(arguments));
        self.decide(id, by, verdict).await
    }

    /// Refuses the call. The model is told the reason, as when a hook blocks a call.
    pub async fn deny(
        &self,
        id: &str,
        by: &str,
        reason: impl Into<String>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Denied(reason.into())).await
    }

    /// Gives `content` as the call's result, and the tool does not run. The content passes the
    /// `tool_result` hooks.
    pub async fn answer(
        &self,
        id: &str,
        by: &str,
        content: impl Into<Content>,
    ) -> Result<(), StoreError> {
        self.decide(id, by, Verdict::Answered(content.into())).await
    }

    async fn decide(&self, id: &str, by: &str, verdict: Verdict) -> Stored<()> {
        let (id, by) = (Name::from(id.trim()), person(by)?);
        let run = self.backend.run_of_approval(id.clone()).await?;
        let run = run.ok_or_else(|| no_approval(&id))?;
        self.change(run, Change::Answer { id, by, verdict }).await
    }

    /// Says what became of an [unsettled](Self::unsettled) call. Once all its calls are settled, a
    /// failed run is reopened, and any worker goes on with it.
    ///
    /// A cancelled run stays cancelled, and a run stays failed if a later run of its session has
    /// begun. The model is then told the outcome in the session's next request.
    ///
    /// # Errors
    ///
    /// Only the first settlement counts, so a second is a
    /// [`Conflict`](crate::StoreErrorKind::Conflict). So is [`Settlement::repeat`] for a call that
    /// its run will not come to again.
    pub async fn settle(
        &self,
        idempotency_key: &str,
        by: &str,
        settlement: Settlement,
    ) -> Result<(), StoreError> {
        let settling = Settling {
            idempotency_key: idempotency_key.trim().to_owned(),
            by: person(by)?,
            attempt: settlement.attempt,
            settlement: settlement.stored,
        };
        self.announced(self.backend.settle(settling)).await
    }

    /// Cancels, retries or dismisses a run, or sends it a message. The run's
    /// [steps](Self::steps) then say who did that.
    ///
    /// # Errors
    ///
    /// It is a [`Conflict`](crate::StoreErrorKind::Conflict) if the run is no longer as the person saw it.
    pub async fn intervene(
        &self,
        agent: &str,
        key: impl Display,
        by: &str,
        intervention: Intervention,
    ) -> Result<(), StoreError> {
        let (extras, run) = (
            self.backend.extras_for("intervene")?,
            RunKey::new(agent, key),
        );
        self.announced(extras.intervene(run, person(by)?, intervention))
            .await
    }
}

fn person(by: &str) -> Stored<Name> {
    match by.trim() {
        "" => Err(Invalid.because("`by` is empty; give the name of the person who does this")),
        _ => Ok(by.into()),
    }
}
