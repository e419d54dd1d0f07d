//! The values from scipy are those of its version 1.17.1.

use agent_evals::{Conclusion, Results};
use fastrand::Rng;

use crate::support::{assert_has, with_passes};

#[track_caller]
fn assert_near(got: f64, expected: f64, within: f64) {
    assert!((got - expected).abs() <= within, "{got} is not {expected}");
}

/// Each pair is a count of cases, and how often each of them passes.
fn spread(counts: &[(usize, usize)]) -> Vec<usize> {
    counts
        .iter()
        .flat_map(|&(cases, passes)| vec![passes; cases])
        .collect()
}

/// Reads results that have these passes, which is much quicker than running an agent for them.
fn loaded(passes: &[usize], repeat: usize) -> Results {
    let trial = |passed: bool| {
        format!(
            r#"{{"run":"answered","answer":"","scores":{{"s":{{"value":0,"passed":{passed}}}}},
                "usage":{{}},"judge_usage":{{}},"millis":0}}"#
        )
    };
    let cases = passes.iter().enumerate().map(|(n, passes)| {
        let trials = Vec::from_iter((0..repeat).map(|place| trial(place < *passes))).join(",");
        format!(r#"{{"name":"{n}","digest":"","input":"","trials":[{trials}]}}"#)
    });
    let cases = Vec::from_iter(cases).join(",");
    let head = r#""format":"agent-evals results","version":1,"scores":["s"]"#;
    serde_json::from_str(&format!(
        r#"{{{head},"repeat":{repeat},"cases":[{cases}]}}"#
    ))
    .unwrap()
}

#[tokio::test]
async fn the_counts_of_tau_bench_give_its_published_figures() {
    // These are gpt-4o's 4 trials of the 50 airline tasks.
    let results = with_passes(&spread(&[(14, 0), (12, 1), (10, 2), (4, 3), (10, 4)]), 4).await;
    for (k, published) in (1..).zip([0.420, 0.273, 0.220, 0.200]) {
        assert_near(results.pass_all(k), published, 0.0005);
    }
    assert_near(results.pass_any(1), 0.42, 1e-12);
    assert_near(
        results.pass_any(2),
        (12.0 / 2.0 + 10.0 * 5.0 / 6.0 + 14.0) / 50.0,
        1e-12,
    );
    assert_near(results.pass_any(4), 36.0 / 50.0, 1e-12);
}

#[test]
fn the_interval_is_scipys() {
    // binomtest(passes, cases).proportion_ci(method="wilson")
    for (passes, cases, low, high) in [
        (21, 50, 0.2937500335471198, 0.5576655823142176),
        (0, 10, 0.0, 0.27753279986288926),
        (10, 10, 0.7224672001371109, 1.0),
        (1, 3, 0.06149194472039626, 0.7923403991979523),
        (90, 100, 0.8256343384950865, 0.9447708629393249),
        (9000, 10000, 0.8939656314740893, 0.9057271698293695),
    ] {
        let interval = loaded(&spread(&[(passes, 1), (cases - passes, 0)]), 1).interval();
        assert_near(interval.0, low, 1e-12);
        assert_near(interval.1, high, 1e-12);
    }
}

#[test]
fn the_paired_test_is_scipys() {
    // binomtest(worse, worse + better, alternative="greater")
    for (worse, better, p, within) in [
        (5, 0, 0.03125, 1e-12),
        (4, 0, 0.0625, 1e-12),
        (12, 4, 0.0384063720703125, 1e-12),
        (27, 7, 0.0004106976557523012, 1e-12),
        (3, 9, 0.980712890625, 1e-12),
        (2600, 2480, 0.047493402709706416, 1e-5),
    ] {
        let before = loaded(&spread(&[(worse, 1), (better, 0), (20, 1)]), 1);
        let after = loaded(&spread(&[(worse, 0), (better, 1), (20, 1)]), 1);
        assert_near(after.compare(&before).p_value(), p, within);
        assert_eq!(after.compare(&before).is_regression(), p <= 0.05);
    }
    // permutation_test((before, after), mean difference, permutation_type="samples",
    //                  alternative="greater", n_resamples=inf)
    let before = loaded(&[4, 4, 3, 4, 2, 4, 1, 3, 4, 0, 4, 2], 4);
    let after = loaded(&[2, 4, 1, 3, 3, 0, 1, 2, 4, 1, 1, 0], 4);
    assert_near(after.compare(&before).p_value(), 0.02734375, 1e-12);
    assert_eq!(before.compare(&after).conclusion(), Conclusion::Improvement);
}

#[test]
fn repeats_do_not_count_as_more_cases() {
    assert_eq!(
        loaded(&[1, 1, 0], 1).interval(),
        loaded(&[50, 50, 0], 50).interval()
    );

    let (before, after) = (
        loaded(&[50; 10], 50),
        loaded(&spread(&[(9, 50), (1, 0)]), 50),
    );
    assert_eq!(
        after.compare(&before).conclusion(),
        Conclusion::TooFewToTell
    );
    assert_has(after.compare(&before), "too few to tell");
}

#[test]
fn extra_repeats_on_one_side_are_not_taken_for_a_drop() {
    // An agent that passes nine times in ten often looks like this on both sides.
    let (before, after) = (loaded(&[1; 10], 1), loaded(&[9; 10], 10));
    assert!(!after.compare(&before).is_regression());
    assert_has(after.compare(&before), "each case counts with 1 trial");
}

/// How often an agent is called worse, when each case passes at the rates that `rates` draws.
fn regressions(
    rounds: usize,
    cases: usize,
    repeat: usize,
    rates: impl Fn(&mut Rng) -> (f64, f64),
) -> f64 {
    let mut rng = Rng::with_seed(7);
    let found = (0..rounds).filter(|_| {
        let (before, after): (Vec<_>, Vec<_>) = (0..cases).map(|_| rates(&mut rng)).unzip();
        let mut tried = |rates: Vec<f64>| {
            let passes = rates
                .iter()
                .map(|rate| (0..repeat).filter(|_| rng.f64() < *rate).count());
            loaded(&Vec::from_iter(passes), repeat)
        };
        tried(after).compare(&tried(before)).is_regression()
    });
    let share = found.count() as f64 / rounds as f64;
    println!(
        "{cases} cases, {repeat} trials each: {share} of {rounds} rounds are called a regression"
    );
    share
}

#[test]
fn equally_good_agents_are_seldom_called_a_regression() {
    assert!(regressions(500, 100, 1, |_| (0.8, 0.8)) <= 0.05);
}

#[test]
fn nor_are_they_when_each_is_steadily_good_at_other_cases() {
    let steady = |rng: &mut Rng| if rng.f64() < 0.7 { 0.98 } else { 0.02 };
    assert!(regressions(500, 25, 4, |rng| (steady(rng), steady(rng))) <= 0.05);
}

#[test]
fn a_drop_from_90_to_70_percent_on_100_cases_is_caught() {
    assert!(regressions(500, 100, 1, |_| (0.9, 0.7)) >= 0.94);
}
