//! Saying why a seed fails.

use super::generate::generate;
use super::ingredients::Ingredients;
use super::ledger::World;
use super::processes::play;
use super::rules::Rule;

fn breaks(world: &World, rule: Rule) -> bool {
    world
        .ledger()
        .breaches
        .iter()
        .any(|(broken, _)| *broken == rule)
}

/// Plays the seed with every ingredient switched off that it does not need to break `rule`.
pub fn shrink(mut world: World, rule: Rule) -> World {
    loop {
        let before = world.scenario.ingredients.clone();
        for ingredient in &before.on {
            let mut fewer: Ingredients = world.scenario.ingredients.clone();
            fewer.on.remove(ingredient);
            let smaller = play(generate(world.scenario.seed, &fewer));
            if breaks(&smaller, rule) {
                world = smaller;
            }
        }
        if world.scenario.ingredients.on == before.on {
            return world;
        }
    }
}

pub fn report(world: World, rule: Rule) -> String {
    let world = shrink(world, rule);
    let (scenario, ledger) = (&world.scenario, world.ledger());
    format!(
        "seed {} breaks {rule:?}, and needs only {:?}\n\nScenario:\n{scenario}\n\
         Trace, in seconds, where j1s2x is step 2 of job 1:\n{}\n",
        scenario.seed,
        scenario.ingredients.on,
        ledger.trace.join("\n"),
    )
}
