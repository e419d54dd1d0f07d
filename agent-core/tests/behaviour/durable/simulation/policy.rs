//! The hooks and listeners of the outermost agent.

use agent_core::Value;
use agent_core::prelude::*;
use serde::Deserialize;

use super::ingredients::Ingredient;
use super::ledger::{Deploy, Ledger, World};
use super::order::Payment;
use super::rules::Rule;
use super::scenario::{Gate, Intent, Quirk};
use crate::support::payload;

/// A float that a careless parser reads back one bit off.
const RATE: f64 = 108.47337200000001;

fn intent_of(arguments: &Value) -> Option<Intent> {
    Intent::parse(arguments["invoice"].as_str()?)
}

/// Notes that the store holds a question about the call with these arguments.
pub fn note_question(ledger: &mut Ledger, tool: &str, arguments: &Value) -> Intent {
    let intent = Intent::of_call(tool, arguments).expect("every call is of an intent");
    if !std::mem::replace(&mut ledger.entry(intent).was_asked, true) {
        ledger.note(format_args!("a person is asked about {intent}"));
    }
    let breach = format_args!(
        "a person is asked about {} cents for {intent}",
        arguments["cents"]
    );
    ledger.require(
        arguments["cents"].is_u64() || tool.starts_with("helper"),
        Rule::AskedAboutValidArguments,
        breach,
    );
    intent
}

pub fn policy(world: &World, deploy: Deploy) -> Listeners {
    let world = world.clone();
    let listening = u64::from(world.scenario.ingredients.has(Ingredient::SlowListeners)) * 2;
    listeners! {
        clone world;
        hook tool_call |call| {
            let Some(intent) = intent_of(call.arguments()) else { return Decision::proceed() };
            let step = &world.scenario.steps[intent.step];
            if step.has(Quirk::PatchedByDeploy) && deploy.patched {
                Decision::patch(json!({"cents": 90_000}))
            } else if step.has(Quirk::PatchedWithFloat) {
                Decision::patch(json!({"rate": RATE}))
            } else {
                Decision::proceed()
            }
        };
        hook tool_call async |call| {
            let Some(intent) = intent_of(call.arguments()) else { return Decision::proceed() };
            pass_gate(&world, intent, call.arguments()).await;
            match world.scenario.steps[intent.step].gate {
                Some(Gate::Blocks) => Decision::block("never"),
                gate if deploy.asks(gate) => Decision::ask("money"),
                _ => Decision::proceed(),
            }
        };
        on_tool_use async |used| {
            note_use(&world, used.arguments());
            world.work(listening).await;
        };
        on_event(approval_requested) |event| {
            let (ledger, payload) = (&mut *world.ledger(), payload(event));
            note_question(ledger, payload["tool"].as_str().unwrap(), &payload["arguments"]);
            ledger.announced.extend(payload["id"].as_str().map(str::to_owned));
        };
        on_error async |error| {
            world.work(listening).await;
            let ledger = &mut *world.ledger();
            ledger.note(format_args!("{} is paged", error.stage()));
            ledger.announced.push(error.id().to_owned());
        };
    }
}

async fn pass_gate(world: &World, intent: Intent, arguments: &Value) {
    world.ledger().entry(intent).barred_at = None;
    if world.scenario.steps[intent.step].has(Quirk::SlowGate) {
        world
            .ledger()
            .note(format_args!("{intent} waits in a gate"));
        world.ledger().entry(intent).is_in_gate = true;
        world.work(7).await;
    }
    let ledger = &mut *world.ledger();
    let entry = ledger.entry(intent);
    (entry.is_in_gate, entry.passed_gate_with) = (false, Payment::deserialize(arguments).ok());
}

fn note_use(world: &World, arguments: &Value) {
    let Some(intent) = intent_of(arguments) else {
        return;
    };
    let ledger = &mut *world.ledger();
    ledger.entry(intent).uses_announced += 1;
    // A run that fails or is stopped may not get to record that its listeners finished.
    let may_repeat =
        ledger.deaths + ledger.failures + ledger.run.retries > 0 || ledger.run.shapes.len() > 1;
    let holds = ledger.entry(intent).uses_announced == 1 || may_repeat;
    ledger.require(
        holds,
        Rule::AnnouncedOnce,
        format_args!("`on_tool_use` fired twice for {intent}"),
    );
}
