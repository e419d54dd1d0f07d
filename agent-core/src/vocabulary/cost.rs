//! Money: what tokens are priced at, and what they came to.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign};

use serde::{Deserialize, Serialize};

use super::usage::Usage;

const PICODOLLARS_PER_DOLLAR: u64 = 1_000_000_000_000;

/// An amount of money, in whole picodollars so that sums are exact. In JSON it is that number.
///
/// It saturates at about 18 million dollars.
///
/// ```
/// # use agent_core::Cost;
/// let total = Cost::dollars(0.1) + Cost::dollars(0.2);
/// assert_eq!(total, Cost::dollars(0.3));
/// assert_eq!(total.to_string(), "$0.30");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Cost(u64);

impl Cost {
    /// This many dollars, to the nearest picodollar.
    ///
    /// # Panics
    ///
    /// If `dollars` is negative or not a number.
    #[track_caller]
    pub const fn dollars(dollars: f64) -> Self {
        assert!(dollars >= 0.0, "an amount of money must be 0 or more");
        Self((dollars * PICODOLLARS_PER_DOLLAR as f64 + 0.5) as u64)
    }

    /// This many picodollars, as [`picodollars`](Self::picodollars) gave them.
    pub const fn from_picodollars(picodollars: u64) -> Self {
        Self(picodollars)
    }

    /// The amount in dollars, which may be rounded.
    pub const fn as_dollars(self) -> f64 {
        self.0 as f64 / PICODOLLARS_PER_DOLLAR as f64
    }

    /// The exact amount, in millionths of a millionth of a dollar.
    pub const fn picodollars(self) -> u64 {
        self.0
    }

    pub(crate) fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Self>>(costs: I) -> Self {
        costs.fold(Self::default(), Add::add)
    }
}

/// Exact, with at least the cents: `$0.50`, `$0.000125`. A precision, as in `{:.2}`, rounds it.
impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match f.precision() {
            Some(places) => format!("${:.places$}", self.as_dollars()),
            None => {
                let fraction = format!("{:012}", self.0 % PICODOLLARS_PER_DOLLAR);
                let dollars = self.0 / PICODOLLARS_PER_DOLLAR;
                format!("${dollars}.{:0<2}", fraction.trim_end_matches('0'))
            }
        };
        f.pad_integral(true, "", &text)
    }
}

impl fmt::Debug for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// What a model's tokens cost, for [`Model::priced`](crate::Model::priced). Rates are in dollars
/// for a million tokens, as providers list them.
///
/// ```
/// # use agent_core::{Cost, Price, Usage};
/// let price = Price::per_million(3.0, 15.0).cache_read(0.30).cache_write(3.75);
/// assert_eq!(price.of(Usage::new(1_000, 100)), Cost::dollars(0.0045));
/// ```
///
/// # Panics
///
/// Each method that takes a rate panics if it is negative or not a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Price {
    input: Cost,
    output: Cost,
    cache_read: Cost,
    cache_write: Cost,
}

impl Price {
    /// The rates for input and output. Reasoning is output. Until you set their own rates, tokens
    /// that are read from a cache or written to one cost the same as other input.
    #[track_caller]
    pub const fn per_million(input: f64, output: f64) -> Self {
        Self {
            input: per_token(input),
            output: per_token(output),
            cache_read: per_token(input),
            cache_write: per_token(input),
        }
    }

    /// Sets the rate for input that came from the provider's cache.
    #[track_caller]
    pub const fn cache_read(self, per_million: f64) -> Self {
        Self {
            cache_read: per_token(per_million),
            ..self
        }
    }

    /// Sets the whole rate for input that was written to the provider's cache.
    #[track_caller]
    pub const fn cache_write(self, per_million: f64) -> Self {
        Self {
            cache_write: per_token(per_million),
            ..self
        }
    }

    /// What these tokens cost.
    pub fn of(&self, usage: Usage) -> Cost {
        let cached = usage
            .cached_input_tokens
            .saturating_add(usage.cache_write_tokens);
        let parts = [
            (self.input, usage.input_tokens.saturating_sub(cached)),
            (self.cache_read, usage.cached_input_tokens),
            (self.cache_write, usage.cache_write_tokens),
            (self.output, usage.output_tokens),
        ];
        let costs = parts.map(|(rate, tokens)| Cost(rate.0.saturating_mul(tokens)));
        costs.into_iter().sum()
    }
}

#[track_caller]
const fn per_token(dollars_per_million: f64) -> Cost {
    Cost::dollars(dollars_per_million / 1e6)
}
