//! The task that owns the session with a server, and begins a new one when a call finds it gone.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use rmcp::RoleClient;
use rmcp::model::Tool;
use rmcp::service::Peer;
use tokio::process::Command;
use tokio::sync::{Mutex, mpsc, oneshot};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use super::CLOSED;
use super::error::{Label, McpError};
use super::handshake::{Greeted, Service, greet};
use super::stdio::Process;
use super::streamable_http::Endpoint;

/// The least time from one start to the next, in seconds. The last holds for all later restarts.
const BACKOFF: [u64; 4] = [0, 1, 5, 25];
/// After a session has lasted this long, the restarts before it are forgotten.
const STABLE: Duration = Duration::from_secs(600);
/// For telling a server over HTTP that the session is over.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(2);

pub(super) enum Source {
    Command(Command),
    Endpoint(Endpoint),
}

/// One process or one HTTP session. The calls in flight keep an HTTP session open.
pub(super) struct Session {
    pub(super) peer: Peer<RoleClient>,
    service: Mutex<Service>,
    process: Option<Process>,
    is_gone: AtomicBool,
}

impl Session {
    /// Makes the next call begin a new session.
    pub(super) fn mark_gone(&self) {
        self.is_gone.store(true, Ordering::Relaxed);
    }

    fn is_gone(&self) -> bool {
        self.is_gone.load(Ordering::Relaxed) || self.peer.is_transport_closed()
    }
}

type Waiter = oneshot::Sender<Result<Arc<Session>, McpError>>;

/// Dropping it ends the session.
pub(super) struct Sessions {
    waiters: mpsc::UnboundedSender<Waiter>,
    stop: CancellationToken,
    tasks: TaskTracker,
}

impl Sessions {
    /// Begins the first session, and gives the tools that the server lists in it.
    pub(super) async fn start(source: Source, label: Label) -> Result<(Self, Vec<Tool>), McpError> {
        let (stop, tasks) = (CancellationToken::new(), TaskTracker::new());
        let mut supervisor = Supervisor {
            source,
            label,
            tasks: tasks.clone(),
            last_start: Instant::now(),
            restarts: 0,
        };
        let (first, tools) = supervisor.begin().await?;
        let (waiters, queue) = mpsc::unbounded_channel();
        tasks.spawn(supervisor.run(first, queue, stop.clone()));
        tasks.close();
        Ok((
            Self {
                waiters,
                stop,
                tasks,
            },
            tools,
        ))
    }

    /// Waits for a restart if the session is gone. The restart goes on if this future is dropped.
    pub(super) async fn current(&self, label: &Label) -> Result<Arc<Session>, McpError> {
        let (waiter, session) = oneshot::channel();
        let _ = self.waiters.send(waiter);
        session.await.map_err(|_| label.error(CLOSED))?
    }

    /// Waits until every process is gone. They go even if this future is dropped.
    pub(super) async fn stop(&self) {
        self.stop.cancel();
        self.tasks.wait().await;
    }
}

impl Drop for Sessions {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

struct Supervisor {
    source: Source,
    label: Label,
    tasks: TaskTracker,
    last_start: Instant,
    restarts: usize,
}

impl Supervisor {
    async fn run(
        mut self,
        mut session: Arc<Session>,
        mut waiters: mpsc::UnboundedReceiver<Waiter>,
        stop: CancellationToken,
    ) {
        let serve = async {
            while let Some(first) = waiters.recv().await {
                let outcome = match session.is_gone() {
                    true => self.restart(&session).await,
                    false => Ok(session.clone()),
                };
                if let Ok(next) = &outcome {
                    session = next.clone();
                }
                // The calls that came during a restart share its outcome.
                let others = std::iter::from_fn(|| waiters.try_recv().ok());
                for waiter in std::iter::once(first).chain(others) {
                    let _ = waiter.send(outcome.clone());
                }
            }
        };
        stop.run_until_cancelled(serve).await;
        drop(waiters);
        let mut service = session.service.lock().await;
        match &session.process {
            Some(process) => {
                service.cancellation_token().cancel();
                process.stop().await;
            }
            None => drop(service.close_with_timeout(CLOSE_TIMEOUT).await),
        }
    }

    async fn restart(&mut self, old: &Session) -> Result<Arc<Session>, McpError> {
        tracing::warn!(
            server = self.label.server,
            "an MCP server's session is gone; beginning another"
        );
        // The old process may hold a lock or a port that the next one needs.
        if let Some(process) = &old.process {
            process.stop().await;
        }
        if self.last_start.elapsed() >= STABLE {
            self.restarts = 0;
        }
        let pause = Duration::from_secs(BACKOFF[self.restarts.min(BACKOFF.len() - 1)]);
        sleep_until(self.last_start + pause).await;
        (self.last_start, self.restarts) = (Instant::now(), self.restarts + 1);
        self.begin().await.map(|(session, _)| session)
    }

    async fn begin(&mut self) -> Result<(Arc<Session>, Vec<Tool>), McpError> {
        let (label, tasks) = (&self.label, &self.tasks);
        let Greeted {
            service,
            tools,
            process,
        } = match &mut self.source {
            Source::Command(command) => {
                let start = || match Process::start(command, label, tasks) {
                    Ok((process, pipes)) => Ok((pipes, Some(process))),
                    Err(error) => Err(label.error(format_args!("cannot start: {error}"))),
                };
                greet(label, start).await?
            }
            Source::Endpoint(endpoint) => {
                greet(label, || {
                    Ok((endpoint.transport(label.secrets.clone()), None))
                })
                .await?
            }
        };
        let session = Session {
            peer: service.peer().clone(),
            service: Mutex::new(service),
            process,
            is_gone: AtomicBool::new(false),
        };
        Ok((Arc::new(session), tools))
    }
}
