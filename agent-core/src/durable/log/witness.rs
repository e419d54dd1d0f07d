//! The checkpoint of the plain runs inside a tool or skill that is not repeatable.
//!
//! Such runs cannot be resumed, so their steps are not kept. But their calls are, so that nothing
//! starts the code around them again, and so that an error can name those that were cut off.

use std::sync::Arc;

use super::Log;
use super::branch::Branch;
use super::record::{Record, Scope};
use crate::run::checkpoint::{Checkpoint, Nesting, NewRun, Opened, Saved, Wait, no_wait};
use crate::run::step::Key;

#[derive(Clone)]
pub(super) struct Witness {
    log: Arc<Log>,
    scope: Scope,
    site: Key,
}

impl Witness {
    pub(super) fn at(step: &Branch, site: Key) -> Arc<dyn Checkpoint> {
        Arc::new(Self {
            log: step.log.clone(),
            scope: step.run.scope.clone(),
            site,
        })
    }
}

impl Checkpoint for Witness {
    fn save(&self, key: Key, value: &dyn Fn() -> Saved) {
        if !is_call(key) || self.log.flow().is_closed {
            return;
        }
        let made = match value() {
            Saved::Call(call) => call.made,
            Saved::Skill(skill) => skill.made,
            _ => None,
        };
        if let Some(call) = made {
            let (scope, site) = (self.scope.clone(), self.site);
            let record = Record::Made { scope, site, call };
            self.log.add(&mut self.log.state(), record);
        }
    }

    fn commit(&self, key: Key) -> Wait<'_> {
        match is_call(key) {
            true => Box::pin(self.log.flush()),
            false => no_wait(),
        }
    }

    fn enter(&self, _: Key, _: Nesting) -> Arc<dyn Checkpoint> {
        Arc::new(self.clone())
    }

    fn open(&self, _: &NewRun<'_>) -> (Arc<dyn Checkpoint>, Option<Opened>) {
        (Arc::new(self.clone()), None)
    }
}

fn is_call(key: Key) -> bool {
    matches!(key, Key::Call(..) | Key::Skill)
}
