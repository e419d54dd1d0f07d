#![deny(warnings, clippy::pedantic)]

use std::cell::Cell;

use agent_core::{Check, prelude::*};

#[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
struct Ruling {
    cents: u64,
}

fn is_small(ruling: &Ruling) -> Check {
    if ruling.cents < 100 { Check::pass() } else { Check::fail("too much") }
}

async fn lookup(name: &str) -> anyhow::Result<String> {
    tokio::task::yield_now().await;
    Ok(name.to_owned())
}

macro_rules! prompted {
    ($prompt:expr) => { agent! { "a": String -> String; model ScriptedModel::new(); prompt $prompt } };
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let house = String::from("Acme");
    let shared = tools! {
        /// A tool that is shared may finish any agent's run.
        #[finishes]
        tool dismiss() -> agent_core::Value { json!({"cents": 0}) }
    };
    let agent = agent! {
        "claims": &str -> Ruling;
        clone house;
        model ScriptedModel::new().call("settle", json!({"cents": 5}));
        #[timeout(Duration::from_secs(1))]
        prompt async |run| Ok(format!("{house} {}", lookup(run.agent()).await?));
        #[sequential] #[max_output(1_000)] #[finishes]
        tools shared;

        /// Settle.
        #[finishes]
        #[sequential]
        tool settle(#[schemars(range(min = 1))] cents: u64) -> anyhow::Result<Ruling> {
            Ok(Ruling { cents })
        }
        /// The rules.
        #[max_output(100)]
        knowledge rules || "Be fair.";
        /// Work.
        skill work { prompt |_| house.as_str(); uses settle }

        validate is_small;
        validate |_| Ok(Check::pass());
        #[timeout(none)]
        validate async |ruling| {
            lookup(&house).await?;
            Ok(is_small(ruling))
        }
    };
    assert_eq!(agent.run("go").await.unwrap().cents, 5);

    // A validator that is not async needs no `Sync`.
    let counter = agent! {
        "counter": &str -> Cell<u8>;
        model ScriptedModel::new().call("count", json!({}));
        /// Count.
        #[finishes]
        tool count() -> Cell<u8> { Cell::new(3) }
        validate |_| Check::pass();
    };
    assert_eq!(counter.run("go").await.unwrap().get(), 3);

    let _ = (prompted!("fixed"), prompted!(|run| run.run_id()));
}
