//! `agentctl hooks …`

use std::io::Write;
use std::path::PathBuf;

use clap::{Args, Subcommand};
use serde_json::{Value, json};

use super::line;
use crate::integrations::hook_file::Hook;
use crate::integrations::hook_file::trigger::{Entry, Trigger, catalog, pick};
use crate::paging::Answer;
use crate::vocabulary::ids::new_id;
use crate::{BoxError, HookFile, HookKind, Stage};

#[derive(Subcommand)]
pub(super) enum Command {
    /// Print every name that a hook's `event` can have.
    Events {
        /// Print them as JSON.
        #[arg(long)]
        json: bool,
    },
    /// Check a hook file, with the variables that it names.
    Check {
        /// The hook file.
        file: PathBuf,
    },
    /// Send a sample through a file's real actions. A pager will page.
    ///
    /// The sample of an event other than `error` has the run's ids and the tool, and none of its
    /// other fields.
    Fire(Sample),
}

#[derive(Args)]
pub(super) struct Sample {
    /// The hook file.
    file: PathBuf,
    /// The event, such as `error` or `pre_tool_use`.
    event: String,
    /// The stage of an error.
    #[arg(long, default_value = "llm_call_failed")]
    stage: String,
    /// The error's message, or the text of an input, output or result.
    #[arg(
        long,
        default_value = "This is a test from agentctl. Nothing is wrong."
    )]
    message: String,
    /// The tool's name.
    #[arg(long, default_value = "sample_tool")]
    tool: String,
    /// The tool's arguments, as JSON.
    #[arg(
        long,
        default_value = "{}",
        value_parser = |text: &str| serde_json::from_str::<Value>(text)
    )]
    arguments: Value,
}

impl Command {
    pub(super) fn run(self, out: &mut impl Write) -> Result<(), BoxError> {
        let can_veto = |entry: &Entry| matches!(entry.trigger, Trigger::Gate(_));
        match self {
            Self::Events { json: true } => {
                let entry = |entry| {
                    json!({
                        "can_veto": can_veto(&entry),
                        "name": entry.name,
                        "description": entry.description
                    })
                };
                Ok(writeln!(
                    out,
                    "{:#}",
                    Value::from_iter(catalog().map(entry))
                )?)
            }
            Self::Events { json: false } => catalog().try_for_each(|entry| {
                let veto = if can_veto(&entry) { "veto" } else { "" };
                line(
                    out,
                    format_args!("{:22}{veto:6}{}", entry.name, entry.description),
                )
            }),
            Self::Check { file } => {
                let hooks = HookFile::load(&file)?.hooks;
                hooks
                    .iter()
                    .try_for_each(|hook| line(out, &hook.sender.label))?;
                line(
                    out,
                    format_args!("{} is valid; hooks: {}", file.display(), hooks.len()),
                )
            }
            Self::Fire(sample) => tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()?
                .block_on(sample.fire(out)),
        }
    }
}

impl Sample {
    async fn fire(&self, out: &mut impl Write) -> Result<(), BoxError> {
        let trigger = pick(
            "event",
            &self.event,
            catalog().map(|entry| (entry.name, entry.trigger)),
        )?;
        let stage = pick(
            "stage",
            &self.stage,
            Stage::ALL.iter().map(|stage| (stage.as_str(), *stage)),
        )?;
        let applies = |Hook { rule, .. }: &Hook| {
            let in_stage = rule
                .stages
                .as_ref()
                .is_none_or(|stages| stages.contains(&stage));
            rule.trigger == trigger && in_stage && rule.covers_tool(&self.tool, &[])
        };
        let mut hooks = HookFile::load(&self.file)?.hooks;
        hooks.retain(applies);
        if hooks.is_empty() {
            return Err(format!(
                "no hook in {} matches; check the event, --stage and --tool",
                self.file.display()
            )
            .into());
        }
        let (context, mut failures) = (self.context(trigger, stage), 0);
        for hook in hooks {
            let outcome = match hook.sender.clone().ask(context.clone()).await {
                Ok(Answer::Yes) => Ok("ok".to_owned()),
                Ok(Answer::No { how, reason }) if matches!(trigger, Trigger::Gate(_)) => {
                    Ok(format!("veto: {how}: {reason}"))
                }
                Ok(Answer::Ask { how, reason }) => Ok(format!("ask: {how}: {reason}")),
                Ok(Answer::No { how, reason }) => Err(format!("{how}: {reason}")),
                Err(why) => Err(why),
            };
            failures += u32::from(outcome.is_err());
            line(
                out,
                format_args!(
                    "{}: {}",
                    hook.sender.label,
                    outcome.unwrap_or_else(|why| format!("failed: {why}"))
                ),
            )?;
        }
        if failures == 0 {
            Ok(())
        } else {
            Err(format!("actions that failed: {failures}").into())
        }
    }

    fn context(&self, trigger: Trigger, stage: Stage) -> Value {
        // A new id each time, or a pager would fold a second test into the first.
        let id = format!("test-{}", new_id());
        let mut context = match trigger {
            Trigger::Error => {
                json!({"id": id, "stage": stage, "message": self.message, "path": ["agentctl"]})
            }
            Trigger::Gate(HookKind::Input) => json!({"text": self.message, "prompt": self.message}),
            Trigger::Gate(HookKind::Output) => json!({"text": self.message}),
            Trigger::Gate(HookKind::ModelRequest) => {
                json!({"prompt": "", "messages": [{"role": "user", "content": self.message}]})
            }
            Trigger::ToolUse | Trigger::Gate(HookKind::ToolResult) => {
                json!({"content": self.message, "is_error": false})
            }
            Trigger::Gate(HookKind::ToolCall) | Trigger::Event(_) => json!({}),
        };
        if trigger.has_tool() {
            (context["tool"], context["arguments"]) = (json!(self.tool), self.arguments.clone());
        }
        if trigger == Trigger::Gate(HookKind::ToolCall) {
            (context["tool_name"], context["tool_input"]) =
                (json!(self.tool), self.arguments.clone());
        }
        (context["agent"], context["turn"]) = (json!("agentctl"), json!(1));
        (context["session_id"], context["run_id"]) = (json!(id), json!(id));
        context
    }
}
