//! The calls to Temporal that a store makes. None waits for ever.

mod activities;
mod workflows;

use std::time::Duration;

use agent_core::__private::store::{Stored, own_runtime};
use agent_core::StoreError;
use agent_core::StoreErrorKind::{Damaged, TooLarge, Unavailable, Unusable};
use temporalio_client::Connection;
use temporalio_client::grpc::WorkflowService;
use temporalio_client::tonic::{Code, Request, Response, Status};
use temporalio_common::protos::temporal::api::common::v1::Payloads;
use temporalio_common::protos::temporal::api::enums::v1::TaskQueueKind;
use temporalio_common::protos::temporal::api::taskqueue::v1::TaskQueue;
use temporalio_common::protos::temporal::api::workflowservice::v1 as rpc;
use tokio_util::task::AbortOnDropHandle;
pub(crate) use workflows::{Starting, Updated, memo_of, started};

use crate::Options;
use crate::format::memo::MAX_MEMO_BYTES;

pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// The store's own limits are chosen so that no payload is larger.
const MAX_PAYLOAD_BYTES: usize = 2_000_000;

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

use call;

async fn within<T>(
    time: Duration,
    call: impl Future<Output = Result<Response<T>, Status>>,
) -> Result<T, Status> {
    let late = || Status::deadline_exceeded(format!("no answer within {} s", time.as_secs()));
    let answered = tokio::time::timeout(time, call).await;
    Ok(answered.map_err(|_| late())??.into_inner())
}

/// The JSON of the only one.
pub(crate) fn json_in(payloads: &Option<Payloads>) -> &[u8] {
    let first = payloads.as_ref().and_then(|all| all.payloads.first());
    first.map_or(&[], |payload| &payload.data)
}

fn queue(name: &str) -> Option<TaskQueue> {
    Some(TaskQueue {
        name: name.to_owned(),
        kind: TaskQueueKind::Normal.into(),
        ..TaskQueue::default()
    })
}

impl Server {
    pub(crate) async fn connect(options: Options) -> Stored<Self> {
        // A connection's tasks run where it was made, and a tool may block the caller's runtime.
        let connecting = own_runtime().spawn(Connection::connect(options.connection()?));
        let connecting = AbortOnDropHandle::new(connecting);
        let why = match tokio::time::timeout(CALL_TIMEOUT, connecting).await {
            Ok(Ok(Ok(connection))) => {
                return Self {
                    connection,
                    options,
                }
                .checked()
                .await;
            }
            Ok(Ok(Err(error))) => options.scrubbed(&with_causes(&error)),
            Ok(Err(lost)) => options.scrubbed(&lost.to_string()),
            Err(_) => format!("no answer within {} s", CALL_TIMEOUT.as_secs()),
        };
        let address = options.shown_address();
        Err(Unavailable.because(format_args!(
            "no Temporal server at {address} took the connection: {why}"
        )))
    }

    async fn checked(self) -> Stored<Self> {
        let found = call!(self, describe_namespace, DescribeNamespaceRequest {});
        let (address, name) = (self.options.shown_address(), self.options.namespace_name());
        let Some(found) = self.unless(Code::NotFound, found)? else {
            return Err(Unusable.because(format_args!(
                "Temporal at {address} has no namespace {name:?}"
            )));
        };
        let limits = found.namespace_info.and_then(|info| info.limits);
        let limits = limits.unwrap_or_default();
        for (setting, limit, needed) in [
            ("memoSize", limits.memo_size_limit_error, MAX_MEMO_BYTES),
            ("blobSize", limits.blob_size_limit_error, MAX_PAYLOAD_BYTES),
        ] {
            // A server that does not tell its limits gives 0.
            if usize::try_from(limit).is_ok_and(|limit| (1..needed).contains(&limit)) {
                return Err(Unusable.because(format_args!(
                    "the namespace {name:?} at {address} has `limit.{setting}.error` at {limit} \
                     bytes, and would terminate runs; the store needs {needed}"
                )));
            }
        }
        Ok(self)
    }

    /// The task queue, which names the store.
    pub(crate) fn queue(&self) -> &str {
        &self.options.task_queue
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
}

/// A transport's error says only that it is one.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    let mut words: Vec<String> = causes.map(ToString::to_string).collect();
    words.dedup();
    words.join(": ")
}
