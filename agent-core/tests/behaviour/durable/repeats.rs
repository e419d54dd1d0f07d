//! Ways in which a durable run could make a payment a second time.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

/// Ends the script with a step that fails the first time, and then says "done".
fn then_stumble(script: ScriptedModel) -> ScriptedModel {
    let is_down = AtomicBool::new(true);
    let stumble = move |_: Request<'_>| match is_down.swap(false, Ordering::Relaxed) {
        true => Err(model_error(ModelErrorKind::BadRequest)),
        false => Ok(Reply::text("done")),
    };
    script.reply_with(stumble).by_turn()
}

#[tokio::test(start_paused = true)]
async fn p17_one_approval_gives_one_payment_though_the_call_times_out_and_is_retried() {
    let (store, ledger) = (Store::memory(), Log::default());
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({})));
        clone ledger;
        /// Pay.
        #[timeout(secs(5))]
        tool pay() { ledger.add("paid"); sleep(60).await }
        hook tool_call |_| Decision::ask("money");
        on_tool_error |_| Recovery::retry(2);
    }
    .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    let error = start(&desk).await.unwrap_err();
    assert_eq!(ledger.lines(), ["paid"]);
    assert_eq!(error.stage(), Stage::ToolFailed);
}

#[tokio::test(start_paused = true)]
async fn p17_an_agent_as_a_tool_that_is_retried_goes_on_from_the_step_that_failed() {
    let ledger = Log::default();
    let inner = agent! {
        "payer": String -> String;
        model then_stumble(script().call("pay", json!({})));
        clone ledger;
        /// Pay.
        tool pay(#[context] cx: &ToolContext) { ledger.add(cx.idempotency_key()) }
    };
    let desk = agent! {
        "boss": String -> String;
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools inner.as_tool("Pays.");
        on_tool_error |_| Recovery::retry(2);
    }
    .durable(&Store::memory(), "desk");
    assert_eq!(done(start(&desk).await), "go|done");
    assert_eq!(ledger.lines().len(), 1);
}

#[tokio::test(start_paused = true)]
async fn p17_a_retry_does_not_reopen_a_failure_that_the_run_had_recovered_from() {
    let (ledger, refuses) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let first_bank = agent! {
        "first-bank": String -> String;
        model then_recite(script().call("pay", json!({})));
        clone ledger, refuses;
        /// Pay.
        tool pay() -> Result<(), DbDown> {
            if refuses.load(Ordering::Relaxed) {
                return Err(DbDown);
            }
            ledger.add("paid by the first bank");
            Ok(())
        }
    };
    let second_bank = payer(&ledger);
    let paying = agent! {
        "paying": String -> String;
        /// Pay by either bank.
        #[repeatable]
        skill pay async |text| match first_bank.run(text.clone()).await {
            Ok(receipt) => Ok(receipt),
            Err(_) => Ok(second_bank.run(text).await?),
        };
    };
    let mailer: Agent<String, String> = agent! { model then_stumble(script()) };
    let desk = paying.then(mailer).durable(&Store::memory(), "desk");
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::LlmCallFailed
    );

    refuses.store(false, Ordering::Relaxed);
    desk.retry("key").await.unwrap();
    let retried = start(&desk).await;
    assert_eq!(ledger.lines(), ["paid 10"]);
    assert_eq!(done(retried), "done");
}

#[tokio::test(start_paused = true)]
async fn p17_recorded_agents_that_start_in_another_order_are_told_apart_by_their_inputs() {
    let (store, ledger) = (Store::memory(), Log::default());
    let in_order = |[first, second]: [u64; 2]| {
        let settler = agent! {
            "settler": u64 -> u64;
            clone ledger;
            /// Pay an invoice.
            #[recorded]
            skill settle |invoice| { ledger.add(invoice); invoice };
        };
        let checker = asking(&Log::default());
        agent! {
            "desk": String -> String;
            model then_recite(script().call("settle_all", json!({})));
            /// Pay every invoice.
            #[repeatable]
            tool settle_all() -> Result<[u64; 2], AgentError> {
                let first = settler.run(first).await?;
                checker.run("check".to_owned()).await?;
                Ok([first, settler.run(second).await?])
            }
        }
        .durable(&store, "desk")
    };
    let approval = asked(start(&in_order([1, 2])).await);
    store.approve(approval.id(), "ada").await.unwrap();
    let answer = done(start(&in_order([2, 1])).await);
    assert_eq!(ledger.lines(), ["1", "2"]);
    assert_eq!(answer, "go|[2,1]");
}

#[tokio::test]
async fn p14_a_tool_that_blocks_its_workers_only_thread_keeps_the_lease() {
    let (folder, ledger) = (tempfile::tempdir().unwrap(), Log::default());
    let worker = || {
        let store = Store::sqlite(folder.path().join("runs.db")).unwrap();
        agent! {
            "desk": String -> String;
            model then_recite(script().call("pay", json!({})));
            clone ledger;
            /// Pay.
            tool pay() -> &'static str {
                ledger.add("paying");
                std::thread::sleep(Duration::from_millis(1_500));
                ledger.add("paid");
                "paid"
            }
            on_tool_error |_| match ledger.lines().contains(&"paid".to_owned()) {
                true => Recovery::value("paid"),
                false => Recovery::repeat(),
            };
        }
        .durable(&store.lease(Duration::from_millis(750)), "desk")
    };
    let (first, second) = (worker(), worker());
    let blocked = std::thread::spawn(move || {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        runtime.block_on(async { done(unless_stuck(start(&first)).await) })
    });
    until(async || !ledger.lines().is_empty()).await;
    assert_eq!(done(unless_stuck(start(&second)).await), "go|paid");
    assert_eq!(blocked.join().unwrap(), "go|paid");
    assert_eq!(ledger.lines(), ["paying", "paid"]);
}
