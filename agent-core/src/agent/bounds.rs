//! Checking tool arguments and answers against all that their schemas state.

use serde_json::Value;

use crate::vocabulary::format::{CheckValue, OutputFormat};
use crate::vocabulary::json::ArgumentCheck;
use crate::vocabulary::tool::Tools;

/// Turns a schema into its check, or logs why it cannot. It is told whose schema that is.
type Compile = fn(&str, &Value) -> Option<CheckValue>;

/// `None` if the agent does not check bounds.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds(Option<Compile>);

impl Bounds {
    pub(super) fn on_tools(self, tools: Tools) -> Tools {
        let Some(compile) = self.0 else {
            return tools;
        };
        tools.map_specs(|spec| match compile(spec.name(), spec.parameters()) {
            Some(check) => spec.bounded(ArgumentCheck::new(check)),
            None => spec,
        })
    }

    pub(super) fn on_answers<Out>(self, mut format: OutputFormat<Out>) -> OutputFormat<Out> {
        if let Some(compile) = self.0.filter(|_| format.schema.is_some()) {
            let whole = compile("the output", &(format.own_schema)());
            format.checks.splice(..0, whole);
        }
        format
    }
}

#[cfg(feature = "bounds")]
impl<In: Send + 'static, Out: Send + 'static> super::builder::AgentBuilder<In, Out> {
    /// **Feature `bounds`.** Checks tool arguments and typed answers against all that their schemas
    /// state, such as patterns and formats. Ranges and lengths hold without it.
    ///
    /// Arguments that miss are the model's mistake, and an answer that misses is repaired. Either way the model
    /// is told where and why. A schema that cannot be checked is logged as a warning.
    pub fn check_bounds(mut self) -> Self {
        self.bounds = Bounds(Some(|owner, schema| {
            let validator = crate::vocabulary::validator::Validator::new(schema);
            let validator = validator
                .inspect_err(|error| tracing::warn!(owner, %error, "bounds are not checked"))
                .ok()?;
            Some(Box::new(move |value| {
                validator
                    .check(value)
                    .map_err(|violation| violation.to_string())
            }))
        }));
        self
    }
}
