//! Code of the user's own that starts agents, inside a repeatable tool or skill.

use agent_core::prelude::*;
use futures_util::future::join_all;
use tokio_util::task::AbortOnDropHandle;

use super::ledger::World;
use super::order::{Order, parts_of};
use super::rules::Rule;
use super::scenario::{Node, Style};

#[derive(Clone)]
pub struct BatchCode {
    pub world: World,
    pub style: Style,
    pub booking: Option<Agent<u64, u64>>,
    pub agent: Agent<Order, Order>,
    /// The library may be unable to read the agent's input, so each run gets a key.
    pub is_keyed: bool,
}

impl BatchCode {
    /// Starts every part even after one has failed, so that each pass reads all of its records.
    pub async fn run(self, order: Order) -> Result<Order, BoxError> {
        let mut shuffled = parts_of(order.job);
        if self.world.ledger().next_pass(self.agent.name(), order.job) % 2 == 1 {
            shuffled.reverse();
        }
        let jobs = if self.style == Style::AgentsInOrder {
            parts_of(order.job)
        } else {
            shuffled
        };
        let parts = [0, 1].map(|place| self.part(shuffled[place], order.for_job(jobs[place])));
        let mut results = Vec::new();
        match self.style {
            Style::Together | Style::Spawned => results = join_all(parts).await,
            Style::InTurn | Style::AgentsInOrder => {
                for part in parts {
                    results.push(part.await);
                }
            }
        }
        if matches!(results[..], [Err(_), Err(_)]) {
            self.world.ledger().run.failures_in_user_code += 2;
        }
        results.into_iter().collect::<Result<(), _>>()?;
        Ok(order)
    }

    async fn part(&self, invoice: u64, order: Order) -> Result<(), BoxError> {
        let booked = match &self.booking {
            Some(booking) => booking
                .run(invoice)
                .await
                .map(|booked| self.check(invoice, booked)),
            None => Ok(()),
        };
        let job = order.job;
        let run = || match self.is_keyed {
            true => self.agent.run(order).key(job),
            false => self.agent.run(order),
        };
        let answer = match self.style {
            Style::Spawned => {
                // Tokio wakes the tasks that wait on one channel in a random order, so each task
                // gets instants of its own.
                let offset = self.world.ledger().next_spawn() * 37 % 250 + 3;
                tokio::time::sleep(Duration::from_millis(offset)).await;
                AbortOnDropHandle::new(tokio::spawn(run())).await??
            }
            _ => run().await?,
        };
        self.check(job, answer.job);
        Ok(booked?)
    }

    fn check(&self, asked: u64, answered: u64) {
        let breach =
            format_args!("user code asked for job {asked}, and got the answer to {answered}");
        self.world
            .ledger()
            .require(asked == answered, Rule::DoneMeansDone, breach);
    }
}

#[derive(Clone)]
pub struct FallbackCode {
    pub world: World,
    pub nodes: [Node; 2],
    pub agents: [Agent<Order, Order>; 2],
}

impl FallbackCode {
    pub async fn run(self, order: Order) -> Result<Order, BoxError> {
        let (job, scenario, [first, second]) = (order.job, &self.world.scenario, &self.agents);
        match first.run(order.clone()).await {
            Err(error) if matches!(error.stage(), Stage::ToolFailed | Stage::LlmCallFailed) => {}
            result => return Ok(result?),
        }
        self.world
            .ledger()
            .note(format_args!("job {job} falls back"));
        let answer = second.run(order).await?;

        let [forgone, instead] = self.nodes.map(|node| scenario.intents(&node, job));
        let ledger = &mut *self.world.ledger();
        ledger.note(format_args!("the fallback has done job {job}"));
        let mut payments = instead
            .into_iter()
            .filter(|intent| scenario.steps[intent.step].is_payment());
        if payments.any(|intent| ledger.has_effect(intent)) {
            for intent in forgone {
                ledger.entry(intent).is_forgone = true;
            }
        }
        Ok(answer)
    }
}
