//! The agents whose runs are in the sample. Their names and inputs are part of what it stores, so
//! they must not change.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::Check;
use futures_util::future::{BoxFuture, try_join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::*;

pub type Text = Agent<String, String>;

/// Code of the user's that starts agents.
pub type Job = Arc<dyn Fn() -> BoxFuture<'static, Result<String, AgentError>> + Send + Sync>;

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Order {
    pub item: String,
    pub count: u32,
}

/// How a payment goes wrong while the sample is written.
#[derive(Clone, Copy)]
pub enum Mishap {
    Error,
    TimeOut,
    Crash,
}

/// What the agents of one process act on.
#[derive(Clone, Default)]
pub struct World {
    /// Each effect, followed by ` @ ` and its ids if it has any.
    pub ledger: Log,
    /// Each amount that an `on_tool_use` listener was told of.
    pub heard: Log,
    /// Every script is a clone of this one, so it counts all requests.
    pub model: ScriptedModel,
    /// Things fail only in the process that writes the sample.
    pub is_writer: bool,
    pub is_dead: Arc<AtomicBool>,
}

fn pay(cents: u64) -> Reply {
    Reply::call("pay", json!({"cents": cents}))
}

impl World {
    fn paying(&self, amounts: impl IntoIterator<Item = u64>) -> ScriptedModel {
        let replies = amounts.into_iter().map(pay);
        replies.fold(self.model.clone(), ScriptedModel::reply)
    }

    fn enter(&self, effect: String, cx: &ToolContext) {
        let (run, key) = (cx.run_id(), cx.idempotency_key());
        self.ledger.add(format!("{effect} @ run {run}, key {key}"));
    }

    fn bank(&self) -> Tools {
        let world = self.clone();
        tools! {
            /// Pay.
            tool pay(cents: u64, #[context] cx: &ToolContext) -> u64 {
                world.enter(format!("paid {cents}"), cx);
                cents
            }
        }
    }

    /// An amount that ends in 2 needs an approval.
    fn policy(&self) -> Listeners {
        let heard = self.heard.clone();
        listeners! {
            hook tool_call("pay") |call| match call.arguments()["cents"].as_u64() {
                Some(cents) if cents % 10 == 2 => Decision::ask("it is money"),
                _ => Decision::proceed(),
            };
            on_tool_use("pay") |used| heard.add(used.content());
        }
    }

    fn clerk_with<In: Serialize + Send + 'static>(&self, model: impl Model) -> Agent<In, String> {
        let clerk = agent! { "clerk"; model model; tools self.bank() };
        clerk.attach(self.policy());
        clerk
    }

    /// Pays `base + 1`, waits to pay `base + 2`, pays `base + 3` and recites.
    pub fn clerk<In: Serialize + Send + 'static>(&self, base: u64) -> Agent<In, String> {
        self.clerk_with(then_recite(self.paying(base + 1..=base + 3)))
    }

    /// Pays 9 without waiting, and recites.
    pub fn quick(&self) -> Text {
        self.clerk_with(then_recite(self.paying([9])))
    }

    /// A clerk whose model fails once, after the first payment.
    pub fn stumbling(&self) -> Text {
        let is_down = AtomicBool::new(self.is_writer);
        let second = move |_: Request<'_>| match is_down.swap(false, Ordering::Relaxed) {
            true => Err(model_error(ModelErrorKind::BadRequest)),
            false => Ok(pay(2)),
        };
        let model = self.paying([1]).reply_with(second).reply(pay(3));
        self.clerk_with(then_recite(model))
    }

    /// Calls the tool `clerk` and recites.
    pub fn boss(&self, clerk: Tools, arguments: Value) -> Text {
        agent! {
            "boss";
            model then_recite(self.model.clone().call("clerk", arguments));
            tools clerk;
        }
    }

    pub fn in_tool(&self, job: Job) -> Text {
        agent! {
            "boss";
            model then_recite(self.model.clone().call("delegate", json!({})));
            /// Delegate.
            #[repeatable]
            tool delegate() -> Result<String, AgentError> { job().await }
        }
    }

    pub fn in_skill(&self, job: Job) -> Text {
        agent! {
            "boss";
            /// Delegate.
            #[repeatable]
            skill delegate async |_| Ok(job().await?);
        }
    }

    /// Books two invoices in a recorded skill, and then runs a clerk for each in a repeatable one.
    pub fn invoices(&self) -> Job {
        let (ledger, clerk) = (self.ledger.clone(), self.clerk::<u64>(0));
        let booker = agent! {
            "booker": u64 -> u64;
            /// Book.
            #[recorded]
            skill book |invoice| { ledger.add(format!("booked {invoice}")); invoice };
        };
        let settler = agent! {
            "settler": u64 -> String;
            /// Settle.
            #[repeatable]
            skill settle async |invoice| Ok(clerk.run(invoice).await?);
        };
        Arc::new(move || {
            let (booker, settler) = (booker.clone(), settler.clone());
            Box::pin(async move {
                let (first, second) = (booker.run(70).await?, booker.run(80).await?);
                let first = settler.run(first).await?;
                Ok(format!("{first} + {}", settler.run(second).await?))
            })
        })
    }

    /// Falls back to a clerk after an agent that failed only while the sample was written.
    pub fn fallback(&self) -> Job {
        let (first, second) = (self.unlucky(Mishap::Error), self.clerk::<String>(10));
        Arc::new(move || {
            let (first, second) = (first.clone(), second.clone());
            Box::pin(async move {
                match first.run("a".to_owned()).await {
                    Ok(answer) => Ok(answer),
                    Err(_) => second.run("b".to_owned()).await,
                }
            })
        })
    }

    pub fn routed_by_closure(&self) -> Text {
        let ledger = self.ledger.clone();
        let agent = agent! {
            "router";
            model then_recite(self.paying(1..=3));
            tools self.bank();
            /// Money.
            skill billing { uses "pay" }
            /// Small talk.
            skill chat { prompt "Chat." }
            route |_| { ledger.add("routed"); "billing" };
        };
        agent.attach(self.policy());
        agent
    }

    pub fn routed_by_model(&self) -> Text {
        let model = self.model.clone().say("billing");
        let agent = agent! {
            "router";
            model then_recite(model.reply(pay(1)).reply(pay(2)).reply(pay(3)));
            tools self.bank();
            /// Money.
            skill billing { uses "pay" }
            /// Small talk.
            skill chat { prompt "Chat." }
        };
        agent.attach(self.policy());
        agent
    }

    /// Pays 1, and then makes a transfer that meets `mishap`.
    pub fn unlucky(&self, mishap: Mishap) -> Text {
        let world = self.clone();
        let agent = agent! {
            "unlucky";
            model then_recite(self.paying([1]).call("transfer", json!({})));
            tools self.bank();
            /// Transfer.
            #[timeout(secs(2))]
            tool transfer(#[context] cx: &ToolContext) -> Result<&'static str, DbDown> {
                world.enter("transfer".to_owned(), cx);
                match mishap {
                    _ if !world.is_writer => return Ok("sent"),
                    Mishap::Error => return Err(DbDown),
                    Mishap::TimeOut => {}
                    Mishap::Crash => world.is_dead.store(true, Ordering::Relaxed),
                }
                std::future::pending().await
            }
        };
        agent.attach(self.policy());
        agent
    }

    /// A handler that repeats a call, and that was deployed after the sample was written.
    pub fn repeating(&self, agent: Text) -> Text {
        let ledger = self.ledger.clone();
        if !self.is_writer {
            agent.attach(listeners! {
                on_tool_error |failure| {
                    ledger.add(format!("looked up @ key {}", failure.idempotency_key()));
                    Recovery::repeat()
                }
            });
        }
        agent
    }

    /// Overflows before its wait, so that its oldest turns are dropped.
    pub fn forgetful(&self) -> Text {
        let fifth = |request: Request<'_>| match request.messages().len() {
            ..=5 => Ok(pay(2)),
            _ => Err(model_error(ModelErrorKind::ContextOverflow)),
        };
        let model = self.paying([1, 11, 21, 31]).reply_with(fifth);
        self.clerk_with(then_recite(model.reply(pay(3))))
    }

    /// Has a call blocked and an answer refused before its wait.
    pub fn corrected(&self) -> Text {
        let ledger = self.ledger.clone();
        let model = self.paying([1, 500]).say("draft").reply(pay(2));
        let agent = agent! {
            "corrected";
            model model.say("done").by_turn();
            tools self.bank();
            hook tool_call |call| match call.arguments()["cents"] == 500 {
                true => { ledger.add("blocked"); Decision::block("too much") }
                false => Decision::proceed(),
            };
            validate |answer| if answer == "done" { Check::pass() } else { Check::fail("go on") };
        };
        agent.attach(self.policy());
        agent
    }

    /// Serves three runs of a session, of which the second waits.
    pub fn regular(&self) -> Text {
        let model = self.paying([9]).say("one").reply(pay(1)).reply(pay(2));
        self.clerk_with(then_recite(model.say("two")))
    }
}

pub fn one_by_one<In: Clone + Send + Sync + 'static>(
    agent: Agent<In, String>,
    inputs: [In; 2],
) -> Job {
    Arc::new(move || {
        let (agent, [first, second]) = (agent.clone(), inputs.clone());
        Box::pin(async move {
            let first = agent.run(first).await?;
            Ok(format!("{first} + {}", agent.run(second).await?))
        })
    })
}

pub fn at_once(agent: Text, inputs: [String; 2]) -> Job {
    Arc::new(move || {
        let runs = try_join_all(inputs.clone().map(|input| agent.run(input)));
        Box::pin(async move { Ok(runs.await?.join(" + ")) })
    })
}

pub fn joined(members: Agent<String, Vec<String>>) -> Text {
    members.then(agent! {
        "joiner": Vec<String> -> String;
        /// Join.
        #[repeatable]
        skill join |answers| answers.join(" + ");
    })
}

pub fn texts(inputs: [&str; 2]) -> [String; 2] {
    inputs.map(str::to_owned)
}

pub fn orders() -> [Order; 2] {
    let item = "cup".to_owned();
    [4, 5].map(|count| Order {
        item: item.clone(),
        count,
    })
}
