//! A typed answer while it streams.

use serde_json::Value;

use super::WRAPPER;
use crate::vocabulary::json::{self, Closer};

/// Each update parses the whole, so the text must grow by this share of itself between two. All of
/// them together then parse it at most 33 times.
const GROWTH: usize = 32;

pub(crate) struct PartialAnswer {
    is_wrapped: bool,
    stage: Stage,
    /// The length of the JSON that the last update was made from.
    parsed: usize,
    was_shown: bool,
}

enum Stage {
    /// What may be the start of a `<think>` block or a fence.
    Before(String),
    /// The end of the block so far.
    Thinking(String),
    Json(Closer),
    /// It has ended, or it is not JSON.
    Over,
}

impl PartialAnswer {
    pub(crate) fn new(is_wrapped: bool) -> Self {
        Self {
            is_wrapped,
            stage: Stage::Before(String::new()),
            parsed: 0,
            was_shown: false,
        }
    }

    pub(crate) fn was_shown(&self) -> bool {
        self.was_shown
    }

    /// Gives the output so far, if it is time for an update.
    pub(crate) fn push(&mut self, delta: &str) -> Option<Value> {
        delta.chars().for_each(|next| self.stage.push(next));
        let Stage::Json(closer) = &self.stage else {
            return None;
        };
        let length = closer.settled_len();
        if length <= self.parsed + self.parsed / GROWTH && !closer.has_ended() {
            return None;
        }
        self.parsed = length;
        let output = json::parse(&closer.closed()).ok();
        if output.is_none() || closer.has_ended() {
            self.stage = Stage::Over;
        }
        let output = match output? {
            Value::Object(fields) if self.is_wrapped && fields.is_empty() => return None,
            Value::Object(mut fields) if self.is_wrapped && fields.contains_key(WRAPPER) => {
                fields.remove(WRAPPER)?
            }
            output => output,
        };
        self.was_shown = true;
        Some(output)
    }
}

impl Stage {
    /// Passes over what `format::json_text` does.
    fn push(&mut self, next: char) {
        match self {
            Self::Before(_) if next.is_whitespace() => {}
            Self::Before(_) if matches!(next, '{' | '[' | '"') => {
                *self = Self::Json(Closer::default());
                self.push(next);
            }
            Self::Before(start) => {
                start.push(next.to_ascii_lowercase());
                if start == "<think>" {
                    *self = Self::Thinking(String::new());
                } else if !["<think>", "```json"]
                    .iter()
                    .any(|known| known.starts_with(&**start))
                {
                    *self = Self::Over;
                }
            }
            Self::Thinking(end) => {
                if next == '<' || !"</think>".starts_with(&**end) {
                    end.clear();
                }
                end.push(next);
                if end == "</think>" {
                    *self = Self::Before(String::new());
                }
            }
            Self::Json(closer) => closer.push(next),
            Self::Over => {}
        }
    }
}
