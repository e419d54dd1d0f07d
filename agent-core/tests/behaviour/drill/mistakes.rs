//! The mistakes that no type can catch, each beside its mended agent.

use agent_core::{Listeners, branch};
use tokio::time::Instant;

use super::*;

fn repeatable_payment(bank: Bank) -> Desk {
    agent! {
        "desk";
        model refunding();
        /// Pay money back.
        #[repeatable]
        tool refund() { bank.pay("") }
    }
}

#[tokio::test]
async fn a_repeatable_payment_is_found() {
    let report = drill(repeatable_payment).await;
    assert_fails(&report, &["The drill failed", ".only(\""]);
    assert_says(
        trial(&report, "crash-in-tool-refund-1"),
        &[
            "the process dies in call 1 of `refund`",
            "failed: paid twice",
            "`refund` {} ran twice",
            "To change: `refund` is `#[repeatable]`",
            "a new process starts",
        ],
    );
    assert!(!trial(&report, "lose-answer-of-tool-refund-1").passed());
    assert!(trial(&report, "fail-tool-refund-1").passed());

    let mended = drill(|bank| careful(refunding(), bank)).await;
    assert_passes_whole(&mended);
    assert!(trial(&mended, "crash-in-tool-refund-1").needs_person());
    assert_says(mended, &["Stopped for a person to settle `refund`: "]);
}

#[tokio::test]
async fn an_idempotent_tool_that_ignores_its_key_is_found() {
    let desk = |pay: fn(&Bank, &str)| {
        move |bank: Bank| {
            agent! {
                "desk": String -> String;
                model refunding();
                /// Pay money back.
                #[idempotent]
                tool refund(#[context] cx: &ToolContext) { pay(&bank, &cx.idempotency_key()) }
            }
        }
    };
    let said = [
        "twice, under one idempotency key",
        "Hand `cx.idempotency_key()`",
    ];
    assert_fails(&drill(desk(Bank::pay)).await, &said);

    let mended = drill(desk(Bank::pay_once)).await;
    assert_passes_whole(&mended);
    assert!(
        !mended.trials().iter().any(DrillTrial::needs_person),
        "{mended}"
    );
}

fn with(listeners: fn(Bank) -> Listeners) -> impl Fn(Bank) -> Desk {
    move |bank| {
        let desk = careful(refunding(), bank.clone());
        desk.attach(listeners(bank));
        desk
    }
}

fn looking(bank: Bank) -> Listeners {
    Listeners::new().on_tool_error(
        move |failure| match bank.has_paid(&failure.idempotency_key()) {
            true => Recovery::value("Paid."),
            false => Recovery::repeat(),
        },
    )
}

#[tokio::test]
async fn a_handler_that_repeats_without_looking_is_found() {
    let blind = with(|_| Listeners::new().on_tool_error(|_| Recovery::repeat()));
    let said = [
        "`refund` {} ran twice",
        "gave `Recovery::repeat()` for `refund`",
    ];
    assert_fails(&drill(blind).await, &said);

    let mended = drill_of(with(looking)).check_answer(|bank, _| bank.payments() == 1);
    assert_passes_whole(&mended.run(ticket()).await);
}

#[tokio::test]
async fn a_handler_that_claims_a_payment_without_looking_is_found() {
    let hopeful = with(|_| Listeners::new().on_tool_error(|_| Recovery::value("Paid.")));
    let drill = drill_of(hopeful).check_answer(|bank, _| bank.payments() == 1);
    let report = drill.run(ticket()).await;
    assert_says(
        trial(&report, "fail-tool-refund-1"),
        &["FAILED", "a result for a call that did not run"],
    );
}

#[tokio::test]
async fn an_effect_in_a_hook_is_found_and_the_lookup_beside_it_is_not_blamed() {
    let report = drill(|bank| {
        agent! {
            "desk";
            model ScriptedModel::new().call("find", json!({})).call("refund", json!({})).say("Done.").by_turn();
            /// Find the order.
            #[repeatable]
            tool find() {}
            /// Pay money back.
            #[repeatable]
            tool refund() {}
            hook tool_call(refund) |_| { bank.pay(""); Decision::proceed() };
        }
    })
    .await;
    assert_fails(
        &report,
        &[
            "To change: `hook tool_call at ",
            "Move its effect into a tool",
        ],
    );
    assert!(
        !report.to_string().contains("To change: `find`"),
        "{report}"
    );

    let gated = with(|_| Listeners::new().hook_tool_call(|_| Decision::proceed()));
    assert_passes_whole(&drill(gated).await);
}

#[tokio::test]
async fn an_effect_in_a_prompt_is_found() {
    let report = drill(|bank| {
        agent! {
            "desk";
            model ScriptedModel::new().say("Hello.");
            prompt |_| { bank.pay(""); "Be brief." };
        }
    })
    .await;
    let said = [
        "the prompt's closure in `desk` ran twice",
        "Move its effect into a tool",
    ];
    assert_fails(&report, &said);

    let mended = drill(|bank| {
        let fee = agent! {
            "fee": String -> String;
            /// Charge for the question.
            #[recorded]
            skill charge |ticket| { bank.pay(""); ticket }
        };
        fee.then(agent! {
            "desk": String -> String;
            model ScriptedModel::new().say("Hello.");
            prompt |_| "Be brief.";
        })
    })
    .await;
    assert_passes_whole(&mended);
    assert!(trial(&mended, "crash-in-skill-charge-1").needs_person());
}

fn shifts(bank: Bank) -> [Desk; 2] {
    ["day", "night"].map(|name| careful(refunding(), bank.clone()).named(name))
}

#[tokio::test]
async fn a_branch_that_chooses_by_the_clock_is_found() {
    let closing = Instant::now() + Duration::from_secs(8 * 3600);
    let report = drill(move |bank| {
        let [day, night] = shifts(bank);
        branch(move |ticket| match Instant::now() < closing {
            true => day.run(ticket),
            false => night.run(ticket),
        })
    })
    .await;
    let said = [
        "does not fit its own log",
        "`night` is in the place of `day`",
        "Do not read the clock",
    ];
    assert_fails(&report, &said);

    let mended = drill(move |bank| {
        let [day, night] = shifts(bank);
        let clock = agent! {
            "clock": String -> (bool, String);
            /// Read the clock.
            #[recorded]
            skill read |ticket| (Instant::now() < closing, ticket)
        };
        clock.then(branch(move |(is_open, ticket)| match is_open {
            true => day.run(ticket),
            false => night.run(ticket),
        }))
    });
    assert_passes_whole(&mended.await);
}

#[tokio::test]
async fn a_failure_that_reaches_no_working_listener_is_found() {
    let broken = with(|_| Listeners::new().on_error(|_| Err("no route to the pager".into())));
    assert_fails(
        &drill(broken).await,
        &["Nobody was paged", "no route to the pager"],
    );

    let narrow = with(|_| listeners! { on_error(tool_failed) |_| {}; });
    assert_fails(
        &drill(narrow).await,
        &["`llm_call_failed`, and no `on_error` listener"],
    );

    let mended = drill(with(|_| Listeners::new().on_error(|_| {}))).await;
    assert_passes_whole(&mended);
    assert!(!mended.to_string().contains("No `on_error`"), "{mended}");
}

#[tokio::test]
async fn a_run_that_never_ends_is_found() {
    let stuck =
        with(|_| Listeners::new().on_tool_error_async(|_| std::future::pending::<Recovery>()));
    let drill = drill_of(stuck).time_limit(Duration::from_secs(60));
    assert_fails(
        &drill.run(ticket()).await,
        &["The run never ends", "after 60s"],
    );
}

#[tokio::test]
async fn a_failed_trial_runs_alone_by_its_name_and_fails_alike() {
    let (whole, name) = (drill(repeatable_payment).await, "crash-in-tool-refund-1");
    let alone = drill_of(repeatable_payment).only(name).run(ticket()).await;
    assert_eq!(names(&alone), [name]);
    assert_eq!(
        trial(&alone, name).to_string(),
        trial(&whole, name).to_string()
    );
    assert_fails(&alone, &["`only` left out the other"]);
    assert_eq!(
        drill(repeatable_payment).await.to_string(),
        whole.to_string()
    );
}
