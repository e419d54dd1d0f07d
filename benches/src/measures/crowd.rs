//! A store that has very many runs. They are copies of one real run's rows.

use std::time::{Instant, SystemTime};

use agent_core::prelude::*;
use agent_core::{Filter, RunState};

use super::durable::{desk, millis_since, run_to_approval};
use super::place::Place;
use super::{one_thread, quantile};

/// Every 1,000th run has failed, and the others are in `state`. Each has one of 100 tenants, and ten
/// in a row share a session. They were submitted a second apart, from the Unix epoch on.
pub fn crowded(place: &Place, runs: u32, state: RunState) {
    one_thread().block_on(async { run_to_approval(desk(&place.store().await), 0, 0).await });
    let ended_at = if state == RunState::Done {
        "n"
    } else {
        "CAST(NULL AS bigint)"
    };
    place.execute(&format!(
        "WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {runs})
         INSERT INTO runs
             (agent, key, run_id, session, submitted_at, state, ended_at, stage, changes, value)
         SELECT 'desk', 'copy-' || n, 'copy-' || n, 'chat-' || (n / 10), 1000 * n,
             CASE WHEN n % 1000 = 0 THEN 'failed' ELSE '{state}' END, {ended_at},
             CASE WHEN n % 1000 = 0 THEN 'tool_failed' END, 0, (SELECT value FROM runs WHERE number = 1)
         FROM numbers;
         INSERT INTO labels SELECT agent, 'tenant', 'tenant-' || (number % 100), submitted_at, number
         FROM runs WHERE number > 1"
    ));
}

/// The milliseconds of the slowest filter, for the first part of its list or for the second.
pub fn slowest_listing(place: &Place) -> f64 {
    let early = SystemTime::UNIX_EPOCH + Duration::from_secs(300_000);
    let filters = [
        Filter::new(),
        Filter::new().state(RunState::Waiting),
        Filter::new().state(RunState::Failed),
        Filter::new().label("tenant", "tenant-7"),
        Filter::new().session("chat-777").limit(5),
        Filter::new().stage(Stage::ToolFailed),
    ];
    let all = filters.map(|it| [it.clone().agent("desk"), it.clone().before(early), it]);
    one_thread().block_on(async {
        let (store, mut slowest) = (place.store().await, 0_f64);
        for mut filter in all.into_iter().flatten() {
            for _ in 0..2 {
                let start = Instant::now();
                let listing = store.runs(filter.clone()).await.unwrap();
                slowest = slowest.max(millis_since(start));
                assert!(listing.items.len() >= 5, "{filter:?}");
                filter = listing
                    .next
                    .map_or(filter.clone(), |next| filter.after(next));
            }
        }
        slowest
    })
}

/// The milliseconds from a submit until a worker in this process has brought the run to its approval.
pub fn taking_a_run(place: &Place) -> f64 {
    one_thread().block_on(async {
        let (desk, mut samples) = (desk(&place.store().await), Vec::new());
        for key in 1..60 {
            let start = Instant::now();
            desk.submit(&key.to_string(), "0".to_owned()).await.unwrap();
            desk.work().until_idle().await.unwrap();
            samples.push(millis_since(start));
        }
        quantile(samples, 0.5)
    })
}

/// The milliseconds for which a prune of 100,000 runs, each with a log, holds another store's write up.
pub fn longest_stall_of_a_prune(place: &Place) -> f64 {
    crowded(place, 100_000, RunState::Done);
    place.execute(
        "INSERT INTO log SELECT r.number, l.position, l.is_notes, l.value
         FROM runs r, log l WHERE l.run = 1 AND r.number > 1",
    );
    one_thread().block_on(async {
        let (store, desk) = (place.store().await, desk(&place.store().await));
        let pruning = tokio::spawn(async move { store.prune(Duration::ZERO).await });
        let (mut longest, mut key) = (0_f64, 0);
        while !pruning.is_finished() {
            let start = Instant::now();
            desk.submit(&format!("new-{key}"), "0".to_owned())
                .await
                .unwrap();
            (longest, key) = (longest.max(millis_since(start)), key + 1);
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        assert_eq!(pruning.await.unwrap().unwrap(), 100_000);
        longest
    })
}
