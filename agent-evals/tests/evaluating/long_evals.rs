use std::fs;
use std::path::Path;

use agent_core::prelude::*;
use agent_core::{Cost, Limiter, Price};
use agent_evals::{Case, Eval};
use tokio::time::{Instant, timeout};

use crate::support::{assert_has, echo, exact, numbers, parrot};

/// Each reply of the parrot costs a cent.
fn priced(model: ScriptedModel) -> impl Model {
    model.priced(Price::per_million(10.0, 0.0))
}

#[tokio::test(start_paused = true)]
async fn a_cap_stops_the_eval_and_a_higher_one_goes_on_from_there() {
    let folder = tempfile::tempdir().unwrap();
    let (file, model) = (folder.path().join("trials"), parrot());
    let agent = echo(priced(model.clone()));
    let capped = |dollars| {
        exact(numbers(10))
            .concurrency(1)
            .cap(Cost::dollars(dollars))
    };
    for _ in 0..2 {
        let error = capped(0.04)
            .run(&agent)
            .resume(&file, "v1")
            .await
            .unwrap_err();
        assert!(error.is_capped());
        assert_has(&error, "cap of $0.04 after 4 of 10 trials");
        assert_eq!(
            (model.request_count(), error.results().pass_rate()),
            (4, 1.0)
        );
    }
    let results = capped(0.10).run(&agent).resume(&file, "v1").await.unwrap();
    assert_eq!(
        (model.request_count(), results.usage().cost),
        (10, Some(Cost::dollars(0.10)))
    );
    assert!(!file.exists());
}

#[tokio::test(start_paused = true)]
async fn a_run_that_the_cap_cuts_off_is_not_a_failed_trial() {
    let call = Reply::call("look", json!({})).usage(Usage::new(1_000, 0));
    let model = ScriptedModel::new()
        .reply(call)
        .repeat()
        .latency(Duration::from_secs(1));
    let agent = agent! {
        model priced(model.clone());
        /// Looks.
        #[repeatable]
        tool look() -> bool { true }
    };
    let eval = exact(numbers(5)).concurrency(2).cap(Cost::dollars(0.03));
    let error = eval.run(&agent).await.unwrap_err();
    assert_has(error, "after 0 of 5 trials");
    assert!(model.request_count() <= 5, "{}", model.request_count());
}

#[tokio::test]
async fn a_cap_counts_judges_and_needs_every_price() {
    let yes = || {
        ScriptedModel::new()
            .reply(Reply::text("true").usage(Usage::new(1_000, 0)))
            .repeat()
    };
    let judged = |judge: Agent<usize, bool>| {
        Eval::new(numbers(10))
            .judge("j", &judge, |run| run.output)
            .concurrency(1)
            .cap(Cost::dollars(0.04))
    };
    let (agent, eval) = (
        echo(priced(parrot())),
        judged(agent! { model priced(yes()) }),
    );
    assert_has(eval.run(&agent).await.unwrap_err(), "after 2 of 10 trials");
    assert_has(eval.run(&echo(parrot())).await.unwrap_err(), "has no price");
    assert_has(
        judged(agent! { model yes() })
            .run(&agent)
            .await
            .unwrap_err(),
        "has no price",
    );
}

/// Drops an eval of six cases once three trials are done, and gives what its file then holds.
async fn killed(file: &Path) -> Vec<u8> {
    let (eval, agent) = (
        exact(numbers(6)).concurrency(1),
        echo(parrot().latency(Duration::from_secs(2))),
    );
    timeout(Duration::from_secs(7), eval.run(&agent).resume(file, "v1"))
        .await
        .unwrap_err();
    fs::read(file).unwrap()
}

async fn runs_needed(eval: Eval<usize, usize, usize>, file: &Path, version: &str) -> usize {
    let model = parrot();
    eval.run(&echo(model.clone()))
        .resume(file, version)
        .await
        .unwrap()
        .assert_passed();
    model.request_count()
}

#[tokio::test(start_paused = true)]
async fn an_eval_goes_on_from_a_file_that_was_torn_anywhere() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trials");
    let whole = killed(&file).await;
    for length in (0..=whole.len()).rev().step_by(7) {
        fs::write(&file, &whole[..length]).unwrap();
        // A line that lacks only its line feed is whole.
        let lines = whole
            .iter()
            .take(length + 1)
            .filter(|byte| **byte == b'\n')
            .count();
        assert_eq!(
            runs_needed(exact(numbers(6)), &file, "v1").await,
            6 - lines.saturating_sub(1)
        );
    }
    // The trials that follow a torn line survive a second kill.
    fs::write(&file, &whole[..whole.len() - 20]).unwrap();
    killed(&file).await;
    assert_eq!(runs_needed(exact(numbers(6)), &file, "v1").await, 1);
}

#[tokio::test(start_paused = true)]
async fn trials_of_a_changed_case_agent_or_score_are_not_mixed_in() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trials");
    let whole = killed(&file).await;
    let mut edited = numbers(6);
    edited[0] = Case::new("n0", 50, 50);
    edited.reverse();
    for (eval, version, runs) in [
        (exact(edited), "v1", 4),
        (exact(numbers(6)), "v2", 6),
        (exact(numbers(6)).score("new", |_, _| true), "v1", 6),
        (exact(numbers(6)).repeat(2), "v1", 9),
    ] {
        fs::write(&file, &whole).unwrap();
        assert_eq!(runs_needed(eval, &file, version).await, runs);
    }
}

#[tokio::test]
async fn the_trials_of_version_1_still_count() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("trials");
    fs::write(&file, include_str!("../samples/trials-v1.jsonl")).unwrap();
    assert_eq!(runs_needed(exact(numbers(6)), &file, "v1").await, 3);
}

#[tokio::test(start_paused = true)]
async fn a_file_that_is_not_this_evals_is_left_alone() {
    let folder = tempfile::tempdir().unwrap();
    let (file, eval) = (folder.path().join("trials"), exact(numbers(2)));
    let agent = echo(parrot().latency(Duration::from_secs(1)));
    let newer = "{\"format\":\"agent-evals trials\",\"version\":2}\n";
    for (text, words) in [
        ("my notes", "name a new file"),
        (newer, "a newer agent-evals"),
    ] {
        fs::write(&file, text).unwrap();
        assert_has(
            eval.run(&agent).resume(&file, "v1").await.unwrap_err(),
            words,
        );
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
    fs::remove_file(&file).unwrap();
    let (first, second) = tokio::join!(
        eval.run(&agent).resume(&file, "v1"),
        eval.run(&agent).resume(&file, "v1")
    );
    first.unwrap().assert_passed();
    assert_has(second.unwrap_err(), "another eval is using it");
}

#[tokio::test(start_paused = true)]
async fn two_evals_keep_to_their_shared_limiter() {
    let key = Limiter::new().concurrent(8).requests_per_minute(120);
    let agent = || echo(parrot().latency(Duration::from_millis(10)).limited(&key));
    let (eval, one, other, started) = (
        exact(numbers(100)).concurrency(32),
        agent(),
        agent(),
        Instant::now(),
    );
    let (one, other) = tokio::join!(eval.run(&one), eval.run(&other));
    one.unwrap().assert_passed();
    other.unwrap().assert_passed();
    assert!(
        (100..115).contains(&started.elapsed().as_secs()),
        "{:?}",
        started.elapsed()
    );
}

#[test]
fn ten_thousand_cases_keep_to_a_limiter_and_take_memory_in_proportion() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let measure = |cases: usize| {
        let rows = String::from_iter((0..cases).map(|n| format!("n{n},{n},{}\n", n + n % 2)));
        fs::write(path("cases.csv"), format!("name,input,expected\n{rows}")).unwrap();
        let key = Limiter::new().requests_per_minute(6_000);
        let started = std::time::Instant::now();
        let heap = allocation_counter::measure(|| {
            let (eval, agent) = (
                exact(Case::load(path("cases.csv")).unwrap()),
                echo(parrot().limited(&key)),
            );
            let results = runtime.block_on(async {
                let started = Instant::now();
                let results = eval.run(&agent).resume(path("trials"), "v1").await.unwrap();
                assert!(started.elapsed().as_secs() >= cases as u64 / 100);
                results
            });
            assert_has(&results, "pass rate   50.0%");
            results.compare(&results).assert_no_regression();
            results.save(path("results.json")).unwrap();
            results.save_junit(path("junit.xml")).unwrap();
        });
        println!(
            "{cases} cases: {:?}, at most {} bytes",
            started.elapsed(),
            heap.bytes_max
        );
        heap
    };
    let (small, large) = (measure(1_000), measure(10_000));
    assert!(large.bytes_max < 11 * small.bytes_max);
    // What is allocated in all stands for the time, which a busy machine would blur.
    assert!(large.bytes_total < 11 * small.bytes_total);
}
