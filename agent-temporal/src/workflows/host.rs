//! The SDK's worker, which runs the workflows of all agents. It is not `Send`, so it has a thread
//! of its own, where no tool can hold it up.

use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use agent_core::BoxError;
use temporalio_client::{Client, ClientOptions};
use temporalio_common::protos::temporal::api::history::v1::History;
use temporalio_common::worker::WorkerDeploymentOptions;
use temporalio_sdk::workflow_replayer::{WorkflowReplayer, WorkflowReplayerOptions};
use temporalio_sdk::{Runtime, Worker, WorkerOptions};
use tokio_util::sync::{CancellationToken, DropGuard};
use tracing::instrument::WithSubscriber;

use super::page::PageWorkflow;
use super::run::RunWorkflow;
use super::successor::SuccessorWorkflow;
use crate::Options;
use crate::server::Server;

/// How long a workflow waits for the process that has it in memory, which may have died.
const STICKY_TIMEOUT: Duration = Duration::from_secs(3);
const RESTART_AFTER: Duration = Duration::from_secs(1);

/// It stops when this is dropped.
pub(crate) struct Host {
    _stop: DropGuard,
    failures: Mutex<Receiver<String>>,
}

impl Host {
    pub(crate) fn start(options: Options, lease_queue: String) -> std::io::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let dispatch = tracing::dispatcher::get_default(Clone::clone);
        let (failed, failures) = sync_channel(1);
        let serving = move || {
            let serving = keep_serving(&options, &lease_queue, &stopped, failed);
            runtime.block_on(serving.with_subscriber(dispatch));
        };
        let thread = std::thread::Builder::new().name("agent-temporal".to_owned());
        thread.spawn(serving)?;
        Ok(Self {
            _stop: stop.drop_guard(),
            failures: Mutex::new(failures),
        })
    }

    /// Why it has stopped, if it has since the last call.
    pub(crate) fn failure(&self) -> Option<String> {
        let failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        match failures.try_recv() {
            Ok(failure) => Some(failure),
            Err(TryRecvError::Empty) => None,
            Err(TryRecvError::Disconnected) => Some("it panicked".to_owned()),
        }
    }
}

async fn keep_serving(
    options: &Options,
    lease_queue: &str,
    stopped: &CancellationToken,
    failed: SyncSender<String>,
) {
    while !stopped.is_cancelled() {
        if let Err(error) = serve(options, lease_queue, stopped).await {
            let error = options.scrubbed(&error.to_string());
            tracing::warn!("Temporal's worker has stopped, and starts again: {error}");
            let _ = failed.try_send(error);
            tokio::time::sleep(RESTART_AFTER).await;
        }
    }
}

async fn serve(
    options: &Options,
    lease_queue: &str,
    stopped: &CancellationToken,
) -> Result<(), BoxError> {
    let server = Server::connect(options.clone()).await?;
    let client = Client::new(
        server.connection(),
        ClientOptions::new(options.namespace_name()).build(),
    )?;
    // The default would read the whole executable for a checksum.
    let build = WorkerDeploymentOptions::from_build_id(env!("CARGO_PKG_VERSION").to_owned());
    let settings = WorkerOptions::new(&options.task_queue)
        .register_workflow::<RunWorkflow>()?
        .register_workflow::<PageWorkflow>()?
        .register_workflow::<SuccessorWorkflow>()?
        .deployment_options(build)
        .sticky_queue_schedule_to_start_timeout(STICKY_TIMEOUT)
        .build();
    let runtime = Runtime::from_current_tokio(Default::default())?;
    let mut worker = Worker::new(&runtime, client, settings)?;
    let shut_down = worker.shutdown_handle();
    let beside = async {
        let taking = futures_util::future::join(
            take_leases(&server, lease_queue),
            take_leases(&server, lease_queue),
        );
        stopped.run_until_cancelled(taking).await;
        shut_down();
        std::future::pending().await
    };
    tokio::select! {
        ended = worker.run() => Ok(ended?),
        never = beside => never,
    }
}

/// A lease starts when its activity is taken. The heartbeats then name it by its id.
async fn take_leases(server: &Server, queue: &str) {
    loop {
        if server.next_activity(queue).await.is_err() {
            tokio::time::sleep(RESTART_AFTER / 5).await;
        }
    }
}

/// Runs today's workflows over a history.
pub async fn replay(history: History) -> Result<(), BoxError> {
    let settings = WorkflowReplayerOptions::new()
        .register_workflow::<RunWorkflow>()?
        .register_workflow::<PageWorkflow>()?
        .register_workflow::<SuccessorWorkflow>()?
        .build();
    Ok(WorkflowReplayer::new(settings)?
        .replay_workflow(history.into())
        .await?)
}
