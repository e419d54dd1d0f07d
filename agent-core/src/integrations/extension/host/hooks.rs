//! The protocol's hooks as handlers. The connection applies their time-outs, since it knows what a
//! call waits behind. Dropping a call cancels it.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Extension;
use super::calls::CallError;
use crate::integrations::extension::wire;
use crate::integrations::extension::wire::frame::RpcError;
use crate::integrations::extension::wire::hook::{
    CallInput, CallPatch, Hook, HookParams, MessagesInput, PromptInput, ResultInput, ResultPatch,
    TextInput, Verdict,
};
use crate::integrations::extension::wire::media;
use crate::integrations::extension::wire::messages::{List, Shape, plain};
use crate::integrations::extension::wire::methods::Tier;
use crate::vocabulary::error::{Explained, TimedOut};
use crate::vocabulary::run_info::RunInfo;
use crate::{
    BoxError, Content, Decision, Handler, Listeners, PendingCall, PendingInput, PendingOutput,
    PendingRequest, PendingResult, RequestPatch, Value,
};

type Asked<P> = Result<Decision<P>, BoxError>;

pub(super) fn handler(extension: &Extension, hook: Hook) -> Listeners {
    let options = &extension.0.options;
    let is_gate = hook == Hook::ToolCall;
    // A macro, since the traits that handlers of all hooks share are not public.
    macro_rules! asking {
        ($constructor:ident, $ask:ident) => {{
            let asked = extension.clone();
            let handler = Handler::$constructor(move |pending| $ask(asked.clone(), pending))
                .named(format!(
                    "hook {} of extension `{}`",
                    hook.name(),
                    extension.name()
                ))
                .timeout(None);
            if options.fail_open && !is_gate {
                handler.fail_open().into()
            } else {
                handler.into()
            }
        }};
    }
    match hook {
        Hook::Input => asking!(hook_input_async, input),
        Hook::BeforeAgentStart => asking!(hook_model_request_async, prompt),
        Hook::Context => asking!(hook_model_request_async, messages),
        Hook::ToolCall => asking!(hook_tool_call_async, tool_call),
        Hook::ToolResult => asking!(hook_tool_result_async, tool_result),
        Hook::MessageEnd => asking!(hook_output_async, output),
    }
}

async fn input(extension: Extension, pending: PendingInput) -> Asked<Content> {
    let input = TextInput {
        text: pending.text().to_owned(),
        media: media::shown(pending.content()),
    };
    ask(
        &extension,
        Hook::Input,
        input,
        |TextInput { text, media }| {
            Ok(Decision::replace_content(media::patched(
                pending.content(),
                &text,
                media,
            )))
        },
    )
    .await
}

async fn output(extension: Extension, pending: PendingOutput) -> Asked<Content> {
    let input = TextInput {
        text: pending.text().to_owned(),
        media: None,
    };
    ask(
        &extension,
        Hook::MessageEnd,
        input,
        |TextInput { text, .. }| Ok(Decision::patch(text)),
    )
    .await
}

async fn prompt(extension: Extension, request: PendingRequest) -> Asked<RequestPatch> {
    let once_a_run = extension.0.options.shape == Shape::Reference;
    if once_a_run && let Some(decision) = extension.0.prompts.recall(&request) {
        return Ok(decision);
    }
    let input = PromptInput {
        system_prompt: request.prompt().to_owned(),
    };
    let patch = |PromptInput { system_prompt }| {
        Ok(Decision::patch(RequestPatch::new().prompt(system_prompt)))
    };
    let decision = ask(&extension, Hook::BeforeAgentStart, input, patch).await?;
    if once_a_run {
        extension.0.prompts.remember(&request, decision.clone());
    }
    Ok(decision)
}

async fn messages(extension: Extension, request: PendingRequest) -> Asked<RequestPatch> {
    let (sent, shape) = (request.messages(), extension.0.options.shape);
    let patch = |MessagesInput::<List> { messages: list }| {
        if shape == Shape::Reference && list.is_empty() {
            return Err("`messages` is empty");
        }
        let mut patch = RequestPatch::new();
        // A prompt that went out in the list and has not come back was removed.
        if !list.prompts.is_empty() || (shape == Shape::Reference && list.shape != Some(Shape::Own))
        {
            patch = patch.prompt(list.prompt());
        }
        Ok(Decision::patch(patch.messages(list.restore(sent, shape))))
    };
    match shape {
        Shape::Own => {
            ask(
                &extension,
                Hook::Context,
                MessagesInput { messages: sent },
                patch,
            )
            .await
        }
        Shape::Reference => {
            let messages = plain([request.prompt()], sent);
            ask(&extension, Hook::Context, MessagesInput { messages }, patch).await
        }
    }
}

async fn tool_call(extension: Extension, call: PendingCall) -> Asked<Value> {
    let input = call_input(&extension, &call.run, call.tool(), call.arguments());
    // The extension allowed only the patched call, so a refused patch must not let the other run.
    let patch = |CallPatch { tool, arguments }| {
        if tool.is_some_and(|tool| tool != input.tool) {
            Err("its patch changes which tool runs")
        } else if arguments == input.arguments {
            Ok(Decision::proceed())
        } else if extension.own_tool(call.tool()).is_some()
            || (extension.0.options.may_patch)(call.tool())
        {
            Ok(Decision::replace_arguments(arguments))
        } else {
            Err("it patches a tool that is not its own, and `may_patch` does not allow that")
        }
    };
    ask(&extension, Hook::ToolCall, &input, patch).await
}

async fn tool_result(extension: Extension, result: PendingResult) -> Asked<Content> {
    let call = call_input(&extension, &result.run, result.tool(), result.arguments());
    let input = ResultInput {
        tool: call.tool,
        tool_aliases: call.tool_aliases,
        arguments: call.arguments,
        content: result.text().to_owned(),
        media: media::shown(result.content()),
        is_error: result.is_error(),
    };
    let patch = |patch: ResultPatch| {
        // A misspelt field must not pass for a redaction.
        if patch.content.is_none()
            && patch.media.is_none()
            && patch.is_error.is_none()
            && patch.details.is_none()
        {
            return Err("the patch has no `content`, `is_error` or `details`");
        }
        Ok(Decision::patch_result(
            media::patched(
                result.content(),
                patch.content.as_deref().unwrap_or(result.text()),
                patch.media,
            ),
            patch.is_error.unwrap_or(result.is_error()),
        ))
    };
    ask(&extension, Hook::ToolResult, input, patch).await
}

fn call_input(extension: &Extension, run: &RunInfo, tool: &str, arguments: &Value) -> CallInput {
    let (tool, aliases) = match extension.own_tool(tool) {
        Some(own) => (&*own.full_name, &[][..]),
        None => (tool, run.tool_aliases.of(tool)),
    };
    CallInput {
        tool: tool.to_owned(),
        tool_aliases: aliases.to_vec(),
        arguments: arguments.as_object().cloned().unwrap_or_default(),
    }
}

async fn ask<W: DeserializeOwned, P>(
    extension: &Extension,
    hook: Hook,
    input: impl Serialize,
    modified: impl FnOnce(W) -> Result<Decision<P>, &'static str>,
) -> Asked<P> {
    let connection = extension.connection();
    let params = HookParams {
        hook: hook.name().to_owned(),
        context: connection.context(Tier::Command),
        input,
    };
    let options = &extension.0.options;
    let limit = match hook {
        Hook::ToolCall => options.gate_timeout,
        _ => options.hook_timeout,
    };
    let decision = match connection.request("hook", params, limit).await {
        Ok(Verdict::Continue) => Ok(Decision::proceed()),
        Ok(Verdict::Block { reason }) => Ok(Decision::block(
            extension.scrub(reason.as_deref().unwrap_or("no reason given")),
        )),
        Ok(Verdict::Modify { patch }) => wire::read(patch.into())
            .map_err(|why| why.to_string())
            .and_then(|patch| Ok(modified(patch)?))
            .map_err(CallError::BadAnswer),
        Err(CallError::Refused(RpcError {
            code: RpcError::BLOCKED,
            message,
        })) => Ok(Decision::block(message)),
        Err(CallError::Silent(limit)) => return Err(TimedOut(limit).into()),
        // The run goes on, but whoever can make a result large must not get it past a redaction.
        Err(error @ (CallError::Unsendable(_) | CallError::AnswerTooLarge(_)))
            if hook == Hook::ToolResult && options.fail_open =>
        {
            Ok(Decision::block(extension.error(error).to_string()))
        }
        Err(error) => Err(error),
    };
    decision.map_err(|error| {
        let printable = printable(&error);
        Explained::boxed(printable, extension.error(error))
    })
}

/// The extension's own words may quote what it was to redact, so these leave them out.
fn printable(error: &CallError) -> String {
    match error {
        CallError::Down(_) => "it is down".to_owned(),
        CallError::Refused(error) => format!("it answered with error {}", error.code),
        CallError::BadAnswer(_) => "its answer is not valid".to_owned(),
        CallError::AnswerTooLarge(_) | CallError::Unsendable(_) | CallError::Silent(_) => {
            error.to_string()
        }
    }
}
