//! What the loop itself costs, on a model that answers at once.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::{medians, one_thread};
use crate::contenders::{autoagents::AutoAgents, by_hand::ByHand, ours::Ours, rig::Rig};
use crate::heap;
use crate::job::{self, Contender, Script};
use crate::table::Row;

const SAMPLES: usize = 21;
const SAMPLE_TIME: Duration = Duration::from_millis(50);

pub fn rows() -> Vec<Row> {
    let runtime = &one_thread();
    let script = || Script::tool_turns(1);
    let [one, fifty, five_hundred] = times(runtime);
    let growth = std::array::from_fn(|place| (five_hundred[place] / 500.0) / (fifty[place] / 50.0));
    let plain = [
        allocations(runtime, &Ours::scripted(script())),
        allocations(runtime, &Rig::scripted(script())),
        allocations(runtime, &runtime.block_on(AutoAgents::scripted(script()))),
        allocations(runtime, &ByHand(script())),
    ];
    let ours_added = allocations(runtime, &Ours::scripted(script()).with_idle_hooks()) - plain[0];
    let rig_added = allocations(runtime, &Rig::scripted_with_idle_hooks(script())) - plain[1];
    let events_added = allocations(runtime, &Ours::scripted(script()).with_idle_event_listener()) - plain[0];
    let over_hand = one[0] / one[3];
    vec![
        Row::of_all("One tool turn and the answer", "µs", one)
            .below_peers(5.0)
            .goal(format!("within 4× the loop by hand (is {over_hand:.1}×)"), over_hand <= 4.0),
        Row::of_all("One tool turn and the answer", "allocations", plain).at_most(32.0),
        Row::of_all("50 tool turns", "µs", fifty).below_peers(10.0),
        Row::of_all("500 tool turns", "µs", five_hundred).below_peers(10.0),
        Row::of_all("A turn at 500 against one at 50", "ratio", growth).at_most(1.3),
        Row::new("Four idle hooks and listeners add", "allocations", ours_added).rig(rig_added).at_most(0.0),
        Row::new("An idle `on_event` listener for every kind adds", "allocations", events_added).at_most(0.0),
    ]
}

/// Each contender's time for 1, 50 and 500 tool turns.
fn times(runtime: &Runtime) -> [[f64; 4]; 3] {
    [1, 50, 500].map(|turns| {
        let script = || Script::tool_turns(turns);
        let (ours, rig, by_hand) = (Ours::scripted(script()), Rig::scripted(script()), ByHand(script()));
        let autoagents = runtime.block_on(AutoAgents::scripted(script()));
        medians(
            SAMPLES,
            [
                &mut || runtime.block_on(microseconds(&ours, turns)),
                &mut || runtime.block_on(microseconds(&rig, turns)),
                &mut || runtime.block_on(microseconds(&autoagents, turns)),
                &mut || runtime.block_on(microseconds(&by_hand, turns)),
            ],
        )
    })
}

async fn microseconds(contender: &impl Contender, tool_turns: usize) -> f64 {
    // Reading the clock costs a good part of the shortest run, so it is read once a batch.
    let batch = (100 / tool_turns).max(1);
    let (start, mut runs) = (Instant::now(), 0);
    while start.elapsed() < SAMPLE_TIME {
        for _ in 0..batch {
            assert_eq!(contender.ask().await, job::ANSWER);
        }
        runs += batch;
    }
    let elapsed = start.elapsed();
    job::assert_tool_ran(runs * tool_turns);
    elapsed.as_secs_f64() * 1e6 / runs as f64
}

/// The first run is left out, since it fills caches.
fn allocations(runtime: &Runtime, contender: &impl Contender) -> f64 {
    let run = || heap::count(|| assert_eq!(runtime.block_on(contender.ask()), job::ANSWER));
    let [_, second] = [run(), run()];
    job::assert_tool_ran(2);
    second.allocations as f64
}
