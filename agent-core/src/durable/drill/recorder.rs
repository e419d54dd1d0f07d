//! Recording the steps of one trial, and injecting its fault when the run reaches that fault's
//! place.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use tokio_util::sync::CancellationToken;

use super::fault::{Fault, FaultKind, Loss, Place, Subject};
use crate::durable::store::Store;
use crate::durable::store::backend::RunKey;
use crate::durable::store::faults::{Fate, WriteKind};
use crate::durable::store::request::Change;
use crate::run::probe::{Code, Interference, Probe, Visit, VisitId};
use crate::vocabulary::error::Fault as Failure;
use crate::vocabulary::sync::{BoxFuture, unpoisoned};
use crate::vocabulary::text::{Name, one_line, shortened};
use crate::vocabulary::tool::OutcomeUnknown;

/// A paused clock never times a busy loop out, so a run is also stopped after this many writes.
pub(super) const MAX_WRITES: usize = 20_000;

/// A drill tries a crash at this many of the first waits of a tool or skill, and at as many of its
/// last.
const WAITS_AT_EACH_END: usize = 4;

/// All that happened in one trial.
#[derive(Clone, Default)]
pub(super) struct Record {
    pub(super) steps: Vec<String>,
    pub(super) visits: Vec<Noted>,
    /// The faults that the run had a place for. Only the clean run collects them.
    pub(super) openings: Vec<Fault>,
    /// Which of the steps is the fault, if it has happened.
    pub(super) struck_at: Option<usize>,
    /// The `on_error` listeners that were shown each error, by its id. An error is here if its run
    /// had any such listener.
    pub(super) pages: HashMap<String, Vec<Name>>,
    counts: BTreeMap<Subject, usize>,
}

#[derive(Clone)]
pub(super) struct Noted {
    pub(super) visit: Visit,
    /// The code returned an error of its own.
    pub(super) has_failed: bool,
    /// The process died at one of its waits.
    pub(super) is_cut_off: bool,
    place: Option<Place>,
    waits: usize,
}

impl Noted {
    pub(super) fn is_event(&self) -> bool {
        matches!(self.visit.code, Code::EventListener { .. })
    }

    /// Whether the code has waits of its own to crash at. A tool that only runs an agent has none,
    /// since that agent's steps get their own faults.
    fn has_own_body(&self) -> bool {
        matches!(self.visit.code, Code::Tool { .. } | Code::Skill { .. })
    }
}

impl Record {
    fn next_place(&mut self, subject: Subject) -> Place {
        let count = self.counts.entry(subject.clone()).or_default();
        *count += 1;
        let number = *count;
        Place { subject, number }
    }

    fn add(&mut self, visit: Visit, place: Option<Place>) -> VisitId {
        // Event listeners are left out of the steps, since their many calls would hide the rest.
        if !matches!(visit.code, Code::EventListener { .. }) {
            self.steps.push(format!("{} runs", describe(&visit)));
        }
        self.visits.push(Noted {
            visit,
            has_failed: false,
            is_cut_off: false,
            place,
            waits: 0,
        });
        VisitId(self.visits.len() - 1)
    }

    pub(super) fn is_endless(&self) -> bool {
        (self.counts.get(&Subject::Write)).is_some_and(|writes| *writes > MAX_WRITES)
    }
}

/// Names a piece of code in a sentence.
pub(super) fn describe(visit: &Visit) -> String {
    let Visit { agent, turn, .. } = visit;
    let arguments = shortened(visit.arguments.as_deref().unwrap_or_default(), 80);
    one_line(&match &visit.code {
        Code::Model => format!("the model of `{agent}` in turn {turn}"),
        Code::Tool { name, .. } | Code::AgentTool(name) => format!("`{name}` {arguments}"),
        Code::Skill { name, .. } => format!("the skill `{name}` of `{agent}`"),
        Code::Closure(closure) => format!("{closure} in `{agent}`"),
        Code::Choice => format!("the closure that chooses in `{agent}`"),
        Code::EventListener { name, kind } => format!("`{name}`, for `{kind}` in turn {turn},"),
        Code::Hook(name) | Code::RecoveryHandler(name) | Code::Listener(name) => {
            format!("`{name}`")
        }
    })
}

/// The run that a process is working on, and the means to disturb it.
#[derive(Clone)]
pub(super) struct Target {
    pub(super) store: Store,
    pub(super) run: RunKey,
    pub(super) crash: CancellationToken,
}

pub(super) struct Recorder {
    /// It is `None` in the clean run.
    pub(super) fault: Option<Fault>,
    record: Mutex<Record>,
    target: Mutex<Option<Target>>,
    is_abandoned: AtomicBool,
}

impl Recorder {
    pub(super) fn new(fault: Option<Fault>) -> Self {
        Self {
            fault,
            record: Mutex::default(),
            target: Mutex::default(),
            is_abandoned: AtomicBool::new(false),
        }
    }

    pub(super) fn record(&self) -> MutexGuard<'_, Record> {
        unpoisoned(self.record.lock())
    }

    pub(super) fn aim_at(&self, target: Target) {
        *unpoisoned(self.target.lock()) = Some(target);
    }

    fn target(&self) -> Option<Target> {
        unpoisoned(self.target.lock()).clone()
    }

    /// Whether the process has crashed. Its other tasks may be polled once more before its runtime
    /// is dropped, and must record nothing then.
    fn is_dead(&self) -> bool {
        (self.target()).is_some_and(|target| target.crash.is_cancelled())
    }

    fn crash(&self) -> Interference {
        if let Some(target) = self.target() {
            target.crash.cancel();
        }
        Interference::Halt
    }

    /// Kills the process as soon as its code lets go of the thread, and keeps a new one from
    /// starting.
    pub(super) fn abandon(&self) {
        self.is_abandoned.store(true, Ordering::SeqCst);
        self.crash();
    }

    pub(super) fn is_abandoned(&self) -> bool {
        self.is_abandoned.load(Ordering::SeqCst)
    }

    pub(super) fn step(&self, step: impl Display) {
        self.record().steps.push(one_line(&step.to_string()));
    }

    /// Gives whether the trial's fault is this one and is to happen now. In the clean run, it
    /// records the fault as a possible trial instead.
    fn strikes(&self, kind: FaultKind, place: &Place) -> bool {
        let place = place.clone();
        let (opening, record) = (Fault { kind, place }, &mut *self.record());
        let Some(fault) = &self.fault else {
            record.openings.push(opening);
            return false;
        };
        let strikes = *fault == opening && record.struck_at.is_none();
        if strikes {
            record.struck_at = Some(record.steps.len());
            record.steps.push(format!("FAULT: {fault}"));
        }
        strikes
    }

    /// Does what `strikes` does for a body's last waits, which are known only once the body has
    /// ended. `waits` is how often it waited in all.
    fn strikes_at_last_waits(&self, place: &Place, waits: usize) -> bool {
        let Some(fault) = &self.fault else {
            let earlier = WAITS_AT_EACH_END.max(waits.saturating_sub(WAITS_AT_EACH_END));
            for wait in earlier + 1..=waits {
                self.strikes(FaultKind::CrashAtWait(wait), place);
            }
            return false;
        };
        // In real time a body may wait less often than it did in the clean run. The process then
        // dies at the body's end instead.
        matches!(fault.kind, FaultKind::CrashAtWait(_)) && self.strikes(fault.kind, place)
    }

    pub(super) fn fate_of(&self, kind: WriteKind) -> Fate {
        if kind == WriteKind::Upkeep {
            return Fate::Made;
        }
        let place = self.record().next_place(Subject::Write);
        let is_over = self.is_abandoned() || self.record().is_endless();
        if is_over || self.strikes(FaultKind::CrashBefore, &place) {
            Fate::CrashBefore
        } else if self.strikes(FaultKind::CrashAfter, &place) {
            Fate::CrashAfter
        } else {
            Fate::Made
        }
    }

    /// Gives whether the run has been cancelled in place of an answer.
    pub(super) async fn cancels_at_approval(&self) -> bool {
        let place = self.record().next_place(Subject::Approval);
        self.cancels_at(&place).await
    }

    async fn cancels_at(&self, place: &Place) -> bool {
        let target = self
            .strikes(FaultKind::Cancel, place)
            .then(|| self.target());
        let Some(Target { store, run, .. }) = target.flatten() else {
            return false;
        };
        // This is refused if the step belongs to an agent that has outlived the run.
        store.change(run, Change::Cancel).await.is_ok()
    }
}

impl Probe for Recorder {
    fn note(&self, visit: Visit) {
        if !self.is_dead() {
            self.record().add(visit, None);
        }
    }

    fn note_pagers(&self, error: &str) {
        if !self.is_dead() {
            self.record().pages.entry(error.to_owned()).or_default();
        }
    }

    fn note_page(&self, listener: &Name, error: &str) {
        if !self.is_dead() {
            let pages = &mut self.record().pages;
            let listeners = pages.entry(error.to_owned()).or_default();
            listeners.push(listener.clone());
        }
    }

    fn before(&self, visit: Visit) -> BoxFuture<'_, Result<VisitId, Interference>> {
        Box::pin(async move {
            if self.is_dead() {
                return Err(Interference::Halt);
            }
            let (subject, can_fail) = match &visit.code {
                Code::Tool { name, .. } => (Subject::Tool(name.clone()), true),
                Code::AgentTool(name) => (Subject::Tool(name.clone()), false),
                Code::Skill { name, .. } => (Subject::Skill(name.clone()), false),
                _ => (Subject::Model, true),
            };
            let place = self.record().next_place(subject);
            if can_fail && self.strikes(FaultKind::Fail, &place) {
                return Err(Interference::Fail(Failure::error("the drill made it fail")));
            }
            self.cancels_at(&place).await;
            Ok(self.record().add(visit, Some(place)))
        })
    }

    fn at_wait(&self, VisitId(index): VisitId) -> Result<(), Interference> {
        let (place, wait) = {
            let noted = &mut self.record().visits[index];
            noted.waits += usize::from(noted.has_own_body());
            (noted.place.clone(), noted.waits)
        };
        let is_open = self.fault.is_some() || (1..=WAITS_AT_EACH_END).contains(&wait);
        match place.filter(|_| is_open) {
            Some(place) if self.strikes(FaultKind::CrashAtWait(wait), &place) => {
                self.record().visits[index].is_cut_off = true;
                Err(self.crash())
            }
            _ => Ok(()),
        }
    }

    fn after(&self, VisitId(index): VisitId, error: Option<String>) -> Result<(), Interference> {
        let Noted {
            visit,
            place,
            waits,
            ..
        } = {
            let noted = &mut self.record().visits[index];
            noted.has_failed = error.is_some();
            noted.clone()
        };
        if let Some(error) = error {
            self.step(format_args!("{} fails: {error}", describe(&visit)));
        }
        let Some(place) = place.filter(|_| visit.code != Code::Model) else {
            return Ok(());
        };
        if self.strikes_at_last_waits(&place, waits) || self.strikes(FaultKind::CrashAfter, &place)
        {
            return Err(self.crash());
        }
        if !matches!(visit.code, Code::Tool { .. }) {
            return Ok(());
        }
        let loses = |loss| self.strikes(FaultKind::LoseAnswer(loss), &place);
        let failure = if loses(Loss::Interruption) {
            Failure::error(OutcomeUnknown::new("the drill lost its answer"))
        } else if let Some(timeout) = visit.timeout.filter(|_| loses(Loss::TimeOut)) {
            Failure::Timeout(timeout)
        } else if loses(Loss::Panic) {
            Failure::Panic("the drill made it panic".to_owned())
        } else {
            return Ok(());
        };
        Err(Interference::Fail(failure))
    }

    fn after_hook(&self) -> Result<(), Interference> {
        if self.is_dead() {
            return Err(Interference::Halt);
        }
        let place = self.record().next_place(Subject::Hook);
        match self.strikes(FaultKind::CrashAfter, &place) {
            true => Err(self.crash()),
            false => Ok(()),
        }
    }

    fn has_struck(&self) -> bool {
        self.record().struck_at.is_some()
    }
}
