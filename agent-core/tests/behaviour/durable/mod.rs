//! Runs that outlive their process.

/// Runs each named `async fn(Store)` on every back end.
macro_rules! on_every_store {
    ($($test:ident),* $(,)?) => {
        mod in_memory {$(
            #[tokio::test(start_paused = true)]
            async fn $test() {
                super::$test(agent_core::Store::memory()).await
            }
        )*}
        mod on_sqlite {$(
            #[tokio::test]
            async fn $test() {
                let folder = tempfile::tempdir().unwrap();
                let store = agent_core::Store::sqlite(folder.path().join("runs.db"));
                super::$test(store.unwrap()).await
            }
        )*}
    };
}

mod approvals;
mod crashes;
mod files;
#[cfg(all(feature = "cli", unix))]
mod operators;
mod outbox;
#[cfg(unix)]
mod processes;
mod runs;
mod simulation;

use agent_core::prelude::*;
use agent_core::{Approval, Durable, Progress, RunState, Store, StoreErrorKind};

use crate::support::*;

type Desk = Durable<String, String>;

/// Ends the script with all that the model was shown.
fn then_recite(script: ScriptedModel) -> ScriptedModel {
    let recite = script.reply_with(|request| {
        let said = request
            .messages()
            .iter()
            .map(|message| message.content().text());
        Ok(Reply::text(
            said.filter(|text| !text.is_empty())
                .collect::<Vec<_>>()
                .join("|"),
        ))
    });
    recite.by_turn()
}

/// Pays 10 cents, which it logs, and recites.
fn payer(log: &Log) -> Agent<String, String> {
    agent! {
        "payer";
        model then_recite(script().call("pay", json!({"cents": 10})));
        clone log;
        /// Pay.
        tool pay(cents: u64) -> &'static str {
            log.add(format!("paid {cents}"));
            "paid"
        }
    }
}

fn asking(log: &Log) -> Agent<String, String> {
    let agent = payer(log);
    agent.attach(listeners! { hook tool_call |_| Decision::ask("it is money") });
    agent
}

async fn start(desk: &Desk) -> Result<Progress<String>, AgentError> {
    desk.run("key", "go".to_owned()).await
}

#[track_caller]
fn done(progress: Result<Progress<String>, AgentError>) -> String {
    match progress {
        Ok(Progress::Done(answer)) => answer,
        other => panic!("it is not done: {other:?}"),
    }
}

#[track_caller]
fn asked(progress: Result<Progress<String>, AgentError>) -> Approval {
    match progress {
        Ok(Progress::Waiting(mut approvals)) if approvals.len() == 1 => approvals.remove(0),
        other => panic!("it does not wait for one approval: {other:?}"),
    }
}

async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6_000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen within a minute");
}
