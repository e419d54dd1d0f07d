//! Plain cases of the faults that the simulation has found.

use std::sync::atomic::Ordering;

use agent_core::__private::Fate;
use agent_core::Settlement;

use super::*;

/// Its first transfer never answers.
fn teller(ledger: &Log) -> Agent<String, String> {
    agent! {
        "teller";
        model then_recite(script().call("transfer", json!({"cents": 9000})));
        clone ledger;
        /// Transfer.
        #[idempotent]
        tool transfer(cents: u64) -> u64 {
            ledger.add(cents);
            std::future::pending::<u64>().await
        }
    }
}

#[tokio::test(start_paused = true)]
async fn p17_an_unsettled_call_has_the_arguments_that_ran_and_not_those_of_a_later_question() {
    let (store, ledger) = (Store::memory(), Log::default());
    let desk = teller(&ledger).durable(&store, "desk");
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::ToolFailed);

    desk.agent().attach(listeners! {
        hook tool_call |_| Decision::patch(json!({"cents": 1}));
        hook tool_call |_| Decision::ask("money");
    });
    desk.retry("key").await.unwrap();
    assert_eq!(asked(start(&desk).await).arguments(), &json!({"cents": 1}));
    desk.cancel("key").await.unwrap();
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);

    let call = store.unsettled().await.unwrap().remove(0);
    assert_eq!(call.arguments(), &json!({"cents": 9000}));
    let settled = store.settle(call.idempotency_key(), "ada", Settlement::done("sent"));
    settled.await.unwrap();
    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|sent");
    assert_eq!(ledger.lines(), ["9000"]);
}

#[tokio::test(start_paused = true)]
async fn p17_a_settlement_is_the_result_of_a_call_that_is_only_reopened_later() {
    let findings = [
        (Settlement::done("sent"), "sent"),
        (
            Settlement::not_done("the bank has none"),
            "the bank has none",
        ),
    ];
    for (settlement, told) in findings {
        let (store, ledger) = (Store::memory(), Log::default());
        let teller = teller(&ledger);
        let desk = agent! {
            "desk": String -> String;
            model then_recite(script().call("both", json!({})));
            clone teller;
            /// Makes the second transfer even if the first fails, which looks like a fallback.
            #[repeatable]
            #[timeout(secs(3_600))]
            tool both() -> Result<String, AgentError> {
                let first = teller.run("first".to_owned()).await;
                let second = teller.run("second".to_owned()).await;
                Ok(first? + &second?)
            }
            on_tool_error(both) |failure| match failure.kind() {
                ToolFailureKind::Error => Recovery::retry(1),
                _ => Recovery::decline(),
            };
        }
        .durable(&store, "desk");
        assert_eq!(start(&desk).await.unwrap_err().unknown_calls().len(), 2);

        for call in store.unsettled().await.unwrap() {
            let settled = store.settle(call.idempotency_key(), "ada", settlement.clone());
            settled.await.unwrap();
        }
        let answer = done(start(&desk).await);
        let (_, of_first) = answer.split_once("first|").unwrap();
        assert_has(of_first.split_once("second|").unwrap().0, told);
        assert_eq!(ledger.lines(), ["9000"; 2]);
    }
}

#[tokio::test(start_paused = true)]
async fn p17_an_unsettled_call_lacks_the_arguments_of_a_restart_that_a_sibling_stopped() {
    let (store, ledger) = (Store::memory(), Log::default());
    let (slow, is_slow) = switchable(&store.clone().lease(secs(600)), Fate::Late);
    let both = Reply::call("transfer", json!({"cents": 9000})).and_call("audit", json!({}));
    let desk = agent! {
        "teller": String -> String;
        model then_recite(script().reply(both));
        clone ledger, is_slow;
        /// Transfer.
        #[idempotent]
        #[timeout(secs(2))]
        tool transfer(cents: u64) -> u64 {
            ledger.add(cents);
            std::future::pending::<u64>().await
        }
        /// Fails while the transfer's second start is being stored.
        #[repeatable]
        tool audit() -> Result<u64, DbDown> {
            sleep(5).await;
            is_slow.store(false, Ordering::Relaxed);
            Err(DbDown)
        }
        on_tool_error(transfer) |_| Recovery::with_arguments(json!({"cents": 1}));
        on_event(tool_execution_start) |event| if payload(event)["attempt"] == 2 {
            is_slow.store(true, Ordering::Relaxed);
        };
    }
    .durable(&slow, "desk");
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::ToolFailed);

    assert_eq!(ledger.lines(), ["9000"]);
    let call = store.unsettled().await.unwrap().remove(0);
    assert_eq!(call.arguments(), &json!({"cents": 9000}));
}

/// Has two payments made at once, each of which needs an approval. The `late` one starts after a
/// minute, by when the run has left memory to wait for the other.
fn paying_twice(late: &'static str, ledger: &Log) -> Agent<String, String> {
    let payer = asking(ledger);
    agent! {
        "desk";
        clone payer;
        /// Pay.
        #[repeatable]
        skill both async |_| {
            let pay = async |what: &'static str| {
                if what == late {
                    sleep(60).await;
                }
                payer.run(what.to_owned()).await
            };
            let (first, second) = tokio::try_join!(pay("first"), pay("second"))?;
            Ok(format!("{first} + {second}"))
        };
    }
}

#[tokio::test(start_paused = true)]
async fn p15_a_run_does_not_wait_for_an_approval_that_a_crash_left_unannounced() {
    let (store, ledger, heard) = (Store::memory(), Log::default(), Log::default());
    let (dying, is_dead) = switchable(&store, Fate::CrashBefore);
    let doomed = paying_twice("first", &ledger);
    doomed.attach(listeners! {
        clone is_dead;
        on_event(approval_requested) |_| is_dead.store(true, Ordering::Relaxed);
    });
    dies(&doomed.durable(&dying, "desk"), &is_dead).await;
    assert_eq!(store.approvals().await.unwrap().len(), 1);

    let desk = paying_twice("second", &ledger).durable(&store, "desk");
    desk.agent().attach(listeners! {
        clone heard;
        on_event(approval_requested) |event| heard.add(payload(event)["id"].as_str().unwrap());
    });
    for _ in 0..2 {
        let approval = asked(unless_stuck(desk.resume("key")).await);
        assert_eq!(heard.lines().last().unwrap(), approval.id());
        store.approve(approval.id(), "ada").await.unwrap();
    }
    assert_eq!(done(desk.resume("key").await), "first|paid + second|paid");
    assert_eq!(ledger.lines(), ["paid 10"; 2]);
}
