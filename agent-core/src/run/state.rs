//! What the steps of one run share.

use std::sync::{Arc, OnceLock};

use tokio_util::sync::CancellationToken;

use super::config::AgentConfig;
use super::delivery::{Delivery, StreamHolds};
use super::guard::Caller;
use super::lineage::{Lineage, Role};
use super::meter::Meter;
use super::spans::{MadeIn, Trace};
use crate::slots::registry::Slots;

use crate::vocabulary::run_info::ContextValue;
use crate::vocabulary::text::Name;

/// What the caller sets on a run before it starts.
#[derive(Default)]
pub(crate) struct RunOptions {
    pub(super) caller: Option<Caller>,
    pub(super) made_in: MadeIn,

    pub(super) tokens: Vec<CancellationToken>,
    pub(super) context: Vec<ContextValue>,
    pub(super) session_id: Option<Name>,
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
    /// For the code in which a run that is started is nested in this one.
    pub(super) caller: Caller,
    _streams: StreamHolds,
}

impl RunState {
    pub(crate) fn start(agent: Arc<AgentConfig>, options: RunOptions) -> Self {
        let slots = options.slots.into_inner();
        let (started_by, caller, outer_meter) = match options.caller {
            Some(caller) => (
                Some((caller.delivery.lineage().clone(), caller.role)),
                Some(caller.delivery),
                caller.meter,
            ),
            None => (None, None, None),
        };
        let meter = Arc::new(Meter::start(agent.clone(), options.tokens, outer_meter));
        let lineage = Arc::new(Lineage::new(
            agent,
            slots,
            started_by,
            options.session_id,
            options.context,
        ));
        let trace = Trace::run(lineage.ids(), lineage.context(), options.made_in);
        let (delivery, streams) =
            Delivery::open(lineage.clone(), caller, trace.clone(), lineage.run_slots());
        Self {
            caller: Caller {
                role: Role::Work,
                delivery: delivery.clone(),
                meter: Some(meter.clone()),
            },
            lineage,
            meter,
            delivery,
            trace,
            _streams: streams,
        }
    }
}
