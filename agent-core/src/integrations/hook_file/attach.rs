//! A file's hooks as listeners, and the context that each action gets.

use std::sync::Arc;

use serde_json::{Value, json};

use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

use super::action::{Action, Answer};
use super::tries::Unsent;
use super::trigger::Trigger;
use super::{Hook, HookFile};
use crate::run::delivery::background::Background;
use crate::slots::handler::Slot;
use crate::vocabulary::error::Explained;
use crate::vocabulary::media::outlined;
use crate::vocabulary::run_info::RunInfo;
use crate::{AgentError, BoxError, Content, Decision, Event, Handler, HookKind, Listeners};

/// The run's ids, and the fields given.
macro_rules! context {
    ($from:ident, $($fields:tt)*) => {
        json!({
            "agent": $from.agent(),
            "session_id": $from.session_id(),
            "run_id": $from.run_id(),
            "turn": $from.turn(),
            $($fields)*
        })
    };
}

impl From<&HookFile> for Listeners {
    fn from(file: &HookFile) -> Self {
        file.hooks
            .iter()
            .cloned()
            .map(listeners)
            .fold(Self::new(), Self::attach)
    }
}

impl From<HookFile> for Listeners {
    fn from(file: HookFile) -> Self {
        Self::from(&file)
    }
}

pub(super) fn listeners(hook: Arc<Hook>) -> Listeners {
    // `Hook::covers_tool` matches tool names, more loosely than a filter would. This only has a
    // misspelt one warned of.
    let spelling = hook
        .tools
        .iter()
        .map(|tools| Handler::on_tool_use(|_| ()).only(tools).named(&hook.name));
    spelling
        .fold(Listeners::new(), Listeners::attach)
        .attach(handler(hook))
}

fn handler(hook: Arc<Hook>) -> Listeners {
    let name = hook.name.clone();
    match hook.trigger {
        Trigger::Error => {
            let stages = hook.stages.clone();
            let handler = Handler::on_error_async(move |error| page(hook.clone(), error));
            match stages {
                Some(stages) => named(handler.only(stages), name),
                None => named(handler, name),
            }
        }
        Trigger::Event(kind) => {
            let on_event = move |event: Event| {
                let context = json!(event)["payload"].take();
                tell(covering(&hook, &event.run, &context), context)
            };
            named(Handler::on_event_async(on_event).only([kind]), name)
        }
        Trigger::ToolUse => {
            let handler = Handler::on_tool_use_async(move |used| {
                let context = context!(
                    used,
                    "tool": used.tool(),
                    "arguments": used.arguments(),
                    "content": used.content().text()
                );
                let hook = covering(&hook, &used.run, &context);
                tell(hook, with_media(context, used.content()))
            });
            named(handler, name)
        }
        Trigger::Gate(kind) => gate(hook, kind),
    }
}

fn gate(hook: Arc<Hook>, kind: HookKind) -> Listeners {
    let name = hook.name.clone();
    match kind {
        HookKind::ToolCall => {
            let handler = Handler::hook_tool_call_async(move |call| {
                // Scripts that were written for other agents read the last two.
                let context = context!(
                    call,
                    "tool": call.tool(),
                    "arguments": call.arguments(),
                    "tool_name": call.tool(),
                    "tool_input": call.arguments()
                );
                // Where nobody can be asked, a gate's `ask` is a denial and the file's is a
                // mistake.
                let may_ask = call.can_wait || matches!(hook.action, Action::Ask(_));
                let decide = if may_ask {
                    Decision::ask
                } else {
                    Decision::block
                };
                ask_or(covering(&hook, &call.run, &context), context, decide)
            });
            named(handler.last(), name)
        }
        HookKind::ToolResult => {
            let handler = Handler::hook_tool_result_async(move |result| {
                let context = context!(
                    result,
                    "tool": result.tool(),
                    "arguments": result.arguments(),
                    "content": result.text(),
                    "is_error": result.is_error()
                );
                let hook = covering(&hook, &result.run, &context);
                ask_or(hook, with_media(context, result.content()), Decision::block)
            });
            named(handler.last(), name)
        }
        HookKind::ModelRequest => {
            let handler = Handler::hook_model_request_async(move |request| {
                let (prompt, messages) = (request.prompt(), request.messages());
                ask(
                    hook.clone(),
                    outlined(|| context!(request, "prompt": prompt, "messages": messages)),
                )
            });
            named(handler.last(), name)
        }
        HookKind::Input => {
            let handler = Handler::hook_input_async(move |input| {
                // Scripts that were written for other agents read `prompt`.
                let context = context!(input, "text": input.text(), "prompt": input.text());
                ask(hook.clone(), with_media(context, input.content()))
            });
            named(handler.last(), name)
        }
        HookKind::Output => {
            let handler = Handler::hook_output_async(move |output| {
                ask(hook.clone(), context!(output, "text": output.text()))
            });
            named(handler.last(), name)
        }
    }
}

/// Gives the hook if its `tool_name` covers the tool that the context names.
fn covering(hook: &Arc<Hook>, run: &RunInfo, context: &Value) -> Option<Arc<Hook>> {
    let tool = context["tool"].as_str().unwrap_or_default();
    hook.covers_tool(tool, run.tool_aliases.of(tool))
        .then(|| hook.clone())
}

fn with_media(mut context: Value, content: &Content) -> Value {
    if !content.media().is_empty() {
        context["media"] = outlined(|| json!(content.media()));
    }
    context
}

/// Actions have time-outs of their own.
fn named<S: Slot>(handler: Handler<S>, name: String) -> Listeners
where
    Listeners: From<Handler<S>>,
{
    handler.named(name).timeout(None).into()
}

async fn page(hook: Arc<Hook>, error: AgentError) -> Result<(), BoxError> {
    if let Some(groups) = &hook.groups
        && groups.take(&hook, &error)
    {
        return Ok(());
    }
    tell(Some(hook), json!(error)).await
}

async fn tell(hook: Option<Arc<Hook>>, context: Value) -> Result<(), BoxError> {
    let Some(hook) = hook else { return Ok(()) };
    let tried = hook.first_tries(context).await;
    let answer =
        tried.map_err(|unsent| unsent.keep_trying(|| Vec::from_iter(Background::here())))?;
    Ok(answer.into_result()?)
}

async fn ask<Patch>(hook: Arc<Hook>, context: Value) -> Result<Decision<Patch>, BoxError> {
    ask_or(Some(hook), context, Decision::block).await
}

async fn ask_or<Patch>(
    hook: Option<Arc<Hook>>,
    context: Value,
    on_ask: fn(String) -> Decision<Patch>,
) -> Result<Decision<Patch>, BoxError> {
    let Some(hook) = hook else {
        return Ok(Decision::proceed());
    };
    let told = |how, reason: String| if reason.is_empty() { how } else { reason };
    match try_apart(hook, context).await {
        Ok(Answer::Yes) => Ok(Decision::proceed()),
        Ok(Answer::No { how, reason }) => Ok(Decision::block(told(how, reason))),
        Ok(Answer::Ask { how, reason }) => Ok(on_ask(told(how, reason))),
        Err(Unsent { why, .. }) => {
            // What follows the colon is the command's or the server's own words.
            let how = why.split_once(": ").map_or(&*why, |(how, _)| how);
            Err(Explained::boxed(how, &*why))
        }
    }
}

/// A hook is polled by its run, and a run that nobody polls must hold no turn in the queue.
async fn try_apart(hook: Arc<Hook>, context: Value) -> Result<Answer, Unsent> {
    let task = tokio::spawn(hook.first_tries(context).with_current_subscriber());
    AbortOnDropHandle::new(task)
        .await
        .map_err(|error| Unsent::for_good(error.to_string()))?
}
