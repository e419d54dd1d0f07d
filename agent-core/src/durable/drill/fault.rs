//! What a drill does to a run, and where.

use std::fmt;

use crate::vocabulary::text::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum FaultKind {
    CrashBefore,
    /// The process dies as a body comes to this wait, which counts from 1.
    CrashAtWait(usize),
    CrashAfter,
    Fail,
    LoseAnswer(Loss),
    Cancel,
}

/// The ways to lose a tool's answer that a handler can tell apart.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Loss {
    Interruption,
    TimeOut,
    Panic,
}

/// Something that happens several times in a run, and is counted.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Subject {
    Write,
    Model,
    Tool(Name),
    Skill(Name),
    Hook,
    Approval,
}

/// One occurrence of a subject. It is identified by its number, since ids differ between trials and
/// the order does not.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Place {
    pub(super) subject: Subject,
    /// The number of the occurrence, counted from 1.
    pub(super) number: usize,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Fault {
    pub(super) kind: FaultKind,
    pub(super) place: Place,
}

impl Fault {
    /// The name that `Drill::only` takes.
    pub(super) fn name(&self) -> String {
        let kind = match (self.kind, &self.place.subject) {
            (FaultKind::CrashBefore, _) => "crash-before",
            (FaultKind::CrashAtWait(wait), _) => &format!("crash-at-wait-{wait}-of"),
            (FaultKind::CrashAfter, Subject::Write) => "crash-after",
            (FaultKind::CrashAfter, _) => "crash-in",
            (FaultKind::Fail, _) => "fail",
            (FaultKind::LoseAnswer(Loss::Interruption), _) => "lose-answer-of",
            (FaultKind::LoseAnswer(Loss::TimeOut), _) => "time-out",
            (FaultKind::LoseAnswer(Loss::Panic), _) => "panic-in",
            (FaultKind::Cancel, _) => "cancel-at",
        };
        let number = self.place.number;
        match &self.place.subject {
            Subject::Write => format!("{kind}-write-{number}"),
            Subject::Model => format!("{kind}-model-{number}"),
            Subject::Tool(name) => format!("{kind}-tool-{name}-{number}"),
            Subject::Skill(name) => format!("{kind}-skill-{name}-{number}"),
            Subject::Hook => format!("{kind}-hook-{number}"),
            Subject::Approval => format!("{kind}-approval-{number}"),
        }
    }

    /// Whether it is an error, after which whoever is on call would retry the run.
    pub(super) fn is_error(&self) -> bool {
        matches!(self.kind, FaultKind::Fail | FaultKind::LoseAnswer(_))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.number;
        match &self.subject {
            Subject::Write => write!(f, "write {number} to the store"),
            Subject::Model => write!(f, "model call {number}"),
            Subject::Tool(name) => write!(f, "call {number} of `{name}`"),
            Subject::Skill(name) => write!(f, "run {number} of the skill `{name}`"),
            Subject::Hook => write!(f, "hook call {number}"),
            Subject::Approval => write!(f, "approval {number}"),
        }
    }
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let place = &self.place;
        match (self.kind, &place.subject) {
            (FaultKind::CrashBefore, _) => write!(f, "the process dies before {place}"),
            (FaultKind::CrashAtWait(wait), _) => {
                write!(f, "the process dies in {place}, at wait {wait} of its body")
            }
            (FaultKind::CrashAfter, Subject::Write) => write!(f, "the process dies after {place}"),
            (FaultKind::CrashAfter, _) => {
                write!(f, "the process dies in {place}, once its body has run")
            }
            (FaultKind::Fail, Subject::Model) => write!(f, "{place} fails for good"),
            (FaultKind::Fail, _) => write!(f, "{place} fails before its body"),
            (FaultKind::LoseAnswer(loss), _) => match loss {
                Loss::Interruption => write!(f, "{place} runs, and its answer is lost"),
                Loss::TimeOut => write!(f, "{place} runs, and then times out"),
                Loss::Panic => write!(f, "{place} runs, and then panics"),
            },
            (FaultKind::Cancel, _) => write!(f, "the run is cancelled at {place}"),
        }
    }
}
