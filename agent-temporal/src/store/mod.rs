//! agent-core's back end, as calls to Temporal.

mod executions;
mod following;
mod history;
mod leases;
mod listing;
mod pages;
mod runs;
mod settling;
mod terminated;

use std::convert::Infallible;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use agent_core::__private::store::{
    Backend, Call, Change, Claimed, Detail, Found, Head, Millis, News, PageRow, Place, Placed,
    Query, RunKey, Settling, Stored, Tailer, Try, Write, millis, new_id, own_runtime,
};
use agent_core::StoreErrorKind::Unavailable;
use agent_core::{Approval, Name, RunState, UnsettledCall};
use executions::Executions;
use following::Following;
use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

use crate::Options;
use crate::format::names;
use crate::server::Server;
use crate::workflows::Host;

/// How long news of a run may take if it has to be asked for. Temporal Cloud bills each heartbeat.
const LONGEST_SILENCE: Duration = Duration::from_secs(5);

pub(crate) struct Temporal {
    server: Server,
    executions: Executions,
    lease_queue: String,
    /// Started when it is first needed, so that a process which only submits and reads has none.
    host: OnceLock<std::io::Result<Host>>,
    /// Started with the first worker.
    watch: OnceLock<AbortOnDropHandle<Infallible>>,
    attempts: pages::Attempts,
}

impl Temporal {
    pub(crate) async fn connect(options: Options) -> Stored<Self> {
        let server = Server::connect(options).await?;
        Ok(Self {
            lease_queue: names::lease_queue(server.queue(), &new_id()),
            executions: Executions(server.clone()),
            server,
            host: OnceLock::new(),
            watch: OnceLock::new(),
            attempts: pages::Attempts::default(),
        })
    }

    fn watch_for_terminated(&self) {
        self.watch.get_or_init(|| {
            let watching = terminated::watch(self.executions.clone());
            AbortOnDropHandle::new(own_runtime().spawn(watching.with_current_subscriber()))
        });
    }

    fn run_workflows(&self) -> Stored<()> {
        let options = &self.server.options;
        if !options.runs_workflows {
            return Ok(());
        }
        let start = || Host::start(options.clone(), self.lease_queue.clone());
        match self.host.get_or_init(start) {
            Ok(_) => Ok(()),
            Err(error) => {
                Err(Unavailable.because(format_args!("Temporal's worker cannot start: {error}")))
            }
        }
    }

    /// If no process runs the workflows, no run is offered, and a worker would see only calm.
    fn check_host(&self) -> Stored<()> {
        self.run_workflows()?;
        let host = self.host.get().and_then(|host| host.as_ref().ok());
        host.and_then(Host::failure).map_or(Ok(()), |why| {
            Err(Unavailable.because(format_args!("Temporal's worker has stopped: {why}")))
        })
    }
}

fn now() -> Millis {
    millis(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
}

fn millis_of(seconds: i64, nanos: i32) -> Millis {
    let seconds = Millis::try_from(seconds).unwrap_or_default();
    seconds * 1_000 + Millis::from(nanos.unsigned_abs() / 1_000_000)
}

impl Backend for Temporal {
    fn submit(&self, head: Head, input: String) -> Call<'_, ()> {
        Box::pin(self.start_run(head, input))
    }

    fn head(&self, run: RunKey, detail: Detail) -> Call<'_, Found> {
        Box::pin(self.find_head(run, detail))
    }

    fn runs(&self, query: Query) -> Call<'_, Placed<Option<Head>>> {
        Box::pin(async move {
            let has_ended = |state| matches!(state, RunState::Done | RunState::Failed);
            let runs = self.list_runs(&query, query.state().is_none_or(has_ended));
            let runs = runs.await?.into_iter().map(|(at, head)| (at, Some(head)));
            Ok(query.select(runs.collect()))
        })
    }

    fn approvals(&self, query: Query) -> Call<'_, Placed<Option<Approval>>> {
        Box::pin(async move {
            let runs = self.list_runs(&query, false).await?;
            let open = runs.iter().flat_map(|(_, head)| head.open_approvals());
            let open = open.map(|it| (Place::of_approval(it), Some(it.clone())));
            Ok(query.select(open.collect()))
        })
    }

    fn run_of_approval(&self, id: Name) -> Call<'_, Option<RunKey>> {
        Box::pin(self.find_approval(id))
    }

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()> {
        Box::pin(self.change_run(run, change))
    }

    fn retry(&self, run: RunKey) -> Call<'_, ()> {
        Box::pin(self.retry_run(run))
    }

    fn unsettled(&self, query: Query) -> Call<'_, Placed<Option<UnsettledCall>>> {
        Box::pin(async move {
            let calls = self.list_unsettled(&query).await?.into_iter();
            Ok(query.select(calls.map(|(at, call)| (at, Some(call))).collect()))
        })
    }

    fn settle(&self, settling: Settling) -> Call<'_, ()> {
        Box::pin(self.settle_call(settling))
    }

    fn tailer(&self, run: RunKey) -> Option<Box<dyn Tailer>> {
        Some(Box::new(Following::new(self.executions.clone(), run)))
    }

    fn due(&self, agent: Name, _: usize) -> Call<'_, Vec<Name>> {
        Box::pin(self.next_offer(agent))
    }

    fn claim(&self, run: RunKey, lease: Millis, deaths: u32) -> Call<'_, Option<Claimed>> {
        Box::pin(self.take(run, lease, deaths))
    }

    fn write(&self, run: RunKey, write: Arc<Write>) -> Call<'_, News> {
        Box::pin(self.write_held(run, write))
    }

    fn add_page(&self, page: PageRow, hold: Millis) -> Call<'_, Option<PageRow>> {
        Box::pin(self.start_page(page.stored(hold, now()), hold))
    }

    fn claim_pages(&self, outbox: Name, _: usize, _: Millis) -> Call<'_, Vec<PageRow>> {
        Box::pin(self.next_page(outbox))
    }

    fn note_try(&self, page: PageRow, tried: Try) -> Call<'_, ()> {
        Box::pin(self.report_try(page, tried))
    }

    fn unsent_pages(&self) -> Call<'_, Vec<PageRow>> {
        Box::pin(self.list_unsent())
    }

    fn prune(&self, age: Millis) -> Call<'_, usize> {
        Box::pin(self.delete_closed(now().saturating_sub(age)))
    }

    /// A run that fails with a call to settle does not close its workflow, so the wait is limited.
    fn while_open(&self, run: RunKey) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move {
            if let Ok(id) = self.executions.workflow_of(&run).await {
                self.server.while_open(&id, LONGEST_SILENCE).await;
            }
        })
    }

    fn longest_silence(&self) -> Duration {
        LONGEST_SILENCE
    }

    fn describe(&self) -> String {
        let options = &self.server.options;
        let (address, namespace) = (options.shown_address(), options.namespace_name());
        format!("Temporal at {address}, {namespace}/{}", self.server.queue())
    }
}
