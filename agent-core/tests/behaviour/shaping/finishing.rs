use agent_core::Check;
use agent_core::prelude::*;

use super::texts;
use crate::support::*;

fn settle(cents: u32) -> Reply {
    Reply::call("settle", json!({"cents": cents}))
}

/// `settle` finishes the run, and fails for 0.
fn desk(model: &ScriptedModel, log: &Log) -> Agent<&'static str, u32> {
    agent! {
        model model.clone();
        clone log;
        /// Settle.
        #[finishes]
        #[max_output(1)]
        tool settle(cents: u32) -> Result<u32, DbDown> {
            if cents == 0 { Err(DbDown) } else { Ok(cents) }
        }
        /// Note.
        tool note() { sleep(5).await; log.add("noted") }
        validate |cents| if *cents > 500 { Check::fail("too much") } else { Check::pass() };
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_finishing_call_is_the_answer_once_the_other_calls_have_finished() {
    let reply = settle(100)
        .and_call("note", json!({}))
        .and_call("settle", json!({"cents": 200}));
    let (log, model) = (Log::default(), script().reply(reply));
    let agent = desk(&model, &log);
    let mut events = agent.events();
    let report = agent.run("go").report().await;
    assert_eq!((report.result.unwrap(), model.request_count()), (100, 1));
    assert_eq!(
        result_texts(&report.messages),
        [
            "100",
            "null",
            "The call was refused: an earlier call of this reply has given the answer"
        ]
    );
    assert_eq!(log.lines(), ["noted"]);
    assert_balanced(&waiting(&mut events));
}

#[tokio::test]
async fn the_answer_passes_both_hooks_and_gets_no_note_about_changed_arguments() {
    let agent = desk(&script().reply(settle(1)), &Log::default());
    agent.attach(listeners! {
        hook tool_call |_| Decision::patch(json!({"cents": 2}));
        hook tool_result |result| Decision::patch(format!("{}3", result.text()));
        hook output |output| Decision::patch(format!("{}4", output.text()));
    });
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap(), 234);
    assert_eq!(result_texts(&report.messages), ["234"]);
}

#[tokio::test]
async fn an_answer_that_the_output_hooks_block_is_withheld_from_the_history() {
    let agent = desk(&script().reply(settle(1)), &Log::default());
    let report = agent
        .run("go")
        .hook_output(|_| Ok(Decision::block("no")))
        .report()
        .await;
    assert_eq!(report.result.unwrap_err().stage(), Stage::PermissionDenied);
    assert_eq!(
        result_texts(&report.messages),
        ["The call was made, but its result was withheld."]
    );
}

#[tokio::test]
async fn a_refused_result_is_that_calls_error_and_counts_as_a_repair() {
    let model = script().reply(settle(900)).reply(settle(400)).repeat();
    let agent = desk(&model, &Log::default());
    let errors = observed(&agent);
    let report = agent.run("go").report().await;
    assert_eq!(report.result.unwrap(), 400);
    assert_eq!(
        texts(&report.messages),
        ["go", "", "That answer cannot be used: too much", "", "400"]
    );
    assert!(results(&report.messages)[0].is_error() && errors.lines().is_empty());

    let error = agent
        .run("go")
        .budget(Budget::new().repairs(0))
        .await
        .unwrap_err();
    assert_eq!(error.stage(), Stage::ResponseParseFailed);
}

#[tokio::test]
async fn a_call_that_is_blocked_withheld_or_failed_finishes_nothing() {
    for (cents, listeners) in [
        (1, listeners! { hook tool_call |_| Decision::block("no") }),
        (1, listeners! { hook tool_result |_| Decision::block("no") }),
        (
            0,
            listeners! { on_tool_error |_| Recovery::tell_model("5") },
        ),
    ] {
        let agent = desk(&script().reply(settle(cents)).say("7"), &Log::default());
        assert_eq!(agent.run("go").attach(listeners).await.unwrap(), 7);
    }
}

#[tokio::test]
async fn a_handlers_value_finishes_the_run_and_a_failed_sibling_does_not_let_it() {
    let agent = desk(&script().reply(settle(0)), &Log::default());
    assert_eq!(
        agent
            .run("go")
            .on_tool_error(|_| Ok(Recovery::value(5)))
            .await
            .unwrap(),
        5
    );

    let agent = desk(
        &script().reply(settle(1).and_call("missing", json!({}))),
        &Log::default(),
    );
    agent.on_tool_error(|_| Recovery::fail());
    assert_eq!(
        agent.run("go").await.unwrap_err().stage(),
        Stage::ToolFailed
    );
}

#[tokio::test]
async fn a_hand_off_gives_the_other_agents_answer_and_one_of_the_wrong_type_goes_back() {
    let specialist = agent! { "billing": String -> String; model script().say("lots").say("12") };
    let model = script().call("billing", json!({"input": "help"})).repeat();
    let agent = agent! {
        "desk": &str -> u8;
        model model.clone();
        #[finishes] tools specialist.as_tool("Hand over.");
    };
    let report = agent.run("go").report().await;
    assert_eq!((report.result.unwrap(), model.request_count()), (12, 2));
    assert_has(
        result_texts(&report.messages)[0],
        "cannot be used: it is not JSON",
    );
}
