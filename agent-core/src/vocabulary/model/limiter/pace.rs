//! When a limiter's next call may start.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::vocabulary::usage::Usage;

/// A minute and 3%, since requests that leave evenly do not arrive evenly.
const WINDOW: Duration = Duration::from_millis(61_800);
/// Timers ring up to a millisecond late. Without making that up, no pace could pass 1,000 a second.
const CATCH_UP: Duration = Duration::from_millis(2);
const SHORTEST_LEARNED_GAP: Duration = Duration::from_millis(10);
const LONGEST_LEARNED_GAP: Duration = Duration::from_secs(1);
/// Only so that adding it to the time cannot overflow.
const LONGEST_PAUSE: Duration = Duration::from_secs(24 * 60 * 60);

/// For each minute.
#[derive(Clone, Copy, Default)]
pub(super) struct Rates {
    pub(super) requests: Option<u32>,
    pub(super) tokens: Option<u64>,
}

pub(super) struct Pace {
    /// Between two starts, as the user's rate has it.
    set_gap: Duration,
    /// Between two starts, as the server's refusals have taught. Each success shortens it.
    learned_gap: Duration,
    last_start: Option<Instant>,
    paused_until: Option<Instant>,
    /// How often the pace has been slowed. Calls that were in flight together slow it once.
    slowings: u64,
    successes: u64,
    tokens: Option<TokenWindow>,
}

/// A call that has started.
pub(super) struct Start {
    slowings: u64,
    /// Its place among all the calls that the token window has had.
    number: u64,
    estimate: u64,
}

impl Pace {
    pub(super) fn new(rates: Rates) -> Self {
        Self {
            set_gap: rates
                .requests
                .map_or(Duration::ZERO, |requests| WINDOW / requests),
            learned_gap: Duration::ZERO,
            last_start: None,
            paused_until: None,
            slowings: 0,
            successes: 0,
            tokens: rates.tokens.map(|limit| TokenWindow {
                limit,
                ..TokenWindow::default()
            }),
        }
    }

    pub(super) fn successes(&self) -> u64 {
        self.successes
    }

    fn gap(&self) -> Duration {
        self.set_gap.max(self.learned_gap)
    }

    /// Counts a call as started, or gives the time at which to ask again.
    pub(super) fn try_start(&mut self, estimate: u64) -> Result<Start, Instant> {
        let now = Instant::now();
        let due = self.last_start.map(|last| last + self.gap());
        let room_at = self
            .tokens
            .as_mut()
            .and_then(|window| window.room_at(estimate, now));
        if let Some(ready_at) = due.max(self.paused_until).max(room_at)
            && now < ready_at
        {
            return Err(ready_at);
        }
        self.last_start = Some(due.map_or(now, |due| now - (now - due).min(CATCH_UP)));
        Ok(Start {
            slowings: self.slowings,
            number: self
                .tokens
                .as_mut()
                .map_or(0, |window| window.hold(estimate, now)),
            estimate,
        })
    }

    pub(super) fn answered(&mut self, start: &Start, usage: Usage) {
        self.successes += 1;
        self.learned_gap = self.learned_gap * 99 / 100;
        let tokens = usage.total_tokens();
        if let Some(window) = self.tokens.as_mut().filter(|_| tokens > 0) {
            window.latest = [Surplus::of(start.estimate, usage), window.latest[0]];
            window.settle(start.number, tokens);
        }
    }

    pub(super) fn refused(&mut self, start: &Start, pause: Duration) {
        let until = Instant::now() + pause.min(LONGEST_PAUSE);
        self.paused_until = self.paused_until.max(Some(until));
        if start.slowings == self.slowings {
            self.slowings += 1;
            self.learned_gap = (self.gap() * 2).clamp(SHORTEST_LEARNED_GAP, LONGEST_LEARNED_GAP);
        }
        self.release(start);
    }

    pub(super) fn release(&mut self, start: &Start) {
        if let Some(window) = &mut self.tokens {
            window.settle(start.number, 0);
        }
    }
}

/// The tokens of the calls that started in the last minute.
#[derive(Default)]
struct TokenWindow {
    limit: u64,
    /// Oldest first, each with the time at which it stops counting.
    calls: VecDeque<(Instant, u64)>,
    /// How many have stopped counting.
    expired: u64,
    total: u128,
    /// The surplus of each of the last two calls that were answered.
    latest: [Surplus; 2],
}

/// What a call spent beyond its estimate, which is only of the input.
#[derive(Clone, Copy, Default)]
struct Surplus {
    estimate: u64,
    input: u64,
    output: u64,
}

impl Surplus {
    fn of(estimate: u64, usage: Usage) -> Self {
        Self {
            estimate,
            input: usage.input_tokens.saturating_sub(estimate),
            output: usage.output_tokens,
        }
    }

    /// The same surplus for a call with this estimate. A shorter input is misjudged by less.
    fn scaled_to(self, estimate: u64) -> u64 {
        let share = (estimate as f64 / self.estimate.max(1) as f64).min(1.0);
        self.output
            .saturating_add((self.input as f64 * share) as u64)
    }
}

impl TokenWindow {
    /// What a call with this estimate is likely to spend. Only a surplus that two calls in a row
    /// have had is expected again, since one large call says nothing of the next.
    fn expected(&self, estimate: u64) -> u64 {
        let [last, before] = self.latest.map(|surplus| surplus.scaled_to(estimate));
        estimate.saturating_add(last.min(before))
    }

    /// `None` if there is room now. Otherwise the next time at which there may be.
    fn room_at(&mut self, estimate: u64, now: Instant) -> Option<Instant> {
        while let Some(&(expiry, tokens)) = self.calls.front()
            && expiry <= now
        {
            self.calls.pop_front();
            self.expired += 1;
            self.total -= u128::from(tokens);
        }
        let wanted = self.total + u128::from(self.expected(estimate));
        let (expiry, _) = self.calls.front()?;
        (self.total > 0 && wanted > u128::from(self.limit)).then_some(*expiry)
    }

    fn hold(&mut self, estimate: u64, now: Instant) -> u64 {
        let tokens = self.expected(estimate);
        self.total += u128::from(tokens);
        self.calls.push_back((now + WINDOW, tokens));
        self.expired + self.calls.len() as u64 - 1
    }

    fn settle(&mut self, number: u64, tokens: u64) {
        if let Some(place) = number.checked_sub(self.expired)
            && let Some((_, held)) = self.calls.get_mut(place as usize)
        {
            self.total = self.total - u128::from(*held) + u128::from(tokens);
            *held = tokens;
        }
    }
}
