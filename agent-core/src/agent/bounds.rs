//! Checking tool arguments and answers against all that their schemas state.

use std::sync::Arc;

use serde_json::Value;

use crate::run::format::{CheckValue, OutputFormat};
use crate::vocabulary::tool::{DynTool, ToolBody, ToolError, Tools};

/// Turns a schema into its check, or logs why it cannot. It is told whose schema that is.
type Compile = fn(&str, &Value) -> Option<CheckValue>;

/// `None` if the agent does not check bounds.
#[derive(Clone, Copy, Default)]
pub(super) struct Bounds(Option<Compile>);

impl Bounds {
    pub(super) fn on_tools(self, mut tools: Tools) -> Tools {
        let Some(compile) = self.0 else {
            return tools;
        };
        for (spec, body) in tools.specs.iter().zip(&mut tools.bodies) {
            if let Some(check) = compile(spec.name(), spec.parameters()) {
                *body = checked(check, body.clone());
            }
        }
        tools
    }

    pub(super) fn on_answers<Out>(self, mut format: OutputFormat<Out>) -> OutputFormat<Out> {
        if let Some(compile) = self.0.filter(|_| format.schema.is_some()) {
            format.bounds = compile("the output", &(format.own_schema)());
        }
        format
    }
}

fn checked(check: CheckValue, tool: Arc<dyn DynTool>) -> Arc<dyn DynTool> {
    Arc::new(ToolBody(
        (check, tool),
        |(check, tool), arguments, cx| match check(arguments) {
            Ok(()) => tool.call_boxed(arguments, cx),
            Err(reason) => Box::pin(std::future::ready(Err(ToolError::bad_arguments(reason)))),
        },
    ))
}

#[cfg(feature = "bounds")]
impl<In: Send + 'static, Out: Send + 'static> super::builder::AgentBuilder<In, Out> {
    /// **Feature `bounds`.** Checks tool arguments and typed answers against all that their schemas
    /// state, such as `#[schemars(range(max = 5))]`. By default they only have to parse.
    ///
    /// Arguments that miss are a slip, and an answer that misses is repaired. Either way the model
    /// is told where and why. A schema that cannot be checked is logged as a warning.
    pub fn check_bounds(mut self) -> Self {
        self.bounds = Bounds(Some(|owner, schema| {
            let validator = crate::vocabulary::validator::Validator::new(schema);
            let validator = validator
                .inspect_err(|error| tracing::warn!(owner, %error, "bounds are not checked"))
                .ok()?;
            Some(Box::new(move |value| {
                validator.check(value).map_err(|misfit| misfit.to_string())
            }))
        }));
        self
    }
}
