//! The oracle's own record of what was asked for, approved and done. It never reads the run's log.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::time::Instant;

use super::browser::Browser;
use super::doubts::{Doubt, Finding};
use super::order::Payment;
use super::rules::{Case, Rule};
use super::scenario::{Allowed, Gate, Intent, Scenario};

/// What outlives the crashes, beside the store.
#[derive(Clone)]
pub struct World {
    pub scenario: Arc<Scenario>,
    ledger: Arc<Mutex<Ledger>>,
}

impl World {
    pub fn new(scenario: Scenario) -> Self {
        Self {
            scenario: Arc::new(scenario),
            ledger: Arc::default(),
        }
    }

    pub fn ledger(&self) -> MutexGuard<'_, Ledger> {
        self.ledger.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sleeps, and counts the time as work that a time-out may be blamed on.
    pub async fn work(&self, seconds: u64) {
        self.ledger().run.seconds_of_work += seconds;
        if seconds > 0 {
            crate::support::sleep(seconds).await;
        }
    }
}

/// The version of the program that a process runs.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Deploy {
    pub gates_changed: bool,
    pub patched: bool,
    pub priced: bool,
    pub reshaped: bool,
    pub budget_lifted: bool,
}

impl Deploy {
    pub fn asks(self, gate: Option<Gate>) -> bool {
        match gate {
            Some(Gate::Asks) => true,
            Some(Gate::AsksUntilDeploy) => !self.gates_changed,
            Some(Gate::AsksAfterDeploy) => self.gates_changed,
            Some(Gate::Blocks) | None => false,
        }
    }
}

/// How the latest start of a tool's body has ended.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Body {
    #[default]
    NotStarted,
    Running,
    Returned,
    ReportedFailure,
    /// It was dropped, or it panicked.
    CutOff,
}

/// All that is known of one intent.
#[derive(Default)]
pub struct Entry {
    pub body: Body,
    pub starts: usize,
    pub effects: usize,
    pub key: Option<String>,
    pub started_with: Option<Payment>,
    /// What a person has said of it since it last started.
    pub finding: Option<Finding>,

    pub is_in_gate: bool,
    pub passed_gate_with: Option<Payment>,
    /// When a call beside it failed for good, if it was waiting in a gate then.
    pub barred_at: Option<Instant>,
    pub was_asked: bool,
    pub approved: Vec<Payment>,
    pub is_approved: bool,
    /// A person has approved other arguments than those asked about.
    pub is_amended: bool,
    /// A person has denied it, or has answered in its place.
    pub is_refused: bool,
    /// The approvals since it last started, or since the last deploy or retry.
    pub idle_approvals: usize,

    pub has_failed: bool,
    pub may_repeat: bool,
    /// A handler or a person has settled it, or a call around it.
    pub is_settled: bool,
    /// A handler or a person has given a value for it.
    pub has_stand_in: bool,
    pub was_told_failed: bool,
    /// It belongs to an agent that failed, and whose fallback has paid instead.
    pub is_forgone: bool,
    pub uses_announced: usize,
}

/// What is known of the run that is being worked on.
#[derive(Default)]
pub struct RunNotes {
    pub resumes: usize,
    pub retries: usize,
    /// Something has failed since the last retry.
    pub has_new_cause: bool,
    pub is_cancelled: bool,
    pub cancelled_at: Option<Instant>,
    /// Its failure has been judged, and it has not been reopened since.
    pub has_failed: bool,
    /// It has been removed, or an erasure may keep it from being reopened.
    pub is_beyond_mending: bool,
    /// A failure that nothing around it can recover from.
    pub fatal: Option<Intent>,
    /// The values of `Deploy::reshaped` that it has been resumed under.
    pub shapes: BTreeSet<bool>,
    /// A model has replied or a body has started in the latest resume.
    pub is_active: bool,
    /// A model has replied since the run last ended and stored its session's history.
    pub has_unstored_turns: bool,
    /// Counts the runs that user code started beside one another, and that all failed.
    pub failures_in_user_code: usize,
    pub replies: u64,
    pub priced_replies: u64,
    pub seconds_of_work: u64,
}

#[derive(Default)]
pub struct Ledger {
    pub entries: BTreeMap<Intent, Entry>,
    pub run: RunNotes,
    pub deploy: Deploy,
    pub deploys: usize,
    /// Workers that died, or that may count as dead.
    pub deaths: usize,
    /// Deaths, dropped callers, cancellations and mismatches. Each may lose unwritten work.
    pub upsets: usize,
    pub failures: usize,
    /// Bodies that were dropped for no reason of the scenario's own.
    pub cut_short: usize,
    /// The ids of errors and approvals, once for each time that a listener heard of them.
    pub announced: Vec<String>,
    /// Each clerk's id and job for which its model has had its one failure.
    pub model_failures: BTreeSet<(usize, u64)>,
    /// The jobs that ended where they could not replay, and so could not add to a history, and
    /// those whose part of it an erasure may have taken.
    pub unreplayed: BTreeSet<u64>,
    pub erased: BTreeSet<u64>,
    /// The latest job of the session for which its model has had a request.
    pub begun: u64,
    /// By idempotency key.
    pub doubts: BTreeMap<String, Doubt>,
    /// By job.
    pub browsers: BTreeMap<u64, Browser>,
    /// The whole text of each attempt that a model has begun to stream.
    pub streamed: Vec<String>,
    pub reached: BTreeSet<Case>,
    /// The messages that were sent and are neither seen nor given back yet, with their jobs.
    pub messages: BTreeMap<String, u64>,
    spawns: u64,
    passes: BTreeMap<(String, u64), usize>,
    pub runs_done: usize,
    /// The run is in a loop that no clock would end.
    pub is_spinning: bool,
    pub process_began: Option<Instant>,
    pub trace: Vec<String>,
    pub breaches: Vec<(Rule, String)>,
}

impl Ledger {
    pub fn entry(&mut self, intent: Intent) -> &mut Entry {
        self.entries.entry(intent).or_default()
    }

    pub fn has_effect(&mut self, intent: Intent) -> bool {
        self.entry(intent).effects > 0
    }

    pub fn note(&mut self, line: impl Display) {
        let time = self
            .process_began
            .map(|began| format!("{:.3}", began.elapsed().as_secs_f64()));
        self.trace
            .push(format!("{:>9} {line}", time.unwrap_or_default()));
    }

    pub fn reach(&mut self, case: Case) {
        self.reached.insert(case);
    }

    pub fn require(&mut self, holds: bool, rule: Rule, breach: impl Display) {
        if !holds {
            self.breach(rule, breach);
        }
    }

    pub fn breach(&mut self, rule: Rule, breach: impl Display) {
        let breach = (rule, breach.to_string());
        if !self.breaches.contains(&breach) {
            self.note(format_args!("!!! {rule:?}: {}", breach.1));
            self.breaches.push(breach);
        }
    }

    pub fn note_failure(&mut self, line: impl Display) {
        self.failures += 1;
        self.run.has_new_cause = true;
        self.note(line);
    }

    pub fn note_death(&mut self, line: impl Display) {
        self.deaths += 1;
        self.upsets += 1;
        self.note(line);
    }

    /// An unwritten recovery may be lost. A replay that makes it again marks it again.
    pub fn doubt_recoveries(&mut self) {
        for entry in self.entries.values_mut() {
            entry.is_forgone = false;
        }
    }

    pub fn forget_idle_approvals(&mut self) {
        for entry in self.entries.values_mut() {
            entry.idle_approvals = 0;
        }
    }

    /// How many times the user code around this agent has begun this job before.
    pub fn next_pass(&mut self, agent: &str, job: u64) -> usize {
        let passes = self.passes.entry((agent.to_owned(), job)).or_default();
        std::mem::replace(passes, *passes + 1)
    }

    pub fn next_spawn(&mut self) -> u64 {
        self.spawns += 1;
        self.spawns
    }

    pub fn note_key(&mut self, intent: Intent, key: &str) {
        let first = self
            .entry(intent)
            .key
            .get_or_insert_with(|| key.to_owned())
            .clone();
        self.require(
            first == key,
            Rule::OneKey,
            format_args!("{intent} has a second key"),
        );
        let has_it = |entry: &&Entry| entry.key.as_deref() == Some(key);
        let is_shared = self.entries.values().filter(has_it).count() > 1;
        self.require(
            !is_shared,
            Rule::OneKey,
            format_args!("{intent} has another intent's key"),
        );
    }

    /// A tool's body begins. Gives how many times it had begun before.
    pub fn start(
        &mut self,
        intent: Intent,
        gate: Option<Gate>,
        allowed: Allowed,
        payment: &Payment,
        key: &str,
    ) -> usize {
        self.note(format_args!("{intent} starts with {} cents", payment.cents));
        self.run.is_active = true;
        let asks = self.deploy.asks(gate);
        let entry = self.entry(intent);
        let needs_yes = asks || entry.was_asked;
        let has_yes = !entry.approved.is_empty() && !entry.is_refused;
        let is_fresh = matches!(entry.body, Body::NotStarted | Body::ReportedFailure);
        let is_barred = entry.barred_at.is_some_and(|at| at < Instant::now());
        let checks = [
            (
                entry.passed_gate_with.as_ref() == Some(payment) && gate != Some(Gate::Blocks),
                Rule::PassedTheGate,
                "without passing the outermost gate",
            ),
            (!needs_yes || has_yes, Rule::Answered, "without a yes"),
            (
                !has_yes || entry.approved.contains(payment),
                Rule::AsApproved,
                "with arguments that nobody approved",
            ),
            (
                is_fresh || entry.may_repeat || allowed.restarts,
                Rule::NoBlindRestart,
                "again, though it had not reported a failure",
            ),
            (
                !is_barred,
                Rule::StopsBesideFailure,
                "after a call beside it failed for good",
            ),
            (
                !entry.is_forgone || allowed.is_harmless,
                Rule::RecoveredStaysFailed,
                "though its fallback has paid",
            ),
        ];
        let earlier = entry.starts;
        entry.starts += 1;
        entry.started_with = Some(payment.clone());
        (entry.body, entry.idle_approvals) = (Body::Running, 0);
        (entry.may_repeat, entry.is_settled) = (false, false);
        if entry.is_amended {
            self.reach(Case::RanAmended);
        }
        for (holds, rule, how) in checks {
            self.require(holds, rule, format_args!("{intent} started {how}"));
        }
        if !allowed.is_harmless {
            self.note_key(intent, key);
        }
        earlier
    }

    pub fn take_effect(&mut self, intent: Intent, allowed: Allowed, key: &str) {
        let entry = self.entry(intent);
        let is_deduplicated = allowed.restarts && entry.key.as_deref() == Some(key);
        let holds = entry.effects == 0 || allowed.is_harmless || is_deduplicated;
        entry.effects += 1;
        self.note(format_args!("{intent} takes effect"));
        self.require(
            holds,
            Rule::OneEffect,
            format_args!("{intent} took effect twice"),
        );
    }

    /// A `#[recorded]` skill runs. It has no key, and each upset may lose its output once.
    pub fn book(&mut self, intent: Intent) {
        let holds = self.entry(intent).effects <= self.upsets;
        self.entry(intent).effects += 1;
        self.note(format_args!("{intent} is booked"));
        self.require(
            holds,
            Rule::OneEffect,
            format_args!("{intent} was booked twice"),
        );
    }
}
