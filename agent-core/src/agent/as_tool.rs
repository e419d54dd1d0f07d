//! An agent as another's tool.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Agent;
use crate::vocabulary::json::ArgumentType;
use crate::vocabulary::schema::{ObjectSchema, accepts, read_value, schema_of};
use crate::vocabulary::tool::{ToolBody, ToolError, ToolSpec, Tools, content_of};

/// The one argument, when the input is not an object whose fields can be the arguments.
const INPUT: &str = "input";

impl<In: DeserializeOwned + JsonSchema + Send + 'static, Out: Serialize + Send + 'static>
    Agent<In, Out>
{
    /// This agent as a tool of the same name. A struct's fields are the arguments, and any other
    /// input is the one argument `input`. It runs nested in the agent that calls it, and fails as a
    /// tool does.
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
                    let input = read_value(if *wrapped {
                        &arguments[INPUT]
                    } else {
                        arguments
                    })
                    .map_err(|reason| {
                        ToolError::bad_arguments(if *wrapped {
                            format!("argument `{INPUT}`: {reason}")
                        } else {
                            reason
                        })
                    })?;
                    Ok(content_of(&agent.run(input).await?)?)
                })
            },
        );
        let accepts = ArgumentType::new(move |arguments| {
            accepts::<In>(if wrapped {
                &arguments[INPUT]
            } else {
                arguments
            })
        });
        let nested = self.config.tool_names().unwrap_or_default();
        Tools {
            nested,
            ..Tools::single(
                ToolSpec::new(self.name(), description, parameters)
                    .typed(accepts)
                    .repeatable(),
                Arc::new(body),
            )
        }
    }
}
