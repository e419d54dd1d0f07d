//! What the steps of one run share.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::config::AgentConfig;
use super::delivery::{Delivery, StreamHolds};
use super::guard::Caller;
use super::lineage::{Lineage, Role};
use super::log::{Scope, Site};
use super::meter::Meter;
use super::spans::{MadeIn, Trace};
use crate::slots::registry::Slots;

use crate::vocabulary::event::Outcome;
use crate::vocabulary::ids::new_id;
use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::text::Name;

/// What the caller sets on a run before it starts.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub(super) caller: Option<Caller>,
    pub(super) made_in: MadeIn,
    /// For the root of a durable run.
    pub(super) site: Option<Arc<Site>>,

    pub(super) tokens: Vec<CancellationToken>,
    pub(super) context: Vec<ContextValue>,
    pub(super) session_id: Option<Name>,
    pub(super) run_id: Option<Name>,
    pub(super) slots: OnceLock<Arc<Slots>>,
}

impl RunOptions {
    pub(crate) fn with_context(context: Vec<ContextValue>) -> Self {
        Self {
            context,
            ..Self::default()
        }
    }
}

/// Each part is linked to the same part of the run that this one is nested in.
pub(crate) struct RunState {
    pub(crate) lineage: Arc<Lineage>,
    pub(crate) meter: Arc<Meter>,
    pub(crate) delivery: Arc<Delivery>,
    pub(super) trace: Trace,
    /// Only in a durable run.
    pub(crate) scope: Option<Arc<Scope>>,
    /// For the code in which a run that is started is nested in this one.
    pub(super) caller: Caller,
    _streams: StreamHolds,
}

impl RunState {
    /// `input` gives a digest of the input, if the run turns out to be durable.
    pub(crate) fn start(
        agent: Arc<AgentConfig>,
        options: RunOptions,
        input: impl FnOnce() -> Option<u128>,
    ) -> Self {
        let slots = options.slots.into_inner();
        let (started_by, caller, outer_meter, site) = match options.caller {
            Some(caller) => (
                Some((caller.delivery.lineage().clone(), caller.role)),
                Some(caller.delivery),
                caller.meter,
                caller.site,
            ),
            None => (None, None, None, options.site),
        };
        let meter = Meter::start(agent.clone(), options.tokens, outer_meter);
        let (meter, run_id, scope) = match site {
            None => (Arc::new(meter), options.run_id.unwrap_or_else(new_id), None),
            Some(site) => {
                let placed = site.place_for(&agent, input());
                let meter = Arc::new(meter.resumed(placed.spent_before()));
                (
                    meter.clone(),
                    placed.run_id(),
                    Some(placed.with_meter(meter)),
                )
            }
        };
        let lineage = Arc::new(Lineage::new(
            agent,
            slots,
            started_by,
            run_id,
            options.session_id,
            options.context,
        ));
        let trace = Trace::run(lineage.ids(), lineage.context(), options.made_in);
        if let Some(scope) = &scope {
            trace.stretch(scope.log.stored.stretch);
        }
        let (delivery, streams) =
            Delivery::open(lineage.clone(), caller, trace.clone(), lineage.run_slots());
        Self {
            caller: Caller {
                role: Role::Work,
                delivery: delivery.clone(),
                meter: Some(meter.clone()),
                site: None,
            },
            scope,
            lineage,
            meter,
            delivery,
            trace,
            _streams: streams,
        }
    }
}

impl RunState {
    /// What is dropped with a durable run that leaves memory is only suspended.
    pub(super) fn outcome_of(&self, outcome: Outcome) -> Outcome {
        match (outcome, &self.scope) {
            (Outcome::Dropped, Some(scope)) if scope.log.state().is_suspended => Outcome::Suspended,
            _ => outcome,
        }
    }
}
