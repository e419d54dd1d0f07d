//! The future that `agent.run(input)` returns.

use std::any::Any;
use std::fmt;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::{Context, Poll};

use tokio_util::sync::CancellationToken;

use super::AnyWork;
use super::config::AgentConfig;
use super::exit::{Ended, Report};
use super::guard::Caller;
use super::history::{Inbox, InboxOwner, Origin};
use super::sandbox::Sandbox;
use super::spans::{MadeIn, Trace, WithContent};
use super::state::{RunOptions, RunState};
use super::tools::ReplacedTools;
use crate::slots::bus::Events;
use crate::slots::listeners::Listeners;
use crate::slots::table::{shortcuts, with_slots};
use crate::vocabulary::budget::Budget;
use crate::vocabulary::error::AgentError;
use crate::vocabulary::message::Message;
use crate::vocabulary::panics::{Contained, catch};
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;
use crate::vocabulary::tool::Tools;

/// One run of an agent: a future of `Result<Out, AgentError>`. It needs a tokio runtime with
/// timers.
///
/// # Nesting
///
/// A run that is made or awaited inside a tool, skill, router, prompt, validator or recovery
/// handler is nested in that one's run: the outer gates, budgets, cancellation, context and
/// subscribers reach it. To spawn one, make it first, as in `tokio::spawn(inner.run(x))`. A run
/// that is only made on another task stands alone, and passes no outer gate.
///
/// # Dropping
///
/// A dropped run abandons its model call and tools. It has no error, so it fires no `on_error`, and
/// it ends with `agent_end`, outcome `dropped`. If a call or member had already failed, and the run
/// was only waiting for the others, `on_error` does see that failure. Listeners that have begun
/// still finish, and [`Agent::drain`](crate::Agent::drain) waits for them. To stop a run with an
/// observed error, use [`cancel_on`](Self::cancel_on) or [`Budget::time`](crate::Budget::time).
///
/// # Panics
///
/// The methods that set a run up panic if it has already been polled.
#[must_use = "a run does nothing until it is awaited"]
pub struct Run<Out> {
    waiting: Option<Box<dyn Start<Out>>>,
    running: Option<BoxFuture<'static, Ended<Out>>>,
    trace: Trace,
    /// This field stands after `running`, so that the run is dropped before its inbox closes.
    inbox: OnceLock<InboxOwner>,
}

/// A run that has not been polled yet.
struct Waiting<In, Out> {
    setup: Setup,
    work: Arc<dyn AnyWork<In, Out>>,
    input: Contained<In>,
}

struct Setup {
    config: Arc<AgentConfig>,
    options: RunOptions,
    origin: Origin,
}

/// `Waiting`, without the type of its input.
trait Start<Out>: Send {
    fn setup(&self) -> &Setup;
    fn setup_mut(&mut self) -> &mut Setup;
    fn start(self: Box<Self>) -> (Trace, BoxFuture<'static, Ended<Out>>);
}

impl<In: Send, Out> Start<Out> for Waiting<In, Out> {
    fn setup(&self) -> &Setup {
        &self.setup
    }

    fn setup_mut(&mut self) -> &mut Setup {
        &mut self.setup
    }

    fn start(self: Box<Self>) -> (Trace, BoxFuture<'static, Ended<Out>>) {
        let input = || catch(|| self.work.compare(&self.input)).ok()?;
        let run = RunState::start(self.setup.config, self.setup.options, &input);
        (
            run.trace.clone(),
            self.work.start(run, self.setup.origin, self.input),
        )
    }
}

const ALREADY_POLLED: &str = "a run must be set up before it is first polled";

impl<Out: Send + 'static> Run<Out> {
    pub(crate) fn new<In: Send + 'static>(
        config: Arc<AgentConfig>,
        work: Arc<dyn AnyWork<In, Out>>,
        origin: Origin,
        input: In,
    ) -> Self {
        let options = RunOptions {
            caller: Caller::current(),
            made_in: MadeIn::here(),
            ..RunOptions::default()
        };
        Self {
            waiting: Some(Box::new(Waiting {
                setup: Setup {
                    config,
                    options,
                    origin,
                },
                work,
                input: Contained::new(input),
            })),
            running: None,
            trace: Trace::default(),
            inbox: OnceLock::new(),
        }
    }
}

impl<Out> Run<Out> {
    #[track_caller]
    fn setup(&self) -> &Setup {
        self.waiting.as_ref().expect(ALREADY_POLLED).setup()
    }

    #[track_caller]
    fn setup_mut(&mut self) -> &mut Setup {
        self.waiting.as_mut().expect(ALREADY_POLLED).setup_mut()
    }

    #[track_caller]
    fn with(mut self, change: impl FnOnce(&mut RunOptions)) -> Self {
        change(&mut self.setup_mut().options);
        self
    }

    /// Starts from these messages, such as the [`Report::new_messages`] of earlier runs from your
    /// own database. In a session they take the place of its history.
    ///
    /// The run fails before any request if they part a tool call from its result, or if the agent
    /// is made of several. [`within`](crate::Agent::within) and [`named`](crate::Agent::named) pass
    /// them on.
    #[track_caller]
    pub fn history(mut self, messages: impl Into<Vec<Message>>) -> Self {
        self.setup_mut().origin.given = Some(Arc::new(messages.into()));
        self
    }

    /// A handle that adds the user's messages to this run while it works. An agent that is made of
    /// several refuses it, as it does a [`history`](Self::history).
    #[track_caller]
    pub fn inbox(&self) -> Inbox {
        let history_outlives_run = self.setup().origin.session.is_some();
        let owner = self.inbox.get_or_init(|| InboxOwner {
            mailbox: Arc::default(),
            history_outlives_run,
        });
        owner.inbox()
    }

    /// Ends the run with `cancelled` as soon as `token` fires, even in the middle of a call.
    #[track_caller]
    pub fn cancel_on(self, token: CancellationToken) -> Self {
        self.with(|options| options.tokens.push(token))
    }

    /// Tightens the limits for this run, as [`Agent::within`](crate::Agent::within) does. Each
    /// limit that is set reaches the agents inside too. It replaces a default, and of two that were
    /// set the tighter holds.
    #[track_caller]
    pub fn budget(mut self, budget: Budget) -> Self {
        let config = &mut self.setup_mut().config;
        *config = Arc::new(config.within(budget));
        self
    }

    /// Adds a value that tools, hooks and listeners can read by its type, in nested agents too.
    #[track_caller]
    pub fn context<T: Any + Send + Sync>(self, value: T) -> Self {
        self.with(|options| options.context.push(Arc::new(value)))
    }

    /// Sets the session id in errors and events. By default it is random.
    #[track_caller]
    pub fn session_id(self, id: impl Into<Name>) -> Self {
        self.with(|options| options.session_id = Some(id.into()))
    }

    /// Gives this run a key, such as an invoice's number, that tells it apart from other runs of
    /// its agent that the same tool or skill starts. A durable run then finds it again by this key,
    /// and not by its input.
    ///
    /// A key is needed for runs that differ only by their [`context`](Self::context). It is also
    /// needed where the library cannot read the input. That is so for an agent with no model whose
    /// input is not text or a number, unless `agent!` names the input's type and that type is
    /// `Serialize`.
    #[track_caller]
    pub fn key(self, key: impl fmt::Display) -> Self {
        self.with(|options| options.key = Some(key.to_string().into()))
    }

    /// Puts messages, arguments, results and the error's text into the `tracing` spans of this run
    /// and of those nested in it, as the hooks left them. By default spans hold none of these.
    #[track_caller]
    pub fn trace_content(self) -> Self {
        self.context(WithContent)
    }

    /// Adds listeners, handlers and hooks for this run alone. They count as attached after the
    /// agent's.
    #[track_caller]
    pub fn attach(self, listeners: impl Into<Listeners>) -> Self {
        let Setup {
            config, options, ..
        } = self.setup();
        options
            .slots
            .get_or_init(Arc::default)
            .attach(listeners.into(), config.known_tools.clone());
        self
    }

    /// Runs these tools in place of the tools of the same names, in nested agents too, so that a
    /// test has no side effects. The model sees the real tools' descriptions, and the real tools'
    /// hooks and time-outs apply.
    #[track_caller]
    pub fn replace_tools(self, tools: impl Into<Tools>) -> Self {
        self.context(ReplacedTools(tools.into()))
    }

    /// Refuses each tool and `#[recorded]` skill that is not `#[repeatable]`, unless it is replaced
    /// or `sandbox` allows it. That holds for every agent that this run starts.
    #[track_caller]
    pub fn sandbox(self, sandbox: Sandbox) -> Self {
        self.context(sandbox)
    }

    /// Subscribes to this run's events and those of agents nested in it. The stream ends once the
    /// run and its listeners have finished.
    #[track_caller]
    pub fn events(&self) -> Events {
        Events::subscribe(self.setup().options.slots.get_or_init(Arc::default))
    }

    /// Runs to the end, and gives the result together with the usage and the messages.
    pub async fn report(mut self) -> Report<Out> {
        if let Some(waiting) = &mut self.waiting {
            waiting.setup_mut().origin.keeps_compacted = true;
        }
        self.ended().await.into_report()
    }

    /// Nests this run in nothing, and gives it an id and the checkpoint at which it is opened.
    #[cfg(feature = "durable")]
    pub(crate) fn rooted(
        self,
        run_id: Name,
        checkpoint: Arc<dyn super::checkpoint::Checkpoint>,
    ) -> Self {
        self.with(|options| {
            options.caller = None;
            options.run_id = Some(run_id);
            options.checkpoint = Some(checkpoint);
        })
    }

    #[cfg(feature = "durable")]
    pub(crate) fn with_context(self, values: &[crate::vocabulary::run_info::ContextValue]) -> Self {
        self.with(|options| options.context.extend_from_slice(values))
    }

    pub(crate) async fn ended(mut self) -> Ended<Out> {
        poll_fn(|cx| self.poll_ended(cx)).await
    }

    with_slots!(shortcuts, [] => Self);

    fn poll_ended(&mut self, cx: &mut Context<'_>) -> Poll<Ended<Out>> {
        if let Some(mut waiting) = self.waiting.take() {
            // The code that awaits the run takes precedence over the code that made it, so that
            // making a run elsewhere is no way round a gate.
            if let Some(caller) = Caller::current() {
                waiting.setup_mut().options.caller = Some(caller);
            }
            if let Some(owner) = self.inbox.get() {
                waiting.setup_mut().origin.mailbox = Some(owner.mailbox.clone());
            }
            let (trace, running) = waiting.start();
            self.trace = trace;
            self.running = Some(running);
        }
        let entered = self.trace.enter();
        let poll = self
            .running
            .as_mut()
            .map_or(Poll::Pending, |running| running.as_mut().poll(cx));
        drop(entered);
        if poll.is_ready() {
            // The caller may keep the finished future, which must not keep the span open.
            self.trace = Trace::default();
            if let Some(owner) = self.inbox.get_mut() {
                owner.history_outlives_run = true;
            }
        }
        poll
    }
}

impl<Out> Future for Run<Out> {
    type Output = Result<Out, AgentError>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        self.poll_ended(cx).map(Ended::into_result)
    }
}

impl<Out> fmt::Debug for Run<Out> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Run")
            .field("started", &self.waiting.is_none())
            .finish_non_exhaustive()
    }
}
