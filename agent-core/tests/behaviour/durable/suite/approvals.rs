use std::sync::atomic::{AtomicU64, Ordering};

use super::*;

on_every_store! {
    a_run_waits_for_a_person_and_goes_on_in_a_new_agent,
    p16_of_two_answers_that_race_one_wins_and_two_workers_pay_once,
    p16_a_gate_that_is_added_during_the_wait_still_blocks,
    p16_changed_arguments_ask_again,
    a_hook_that_keeps_changing_approved_arguments_is_broken,
    a_denial_reaches_the_model_and_an_answer_stands_in_for_the_tool,
    an_expiry_is_a_denial,
    an_approval_says_when_its_shortest_limit_ends,
    an_answer_counts_before_the_expiry_and_not_after,
    an_answer_that_comes_while_the_run_still_works_is_taken_up,
    two_calls_of_a_reply_wait_for_an_answer_each,
    a_block_wins_over_an_ask,
    the_other_calls_of_a_reply_go_on_and_do_not_run_again,
    agents_in_pipelines_and_tools_wait_too,
    an_ask_inside_a_tool_that_is_not_repeatable_names_the_attribute,
    a_cancelled_run_is_paged_and_its_approval_closes,
    an_approved_tool_that_is_gone_leaves_the_run_for_a_rollback,
}

async fn a_run_waits_for_a_person_and_goes_on_in_a_new_agent(store: Store) {
    let log = Log::default();
    let first = asking(&log).durable(&store, "desk");
    let mut events = first.agent().events();
    let approval = asked(start(&first).await);
    assert_eq!(
        (approval.agent(), approval.key(), approval.tool()),
        ("desk", "key", "pay")
    );
    assert_eq!(approval.arguments(), &json!({"cents": 10}));
    assert_eq!(approval.reasons(), ["it is money"]);
    assert_eq!(asked(start(&first).await).id(), approval.id());
    let before = waiting(&mut events);
    assert_balanced(&before);
    assert_eq!(
        kinds(&before)
            .iter()
            .filter(|kind| **kind == "approval_requested")
            .count(),
        1
    );
    assert_eq!(payload(before.last().unwrap())["outcome"], "suspended");
    assert!(log.lines().is_empty());

    store.approve(approval.id(), "ada").await.unwrap();
    let second = asking(&log).durable(&store, "desk");
    let mut events = second.agent().events();
    assert_eq!(done(second.resume("key").await), "go|paid");
    assert_eq!(done(start(&second).await), "go|paid");
    assert_eq!(log.lines(), ["paid 10"]);
    let after = waiting(&mut events);
    assert_balanced(&after);
    assert_eq!(payload(&after[0])["resumed"], true);
    assert_eq!(after[0].run_id(), before[0].run_id());
    assert!(!kinds(&after).contains(&"approval_requested"));
    let status = second.status("key").await.unwrap();
    assert_eq!((status.state, status.turns), (RunState::Done, 2));
    assert_eq!(status.answered[0].answered_by().unwrap().0, "ada");
}

async fn p16_of_two_answers_that_race_one_wins_and_two_workers_pay_once(store: Store) {
    let log = Log::default();
    let desk = || asking(&log).durable(&store, "desk");
    let id = asked(start(&desk()).await).id().to_owned();
    let (yes, no) = tokio::join!(store.approve(&id, "ada"), store.deny(&id, "bo", "no"));
    let (loser, winner, payments) = match (yes, no) {
        (Ok(()), Err(error)) => (error, "ada", 1),
        (Err(error), Ok(())) => (error, "bo", 0),
        both => panic!("{both:?}"),
    };
    assert_has(loser, &format!("answered by {winner:?}"));
    let (one, other) = (desk(), desk());
    let (one, other) = tokio::join!(one.resume("key"), other.resume("key"));
    assert_eq!(done(one), done(other));
    assert_eq!(log.lines(), vec!["paid 10"; payments]);
    assert_eq!(
        store.approve("none", "ada").await.unwrap_err().kind(),
        StoreErrorKind::NotFound
    );
}

async fn p16_a_gate_that_is_added_during_the_wait_still_blocks(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    desk.agent()
        .attach(listeners! { hook tool_call |_| Decision::block("frozen") });
    assert_has(done(desk.resume("key").await), "frozen");
    assert!(log.lines().is_empty());
}

async fn p16_changed_arguments_ask_again(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    desk.agent()
        .attach(listeners! { hook tool_call |_| Decision::patch(json!({"cents": 9999})) });
    let again = asked(desk.resume("key").await);
    assert_eq!(again.arguments()["cents"], 9999);
    assert!(log.lines().is_empty());
    store.approve(again.id(), "ada").await.unwrap();
    done(desk.resume("key").await);
    assert_eq!(log.lines(), ["paid 9999"]);
}

async fn a_hook_that_keeps_changing_approved_arguments_is_broken(store: Store) {
    let (log, next) = (Log::default(), AtomicU64::new(0));
    let desk = asking(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |_| Decision::patch(json!({"cents": next.fetch_add(1, Ordering::Relaxed)}))
    });
    for _ in 0..2 {
        store
            .approve(asked(start(&desk).await).id(), "ada")
            .await
            .unwrap();
    }
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::HookFailed);
    assert!(log.lines().is_empty());
}

async fn a_denial_reaches_the_model_and_an_answer_stands_in_for_the_tool(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    store
        .deny(asked(start(&desk).await).id(), "ada", "too much")
        .await
        .unwrap();
    assert_has(done(desk.resume("key").await), "too much");

    desk.agent().attach(
        listeners! { hook tool_result |result| Decision::patch(result.text().to_uppercase()) },
    );
    let approval = asked(desk.run("other", "go".to_owned()).await);
    store.answer(approval.id(), "ada", "by hand").await.unwrap();
    assert_eq!(done(desk.resume("other").await), "go|BY HAND");
    assert!(log.lines().is_empty());
}

async fn an_expiry_is_a_denial(store: Store) {
    let log = Log::default();
    let desk = payer(&log).durable(&store, "desk");
    desk.agent().attach(
        listeners! { hook tool_call |_| Decision::ask_within("money", Duration::from_millis(300)) },
    );
    desk.submit("key", "go".to_owned()).await.unwrap();
    tokio::select! {
        _ = desk.work().until(CancellationToken::new()) => panic!("the worker stopped"),
        answer = desk.result("key") => assert_has(answer.unwrap(), "nobody approved it in time"),
    }
    assert!(log.lines().is_empty());
}

async fn an_approval_says_when_its_shortest_limit_ends(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    assert_eq!(asked(start(&desk).await).expires_at(), None);
    desk.agent().attach(listeners! {
        hook tool_call |_| Decision::ask_within("money", secs(7200));
        hook tool_call |_| Decision::ask_within("haste", secs(3600));
    });
    let approval = asked(desk.run("other", "go".to_owned()).await);
    assert_eq!(
        approval.expires_at(),
        Some(approval.asked_at() + secs(3600))
    );
}

async fn an_answer_counts_before_the_expiry_and_not_after(store: Store) {
    let log = Log::default();
    let within = |time: Duration| {
        let agent = payer(&log);
        agent.attach(listeners! { hook tool_call |_| Decision::ask_within("money", time) });
        agent.durable(&store, "desk")
    };
    let late = asked(within(secs(2)).run("late", "go".to_owned()).await);
    sleep(2).await;
    assert_has(
        store.approve(late.id(), "ada").await.unwrap_err(),
        "has expired",
    );
    let patient = within(secs(3600));
    let timely = asked(start(&patient).await);
    store.approve(timely.id(), "ada").await.unwrap();
    assert_eq!(done(start(&patient).await), "go|paid");
}

async fn an_answer_that_comes_while_the_run_still_works_is_taken_up(store: Store) {
    let both = Reply::call("gated", json!({})).and_call("approve", json!({}));
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().reply(both));
        clone store;
        /// Needs a yes.
        tool gated() -> u8 { 1 }
        /// Gives it.
        tool approve() -> u8 {
            while store.approvals().await.unwrap().is_empty() {
                tokio::time::sleep(Duration::from_millis(10)).await;
            }
            store.approve(store.approvals().await.unwrap()[0].id(), "ada").await.unwrap();
            2
        }
        hook tool_call(gated) |_| Decision::ask("why not");
    }
    .durable(&store, "desk");
    assert_eq!(done(start(&desk).await), "go|1|2");
}

async fn two_calls_of_a_reply_wait_for_an_answer_each(store: Store) {
    let pay = |cents: u64| ToolCall::new("pay", json!({"cents": cents}).to_string());
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().reply(Reply::default().with_calls([pay(1), pay(2)])));
        /// Pay.
        tool pay(cents: u64) -> u64 { cents }
        hook tool_call |_| Decision::ask("money");
    }
    .durable(&store, "desk");
    let Ok(Progress::Waiting(both)) = start(&desk).await else {
        panic!("it does not wait")
    };
    assert_eq!(both.len(), 2);
    store.approve(both[1].id(), "ada").await.unwrap();
    assert_eq!(asked(start(&desk).await).id(), both[0].id());
    store.approve(both[0].id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|1|2");
}

async fn a_block_wins_over_an_ask(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    desk.agent()
        .attach(listeners! { #[last] hook tool_call |_| Decision::block("never") });
    assert_has(done(start(&desk).await), "never");
    assert!(store.approvals().await.unwrap().is_empty());
}

async fn the_other_calls_of_a_reply_go_on_and_do_not_run_again(store: Store) {
    let log = Log::default();
    let both = Reply::call("gated", json!({})).and_call("free", json!({}));
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().reply(both));
        clone log;
        /// Needs a yes.
        tool gated() -> u8 { log.add("gated"); 1 }
        /// Needs none.
        tool free() -> u8 { log.add("free"); 2 }
        hook tool_call(gated) |_| Decision::ask("why not");
    }
    .durable(&store, "desk");
    let approval = asked(start(&desk).await);
    assert_eq!(log.lines(), ["free"]);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|1|2");
    assert_eq!(log.lines(), ["free", "gated"]);
}

async fn agents_in_pipelines_and_tools_wait_too(store: Store) {
    let log = Log::default();
    let boss: Agent<String, String> = agent! {
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools asking(&log).as_tool("Pays.");
    };
    let desk = payer(&log).then(boss).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    assert_eq!(log.lines().len(), 1);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid|inner|paid");
    assert_eq!(log.lines().len(), 2);
    assert_eq!(desk.status("key").await.unwrap().turns, 6);
}

async fn an_ask_inside_a_tool_that_is_not_repeatable_names_the_attribute(store: Store) {
    let inner = asking(&Log::default());
    let desk = agent! {
        "desk": String -> String;
        model script().call("delegate", json!({}));
        /// Delegate.
        tool delegate() -> Result<String, AgentError> { inner.run("go".to_owned()).await }
    };
    let error = start(&desk.durable(&store, "desk")).await.unwrap_err();
    assert_has(format!("{error:#}"), "#[repeatable]");
}

async fn a_cancelled_run_is_paged_and_its_approval_closes(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    let pages = observed(desk.agent());
    let approval = asked(start(&desk).await);
    desk.cancel("key").await.unwrap();
    assert_eq!(start(&desk).await.unwrap_err().stage(), Stage::Cancelled);
    assert_eq!(pages.lines(), ["cancelled"]);
    assert!(store.approvals().await.unwrap().is_empty());
    assert_has(
        store.approve(approval.id(), "ada").await.unwrap_err(),
        "closed",
    );
}

async fn an_approved_tool_that_is_gone_leaves_the_run_for_a_rollback(store: Store) {
    let log = Log::default();
    let old = asking(&log).durable(&store, "desk");
    store
        .approve(asked(start(&old).await).id(), "ada")
        .await
        .unwrap();
    let without: Agent<String, String> = agent! { model script().say("hi") };
    for new in [without, payer(&log).then(payer(&log))] {
        let pages = observed(&new);
        let error = new.durable(&store, "desk").resume("key").await.unwrap_err();
        assert_eq!(error.stage(), Stage::ResumeFailed);
        assert_eq!(pages.lines(), ["resume_failed"]);
    }
    assert!(log.lines().is_empty());
    assert_eq!(done(old.resume("key").await), "go|paid");
}
