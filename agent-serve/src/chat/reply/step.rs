//! The last step of the assistant's message. The protocol can take back that step and nothing earlier,
//! so text that may yet turn out void always has a step to itself.

use std::mem::take;

use crate::chat::chunk::Chunk;

#[derive(Default)]
pub(super) struct Step {
    holds: Holds,
    /// Counts the replies, for the ids of their parts.
    replies: usize,
    /// Counts the steps.
    number: usize,
    /// A draft had to make way for a call, so the rest of it waits for the whole reply.
    has_dropped_draft: bool,
}

#[derive(Default)]
enum Holds {
    /// The message has no step yet.
    #[default]
    NoStep,
    Nothing,
    /// What the model has streamed of a reply that is not whole.
    Draft(Draft),
    /// An answer, which a validator may still refuse.
    Answer(String),
    /// Parts that will stay.
    Kept,
}

#[derive(Default)]
struct Draft {
    reasoning: String,
    text: String,
}

impl Step {
    /// Leaves the message with an empty last step.
    pub(super) fn begin(&mut self, out: &mut Vec<Chunk>) {
        match std::mem::replace(&mut self.holds, Holds::Nothing) {
            Holds::Nothing => {}
            Holds::NoStep => out.push(Chunk::StartStep),
            Holds::Draft(_) | Holds::Answer(_) => out.push(Chunk::ResetStep),
            Holds::Kept => {
                self.number += 1;
                out.extend([Chunk::FinishStep, Chunk::StartStep]);
            }
        }
    }

    pub(super) fn stream_reasoning(&mut self, delta: &str, out: &mut Vec<Chunk>) {
        if !self.has_dropped_draft {
            self.extend(delta, "", out);
        }
    }

    pub(super) fn stream_text(&mut self, delta: &str, out: &mut Vec<Chunk>) {
        if !self.has_dropped_draft {
            self.extend("", delta, out);
        }
    }

    pub(super) fn void_draft(&mut self, out: &mut Vec<Chunk>) {
        self.has_dropped_draft = false;
        if matches!(self.holds, Holds::Draft(_)) {
            self.begin(out);
        }
    }

    /// Completes the draft, or replaces it if the whole reply does not begin with it.
    pub(super) fn reply(
        &mut self,
        reasoning: &str,
        text: &str,
        is_answer: bool,
        out: &mut Vec<Chunk>,
    ) {
        self.write_whole(reasoning, text, out);
        self.holds = match is_answer {
            true => Holds::Answer(text.to_owned()),
            false => Holds::Kept,
        };
    }

    pub(super) fn keep_answer(&mut self) {
        if matches!(self.holds, Holds::Answer(_)) {
            self.holds = Holds::Kept;
        }
    }

    pub(super) fn void_answer(&mut self, out: &mut Vec<Chunk>) {
        if matches!(self.holds, Holds::Answer(_)) {
            self.begin(out);
        }
    }

    pub(super) fn number(&self) -> usize {
        self.number
    }

    /// Makes the run's answer the message's last text. A tool or a member may have given it.
    pub(super) fn end_with_answer(&mut self, answer: &str, out: &mut Vec<Chunk>) {
        if !matches!(&self.holds, Holds::Answer(shown) if shown == answer) {
            self.begin(out);
            self.write_whole("", answer, out);
        }
    }

    /// Makes room for a call, in a step of its own if it `needs_new_step`.
    pub(super) fn admit_call(&mut self, needs_new_step: bool, out: &mut Vec<Chunk>) {
        self.has_dropped_draft |= matches!(self.holds, Holds::Draft(_));
        if needs_new_step || !matches!(self.holds, Holds::Kept) {
            self.begin(out);
        }
        self.holds = Holds::Kept;
    }

    fn write_whole(&mut self, reasoning: &str, text: &str, out: &mut Vec<Chunk>) {
        let rest = match &self.holds {
            Holds::Draft(draft) => draft.rest_of(reasoning, text),
            _ => None,
        };
        if rest.is_none() {
            self.begin(out);
        }
        let (more_reasoning, more_text) = rest.unwrap_or((reasoning, text));
        self.extend(more_reasoning, more_text, out);
        let id = self.part_id();
        match (reasoning, text) {
            ("", "") => {}
            (_, "") => out.push(Chunk::ReasoningEnd { id }),
            _ => out.push(Chunk::TextEnd { id }),
        }
        self.replies += 1;
        self.has_dropped_draft = false;
    }

    /// Adds to the draft. Reasoning that comes after text is left for the whole reply to bring.
    fn extend(&mut self, reasoning: &str, text: &str, out: &mut Vec<Chunk>) {
        let mut draft = match &mut self.holds {
            Holds::Draft(draft) => take(draft),
            _ => {
                self.begin(out);
                Draft::default()
            }
        };
        let id = || self.part_id();
        if !reasoning.is_empty() && draft.text.is_empty() {
            out.extend(
                draft
                    .reasoning
                    .is_empty()
                    .then(|| Chunk::ReasoningStart { id: id() }),
            );
            let delta = reasoning.to_owned();
            out.push(Chunk::ReasoningDelta { id: id(), delta });
            draft.reasoning += reasoning;
        }
        if !text.is_empty() {
            if draft.text.is_empty() {
                let has_reasoning = !draft.reasoning.is_empty();
                out.extend(has_reasoning.then(|| Chunk::ReasoningEnd { id: id() }));
                out.push(Chunk::TextStart { id: id() });
            }
            let delta = text.to_owned();
            out.push(Chunk::TextDelta { id: id(), delta });
            draft.text += text;
        }
        self.holds = Holds::Draft(draft);
    }

    fn part_id(&self) -> String {
        self.replies.to_string()
    }
}

impl Draft {
    /// Gives the reasoning and the text that would make this the whole reply, if any would.
    fn rest_of<'a>(&self, reasoning: &'a str, text: &'a str) -> Option<(&'a str, &'a str)> {
        let reasoning = reasoning.strip_prefix(&self.reasoning)?;
        let text = text.strip_prefix(&self.text)?;
        (reasoning.is_empty() || self.text.is_empty()).then_some((reasoning, text))
    }
}
