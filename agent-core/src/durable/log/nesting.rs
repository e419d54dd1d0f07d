//! Opening a run that starts inside a step, either on its earlier records or in a new scope.

use std::sync::{Arc, Mutex};

use super::activity::Phase;
use super::branch::{Branch, RunPlace, Visit};
use super::record::{self, Identity, Record, Scope};
use super::site::{Site, Starting, find_by_input, find_by_place, identity_of};
use super::witness::Witness;
use super::{Log, State, reopen};
use crate::durable::digest::id_of;
use crate::run::checkpoint::{Checkpoint, Nesting, NewRun, Opened};
use crate::run::config::{AgentConfig, AgentKind};
use crate::run::step::Key;
use crate::vocabulary::sync::unpoisoned;

impl Log {
    /// The checkpoint at which the root is opened.
    pub(in crate::durable) fn root(self: &Arc<Self>) -> Arc<dyn Checkpoint> {
        Arc::new(Branch {
            log: self.clone(),
            node: self.state().activity.add(None, Phase::Replaying),
            run: RunPlace {
                scope: Scope::default(),
                layer: None,
                is_outermost: true,
                visit: 0,
                can_wait: true,
                holds_replay: true,
                is_user_facing: true,
            },
            site: None,
        })
    }
}

impl Branch {
    pub(super) fn open_nested(&self, new: &NewRun<'_>) -> (Arc<dyn Checkpoint>, Option<Opened>) {
        let mut run = self.run.clone();
        let is_resumed = match (&self.site, run.layer) {
            (Some((key, Nesting::Once, _)), _) => return (Witness::at(self, *key), None),
            (Some(_), Some(_)) => {
                run.is_outermost = false;
                self.log
                    .state()
                    .tree
                    .run(&run.scope)
                    .is_some_and(|it| !it.steps.is_empty())
            }
            (Some((key, nesting, site)), None) => {
                // Reading the input runs the user's code, so no lock may be held.
                let input = (new.input)();
                let identity = identity_of(new, input.as_ref());
                let starting = Starting {
                    new,
                    input,
                    identity,
                };
                self.open_at(&mut run, (*key, *nesting, site), &starting)
            }
            (None, _) => {
                let opened = record::Opened {
                    scope: Scope::default(),
                    run_id: self.log.head.run_id.clone(),
                    site: None,
                    is_pipeline: Some(is_pipeline(new.agent)),
                    identity: Identity::default(),
                };
                self.visit_anew(&mut self.log.state(), &mut run, opened, new.agent)
            }
        };
        let around = self.run.layer.map_or(0, |layer| layer + 1);
        run.layer = (new.agent.kind == AgentKind::Wrapper).then_some(around);

        let mut state = self.log.state();
        let own_id = state
            .tree
            .run(&run.scope)
            .map(|it| it.opened.run_id.clone());
        let run_id = match (run.layer, own_id) {
            (None, Some(run_id)) => run_id,
            _ => {
                let wrapper = format!("{}around:{around}/", run.scope);
                id_of([self.log.head.run_id.as_bytes(), wrapper.as_bytes()])
            }
        };
        state
            .drafting
            .is_user_facing
            .insert(run_id.clone(), run.is_user_facing);
        let opened = Opened {
            run_id,
            stretch: self.log.head.claims,
            is_resumed,
        };
        let branch = Self {
            log: self.log.clone(),
            node: state.activity.add(Some(self.node), run.first_phase()),
            run,
            site: None,
        };
        (Arc::new(branch), Some(opened))
    }

    /// Points `run` at the scope of the run that starts, and gives whether that scope has records.
    fn open_at(
        &self,
        run: &mut RunPlace,
        (key, nesting, site): (Key, Nesting, &Mutex<Site>),
        starting: &Starting<'_>,
    ) -> bool {
        let (state, site) = (&mut *self.log.state(), &mut *unpoisoned(site.lock()));
        let outer = state.tree.run(&run.scope);
        // The replay does not wait for a run that the user's code starts, since that code may wait
        // for anything. The exception is code that is known to return, because its run has
        // succeeded.
        run.holds_replay &=
            nesting == Nesting::ByPlace || outer.is_some_and(|outer| outer.has_succeeded());
        run.is_user_facing &= matches!(key, Key::Member(_));
        run.can_wait &= nesting != Nesting::Callback;
        run.is_outermost = false;
        let found = match nesting {
            Nesting::ByPlace => find_by_place(&state.tree, site, key, starting),
            _ => find_by_input(&state.tree, site, nesting, starting),
        };
        let found = found.map_err(|why| self.log.mismatch(state, why));
        let (Ok(found), Some(_)) = (found, self.visit(state)) else {
            // No visit has this number, so the run is suspended from its start.
            run.visit = 0;
            return false;
        };
        let identity = starting.identity.clone();
        let earlier = found.and_then(|scope| state.tree.run(&scope));
        let (scope, run_id) = match earlier {
            Some(earlier) => (earlier.opened.scope.clone(), earlier.opened.run_id.clone()),
            None => {
                let count = site.count_new(&identity);
                let place = format!("{}{key:?}/{}.{count}", run.scope, identity.label);
                let run_id = id_of([self.log.head.run_id.as_bytes(), place.as_bytes()]);
                (format!("{run_id}/").into(), run_id)
            }
        };
        site.started.insert(identity.label.clone(), scope.clone());
        let opened = record::Opened {
            scope,
            run_id,
            site: Some((run.scope.clone(), key)),
            is_pipeline: Some(is_pipeline(starting.new.agent)),
            identity,
        };
        self.visit_anew(state, run, opened, starting.new.agent)
    }

    /// Makes `run` the only run that may read and write this scope, and gives whether the scope
    /// already has records.
    fn visit_anew(
        &self,
        state: &mut State,
        run: &mut RunPlace,
        opened: record::Opened,
        agent: &AgentConfig,
    ) -> bool {
        let last = state.visits.get(&opened.scope).map_or(0, |it| it.number);
        (run.scope, run.visit) = (opened.scope.clone(), last + 1);
        state
            .visits
            .insert(run.scope.clone(), Visit::numbered(run.visit));
        let Some(earlier) = state.tree.run(&opened.scope) else {
            self.log.add(state, Record::Opened(Box::new(opened)));
            return false;
        };
        let was_pipeline = earlier.opened.is_pipeline;
        if was_pipeline.is_some() && was_pipeline != opened.is_pipeline {
            let why = format!("`{}` is not composed as it was", agent.name);
            self.log.mismatch(state, why);
            return true;
        }
        let mut records = reopen::dropped(&state.tree, earlier);
        if earlier.opened.identity.is_v1 {
            records.push(Record::Opened(Box::new(opened)));
        }
        for record in records {
            self.log.add(state, record);
        }
        true
    }
}

fn is_pipeline(agent: &AgentConfig) -> bool {
    agent.innermost().kind == AgentKind::Pipeline
}
