//! What the steps of one run share.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::abort::{Abort, Level};
use super::checkpoint::{Checkpoint, Entered, NewRun, plain};
use super::config::AgentConfig;
use super::delivery::{Delivery, StreamHolds};
use super::guard::{Caller, Nest};
use super::ledger::Ledger;
use super::lineage::{Lineage, Role};
use super::meter::Meter;
use super::sandbox::Sandbox;
use super::spans::{MadeIn, Trace, WithContent};
use super::tools::ReplacedTools;
use crate::slots::registry::Slots;
use crate::vocabulary::comparable::Comparable;
use crate::vocabulary::event::Outcome;
use crate::vocabulary::ids::new_id;
use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::sync::BoxFuture;
use crate::vocabulary::text::Name;

/// What the caller sets on a run before it starts.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub(super) caller: Option<Caller>,
    pub(super) made_in: MadeIn,
    /// The checkpoint at which the run is opened, if it is not nested in another run.
    pub(super) checkpoint: Option<Arc<dyn Checkpoint>>,
    pub(super) key: Option<Name>,
    pub(super) tokens: Vec<CancellationToken>,
    pub(super) context: Vec<ContextValue>,
    pub(super) session_id: Option<Name>,
    pub(super) run_id: Option<Name>,
    pub(super) slots: OnceLock<Arc<Slots>>,
}

fn is_users(value: &ContextValue) -> bool {
    !value.is::<WithContent>() && !value.is::<ReplacedTools>() && !value.is::<Sandbox>()
}

impl RunOptions {
    pub(crate) fn with_context(context: Vec<ContextValue>) -> Self {
        Self {
            context,
            ..Self::default()
        }
    }
}

/// The parts of one run. Most are linked to the same part of the run that this one is nested in.
pub(crate) struct RunState {
    pub(crate) lineage: Arc<Lineage>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) abort: Arc<Abort>,
    pub(super) ledger: Arc<Ledger>,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) checkpoint: Entered,
    pub(super) trace: Trace,
    pub(super) is_resumed: bool,
    /// The caller under which steps run the user's code, so that a run which that code starts is
    /// nested in this one.
    pub(super) caller: Caller,
    _streams: StreamHolds,
}

impl RunState {
    pub(crate) fn start(
        agent: Arc<AgentConfig>,
        options: RunOptions,
        input: &dyn Fn() -> Option<Comparable>,
    ) -> Self {
        let (started_by, outer_delivery, outer) = match options.caller {
            Some(caller) => (
                Some((caller.delivery.lineage().clone(), caller.role)),
                Some(caller.delivery),
                caller.nest,
            ),
            None => (None, None, None),
        };
        let outer = outer.as_ref();
        let opened_at = outer.map(|outer| outer.checkpoint.clone());
        let opened_at = opened_at.or(options.checkpoint).unwrap_or_else(plain);
        let (checkpoint, opened) = opened_at.open(&NewRun {
            agent: &agent,
            key: options.key.as_ref(),
            has_own_context: options.context.iter().any(is_users),
            input,
        });
        let abort = Abort::under(outer.map(|outer| &outer.abort));
        let ledger = Ledger::under(outer.map(|outer| &outer.ledger), checkpoint.calls_made());
        let meter = Arc::new(Meter::start(
            agent.clone(),
            options.tokens,
            outer.map(|outer| outer.meter.clone()),
            abort.clone(),
            checkpoint.clone(),
        ));
        let run_id = opened.as_ref().map(|opened| opened.run_id.clone());
        let lineage = Arc::new(Lineage::new(
            agent,
            options.slots.into_inner(),
            started_by,
            run_id.or(options.run_id).unwrap_or_else(new_id),
            options.session_id,
            options.context,
        ));
        let trace = Trace::run(lineage.ids(), lineage.context(), options.made_in);
        if let Some(opened) = &opened {
            trace.stretch(opened.stretch);
        }
        let (delivery, streams) = Delivery::open(
            lineage.clone(),
            outer_delivery,
            trace.clone(),
            lineage.run_slots(),
        );
        Self {
            caller: Caller {
                role: Role::Work,
                delivery: delivery.clone(),
                nest: Some(Nest {
                    meter: meter.clone(),
                    abort: abort.clone(),
                    ledger: ledger.clone(),
                    checkpoint: plain(),
                }),
            },
            checkpoint: Entered(checkpoint),
            is_resumed: opened.is_some_and(|opened| opened.is_resumed),
            lineage,
            meter,
            abort,
            ledger,
            delivery,
            trace,
            _streams: streams,
        }
    }

    /// Gives the `Nest` for the runs that a step's code starts, where `checkpoint` is that step's
    /// own.
    pub(super) fn nest_at(&self, checkpoint: &Entered) -> Nest {
        Nest {
            meter: self.meter.clone(),
            abort: self.abort.clone(),
            ledger: self.ledger.clone(),
            checkpoint: checkpoint.0.clone(),
        }
    }

    /// Gives a wait for the async `on_event` listeners, if any has not had all of this run's
    /// events. The wait ends early once this run or an outer one is failing, so that it does not
    /// hold up the `on_error` listeners.
    pub(super) fn catch_up(&self) -> Option<BoxFuture<'_, ()>> {
        let delivered = self.delivery.undelivered_events()?;
        Some(Box::pin(async {
            self.abort.unless(Level::Failing, delivered).await;
        }))
    }

    /// Gives the outcome to report for a step. A step that is dropped because its run is suspended
    /// counts as suspended too.
    pub(super) fn outcome_of(&self, outcome: Outcome) -> Outcome {
        match outcome {
            Outcome::Dropped if self.checkpoint.is_suspended() => Outcome::Suspended,
            _ => outcome,
        }
    }
}
