//! Saying why a trial failed, and what to change.
//!
//! The drill cannot see an effect, only the code that ran. So it looks for code that ran more often
//! than in the clean run. The first suspect is the code that was repeated in the fewest trials that
//! passed, and then in the most trials that failed.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::recorder::{MAX_WRITES, Noted, Record, describe};
use super::trial::{Ending, Endless, Played, Problem};
use crate::run::probe::{Code, Visit};
use crate::vocabulary::error::{AgentError, ErrorKind, Fault};
use crate::vocabulary::model::ModelErrorKind;
use crate::vocabulary::text::{Name, one_line};
use crate::vocabulary::tool::{Repetition, ToolFailureKind};

const INTO_A_TOOL: &str = "so it must change nothing. Move its effect into a tool or a \
    `#[recorded]` skill.";
const SAME_CHOICE: &str = "After a restart, the closures of `branch` and `repeat_until` run again \
    and must choose the same, and a nested agent must get the same input. Do not read the clock or a \
    random number there. Read it in a `#[recorded]` skill, and choose by that skill's output.";
const OUTLIVES_TRIAL: &str = "The clean run did not, so something outlives a trial. Make all that \
    changes inside the two closures of `Drill::new`.";
const REAL_WAITS: &str = "If the agent waits for a socket, a file or another thread, add \
    `.real_time()`, since the drill's own clock jumps over such a wait.";

const SEVERAL_SUSPECTS: &str = "The trials do not tell these suspects apart, so change only the \
    one that has the effect.";

/// The fields by which two visits count as the same work. A tool call is identified by its
/// arguments, whatever its turn, and other code by its turn.
#[derive(PartialEq, Eq, Hash)]
struct Work<'a> {
    code: &'a Code,
    agent: &'a Name,
    turn: Option<u32>,
    arguments: Option<&'a str>,
}

impl<'a> Work<'a> {
    fn of(visit: &'a Visit) -> Self {
        Self {
            code: &visit.code,
            agent: &visit.agent,
            turn: visit.arguments.is_none().then_some(visit.turn),
            arguments: visit.arguments.as_deref(),
        }
    }
}

fn visits_by_work(record: &Record) -> HashMap<Work<'_>, Vec<&Noted>> {
    let mut visits = HashMap::<_, Vec<_>>::new();
    for noted in &record.visits {
        let same = visits.entry(Work::of(&noted.visit)).or_default();
        same.push(noted);
    }
    visits
}

/// The visits to one piece of work that was done again. There are at least two.
struct Repeat<'a>(Vec<&'a Noted>);

impl<'a> Repeat<'a> {
    fn work(&self) -> Work<'a> {
        Work::of(&self.0[0].visit)
    }

    fn visit(&self) -> &Visit {
        &self.0[0].visit
    }

    fn sentence(&self) -> String {
        let times = match self.0.len() {
            2 => "twice".to_owned(),
            times => format!("{times} times"),
        };
        let keys = match (&self.visit().key, self.has_one_key()) {
            (None, _) => "",
            (Some(_), true) => ", under one idempotency key",
            (Some(_), false) => ", under different idempotency keys",
        };
        format!("{} ran {times}{keys}.", describe(self.visit()))
    }

    fn has_one_key(&self) -> bool {
        self.0.iter().all(|it| it.visit.key == self.visit().key)
    }

    fn advice(&self) -> String {
        match &self.visit().code {
            Code::Tool { name, repetition } => self.advice_on_tool(name, *repetition),
            Code::Skill {
                name,
                is_repeatable: true,
            } => format!(
                "The skill `{name}` is `#[repeatable]`, so it runs each time that the run goes on. \
                 If it has an effect, mark it `#[recorded]` instead."
            ),
            Code::Skill { name, .. } => format!(
                "The skill `{name}` failed after its effect, and a retry ran it again. Give that \
                 effect a `#[recorded]` skill of its own."
            ),
            Code::Hook(name) | Code::RecoveryHandler(name) => {
                format!("`{name}` may run again for the same step, {INTO_A_TOOL}")
            }
            Code::EventListener { name, .. } => {
                format!("`{name}` hears an event each time that its step is tried, {INTO_A_TOOL}")
            }
            Code::Choice => format!(
                "A run that goes on calls {} again, so it must change nothing and choose the same. \
                 Read the clock or a random number only in a `#[recorded]` skill, and put an effect \
                 there too. Give the agents that it chooses among different names, so that the log \
                 can tell them apart.",
                describe(self.visit())
            ),
            Code::Listener(name) => format!(
                "After a crash, `{name}` may hear the same thing again. Have it skip an id that it \
                 has seen, or move its effect into a tool."
            ),
            Code::Closure(_) | Code::Model | Code::AgentTool(_) => {
                let code = describe(self.visit());
                format!("A run that goes on calls {code} again, {INTO_A_TOOL}")
            }
        }
    }

    fn advice_on_tool(&self, name: &str, repetition: Repetition) -> String {
        match repetition {
            Repetition::Harmless => format!(
                "`{name}` is `#[repeatable]`, which says that it does no harm twice. If it has an \
                 effect, take that off. Use `#[idempotent]` if it hands `cx.idempotency_key()` to \
                 what it changes."
            ),
            _ if !self.has_one_key() => format!(
                "`{name}` was called anew, so no idempotency key could help. Give a nested agent \
                 the same input each time, or a `.key(id)`, and do not have a handler or the model \
                 ask again for a call that may have had its effect."
            ),
            Repetition::Idempotent if self.0[0].is_cut_off => format!(
                "`{name}` is `#[idempotent]`, but its process died at a wait, before it could note \
                 what it had done. Hand `cx.idempotency_key()` to what it changes, so that the \
                 effect and its note are one step, or take the attribute off."
            ),
            Repetition::Idempotent => format!(
                "`{name}` is `#[idempotent]`, which says that one key has one effect. Hand \
                 `cx.idempotency_key()` to what it changes, or take the attribute off."
            ),
            Repetition::Harmful if self.0[0].has_failed => format!(
                "`{name}` returned an error, which says that it may run again. If it may have had \
                 its effect by then, return `OutcomeUnknown`."
            ),
            Repetition::Harmful => format!(
                "An `on_tool_error` handler gave `Recovery::repeat()` for `{name}`, which vouches \
                 that the call had no effect. Look `failure.idempotency_key()` up first, and give \
                 `Recovery::value` if it is there."
            ),
        }
    }
}

pub(super) struct Diagnosis<'a> {
    /// How often the clean run did each piece of work.
    usual: HashMap<Work<'a>, usize>,
    evidence: HashMap<Work<'a>, Evidence>,
}

/// In how many trials a piece of work was done again.
#[derive(Clone, Copy, Default)]
struct Evidence {
    passed: usize,
    failed: usize,
}

impl<'a> Diagnosis<'a> {
    /// Counts the repeats in each trial. If `clean` is `None`, all code that ran twice counts as
    /// repeated.
    pub(super) fn new(clean: Option<&'a Played>, trials: &'a [Played]) -> Self {
        let usual = clean.iter().flat_map(|clean| visits_by_work(&clean.record));
        let mut diagnosis = Self {
            usual: usual.map(|(work, visits)| (work, visits.len())).collect(),
            evidence: HashMap::new(),
        };
        for trial in trials {
            for repeat in diagnosis.repeats(&trial.record) {
                let evidence = diagnosis.evidence.entry(repeat.work()).or_default();
                match trial.problems[..] {
                    [] => evidence.passed += 1,
                    [Problem::Check(_), ..] => evidence.failed += 1,
                    _ => {}
                }
            }
        }
        diagnosis
    }

    /// Gives the work that ran more often than in the clean run, in the order in which it first
    /// ran.
    fn repeats(&self, record: &'a Record) -> Vec<Repeat<'a>> {
        let mut visits = visits_by_work(record);
        let works = record.visits.iter().map(|noted| Work::of(&noted.visit));
        works
            .filter(|work| !matches!(work.code, Code::Model | Code::AgentTool(_)))
            .filter_map(|work| {
                let usual = self.usual.get(&work).copied().unwrap_or(1);
                visits.remove(&work).filter(|visits| visits.len() > usual)
            })
            .map(Repeat)
            .collect()
    }

    /// Gives the lines that say what went wrong, each followed by what to change.
    pub(super) fn explain(&self, trial: &'a Played) -> Vec<String> {
        let mut lines = Vec::new();
        for problem in &trial.problems {
            let (what, advice) = match problem {
                Problem::Check(what) | Problem::Unusable(what) => (one_line(what), None),
                Problem::Unpaged(what) => (
                    format!("Nobody was paged. {}", one_line(what)),
                    Some(
                        "Give the agent an `on_error` listener that works for every stage.".into(),
                    ),
                ),
                Problem::Mismatch(why) => (
                    format!("The run does not fit its own log: {}", one_line(why)),
                    Some(SAME_CHOICE.to_owned()),
                ),
                Problem::Endless(endless) => {
                    let (what, advice) = explain_endless(endless);
                    (one_line(&what), Some(advice))
                }
                Problem::Unprovoked(error) => (
                    format!(
                        "The run failed with no fault: {}",
                        one_line(&error.to_string())
                    ),
                    match trial.fault {
                        None => is_time_out(error).then(|| REAL_WAITS.to_owned()),
                        Some(_) => Some(OUTLIVES_TRIAL.to_owned()),
                    },
                ),
            };
            lines.push(what);
            lines.extend(advice.map(|advice| format!("To change: {advice}")));
        }
        if (trial.problems.iter()).all(|problem| matches!(problem, Problem::Check(_))) {
            lines.extend(self.explain_checks(trial));
        }
        lines
    }

    fn explain_checks(&self, trial: &'a Played) -> Vec<String> {
        let repeats = self.repeats(&trial.record);
        let innocence = |repeat: &Repeat<'a>| {
            let evidence = self.evidence.get(&repeat.work());
            let Evidence { passed, failed } = evidence.copied().unwrap_or_default();
            (passed, Reverse(failed))
        };
        let Some(least) = repeats.iter().map(innocence).min() else {
            let advice = advice_with_no_repeat(trial);
            return vec![
                "No tool, skill, hook or closure ran twice.".to_owned(),
                format!("To change: {advice}"),
            ];
        };
        let is_suspect = |repeat: &&Repeat<'a>| innocence(repeat) == least;
        // A listener hears many events again after any fault, so only a suspect is worth a line.
        let shown = repeats
            .iter()
            .filter(|it| is_suspect(it) || !it.0[0].is_event());
        let mut lines = distinct(shown.map(Repeat::sentence));
        let changes = distinct(repeats.iter().filter(is_suspect).map(Repeat::advice));
        if changes.len() > 1 {
            lines.push(SEVERAL_SUSPECTS.to_owned());
        }
        lines.extend(changes.iter().map(|advice| format!("To change: {advice}")));
        lines
    }
}

fn distinct(lines: impl Iterator<Item = String>) -> Vec<String> {
    let mut seen = HashSet::new();
    lines.filter(|line| seen.insert(line.clone())).collect()
}

/// Gives what happened, and what to change.
fn explain_endless(endless: &Endless) -> (String, String) {
    let waits = format!("Give its last step a time-out, or raise `time_limit`. {REAL_WAITS}");
    let (how, advice) = match endless {
        Endless::Waiting(limit) => (
            format!("It is still going after {limit:?}."),
            waits.as_str(),
        ),
        Endless::Stuck(limit) => (
            format!("Its process is still at work after {limit:?} of real time."),
            "Look for a loop that never sleeps, a call that blocks, or a `spawn_blocking` that does \
             not return. Each holds the paused clock still, and keeps its process from ending. If \
             the trial is only slow, raise `watchdog`.",
        ),
        Endless::Writing => (
            format!("It is still going after {MAX_WRITES} writes."),
            "Give the loop in its last steps an end, or the agent a budget.",
        ),
        Endless::Asking(tool) => (
            format!("One call of `{tool}` asks for approval again after every answer."),
            "An approval holds only for the reason that the person saw. Have the hook give the same \
             reason each time, with no clock or random number in it.",
        ),
        Endless::Queued => (
            "It waits for another run of its session, which the agent submitted.".to_owned(),
            "Submit that run in a session of its own.",
        ),
        Endless::Checking(limit) => {
            let what = format!("A check never ends. It still waits after {limit:?} of real time.");
            return (
                what,
                "Have it wait for nothing that the trial may have left undone.".into(),
            );
        }
    };
    (format!("The run never ends. {how}"), advice.to_owned())
}

fn is_time_out(error: &AgentError) -> bool {
    match error.kind() {
        ErrorKind::Tool(failure) => {
            failure.kind() == ToolFailureKind::TimedOut
                || (failure.error().and_then(|it| it.downcast_ref())).is_some_and(is_time_out)
        }
        ErrorKind::Model { error, .. } => error.kind() == ModelErrorKind::Timeout,
        ErrorKind::Hook { fault, .. }
        | ErrorKind::Prompt { fault, .. }
        | ErrorKind::Validator { fault, .. } => matches!(fault, Fault::Timeout(_)),
        _ => false,
    }
}

fn advice_with_no_repeat(trial: &Played) -> &'static str {
    match (&trial.fault, &trial.ending) {
        (None, _) => "The check must hold for a run with no fault.",
        (_, Ending::Answered) => {
            "See whether a handler gave a result for a call that did not run, or did its work a \
             second way. An effect in `prepare`, in a listener to updates or in the closure that \
             makes the agent can be repeated too."
        }
        _ => {
            "The run stopped early, as a fault may make it do. Have `check` say \"at most once\", \
             and put \"exactly once\" in `check_answer`. If it does so, see whether something \
             outlives a trial: the first closure of `Drill::new` must make a new world each time."
        }
    }
}
