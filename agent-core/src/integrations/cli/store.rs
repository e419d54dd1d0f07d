//! `agentctl store`

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::Duration;

use serde_json::{Value, json};

use super::line;
use crate::durable::store::backend::RunKey;
use crate::durable::store::head::{Change, Head};
use crate::durable::store::page::{PageContent, PageRow};
use crate::integrations::hook_file::trigger::pick;
use crate::vocabulary::approval::{Millis, system_time};
use crate::{Approval, BoxError, RunState, Status, Store, UnknownCall};

#[derive(clap::Args)]
pub(super) struct Command {
    /// The store's SQLite file.
    file: PathBuf,
    #[command(flatten)]
    command: StoreCommand,
}

/// What an operator does to any store.
#[derive(clap::Args)]
pub struct StoreCommand {
    /// Print one JSON object on each line.
    #[arg(long, global = true)]
    json: bool,
    #[command(subcommand)]
    task: Task,
}

#[derive(clap::Subcommand)]
enum Task {
    /// List the runs, in the order submitted.
    Runs {
        /// Only those that are queued, ready, running, waiting, done or failed.
        #[arg(long, value_parser = parse_state)]
        state: Option<RunState>,
    },
    /// Show one run.
    Show(Run),
    /// List the approvals that wait for an answer.
    Approvals,
    /// Let a call run.
    Approve(Asked),
    /// Refuse a call.
    Deny {
        #[command(flatten)]
        asked: Asked,
        /// What the model is told.
        reason: String,
    },
    /// Give a call's result in place of its tool.
    Answer {
        #[command(flatten)]
        asked: Asked,
        /// The result.
        text: String,
    },
    /// End a run with `cancelled`, as soon as a worker is at it.
    Cancel(Run),
    /// Reopen a failed run at the step that failed.
    Retry(Run),
    /// List the pages that have not been sent.
    Pages,
    /// Remove ended runs and sent pages.
    Prune {
        /// Only those that are this old, such as `30d`.
        #[arg(long, value_parser = humantime::parse_duration)]
        older_than: Duration,
    },
}

#[derive(clap::Args)]
struct Run {
    /// The name that the agent was made durable under.
    agent: String,
    /// The run's key.
    key: String,
}

#[derive(clap::Args)]
struct Asked {
    /// The approval's id.
    id: String,
    /// Who answers, which the store keeps.
    #[arg(long)]
    by: String,
}

fn parse_state(word: &str) -> Result<RunState, String> {
    pick(
        "state",
        word,
        RunState::ALL.iter().map(|state| (state.as_str(), *state)),
    )
}

impl Command {
    pub(super) fn run(self) -> Result<(), BoxError> {
        // A mistyped name must not make a new store.
        std::fs::metadata(&self.file)
            .map_err(|error| format!("{}: {error}", self.file.display()))?;
        let store = Store::sqlite(&self.file)?;
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()?;
        runtime.block_on(self.command.run(&store))
    }
}

impl StoreCommand {
    /// Prints to standard output.
    pub async fn run(self, store: &Store) -> Result<(), BoxError> {
        let mut printer = Printer {
            out: BufWriter::new(std::io::stdout()),
            is_json: self.json,
        };
        self.task.run(store, &mut printer).await?;
        Ok(printer.out.flush()?)
    }
}

impl Run {
    fn key(&self) -> RunKey {
        RunKey::new(&self.agent, &self.key)
    }
}

impl Task {
    async fn run(
        self,
        store: &Store,
        printer: &mut Printer<impl Write + Send>,
    ) -> Result<(), BoxError> {
        match self {
            Self::Runs { state } => {
                let mut printed = Ok(());
                let mut print = |head| {
                    if printed.is_ok() {
                        printed = printer.run(&head)
                    }
                };
                store
                    .backend
                    .each_head(state.as_slice(), &mut print)
                    .await?;
                printed
            }
            Self::Show(run) => printer.details(store.backend.head(run.key()).await?.0),
            Self::Approvals => store
                .approvals()
                .await?
                .iter()
                .try_for_each(|approval| printer.approval(approval)),
            Self::Approve(Asked { id, by }) => {
                store.approve(&id, &by).await?;
                printer.done("approved", id)
            }
            Self::Deny {
                asked: Asked { id, by },
                reason,
            } => {
                store.deny(&id, &by, reason).await?;
                printer.done("denied", id)
            }
            Self::Answer {
                asked: Asked { id, by },
                text,
            } => {
                store.answer(&id, &by, text).await?;
                printer.done("answered", id)
            }
            Self::Cancel(run) => {
                store.change(run.key(), Change::Cancel).await?;
                printer.done("cancelling", run.key)
            }
            Self::Retry(run) => {
                store.retry(run.key()).await?;
                printer.done("reopened", run.key)
            }
            Self::Pages => store
                .backend
                .unsent_pages()
                .await?
                .iter()
                .try_for_each(|page| printer.page(page)),
            Self::Prune { older_than } => printer.done("pruned", store.prune(older_than).await?),
        }
    }
}

struct Printer<W> {
    out: W,
    is_json: bool,
}

fn time(at: Millis) -> String {
    // The last second of the year 9999, past which there is no such form.
    humantime::format_rfc3339_seconds(system_time(at.min(253_402_300_799_000))).to_string()
}

fn run_json(head: &Head) -> Value {
    json!({
        "agent": head.agent, "key": head.key, "run_id": head.run_id, "state": head.state,
        "since": time(head.since), "error": head.error.as_ref().map(|error| &error.record)
    })
}

fn approval_json(approval: &Approval) -> Value {
    json!({
        "id": approval.id, "agent": approval.agent, "key": approval.key, "tool": approval.tool,
        "arguments": approval.arguments, "reasons": approval.reasons,
        "asked_at": time(approval.asked_at), "answer": approval.answer
    })
}

impl<W: Write> Printer<W> {
    fn print(&mut self, json: Value, text: impl std::fmt::Display) -> Result<(), BoxError> {
        if self.is_json {
            line(&mut self.out, json)
        } else {
            line(&mut self.out, text)
        }
    }

    fn done(&mut self, what: &str, subject: impl Into<Value> + ToString) -> Result<(), BoxError> {
        let text = format!("{what} {}", subject.to_string());
        self.print(json!({what: subject.into()}), text)
    }

    fn run(&mut self, head: &Head) -> Result<(), BoxError> {
        let error = head
            .error
            .as_ref()
            .map(|error| format!("  {}: {}", error.record.stage, error.record.message));
        let text = format!(
            "{}  {:7}  {}  {}{}",
            time(head.since),
            head.state.as_str(),
            head.agent,
            head.key,
            error.unwrap_or_default()
        );
        self.print(run_json(head), text)
    }

    fn approval(&mut self, approval: &Approval) -> Result<(), BoxError> {
        let Approval {
            id,
            agent,
            key,
            tool,
            arguments,
            ..
        } = approval;
        let by = approval
            .answered_by()
            .map(|(by, _)| format!("  answered by {by}"))
            .unwrap_or_default();
        let text = format!(
            "{id}  {agent}  {key}  {tool} {arguments}  ({}){by}",
            approval.reasons.join("; ")
        );
        self.print(approval_json(approval), text)
    }

    fn details(&mut self, head: Head) -> Result<(), BoxError> {
        let status = Status::of(head.clone());
        let approvals = status.answered.iter().chain(&status.approvals);
        if self.is_json {
            let mut json = run_json(&head);
            json["turns"] = status.turns.into();
            json["usage"] = json!(status.usage);
            json["approvals"] = approvals.map(approval_json).collect();
            json["unread"] = json!(status.unread);
            json["output"] = head
                .output
                .and_then(|output| output.parse().ok())
                .unwrap_or_default();
            return self.print(json, "");
        }
        self.run(&head)?;
        let (run, turns, tokens) = (&head.run_id, status.turns, status.usage.total_tokens());
        line(
            &mut self.out,
            format_args!(
                "run {run}: {turns} turns, {tokens} tokens, {} unread messages",
                status.unread.len()
            ),
        )?;
        for approval in approvals {
            self.approval(approval)?;
        }
        for call in head
            .error
            .iter()
            .flat_map(|error| &error.record.unknown_calls)
        {
            line(&mut self.out, format_args!("outcome unknown: {call}"))?;
        }
        match (head.output, status.error) {
            (Some(output), _) => line(&mut self.out, format_args!("answer: {output}")),
            (_, Some(error)) => line(&mut self.out, format_args!("error {}", error.id)),
            _ => Ok(()),
        }
    }

    fn page(&mut self, page: &PageRow) -> Result<(), BoxError> {
        let (content, is_given_up) = (page.content.json(), page.due_at.is_none());
        let mut json = json!({
            "outbox": page.outbox, "action": page.action, "stored_at": time(page.stored_at),
            "tries": page.tries, "given_up": is_given_up, "last_failure": page.last_failure
        });
        let text = |field: &str| content[field].as_str().unwrap_or_default();
        let (field, what) = match page.content {
            PageContent::Error(_) => ("error", text("stage")),
            PageContent::Approval(_) => ("approval", "approval_requested"),
        };
        json[field] = content.clone();
        let unknown = serde_json::from_value::<Vec<_>>(content["unknown_calls"].clone());
        let action = page.action.as_ref().map(|action| format!(" ({action})"));
        let state = if is_given_up { "given up" } else { "unsent" };
        let why = page.last_failure.as_deref().unwrap_or("not tried yet");
        let (at, tries) = (time(page.stored_at), page.tries);
        self.print(
            json,
            format_args!(
                "{at}  {}{}  {}  {what}  {state} after {tries} tries: {why}{}",
                page.outbox,
                action.unwrap_or_default(),
                text("id"),
                UnknownCall::describe_all(&unknown.unwrap_or_default())
            ),
        )
    }
}
