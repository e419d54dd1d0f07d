//! A check of a tool's arguments that can be made without running the tool.

use std::fmt;
use std::panic::{AssertUnwindSafe, RefUnwindSafe};
use std::sync::Arc;

use serde_json::Value;

type Check = dyn Fn(&Value) -> Result<(), String> + Send + Sync + RefUnwindSafe;

#[derive(Clone)]
pub(crate) struct ArgumentCheck(Arc<Check>);

impl ArgumentCheck {
    pub(crate) fn new(
        check: impl Fn(&Value) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        // A check changes nothing, so a panic in it cannot leave it half changed.
        let check = AssertUnwindSafe(check);
        Self(Arc::new(move |arguments| (*check)(arguments)))
    }

    /// The error is what the model is told.
    pub(crate) fn run(&self, arguments: &Value) -> Result<(), String> {
        (self.0)(arguments)
    }
}

/// Specs are compared by what a model sees of them.
impl PartialEq for ArgumentCheck {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl fmt::Debug for ArgumentCheck {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("ArgumentCheck")
    }
}
