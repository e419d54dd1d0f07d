use agent_core::prelude::*;
use agent_evals::{Case, Eval, Score};

use crate::support::{Counter, assert_has, echo, exact, numbers, parrot};

#[tokio::test]
async fn a_failed_run_stays_in_every_average() {
    let agent = agent! {
        "half": usize -> usize;
        /// Fails on odd numbers.
        skill answer |n| if n % 2 == 0 { Ok(n) } else { Err("odd") };
    };
    let eval = exact(numbers(4))
        .score("near", |_, _| Score::at_least(8.0, 5.0))
        .repeat(2);
    let results = eval.run(&agent).await.unwrap();
    assert_eq!(
        [
            results.pass_rate(),
            results.pass_all(2),
            results.pass_any(2)
        ],
        [0.5; 3]
    );
    assert_eq!(results.mean_score("near"), Some(4.0));
    assert_eq!(
        results.cases()[1].trials()[0].failure().unwrap().0,
        Stage::SkillFailed
    );
}

#[tokio::test]
async fn a_trial_passes_only_if_all_its_scores_do() {
    let eval = exact(numbers(3)).score_async("share", async |run| run.output as f64 / 2.0);
    let results = eval.run(&echo(parrot())).await.unwrap();
    assert_eq!(
        Vec::from_iter(results.cases().iter().map(|case| case.passes())),
        [0, 0, 1]
    );
    assert_eq!(results.mean_score("share"), Some(0.5));
}

#[tokio::test]
async fn a_scorer_that_breaks_is_an_error_and_the_other_trials_are_kept() {
    type Broken = fn() -> Result<f64, &'static str>;
    let ways: [(Broken, &str); 4] = [
        (|| Err("no database"), "no database"),
        (|| panic!("out of range"), "out of range"),
        (|| Ok(f64::NAN), "NaN"),
        (|| Ok(7.0), "not from 0 to 1"),
    ];
    for (broken, words) in ways {
        let eval = Eval::new(numbers(3)).score(
            "s",
            move |n: &usize, _| if *n == 1 { broken() } else { Ok(1.0) },
        );
        let error = eval.run(&echo(parrot())).await.unwrap_err();
        assert_has(&error, "in case `n1`, scorer `s`");
        assert_has(&error, words);
        assert_has(error.results(), "only 2 of 3 trials were scored");
    }
}

#[tokio::test]
async fn an_eval_whose_scorer_always_breaks_stops_early() {
    let model = parrot();
    let eval = Eval::new(numbers(100))
        .score("s", |_, _| Err::<bool, _>("down"))
        .concurrency(1);
    eval.run(&echo(model.clone())).await.unwrap_err();
    assert_eq!(model.request_count(), 10);
}

#[tokio::test]
async fn a_judge_scores_and_its_tokens_are_counted_apart() {
    let yes = Reply::text("true").usage(Usage::new(5, 1));
    let judge: Agent<String, bool> = agent! { model ScriptedModel::new().reply(yes) };
    let eval =
        Eval::new(numbers(1)).judge("kind", &judge, |run| format!("Is {} kind?", run.output));
    let agent = echo(parrot());
    let results = eval.run(&agent).await.unwrap();
    results.assert_passed();
    assert_eq!(
        (
            results.usage().total_tokens(),
            results.judge_usage().total_tokens()
        ),
        (1_100, 6)
    );
    // The judge's script has run out.
    assert_has(eval.run(&agent).await.unwrap_err(), "scorer `kind` failed");
}

#[tokio::test]
async fn a_scorer_reads_the_calls_of_nested_agents() {
    let inner = agent! {
        "inner": String -> String;
        model ScriptedModel::new().call("find", json!({"id": 7})).say("found");
        /// Looks up an order.
        #[repeatable]
        tool find(id: u32) -> u32 { id }
    };
    let outer: Agent<usize, String> = agent! {
        model ScriptedModel::new().call("inner", json!({"input": "go"})).say("done");
        tools inner.as_tool("Asks.");
    };
    let eval = Eval::new(numbers(1)).score_run("calls", |run| {
        run.called("inner") && !run.called("other") && *run.calls[1].arguments == json!({"id": 7})
    });
    eval.run(&outer).await.unwrap().assert_passed();
}

#[tokio::test]
async fn an_eval_that_could_show_nothing_is_refused_before_any_run() {
    let model = parrot();
    let agent = echo(model.clone());
    let twice = vec![Case::new("a", 1, 1), Case::new("a", 2, 2)];
    for (eval, words) in [
        (exact(Vec::new()), "no cases"),
        (Eval::new(numbers(1)), "no scores"),
        (exact(twice), "two cases are named `a`"),
        (
            exact(numbers(1)).score("exact", |_, _| true),
            "two scores are named `exact`",
        ),
    ] {
        assert_has(eval.run(&agent).await.unwrap_err(), words);
    }
    assert_eq!(model.request_count(), 0);
}

#[tokio::test]
async fn progress_is_told_after_each_trial() {
    let (eval, told) = (exact(numbers(3)).repeat(2), Counter::default());
    let agent = echo(parrot());
    let run = eval
        .run(&agent)
        .on_progress(|now| assert_eq!((now.done, now.total), (told.add() + 1, 6)));
    run.await.unwrap().assert_passed();
    assert_eq!(told.get(), 6);
}

#[tokio::test]
async fn a_run_in_a_journal_becomes_a_case_with_its_history() {
    let folder = tempfile::tempdir().unwrap();
    let (journal, file) = (
        folder.path().join("runs.jsonl"),
        folder.path().join("cases.jsonl"),
    );
    let model = ScriptedModel::new()
        .say("Hello.")
        .fail(ModelError::new(ModelErrorKind::Quota, "no credit"));
    let live: Agent<Vec<u8>, String> = agent! { model model };
    live.attach(Journal::append(&journal).unwrap().with_content());
    let mut session = live.session();
    session.run(vec![1]).await.unwrap();
    let error = session.run(vec![2, 3]).await.unwrap_err();

    let case = Case::<Vec<u8>, ()>::from_journal("paged", &journal, error.id(), ()).unwrap();
    assert_eq!((&case.input[..], case.history.len()), (&[2, 3][..], 2));
    std::fs::write(&file, case.to_json().unwrap()).unwrap();
    let cases = Case::load(&file).unwrap();
    assert_eq!(cases, [case]);

    let model = ScriptedModel::new().say("Fine.").keep_requests();
    let mended: Agent<Vec<u8>, String> = agent! { model model.clone() };
    Eval::new(cases)
        .score("answers", |_, ()| true)
        .run(&mended)
        .await
        .unwrap()
        .assert_passed();
    assert_eq!(model.requests()[0].messages[1].content(), "Hello.");
    assert_has(
        Case::<bool, ()>::from_journal("x", &journal, error.id(), ()).unwrap_err(),
        "not of this type",
    );
}

#[tokio::test]
async fn a_mark_that_is_nan_is_a_broken_scorer() {
    let eval = Eval::new(numbers(1)).score("s", |_: &usize, _| Score::at_least(1.0, f64::NAN));
    let error = eval.run(&echo(parrot())).await.unwrap_err();
    assert_has(error, "NaN as its value or its mark");
}
