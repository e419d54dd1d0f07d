//! The calls to Temporal that a store makes. None waits for ever.

use std::time::Duration;

use agent_core::__private::store::{Stored, new_id};
use agent_core::StoreError;
use agent_core::StoreErrorKind::{Damaged, TooLarge, Unavailable, Unusable};
use serde::Serialize;
use temporalio_client::Connection;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request, Response, Status};
use temporalio_common::protos::temporal::api::common::v1::{
    Memo, Payload, Payloads, WorkflowExecution, WorkflowType,
};
use temporalio_common::protos::temporal::api::enums::v1::{
    HistoryEventFilterType, TaskQueueKind, UpdateWorkflowExecutionLifecycleStage,
    WorkflowIdReusePolicy,
};
use temporalio_common::protos::temporal::api::failure::v1::{
    ApplicationFailureInfo, Failure, failure::FailureInfo,
};
use temporalio_common::protos::temporal::api::history::v1::HistoryEvent;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::update::v1 as update;
use temporalio_common::protos::temporal::api::workflow::v1::WorkflowExecutionInfo;
use temporalio_common::protos::temporal::api::workflowservice::v1 as rpc;

use crate::Options;
use crate::format::{Versioned, names, to_json};

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// The server ends a long poll itself within a minute.
const POLL_TIMEOUT: Duration = Duration::from_secs(70);

#[derive(Clone)]
pub(crate) struct Server {
    connection: Connection,
    pub(crate) options: Options,
}

/// Makes a call with these fields and the namespace, and gives `Result<Response, Status>`.
macro_rules! call {
    ($server:expr, $method:ident, $request:ident { $($field:ident $(: $value:expr)?),* $(,)? }) => {
        call!($server, $method, $request { $($field $(: $value)?),* }, CALL_TIMEOUT)
    };
    (
        $server:expr, $method:ident,
        $request:ident { $($field:ident $(: $value:expr)?),* $(,)? }, $time:expr
    ) => {{
        #[allow(clippy::needless_update, reason = "not every request has more fields")]
        let mut request = Request::new(rpc::$request {
            namespace: $server.options.namespace_name().to_owned(),
            $($field $(: $value)?,)*
            ..Default::default()
        });
        request.set_timeout($time);
        within($time, $server.connection().$method(request)).await
    }};
}

async fn within<T>(
    time: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let late = || Status::deadline_exceeded(format!("no answer within {} s", time.as_secs()));
    let answered = tokio::time::timeout(time, call).await;
    Ok(answered.map_err(|_| late())??.into_inner())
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

/// The JSON of the only one.
pub(crate) fn json_in(payloads: &Option<Payloads>) -> &[u8] {
    let first = payloads.as_ref().and_then(|all| all.payloads.first());
    first.map_or(&[], |payload| &payload.data)
}

/// With no `execution`, the workflow's latest.
fn workflow(id: &str, execution: Option<&str>) -> Option<WorkflowExecution> {
    Some(WorkflowExecution {
        workflow_id: id.to_owned(),
        run_id: execution.unwrap_or_default().to_owned(),
    })
}

fn queue(name: &str) -> Option<TaskQueue> {
    Some(TaskQueue {
        name: name.to_owned(),
        kind: TaskQueueKind::Normal.into(),
        ..TaskQueue::default()
    })
}

/// A workflow to start.
pub(crate) struct Starting<'a> {
    pub(crate) kind: &'a str,
    pub(crate) id: &'a str,
    /// The failed execution that it follows. Without one, the id must be new.
    pub(crate) after: Option<&'a str>,
}

/// What became of an update.
pub(crate) enum Updated {
    Answered {
        execution: String,
        outcome: update::outcome::Value,
    },
    /// The workflow has closed, or never was.
    NoWorkflow,
    Unanswered,
}

impl Server {
    pub(crate) async fn connect(options: Options) -> Stored<Self> {
        let connecting = Connection::connect(options.connection()?);
        let why = match tokio::time::timeout(CALL_TIMEOUT, connecting).await {
            Ok(Ok(connection)) => {
                return Self {
                    connection,
                    options,
                }
                .checked()
                .await;
            }
            Ok(Err(error)) => options.scrubbed(&with_causes(&error)),
            Err(_) => format!("no answer within {} s", CALL_TIMEOUT.as_secs()),
        };
        let address = options.shown_address();
        Err(Unavailable.because(format_args!(
            "no Temporal server at {address} took the connection: {why}"
        )))
    }

    async fn checked(self) -> Stored<Self> {
        let found = call!(self, describe_namespace, DescribeNamespaceRequest {});
        if self.unless(Code::NotFound, found)?.is_none() {
            let (address, name) = (self.options.shown_address(), self.options.namespace_name());
            return Err(Unusable.because(format_args!(
                "Temporal at {address} has no namespace {name:?}"
            )));
        }
        Ok(self)
    }

    pub(crate) fn connection(&self) -> Connection {
        self.connection.clone()
    }

    fn identity(&self) -> String {
        self.connection.identity().to_owned()
    }

    fn failure(&self, status: Status) -> StoreError {
        let why = self.options.scrubbed(status.message());
        let kind = match status.code() {
            Code::InvalidArgument if why.contains("exceeds") => TooLarge,
            Code::InvalidArgument => Damaged,
            _ => Unavailable,
        };
        let (address, code) = (self.options.shown_address(), status.code());
        kind.because(format_args!("Temporal at {address}: {why} ({code:?})"))
    }

    /// `None` if it failed with this code.
    fn unless<T>(&self, code: Code, called: Result<T, Status>) -> Stored<Option<T>> {
        match called {
            Ok(response) => Ok(Some(response)),
            Err(status) if status.code() == code => Ok(None),
            Err(status) => Err(self.failure(status)),
        }
    }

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

    /// An update is made once for each `update_id`, however often it is sent.
    pub(crate) async fn update(
        &self,
        id: &str,
        update_id: &str,
        argument: &impl Serialize,
        time: Duration,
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
                workflow_execution: workflow(id, None),
                wait_policy: Some(update::WaitPolicy { lifecycle_stage }),
                request: Some(request),
            },
            time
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
                (Some(execution), Some(outcome)) => Updated::Answered {
                    execution: execution.run_id,
                    outcome,
                },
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

    /// Its first events, at least `count` if it has them. `None` if the execution is gone.
    pub(crate) async fn history(
        &self,
        id: &str,
        execution: Option<&str>,
        count: usize,
    ) -> Stored<Option<Vec<HistoryEvent>>> {
        let (mut events, mut next_page_token) = (Vec::new(), Vec::new());
        loop {
            let page = call!(
                self,
                get_workflow_execution_history,
                GetWorkflowExecutionHistoryRequest {
                    execution: workflow(id, execution),
                    maximum_page_size: count.min(256) as i32,
                    next_page_token,
                }
            );
            let Some(page) = self.unless(Code::NotFound, page)? else {
                return Ok(None);
            };
            events.extend(page.history.into_iter().flat_map(|history| history.events));
            next_page_token = page.next_page_token;
            if next_page_token.is_empty() || events.len() >= count {
                return Ok(Some(events));
            }
        }
    }

    /// Returns when the workflow's execution closes, or sooner.
    pub(crate) async fn while_open(&self, id: &str) {
        let _ = call!(
            self,
            get_workflow_execution_history,
            GetWorkflowExecutionHistoryRequest {
                execution: workflow(id, None),
                wait_new_event: true,
                history_event_filter_type: HistoryEventFilterType::CloseEvent.into(),
            },
            3 * CALL_TIMEOUT
        );
    }

    /// The store's executions of this kind. The list lags a little behind what happens.
    pub(crate) async fn list(
        &self,
        kind: &str,
        condition: &str,
        mut each: impl FnMut(WorkflowExecutionInfo),
    ) -> Stored<()> {
        let queue = self
            .options
            .task_queue
            .replace('\\', "\\\\")
            .replace('\'', "\\'");
        let query = format!("WorkflowType = '{kind}' AND TaskQueue = '{queue}' {condition}");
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

    /// `None` if none came in about a minute.
    pub(crate) async fn next_activity(
        &self,
        name: &str,
    ) -> Stored<Option<rpc::PollActivityTaskQueueResponse>> {
        let polled = call!(
            self,
            poll_activity_task_queue,
            PollActivityTaskQueueRequest {
                task_queue: queue(name),
                identity: self.identity(),
            },
            POLL_TIMEOUT
        );
        let task = polled.map_err(|status| self.failure(status))?;
        Ok(Some(task).filter(|task| !task.task_token.is_empty()))
    }

    /// Gives whether the workflow has asked to cancel it, or `None` if it is not running.
    pub(crate) async fn heartbeat(&self, id: &str, activity: &str) -> Stored<Option<bool>> {
        let recorded = call!(
            self,
            record_activity_task_heartbeat_by_id,
            RecordActivityTaskHeartbeatByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                identity: self.identity(),
            }
        );
        let recorded = self.unless(Code::NotFound, recorded)?;
        Ok(recorded.map(|response| response.cancel_requested))
    }

    pub(crate) async fn complete(&self, id: &str, activity: &str) -> Stored<()> {
        let completed = call!(
            self,
            respond_activity_task_completed_by_id,
            RespondActivityTaskCompletedByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                identity: self.identity(),
            }
        );
        self.unless(Code::NotFound, completed).map(drop)
    }

    /// With no `retry_after`, the activity is over.
    pub(crate) async fn fail(
        &self,
        id: &str,
        activity: &str,
        message: String,
        retry_after: Option<Duration>,
    ) -> Stored<()> {
        let info = ApplicationFailureInfo {
            non_retryable: retry_after.is_none(),
            next_retry_delay: retry_after.and_then(|time| time.try_into().ok()),
            ..Default::default()
        };
        let failure = Failure {
            message,
            failure_info: Some(FailureInfo::ApplicationFailureInfo(info)),
            ..Failure::default()
        };
        let failed = call!(
            self,
            respond_activity_task_failed_by_id,
            RespondActivityTaskFailedByIdRequest {
                workflow_id: id.to_owned(),
                activity_id: activity.to_owned(),
                failure: Some(failure),
                identity: self.identity(),
            }
        );
        self.unless(Code::NotFound, failed).map(drop)
    }
}

/// A transport's error says only that it is one.
fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut words: Vec<String> = causes.map(ToString::to_string).collect();
    words.dedup();
    words.join(": ")
}
