//! Keeping a follower at each open run.

use tokio::time::timeout;

use super::super::browser::follow;
use super::super::ingredients::Ingredient::Followers;
use super::super::rules::Rule;
use super::{Exit, Operator, Process};
use crate::support::secs;

impl Operator {
    /// Starts those that have ended with their process, or at a failure that was then reopened.
    pub(super) fn start_followers(&mut self, process: &Process) {
        let scenario = self.world.scenario.clone();
        if !scenario.ingredients.has(Followers) {
            return;
        }
        for &job in &scenario.jobs[self.closed..self.submitted] {
            if self.followers.get(&job).is_none_or(|it| it.is_finished()) {
                let (world, desk) = (self.world.clone(), process.console.clone());
                let following = follow(world, desk, job, self.mending.fork());
                self.followers.insert(job, tokio::spawn(following));
            }
        }
    }

    /// Holds the follower of the earliest open run, which has ended, to that run's steps.
    pub(super) async fn check_follower(&mut self, process: &Process) -> Result<(), Exit> {
        let job = self.job();
        if !self.world.scenario.ingredients.has(Followers) {
            return Ok(());
        }
        // The first may have ended before the latest settlement or retry.
        for _ in 0..2 {
            self.start_followers(process);
            let follower = self.followers.get_mut(&job).expect("it has been started");
            if timeout(secs(300), follower).await.is_err() {
                return Err(self.give_up(Rule::FollowedExactly, "the follower never ends"));
            }
            self.followers.remove(&job);
        }
        let steps = self.stored(process.store.steps("desk", &self.key()).await)?;
        self.world.ledger().check_browser(job, &steps);
        Ok(())
    }
}
