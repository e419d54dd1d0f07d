//! The figures in the manual. Run with `--release -- --ignored --nocapture --test-threads 1 figures`.

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use agent_core::Store;
use agent_core::prelude::*;

use crate::durable::suite::processes::Process;
use crate::durable::suite::*;
use crate::limits::looping;
use crate::server::{Queue, own_server};
use crate::support::*;

const RUNS: usize = 150;

/// Three replies of 200 ms each, with two tool calls between them.
fn slow_desk(store: &Store) -> Desk {
    let model = ScriptedModel::new()
        .call("look", json!({}))
        .call("look", json!({}));
    agent! {
        "desk": String -> String;
        model model.say("done").by_turn().latency(Duration::from_millis(200));
        /// Look.
        tool look() -> String { "found".repeat(200) }
    }
    .durable(store, "desk")
}

#[tokio::test]
#[ignore = "the next test starts it"]
async fn worker() {
    if let Ok(folder) = std::env::var("FIGURES_FOLDER") {
        let worker = slow_desk(&Queue::of_folder(Path::new(&folder)).store().await).work();
        let working = worker.concurrency(4).until(CancellationToken::new());
        working.await.unwrap();
    }
}

fn processor_time(process: &Process) -> Duration {
    let stat = std::fs::read_to_string(format!("/proc/{}/stat", process.0.id())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2);
    Duration::from_millis(ticks.map(|ticks| ticks.parse::<u64>().unwrap() * 10).sum())
}

#[tokio::test]
#[ignore = "a measurement, on Linux"]
async fn runs_a_second() {
    for count in 1..=3 {
        let folder = tempfile::tempdir().unwrap();
        let (folder, server) = (folder.path(), own_server(folder.path()).await);
        let queue = Queue::of_folder(folder);
        let desk = slow_desk(&queue.store().await);
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["--ignored", "--exact", "figures::worker"]);
        command.env("FIGURES_FOLDER", folder).stdout(Stdio::null());
        let workers: Vec<_> = (0..count)
            .map(|_| Process(command.spawn().unwrap()))
            .collect();
        sleep(2).await;
        let (began, before) = (Instant::now(), processor_time(&server));
        for key in 0..RUNS {
            desk.submit(key, "go".to_owned()).await.unwrap();
        }
        for key in 0..RUNS {
            assert_eq!(desk.result(key).await.unwrap(), "done");
        }
        let (time, on_server) = (began.elapsed(), processor_time(&server) - before);
        println!(
            "{count} workers: {:.1} runs a second; for a run {:?} of the server's processor, \
             {:?} of the workers', {} updates, {} activities, {} timers, {} events",
            RUNS as f64 / time.as_secs_f64(),
            on_server / RUNS as u32,
            workers.iter().map(processor_time).sum::<Duration>() / RUNS as u32,
            queue.events("desk/75", "UPDATE_COMPLETED").len(),
            queue.events("desk/75", "ACTIVITY_TASK_SCHEDULED").len(),
            queue.events("desk/75", "TIMER_STARTED").len(),
            queue.events("desk/75", "").len(),
        );
    }
}

#[tokio::test]
#[ignore = "a measurement"]
async fn time_for_a_turn() {
    let queue = Queue::new();
    let desk = looping(&queue.store().await, 250, 1_024, &Log::default());
    let began = Instant::now();
    assert_eq!(done(start(&desk).await), "256000");
    let time = began.elapsed() / 250;
    let updates = queue.events("desk/key", "UPDATE_COMPLETED").len();
    println!("a turn: {time:?}; {updates} updates for 250 turns");
}
