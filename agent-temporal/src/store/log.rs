//! Reading a run's log from its workflow's history, which needs no worker.

use std::collections::{BTreeMap, HashMap};

use agent_core::__private::store::{Head, RunKey, Stored};
use agent_core::StoreError;
use agent_core::StoreErrorKind::Damaged;
use temporalio_common::protos::temporal::api::history::v1::HistoryEvent;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::update::v1::outcome::Value as Outcome;

use super::Temporal;
use crate::format::{CARRYING, Request, Start, damaged, from_json, read_versioned};
use crate::server::json_in;

/// What one execution has.
pub(super) struct Log {
    pub(super) input: String,
    /// The execution that has the commits, if they have not been carried over.
    pub(super) earlier: Option<String>,
    pub(super) commits: Vec<String>,
    pub(super) output: Option<String>,
}

impl Temporal {
    pub(super) async fn start_of(&self, run: &RunKey, execution: Option<&str>) -> Stored<Start> {
        start_in(&self.events(run, execution, 1).await?)
    }

    pub(super) async fn read_log(&self, run: &RunKey, execution: &str) -> Stored<Log> {
        let events = self.events(run, Some(execution), usize::MAX).await?;
        let start = start_in(&events)?;
        let mut log = Log {
            input: start.input.unpack(Vec::new()).await?,
            earlier: start.earlier,
            commits: Vec::new(),
            output: None,
        };
        let mut pieces: HashMap<(u64, u64), BTreeMap<usize, String>> = HashMap::new();
        for request in granted(events) {
            match request? {
                Request::Piece { write, index, text } => {
                    let of_write = pieces.entry((write.claim, write.number)).or_default();
                    of_write.insert(index, text);
                }
                Request::Write { write, entry } => {
                    log.earlier = log.earlier.filter(|_| write.number != CARRYING);
                    let Some(entry) = entry else { continue };
                    let pieces = pieces.remove(&(write.claim, write.number));
                    let pieces = pieces.unwrap_or_default().into_values().collect();
                    let entry = entry.unpack(pieces).await?;
                    log.commits.extend(entry.commits);
                    log.output = entry.output;
                }
                Request::Claim { .. } | Request::Change(_) => {}
            }
        }
        Ok(log)
    }

    /// The commits that `execution` goes on from. The inner error is for good.
    pub(super) async fn earlier_commits(
        &self,
        head: &Head,
        earlier: &str,
        execution: &str,
    ) -> Stored<Stored<Vec<String>>> {
        let (run, id) = (head.run(), self.workflow_of(&head.run()));
        if self.server.history(&id, Some(earlier), 1).await?.is_none() {
            return Ok(Err(gone(&id)));
        }
        let log = self.read_log(&run, earlier).await?;
        let why = if log.earlier.is_some() {
            "its log was lost before it was retried"
        } else if head.retries > 0 && self.has_failed_between(&id, earlier, execution).await? {
            "a `retry` came after two others, so its tools would run again"
        } else {
            return Ok(Ok(log.commits));
        };
        Ok(Err(Damaged.because(why)))
    }

    async fn events(
        &self,
        run: &RunKey,
        execution: Option<&str>,
        count: usize,
    ) -> Stored<Vec<HistoryEvent>> {
        let id = self.workflow_of(run);
        let events = self.server.history(&id, execution, count).await?;
        events.ok_or_else(|| gone(&id))
    }
}

fn gone(id: &str) -> StoreError {
    Damaged.because(format_args!(
        "Temporal no longer has the history of {id:?}: it was deleted, \
         or the namespace's retention has passed"
    ))
}

fn start_in(events: &[HistoryEvent]) -> Stored<Start> {
    match events.first().and_then(|event| event.attributes.as_ref()) {
        Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => {
            read_versioned(json_in(&started.input))
        }
        _ => Err(damaged("a history has no start")),
    }
}

/// The requests of the updates that succeeded, in order.
fn granted(events: Vec<HistoryEvent>) -> impl Iterator<Item = Stored<Request>> + Send {
    let mut accepted = HashMap::new();
    events.into_iter().filter_map(move |event| {
        match event.attributes? {
            Attributes::WorkflowExecutionUpdateAcceptedEventAttributes(update) => {
                accepted.insert(event.event_id, update.accepted_request);
            }
            Attributes::WorkflowExecutionUpdateCompletedEventAttributes(update) => {
                let request = accepted.remove(&update.accepted_event_id).flatten();
                let arguments = request.and_then(|request| request.input?.args);
                if let Outcome::Success(_) = update.outcome?.value? {
                    return Some(from_json(json_in(&arguments)));
                }
            }
            _ => {}
        }
        None
    })
}
