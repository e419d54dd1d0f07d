//! What the loop itself costs, on a model that answers at once.

use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

use super::{medians, one_thread};
use crate::contenders::{autoagents::AutoAgents, by_hand::ByHand, ours::Ours, rig::Rig};
use crate::heap;
use crate::job::{self, Contender, LONG, SHORT, Script};
use crate::table::Row;

const SAMPLES: usize = 41;
const SAMPLE_TIME: Duration = Duration::from_millis(25);

pub fn rows() -> Vec<Row> {
    let [one, fifty, five_hundred] =
        [1, 50, 500].map(|turns| Bench::new(Script::new(turns, SHORT), Ours::scripted));
    let long = Bench::new(Script::new(1, LONG), Ours::with_time_budget_and_token);
    let rounds: Vec<_> = (0..SAMPLES)
        .map(|_| [&one, &long, &fifty, &five_hundred].map(Bench::sample_all))
        .collect();
    let [times, long_times, fifty, five_hundred] =
        std::array::from_fn(|job| medians(rounds.iter().map(|round| round[job])));
    let (plain, long_plain) = (one.allocations_of_all(), long.allocations_of_all());
    let growth = std::array::from_fn(|place| (five_hundred[place] / 500.0) / (fifty[place] / 50.0));

    let added = |hooks: fn(Ours) -> Ours| {
        one.allocations(&hooks(Ours::scripted(one.script.clone()))) - plain[0]
    };
    let rig_added = one.allocations(&Rig::scripted_with_idle_hooks(one.script.clone())) - plain[1];

    vec![
        Row::of_all("One tool turn and the answer", "µs", times).below_peers(2.0),
        Row::of_all("One tool turn and the answer", "allocations", plain).below_peers(2.0),
        Row::of_all("The same, as in production", "µs", long_times),
        Row::of_all("The same, as in production", "allocations", long_plain),
        Row::of_all("50 tool turns", "µs", fifty).below_peers(2.0),
        Row::of_all("500 tool turns", "µs", five_hundred).below_peers(2.0),
        Row::of_all("A turn at 500 against one at 50", "ratio", growth).at_most(1.3),
        Row::new(
            "Four idle sync hooks and listeners add",
            "allocations",
            added(Ours::with_idle_hooks),
        ),
        Row::new(
            "Four idle async ones add",
            "allocations",
            added(Ours::with_idle_async_hooks),
        )
        .rig(rig_added),
    ]
}

/// Every contender, set up for one job.
struct Bench {
    runtime: Runtime,
    script: Script,
    contenders: (Ours, Rig, AutoAgents, ByHand),
}

impl Bench {
    fn new(script: Script, ours: fn(Script) -> Ours) -> Self {
        let runtime = one_thread();
        let autoagents = runtime.block_on(AutoAgents::scripted(script.clone()));
        let contenders = (
            ours(script.clone()),
            Rig::scripted(script.clone()),
            autoagents,
            ByHand(script.clone()),
        );
        Self {
            runtime,
            script,
            contenders,
        }
    }

    fn sample_all(&self) -> [f64; 4] {
        let (ours, rig, autoagents, by_hand) = &self.contenders;
        [
            self.microseconds(ours),
            self.microseconds(rig),
            self.microseconds(autoagents),
            self.microseconds(by_hand),
        ]
    }

    fn allocations_of_all(&self) -> [f64; 4] {
        let (ours, rig, autoagents, by_hand) = &self.contenders;
        [
            self.allocations(ours),
            self.allocations(rig),
            self.allocations(autoagents),
            self.allocations(by_hand),
        ]
    }

    fn run(&self, contender: &impl Contender, times: usize) {
        let texts = self.script.texts;
        self.runtime.block_on(async {
            for _ in 0..times {
                assert_eq!(contender.ask(texts.question).await, texts.answer);
            }
        });
        job::assert_tool_ran(times * (self.script.turns() - 1));
    }

    fn microseconds(&self, contender: &impl Contender) -> f64 {
        // Reading the clock costs a good part of the shortest run, so it is read once a batch.
        let batch = (200 / self.script.turns()).max(1);
        let (start, mut runs) = (Instant::now(), 0);
        while start.elapsed() < SAMPLE_TIME {
            self.run(contender, batch);
            runs += batch;
        }
        start.elapsed().as_secs_f64() * 1e6 / runs as f64
    }

    /// The first run is left out, since it fills caches.
    fn allocations(&self, contender: &impl Contender) -> f64 {
        self.run(contender, 1);
        heap::count(|| self.run(contender, 1)).allocations as f64
    }
}
