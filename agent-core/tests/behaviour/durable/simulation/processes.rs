//! Playing a scenario, one process after another.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;

use agent_core::__private::{Fate, NextWrite, Processes};
use agent_core::Store;
use tokio::time::Instant;

use super::agents::desk;
use super::ledger::World;
use super::operator::{Exit, Operator, Process};
use super::order::Salted;
use super::rules::Rule;
use super::scenario::Scenario;
use crate::support::{paused_runtime, sleep};

pub fn play(scenario: Scenario) -> World {
    Salted::reset();
    let world = World::new(scenario);
    if catch_unwind(AssertUnwindSafe(|| run_processes(&world))).is_err() {
        world
            .ledger()
            .breach(Rule::NoPanic, "the panic is printed above");
    }
    world
}

fn run_processes(world: &World) {
    let store = Store::memory();
    let mut processes = Processes::at(&store);
    let mut operator = Operator::new(world);
    for number in 1.. {
        let deaths = world.ledger().deaths;
        let exit = processes.run_next(paused_runtime(), fates(world), async |process| {
            sleep(100_000).await;
            let deploy = world.ledger().deploy;
            world.ledger().process_began = Some(Instant::now());
            world
                .ledger()
                .note(format_args!("--- process {number}, {deploy:?}"));
            let (worker, console) = (desk(world, &process.store), desk(world, &store));
            let _clock = StopClock(world);
            operator
                .operate(&Process {
                    worker,
                    console,
                    store: store.clone(),
                })
                .await
        });
        let ledger = &mut *world.ledger();
        if ledger.deaths > deaths {
            ledger.doubt_recoveries();
        }
        match exit {
            Some(Exit::Finished) => return,
            None if ledger.is_spinning => return,
            Some(Exit::Restart(deploy)) if deploy != ledger.deploy => {
                (ledger.deploy, ledger.deploys) = (deploy, ledger.deploys + 1);
                ledger.forget_idle_approvals();
            }
            Some(Exit::Restart(_)) | None => {}
        }
    }
}

/// Keeps the trace from reading the real clock once the paused one is gone.
struct StopClock<'a>(&'a World);

impl Drop for StopClock<'_> {
    fn drop(&mut self) {
        self.0.ledger().process_began = None;
    }
}

/// Counts the writes at one instant, since a paused clock never times a busy loop out.
fn is_spinning(last_tick: &Mutex<(Option<Instant>, usize)>) -> bool {
    let (now, (then, writes)) = (Some(Instant::now()), &mut *last_tick.lock().unwrap());
    *writes = if *then == now { *writes + 1 } else { 0 };
    *then = now;
    *writes > 1_000
}

fn fates(world: &World) -> impl Fn(NextWrite) -> Fate + Send + Sync + use<> {
    let (world, last_tick) = (world.clone(), Mutex::new((None, 0)));
    move |NextWrite { number: write, .. }| {
        if is_spinning(&last_tick) {
            let ledger = &mut *world.ledger();
            ledger.breach(
                Rule::GoesOn,
                "the run writes without end, and no time passes",
            );
            ledger.is_spinning = true;
            return Fate::CrashBefore;
        }
        let Some(&fate) = world.scenario.faults.get(&write) else {
            return Fate::Made;
        };
        // A write that fails can cost its worker the run, so it counts as a death too.
        world
            .ledger()
            .note_death(format_args!("write {write}: {fate:?}"));
        fate
    }
}
