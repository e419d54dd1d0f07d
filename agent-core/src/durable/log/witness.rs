//! The checkpoint of the plain runs inside a tool or skill that is not repeatable.
//!
//! Such runs cannot be resumed, so their steps are not stored. Their calls are stored, so that the
//! tool or skill is not started again after them, and so that an error can name those that were cut
//! off.

use std::sync::{Arc, Mutex};

use super::Log;
use super::branch::Branch;
use super::record::{Record, Scope};
use super::unsettled::arguments_of;
use crate::run::checkpoint::{Checkpoint, Nesting, NewRun, Opened, Saved, Wait, no_wait};
use crate::run::step::Key;
use crate::run::tools::CallState;
use crate::vocabulary::message::ToolCall;
use crate::vocabulary::sync::unpoisoned;
use crate::vocabulary::tool::CallKey;

#[derive(Clone)]
pub(super) struct Witness {
    log: Arc<Log>,
    scope: Scope,
    site: Key,
    /// The calls of the run's latest reply.
    asked: Arc<Mutex<Vec<ToolCall>>>,
}

impl Witness {
    pub(super) fn at(step: &Branch, site: Key) -> Arc<dyn Checkpoint> {
        Arc::new(Self {
            log: step.log.clone(),
            scope: step.run.scope.clone(),
            site,
            asked: Arc::default(),
        })
    }
}

impl Checkpoint for Witness {
    fn save(&self, key: Key, value: &dyn Fn() -> Saved) {
        if !(is_call(key) || matches!(key, Key::Turn(_))) || self.log.flow().is_closed {
            return;
        }
        let (made, arguments) = match (value(), key) {
            (Saved::Reply(replied), _) => {
                return *unpoisoned(self.asked.lock()) = replied.message.calls.to_vec();
            }
            (Saved::Call(call), Key::Call(_, place)) => {
                let starts = matches!(call.state, CallState::Started | CallState::Restarted);
                let arguments = || arguments_of(&call, unpoisoned(self.asked.lock()).get(place));
                (call.made.clone(), starts.then(arguments))
            }
            (Saved::Skill(skill), _) => (skill.made, None),
            _ => (None, None),
        };
        if let Some(call) = made {
            let record = Record::Made {
                scope: self.scope.clone(),
                site: self.site,
                call,
                arguments,
            };
            self.log.add(&mut self.log.state(), record);
        }
    }

    fn take_back_start(&self, call: &CallKey) {
        self.log.take_back_start(call);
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
        let nested = Self {
            asked: Arc::default(),
            ..self.clone()
        };
        (Arc::new(nested), None)
    }

    fn doubts_about(&self, tool: &str) -> Vec<String> {
        // The tool around this run gets the time to finish, but nothing new begins inside it.
        if self.log.flow().is_cancelling {
            return vec!["the run is being cancelled".to_owned()];
        }
        self.log.state().doubts_about(tool)
    }
}

fn is_call(key: Key) -> bool {
    matches!(key, Key::Call(..) | Key::Skill)
}
