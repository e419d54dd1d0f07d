//! `agentctl store`

mod printer;

use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use printer::{Details, Printer};
use serde_json::Value;

use crate::durable::store::backend::{Detail, Erased, RunKey};
use crate::durable::store::filter::{Order, Query};
use crate::durable::store::request::Change;
use crate::integrations::hook_file::trigger::pick;
use crate::{
    BoxError, Filter, Intervention, Listing, RunState, Settlement, Stage, Store, StoreError,
    UnsettledCall,
};

/// How much of a list is in memory at once.
const AT_ONCE: usize = 10_000;

#[derive(clap::Args)]
pub(super) struct Command {
    /// The store's SQLite file, or its Postgres URL. The password may also be in PGPASSWORD.
    store: PathBuf,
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
    Runs(Chosen),
    /// Show one run, with its input and its steps.
    Show {
        /// The name that the agent was made durable under, or alone the id of an error, a run or an
        /// approval, or an idempotency key.
        agent_or_id: String,
        /// The run's key.
        key: Option<String>,
    },
    /// List the approvals that wait for an answer.
    Approvals(Chosen),
    /// Let a call run.
    Approve {
        #[command(flatten)]
        asked: Asked,
        /// Other arguments to run it with, as a whole JSON object.
        #[arg(long, value_name = "JSON", value_parser = |json: &str| json.parse::<Value>())]
        with: Option<Value>,
    },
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
    /// List the calls whose outcome a failed or cancelled run has left unknown.
    Unsettled(Chosen),
    /// Say what became of such a call.
    Settle {
        /// The call's idempotency key.
        idempotency_key: String,
        /// Who has found it out, which the store keeps.
        #[arg(long)]
        by: String,
        #[command(flatten)]
        found: Found,
        /// The attempt that you have looked up, as `unsettled` shows it. `--repeat` takes 1 by default.
        #[arg(long)]
        attempt: Option<u32>,
    },
    /// End a run with `cancelled`, as soon as a worker is at it.
    Cancel(Intervening),
    /// Reopen a failed run at the step that failed.
    Retry(Intervening),
    /// List the pages that have not been sent.
    Pages,
    /// Remove a run that has ended, with its pages and its messages.
    Erase {
        #[command(flatten)]
        run: Run,
        /// Even if it has an unsettled call.
        #[arg(long)]
        force: bool,
    },
    /// Remove a session's history, its runs and their pages.
    EraseSession {
        /// The name that the agent was made durable under.
        agent: String,
        /// The session's id.
        session: String,
        /// Even if a run has an unsettled call.
        #[arg(long)]
        force: bool,
    },
    /// Make the store's tables, or bring them up to this release.
    Migrate,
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
struct Intervening {
    #[command(flatten)]
    run: Run,
    /// Who does this, which the store then keeps. A store on Temporal refuses it.
    #[arg(long)]
    by: Option<String>,
}

#[derive(clap::Args)]
struct Asked {
    /// The approval's id.
    id: String,
    /// Who answers, which the store keeps.
    #[arg(long)]
    by: String,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Found {
    /// The call had its effect, and this is its result.
    #[arg(long, value_name = "RESULT")]
    done: Option<String>,
    /// It had none, and the model is told this reason.
    #[arg(long, value_name = "REASON")]
    not_done: Option<String>,
    /// It had none, and is to run again under the same key.
    #[arg(long)]
    repeat: bool,
}

/// The runs that a list is of.
#[derive(clap::Args)]
struct Chosen {
    /// Only this agent's.
    #[arg(long)]
    agent: Option<String>,
    /// Only runs that are scheduled, queued, ready, running, waiting, done or failed.
    #[arg(long, value_parser = parse_state)]
    state: Option<RunState>,
    /// Only runs with this label.
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_label)]
    label: Vec<(String, String)>,
    /// Only this session's.
    #[arg(long)]
    session: Option<String>,
    /// Only runs that have failed at this stage.
    #[arg(long, value_parser = parse_stage)]
    stage: Option<Stage>,
    /// Only from this long ago on, such as `2h`.
    #[arg(long, value_parser = humantime::parse_duration)]
    last: Option<Duration>,
}

impl Chosen {
    fn filter(self) -> Filter {
        let mut filter = Filter::new().limit(AT_ONCE);
        (filter.agent, filter.session) = (self.agent.map(Into::into), self.session.map(Into::into));
        (filter.state, filter.stage) = (self.state, self.stage);
        for (name, value) in self.label {
            filter = filter.label(name, value);
        }
        match self.last.and_then(|ago| SystemTime::now().checked_sub(ago)) {
            Some(time) => filter.since(time),
            None => filter,
        }
    }

    async fn print<T>(
        self,
        list: impl AsyncFn(Filter) -> Result<Listing<T>, StoreError>,
        mut print: impl FnMut(&T) -> Result<(), BoxError>,
    ) -> Result<(), BoxError> {
        let mut next = Some(self.filter());
        while let Some(filter) = next {
            let listing = list(filter.clone()).await?;
            listing.items.iter().try_for_each(&mut print)?;
            next = listing.next.map(|cursor| filter.after(cursor));
        }
        Ok(())
    }
}

fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("write it as NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn parse_stage(word: &str) -> Result<Stage, String> {
    let stages = Stage::ALL.iter().map(|stage| (stage.as_str(), *stage));
    pick("stage", word, stages)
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
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build()?.block_on(async {
            let store = self.open().await?;
            self.command.run(&store).await
        })
    }

    /// A mistyped name must not make a new store, so only `migrate` does.
    async fn open(&self) -> Result<Store, StoreError> {
        let address = self.store.to_string_lossy();
        match (&self.command.task, address.contains("://")) {
            (Task::Migrate, false) => Store::sqlite(&self.store),
            #[cfg(feature = "postgres")]
            (Task::Migrate, true) => Store::postgres(&address).await,
            _ => Store::open_existing(&address).await,
        }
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

    async fn intervene(
        &self,
        store: &Store,
        by: &str,
        what: Intervention,
    ) -> Result<(), StoreError> {
        store.intervene(&self.agent, &self.key, by, what).await
    }
}

impl Task {
    async fn run(
        self,
        store: &Store,
        printer: &mut Printer<impl Write + Send>,
    ) -> Result<(), BoxError> {
        match self {
            Self::Runs(chosen) => {
                let list = async |filter| {
                    let query = Query::new(filter, Order::OldestFirst)?;
                    Ok(query.listing(store.backend.runs(query.clone()).await?))
                };
                chosen.print(list, |head| printer.run(head)).await
            }
            Self::Show { agent_or_id, key } => {
                let run = match key {
                    Some(key) => RunKey::new(&agent_or_id, &key),
                    None => run_of_id(store, agent_or_id.trim()).await?,
                };
                printer.details(details(store, run).await?)
            }
            Self::Approvals(chosen) => {
                let list = async |filter| store.approvals_of(filter).await;
                chosen.print(list, |it| printer.approval(it)).await
            }
            Self::Approve {
                asked: Asked { id, by },
                with,
            } => {
                match with {
                    Some(arguments) => store.approve_with(&id, &by, arguments).await?,
                    None => store.approve(&id, &by).await?,
                }
                printer.done("approved", id)
            }
            Self::Unsettled(chosen) => {
                let list = async |filter| store.unsettled_of(filter).await;
                chosen.print(list, |call| printer.unsettled(call)).await
            }
            Self::Settle {
                idempotency_key,
                by,
                found,
                attempt,
            } => {
                let attempt = attempt.or(found.repeat.then_some(1));
                let settlement = found.done.map(Settlement::done);
                let settlement = settlement.or(found.not_done.map(Settlement::not_done));
                let mut settlement = settlement.unwrap_or_else(Settlement::repeat);
                settlement.attempt = attempt;
                store.settle(&idempotency_key, &by, settlement).await?;
                printer.done("settled", idempotency_key)
            }
            Self::Erase { run, force } => {
                printer.done("erased", erase(store, Erased::Run(run.key()), force).await?)
            }
            Self::EraseSession {
                agent,
                session,
                force,
            } => {
                let (agent, id) = (agent.into(), session.into());
                let erased = erase(store, Erased::Session { agent, id }, force).await?;
                printer.done("erased", erased)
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
            Self::Cancel(Intervening { run, by }) => {
                match by {
                    Some(by) => run.intervene(store, &by, Intervention::cancel()).await?,
                    None => store.change(run.key(), Change::Cancel).await?,
                }
                printer.done("cancelling", run.key)
            }
            Self::Retry(Intervening { run, by }) => {
                let error = store.status(&run.agent, &run.key).await?.error;
                let unsettled = match &error {
                    Some(error) if !error.unknown_calls.is_empty() => {
                        unsettled(store, run.key()).await?
                    }
                    _ => Vec::new(),
                };
                match by.zip(error) {
                    Some((by, error)) => {
                        run.intervene(store, &by, Intervention::retry(error.id))
                            .await?;
                    }
                    None => store.retry(run.key()).await?,
                }
                printer.reopened(run.key, &unsettled)
            }
            Self::Pages => store
                .backend
                .unsent_pages()
                .await?
                .iter()
                .try_for_each(|page| printer.page(page)),
            Self::Migrate => printer.done("migrated", store.backend.describe()),
            Self::Prune { older_than } => printer.done("pruned", store.prune(older_than).await?),
        }
    }
}

async fn erase(store: &Store, erased: Erased, is_forced: bool) -> Result<usize, StoreError> {
    let extras = store.backend.extras_for("erase")?;
    extras.erase(erased, is_forced).await
}

async fn run_of_id(store: &Store, id: &str) -> Result<RunKey, BoxError> {
    let extras = store.backend.extras_for("show ID")?;
    let missing = format!("no run has the id {id:?}; or give the agent's name and the run's key");
    Ok(extras.run_of_id(id.into()).await?.ok_or(missing)?)
}

async fn details(store: &Store, run: RunKey) -> Result<Details, StoreError> {
    let mut details = Details {
        head: store.backend.head(run.clone(), Detail::Whole).await?.head,
        input: None,
        steps: Vec::new(),
        unsettled: Vec::new(),
    };
    if let Some(extras) = store.backend.extras() {
        details.input = Some(extras.input(run.clone()).await?);
        details.steps = store.steps(&run.agent, &run.key).await?;
        details.unsettled = unsettled(store, run).await?;
    }
    Ok(details)
}

async fn unsettled(store: &Store, run: RunKey) -> Result<Vec<UnsettledCall>, StoreError> {
    let of_run = Filter::new().agent(run.agent).key(run.key);
    Ok(store.unsettled_of(of_run.limit(usize::MAX)).await?.items)
}
