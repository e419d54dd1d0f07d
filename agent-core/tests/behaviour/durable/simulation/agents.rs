//! The program that a scenario describes, as one deploy has it.

use agent_core::prelude::*;
use agent_core::{Cost, Durable, Price, Progress, Store};

use super::ledger::{Deploy, World};
use super::model::{Follower, TOKENS_PER_REPLY};
use super::order::Order;
use super::policy::policy;
use super::scenario::*;
use super::tools::{effects, recover};
use super::user_code::{BatchCode, FallbackCode};

type Member = Agent<Order, Order>;

/// Once the model has a price, a run may pay for this many replies, at a dollar each.
pub const PRICED_REPLIES: u64 = 2;

pub fn desk(world: &World, store: &Store) -> Durable<Order, Order> {
    let (scenario, deploy) = (&world.scenario, world.ledger().deploy);
    let agent = Program {
        world,
        store,
        deploy,
    }
    .node(&scenario.root, "root");
    agent.attach(policy(world, deploy));

    let mut budget = Budget::new();
    if let Some(tokens) = scenario.tokens.filter(|_| !deploy.budget_lifted) {
        budget = budget.tokens(tokens);
    }
    if let Some(seconds) = scenario.seconds.filter(|_| !deploy.budget_lifted) {
        budget = budget.time(Duration::from_millis(seconds * 1_000 + 500));
    }
    if deploy.priced && !deploy.budget_lifted {
        budget = budget.cost(Cost::dollars(PRICED_REPLIES as f64 + 0.5));
    }
    let world = world.clone();
    let desk = agent.durable(store, "desk").prepare(move |setup, order| {
        world.ledger().note_claim();
        match order.job {
            AUDIT => setup,
            _ => setup.budget(budget),
        }
    });
    if scenario.has_session() {
        desk.session_of(|_| "session")
    } else {
        desk
    }
}

struct Program<'a> {
    world: &'a World,
    store: &'a Store,
    deploy: Deploy,
}

impl Program<'_> {
    fn is_reshaped(&self, how: Reshape) -> bool {
        self.deploy.reshaped && self.world.scenario.reshape == Some(how)
    }

    fn node(&self, node: &Node, name: &str) -> Member {
        let inner = |node, place| self.node(node, &format!("{name}-{place}"));
        // Only a member of a composed agent is renamed, since user code finds a run by its name.
        let members = |[first, second]: &[Node; 2]| {
            let renamed =
                self.is_reshaped(Reshape::RenameMember) && matches!(second, Node::Clerk(_));
            let second = self.node(
                second,
                &format!("{name}-{}", if renamed { "new" } else { "b" }),
            );
            (self.node(first, &format!("{name}-a")), second)
        };
        let composed = match node {
            Node::Clerk(clerk) => return self.clerk(clerk, name),
            Node::Skill(batch) => {
                let code = self.batch(batch, name);
                return skill(name, move |order| code.clone().run(order));
            }
            Node::Fallback(pair) => return self.fallback(pair, name),
            Node::Then(pair) => {
                let (first, second) = members(pair);
                first.then(second)
            }
            Node::FanOut(pair) => {
                let join: Agent<(Order, Order), Order> = agent! {
                    "join";
                    /// Keep the answer that is the worse, if they differ.
                    #[repeatable]
                    skill join |(one, other)| std::cmp::min_by_key(one, other, |order| order.job);
                };
                fan_out(members(pair)).then(join)
            }
            Node::Within(node) => inner(node, "a").within(Budget::new().turns(1_000)),
            Node::Branch(node) => {
                let arm = inner(node, "a");
                branch(move |order| arm.run(order))
            }
            Node::Loop(node) => {
                let round = renumber(|job| job + 1).then(inner(node, "a"));
                let rounds = round.repeat_until(2, |order| order.job % 10 != 1);
                renumber(|job| job * 10)
                    .then(rounds)
                    .then(renumber(|job| job / 10))
            }
        };
        composed.named(name)
    }

    fn clerk(&self, clerk: &Clerk, name: &str) -> Member {
        let is_removed = self.is_reshaped(Reshape::RemoveTool);
        let helpers = clerk
            .turns
            .concat()
            .into_iter()
            .filter_map(|step| self.helper(step));
        let tools = (effects(self.world).filter(|tool| !is_removed || tool.name() != "pay"))
            .and(Tools::from_iter(helpers));
        let model = Follower {
            world: self.world.clone(),
            clerk: clerk.clone(),
        };
        let mut agent = match self.deploy.priced {
            true => {
                let price = Price::per_million(1e6 / TOKENS_PER_REPLY as f64, 0.0);
                Agent::builder(name).model(model.priced(price))
            }
            false => Agent::builder(name).model(model),
        };
        if clerk.is_routed {
            let all = tools.specs().iter().map(ToolSpec::name);
            agent = (agent.skill(ModelSkill::new("billing", "Pays.").uses(all)))
                .skill(ModelSkill::new("chat", "Talks."));
            if self.is_reshaped(Reshape::AddRoute) {
                agent = agent.route(|_| Ok("billing"));
            }
        }
        let world = self.world.clone();
        let handler = listeners! { on_tool_error |failure| recover(&world, failure) };
        agent.tools(tools).attach(handler).build().unwrap()
    }

    /// The tool for a step that runs agents.
    fn helper(&self, number: usize) -> Option<Tools> {
        let (step, name) = (
            &self.world.scenario.steps[number],
            &format!("helper{number}"),
        );
        let tool: Tools = match &step.action {
            Action::Book | Action::Call(_) => return None,
            Action::Batch(batch) => {
                let code = self.batch(batch, name);
                FnTool::new(name, "Helps.", move |order| code.clone().run(order))
                    .repeatable()
                    .into()
            }
            Action::Delegate(Via::AsTool, node) => self.node(node, name).as_tool("Helps."),
            Action::Delegate(Via::HandOff, node) => {
                self.node(node, name).as_tool("Helps.").finishes()
            }
            Action::Delegate(Via::PlainTool, node) => {
                let (agent, world) = (self.node(node, name), self.world.clone());
                let body = move |order: Order| {
                    let (job, step) = (order.job, number);
                    (world.ledger()).check_doubts(Intent { job, step }, agent.name());
                    let agent = agent.clone();
                    async move { Ok(agent.run(order).await?) }
                };
                FnTool::new(name, "Helps.", body).into()
            }
            Action::Delegate(Via::DurableRun, node) => {
                let desk = self.node(node, name).durable(self.store, name);
                let body = move |order: Order| {
                    let (desk, order) = (desk.clone(), Order::default().for_job(order.job));
                    async move {
                        match desk.run(&order.job.to_string(), order).await? {
                            Progress::Done(answer) => Ok(answer),
                            _ => Err("the inner run waits".into()),
                        }
                    }
                };
                FnTool::new(name, "Helps.", body).repeatable().into()
            }
        };
        Some(match step.has(Quirk::TightTimeOut) {
            true => tool.timeout(Duration::from_millis(3_300)),
            false => tool,
        })
    }

    fn batch(&self, batch: &Batch, name: &str) -> BatchCode {
        let booking = batch.booking.map(|step| {
            let world = self.world.clone();
            agent! {
                "booking": u64 -> u64;
                /// Book an invoice.
                #[recorded]
                skill book |job| { world.ledger().book(Intent { job, step }); job };
            }
        });
        let agent = self.node(&batch.agent, &format!("{name}-part"));
        BatchCode {
            world: self.world.clone(),
            style: batch.style,
            booking,
            agent,
            is_keyed: !matches!(batch.agent, Node::Clerk(_)),
        }
    }

    fn fallback(&self, pair: &[Node; 2], name: &str) -> Member {
        let code = FallbackCode {
            world: self.world.clone(),
            nodes: pair.clone(),
            agents: [0, 1].map(|place| self.node(&pair[place], &format!("{name}-{place}"))),
        };
        skill(name, move |order| code.clone().run(order))
    }
}

fn skill<Fut>(name: &str, code: impl Fn(Order) -> Fut + Send + Sync + 'static) -> Member
where
    Fut: Future<Output = Result<Order, BoxError>> + Send + 'static,
{
    let agent = Agent::builder(name).skill_async("code", "Runs code.", code);
    agent.skill_repeatable().build().unwrap()
}

fn renumber(change: fn(u64) -> u64) -> Member {
    skill("renumber", move |order| {
        std::future::ready(Ok(order.for_job(change(order.job))))
    })
}
