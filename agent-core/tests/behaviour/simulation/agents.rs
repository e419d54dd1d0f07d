//! Agents whose every part misbehaves at random, nested in every way.

use agent_core::prelude::*;
use agent_core::{AgentBuilder, Check, Price};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use super::world::{PASSWORD, Part, World};
use crate::support::*;

pub type Simulated = Agent<String, u8>;

/// Of every model.
pub const PRICE: Price = Price::per_million(3.0, 0.0);

/// The agent under test. The outermost that has a model is named `outer`.
pub struct Subject {
    pub agent: Simulated,
    pub token_budget: Option<u64>,
    /// Its nested runs are spawned, and may outlive it.
    pub spawns: bool,
    /// False if it is a skill written in Rust, which adds nothing to a session.
    pub has_history: bool,
}

impl Subject {
    pub fn new(world: &World) -> Self {
        let token_budget = world.one_in(4).then(|| world.roll(150));
        let in_money = world.one_in(2);
        let limited = |budget: Budget| match token_budget {
            None => budget,
            Some(tokens) if in_money => budget.cost(PRICE.of(Usage::new(tokens, 0))),
            Some(tokens) => budget.tokens(tokens),
        };
        let spawns = world.one_in(6);
        let inner = if spawns {
            spawning(inner(world))
        } else {
            as_tool(world, inner(world))
        };
        let shape = world.roll(8);
        let outer = |budget| talking(world, "outer", inner, budget);
        let agent = match shape {
            0 => swallowing(outer(budget(world)), "whole", limited(Budget::new())),
            1 | 2 => outer(budget(world))
                .within(limited(Budget::new()))
                .named("whole"),
            _ => outer(limited(budget(world))),
        };
        agent.attach(policy(world));
        if world.one_in(3) {
            agent.attach(journal(world));
        }
        Self {
            agent,
            token_budget,
            spawns,
            has_history: shape != 0,
        }
    }
}

fn inner(world: &World) -> Simulated {
    let inner = talking(world, "inner", Tools::new(), budget(world));
    if world.one_in(3) {
        inner.attach(listeners! {
            clone world;
            on_event async |_| if world.one_in(4) {
                world.misbehave(4, Part::Listener).await
            } else {
                Ok(())
            };
        });
    }
    match world.roll(5) {
        0 => {
            let first = agent! {
                "first": Vec<u8> -> u8;
                clone world;
                /// Take the first answer.
                skill first async |all| world.misbehave(4, Part::Other).await.map(|()| all[0]);
            };
            fan_out([inner.clone(), inner]).then(first).named("inner")
        }
        1 => swallowing(inner, "inner", Budget::new()),
        _ => inner,
    }
}

fn swallowing(agent: Simulated, name: &str, budget: Budget) -> Simulated {
    let swallow = move |text| {
        let run = agent.run(text);
        async { Ok(run.await.unwrap_or(0)) }
    };
    let builder = Agent::builder(name).budget(budget);
    builder
        .skill_async("swallow", "Swallow the error.", swallow)
        .build()
        .unwrap()
}

fn as_tool(world: &World, agent: Simulated) -> Tools {
    match world.roll(4) {
        0 => tools! {
            /// Give the error to the model as text.
            tool inner(input: String) -> String { format!("{:?}", agent.run(input).await) }
        },
        1 => tools! {
            /// Leave one run unpolled while another goes from start to end.
            tool inner(input: String) -> Result<u8, AgentError> {
                let runs = [(); 2].map(|()| agent.run(input.clone()));
                let mut runs = FuturesUnordered::from_iter(runs);
                runs.next().await;
                agent.run(input).await
            }
        },
        _ => agent.as_tool("Delegate."),
    }
}

fn spawning(agent: Simulated) -> Tools {
    // Nothing else would end a skill that hangs in a run that the tool has left behind.
    let agent = agent.within(Budget::new().time(secs(500)));
    tools! {
        /// Delegate to another task.
        #[timeout(secs(15))]
        tool inner(input: String) -> Result<u8, BoxError> {
            Ok(tokio::spawn(agent.run(input)).await??)
        }
    }
}

fn budget(world: &World) -> Budget {
    let budget = Budget::new()
        .turns(2 + world.roll(12) as u32)
        .parallel_tools(2)
        .model_timeout(secs(20));
    if world.one_in(4) {
        budget.time(secs(world.roll(60)))
    } else {
        budget
    }
}

fn talking(world: &World, name: &str, more: Tools, budget: Budget) -> Simulated {
    // Its jitter is less than a tick of the clock, so that a seed repeats exactly.
    let retry = RetryPolicy::new().backoff(Duration::from_millis(1), Duration::from_millis(1));
    let compaction = if world.one_in(3) {
        Compaction::summarize()
    } else {
        Compaction::trim()
    };
    let act = act(world).max_output(50 + 1_000 * world.roll(2) as usize);
    let builder = Agent::builder(name)
        .model(model(world))
        .retry(retry)
        .budget(budget)
        .compaction(if world.one_in(4) {
            compaction.above(100)
        } else {
            compaction
        })
        .tools(more)
        .tools(if world.one_in(3) {
            world.state().sequential.insert(name.to_owned());
            act.sequential()
        } else {
            act
        })
        .tools(finish(world))
        .attach(slots(world));
    let builder = if world.one_in(2) {
        shaped(builder, world)
    } else {
        builder
    };
    builder.build().unwrap()
}

fn model(world: &World) -> AnyModel {
    let chain = world.clone().or(world.clone());
    let chain = if world.one_in(3) {
        chain.cool_down(secs(30))
    } else {
        chain
    };
    let priced = chain.priced(PRICE);
    if world.one_in(3) {
        priced.limited(&world.limiter)
    } else {
        priced
    }
}

fn shaped(builder: AgentBuilder<String, u8>, world: &World) -> AgentBuilder<String, u8> {
    let (prompting, judging) = (world.clone(), world.clone());
    builder
        .prompt_async(move |_| {
            let world = prompting.clone();
            async move { world.misbehave(30, Part::Other).await.map(|()| "Count.") }
        })
        .validate_async(move |_| {
            let world = judging.clone();
            async move {
                world.misbehave(20, Part::Other).await?;
                Ok(if world.one_in(3) {
                    Check::fail("no")
                } else {
                    Check::pass()
                })
            }
        })
        .attach(listeners! {
            clone world;
            hook model_request |_| match world.roll(8) {
                0 => Decision::patch(RequestPatch::new().tools(["inner", "finish"])),
                1 => Decision::patch(RequestPatch::new().tools([""; 0])),
                2 => Decision::patch(RequestPatch::new().model(world.clone().priced(PRICE))),
                _ => Decision::proceed(),
            };
        })
}

fn finish(world: &World) -> Tools {
    tools! {
        clone world;
        /// Gives the answer, or something that is none.
        #[finishes]
        tool finish() -> &'static str { if world.one_in(2) { "7" } else { PASSWORD } }
    }
}

fn act(world: &World) -> Tools {
    tools! {
        clone world;
        /// Has an effect.
        #[timeout(secs(10))]
        tool act(
            pass: u64,
            is_offered: Option<bool>,
            #[context] cx: &ToolContext,
        ) -> Result<Content, BoxError> {
            note_execution(&world, pass, is_offered, cx);
            let done = world.misbehave(3, Part::Tool).await;
            if world.one_in(30) {
                cx.context::<CancellationToken>().unwrap().cancel();
            }
            let text = Content::from(PASSWORD.repeat(100));
            done.map(|()| if world.one_in(4) { text.with(png()) } else { text })
        }
    }
}

fn note_execution(world: &World, pass: u64, is_offered: Option<bool>, cx: &ToolContext) {
    let mut state = world.state();
    if !state.passes.remove(&pass) {
        state.violations.push("P7: a tool ran without its gate");
    }
    if is_offered == Some(false) {
        state.violations.push("P7: a tool ran that was not offered");
    }
    let attempt = (
        cx.run_id().to_owned(),
        cx.call_id().to_owned(),
        cx.attempt(),
    );
    if cx.attempt() > 1 && !state.repeats.remove(&attempt) {
        state.violations.push("P8: a tool ran again unasked");
    }
}

fn slots(world: &World) -> Listeners {
    listeners! {
        clone world;
        on_error async |_| world.misbehave(2, Part::Listener).await;
        on_tool_use async |_| world.misbehave(4, Part::Listener).await;
        on_tool_error |failure| recovery(&world, failure);
        hook tool_result async |_| {
            world.misbehave(30, Part::Other).await?;
            Ok(Decision::proceed())
        }
        hook output |_| if world.one_in(15) { Decision::block("no") } else { Decision::proceed() };
    }
}

fn recovery(world: &World, failure: &ToolFailure) -> Recovery {
    let repeat = match world.roll(6) {
        0 => Recovery::retry(2).backoff(secs(1 + 40 * world.roll(2))),
        1 => Recovery::with_arguments(json!({"input": "x"})),
        2 => return Recovery::value(PASSWORD),
        3 => return Recovery::tell_model(failure.to_string()),
        4 => return Recovery::fail(),
        _ => return Recovery::decline(),
    };
    let (run, call) = (failure.run_id().to_owned(), failure.call_id().to_owned());
    world
        .state()
        .repeats
        .insert((run, call, failure.attempt() + 1));
    repeat
}

fn policy(world: &World) -> Listeners {
    listeners! {
        clone world;
        hook tool_call async |_| {
            world.misbehave(30, Part::Other).await?;
            // A person is asked.
            if world.one_in(10) {
                sleep(50).await;
            }
            if world.one_in(8) {
                return Ok(Decision::block("no"));
            }
            let pass = world.roll(u64::MAX);
            world.state().passes.insert(pass);
            Ok(Decision::patch(json!({"pass": pass})))
        }
        hook input async |input| {
            if input.text().starts_with("letter") {
                world.misbehave(10, Part::Other).await?;
                if world.one_in(5) {
                    return Ok(Decision::block("no"));
                }
            }
            Ok(Decision::proceed())
        }
        hook tool_result |result| Decision::patch(result.text().replace(PASSWORD, "***"));
    }
}

fn journal(world: &World) -> Listeners {
    listeners! {
        clone world;
        on_event async |_| {
            let _writing = world.file.lock().await;
            tokio::time::sleep(Duration::from_millis(1)).await
        }
    }
}
