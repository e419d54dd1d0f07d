//! The agents that the tests serve.

use std::sync::{Arc, Mutex};

use agent_core::{Durable, Store, prelude::*};
use agent_serve::Mcp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const SECRET: &str = "the key sk-123 has no credit";

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Claim {
    pub order: u64,
}

/// What an agent has done, or has told its listeners.
#[derive(Clone)]
pub struct Log<T>(Arc<Mutex<Vec<T>>>);

impl<T: Clone> Log<T> {
    pub fn new() -> Self {
        Self(Arc::default())
    }

    pub fn push(&self, entry: T) {
        self.0.lock().unwrap().push(entry);
    }

    pub fn entries(&self) -> Vec<T> {
        self.0.lock().unwrap().clone()
    }
}

pub fn errors_of<In, Out>(agent: &Agent<In, Out>) -> Log<AgentError> {
    let errors = Log::new();
    let log = errors.clone();
    agent.on_error(move |error: &AgentError| log.push(error.clone()));
    errors
}

/// It pays once, which takes `time`, and gives the payment's idempotency key to `paid` as it begins.
pub fn refunds(
    time: Duration,
    paid: impl Fn(String) + Send + Sync + 'static,
) -> Agent<Claim, String> {
    agent! {
        "desk": Claim -> String;
        model ScriptedModel::new().call("refund", json!({})).say("Refunded.").by_turn();

        /// Pay money back.
        #[timeout(none)]
        tool refund(#[context] cx: &ToolContext) {
            paid(cx.idempotency_key());
            cx.progress(SECRET).await;
            tokio::time::sleep(time).await;
        }
    }
}

pub fn ask_a_person() -> Listeners {
    listeners! { hook tool_call |_| Decision::ask(SECRET); }
}

pub fn broken(name: &str) -> Agent<Claim, String> {
    let failure = ModelError::new(ModelErrorKind::Quota, SECRET);
    let model = ScriptedModel::new().fail(failure).by_turn();
    Agent::builder(name).model(model).build().unwrap()
}

/// A durable agent that pays, on a store in memory.
pub struct Desk {
    pub durable: Durable<Claim, String>,
    pub payments: Log<String>,
}

impl Desk {
    pub fn paying_for(time: Duration) -> Self {
        let payments = Log::new();
        let log = payments.clone();
        Self {
            durable: refunds(time, move |key| log.push(key)).durable(&Store::memory(), "desk"),
            payments,
        }
    }

    pub fn new() -> Self {
        Self::paying_for(Duration::from_secs(5))
    }

    pub fn asking() -> Self {
        let desk = Self::new();
        desk.durable.agent().attach(ask_a_person());
        desk
    }

    pub fn with_worker(self) -> Self {
        tokio::spawn(self.durable.work().until(CancellationToken::new()));
        self
    }

    /// Each of these is a replica that shares only the store with the others.
    pub fn server(&self) -> Mcp {
        server().durable(&self.durable, "Refunds an order.")
    }

    pub fn paid(&self) -> usize {
        self.payments.entries().len()
    }

    pub async fn approve(&self) {
        let store = self.durable.store();
        let approvals = store.approvals().await.unwrap();
        store.approve(approvals[0].id(), "manager").await.unwrap();
    }
}

pub fn server() -> Mcp {
    Mcp::new("support", "1.2.3")
}
