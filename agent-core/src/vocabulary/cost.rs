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
    rates: Rates,
    /// Each holds past its number of input tokens. They are in the order that they were given.
    tiers: [Option<(u64, Rates)>; MAX_TIERS],
}

/// The tiers are an array so that a `Price` can be `Copy` and a `const`.
const MAX_TIERS: usize = 4;

/// What one token of each kind costs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Rates {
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
            rates: Rates {
                input: per_token(input),
                output: per_token(output),
                cache_read: per_token(input),
                cache_write: per_token(input),
            },
            tiers: [None; MAX_TIERS],
        }
    }

    /// Sets the rate for input that came from the provider's cache.
    #[track_caller]
    pub const fn cache_read(mut self, per_million: f64) -> Self {
        self.rates.cache_read = per_token(per_million);
        self
    }

    /// Sets the whole rate for input that was written to the provider's cache.
    #[track_caller]
    pub const fn cache_write(mut self, per_million: f64) -> Self {
        self.rates.cache_write = per_token(per_million);
        self
    }

    /// Bills the whole of a request at `price` if it has more than this many input tokens, cached
    /// ones included. `price` has its own cache rates. Of several tiers, the highest that a request
    /// passes counts.
    ///
    /// ```
    /// # use agent_core::{Cost, Price, Usage};
    /// let price = Price::per_million(2.0, 12.0).above(200_000, Price::per_million(4.0, 18.0));
    /// assert_eq!(price.of(Usage::new(250_000, 1_000)), Cost::dollars(1.018));
    /// ```
    ///
    /// # Panics
    ///
    /// If that makes more than 4 tiers above the first.
    #[track_caller]
    pub const fn above(mut self, tokens: u64, price: Self) -> Self {
        self.add_tier(tokens, price.rates);
        let mut place = 0;
        while place < MAX_TIERS {
            if let Some((higher, rates)) = price.tiers[place] {
                self.add_tier(if higher > tokens { higher } else { tokens }, rates);
            }
            place += 1;
        }
        self
    }

    #[track_caller]
    const fn add_tier(&mut self, tokens: u64, rates: Rates) {
        let mut free = 0;
        while self.tiers[free].is_some() {
            free += 1;
            assert!(
                free < MAX_TIERS,
                "a price has at most 4 tiers above its first"
            );
        }
        self.tiers[free] = Some((tokens, rates));
    }

    /// What one request with this usage costs.
    pub fn of(&self, usage: Usage) -> Cost {
        let tiers = self.tiers.iter().flatten();
        let rates = tiers
            .filter(|(tokens, _)| usage.input_tokens > *tokens)
            .max_by_key(|(tokens, _)| *tokens)
            .map_or(&self.rates, |(_, rates)| rates);
        let cached = usage
            .cached_input_tokens
            .saturating_add(usage.cache_write_tokens);
        let parts = [
            (rates.input, usage.input_tokens.saturating_sub(cached)),
            (rates.cache_read, usage.cached_input_tokens),
            (rates.cache_write, usage.cache_write_tokens),
            (rates.output, usage.output_tokens),
        ];
        let costs = parts.map(|(rate, tokens)| Cost(rate.0.saturating_mul(tokens)));
        costs.into_iter().sum()
    }
}

#[track_caller]
const fn per_token(dollars_per_million: f64) -> Cost {
    Cost::dollars(dollars_per_million / 1e6)
}
