//! An attempt's wait at its model's limiters, and what it then tells them.

use std::sync::atomic::Ordering;
use std::time::Duration;

use tokio::time::Instant;

use super::attempt::Attempt;
use super::billing::usage_of;
use crate::run::delivery::emit;
use crate::run::meter::Stop;
use crate::run::state::RunState;
use crate::run::step::{Effect, Step, StepKind};
use crate::vocabulary::model::{Joined, Model, ModelError, ModelErrorKind, Permit, Reply, Request};

/// How long a limiter pauses after a rate-limit error that names no delay.
const DEFAULT_PAUSE: Duration = Duration::from_secs(1);

impl Attempt<'_> {
    pub(super) async fn wait_at_limiters(
        &self,
        request: &Request<'_>,
    ) -> Result<Vec<Permit>, Stop> {
        let tokens = request.estimated_tokens();
        let mut permits = Vec::new();
        for limiter in self.model.limiters() {
            // If an outer attempt has passed the same limiter, it keeps its permit until this
            // attempt ends, so waiting here could last for ever.
            let mut held = self
                .outward()
                .skip(1)
                .flat_map(|outer| outer.model.limiters());
            if held.any(|held| held.is(limiter)) {
                continue;
            }
            permits.extend(match limiter.join(tokens) {
                Joined::Admitted(permit) => permit,
                Joined::Waiting(permit) => {
                    let waiting = Waiting {
                        model: self.model.name(),
                        since: Instant::now(),
                    };
                    let step = Step::open(self.run, self.path, waiting);
                    step.unless_stopped(permit).await?
                }
            });
        }
        self.run.meter.check()?;
        Ok(permits)
    }

    pub(super) fn tell_limiters(&self, permits: Vec<Permit>, replied: &Result<Reply, ModelError>) {
        let usage = usage_of(replied);
        for permit in permits {
            match replied {
                Err(error) if error.kind() == ModelErrorKind::RateLimit => {
                    let pause = error.retry_after().unwrap_or(DEFAULT_PAUSE);
                    if permit.refused(pause.min(self.call.retry.max_server_delay)) {
                        self.call.was_crowded_out.store(true, Ordering::Relaxed);
                    }
                }
                // The smaller or mended request that follows must not wait for this one's tokens.
                Err(error) if usage.total_tokens() == 0 && is_turned_away(error) => {
                    permit.turned_away();
                }
                Err(_) if usage.total_tokens() == 0 => {}
                _ => permit.answered(usage),
            }
        }
    }
}

fn is_turned_away(error: &ModelError) -> bool {
    use ModelErrorKind::{BadRequest, ContextOverflow};
    matches!(error.kind(), BadRequest | ContextOverflow)
}

struct Waiting<'a> {
    model: &'a str,
    since: Instant,
}

impl Effect for Waiting<'_> {
    fn kind(&self) -> StepKind {
        StepKind::Queue
    }

    fn end(&mut self, run: &RunState) {
        emit!(
            run.delivery,
            LimiterWait {
                model: self.model.into(),
                waited_ms: u64::try_from(self.since.elapsed().as_millis()).unwrap_or(u64::MAX)
            }
        );
    }
}
