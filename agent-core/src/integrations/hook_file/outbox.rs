//! A file's `error` actions, each with an outbox of its name.

use std::collections::HashSet;

use super::attach::{listeners, on_error};
use super::trigger::Trigger;
use super::{HookFile, HookFileError};
use crate::{Listeners, Store};

impl HookFile {
    /// **Feature `durable`.** The file's hooks, to attach in its place. Each `error` action sends
    /// from an [outbox](Store::outbox) of its `name`, so its pages outlive the process. No URL or
    /// key is stored.
    ///
    /// This is for plain runs. A durable run keeps the file's pages in its own store without it.
    ///
    /// # Errors
    ///
    /// If an `error` hook has no `name` of its own.
    pub fn outbox(&self, store: &Store) -> Result<Listeners, HookFileError> {
        let (mut all, mut taken) = (Listeners::new(), HashSet::new());
        for hook in &self.hooks {
            let refuse = |why: &str| HookFileError {
                path: self.path.clone(),
                line: Some(hook.rule.line),
                message: why.to_owned(),
            };
            all = match &hook.sender.identity.name {
                _ if hook.rule.trigger != Trigger::Error => all.attach(listeners(hook.clone())),
                Some(name) if taken.insert(name) => {
                    let backlog = store.backlog(name.clone(), hook.sender.clone());
                    all.attach(on_error(hook, Some(backlog)))
                }
                Some(_) => return Err(refuse("an earlier hook has this `name` too")),
                None => {
                    let why = "for an outbox this hook needs a name, such as `name = \"pager\"`";
                    return Err(refuse(why));
                }
            };
        }
        Ok(all)
    }
}
