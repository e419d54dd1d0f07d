//! Playing a scenario. Each process is a runtime of its own, which a crash drops.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use agent_core::__private::{Fate, with_faults};
use agent_core::{CancellationToken, Store};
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
    let (store, writes) = (Store::memory(), Arc::new(AtomicUsize::new(0)));
    let mut operator = Operator::new(world);
    for number in 1.. {
        let (crash, deaths) = (CancellationToken::new(), world.ledger().deaths);
        let faulty = faulty(world, &store, &writes, &crash);
        let exit = paused_runtime().block_on(crash.run_until_cancelled(async {
            // Each runtime's clock starts anew, and the store's must not go back.
            sleep(number * 100_000).await;
            let deploy = world.ledger().deploy;
            world.ledger().process_began = Some(Instant::now());
            world
                .ledger()
                .note(format_args!("--- process {number}, {deploy:?}"));
            let (worker, console) = (desk(world, &faulty), desk(world, &store));
            let _clock = StopClock(world);
            operator
                .operate(&Process {
                    worker,
                    console,
                    store: store.clone(),
                })
                .await
        }));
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

fn faulty(
    world: &World,
    store: &Store,
    writes: &Arc<AtomicUsize>,
    crash: &CancellationToken,
) -> Store {
    let (world, writes, crash) = (world.clone(), writes.clone(), crash.clone());
    let last_tick = Mutex::new((None, 0));
    with_faults(store, move || {
        if crash.is_cancelled() {
            return Fate::CrashBefore;
        }
        if is_spinning(&last_tick) {
            let ledger = &mut *world.ledger();
            ledger.breach(
                Rule::GoesOn,
                "the run writes without end, and no time passes",
            );
            ledger.is_spinning = true;
            crash.cancel();
            return Fate::CrashBefore;
        }
        let write = writes.fetch_add(1, Ordering::Relaxed);
        let Some(&fate) = world.scenario.faults.get(&write) else {
            return Fate::Made;
        };
        // A write that fails can cost its worker the run, so it counts as a death too.
        world
            .ledger()
            .note_death(format_args!("write {write}: {fate:?}"));
        if matches!(fate, Fate::CrashBefore | Fate::CrashAfter) {
            crash.cancel();
        }
        fate
    })
}
