//! The note that compaction leaves of the calls that it drops, so that a model does not make them
//! a second time.
//!
//! The note is one message. It is taken out before the history shrinks and put back after, so no
//! strategy can drop it. Sessions keep it as text, so a later compaction reads it back from that.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::fmt::Write;

use crate::vocabulary::compaction::Overflow;
use crate::vocabulary::message::{ABANDONED, HOOK_BROKE, Message, NOT_RUN, ToolResult};
use crate::vocabulary::text::{one_line, shortened};
use crate::vocabulary::tool::{Repetition, Tools};

const HEADING: &str = "You have already made these calls, in turns that were left out:";
const LISTED: &str = "- ";
const COUNTED: &str = " earlier calls of ";
const MAX_LISTED: usize = 100;
const BRIEF_CHARS: usize = 120;

#[derive(Default)]
pub(super) struct DroppedCalls {
    /// A line for each of the newest calls. Each begins with its tool's name and a space.
    listed: VecDeque<String>,
    /// How many older calls each tool has had.
    counted: BTreeMap<String, u64>,
    /// One of the calls was made after the run's input, so the note must stand after that too.
    follows_input: bool,
}

impl DroppedCalls {
    /// Gives the note that `messages` have, and the history without it.
    pub(super) fn take_from(messages: &[Message], input_at: usize) -> (Self, Overflow) {
        let mut history = Overflow {
            messages: messages.to_vec(),
            input_at,
        };
        let mut dropped = Self::default();
        let is_note = |message: &Message| {
            message.is_synthetic() && message.content().text().starts_with(HEADING)
        };
        if let Some(place) = messages.iter().position(is_note) {
            let note = history.messages.remove(place);
            dropped.follows_input = place > input_at;
            history.input_at -= usize::from(place < input_at);
            for line in note.content().text().lines().skip(1) {
                dropped.read(line);
            }
        }
        (dropped, history)
    }

    fn read(&mut self, line: &str) {
        if let Some(call) = line.strip_prefix(LISTED) {
            self.listed.push_back(call.to_owned());
        } else if let Some((count, tool)) = line.split_once(COUNTED) {
            let count = count.parse().unwrap_or(1);
            self.counted.insert(tool.to_owned(), count);
        }
    }

    /// Adds the calls that `before` has and `after` lacks, unless their tools are repeatable.
    pub(super) fn add_missing(&mut self, before: &Overflow, after: &[Message], tools: &Tools) {
        let calls = after.iter().flat_map(Message::tool_calls);
        let kept = HashSet::<&str>::from_iter(calls.map(|call| call.id()));
        let mut missing = HashMap::new();
        for (place, message) in before.messages.iter().enumerate() {
            let calls = message.tool_calls().iter();
            missing.extend(
                calls
                    .filter(|call| !kept.contains(call.id()))
                    .map(|call| (call.id(), call.arguments())),
            );
            let Message::Tool(result) = message else {
                continue;
            };
            // An agent that is used as a tool is repeatable only within one call. A new call would
            // do all its work again, so its calls are listed.
            let is_harmless = tools
                .find(result.tool())
                .is_some_and(|(spec, _)| spec.repetition == Repetition::Harmless && !spec.is_agent);
            if let Some(arguments) = missing.remove(result.call_id()).filter(|_| !is_harmless) {
                let (tool, arguments) = (brief(result.tool()), brief(arguments));
                let line = format!("{tool} {arguments} {}", ending(result));
                self.listed.push_back(line);
                self.follows_input |= place > before.input_at;
            }
        }
        for line in self
            .listed
            .drain(..self.listed.len().saturating_sub(MAX_LISTED))
        {
            let tool = line.split(' ').next().unwrap_or_default();
            let count = self.counted.entry(tool.to_owned()).or_default();
            *count = count.saturating_add(1);
        }
    }

    pub(super) fn put_into(self, history: &mut Overflow) {
        if self.listed.is_empty() {
            return;
        }
        let mut note = HEADING.to_owned();
        for (tool, count) in &self.counted {
            let _ = write!(note, "\n{count}{COUNTED}{tool}");
        }
        for line in &self.listed {
            let _ = write!(note, "\n{LISTED}{line}");
        }
        let place = history.input_at + usize::from(self.follows_input);
        history.messages.insert(place, Message::synthetic(note));
        history.input_at += usize::from(!self.follows_input);
    }
}

fn ending(result: &ToolResult) -> String {
    let content = result.content();
    if *content == NOT_RUN {
        "did not run".to_owned()
    } else if [ABANDONED, HOOK_BROKE].contains(content) {
        "was made, and its outcome is unknown".to_owned()
    } else if result.is_error() {
        format!("gave the error: {}", brief(content.text()))
    } else {
        format!("succeeded: {}", brief(content.text()))
    }
}

fn brief(text: &str) -> String {
    shortened(&one_line(text), BRIEF_CHARS)
}
