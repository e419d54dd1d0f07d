//! A file's `error` actions behind a store's outbox.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;

use super::attach::listeners;
use super::trigger::Trigger;
use super::{Hook, HookFile, HookFileError};
use crate::{Listeners, Name, Store};

impl HookFile {
    /// **Feature `durable`.** The file's hooks, to attach in its place. Each `error` action sends
    /// from an [outbox](Store::outbox) of its `name`, so its pages outlive the process. No URL or
    /// key is stored.
    ///
    /// # Errors
    ///
    /// If an `error` hook has no `name` of its own, or has `group_ms`.
    pub fn outbox(&self, store: &Store) -> Result<Listeners, HookFileError> {
        let (errors, others): (Vec<_>, Vec<_>) = self
            .hooks
            .iter()
            .cloned()
            .partition(|hook| hook.trigger == Trigger::Error);
        let mut taken = HashSet::new();
        let names = errors.iter().map(|hook| {
            let why = match &hook.outbox {
                _ if hook.groups.is_some() => {
                    "a group is kept in memory, so `group_ms` does not go with an outbox"
                }
                None => "for an outbox this hook needs a name, such as `name = \"pager\"`",
                Some(name) if taken.insert(name.clone()) => return Ok(name.clone()),
                Some(_) => "an earlier hook has this `name` too",
            };
            Err(HookFileError {
                path: self.path.clone(),
                line: Some(hook.line),
                message: why.to_owned(),
            })
        });
        let names: Vec<Name> = names.collect::<Result<_, _>>()?;
        let stored = errors
            .into_iter()
            .zip(names)
            .map(|(hook, name)| stored(hook, name, store));
        Ok(stored
            .chain(others.into_iter().map(listeners))
            .fold(Listeners::new(), Listeners::attach))
    }
}

fn stored(hook: Arc<Hook>, name: Name, store: &Store) -> Listeners {
    let stages = hook.stages.clone();
    let handler = store.outbox_handler(name, move |page| {
        let tried = hook.clone().first_tries(json!(page));
        async { Ok(tried.await.map_err(|unsent| unsent.why)?.into_result()?) }
    });
    match stages {
        Some(stages) => handler.only(stages).into(),
        None => handler.into(),
    }
}
