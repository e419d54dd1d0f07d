//! Reading a run and its log from the history of one execution, which needs no worker.

use std::collections::{BTreeMap, HashMap};
use std::mem::take;

use agent_core::__private::store::{Millis, Stored, WholeRun};
use agent_core::StoreError;
use agent_core::StoreErrorKind::Damaged;
use temporalio_common::protos::temporal::api::history::v1::HistoryEvent;
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::update::v1 as update;
use temporalio_common::protos::temporal::api::update::v1::outcome::Value as Outcome;

use crate::format::packed::Packed;
use crate::format::{CARRYING, Entry, Request, Start, cancel, damaged, from_json, read_versioned};
use crate::server::{Server, json_in, started};

/// An entry of a run's log.
#[derive(Clone)]
pub(super) struct Logged {
    /// It holds the store's notes, and otherwise a worker's commit.
    pub(super) is_notes: bool,
    pub(super) json: String,
}

pub(super) fn commits(log: impl IntoIterator<Item = Logged>) -> Vec<String> {
    let commits = log.into_iter().filter(|entry| !entry.is_notes);
    commits.map(|entry| entry.json).collect()
}

/// An execution, as far as its history has been read.
pub(super) struct Execution {
    pub(super) workflow: String,
    pub(super) id: String,
    /// The execution that this one has continued from, however often. It may be this one.
    pub(super) first: String,
    pub(super) input: Packed<String>,
    pub(super) run: WholeRun,
    /// The execution that has the log's beginning, if that has not been carried over.
    pub(super) earlier: Option<String>,
    pub(super) log: Vec<Logged>,
    /// The reason that was given, if it was terminated.
    pub(super) termination: Option<String>,
    pub(super) last_event: i64,
    token: Vec<u8>,
    task: Task,
    updates: Updates,
}

/// What the workflow had before it in the latest workflow task.
#[derive(Default)]
struct Task {
    started_at: Millis,
    now: Millis,
    is_cancel_requested: bool,
    /// The workflow takes a cancellation up after the task's updates, and before it writes its memo.
    has_cancel: bool,
}

/// The updates that have yet to be completed, and the pieces of entries that have yet to be written.
#[derive(Default)]
struct Updates {
    /// By the update's id. The request of an update that was applied again, as after a failover,
    /// is in the event that admitted it, and not in the one that accepted it.
    requests: HashMap<String, update::Request>,
    pieces: HashMap<(u64, u64), BTreeMap<usize, String>>,
}

fn gone(workflow: &str) -> StoreError {
    Damaged.because(format_args!(
        "Temporal no longer has the history of {workflow:?}: it was deleted, \
         or the namespace's retention has passed"
    ))
}

fn time_of(event: &HistoryEvent) -> Millis {
    let time = event.event_time.unwrap_or_default();
    super::millis_of(time.seconds, time.nanos)
}

impl Execution {
    /// Reads all that there is now.
    pub(super) async fn read(server: &Server, workflow: &str, id: &str) -> Stored<Self> {
        let mut execution = Self::open(server, workflow, id, false).await?;
        while execution.has_more() {
            execution.read_on(server, false).await?;
        }
        Ok(execution)
    }

    /// Reads the first events. A reader that `waits` can go on until the execution closes.
    pub(super) async fn open(
        server: &Server,
        workflow: &str,
        id: &str,
        waits: bool,
    ) -> Stored<Self> {
        let page = server.events(workflow, id, Vec::new(), waits).await?;
        let (events, token) = page.ok_or_else(|| gone(workflow))?;
        let started = started(events.first())?;
        let start: Start = read_versioned(json_in(&started.input))?;
        let mut execution = Self {
            workflow: workflow.to_owned(),
            id: id.to_owned(),
            first: started.first_execution_run_id.clone(),
            run: start.run(),
            input: start.input,
            earlier: start.earlier,
            log: Vec::new(),
            termination: None,
            last_event: 0,
            token,
            task: Task::default(),
            updates: Updates::default(),
        };
        execution.note(start.notes);
        execution.take_events(events).await?;
        Ok(execution)
    }

    pub(super) fn has_more(&self) -> bool {
        !self.token.is_empty()
    }

    pub(super) async fn read_on(&mut self, server: &Server, waits: bool) -> Stored<()> {
        let page = server.events(&self.workflow, &self.id, self.token.clone(), waits);
        let (events, token) = page.await?.ok_or_else(|| gone(&self.workflow))?;
        self.token = token;
        self.take_events(events).await
    }

    async fn take_events(&mut self, events: Vec<HistoryEvent>) -> Stored<()> {
        for event in events {
            self.last_event = event.event_id;
            if let Some(request) = self.take_event(event)? {
                self.take_request(request).await?;
            }
        }
        Ok(())
    }

    /// Gives the request, if the event says that one was granted.
    fn take_event(&mut self, event: HistoryEvent) -> Stored<Option<Request>> {
        let (time, task) = (time_of(&event), &mut self.task);
        match event.attributes {
            Some(Attributes::WorkflowExecutionStartedEventAttributes(_)) => task.now = time,
            Some(Attributes::WorkflowTaskStartedEventAttributes(_)) => task.started_at = time,
            Some(Attributes::WorkflowTaskCompletedEventAttributes(_)) => {
                task.now = task.now.max(task.started_at);
                task.has_cancel = take(&mut task.is_cancel_requested);
            }
            Some(Attributes::WorkflowExecutionCancelRequestedEventAttributes(_)) => {
                task.is_cancel_requested = true;
            }
            Some(Attributes::WorkflowPropertiesModifiedEventAttributes(_)) if task.has_cancel => {
                task.has_cancel = false;
                cancel(&mut self.run, task.now);
            }
            Some(Attributes::WorkflowExecutionTerminatedEventAttributes(terminated)) => {
                self.termination = Some(terminated.reason);
            }
            Some(Attributes::WorkflowExecutionUpdateAdmittedEventAttributes(update)) => {
                self.updates.keep(update.request);
            }
            Some(Attributes::WorkflowExecutionUpdateAcceptedEventAttributes(update)) => {
                self.updates.keep(update.accepted_request);
            }
            Some(Attributes::WorkflowExecutionUpdateCompletedEventAttributes(update)) => {
                let id = update.meta.unwrap_or_default().update_id;
                let request = self.updates.requests.remove(&id);
                if let Some(Outcome::Success(_)) = update.outcome.and_then(|it| it.value) {
                    let request = request.ok_or_else(|| damaged("an update has no request"))?;
                    return from_json(json_in(&request.input.and_then(|it| it.args))).map(Some);
                }
            }
            _ => {}
        }
        Ok(None)
    }

    async fn take_request(&mut self, request: Request) -> Stored<()> {
        let notes = request.apply(&mut self.run, self.task.now);
        let notes = notes.map_err(damaged)?;
        match request {
            Request::Piece { write, index, text } => {
                let of_write = self.updates.pieces.entry((write.claim, write.number));
                of_write.or_default().insert(index, text);
            }
            Request::Write { write, entry, .. } => {
                let pieces = self.updates.pieces.remove(&(write.claim, write.number));
                let pieces = pieces.unwrap_or_default().into_values().collect();
                let entry = match entry {
                    Some(packed) => packed.unpack(pieces).await?,
                    None => Entry::default(),
                };
                self.take_entry(entry, write.number == CARRYING);
            }
            _ => {}
        }
        self.note(notes);
        Ok(())
    }

    fn take_entry(&mut self, entry: Entry, is_carried: bool) {
        let logged = entry.commits.into_iter().enumerate();
        let logged = logged.map(|(place, json)| Logged {
            is_notes: entry.notes.contains(&place),
            json,
        });
        // What people did before the log was carried over comes after it.
        let place = if is_carried { 0 } else { self.log.len() };
        self.log.splice(place..place, logged);
        self.earlier.take_if(|_| is_carried);
        if let (Some(output), Some(whole)) = (&mut self.run.head.output, entry.output) {
            *output = whole;
        }
    }

    fn note(&mut self, notes: Option<String>) {
        let is_notes = true;
        self.log.extend(notes.map(|json| Logged { is_notes, json }));
    }
}

impl Updates {
    fn keep(&mut self, request: Option<update::Request>) {
        if let Some(request) = request
            && let Some(meta) = &request.meta
        {
            self.requests.insert(meta.update_id.clone(), request);
        }
    }
}

/// The entry that carries this log over.
pub(super) fn carrying(log: &[Logged]) -> Entry {
    let places = log.iter().enumerate();
    Entry {
        commits: log.iter().map(|entry| entry.json.clone()).collect(),
        notes: places
            .filter_map(|(place, it)| it.is_notes.then_some(place))
            .collect(),
        output: None,
    }
}
