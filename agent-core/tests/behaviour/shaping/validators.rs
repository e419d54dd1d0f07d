use agent_core::prelude::*;
use agent_core::{Check, ErrorKind, RunContext};

use crate::support::*;

type Counter = Agent<&'static str, u8>;

fn even(number: &u8) -> Check {
    match number % 2 {
        0 => Check::pass(),
        _ => Check::fail(format!("{number} is odd")),
    }
}

#[tokio::test]
async fn p3_a_refused_answer_goes_back_to_a_model_that_keeps_its_tools_and_nobody_is_paged() {
    let (log, model) = (
        Log::default(),
        script().say("1").call("look", json!({})).say("2"),
    );
    let agent: Counter = agent! {
        model model.clone();
        clone log;
        validate even;
        /// Look.
        tool look() { log.add("looked") }
        hook model_request |request| { log.add(request.purpose()); Decision::proceed() }
    };
    let errors = observed(&agent);
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap(), 2);
    assert_eq!(log.lines(), ["turn", "repair", "looked", "turn"]);
    assert_eq!(
        report.messages[2].content(),
        "That answer cannot be used: 1 is odd"
    );
    assert!(report.messages[2].is_synthetic() && errors.lines().is_empty());
}

#[tokio::test]
async fn a_validator_can_hold_the_answer_to_the_context_of_its_run() {
    struct Claimed(u8);
    fn within(paid: u8, run: &RunContext) -> Check {
        match run.context::<Claimed>() {
            Some(Claimed(claimed)) if paid <= *claimed => Check::pass(),
            _ => Check::fail("that is more than was claimed"),
        }
    }
    let model = || script().say("9").say("5").by_turn();
    let builder = || Counter::builder("counter").model(model());
    let agents: [Counter; 4] = [
        agent! { model model(); validate |paid, run| within(*paid, run) },
        agent! { model model(); validate async |paid, run| within(*paid, run) },
        builder()
            .validate_with_run(|paid, run| Ok(within(*paid, run)))
            .build()
            .unwrap(),
        builder()
            .validate_with_run_async(async |paid, run| Ok(within(paid, &run)))
            .build()
            .unwrap(),
    ];
    for agent in agents {
        assert_eq!(agent.run("go").context(Claimed(9)).await.unwrap(), 9);
        assert_eq!(agent.run("go").context(Claimed(6)).await.unwrap(), 5);
    }
}

#[tokio::test]
async fn refusals_and_answers_that_do_not_parse_share_the_repairs() {
    let model = script().say("1").say("many").say("3").say("4");
    let agent: Counter = agent! {
        model model.clone();
        validate even;
        /// Look.
        tool look() {}
    };
    let errors = observed(&agent);
    let error = agent.run("go").await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Answer { text, refused: true, .. } if text == "3"));
    assert_has(error, "a validator refused the model's answer: 3 is odd");
    assert_eq!(errors.lines(), ["response_parse_failed"]);
    let tools: Vec<_> = model
        .requests()
        .iter()
        .map(|request| request.tools.len())
        .collect();
    assert_eq!(tools, [1, 1, 0]);
}

#[tokio::test]
async fn validators_run_in_order_on_what_the_output_hooks_left_until_one_refuses() {
    let log = Log::default();
    let agent: Chat = agent! {
        model script().say("bad").say("good");
        clone log;
        hook output |output| Decision::patch(output.text().to_uppercase());
        validate |text| {
            log.add(format!("first {text}"));
            if text == "BAD" { Check::fail("no") } else { Check::pass() }
        };
        validate async |text| { log.add(format!("second {text}")); Ok::<_, DbDown>(Check::pass()) };
    };
    assert_eq!(agent.run("go").await.unwrap(), "GOOD");
    assert_eq!(log.lines(), ["first BAD", "first GOOD", "second GOOD"]);
}

#[tokio::test(start_paused = true)]
async fn p1_a_validator_that_errs_panics_or_hangs_fails_the_run_once() {
    let builder = || {
        Counter::builder("count")
            .model(script().say("2"))
            .validate(|number| Ok(even(number)))
    };
    let hang = async |_| {
        sleep(99).await;
        Ok(Check::pass())
    };
    for (builder, words) in [
        (
            builder().validate(|_| Err(DbDown.into())),
            "failed: the database is down",
        ),
        (builder().validate(|_| panic!("oops")), "panicked: oops"),
        (builder().validate_async(hang), "timed out after 60s"),
        (
            builder().validate_async(hang).validate_timeout(secs(2)),
            "timed out after 2s",
        ),
    ] {
        let agent = builder.build().unwrap();
        let errors = observed(&agent);
        let error = agent.run("go").await.unwrap_err();
        assert!(matches!(
            error.kind(),
            ErrorKind::Validator { number: 2, .. }
        ));
        assert_has(error, words);
        assert_eq!(errors.lines(), ["hook_failed"]);
    }
}

#[tokio::test]
async fn a_judge_that_a_validator_asks_spends_from_the_runs_budget() {
    let judge: Chat = agent! { model script().say("fine").repeat() };
    let agent: Chat = agent! {
        model script().say("done").repeat();
        validate async |_| judge.run("judge").await.map(|_| Check::pass());
    };
    assert_eq!(agent.run("go").report().await.turns, 2);
    let error = agent
        .run("go")
        .budget(Budget::new().turns(1))
        .await
        .unwrap_err();
    assert_eq!(error.stage(), Stage::BudgetExceeded);
}

#[tokio::test]
async fn the_answer_of_a_rust_skill_is_validated_and_a_refusal_ends_the_run() {
    let agent: Agent<u32, u32> = agent! {
        /// Repeat.
        skill repeat |number: u32| number;
        validate |number| if number % 2 == 0 { Check::pass() } else { Check::fail("it is odd") };
    };
    assert_eq!(agent.run(2).await.unwrap(), 2);
    let error = agent.run(1).await.unwrap_err();
    assert_eq!(error.stage(), Stage::ResponseParseFailed);
    assert_has(
        error,
        "a validator refused the answer of skill `repeat`: it is odd",
    );
}
