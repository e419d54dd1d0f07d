//! Hooks, listeners and tools outside any agent's loop, called with the run's own code.

use std::sync::Arc;

use super::config::{AgentConfig, AgentKind};
use super::state::{RunOptions, RunState};
use super::step::{Path, Refusal, run_hooks};
use crate::slots::hook_inputs::Pending;
use crate::slots::listeners::{Listeners, Stored};
use crate::vocabulary::budget::Budget;
use crate::vocabulary::error::{Fault, Suppressed};
use crate::vocabulary::run_info::{ContextValue, RunInfo};
use crate::vocabulary::text::Name;

/// Hooks and listeners that can be called without an agent. Each call is a run of one step, and
/// also gives the failures that it suppressed.
pub(crate) struct Standalone {
    config: Arc<AgentConfig>,
    pub(crate) context: Vec<ContextValue>,
}

/// Why a chain of hooks let nothing through.
pub(crate) enum Refused {
    Blocked { hook: Name, reason: String },
    Broken { hook: Name, fault: Fault },
}

impl Standalone {
    pub(crate) fn new(name: impl Into<Name>, listeners: Listeners) -> Self {
        let config = AgentConfig::new(name.into(), AgentKind::Single, Budget::new());
        config.slots.attach(listeners, None);
        Self {
            config: Arc::new(config),
            context: Vec::new(),
        }
    }

    /// Passes what `make` gives through its hooks.
    pub(crate) async fn fold<S: Pending + Stored>(
        &self,
        make: impl FnOnce(RunInfo) -> S,
    ) -> (Result<S, Refused>, Vec<Suppressed>) {
        let run = self.start();
        let mut pending = make(run.lineage.info());
        let judged = match run_hooks(&run, Path::current_turn(&run), &mut pending).await {
            Ok(()) => Ok(pending),
            Err(Refusal::Blocked { hook, reason, .. }) => Err(Refused::Blocked { hook, reason }),
            Err(Refusal::Broken { hook, how, .. }) => Err(Refused::Broken {
                hook,
                fault: how.fault,
            }),
            Err(Refusal::Stopped(_)) => unreachable!("this run has no budget, token or outer run"),
        };
        (judged, finish(run).await)
    }

    pub(super) fn start(&self) -> RunState {
        let options = RunOptions::with_context(self.context.clone());
        RunState::start(self.config.clone(), options, &|| None)
    }
}

async fn finish(run: RunState) -> Vec<Suppressed> {
    run.delivery.deliver_events(None).await;
    run.delivery.close_suppressed()
}

#[cfg(feature = "extensions")]
mod served {
    use serde_json::Value;

    use super::{AgentConfig, Name, Path, Standalone, Suppressed, finish};
    use crate::run::step::{Step, StepKind};
    use crate::vocabulary::content::Content;
    use crate::vocabulary::event::Event;
    use crate::vocabulary::tool::{
        CallKey, DynTool, ToolAliases, ToolContext, ToolError, ToolSpec,
    };

    impl Standalone {
        /// The same handlers, whose filters match these names too.
        pub(crate) fn with_tool_aliases(&self, tool_aliases: ToolAliases) -> Self {
            let config = AgentConfig {
                tool_aliases,
                ..AgentConfig::clone(&self.config)
            };
            Self {
                config: config.into(),
                context: self.context.clone(),
            }
        }

        /// Calls the `on_event` listeners that want this event.
        pub(crate) async fn tell(&self, event: Event) -> Vec<Suppressed> {
            let run = self.start();
            run.delivery
                .notify(event.kind().as_str(), || event, || ())
                .await;
            finish(run).await
        }

        /// Runs a tool for a host, which has its own hooks for the call and the result.
        pub(crate) async fn execute(
            &self,
            (spec, tool): (&ToolSpec, &dyn DynTool),
            call_id: Name,
            arguments: &Value,
        ) -> (Result<Content, ToolError>, Vec<Suppressed>) {
            let run = self.start();
            let cx = ToolContext {
                run: run.lineage.info(),
                key: CallKey {
                    run_id: run.lineage.ids().run_id.clone(),
                    call_id: call_id.clone(),
                },
                call_id,
                attempt: 1,
                progress: None,
                structured: Default::default(),
                unsent: Default::default(),
                earlier: None,
            };
            let path = Path::current_turn(&run);
            let Ok(step) = Step::begin(&run, path, StepKind::ToolExecution).await else {
                unreachable!("this run has no budget, token or outer run")
            };
            let returned = step
                .call(spec.timeout, || tool.call_boxed(arguments, &cx))
                .await;
            drop(step);
            let result = returned.unwrap_or_else(|fault| Err(ToolError::from_fault(fault)));
            (result, finish(run).await)
        }
    }
}
