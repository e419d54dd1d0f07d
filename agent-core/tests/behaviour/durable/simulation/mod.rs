//! Durable runs made from a seed, disturbed in every way, and held to a ledger of intents.
//!
//! A seed chooses `ingredients`, and from them a `scenario`. The `agents` of that scenario write in
//! the `ledger` while an `operator` works on their runs, and `rules` lists what must hold.
//! `undisturbed` is a second simulation, which compares a crashed run with one that never crashed.
//!
//! `DURABLE_SEEDS=7` or `DURABLE_SEEDS=0..100000` runs other seeds, and
//! `DURABLE_WITHOUT=Crashes,Maps` switches ingredients off in all of them.

mod agents;
mod browser;
mod dice;
mod doubts;
mod generate;
mod ingredients;
mod ledger;
mod model;
mod operator;
mod order;
mod outline;
mod policy;
mod processes;
mod report;
mod rules;
mod scenario;
mod tools;
mod undisturbed;
mod user_code;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use generate::generate;
use ingredients::Ingredients;
use processes::play;
use report::report;
use rules::Case;

fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(seeds) = std::env::var("DURABLE_SEEDS") else {
        return default;
    };
    let number = |text: &str| {
        text.parse::<u64>()
            .expect("DURABLE_SEEDS is a seed or a range")
    };
    match seeds.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&seeds)..number(&seeds) + 1,
    }
}

#[test]
fn p17_every_intent_takes_effect_once_whatever_befalls_its_run() {
    let (mut failing, mut reports) = (BTreeMap::<_, Vec<_>>::new(), Vec::new());
    let (mut played, mut done, mut reached) = (0, 0, BTreeSet::new());
    for seed in seeds(0..120) {
        let world = play(generate(seed, &Ingredients::of(seed)));
        played += 1;
        done += usize::from(world.ledger().runs_done > 0);
        reached.append(&mut world.ledger().reached);
        let broken = BTreeSet::from_iter(world.ledger().breaches.iter().map(|(rule, _)| *rule));
        for rule in broken {
            if !failing.contains_key(&rule) && reports.len() < 3 {
                reports.push(report(world.clone(), rule));
            }
            failing.entry(rule).or_default().push(seed);
        }
    }
    let summary = failing.iter().map(|(rule, seeds)| {
        format!(
            "{rule:?}: {} of {played} seeds, first {:?}\n",
            seeds.len(),
            &seeds[..seeds.len().min(8)]
        )
    });
    assert!(
        failing.is_empty(),
        "\n{}\n{}",
        reports.join("\n"),
        String::from_iter(summary)
    );
    // Runs that all failed at once would keep most of the rules.
    assert!(
        played < 100 || done * 3 > played,
        "only {done} of {played} seeds finish a run"
    );
    let missed = Vec::from_iter(Case::ALL.iter().filter(|case| !reached.contains(*case)));
    assert!(
        played < 500 || missed.is_empty() || std::env::var("DURABLE_WITHOUT").is_ok(),
        "no seed comes to {missed:?}"
    );
}
