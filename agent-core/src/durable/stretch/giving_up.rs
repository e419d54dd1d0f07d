//! Ending a run from outside its loop, when no worker could finish it.

use std::sync::Arc;

use super::Ended;
use super::lease::Lease;
use crate::durable::agent::{Durable, Storable};
use crate::durable::log::{self, Log};
use crate::durable::outside::{OutsideFailure, Why};
use crate::durable::setup::Setup;
use crate::durable::store::StoreError;
use crate::durable::store::head::Head;
use crate::durable::store::request::Write;
use crate::vocabulary::error::{ErrorRecord, Stage, StoredError};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::run_info::{RunIds, RunInfo};
use crate::vocabulary::tool::UnknownCall;

const DEATHS_TO_FAIL: u32 = 3;

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// Gives the error to end the run with, if it was given up earlier, its store has stopped it,
    /// or it keeps killing its workers (P15).
    pub(super) fn reason_to_give_up(&self, head: &Head, log: &Log) -> Option<StoredError> {
        log.given_up().or_else(|| {
            let why = head.fault.clone().or_else(|| {
                let why = format!("its worker died {DEATHS_TO_FAIL} times in a row at one step");
                (head.deaths >= DEATHS_TO_FAIL).then_some(why)
            })?;
            let message = format!("the run cannot go on: {why}");
            Some(self.final_error(head, Some(log), Stage::ResumeFailed, message))
        })
    }

    pub(super) fn final_error(
        &self,
        head: &Head,
        log: Option<&Log>,
        stage: Stage,
        message: String,
    ) -> StoredError {
        let unknown_calls = log.map(Log::unknown_calls).unwrap_or_default();
        let agent = self.agent.config.name.clone();
        let ids = RunIds {
            agent: agent.clone(),
            session_id: head.session_id().clone(),
            run_id: head.run_id.clone(),
            parent_run_id: None,
        };
        StoredError {
            run: RunInfo {
                ids: Arc::new(ids),
                ..RunInfo::default()
            },
            record: ErrorRecord {
                id: new_id(),
                stage,
                message: message + &UnknownCall::describe_all(&unknown_calls),
                unknown_calls,
                path: vec![agent],
                model_error: None,
                causes: Vec::new(),
                suppressed: Vec::new(),
                key: Some(head.key.clone()),
                labels: head.labels.clone(),
            },
        }
    }

    pub(super) async fn give_up(
        &self,
        head: &Head,
        lease: &Lease,
        log: Option<&Log>,
        error: StoredError,
        setup: Option<Setup>,
    ) -> Result<Ended<Out>, StoreError> {
        // Workers have kept dying since the run was given up, so a listener must be killing them.
        // The run therefore fails without calling the listeners again.
        if head.deaths >= 2 * DEATHS_TO_FAIL {
            tracing::error!(
                key = &*head.key,
                id = &*error.record.id,
                "a run has failed, and the process dies each time that it is paged"
            );
            return lease.fail(log, error).await.map(|()| None);
        }
        lease
            .write(Write {
                records: log::give_up(head, error.clone()).ok(),
                ..Write::default()
            })
            .await?;
        let failure = OutsideFailure::of_run(head, Why::Stored(Box::new(error)), setup);
        let error = self.show(&head.key, failure).await;
        lease.fail(log, StoredError::of(&error)).await?;
        Ok(Some(Err(error)))
    }
}
