//! What model calls have spent.

use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use super::cost::Cost;

/// Tokens spent, as the provider counted them, and what they cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens read, cached ones included.
    pub input_tokens: u64,
    /// Tokens written, reasoning included.
    pub output_tokens: u64,
    /// The part of the input that came from the provider's cache.
    pub cached_input_tokens: u64,
    /// The part of the output that was reasoning.
    #[serde(skip_serializing_if = "is_zero")]
    pub reasoning_tokens: u64,
    /// The part of the input that was written to the provider's cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write_tokens: u64,
    /// What the tokens cost, or `None` if any of them came from a model with no
    /// [`Price`](crate::Price).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<Cost>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub(crate) estimated: bool,
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl Usage {
    /// Usage with nothing cached.
    pub fn new(input_tokens: u64, output_tokens: u64) -> Self {
        Self {
            input_tokens,
            output_tokens,
            ..Self::default()
        }
    }

    /// Input and output together.
    pub fn total_tokens(&self) -> u64 {
        self.input_tokens.saturating_add(self.output_tokens)
    }

    /// Whether any of these tokens were estimated from the size of a request and its reply, since
    /// the provider gave no count. Budgets and limiters count them like any others.
    pub fn is_estimated(&self) -> bool {
        self.estimated
    }

    /// What is left when `part` is taken out.
    pub(crate) fn beyond(self, part: Self) -> Self {
        if part.is_nothing() {
            return self;
        }
        let rest = self.combine(part, u64::saturating_sub, Cost::saturating_sub);
        if rest.total_tokens() == 0 {
            Self::default()
        } else {
            rest
        }
    }

    /// No call was billed, so the lack of a cost does not say that one had no price.
    pub(crate) fn is_nothing(&self) -> bool {
        *self == Self::default()
    }

    fn combine(
        self,
        other: Self,
        by: impl Fn(u64, u64) -> u64,
        costs: impl Fn(Cost, Cost) -> Cost,
    ) -> Self {
        Self {
            input_tokens: by(self.input_tokens, other.input_tokens),
            output_tokens: by(self.output_tokens, other.output_tokens),
            cached_input_tokens: by(self.cached_input_tokens, other.cached_input_tokens),
            reasoning_tokens: by(self.reasoning_tokens, other.reasoning_tokens),
            cache_write_tokens: by(self.cache_write_tokens, other.cache_write_tokens),
            cost: self
                .cost
                .zip(other.cost)
                .map(|(own, other)| costs(own, other)),
            estimated: self.estimated || other.estimated,
        }
    }
}

impl AddAssign for Usage {
    fn add_assign(&mut self, other: Self) {
        if self.is_nothing() {
            *self = other;
        } else if !other.is_nothing() {
            *self = self.combine(other, u64::saturating_add, Cost::add);
        }
    }
}
