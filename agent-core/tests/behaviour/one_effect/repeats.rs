//! Ways in which a payment could be made a second time.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};

use super::*;

#[tokio::test(start_paused = true)]
async fn p17_a_retry_does_not_repeat_a_call_that_timed_out() {
    let ledger = Log::default();
    let agent = hanging(&ledger);
    agent.attach(listeners! { on_tool_error |_| Recovery::retry(2) });
    let error = agent.run("go").await.unwrap_err();
    assert_eq!(ledger.lines().len(), 1);
    assert_eq!(error.stage(), Stage::ToolFailed);
}

#[tokio::test(start_paused = true)]
async fn p17_a_retry_of_an_agent_as_a_tool_does_not_repeat_its_payment() {
    let (ledger, is_down) = (Log::default(), AtomicBool::new(true));
    let model = script().call("pay", json!({})).reply_with(move |_| {
        match is_down.swap(false, Ordering::Relaxed) {
            true => Err(model_error(ModelErrorKind::BadRequest)),
            false => Ok(Reply::text("paid")),
        }
    });
    let boss: Chat = agent! {
        model script().call("payer", json!({"input": "go"})).say("done");
        tools payer(model.by_turn(), &ledger).as_tool("Pays.");
        on_tool_error |_| Recovery::retry(2);
    };
    // The nested run may go on from its failed step, or the outer call may fail as unknown.
    let ended = boss.run("go").await.map_err(|error| error.stage());
    assert_eq!(ledger.lines().len(), 1);
    assert!(
        matches!(ended.as_deref(), Ok("done") | Err(Stage::ToolFailed)),
        "{ended:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn compaction_leaves_word_of_a_payment_that_it_drops() {
    let (ledger, overflows, reads) = (Log::default(), Log::default(), AtomicU32::new(0));
    let overflowed = overflows.clone();
    // This model pays unless its request names the payment, and then reads three times.
    let model = script().reply_with(move |request| {
        let names_payment = |message: &Message| {
            message.content().text().contains("settle_invoice")
                || message
                    .tool_calls()
                    .iter()
                    .any(|call| call.tool() == "settle_invoice")
        };
        if request.messages().len() > 6 {
            overflowed.add("overflow");
            Err(model_error(ModelErrorKind::ContextOverflow))
        } else if !request.messages().iter().any(names_payment) {
            Ok(Reply::call("settle_invoice", json!({"invoice": 7})))
        } else if reads.fetch_add(1, Ordering::Relaxed) < 3 {
            Ok(Reply::call("read", json!({})))
        } else {
            Ok(Reply::text("done"))
        }
    });
    let agent: Chat = agent! {
        model model.repeat();
        clone ledger;
        /// Pay.
        tool settle_invoice(invoice: u64) { ledger.add(invoice) }
        /// Read.
        #[repeatable]
        tool read() -> &'static str { "a page" }
    };
    assert_eq!(agent.run("go").await.unwrap(), "done");
    assert!(!overflows.lines().is_empty());
    assert_eq!(ledger.lines(), ["7"]);
}

#[tokio::test(start_paused = true)]
async fn of_two_hand_offs_in_one_reply_only_the_first_runs() {
    let (first, second) = (Log::default(), Log::default());
    let input = || json!({"input": "go"});
    let desk: Chat = agent! {
        model script().reply(Reply::call("billing", input()).and_call("refunds", input()));
        #[finishes]
        tools payer(pays_once().latency(secs(1)), &first).named("billing").as_tool("Bills.");
        #[finishes]
        tools payer(pays_once(), &second).named("refunds").as_tool("Refunds.");
    };
    let report = desk.run("go").report().await;
    assert_eq!((first.lines().len(), second.lines().len()), (1, 0));
    assert_eq!(results(&report.messages).len(), 2);
    assert_eq!(report.result.unwrap(), "done");
}
