//! Who a run is, what it is nested in, and so whose slots reach it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};

use super::config::{AgentConfig, AgentKind};
use super::sandbox::Sandbox;
use crate::slots::handler::{Handler, Reach};
use crate::slots::listeners::{Stored, event_bit};
use crate::slots::registry::Slots;
use crate::vocabulary::budget::Budget;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::ids::Id;
use crate::vocabulary::run_info::{Context, ContextValue, RunIds, RunInfo};
use crate::vocabulary::text::Name;

/// The kind of user code that started a run.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The code is a tool, skill, router, prompt, validator, model or recovery handler. The run is
    /// nested.
    Work,
    /// The code is a hook. The run stands alone, because otherwise a gate that asks an agent would
    /// be applied to that agent too.
    Hook,
    /// The code is this listener. The run stands alone, so that it can report on a cancelled run,
    /// and it does not call this listener.
    Listener(Id),
}

type Handlers<S> = Vec<Arc<Handler<S>>>;

pub(crate) struct Lineage {
    agent: Arc<AgentConfig>,
    /// The slots that are attached to this run alone.
    run_slots: Option<Arc<Slots>>,
    started_by: Option<(Arc<Lineage>, Role)>,
    ids: Arc<RunIds>,
    context: Context,
    turn: AtomicU32,
    /// The first real tool whose approval a sandbox took as given.
    unapproved: OnceLock<Name>,
}

/// A run is nested too deeply.
pub(super) struct TooDeep {
    pub(super) limit: u32,
    /// How many levels out the run is that set the limit, counting this run as 0.
    pub(super) levels_out: usize,
}

impl Lineage {
    pub(super) fn new(
        agent: Arc<AgentConfig>,
        run_slots: Option<Arc<Slots>>,
        started_by: Option<(Arc<Self>, Role)>,
        run_id: Name,
        session_id: Option<Name>,
        context: Vec<ContextValue>,
    ) -> Self {
        let (inherited_session, parent_run_id, inherited_context) = match &started_by {
            Some((outer, Role::Work)) => (
                outer.ids.session_id.clone(),
                Some(outer.ids.run_id.clone()),
                outer.context.clone(),
            ),
            _ => (run_id.clone(), None, Context::default()),
        };
        Self {
            ids: Arc::new(RunIds {
                agent: agent.name.clone(),
                session_id: session_id.unwrap_or(inherited_session),
                run_id,
                parent_run_id,
            }),
            context: context.into_iter().fold(inherited_context, Context::with),
            turn: AtomicU32::new(0),
            unapproved: OnceLock::new(),
            agent,
            run_slots,
            started_by,
        }
    }

    /// Copies this lineage without its context. `started_by` takes the place of the run that
    /// started this one.
    #[cfg(any(feature = "durable", feature = "hook-file", feature = "journal"))]
    pub(super) fn without_context(&self, started_by: Option<Arc<Self>>) -> Self {
        Self {
            agent: self.agent.clone(),
            run_slots: self.run_slots.clone(),
            started_by: started_by.zip(self.started_by.as_ref().map(|(_, role)| *role)),
            ids: self.ids.clone(),
            context: Context::default(),
            turn: AtomicU32::new(self.turn()),
            unapproved: self.unapproved.clone(),
        }
    }

    pub(super) fn agent(&self) -> &AgentConfig {
        &self.agent
    }

    pub(super) fn run_slots(&self) -> Option<&Arc<Slots>> {
        self.run_slots.as_ref()
    }

    pub(super) fn ids(&self) -> &RunIds {
        &self.ids
    }

    pub(super) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn info(&self) -> RunInfo {
        RunInfo {
            ids: self.ids.clone(),
            turn: self.turn(),
            context: self.context.clone(),
            tool_aliases: self.agent.tool_aliases.clone(),
        }
    }

    pub(super) fn turn(&self) -> u32 {
        self.turn.load(Ordering::Relaxed)
    }

    pub(crate) fn set_turn(&self, turn: u32) {
        self.turn.store(turn, Ordering::Relaxed);
    }

    /// The run that this one is nested in.
    pub(super) fn outer(&self) -> Option<&Self> {
        match &self.started_by {
            Some((outer, Role::Work)) => Some(outer),
            _ => None,
        }
    }

    /// This run and those that it is nested in, from the inside out.
    fn outward(&self) -> impl Iterator<Item = &Self> + Clone {
        std::iter::successors(Some(self), |run| run.outer())
    }

    /// The names of the agents from the outermost down to this run's.
    #[cfg(feature = "durable")]
    pub(crate) fn path(&self) -> Vec<Name> {
        let mut agents = Vec::from_iter(self.outward().map(Self::agent));
        agents
            .dedup_by(|outer, inner| outer.kind == AgentKind::Wrapper && outer.name == inner.name);
        Vec::from_iter(agents.iter().rev().map(|agent| agent.name.clone()))
    }

    /// The run that started this one, the run that started that, and so on, each with the role of
    /// its code. Unlike `outward`, it goes on past a listener or a hook.
    fn callers(&self) -> impl Iterator<Item = &(Arc<Self>, Role)> {
        std::iter::successors(self.started_by.as_ref(), |(run, _)| run.started_by.as_ref())
    }

    pub(super) fn calling_runs(&self) -> impl Iterator<Item = &Self> {
        self.callers().map(|(run, _)| &**run)
    }

    pub(super) fn note_unapproved(&self, tool: &Name) {
        self.unapproved.get_or_init(|| tool.clone());
    }

    pub(super) fn unapproved(&self) -> Option<&Name> {
        self.unapproved.get()
    }

    pub(super) fn is_sandboxed(&self) -> bool {
        self.sandboxes().next().is_some()
    }

    /// The sandboxes of this run and of its callers, from the inside out. A run that a hook or a
    /// listener starts inherits no context, so each caller's own is read.
    pub(super) fn sandboxes(&self) -> impl Iterator<Item = &Sandbox> {
        let runs = std::iter::once(self).chain(self.calling_runs());
        runs.flat_map(|run| run.context.all::<Sandbox>())
    }

    /// Fails if the run is nested too deeply. The limits that count are the outermost agent's, and
    /// that of any `within` or `Run::budget` between it and this run.
    pub(super) fn check_depth(&self) -> Result<(), TooDeep> {
        if self.started_by.is_none() {
            return Ok(());
        }
        let mut callers: Vec<&AgentConfig> = self.callers().map(|(run, _)| run.agent()).collect();
        callers.reverse();
        let is_wrapper = |agent: &AgentConfig| agent.kind == AgentKind::Wrapper;
        let outermost = callers.iter().take_while(|agent| is_wrapper(agent)).count();

        let mut limits = Vec::new();
        for (place, agent) in callers.iter().enumerate() {
            let budget = if place == outermost {
                Some(agent.budget)
            } else {
                agent.inward
            };
            if let Some(limit) = budget.and_then(|budget| budget.depth) {
                limits.push((place, limit));
            }
        }
        if limits.is_empty() {
            limits.push((0, Budget::DEFAULT_DEPTH));
        }
        for (place, limit) in limits {
            let levels_out = callers.len() - place;
            if levels_out >= limit as usize {
                return Err(TooDeep { limit, levels_out });
            }
        }
        Ok(())
    }

    /// The slots that have a say in this run, in order: the agent's, the run's, and then those of
    /// each outer run likewise.
    pub(super) fn slots(&self, reach: Reach) -> impl Iterator<Item = &Arc<Slots>> + Clone {
        let outer = self.outward().skip(1).take_while(move |outer| match reach {
            Reach::Own => false,
            Reach::Members => outer.agent.kind.is_composed(),
            Reach::Nested => true,
        });
        std::iter::once(self)
            .chain(outer)
            .flat_map(|run| std::iter::once(&run.agent.slots).chain(&run.run_slots))
    }

    fn anyone_wants(&self, bit: u64) -> bool {
        self.outward().any(|run| {
            run.agent.slots.wants(bit) || run.run_slots.as_ref().is_some_and(|own| own.wants(bit))
        })
    }

    pub(super) fn wants_event(&self, kind: EventKind) -> bool {
        self.anyone_wants(event_bit(kind))
    }

    /// False if the slot is empty, here and in every outer run. A step then need not make what
    /// its handlers would be shown.
    pub(super) fn may_have<S: Stored>(&self) -> bool {
        self.anyone_wants(S::BIT)
    }

    /// The handlers that match `key`, as the slots stand now. A handler that an outer agent has too
    /// is listed once, in the outer agent's position.
    pub(super) fn handlers<S: Stored>(&self, key: &str) -> Handlers<S> {
        let mut handlers = Handlers::<S>::new();
        for slots in self.slots(S::REACH).filter(|slots| slots.wants(S::BIT)) {
            let mut outer = Handlers::<S>::new();
            slots.find(key, self.agent.tool_aliases.of(key), &mut outer);
            if !handlers.is_empty() {
                let repeated: HashSet<Id> = outer.iter().map(|handler| handler.id).collect();
                handlers.retain(|inner| !repeated.contains(&inner.id));
            }
            handlers.extend(outer);
        }
        handlers
    }

    /// As `handlers`, but without a listener that started this run.
    pub(super) fn listeners<S: Stored<Output = ()>>(&self, key: &str) -> Handlers<S> {
        let mut listeners = self.handlers::<S>(key);
        for (_, role) in self.callers() {
            listeners.retain(|listener| *role != Role::Listener(listener.id));
        }
        listeners
    }
}
