//! Drills of small agents: those with a mistake fail helpfully, and sound ones pass.

mod agents;
mod endless;
mod hidden;
mod mistakes;
mod reports;

use std::sync::{Arc, Mutex};

use agent_core::prelude::*;
use agent_core::{Drill, DrillReport, DrillTrial, Durable, Store};

/// Has the key of each payment.
#[derive(Clone, Default)]
struct Bank(Arc<Mutex<Vec<String>>>);

impl Bank {
    fn pay(&self, key: &str) {
        self.0.lock().unwrap().push(key.to_owned());
    }

    fn pay_once(&self, key: &str) {
        if !self.has_paid(key) {
            self.pay(key);
        }
    }

    fn has_paid(&self, key: &str) -> bool {
        self.0.lock().unwrap().iter().any(|paid| paid == key)
    }

    fn payments(&self) -> usize {
        self.0.lock().unwrap().len()
    }
}

type Desk = Agent<String, String>;

fn refunding() -> ScriptedModel {
    let script = ScriptedModel::new().call("refund", json!({}));
    script.say("Refunded.").by_turn()
}

/// Its refund has no attribute, so it never runs again on a guess.
fn careful(model: impl Model, bank: Bank) -> Desk {
    agent! {
        "desk";
        model model;
        /// Pay money back.
        tool refund(#[context] cx: &ToolContext) { bank.pay(&cx.idempotency_key()) }
    }
}

fn unchecked(desk: impl Fn(Bank) -> Desk + Send + Sync + 'static) -> Drill<Bank, String, String> {
    let durable = move |bank: &Bank, store: &Store| -> Durable<String, String> {
        desk(bank.clone()).durable(store, "desk")
    };
    Drill::new(Bank::default, durable)
}

fn drill_of(desk: impl Fn(Bank) -> Desk + Send + Sync + 'static) -> Drill<Bank, String, String> {
    unchecked(desk).check(|bank| assert!(bank.payments() <= 1, "paid twice"))
}

async fn drill(desk: impl Fn(Bank) -> Desk + Send + Sync + 'static) -> DrillReport {
    drill_of(desk).run(ticket()).await
}

fn ticket() -> String {
    "It broke.".to_owned()
}

fn names(report: &DrillReport) -> Vec<&str> {
    report.trials().iter().map(DrillTrial::name).collect()
}

#[track_caller]
fn trial<'a>(report: &'a DrillReport, name: &str) -> &'a DrillTrial {
    let found = report.trials().iter().find(|trial| trial.name() == name);
    found.unwrap_or_else(|| panic!("{name} is not among {:?}", names(report)))
}

#[track_caller]
fn assert_says(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

#[track_caller]
fn assert_fails(report: &DrillReport, parts: &[&str]) {
    assert!(!report.passed(), "{report}");
    assert_says(report, parts);
}

#[track_caller]
fn assert_passes_whole(report: &DrillReport) {
    report.assert_passed();
    assert_eq!(report.left_out().count(), 0, "{report}");
}
