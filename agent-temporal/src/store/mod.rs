//! agent-core's back end, as calls to Temporal.

mod leases;
mod listing;
mod log;
mod pages;
mod runs;

use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, SystemTime};

use agent_core::__private::store::{
    Backend, Call, Change, Claimed, Detail, Found, Head, Millis, News, PageRow, Place, Placed,
    Query, RunKey, Stored, Try, Write, millis, new_id,
};
use agent_core::StoreErrorKind::Unavailable;
use agent_core::{Approval, Name, RunState};

use crate::Options;
use crate::format::names;
use crate::server::Server;
use crate::workflows::Host;

pub(crate) struct Temporal {
    server: Server,
    lease_queue: String,
    /// Started when it is first needed, so that a process which only submits and reads has none.
    host: OnceLock<std::io::Result<Host>>,
    attempts: pages::Attempts,
}

impl Temporal {
    pub(crate) async fn connect(options: Options) -> Stored<Self> {
        Ok(Self {
            lease_queue: names::lease_queue(&options.task_queue, &new_id()),
            server: Server::connect(options).await?,
            host: OnceLock::new(),
            attempts: pages::Attempts::default(),
        })
    }

    fn queue(&self) -> &str {
        &self.server.options.task_queue
    }

    fn workflow_of(&self, run: &RunKey) -> String {
        names::run_workflow(self.queue(), run)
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

impl Backend for Temporal {
    fn submit(&self, head: Head, input: String) -> Call<'_, ()> {
        Box::pin(self.start_run(head, input))
    }

    fn head(&self, run: RunKey, _: Detail) -> Call<'_, Found> {
        Box::pin(async move {
            let (head, is_due) = self.head_with_output(run).await?;
            Ok(Found {
                head,
                is_due,
                stamp: None,
            })
        })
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
        Box::pin(std::future::ready(Ok(names::run_at(&id))))
    }

    fn change(&self, run: RunKey, change: Change) -> Call<'_, ()> {
        Box::pin(self.change_run(run, change))
    }

    fn retry(&self, run: RunKey) -> Call<'_, ()> {
        Box::pin(self.reopen(run))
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

    fn while_open(&self, run: RunKey) -> Pin<Box<dyn Future<Output = ()> + Send + '_>> {
        Box::pin(async move { self.server.while_open(&self.workflow_of(&run)).await })
    }

    /// Temporal Cloud bills each heartbeat.
    fn longest_silence(&self) -> Duration {
        Duration::from_secs(5)
    }

    fn describe(&self) -> String {
        let options = &self.server.options;
        let (address, namespace) = (options.shown_address(), options.namespace_name());
        format!("Temporal at {address}, {namespace}/{}", self.queue())
    }
}
