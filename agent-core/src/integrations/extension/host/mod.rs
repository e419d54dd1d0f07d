//! The host's side: an extension as hooks, an event listener and tools.

mod builder;
mod bus;
mod calls;
mod connection;
mod hooks;
mod incoming;
mod process;
mod prompts;
mod services;
mod store;
mod supervisor;
mod tool;

use std::fmt;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use builder::ExtensionBuilder;
use builder::Options;
use connection::Connection;
use prompts::Prompts;
use supervisor::Supervisor;
use tool::{ExtensionTool, Registered};

use super::wire::events::reference_fields;
use super::wire::excerpt;
use super::wire::hook::Hook;
use super::wire::messages::Shape;
use super::wire::methods::Identity;
use crate::integrations::secrets::Secrets;
use crate::{Event, EventKind, Handler, Listeners, Tools};

/// An extension could not be started, is down, or failed a call.
#[derive(Clone, Debug, thiserror::Error)]
#[error("extension `{extension}`: {message}")]
pub struct ExtensionError {
    extension: String,
    message: String,
}

impl ExtensionError {
    fn new(extension: &str, message: impl fmt::Display) -> Self {
        Self {
            extension: excerpt(extension),
            message: message.to_string(),
        }
    }
}

/// A child process that speaks the Smooth Extension Protocol, and is restarted if it crashes.
///
/// Attaching it adds its hooks and its event subscriptions. While it is down, a run that reaches
/// one of its hooks fails. It is shut down when the last clone of this, and the last agent that
/// uses it, are dropped.
///
/// ```no_run
/// # use agent_core::prelude::*;
/// # async fn example() -> Result<(), BoxError> {
/// let gate = Extension::spawn(std::process::Command::new("./gate")).await?;
/// let operator = agent! {
///     "operator": String -> String;
///     model ScriptedModel::new().say("Done.");
///     tools gate.tools();
/// };
/// operator.attach(&gate);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Extension(Arc<Loaded>);

/// What the first handshake settled.
struct Loaded {
    identity: Identity,
    hooks: Vec<Hook>,
    tools: Vec<Registered>,
    /// Until they are, a tool that has the name of one of them is somebody else's.
    tools_handed_out: AtomicBool,
    prompts: Prompts,
    options: Options,
    secrets: Arc<Secrets>,
    supervisor: Supervisor,
}

impl Extension {
    /// Starts an extension with the default options, and does the handshake. Its standard error
    /// goes to `tracing`. It gets a model provider's key only if the command sets the variable.
    pub async fn spawn(command: Command) -> Result<Self, ExtensionError> {
        Self::builder(command).spawn().await
    }

    /// Starts an extension with other time-outs, restarts or rights.
    pub fn builder(command: Command) -> ExtensionBuilder {
        ExtensionBuilder::new(command)
    }

    /// The name that it gave in the handshake.
    pub fn name(&self) -> &str {
        &self.0.identity.name
    }

    /// The tools that it registered in the handshake. Providers refuse dots, so
    /// `<extension>.<tool>` becomes `<extension>_<tool>`, and filters take either name.
    pub fn tools(&self) -> Tools {
        self.0.tools_handed_out.store(true, Ordering::Relaxed);
        (0..self.0.tools.len())
            .map(|place| ExtensionTool {
                extension: self.clone(),
                place,
            })
            .collect()
    }

    /// Sends the events that still wait, asks it to stop, and kills it and all that it started if
    /// it does not. Afterwards it is down for good, so detach it from agents that go on running.
    pub async fn shutdown(&self) {
        self.0.supervisor.stop().await;
    }

    fn connection(&self) -> Arc<Connection> {
        self.0.supervisor.connection()
    }

    fn hear(&self, event: &Event) {
        let payload = || {
            let mut payload = serde_json::to_value(event).unwrap_or_default()["payload"].take();
            if self.0.options.shape == Shape::Reference {
                for (field, value) in reference_fields(event) {
                    payload[field] = value;
                }
            }
            payload
        };
        self.connection().publish(event.kind().as_str(), payload);
        // Nothing may come before a run's first event or after its last.
        if !matches!(event.kind(), EventKind::AgentStart | EventKind::AgentEnd) {
            self.0.supervisor.announce_if_down();
        }
    }

    fn own_tool(&self, name: &str) -> Option<&Registered> {
        self.0.tools.iter().find(|tool| {
            tool.spec.name() == name && self.0.tools_handed_out.load(Ordering::Relaxed)
        })
    }

    fn error(&self, message: impl fmt::Display) -> ExtensionError {
        ExtensionError::new(self.name(), self.scrub(&message.to_string()))
    }

    fn scrub(&self, words: &str) -> String {
        self.0.secrets.scrub(words)
    }
}

impl From<&Extension> for Listeners {
    fn from(extension: &Extension) -> Self {
        let hooks = extension
            .0
            .hooks
            .iter()
            .map(|hook| hooks::handler(extension, *hook));
        // Unfiltered, since `registry/update` and a restart can change the subscriptions.
        let subscriber = extension.clone();
        let events = Handler::on_event(move |event| subscriber.hear(event));
        hooks.fold(
            events
                .named(format!("extension `{}`", extension.name()))
                .into(),
            Self::attach,
        )
    }
}

impl From<Extension> for Listeners {
    fn from(extension: Extension) -> Self {
        Self::from(&extension)
    }
}

impl fmt::Debug for Extension {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Identity { name, version } = &self.0.identity;
        f.debug_struct("Extension")
            .field("name", name)
            .field("version", version)
            .finish_non_exhaustive()
    }
}
