//! The outboxes of a durable agent: one for its errors, and one for its requests for approval.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::runtime::Handle;

use super::actions::Actions;
use super::{Outbox, Owner};
use crate::durable::setup::Setup;
use crate::durable::store::Store;
use crate::paging::{Backlog, Held, Page, RunBacklog, Sender};
use crate::run::config::AgentConfig;
use crate::run::delivery::Drain;
use crate::run::future::Run;
use crate::slots::registry::Observer;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::text::Name;

pub(in crate::durable) struct Outboxes {
    store: Store,
    /// The name of the durable agent.
    agent: Name,
    drain: Arc<Drain>,
    actions: Arc<Actions>,
    /// The outboxes by name. Each is opened only when it has an action, so an agent with no actions
    /// never asks the store for pages.
    open: Mutex<HashMap<Name, Arc<Outbox>>>,
    /// The runtime on which the outboxes send. It is kept because a hook file may be attached from
    /// a thread outside the runtime.
    runtime: Mutex<Option<Handle>>,
}

impl Outboxes {
    pub(in crate::durable) fn new(store: &Store, agent: Name, config: &AgentConfig) -> Arc<Self> {
        Arc::new(Self {
            store: store.clone(),
            agent,
            drain: config.drain.clone(),
            actions: Arc::new(Actions::of(config)),
            open: Mutex::default(),
            runtime: Mutex::default(),
        })
    }

    /// From now on, sends the pages that come due, with the actions that are or will be attached.
    pub(in crate::durable) fn watch(self: &Arc<Self>) {
        let earlier = unpoisoned(self.runtime.lock()).replace(Handle::current());
        if earlier.is_none() {
            for (_, slots) in &self.actions.agents {
                slots.observe(Arc::<Self>::downgrade(self));
            }
        }
        self.senders_changed();
    }

    /// Has the run, and those nested in it, store their pages here.
    pub(in crate::durable) fn equip<Out>(
        self: &Arc<Self>,
        run: Run<Out>,
        setup: Option<&Setup>,
    ) -> Run<Out> {
        let senders = setup.iter().flat_map(|setup| setup.listeners.senders());
        for sender in senders.filter_map(|sender| sender.downcast().ok()) {
            self.actions.meet(&sender);
            self.senders_changed();
        }
        run.context(RunBacklog(self.clone()))
    }

    fn of_event(&self, event: EventKind) -> Arc<Outbox> {
        let name = format!("{}/{}", self.agent, event.as_str());
        self.open(name.into(), event, None)
    }

    /// Gives the outbox of this name, and opens it if need be. It serves the actions of `event`, or
    /// just the one whose address is `only`.
    fn open(&self, name: Name, event: EventKind, only: Option<Name>) -> Arc<Outbox> {
        let actions = self.actions.clone();
        let present = move || {
            let mut present = actions.present(event);
            present.retain(|action| only.as_ref().is_none_or(|only| action.address == *only));
            present
        };
        let owner = Owner::Agent(self.drain.clone());
        unpoisoned(self.open.lock())
            .entry(name.clone())
            .or_insert_with(|| Outbox::new(&self.store, name, owner, present))
            .clone()
    }
}

impl Observer for Outboxes {
    fn senders_changed(&self) {
        let Some(runtime) = unpoisoned(self.runtime.lock()).clone() else {
            return;
        };
        for event in [EventKind::Error, EventKind::ApprovalRequested] {
            for action in self.actions.present(event) {
                self.of_event(event).watch(&runtime);
                // `HookFile::outbox` stores an action's pages in an outbox of its name.
                let name = action.sender.identity.name.as_ref();
                if event == EventKind::Error && name == Some(&action.address) {
                    let name = action.address;
                    self.open(name.clone(), event, Some(name)).watch(&runtime);
                }
            }
        }
    }
}

impl Backlog for Outboxes {
    fn add<'a>(
        self: Arc<Self>,
        sender: &'a Arc<Sender>,
        page: &'a Page,
        wait: Duration,
    ) -> BoxFuture<'a, Result<Option<Box<dyn Held>>, String>> {
        self.actions.meet(sender);
        let outbox = self.of_event(sender.event.unwrap_or(EventKind::Error));
        outbox.add(sender, page, wait)
    }
}
