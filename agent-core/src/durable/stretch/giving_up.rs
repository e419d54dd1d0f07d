//! Ending a run from outside its loop, when no worker could finish it.

use std::fmt::Display;
use std::sync::Arc;

use super::Ended;
use super::lease::Lease;
use crate::durable::agent::{Durable, Storable, to_json};
use crate::durable::setup::Setup;
use crate::durable::store::StoreError;
use crate::durable::store::head::{Head, Then, Write};
use crate::durable::trouble::{Trouble, Why};
use crate::run::log::{Log, Record};
use crate::vocabulary::error::{ErrorRecord, Stage, StoredError};
use crate::vocabulary::ids::new_id;
use crate::vocabulary::run_info::{RunIds, RunInfo};

const DEATHS_TO_FAIL: u32 = 3;

impl<In: Storable, Out: Storable> Durable<In, Out> {
    /// The error of a run that has been given up, or that keeps killing its workers (P15).
    pub(super) fn hopeless(&self, head: &Head, log: &Log) -> Option<StoredError> {
        if let Some(Record::Failed { error, .. }) = log.stored.records.get(&gave_up(head)) {
            return Some((**error).clone());
        }
        (head.deaths >= DEATHS_TO_FAIL).then(|| {
            let why = format!("its worker died {DEATHS_TO_FAIL} times in a row at one step");
            self.final_error(head, Stage::ResumeFailed, why)
        })
    }

    pub(super) fn final_error(&self, head: &Head, stage: Stage, why: impl Display) -> StoredError {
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
                message: format!("the run cannot go on: {why}"),
                path: vec![agent],
                model_error: None,
                causes: Vec::new(),
                suppressed: Vec::new(),
            },
        }
    }

    pub(super) async fn give_up(
        &self,
        head: &Head,
        lease: &Lease,
        error: StoredError,
        setup: Option<Setup>,
    ) -> Result<Ended<Out>, StoreError> {
        // Past this it is a listener that kills the process.
        if head.deaths >= 2 * DEATHS_TO_FAIL {
            tracing::error!(
                key = &*head.key,
                id = &*error.record.id,
                "a run has failed, and the process dies each time that it is paged"
            );
            return lease
                .release(Then::Fail(Box::new(error)))
                .await
                .map(|_| None);
        }
        let record = Record::Failed {
            retries: head.retries,
            error: Box::new(error.clone()),
            was_interrupted: false,
        };
        lease
            .write(Write {
                records: to_json(&[(gave_up(head), record)]).ok(),
                ..Write::default()
            })
            .await?;
        let trouble = Trouble::of_run(head, Why::Stored(Box::new(error)), setup);
        let error = self.show(&head.key, trouble).await;
        lease
            .release(Then::Fail(Box::new(StoredError::of(&error))))
            .await?;
        Ok(Some(Err(error)))
    }
}

fn gave_up(head: &Head) -> String {
    format!("gave_up:{}", head.retries)
}
