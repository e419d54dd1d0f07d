//! An agent as another's tool.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::Agent;
use crate::vocabulary::json::ArgumentCheck;
use crate::vocabulary::schema::{ObjectSchema, read_value, schema_of};
use crate::vocabulary::tool::{ToolBody, ToolError, ToolSpec, Tools, content_of};

/// The one argument, when the input is not an object whose fields can be the arguments.
const INPUT: &str = "input";

impl<In: DeserializeOwned + JsonSchema + Send + 'static, Out: Serialize + Send + 'static>
    Agent<In, Out>
{
    /// This agent as a tool of the same name. A struct's fields are the arguments, and any other
    /// input is the one argument `input`. It runs nested in the agent that calls it, and fails as a
    /// tool does.
    ///
    /// A retry of the tool never repeats a call that this agent has made. In a durable run, the
    /// agent goes on from the step that failed. In any other run it would start anew, so a retry
    /// declines once it has called a tool that is not `#[repeatable]`.
    pub fn as_tool(&self, description: &str) -> Tools {
        let mut parameters = schema_of::<In>();
        let wrapped = parameters["type"] != "object";
        if wrapped {
            let mut schema = ObjectSchema::new();
            schema.property::<In>(INPUT, "", true);
            parameters = schema.finish();
        }
        let body = ToolBody(
            (self.clone(), wrapped),
            |(agent, wrapped): &(Self, bool), arguments, _| {
                Box::pin(async move {
                    let input =
                        read_input(arguments, *wrapped).map_err(ToolError::bad_arguments)?;
                    content_of(&agent.run(input).await?).map_err(ToolError::unwritable)
                })
            },
        );
        let parses =
            ArgumentCheck::new(move |arguments| read_input::<In>(arguments, wrapped).map(drop));
        let mut spec = ToolSpec::new(self.name(), description, parameters)
            .typed(parses)
            .repeatable();
        spec.is_agent = true;
        Tools {
            nested: self.config.tool_names().unwrap_or_default(),
            agents: self.config.with_inner().collect(),
            ..Tools::single(spec, Arc::new(body))
        }
    }
}

fn read_input<In: DeserializeOwned>(arguments: &Value, wrapped: bool) -> Result<In, String> {
    if !wrapped {
        return read_value(arguments);
    }
    read_value(&arguments[INPUT]).map_err(|reason| format!("argument `{INPUT}`: {reason}"))
}
