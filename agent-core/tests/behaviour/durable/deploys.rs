//! Runs that go on under other code than began them, or after a restart.

use agent_core::{Cost, Price, RunState};

use super::*;

/// New code may go on with a run, or may leave it as it was for a rollback.
async fn finish_or_roll_back<Out>(
    new: &agent_core::Durable<String, Out>,
    old: &agent_core::Durable<String, Out>,
) -> Out
where
    Out: serde::Serialize + serde::de::DeserializeOwned + Send + 'static,
{
    let progress = match unless_stuck(new.resume("key")).await {
        Ok(progress) => progress,
        Err(error) => {
            assert_eq!(error.stage(), Stage::ResumeFailed);
            unless_stuck(old.resume("key")).await.unwrap()
        }
    };
    match progress {
        Progress::Done(answer) => answer,
        _ => panic!("it still waits"),
    }
}

#[tokio::test(start_paused = true)]
async fn a_route_closure_that_is_added_during_a_wait_does_not_lose_the_approved_call() {
    let (store, ledger) = (Store::memory(), Log::default());
    let model = script().repeat().reply_with(|request| {
        Ok(match (request.tools(), request.messages()) {
            ([], _) => Reply::text("billing"),
            (_, [_]) => Reply::call("pay", json!({})),
            _ => Reply::text("done"),
        })
    });
    let bank = tools! {
        clone ledger;
        /// Pay.
        tool pay() { ledger.add("paid") }
    };
    let old = agent! {
        "desk": String -> String;
        model model.clone();
        tools bank.clone();
        /// Money.
        skill billing { uses "pay" }
        /// Small talk.
        skill chat { prompt "Chat." }
        hook tool_call |_| Decision::ask("money");
    };
    let new = agent! {
        "desk": String -> String;
        model model;
        tools bank;
        /// Money.
        skill billing { uses "pay" }
        /// Small talk.
        skill chat { prompt "Chat." }
        hook tool_call |_| Decision::ask("money");
        route |_| "billing";
    };
    let [old, new] = [old, new].map(|agent| agent.durable(&store, "desk"));
    store
        .approve(asked(start(&old).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(finish_or_roll_back(&new, &old).await, "done");
    assert_eq!(ledger.lines(), ["paid"]);
}

#[tokio::test(start_paused = true)]
async fn a_renamed_member_of_a_fan_out_does_not_cut_off_anothers_payment() {
    let (store, ledger) = (Store::memory(), Log::default());
    let slow = agent! {
        "slow": String -> String;
        model then_recite(script().call("pay", json!({})));
        clone ledger;
        /// Pay.
        tool pay() -> &'static str {
            ledger.add("debited");
            sleep(1).await;
            ledger.add("credited");
            "paid"
        }
        hook tool_call |_| Decision::ask("money");
    };
    let greeter = agent! { "greeter": String -> String; model script().say("hi").by_turn() };
    let renamed = agent! { "welcomer": String -> String; model script().say("hi").by_turn() };
    let [old, new] =
        [greeter, renamed].map(|other| fan_out([slow.clone(), other]).durable(&store, "desk"));
    old.run("key", "go".to_owned()).await.unwrap();
    let open = store.approvals().await.unwrap();
    store.approve(open[0].id(), "ada").await.unwrap();

    let _either_way = unless_stuck(new.resume("key")).await;
    assert_ne!(ledger.lines(), ["debited"]);
    assert_eq!(finish_or_roll_back(&new, &old).await, ["go|paid", "hi"]);
    assert_eq!(ledger.lines(), ["debited", "credited"]);
}

#[tokio::test(start_paused = true)]
async fn a_cap_on_cost_that_is_added_during_a_wait_stops_a_run_that_began_unpriced() {
    const TEN_DOLLARS_A_REPLY: Price = Price::per_million(10.0, 0.0);
    let store = Store::memory();
    let billed = |tool| Reply::call(tool, json!({})).usage(Usage::new(1_000_000, 0));
    let model = (0..20).fold(script().reply(billed("pay")), |model, _| {
        model.reply(billed("read"))
    });
    let model = model.say("done").by_turn();
    let deployed = |model: AnyModel, budget: Budget| {
        agent! {
            "desk": String -> String;
            model model;
            budget budget;
            /// Pay.
            tool pay() {}
            /// Read.
            tool read() {}
            hook tool_call(pay) |_| Decision::ask("money");
        }
        .durable(&store, "desk")
    };
    let unpriced = deployed(AnyModel::new(model.clone()), Budget::new());
    store
        .approve(asked(start(&unpriced).await).id(), "ada")
        .await
        .unwrap();

    let cap = Budget::new().cost(Cost::dollars(1.0));
    let ended = start(&deployed(model.clone().priced(TEN_DOLLARS_A_REPLY), cap)).await;
    let priced_replies = model.request_count() - 1;
    assert!(priced_replies <= 1, "it spent ${}", priced_replies * 10);
    ended.unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_run_whose_tool_is_gone_can_be_cancelled_and_frees_its_session() {
    let (store, ledger) = (Store::memory(), Log::default());
    let in_session =
        |agent: Agent<String, String>| agent.durable(&store, "desk").session_of(|_| "customer");
    asked(start(&in_session(asking(&ledger))).await);

    let desk = in_session(agent! { "payer"; model script().say("hi").repeat() });
    let pages = observed(desk.agent());
    desk.cancel("key").await.unwrap();
    let error = unless_stuck(desk.resume("key")).await.unwrap_err();
    assert_eq!(error.stage(), Stage::Cancelled);
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Failed);
    assert_eq!(
        done(unless_stuck(desk.run("later", "more".to_owned())).await),
        "hi"
    );
    assert_eq!(pages.lines(), ["cancelled"]);
    assert!(ledger.lines().is_empty());
}

#[tokio::test(start_paused = true)]
async fn p15_a_listener_that_a_drain_waited_for_does_not_fire_again_after_the_restart() {
    let (store, heard) = (Store::memory(), Log::default());
    let process = || {
        let desk = payer(&Log::default()).durable(&store, "desk");
        desk.agent().attach(listeners! {
            clone heard;
            on_tool_use async |_| { heard.add("began"); sleep(5).await; heard.add("finished") };
        });
        desk
    };
    let (first, shutdown) = (process(), CancellationToken::new());
    first.submit("key", "go".to_owned()).await.unwrap();
    let worker = tokio::spawn(first.work().until(shutdown.clone()));
    until(async || !heard.lines().is_empty()).await;
    shutdown.cancel();
    unless_stuck(worker).await.unwrap().unwrap();
    first.agent().drain().await;
    assert_eq!(heard.lines(), ["began", "finished"]);

    assert_eq!(done(start(&process()).await), "go|paid");
    assert_eq!(heard.lines(), ["began", "finished"]);
}
