//! One call has one effect in a run that is not durable, and a failure stops the calls beside it.

mod compaction;
mod failures;
mod nested;
mod repeats;
mod unknown;

use agent_core::prelude::*;

use crate::support::*;

/// An agent named `payer`, whose tool `pay` enters its idempotency key in the ledger.
fn payer(model: impl Model, ledger: &Log) -> Agent<String, String> {
    agent! {
        "payer";
        model model;
        clone ledger;
        /// Pay.
        tool pay(#[context] cx: &ToolContext) -> &'static str {
            ledger.add(cx.idempotency_key());
            "sent"
        }
    }
}

fn pays_once() -> ScriptedModel {
    script().call("pay", json!({})).say("done").by_turn()
}

/// An agent whose tool `transfer` enters its idempotency key in the ledger, and never returns.
fn hanging(ledger: &Log) -> Chat {
    agent! {
        model script().call("transfer", json!({})).say("done");
        clone ledger;
        /// Transfer.
        tool transfer(#[context] cx: &ToolContext) {
            ledger.add(cx.idempotency_key());
            std::future::pending::<()>().await
        }
    }
}
