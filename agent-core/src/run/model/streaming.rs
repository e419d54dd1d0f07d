//! Where a model's streamed text goes. Subscribers get the text of one model at a time.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use tokio::time::Instant;

use super::{ModelCall, RequestTemplate};
use crate::run::delivery::emit;
use crate::run::lineage::Lineage;
use crate::run::state::RunState;
use crate::slots::hook_inputs::PendingOutput;
use crate::vocabulary::content::Content;
use crate::vocabulary::event::EventKind;
use crate::vocabulary::format::PartialAnswer;
use crate::vocabulary::model::{Purpose, Streamed};
use crate::vocabulary::sync::unpoisoned;

pub(super) trait TextSink: Sync {
    /// Takes the next piece of text or reasoning. An empty `delta` says only that the model is
    /// still at work.
    fn push(&self, kind: Streamed, delta: &str);

    /// Voids the text and reasoning so far.
    fn discard(&self);
}

/// Emits the `*_update` events of a reply, if it is for the user.
pub(super) struct Updates<'a> {
    run: &'a RunState,
    template: &'a RequestTemplate,
    purpose: Purpose,
    hold: Hold,
    has_held_text: AtomicBool,
    has_text: AtomicBool,
    has_reasoning: AtomicBool,
    /// The parser of a typed answer. It is made at the first text, if anybody wants `output_update`
    /// events then.
    answer: Mutex<Option<Box<PartialAnswer>>>,
}

/// Whether the `output` hooks keep a reply's text from being streamed, and for how long.
#[derive(Clone, Copy, PartialEq)]
enum Hold {
    None,
    /// The answer is sent whole once it has passed them.
    UntilPassed,
    /// The text is never sent. An outer run has a hook that will not see this answer here, and may
    /// still refuse it as the outer run's own.
    ForGood,
}

impl Hold {
    fn of(run: &RunState) -> Self {
        let holding = |lineage: &Lineage| {
            let hooks = lineage.handlers::<PendingOutput>("").into_iter();
            Vec::from_iter(
                hooks
                    .filter(|hook| !hook.allows_streaming)
                    .map(|hook| hook.id),
            )
        };
        let own = holding(&run.lineage);
        let around = std::iter::successors(run.lineage.outer(), |lineage| lineage.outer());
        match around.flat_map(holding).all(|hook| own.contains(&hook)) {
            false => Self::ForGood,
            true if own.is_empty() => Self::None,
            true => Self::UntilPassed,
        }
    }
}

impl ModelCall<'_> {
    /// Whether the text of a finished reply must be kept from the user. Only an answer passes the
    /// `output` hooks, so they never release the text of another reply.
    pub(crate) fn holds_back(&self, is_answer: bool) -> bool {
        match Hold::of(self.run) {
            Hold::None => false,
            Hold::UntilPassed => !is_answer,
            Hold::ForGood => true,
        }
    }

    /// Sends an answer that was held back, as the `output` hooks have left it.
    pub(crate) fn release(&self, answer: &str) {
        if !answer.is_empty() {
            Updates::new(self.run, self.template, self.purpose).push_text(answer);
        }
    }
}

impl<'a> Updates<'a> {
    pub(super) fn new(run: &'a RunState, template: &'a RequestTemplate, purpose: Purpose) -> Self {
        Self {
            run,
            template,
            purpose,
            hold: Hold::of(run),
            has_held_text: AtomicBool::new(false),
            has_text: AtomicBool::new(false),
            has_reasoning: AtomicBool::new(false),
            answer: Mutex::default(),
        }
    }

    /// Whether text was streamed that is to be sent once it has passed the hooks.
    pub(super) fn is_holding_text(&self) -> bool {
        self.hold == Hold::UntilPassed && self.has_held_text.load(Ordering::Relaxed)
    }

    fn push_text(&self, delta: &str) {
        let (delivery, discard) = (&self.run.delivery, false);
        let is_first = !self.has_text.swap(true, Ordering::Relaxed);
        emit!(
            delivery,
            MessageUpdate {
                delta: delta.into(),
                discard
            }
        );
        if self.template.output_schema.is_none() {
            return;
        }
        let mut answer = unpoisoned(self.answer.lock());
        if is_first && self.run.lineage.wants_event(EventKind::OutputUpdate) {
            *answer = Some(Box::new(PartialAnswer::new(self.template.wraps_output)));
        }
        let output = answer.as_mut().and_then(|answer| answer.push(delta));
        drop(answer);
        if let Some(output) = output {
            emit!(
                delivery,
                OutputUpdate {
                    output: Arc::new(output),
                    discard
                }
            );
        }
    }
}

impl TextSink for Updates<'_> {
    fn push(&self, kind: Streamed, delta: &str) {
        match (kind, self.hold) {
            _ if delta.is_empty() || !self.purpose.is_for_user() => {}
            (Streamed::Text, Hold::None) => self.push_text(delta),
            (Streamed::Text, _) => self.has_held_text.store(true, Ordering::Relaxed),
            // Reasoning is not sent, because no hook sees it and it may contain what a hook would
            // redact from the answer.
            (Streamed::Reasoning, Hold::UntilPassed | Hold::ForGood) => {}
            (Streamed::Reasoning, Hold::None) => {
                self.has_reasoning.store(true, Ordering::Relaxed);
                emit!(
                    self.run.delivery,
                    ReasoningUpdate {
                        delta: delta.into(),
                        discard: false
                    }
                );
            }
        }
    }

    fn discard(&self) {
        self.has_held_text.store(false, Ordering::Relaxed);
        let (delivery, discard) = (&self.run.delivery, true);
        if self.has_reasoning.swap(false, Ordering::Relaxed) {
            emit!(
                delivery,
                ReasoningUpdate {
                    delta: Content::default(),
                    discard
                }
            );
        }
        if self.has_text.swap(false, Ordering::Relaxed) {
            emit!(
                delivery,
                MessageUpdate {
                    delta: Content::default(),
                    discard
                }
            );
        }
        let answer = unpoisoned(self.answer.lock()).take();
        if answer.is_some_and(|answer| answer.was_shown()) {
            emit!(
                delivery,
                OutputUpdate {
                    output: Arc::default(),
                    discard
                }
            );
        }
    }
}

/// Shares a sink among the members of a failover, several of which may stream at once.
///
/// The first to speak keeps the sink until it fails, falls silent or loses. The others' text is
/// held back, and is sent whole when the sink passes to them.
pub(super) struct SharedSink<'a> {
    sink: &'a dyn TextSink,
    state: Mutex<Speakers>,
}

struct Speakers {
    current: Option<usize>,
    members: Vec<Speaker>,
}

#[derive(Clone, Default)]
struct Speaker {
    text: String,
    reasoning: String,
    last_heard: Option<Instant>,
    is_silent: bool,
}

impl<'a> SharedSink<'a> {
    pub(super) fn new(sink: &'a dyn TextSink, members: usize) -> Self {
        let speakers = Speakers {
            current: None,
            members: vec![Speaker::default(); members],
        };
        Self {
            sink,
            state: Mutex::new(speakers),
        }
    }

    pub(super) fn for_member(&self, member: usize) -> MemberSink<'_> {
        MemberSink {
            shared: self,
            member,
        }
    }

    pub(super) fn last_heard(&self, member: usize) -> Option<Instant> {
        unpoisoned(self.state.lock()).members[member].last_heard
    }

    pub(super) fn is_silent(&self, member: usize) -> bool {
        unpoisoned(self.state.lock()).members[member].is_silent
    }

    /// Lets the next member that speaks take the sink from this one.
    pub(super) fn mark_silent(&self, member: usize) {
        unpoisoned(self.state.lock()).members[member].is_silent = true;
    }

    pub(super) fn pass_to(&self, member: usize) {
        let mut state = unpoisoned(self.state.lock());
        let previous = state.current.replace(member);
        if previous == Some(member) {
            return;
        }
        let Speaker {
            text, reasoning, ..
        } = state.members[member].clone();
        drop(state);
        if previous.is_some() {
            self.sink.discard();
        }
        self.sink.push(Streamed::Reasoning, &reasoning);
        self.sink.push(Streamed::Text, &text);
    }
}

pub(super) struct MemberSink<'a> {
    shared: &'a SharedSink<'a>,
    member: usize,
}

impl TextSink for MemberSink<'_> {
    fn push(&self, kind: Streamed, delta: &str) {
        let mut state = unpoisoned(self.shared.state.lock());
        let speaker = &mut state.members[self.member];
        match kind {
            Streamed::Text => speaker.text += delta,
            Streamed::Reasoning => speaker.reasoning += delta,
        }
        speaker.last_heard = Some(Instant::now());
        speaker.is_silent = false;
        let current = state.current;
        let is_free = current.is_none_or(|current| state.members[current].is_silent);
        drop(state);

        if current == Some(self.member) {
            self.shared.sink.push(kind, delta);
        } else if is_free && !delta.is_empty() {
            self.shared.pass_to(self.member);
        } else {
            self.shared.sink.push(kind, "");
        }
    }

    fn discard(&self) {
        let mut state = unpoisoned(self.shared.state.lock());
        state.members[self.member].text.clear();
        state.members[self.member].reasoning.clear();
        let had_sink = state
            .current
            .take_if(|current| *current == self.member)
            .is_some();
        drop(state);
        if had_sink {
            self.shared.sink.discard();
        }
    }
}
