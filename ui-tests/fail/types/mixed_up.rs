use agent_core::{Check, Store, prelude::*};

fn validator_returns_nothing() -> Agent<String, String> {
    agent! { model ScriptedModel::new(); validate |_| { Check::pass(); } }
}

fn validator_gives_a_decision() -> Agent<String, String> {
    agent! { model ScriptedModel::new(); validate |_| Decision::<Content>::block("no") }
}

fn hook_gives_a_check() -> Listeners {
    listeners! { hook output |_| Check::fail("no") }
}

fn handler_asks() -> Listeners {
    listeners! { on_tool_error |_| Decision::ask("should I try again?") }
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Verdict;

fn output_only_parses(agent: Agent<String, Verdict>) {
    agent.durable(&Store::memory(), "desk");
}

fn prepare_returns_the_context(agent: Agent<String, String>) {
    let _ = agent.durable(&Store::memory(), "desk").prepare(|_, input| input.len());
}

fn main() {}
