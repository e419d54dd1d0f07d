//! A scenario as plain data: the agents, what their models ask for, and what goes wrong.

use std::collections::BTreeMap;
use std::fmt;

use agent_core::__private::Fate;

use super::ingredients::Ingredients;
use super::order::parts_of;

/// The job of a session's last run, which calls nothing and only shows the model the history.
pub const AUDIT: u64 = 9;

pub struct Scenario {
    pub seed: u64,
    pub ingredients: Ingredients,
    pub root: Node,
    /// Indexed by the numbers that nodes and intents hold.
    pub steps: Vec<Step>,
    /// One for each run. Several share a session.
    pub jobs: Vec<u64>,
    /// By the write's number.
    pub faults: BTreeMap<usize, Fate>,
    pub reshape: Option<Reshape>,
    pub tokens: Option<u64>,
    pub seconds: Option<u64>,
}

/// A deploy after which a log need not fit.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reshape {
    RemoveTool,
    RenameMember,
    AddRoute,
}

#[derive(Clone, Debug)]
pub enum Node {
    Clerk(Clerk),
    Then(Box<[Node; 2]>),
    FanOut(Box<[Node; 2]>),
    Within(Box<Node>),
    Branch(Box<Node>),
    /// Two rounds of `repeat_until`.
    Loop(Box<Node>),
    /// A repeatable skill that runs the batch.
    Skill(Box<Batch>),
    /// A repeatable skill that runs the second only if the first fails.
    Fallback(Box<[Node; 2]>),
}

/// An agent with a model, which asks for the same steps in every job and then answers.
#[derive(Clone, Debug)]
pub struct Clerk {
    pub id: usize,
    pub turns: Vec<Vec<usize>>,
    /// The model fails the first time that it is asked for this turn of a job.
    pub fails_at: Option<usize>,
    /// The model takes no history with more than one of its replies.
    pub overflows: bool,
    pub is_routed: bool,
    pub latency_ms: u64,
}

/// User code that runs an agent for each part of its job.
#[derive(Clone, Debug)]
pub struct Batch {
    pub style: Style,
    /// A step that is done before the agent, by a `#[recorded]` skill that takes a number.
    pub booking: Option<usize>,
    pub agent: Node,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Style {
    InTurn,
    /// In turn, and only the bookings change their order.
    AgentsInOrder,
    Together,
    Spawned,
}

/// One call that a model asks for.
#[derive(Clone, Debug, Default)]
pub struct Step {
    pub action: Action,
    pub seconds: u64,
    pub mishap: Option<Mishap>,
    pub mend: Option<Mend>,
    pub gate: Option<Gate>,
    pub quirks: Vec<Quirk>,
    /// The steps of its reply, itself included.
    pub reply: Vec<usize>,
    pub place: Place,
}

#[derive(Clone, Debug, Default)]
pub enum Action {
    #[default]
    Book,
    Call(Kind),
    Delegate(Via, Node),
    /// A repeatable tool that runs the batch.
    Batch(Batch),
}

/// A tool that runs no agent. `tools.rs` declares one of each kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Pay,
    /// A payment whose tool is `#[idempotent]`.
    Transfer,
    /// A payment that finishes the run.
    Close,
    Look,
    /// A look with no time-out.
    Study,
}

/// What P17 allows a tool.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Allowed {
    /// Its body may start again after an unknown outcome.
    pub restarts: bool,
    /// It does no harm however it is repeated, even under another key.
    pub is_harmless: bool,
}

impl Kind {
    /// Its name and what it is allowed. An idempotent tool restarts, and is not harmless.
    pub fn describe(self) -> (&'static str, Allowed) {
        let (name, restarts, is_harmless) = match self {
            Self::Pay => ("pay", false, false),
            Self::Transfer => ("transfer", true, false),
            Self::Close => ("close", false, false),
            Self::Look => ("look", true, true),
            Self::Study => ("study", true, true),
        };
        (
            name,
            Allowed {
                restarts,
                is_harmless,
            },
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Via {
    AsTool,
    HandOff,
    PlainTool,
    DurableRun,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// So many starts return an error and have no effect.
    Refuses(usize),
    HangsBeforeEffect,
    HangsAfterEffect,
    PanicsAfterEffect,
}

/// What the step's handler says. With none, it says to fail.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mend {
    Retry,
    WithArguments,
    Value,
    TellModel,
    Reconcile,
    /// It declines until the run has been retried.
    ReconcileLater,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Gate {
    Asks,
    AsksUntilDeploy,
    AsksAfterDeploy,
    Blocks,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Quirk {
    SlowGate,
    PatchedByDeploy,
    PatchedWithFloat,
    IllTyped,
    Deep,
    Repeated,
    TightTimeOut,
}

/// What is around a step.
#[derive(Clone, Copy, Debug, Default)]
pub struct Place {
    pub depth: u8,
    pub in_tool: bool,
    pub in_user_code: bool,
    /// The run is inside a tool that is not repeatable, so it has no log and cannot ask.
    pub is_unlogged: bool,
    pub in_tight_tool: bool,
}

/// One thing that a model wants done, however many calls and attempts that takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Intent {
    pub job: u64,
    pub step: usize,
}

impl Intent {
    /// The job of the durable run that it arises in.
    pub fn run(self) -> u64 {
        self.job / 10_u64.pow(self.job.ilog10())
    }

    pub fn parse(invoice: &str) -> Option<Self> {
        let (job, step) = invoice
            .strip_prefix('j')?
            .strip_suffix('x')?
            .split_once('s')?;
        Some(Self {
            job: job.parse().ok()?,
            step: step.parse().ok()?,
        })
    }

    /// The intent of a call. A tool that runs an agent has its step in its name.
    pub fn of_call(tool: &str, arguments: &agent_core::Value) -> Option<Self> {
        match tool.strip_prefix("helper") {
            Some(step) => Some(Self {
                job: arguments["job"].as_u64()?,
                step: step.parse().ok()?,
            }),
            None => Self::parse(arguments["invoice"].as_str()?),
        }
    }
}

/// The closing letter keeps one intent's text from being the start of another's.
impl fmt::Display for Intent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "j{}s{}x", self.job, self.step)
    }
}

impl Step {
    pub fn has(&self, quirk: Quirk) -> bool {
        self.quirks.contains(&quirk)
    }

    pub fn finishes(&self) -> bool {
        matches!(
            self.action,
            Action::Call(Kind::Close) | Action::Delegate(Via::HandOff, _)
        )
    }

    /// Whether it calls a tool whose effect must not be repeated.
    pub fn is_payment(&self) -> bool {
        matches!(self.action, Action::Call(kind) if !kind.describe().1.is_harmless)
    }
}

impl Scenario {
    pub fn has_session(&self) -> bool {
        self.jobs.len() > 1
    }

    /// The agent that has the run's inbox and its session's history, if there is one.
    pub fn front(&self) -> Option<&Clerk> {
        let mut node = &self.root;
        while let Node::Within(inner) = node {
            node = inner;
        }
        if let Node::Clerk(clerk) = node {
            Some(clerk)
        } else {
            None
        }
    }

    /// Every intent that may arise while `node` does `job`.
    pub fn intents(&self, node: &Node, job: u64) -> Vec<Intent> {
        let of = |node, job| self.intents(node, job);
        match node {
            Node::Clerk(clerk) => (clerk.turns.concat().into_iter())
                .flat_map(|step| self.within(Intent { job, step }))
                .collect(),
            Node::Then(pair) | Node::FanOut(pair) | Node::Fallback(pair) => {
                pair.iter().flat_map(|node| of(node, job)).collect()
            }
            Node::Within(inner) | Node::Branch(inner) => of(inner, job),
            Node::Loop(inner) => parts_of(job).map(|job| of(inner, job)).concat(),
            Node::Skill(batch) => self.batch_intents(batch, job),
        }
    }

    /// The intent itself, and those of the agents that it runs.
    pub fn within(&self, intent: Intent) -> Vec<Intent> {
        let inner = match &self.steps[intent.step].action {
            Action::Book | Action::Call(_) => Vec::new(),
            Action::Delegate(_, node) => self.intents(node, intent.job),
            Action::Batch(batch) => self.batch_intents(batch, intent.job),
        };
        [vec![intent], inner].concat()
    }

    fn batch_intents(&self, batch: &Batch, job: u64) -> Vec<Intent> {
        let of_part = |job| {
            let booking = batch.booking.map(|step| Intent { job, step });
            booking.into_iter().chain(self.intents(&batch.agent, job))
        };
        parts_of(job).into_iter().flat_map(of_part).collect()
    }
}
