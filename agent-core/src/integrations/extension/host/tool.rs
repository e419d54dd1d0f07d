//! An extension's tools.

use serde_json::Value;

use super::Extension;
use super::calls::CallError;
use crate::integrations::extension::wire::frame::RpcError;
use crate::integrations::extension::wire::methods::{
    Tier, ToolExecute, ToolExecuted, ToolRegistration,
};
use crate::integrations::progress::relay;
use crate::integrations::tool_names::provider_names;
use crate::{Content, Tool, ToolContext, ToolError, ToolSpec};

pub(super) struct Registered {
    /// Its name in `tool/execute`.
    bare_name: String,
    /// `<extension>.<tool>`, its name in the extension's hooks.
    pub(super) full_name: String,
    /// With its name for the model.
    pub(super) spec: ToolSpec,
}

pub(super) fn register(extension: &str, tools: Vec<ToolRegistration>) -> Vec<Registered> {
    let full_names: Vec<_> = tools
        .iter()
        .map(|tool| format!("{extension}.{}", tool.name))
        .collect();
    let names = provider_names(&full_names).into_iter().zip(full_names);
    let registered = |(
        ToolRegistration {
            name: bare_name,
            description,
            mut parameters,
        },
        (name, full_name),
    )| {
        parameters.insert("type".to_owned(), "object".into());
        let mut spec = ToolSpec::new(name, description, parameters.into());
        spec.aliases = [&full_name, &bare_name]
            .map(|name: &String| name.into())
            .into();
        Registered {
            bare_name,
            full_name,
            spec,
        }
    };
    tools.into_iter().zip(names).map(registered).collect()
}

pub(super) struct ExtensionTool {
    pub(super) extension: Extension,
    /// Its place among the extension's tools.
    pub(super) place: usize,
}

impl ExtensionTool {
    fn registered(&self) -> &Registered {
        &self.extension.0.tools[self.place]
    }
}

impl Tool for ExtensionTool {
    fn spec(&self) -> ToolSpec {
        self.registered().spec.clone()
    }

    async fn call(&self, arguments: &Value, cx: &ToolContext) -> Result<Content, ToolError> {
        // An agent may have the tools without the listeners.
        self.extension.0.supervisor.announce_if_down();
        let connection = self.extension.connection();
        if let Some(why) = connection.why_closed() {
            return Err(self.extension.error(CallError::Down(why)).into());
        }
        // Runs share the extension, and a model's ids are unique only within one.
        let call = ToolExecute {
            call_id: format!("{}/{}", cx.run_id(), cx.call_id()),
            tool: self.registered().bare_name.clone(),
            arguments,
            context: connection.context(Tier::Command),
        };
        let execute = |updates: Option<_>| async {
            let follow = |updates| connection.follow_tool(call.call_id.clone(), updates);
            let _following = updates.map(follow);
            connection
                .request::<ToolExecuted>("tool/execute", call, None)
                .await
        };
        match relay(cx, std::convert::identity, execute).await {
            Ok(result) if result.blames_the_arguments() => Err(ToolError::bad_arguments(
                self.extension.scrub(&result.content),
            )),
            Ok(result) if result.is_error => Err(self.extension.error(result.content).into()),
            Ok(mut result) => {
                self.extension.0.secrets.scrub_data(&mut result.content);
                Ok(result.content.into())
            }
            Err(CallError::Refused(RpcError {
                code: RpcError::INVALID_PARAMS,
                message,
            })) => Err(ToolError::bad_arguments(message)),
            Err(error @ (CallError::Refused(_) | CallError::Unsendable(_))) => {
                Err(self.extension.error(error).into())
            }
            Err(error) => Err(ToolError::unanswered(self.extension.error(error))),
        }
    }
}
