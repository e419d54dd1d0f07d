//! One life of an extension, from its start to its end.

use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::process::{ChildStdin, Command};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::builder::Options;
use super::calls::CallError;
use super::connection::Connection;
use super::incoming;
use super::services::Services;
use crate::integrations::child::ProcessGroup;
use crate::integrations::extension::wire::methods::{
    Capabilities, Empty, Greeting, Identity, Initialize, PROTOCOL_VERSION, Workspace,
};

/// Time to read what a process wrote just before it went.
const LAST_WORDS: Duration = Duration::from_millis(250);

/// Dropping it kills the process group and fails its requests.
pub(super) struct Process {
    pub(super) connection: Arc<Connection>,
    group: ProcessGroup,
    _pipes: Pipes,
}

struct Pipes {
    connection: Arc<Connection>,
    tasks: JoinSet<()>,
}

impl Drop for Pipes {
    fn drop(&mut self) {
        self.connection
            .close("the runtime that started it has stopped");
    }
}

impl Process {
    pub(super) async fn start(
        command: &mut Command,
        options: &Options,
        services: &Arc<Services>,
        epoch: u64,
    ) -> Result<(Self, Greeting), String> {
        let mut process = Self::spawn(command, options, services, epoch)?;
        let limit = options.start_timeout;
        let connection = process.connection.clone();
        let greeting =
            connection.request::<Greeting>("initialize", introduction(command, options), None);
        let greeted = tokio::select! {
            biased;
            greeted = timeout(limit, greeting) => greeted,
            () = process.gone() => Ok(Err(CallError::Down(connection.closed_because()))),
        };
        let why = match greeted {
            Ok(Ok(greeting)) => {
                connection.subscribe(&greeting.registrations.subscriptions);
                return Ok((process, greeting));
            }
            Ok(Err(error)) => services.secrets.scrub(&error.to_string()),
            Err(_) => format!("no answer in {limit:?}"),
        };
        process.kill().await;
        Err(format!("no handshake: {why}"))
    }

    fn spawn(
        command: &mut Command,
        options: &Options,
        services: &Arc<Services>,
        epoch: u64,
    ) -> Result<Self, String> {
        let program = command
            .as_std()
            .get_program()
            .to_string_lossy()
            .into_owned();
        let mut group =
            ProcessGroup::spawn(command).map_err(|error| format!("cannot start: {error}"))?;
        group.log_stderr(program.clone(), services.secrets.clone());
        let (output, input) = group
            .child
            .stdout
            .take()
            .zip(group.child.stdin.take())
            .ok_or("it has no pipes")?;
        let connection = Arc::new(Connection::new(epoch));
        let mut pipes = Pipes {
            connection: connection.clone(),
            tasks: JoinSet::new(),
        };
        services.bus.join(&connection);
        let (reader, services) = (connection.clone(), services.clone());
        pipes.tasks.spawn(async move {
            reader.close(incoming::read(output, &reader, &services, &program).await)
        });
        pipes.tasks.spawn(write(input, connection.clone()));
        let (timed, tick) = (connection.clone(), options.tick());
        pipes
            .tasks
            .spawn(async move { timed.keep_time(tick).await });
        Ok(Self {
            connection,
            group,
            _pipes: pipes,
        })
    }

    /// Waits until it exits, breaks the protocol or stops answering pings. Its connection is then
    /// closed.
    pub(super) async fn crashed(&mut self, ping_interval: Duration) {
        let connection = self.connection.clone();
        tokio::select! {
            () = self.gone() => {}
            () = misses_two_pings(&connection, ping_interval) => {
                connection.close("it missed two pings");
            }
        }
    }

    /// The end of its output is not enough to wait for, since a grandchild may hold the pipe open.
    async fn gone(&mut self) {
        tokio::select! {
            () = self.connection.closed() => {}
            _ = self.group.child.wait() => {
                let _ = timeout(LAST_WORDS, self.connection.closed()).await;
                self.connection.close("it exited");
            }
        }
    }

    pub(super) async fn shut_down(mut self, grace: Duration) {
        self.connection.finish();
        let _ = timeout(grace, self.group.child.wait()).await;
        self.connection.close("it was shut down");
        self.kill().await;
    }

    pub(super) async fn kill(self) {
        self.group.end().await;
    }
}

fn introduction(command: &Command, options: &Options) -> Initialize {
    let root = std::path::absolute(command.as_std().get_current_dir().unwrap_or(".".as_ref()))
        .unwrap_or_default();
    Initialize {
        protocol_version: PROTOCOL_VERSION,
        host: Identity {
            name: env!("CARGO_PKG_NAME").to_owned(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        },
        // The user's own code chose to start it there.
        workspace: Workspace {
            root: root.to_string_lossy().into_owned(),
            trusted: true,
        },
        mode: "headless".to_owned(),
        flags: options.flags.clone(),
        capabilities_enabled: Capabilities::of_this_host(),
    }
}

async fn write(mut input: ChildStdin, connection: Arc<Connection>) {
    while let Some(line) = connection.next_line().await {
        if input.write_all(&line).await.is_err() {
            sleep(LAST_WORDS).await;
            return connection.close("it closed its input");
        }
    }
}

async fn misses_two_pings(connection: &Connection, interval: Duration) {
    let mut missed = 0;
    while missed < 2 {
        sleep(interval).await;
        // One that does one thing at a time cannot answer while it works on a call, which has its
        // own time-out.
        if !connection.is_working() {
            let ping = connection.request::<Empty>("ping", Empty {}, Some(interval));
            // Even an error shows that it is alive.
            let answered = !matches!(ping.await, Err(CallError::Silent(_)));
            missed = if answered || connection.is_working() {
                0
            } else {
                missed + 1
            };
        }
    }
}
