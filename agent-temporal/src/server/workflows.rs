//! The calls about workflows.

use std::time::Duration;

use agent_core::__private::store::{Stored, new_id};
use serde::Serialize;
use serde::de::DeserializeOwned;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request};
use temporalio_common::protos::temporal::api::common::v1::{
    Memo, Payload, Payloads, WorkflowExecution, WorkflowType,
};
use temporalio_common::protos::temporal::api::enums::v1::{
    HistoryEventFilterType, UpdateWorkflowExecutionLifecycleStage, WorkflowIdReusePolicy,
};
use temporalio_common::protos::temporal::api::history::v1::history_event::Attributes;
use temporalio_common::protos::temporal::api::history::v1::{
    HistoryEvent, WorkflowExecutionStartedEventAttributes as Started,
};
use temporalio_common::protos::temporal::api::update::v1 as update;
use temporalio_common::protos::temporal::api::update::v1::outcome::Value as Outcome;
use temporalio_common::protos::temporal::api::workflow::v1::WorkflowExecutionInfo;

use super::{CALL_TIMEOUT, Server, call, json_in, queue, rpc, within};
use crate::format::{Versioned, damaged, names, read_versioned, to_json};

/// A workflow to start.
pub(crate) struct Starting<'a> {
    pub(crate) kind: &'a str,
    pub(crate) id: &'a str,
    /// The failed or terminated execution that it follows. Without one, the id must be new.
    pub(crate) after: Option<&'a str>,
}

/// What became of an update.
pub(crate) enum Updated {
    Answered {
        execution: String,
        reply: Payloads,
    },
    /// With the failure's message.
    Refused(String),
    /// The workflow has closed, or never was.
    NoWorkflow,
    Unanswered,
}

fn payload(value: &impl Serialize) -> Stored<Payload> {
    Ok(Payload {
        metadata: [("encoding".to_owned(), b"json/plain".to_vec())].into(),
        data: to_json(value)?,
        ..Payload::default()
    })
}

fn payloads(value: &impl Serialize) -> Stored<Option<Payloads>> {
    let payloads = vec![payload(value)?];
    Ok(Some(Payloads { payloads }))
}

/// With no `execution`, the workflow's latest.
fn workflow(id: &str, execution: Option<&str>) -> Option<WorkflowExecution> {
    Some(WorkflowExecution {
        workflow_id: id.to_owned(),
        run_id: execution.unwrap_or_default().to_owned(),
    })
}

pub(crate) fn started(first: Option<&HistoryEvent>) -> Stored<&Started> {
    match first.and_then(|event| event.attributes.as_ref()) {
        Some(Attributes::WorkflowExecutionStartedEventAttributes(started)) => Ok(started),
        _ => Err(damaged("a history has no start")),
    }
}

pub(crate) fn memo_of<T: DeserializeOwned>(info: &WorkflowExecutionInfo) -> Stored<T> {
    let memo = info.memo.as_ref();
    let memo = memo.and_then(|memo| memo.fields.get(names::MEMO));
    read_versioned(&memo.ok_or_else(|| damaged("a workflow has no memo"))?.data)
}

/// For the condition of a list.
fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}

impl Server {
    /// Gives whether it was started by this call.
    pub(crate) async fn start(
        &self,
        Starting { kind, id, after }: Starting<'_>,
        input: impl Serialize,
        memo: impl Serialize,
    ) -> Stored<bool> {
        let (reuse, request_id) = match after {
            None => (WorkflowIdReusePolicy::RejectDuplicate, new_id().to_string()),
            // Of two that follow one execution, the second starts nothing, even if the first has
            // failed by then.
            Some(failed) => (
                WorkflowIdReusePolicy::AllowDuplicateFailedOnly,
                failed.to_owned(),
            ),
        };
        let fields = [(names::MEMO.to_owned(), payload(&Versioned::new(memo))?)].into();
        let name = kind.to_owned();
        let started = call!(
            self,
            start_workflow_execution,
            StartWorkflowExecutionRequest {
                workflow_id: id.to_owned(),
                workflow_type: Some(WorkflowType { name }),
                task_queue: queue(&self.options.task_queue),
                input: payloads(&Versioned::new(input))?,
                memo: Some(Memo { fields }),
                workflow_id_reuse_policy: reuse.into(),
                request_id,
                identity: self.identity(),
            }
        );
        Ok(self.unless(Code::AlreadyExists, started)?.is_some())
    }

    pub(crate) async fn describe(
        &self,
        id: &str,
    ) -> Stored<Option<rpc::DescribeWorkflowExecutionResponse>> {
        let described = call!(
            self,
            describe_workflow_execution,
            DescribeWorkflowExecutionRequest {
                execution: workflow(id, None),
            }
        );
        self.unless(Code::NotFound, described)
    }

    /// An execution makes an update once for each `update_id`, however often it is sent.
    pub(crate) async fn update(
        &self,
        id: &str,
        execution: Option<&str>,
        update_id: &str,
        argument: &impl Serialize,
    ) -> Stored<Updated> {
        let request = update::Request {
            meta: Some(update::Meta {
                update_id: update_id.to_owned(),
                identity: self.identity(),
            }),
            input: Some(update::Input {
                name: names::UPDATE.to_owned(),
                args: payloads(argument)?,
                header: None,
            }),
            ..Default::default()
        };
        let lifecycle_stage = UpdateWorkflowExecutionLifecycleStage::Completed.into();
        let updated = call!(
            self,
            update_workflow_execution,
            UpdateWorkflowExecutionRequest {
                workflow_execution: workflow(id, execution),
                wait_policy: Some(update::WaitPolicy { lifecycle_stage }),
                request: Some(request),
            }
        );
        let response = match updated {
            Ok(response) => response,
            Err(status) => {
                return match status.code() {
                    Code::NotFound => Ok(Updated::NoWorkflow),
                    Code::DeadlineExceeded | Code::Cancelled => Ok(Updated::Unanswered),
                    _ => Err(self.failure(status)),
                };
            }
        };
        let execution = response.update_ref.and_then(|of| of.workflow_execution);
        Ok(
            match (execution, response.outcome.and_then(|of| of.value)) {
                (Some(execution), Some(Outcome::Success(reply))) => Updated::Answered {
                    execution: execution.run_id,
                    reply,
                },
                (_, Some(Outcome::Failure(failure))) => Updated::Refused(failure.message),
                _ => Updated::Unanswered,
            },
        )
    }

    /// A workflow that has closed has no use for it.
    pub(crate) async fn signal(&self, id: &str, argument: &impl Serialize) -> Stored<()> {
        let signalled = call!(
            self,
            signal_workflow_execution,
            SignalWorkflowExecutionRequest {
                workflow_execution: workflow(id, None),
                signal_name: names::SIGNAL.to_owned(),
                input: payloads(argument)?,
                request_id: new_id().to_string(),
                identity: self.identity(),
            }
        );
        self.unless(Code::NotFound, signalled).map(drop)
    }

    /// The next events of a history, with the token for those after them. That is empty at the
    /// history's end, which for a reader who `waits` is the workflow's. `None` if the execution is gone.
    pub(crate) async fn events(
        &self,
        id: &str,
        execution: &str,
        next_page_token: Vec<u8>,
        waits: bool,
    ) -> Stored<Option<(Vec<HistoryEvent>, Vec<u8>)>> {
        let page = call!(
            self,
            get_workflow_execution_history,
            GetWorkflowExecutionHistoryRequest {
                execution: workflow(id, Some(execution)),
                maximum_page_size: 256,
                wait_new_event: waits,
                next_page_token,
            },
            if waits {
                3 * CALL_TIMEOUT
            } else {
                CALL_TIMEOUT
            }
        );
        Ok(self.unless(Code::NotFound, page)?.map(|page| {
            let events = page.history.unwrap_or_default().events;
            (events, page.next_page_token)
        }))
    }

    /// What the workflow's latest execution was started with. `None` if there is none.
    pub(crate) async fn input<T: DeserializeOwned>(&self, id: &str) -> Stored<Option<T>> {
        let page = call!(
            self,
            get_workflow_execution_history,
            GetWorkflowExecutionHistoryRequest {
                execution: workflow(id, None),
                maximum_page_size: 1,
            }
        );
        let Some(page) = self.unless(Code::NotFound, page)? else {
            return Ok(None);
        };
        let events = page.history.unwrap_or_default().events;
        read_versioned(json_in(&started(events.first())?.input)).map(Some)
    }

    /// Returns when the workflow's execution closes, after this time, or sooner.
    pub(crate) async fn while_open(&self, id: &str, time: Duration) {
        let _ = call!(
            self,
            get_workflow_execution_history,
            GetWorkflowExecutionHistoryRequest {
                execution: workflow(id, None),
                wait_new_event: true,
                history_event_filter_type: HistoryEventFilterType::CloseEvent.into(),
            },
            time
        );
    }

    /// The store's executions of this kind. The list lags a little behind what happens.
    pub(crate) async fn list(
        &self,
        kind: &str,
        condition: &str,
        mut each: impl FnMut(WorkflowExecutionInfo),
    ) -> Stored<()> {
        let queue = quoted(&self.options.task_queue);
        let query = format!("WorkflowType = '{kind}' AND TaskQueue = {queue} {condition}");
        let mut next_page_token = Vec::new();
        loop {
            let page = call!(
                self,
                list_workflow_executions,
                ListWorkflowExecutionsRequest {
                    query: query.clone(),
                    page_size: 200,
                    next_page_token,
                }
            );
            let page = page.map_err(|status| self.failure(status))?;
            page.executions.into_iter().for_each(&mut each);
            next_page_token = page.next_page_token;
            if next_page_token.is_empty() {
                return Ok(());
            }
        }
    }

    /// The server removes it in its own time.
    pub(crate) async fn delete(&self, id: &str, execution: &str) -> Stored<()> {
        let deleted = call!(
            self,
            delete_workflow_execution,
            DeleteWorkflowExecutionRequest {
                workflow_execution: workflow(id, Some(execution)),
            }
        );
        self.unless(Code::NotFound, deleted).map(drop)
    }
}
