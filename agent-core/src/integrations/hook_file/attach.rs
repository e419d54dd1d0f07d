//! A file's hooks as listeners, and the context that each action gets.

use std::sync::Arc;

use serde_json::{Value, json};

use tokio_util::task::AbortOnDropHandle;
use tracing::instrument::WithSubscriber;

use super::action::Action;
use super::trigger::Trigger;
use super::{Hook, HookFile};
use crate::paging::{Answer, Backlog, Page, RunBacklog, Sender};
use crate::slots::handler::Slot;
use crate::vocabulary::error::Explained;
use crate::vocabulary::media::outlined;
use crate::vocabulary::run_info::{ContextValue, RunInfo};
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

pub(super) fn listeners(hook: Hook) -> Listeners {
    // `Rule::covers_tool` matches tool names, more loosely than a filter would. This only has a
    // misspelt one warned of.
    let name = &hook.sender.label;
    let spelling = hook.rule.tools.iter();
    spelling
        .map(|tools| Handler::on_tool_use(|_| ()).only(tools).named(name))
        .fold(Listeners::new(), Listeners::attach)
        .attach(handler(hook))
}

/// With no `backlog`, a durable run's errors wait in its store and any others in memory.
pub(super) fn on_error(hook: &Hook, backlog: Option<Arc<dyn Backlog>>) -> Handler<AgentError> {
    let handler = hook.sender.clone().on_error(backlog);
    match hook.rule.stages.clone() {
        Some(stages) => handler.only(stages),
        None => handler,
    }
}

fn handler(hook: Hook) -> Listeners {
    let name = hook.sender.label.clone();
    let is_stored = hook.rule.trigger.is_stored();
    let sender = is_stored.then(|| hook.sender.clone() as ContextValue);
    match hook.rule.trigger {
        Trigger::Error => Listeners::from(Handler {
            sender,
            ..on_error(&hook, None)
        }),
        Trigger::Event(kind) => {
            let on_event = move |event: Event| {
                let page = Page::of_run(json!(event)["payload"].take(), &event.run.context);
                let backlog = RunBacklog::of(&event.run.context).filter(|_| is_stored);
                tell(covering(&hook, &event.run, &page.content), page, backlog)
            };
            let handler = Handler::on_event_async(on_event).only([kind]);
            named(Handler { sender, ..handler }, name)
        }
        Trigger::ToolUse => {
            let handler = Handler::on_tool_use_async(move |used| {
                let context = context!(
                    used,
                    "tool": used.tool(),
                    "arguments": used.arguments(),
                    "content": used.content().text()
                );
                let sender = covering(&hook, &used.run, &context);
                tell(sender, Page::new(with_media(context, used.content())), None)
            });
            named(handler, name)
        }
        Trigger::Gate(kind) => gate(hook, kind),
    }
}

fn gate(hook: Hook, kind: HookKind) -> Listeners {
    let name = hook.sender.label.clone();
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
                let may_ask = call.can_wait || matches!(hook.rule.action, Action::Ask(_));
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
                let sender = covering(&hook, &result.run, &context);
                ask_or(
                    sender,
                    with_media(context, result.content()),
                    Decision::block,
                )
            });
            named(handler.last(), name)
        }
        HookKind::ModelRequest => {
            let handler = Handler::hook_model_request_async(move |request| {
                let (prompt, messages) = (request.prompt(), request.messages());
                ask(
                    hook.sender.clone(),
                    outlined(|| context!(request, "prompt": prompt, "messages": messages)),
                )
            });
            named(handler.last(), name)
        }
        HookKind::Input => {
            let handler = Handler::hook_input_async(move |input| {
                // Scripts that were written for other agents read `prompt`.
                let context = context!(input, "text": input.text(), "prompt": input.text());
                ask(hook.sender.clone(), with_media(context, input.content()))
            });
            named(handler.last(), name)
        }
        HookKind::Output => {
            let handler = Handler::hook_output_async(move |output| {
                ask(hook.sender.clone(), context!(output, "text": output.text()))
            });
            named(handler.last(), name)
        }
    }
}

/// Gives the hook's sender if its `tool_name` covers the tool that the context names.
fn covering(hook: &Hook, run: &RunInfo, context: &Value) -> Option<Arc<Sender>> {
    let tool = context["tool"].as_str().unwrap_or_default();
    let is_covered = hook.rule.covers_tool(tool, run.tool_aliases.of(tool));
    is_covered.then(|| hook.sender.clone())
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

async fn tell(
    sender: Option<Arc<Sender>>,
    page: Page,
    backlog: Option<Arc<dyn Backlog>>,
) -> Result<(), BoxError> {
    match sender {
        Some(sender) => sender.send(page, backlog).await,
        None => Ok(()),
    }
}

async fn ask<Patch>(sender: Arc<Sender>, context: Value) -> Result<Decision<Patch>, BoxError> {
    ask_or(Some(sender), context, Decision::block).await
}

async fn ask_or<Patch>(
    sender: Option<Arc<Sender>>,
    context: Value,
    on_ask: fn(String) -> Decision<Patch>,
) -> Result<Decision<Patch>, BoxError> {
    let Some(sender) = sender else {
        return Ok(Decision::proceed());
    };
    let told = |how, reason: String| if reason.is_empty() { how } else { reason };
    match try_apart(sender, context).await {
        Ok(Answer::Yes) => Ok(Decision::proceed()),
        Ok(Answer::No { how, reason }) => Ok(Decision::block(told(how, reason))),
        Ok(Answer::Ask { how, reason }) => Ok(on_ask(told(how, reason))),
        Err(why) => {
            // What follows the colon is the command's or the server's own words.
            let how = why.split_once(": ").map_or(&*why, |(how, _)| how);
            Err(Explained::boxed(how, &*why))
        }
    }
}

/// A hook is polled by its run, and a run that nobody polls must hold no turn in the queue.
async fn try_apart(sender: Arc<Sender>, context: Value) -> Result<Answer, String> {
    let task = tokio::spawn(sender.ask(context).with_current_subscriber());
    AbortOnDropHandle::new(task)
        .await
        .map_err(|error| error.to_string())?
}
