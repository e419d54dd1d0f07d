//! Calls whose outcome is unknown, and what may start them again.

use agent_core::{ErrorKind, OutcomeUnknown, Value};

use super::*;

/// `transfer` enters its key in the ledger, and then ends each attempt as the next of `ways` says.
fn transfer(ledger: &Log, ways: &'static [&'static str]) -> Tools {
    tools! {
        clone ledger;
        /// Transfer.
        #[timeout(secs(1))]
        tool transfer(#[context] cx: &ToolContext, to: Option<u8>) -> Result<&'static str, BoxError> {
            let _ = to;
            ledger.add(cx.idempotency_key());
            let unsure = || OutcomeUnknown::new(DbDown);
            match ways[ledger.lines().len() - 1] {
                "hang" => std::future::pending().await,
                "panic" => panic!("halfway"),
                "unsure" => Err(unsure().into()),
                "unsure in an io error" => Err(std::io::Error::other(unsure()).into()),
                "unsure in anyhow" => Err(anyhow::Error::new(unsure()).context("paying").into()),
                "refuse" => Err(DbDown.into()),
                _ => Ok("sent"),
            }
        }
    }
}

fn calling(times: usize, tools: Tools, recovery: Recovery) -> Chat {
    let model = (0..times).fold(script(), |model, _| model.call("transfer", json!({})));
    agent! {
        model model.say("done");
        tools tools;
        on_tool_error |_| recovery.clone();
    }
}

const CUT_OFF: [(&[&str], ToolFailureKind); 5] = [
    (&["hang", "ok"], ToolFailureKind::TimedOut),
    (&["panic", "ok"], ToolFailureKind::Panicked),
    (&["unsure", "ok"], ToolFailureKind::Interrupted),
    (
        &["unsure in an io error", "ok"],
        ToolFailureKind::Interrupted,
    ),
    (&["unsure in anyhow", "ok"], ToolFailureKind::Interrupted),
];

#[tokio::test(start_paused = true)]
async fn p17_no_retry_starts_an_unknown_call_and_the_error_names_it_and_says_what_to_add() {
    for (ways, kind) in CUT_OFF {
        for recovery in [Recovery::retry(3), Recovery::with_arguments(json!({}))] {
            let ledger = Log::default();
            let agent = calling(1, transfer(&ledger, ways), recovery);
            let error = agent.run("go").await.unwrap_err();
            let (ErrorKind::Tool(failure), [call]) = (error.kind(), error.unknown_calls()) else {
                panic!("{ways:?}: {error:?}")
            };
            assert_eq!((failure.kind(), failure.is_outcome_unknown()), (kind, true));
            assert_eq!(ledger.lines(), [call.idempotency_key()]);
            assert_has(&error, "`#[idempotent]`");
            assert_has(&error, call.idempotency_key());
            assert_eq!(
                json!(error)["unknown_calls"],
                json!([{"tool": "transfer", "idempotency_key": call.idempotency_key()}])
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn p17_an_attribute_or_a_handlers_word_starts_an_unknown_call_again_under_its_key() {
    for (ways, _) in CUT_OFF {
        let marks = [
            (Tools::idempotent as fn(Tools) -> Tools, Recovery::retry(1)),
            (Tools::repeatable, Recovery::retry(1)),
            (std::convert::identity, Recovery::repeat()),
        ];
        for (mark, recovery) in marks {
            let ledger = Log::default();
            let agent = calling(1, mark(transfer(&ledger, ways)), recovery);
            assert_eq!(agent.run("go").await.unwrap(), "done");
            let keys = ledger.lines();
            assert_eq!(keys, [&*keys[0]; 2]);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_that_the_tool_reports_is_known_and_is_not_for_repeat() {
    let ledger = Log::default();
    let agent = calling(1, transfer(&ledger, &["refuse"]), Recovery::repeat());
    let error = agent.run("go").await.unwrap_err();
    assert!(matches!(error.kind(), ErrorKind::Tool(failure) if !failure.is_outcome_unknown()));
    assert_eq!((ledger.lines().len(), error.unknown_calls()), (1, &[][..]));
}

#[tokio::test(start_paused = true)]
async fn p17_an_idempotent_call_stays_unknown_when_a_later_attempt_reports_a_failure() {
    let ledger = Log::default();
    let tools = transfer(&ledger, &["hang", "refuse"]).idempotent();
    let error = calling(1, tools, Recovery::retry(1)).run("go").await;
    let error = error.unwrap_err();
    assert_eq!(
        error.unknown_calls()[0].idempotency_key(),
        ledger.lines()[1]
    );
}

#[tokio::test(start_paused = true)]
async fn p17_a_model_that_asks_again_for_an_unknown_call_gets_that_call() {
    let ledger = Log::default();
    let tell = || Recovery::tell_model("it failed");
    let agent = calling(3, transfer(&ledger, &["hang"]), tell());
    let report = agent.run("go").report().await;
    assert_eq!(result_texts(&report.messages), ["it failed"; 3]);
    assert_eq!(ledger.lines().len(), 1);

    // Once the call has its result, the same arguments are a new call.
    let ledger = Log::default();
    let tools = transfer(&ledger, &["hang", "ok", "ok"]).idempotent();
    calling(3, tools, tell()).run("go").await.unwrap();
    let keys = ledger.lines();
    assert!(keys[0] == keys[1] && keys[1] != keys[2], "{keys:?}");
}

#[tokio::test(start_paused = true)]
async fn the_report_of_a_run_that_succeeded_names_the_calls_that_are_still_unknown() {
    for (recovery, unknown) in [
        (Recovery::tell_model("no"), 1),
        (Recovery::value("sent"), 0),
    ] {
        let ledger = Log::default();
        let inner = calling(1, transfer(&ledger, &["hang"]), recovery);
        let report = fan_out([inner]).run("go").report().await;
        report.result.unwrap();
        let keys = report.unknown_calls.iter().map(|it| it.idempotency_key());
        assert_eq!(Vec::from_iter(keys), ledger.lines()[..unknown]);
    }
}

#[tokio::test(start_paused = true)]
async fn other_arguments_after_an_unknown_call_are_a_new_call() {
    let ledger = Log::default();
    let model = script().call("transfer", json!({"to": 1}));
    let agent: Chat = agent! {
        model model.call("transfer", json!({"to": 2})).say("done");
        tools transfer(&ledger, &["hang", "ok"]);
        on_tool_error |_| Recovery::tell_model("it failed");
    };
    agent.run("go").await.unwrap();
    assert_eq!(ledger.lines().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_later_error_names_a_call_that_the_model_was_told_of_and_none_that_was_settled() {
    for (recovery, named) in [
        (Recovery::tell_model("no"), 1),
        (Recovery::value("sent"), 0),
    ] {
        let agent: Chat = agent! {
            model script().call("transfer", json!({})).fail(model_error(ModelErrorKind::Quota));
            tools transfer(&Log::default(), &["hang"]);
            on_tool_error |_| recovery.clone();
        };
        let error = agent.run("go").await.unwrap_err();
        assert_eq!(error.unknown_calls().len(), named);
        assert_eq!(json!(error)["unknown_calls"] == Value::Null, named == 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancellation_names_a_call_nested_in_a_pipeline_once() {
    let (ledger, token) = (Log::default(), CancellationToken::new());
    let nested = delegating(hanging(&ledger), Budget::new());
    let run = fan_out([nested]).run("go").cancel_on(token.clone());
    let (ended, ()) = tokio::join!(run, async { (sleep(1).await, token.cancel()).1 });
    let error = ended.unwrap_err();
    assert_eq!(error.stage(), Stage::Cancelled);
    assert_eq!(error.to_string().matches(&ledger.lines()[0]).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn p17_a_call_whose_result_cannot_be_written_is_not_made_again() {
    let ledger = Log::default();
    let transfer = tools! {
        clone ledger;
        /// Transfer.
        tool transfer() -> std::collections::BTreeMap<(u8, u8), u8> {
            ledger.add("paid");
            [((1, 2), 3)].into()
        }
    };
    let agent = calling(1, transfer, Recovery::retry(3));
    let error = agent.run("go").await.unwrap_err();
    assert_has(&error, "key must be a string");
    assert_eq!(ledger.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn a_model_whose_sub_agents_result_is_blocked_is_told_of_the_calls_that_it_made() {
    let clerk = calling(1, transfer(&Log::default(), &["ok"]), Recovery::decline());
    let agent: Chat = agent! {
        model script().call("delegate", json!({})).say("done");
        /// Delegate.
        tool delegate() -> Result<String, AgentError> { clerk.run("go").await }
        hook tool_result(delegate) |_| Decision::block("it names a card");
    };
    let report = agent.run("go").report().await;
    assert_has(result_texts(&report.messages)[0], "`transfer` (succeeded)");
}

#[tokio::test(start_paused = true)]
async fn a_compaction_that_cuts_a_failure_keeps_its_note_of_the_calls_inside() {
    let clerk = calling(1, transfer(&Log::default(), &["ok"]), Recovery::decline());
    let model = script().call("delegate", json!({}));
    let agent: Chat = agent! {
        model model.fail(model_error(ModelErrorKind::ContextOverflow)).say("done");
        /// Delegate.
        tool delegate() -> Result<(), BoxError> { Err(clerk.run("go").await?.into()) }
        on_tool_error(delegate) |_| Recovery::tell_model("It failed. ".repeat(100));
    };
    let report = agent.run("go").report().await;
    let told = "(cut to fit the context)\n\n(It had already made these calls: `transfer`";
    assert_has(result_texts(&report.messages)[0], told);
}
