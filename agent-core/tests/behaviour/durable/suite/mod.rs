//! What every kind of store must do. `agent-temporal` runs these too, with its own `on_every_store!`,
//! `shared_store` and `between_writes`.

mod amendments;
mod approvals;
mod interruptions;
mod outbox;
#[cfg(unix)]
pub mod processes;
mod runs;
pub mod settlements;
pub mod steps;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use agent_core::__private::{Fate, with_faults};
use agent_core::prelude::*;
use agent_core::{Approval, Durable, Progress, RunState, Store, StoreErrorKind};

use crate::support::*;

pub type Desk = Durable<String, String>;

/// Ends the script with all that the model was shown.
pub fn then_recite(script: ScriptedModel) -> ScriptedModel {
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
pub fn payer(log: &Log) -> Agent<String, String> {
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

pub fn asking(log: &Log) -> Agent<String, String> {
    let agent = payer(log);
    agent.attach(listeners! { hook tool_call |_| Decision::ask("it is money") });
    agent
}

pub async fn start(desk: &Desk) -> Result<Progress<String>, AgentError> {
    desk.run("key", "go".to_owned()).await
}

#[track_caller]
pub fn done(progress: Result<Progress<String>, AgentError>) -> String {
    match progress {
        Ok(Progress::Done(answer)) => answer,
        other => panic!("it is not done: {other:?}"),
    }
}

#[track_caller]
pub fn asked(progress: Result<Progress<String>, AgentError>) -> Approval {
    match progress {
        Ok(Progress::Waiting(mut approvals)) if approvals.len() == 1 => approvals.remove(0),
        other => panic!("it does not wait for one approval: {other:?}"),
    }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    for _ in 0..6_000 {
        if holds().await {
            return;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    panic!("it did not happen within a minute");
}

/// A handle on the store whose writes meet `fate` while the switch is on.
pub fn switchable(store: &Store, fate: Fate) -> (Store, Arc<AtomicBool>) {
    let switch = Arc::new(AtomicBool::new(false));
    let is_on = switch.clone();
    (
        with_faults(store, move || {
            if is_on.load(Ordering::Relaxed) {
                fate
            } else {
                Fate::Made
            }
        }),
        switch,
    )
}

/// Leaves a run whose worker died just after its tool had paid.
pub async fn cut_off(store: &Store, agent: Agent<String, String>) {
    let (dying, is_dead) = switchable(&store.clone().lease(secs(2)), Fate::CrashBefore);
    agent.attach(listeners! {
        clone is_dead;
        hook tool_result |_| { is_dead.store(true, Ordering::Relaxed); Decision::proceed() }
    });
    dies(&agent.durable(&dying, "desk"), &is_dead).await;
}

/// Works on the run until the switch goes on.
pub async fn dies(desk: &Desk, is_dead: &AtomicBool) {
    tokio::select! {
        ended = start(desk) => panic!("{ended:?}"),
        () = until(async || is_dead.load(Ordering::Relaxed)) => {}
    }
}

/// Logs each try.
pub fn pager(store: &Store, log: &Log, up_from_try: usize) -> Listeners {
    let log = log.clone();
    store.outbox("pager", move |page| {
        log.add(page.id());
        let is_up = log.lines().len() >= up_from_try;
        async move { if is_up { Ok(()) } else { Err(DbDown.into()) } }
    })
}

/// Fails a test that would otherwise hang.
pub async fn unless_stuck<T>(work: impl Future<Output = T>) -> T {
    let limited = tokio::time::timeout(secs(120), work);
    limited.await.expect("it is stuck")
}

/// A worker, which stops when this is dropped.
pub fn working(desk: &Desk) -> impl Drop + use<> {
    let shutdown = CancellationToken::new();
    tokio::spawn(desk.work().until(shutdown.clone()));
    shutdown.drop_guard()
}
