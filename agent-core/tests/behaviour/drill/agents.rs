//! Agents of every shape can be drilled.

use agent_core::DrillAnswer;

use super::*;

/// Pays each order by its idempotency key, if `pay` does.
fn by_order(model: impl Model, bank: Bank, pay: fn(&Bank, &str)) -> Desk {
    agent! {
        "desk";
        model model;
        /// Pay money back.
        #[idempotent]
        tool refund(order: u64, #[context] cx: &ToolContext) {
            tokio::time::sleep(Duration::from_secs(order)).await;
            pay(&bank, &cx.idempotency_key())
        }
    }
}

fn at_most(payments: usize, drill: Drill<Bank, String, String>) -> Drill<Bank, String, String> {
    drill
        .check(move |bank| bank.payments() <= payments)
        .check_answer(move |bank, _| bank.payments() == payments)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn parallel_calls_are_drilled_alike_every_time() {
    let drill = |pay| {
        let calls = Reply::call("refund", json!({"order": 3}))
            .and_call("refund", json!({"order": 0}))
            .and_call("refund", json!({"order": 1}));
        let model = ScriptedModel::new().reply(calls).say("Done.").by_turn();
        at_most(3, unchecked(move |bank| by_order(model.clone(), bank, pay))).run(ticket())
    };
    let sound = drill(Bank::pay_once).await;
    assert_passes_whole(&sound);
    assert!(names(&sound).contains(&"crash-in-tool-refund-3"));
    let again = drill(Bank::pay_once).await;
    assert_eq!(
        format!("{:?}", sound.trials()),
        format!("{:?}", again.trials())
    );
    assert_fails(
        &drill(Bank::pay).await,
        &[r#"`refund` {"order":1} ran twice"#],
    );
}

#[tokio::test(start_paused = true)]
async fn faults_reach_a_nested_agent_and_its_approvals() {
    let drill = |pay| {
        let desk = move |bank| {
            let script = ScriptedModel::new().call("refund", json!({"order": 1}));
            let clerk = by_order(script.say("Paid.").by_turn(), bank, pay);
            agent! {
                "front": String -> String;
                model ScriptedModel::new().call("delegate", json!({})).say("Done.").by_turn();
                /// Hand the ticket to the clerk.
                #[repeatable]
                tool delegate() -> Result<String, AgentError> { clerk.run(ticket()).await }
                hook tool_call("refund") |_| Decision::ask_within("money", Duration::from_secs(60));
            }
        };
        at_most(1, unchecked(desk)).run(ticket())
    };
    let sound = drill(Bank::pay_once).await;
    assert_passes_whole(&sound);
    for name in [
        "fail-model-4",
        "cancel-at-approval-1",
        "crash-in-tool-refund-1",
    ] {
        assert!(trial(&sound, name).passed());
    }
    let careless = drill(Bank::pay).await;
    assert_fails(&careless, &["To change: `refund` is `#[idempotent]`"]);
    assert!(
        !careless.to_string().contains("To change: `delegate`"),
        "{careless}"
    );
}

#[tokio::test]
async fn an_agent_as_a_tool_and_the_members_of_a_pipeline_are_drilled() {
    let desk = |bank: Bank| {
        let clerk = careful(refunding(), bank.clone()).as_tool("Ask the clerk.");
        let front = agent! {
            "front": String -> String;
            model ScriptedModel::new().call("desk", json!({"input": "Pay."})).say("Done.").by_turn();
            tools clerk;
        };
        front.then(careful(refunding(), bank))
    };
    assert_passes_whole(&at_most(2, unchecked(desk)).run(ticket()).await);
}

#[tokio::test]
async fn each_run_of_a_session_is_drilled() {
    let drill = |pay| {
        let model = ScriptedModel::new()
            .say("Which order?")
            .call("refund", json!({"order": 1}))
            .say("Done.")
            .by_turn();
        let inputs = [ticket(), "Order 1.".to_owned()];
        at_most(1, unchecked(move |bank| by_order(model.clone(), bank, pay)))
            .run_session("chat", inputs)
    };
    assert_passes_whole(&drill(Bank::pay_once).await);
    assert_fails(
        &drill(Bank::pay).await,
        &["run drill-1 is done", "ran twice"],
    );
}

#[tokio::test]
async fn approvals_are_answered_as_the_user_says() {
    let gated = |bank| {
        let desk = careful(refunding(), bank);
        desk.hook_tool_call(|_| Decision::ask("money"));
        desk
    };
    assert_passes_whole(&at_most(1, unchecked(gated)).run(ticket()).await);
    for answer in [
        DrillAnswer::Deny("no".into()),
        DrillAnswer::Answer("Paid.".into()),
    ] {
        let drill = at_most(0, unchecked(gated)).label("tenant", "acme");
        let drill = drill.approvals(move |approval| {
            assert_eq!(approval.label("tenant"), Some("acme"));
            answer.clone()
        });
        assert_passes_whole(&drill.run(ticket()).await);
    }
    let amending = unchecked(gated).approvals(|_| DrillAnswer::ApproveWith(json!({})));
    assert_passes_whole(&at_most(1, amending).run(ticket()).await);
}

#[cfg(feature = "journal")]
#[tokio::test]
async fn a_model_from_a_journal_is_drilled_whether_it_is_loaded_once_or_by_each_process() {
    use agent_core::{Journal, Replay};

    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("runs.jsonl");
    let script = ScriptedModel::new().call("refund", json!({"order": 0}));
    let desk = by_order(script.say("Done."), Bank::default(), Bank::pay);
    let journal = Journal::append(&path).unwrap().with_content();
    desk.attach(journal.clone());
    desk.run(ticket()).session_id("chat").await.unwrap();
    desk.drain().await;

    let load = move || Replay::load(&path, "chat").unwrap();
    let (replay, other) = (load(), load());
    let shared = unchecked(move |bank| by_order(replay.clone(), bank, Bank::pay_once));
    let anew = unchecked(move |bank| by_order(load(), bank, Bank::pay_once));
    for drill in [shared, anew] {
        let report = at_most(1, drill).run(ticket()).await;
        assert_passes_whole(&report);
        assert!(!report.to_string().contains("Ended with"), "{report}");
    }
    let careless = drill(move |bank| by_order(other.clone(), bank, Bank::pay)).await;
    assert_fails(&careless, &["ran twice, under one idempotency key"]);
}

#[tokio::test]
async fn a_tool_that_waits_for_another_thread_is_drilled_in_real_time() {
    let desk = |bank: Bank| {
        agent! {
            "desk": String -> String;
            model refunding();
            /// Pay money back.
            #[timeout(Duration::from_secs(5))]
            tool refund() -> Result<(), BoxError> {
                let (bank, (paid, payment)) = (bank.clone(), tokio::sync::oneshot::channel());
                std::thread::spawn(move || {
                    std::thread::sleep(Duration::from_millis(20));
                    bank.pay("");
                    paid.send(())
                });
                Ok(payment.await?)
            }
        }
    };
    let drill = drill_of(desk)
        .real_time()
        .check_async(async |bank| bank.payments() <= 1);
    assert_passes_whole(&drill.run(ticket()).await);
}

#[tokio::test]
async fn a_fan_out_that_pages_through_an_outbox_raises_no_false_alarm() {
    let desk = |bank: &Bank, store: &Store| {
        let member = |name| careful(refunding(), bank.clone()).named(name);
        let both = agent_core::fan_out((member("first"), member("second")));
        both.attach(store.outbox("pager", async |_| Ok(())));
        both.durable(store, "desk")
    };
    let drill = Drill::new(Bank::default, desk)
        .check(|bank| bank.payments() <= 2)
        .check_answer(|bank, _| bank.payments() == 2);
    let report = drill.run(ticket()).await;
    assert_passes_whole(&report);
    assert!(!report.to_string().contains("No `on_error`"), "{report}");
}
