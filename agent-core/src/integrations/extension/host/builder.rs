//! The user's choices for one extension.

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::process::Process;
use super::prompts::Prompts;
use super::services::Services;
use super::supervisor::Supervisor;
use super::{Extension, ExtensionError, Loaded, tool};
use crate::integrations::extension::wire::Object;
use crate::integrations::extension::wire::hook::Hook;
use crate::integrations::extension::wire::messages::Shape;
use crate::integrations::foreign::withhold_provider_keys;

/// An [`Extension`] that has not been started yet.
#[must_use = "nothing starts until `spawn` is awaited"]
pub struct ExtensionBuilder {
    command: Command,
    options: Options,
}

type ToolFilter = dyn Fn(&str) -> bool + Send + Sync;

#[derive(Clone)]
pub(super) struct Options {
    pub(super) may_patch: Arc<ToolFilter>,
    pub(super) fail_open: bool,
    pub(super) shape: Shape,
    pub(super) flags: Object,
    bus: String,
    pub(super) gate_timeout: Option<Duration>,
    pub(super) hook_timeout: Option<Duration>,
    pub(super) start_timeout: Duration,
    pub(super) shutdown_timeout: Duration,
    pub(super) ping_interval: Duration,
    pub(super) restart_delays: Vec<Duration>,
}

impl Options {
    /// How finely silence is measured.
    pub(super) fn tick(&self) -> Duration {
        let limits = [self.gate_timeout, self.hook_timeout].into_iter().flatten();
        let shortest = limits.fold(self.ping_interval, Duration::min);
        (shortest / 10).clamp(Duration::from_millis(1), Duration::from_millis(100))
    }
}

impl ExtensionBuilder {
    pub(super) fn new(command: Command) -> Self {
        let options = Options {
            may_patch: Arc::new(|_| false),
            fail_open: false,
            shape: Shape::Own,
            flags: Object::new(),
            bus: String::new(),
            gate_timeout: Some(Duration::from_secs(60)),
            hook_timeout: Some(Duration::from_secs(5)),
            start_timeout: Duration::from_secs(30),
            shutdown_timeout: Duration::from_secs(5),
            ping_interval: Duration::from_secs(60),
            restart_delays: [1, 5, 25].map(Duration::from_secs).into(),
        };
        Self { command, options }
    }

    /// Lets it patch calls to the tools for whose names `allowed` is true, besides calls to its
    /// own. A patch of any other call ends the run with `hook_failed`.
    pub fn may_patch(mut self, allowed: impl Fn(&str) -> bool + Send + Sync + 'static) -> Self {
        self.options.may_patch = Arc::new(allowed);
        self
    }

    /// Lets the run go on when a hook other than `tool_call` breaks, as the protocol's reference
    /// host does. The failure is a `listener_failed` event. What a broken hook would have redacted
    /// then goes through.
    pub fn fail_open(mut self) -> Self {
        self.options.fail_open = true;
        self
    }

    /// For an extension that was written for the protocol's reference host. Its `context` hook gets
    /// plain `{role, content}` entries with the system prompt first, `before_agent_start` is
    /// asked once a run, and events have that host's fields beside ours.
    pub fn reference_shapes(mut self) -> Self {
        self.options.shape = Shape::Reference;
        self
    }

    /// Gives it the value of a flag, in each handshake. A flag that it does not register logs a
    /// warning.
    pub fn flag(mut self, name: impl Into<String>, value: impl Into<Value>) -> Self {
        self.options.flags.insert(name.into(), value.into());
        self
    }

    /// Puts it on the bus of this name, so that it exchanges `bus/publish` messages only with the
    /// extensions there. By default all of a program's extensions share one bus.
    pub fn bus(mut self, name: impl Into<String>) -> Self {
        self.options.bus = name.into();
        self
    }

    /// Time for its `tool_call` hook, or `None` for no limit. 60 s by default. It starts over
    /// whenever an earlier request is answered, so a queue does not count.
    pub fn gate_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.options.gate_timeout = timeout.into();
        self
    }

    /// Time for each of its other hooks, or `None` for no limit. 5 s by default. It starts over
    /// whenever an earlier request is answered, so a queue does not count.
    pub fn hook_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.options.hook_timeout = timeout.into();
        self
    }

    /// Time for the handshake. 30 s by default.
    pub fn start_timeout(mut self, timeout: Duration) -> Self {
        self.options.start_timeout = timeout;
        self
    }

    /// Time to exit at shutdown before it is killed. 5 s by default.
    pub fn shutdown_timeout(mut self, timeout: Duration) -> Self {
        self.options.shutdown_timeout = timeout;
        self
    }

    /// How often it is pinged while no call waits for it, and how long it has to answer. Two missed
    /// pings in a row count as a crash. 60 s by default.
    pub fn ping_interval(mut self, interval: Duration) -> Self {
        self.options.ping_interval = interval;
        self
    }

    /// The wait before each restart; when they are used up, it stays down. Ten minutes without a
    /// crash starts the list over. 1, 5 and 25 s by default.
    pub fn restart_after(mut self, delays: impl IntoIterator<Item = Duration>) -> Self {
        self.options.restart_delays = delays.into_iter().collect();
        self
    }

    /// Starts it and does the handshake. A failure here is not retried.
    pub async fn spawn(self) -> Result<Extension, ExtensionError> {
        let Self {
            mut command,
            options,
        } = self;
        let program = command.get_program().to_string_lossy().into_owned();
        let secrets = Arc::new(withhold_provider_keys(&mut command));
        let mut command = command.into();
        let services = Arc::new(Services::new(&options.bus, secrets.clone()));
        let started = Process::start(&mut command, &options, &services, 1).await;
        let (process, greeting) = started.map_err(|why| ExtensionError::new(&program, why))?;
        for flag in options.flags.keys() {
            if !greeting.registrations.flags.iter().any(|name| name == flag) {
                tracing::warn!(program, flag, "an extension does not register this flag");
            }
        }
        let (identity, hooks) = (
            greeting.extension,
            Hook::wanted(&greeting.registrations.hooks),
        );
        let tools = tool::register(&identity.name, greeting.registrations.tools);
        let supervisor = Supervisor::start(
            process,
            command,
            identity.name.clone(),
            hooks.clone(),
            options.clone(),
            services,
        );
        Ok(Extension(Arc::new(Loaded {
            identity,
            hooks,
            tools,
            tools_handed_out: false.into(),
            prompts: Prompts::default(),
            options,
            secrets,
            supervisor,
        })))
    }
}

// The command's arguments and environment may hold secrets.
impl fmt::Debug for ExtensionBuilder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ExtensionBuilder")
            .field("program", &self.command.get_program())
            .finish_non_exhaustive()
    }
}
