#![deny(warnings, clippy::pedantic)]

use agent_core::prelude::*;

struct Opaque;

/// Nothing is asked of an input that only a skill written in Rust reads.
fn generic<T: Send + 'static>() -> Agent<T, u8> {
    agent! {
        "generic": T -> u8;
        /// Count.
        #[recorded]
        skill count |_| 1;
    }
}

fn main() {
    let shared = tools! {
        /// Charge.
        #[idempotent]
        tool charge(#[context] cx: &ToolContext) -> String { cx.idempotency_key() }
    };
    let _: Agent<String, String> = agent! {
        model ScriptedModel::new();
        #[idempotent]
        tools shared;
    };
    let _ = generic::<Opaque>();
    let _: Agent<Vec<Opaque>, u8> = agent! {
        "partly inferred": Vec<_> -> u8;
        /// Count.
        #[repeatable]
        skill count |_| 1;
    };
}
