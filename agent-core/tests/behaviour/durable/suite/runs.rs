//! Keys, the inbox, skills and workers.

use agent_core::{Check, ErrorKind, Setup};

use super::*;

on_every_store! {
    a_key_takes_one_input,
    an_ended_run_gives_its_stored_error_and_calls_no_listener,
    a_retry_goes_on_from_the_step_that_failed,
    a_message_that_is_sent_during_a_wait_joins_the_history,
    a_message_that_is_sent_as_the_run_ends_is_answered,
    prepare_equips_each_stretch_and_its_failure_leaves_the_run,
    a_rust_skill_must_say_whether_it_may_run_twice,
    budgets_add_up_over_the_stretches,
    media_and_a_compacted_history_come_back_after_a_wait,
    a_dropped_caller_lets_the_tool_finish_and_hands_the_run_back,
    a_drain_waits_for_the_tool_of_a_dropped_caller_or_worker,
    a_worker_takes_new_and_answered_runs,
    a_pruned_key_can_run_again,
    validators_and_hand_offs_do_not_run_again,
    a_route_a_branch_and_a_loop_go_on_where_they_were,
}

async fn a_key_takes_one_input(store: Store) {
    let desk = payer(&Log::default()).durable(&store, "desk");
    let pages = observed(desk.agent());
    done(start(&desk).await);
    desk.submit("key", "go".to_owned()).await.unwrap();
    let refused = desk.submit("key", "other".to_owned()).await.unwrap_err();
    assert_eq!(refused.kind(), StoreErrorKind::Conflict);
    assert_has(
        desk.run("key", "other".to_owned()).await.unwrap_err(),
        "another input",
    );
    assert_has(
        desk.resume("unknown").await.unwrap_err(),
        "no run with the key",
    );
    assert_eq!(pages.lines(), ["resume_failed"; 2]);
}

async fn an_ended_run_gives_its_stored_error_and_calls_no_listener(store: Store) {
    let agent: Agent<String, String> =
        agent! { model script().fail(model_error(ModelErrorKind::BadRequest)) };
    let (pages, desk) = (observed(&agent), agent.durable(&store, "desk"));
    let (first, second) = (
        start(&desk).await.unwrap_err(),
        desk.result("key").await.unwrap_err(),
    );
    assert_eq!((first.id(), first.stage()), (second.id(), second.stage()));
    assert!(matches!(second.kind(), ErrorKind::Stored { .. }));
    assert_eq!(pages.lines(), ["llm_call_failed"]);
}

async fn a_retry_goes_on_from_the_step_that_failed(store: Store) {
    let (log, is_down) = (Log::default(), Arc::new(AtomicBool::new(true)));
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({})).call("save", json!({})));
        clone log, is_down;
        /// Pay.
        tool pay() -> u8 { log.add("paid"); 1 }
        /// Save.
        tool save() -> Result<u8, DbDown> {
            if is_down.load(Ordering::Relaxed) { Err(DbDown) } else { Ok(2) }
        }
    }
    .durable(&store, "desk");
    let first = start(&desk).await.unwrap_err();
    desk.retry("key").await.unwrap();
    assert_ne!(start(&desk).await.unwrap_err().id(), first.id());
    is_down.store(false, Ordering::Relaxed);
    desk.retry("key").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|1|2");
    assert_eq!(log.lines(), ["paid"]);
    assert_has(desk.retry("key").await.unwrap_err(), "has not failed");
}

async fn a_message_that_is_sent_during_a_wait_joins_the_history(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    desk.send("key", "hurry").await.unwrap();
    desk.send("key", "please").await.unwrap();
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(start(&desk).await), "go|paid|hurry|please");
    assert!(desk.status("key").await.unwrap().unread.is_empty());
    assert_has(desk.send("key", "late").await.unwrap_err(), "has ended");
}

async fn a_message_that_is_sent_as_the_run_ends_is_answered(store: Store) {
    let agent: Agent<String, String> = agent! { model then_recite(script().say("bye")) };
    let (desk, has_sent) = (
        agent.durable(&store, "desk"),
        Arc::new(AtomicBool::new(false)),
    );
    desk.agent().attach(listeners! {
        clone desk, has_sent;
        on_event(agent_end) async |_| if !has_sent.swap(true, Ordering::Relaxed) {
            desk.send("key", "wait").await.unwrap();
        };
    });
    assert_eq!(done(start(&desk).await), "go|bye|wait");
}

async fn prepare_equips_each_stretch_and_its_failure_leaves_the_run(store: Store) {
    let (log, seen) = (Log::default(), Log::default());
    let desk = asking(&log).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    store.approve(approval.id(), "ada").await.unwrap();
    let broken = desk
        .clone()
        .prepare(|_, _| -> Result<Setup, BoxError> { Err(DbDown.into()) });
    assert_eq!(
        start(&broken).await.unwrap_err().stage(),
        Stage::ResumeFailed
    );
    let audit =
        listeners! { clone seen; on_tool_use |used| seen.add(used.context::<String>().unwrap()) };
    let desk = desk.prepare(move |setup, input| setup.context(input.clone()).attach(audit.clone()));
    done(start(&desk).await);
    assert_eq!(seen.lines(), ["go"]);
}

async fn a_rust_skill_must_say_whether_it_may_run_twice(store: Store) {
    let log = Log::default();
    let silent: Agent<String, String> = agent! {
        /// Shout.
        skill shout |text| text.to_uppercase();
    };
    let error = start(&silent.durable(&store, "silent")).await.unwrap_err();
    assert_eq!(error.stage(), Stage::SkillFailed);
    assert_has(format!("{error:#}"), "#[recorded]");

    let recorded: Agent<String, String> = agent! {
        clone log;
        /// Shout.
        #[recorded]
        skill shout |text| { log.add("shouted"); text.to_uppercase() };
    };
    let repeatable: Agent<String, String> = agent! {
        clone log;
        /// Exclaim.
        #[repeatable]
        skill exclaim |text| { log.add("exclaimed"); text + "!" };
    };
    let desk = recorded
        .then(repeatable)
        .then(asking(&log))
        .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(start(&desk).await), "GO!|paid");
    assert_eq!(
        log.lines(),
        ["shouted", "exclaimed", "exclaimed", "paid 10"]
    );
}

async fn budgets_add_up_over_the_stretches(store: Store) {
    let desk = asking(&Log::default())
        .within(Budget::new().turns(1))
        .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(
        start(&desk).await.unwrap_err().stage(),
        Stage::BudgetExceeded
    );
}

async fn media_and_a_compacted_history_come_back_after_a_wait(store: Store) {
    let overflow = model_error(ModelErrorKind::ContextOverflow);
    let model = script()
        .call("read", json!({}))
        .call("look", json!({}))
        .fail(overflow)
        .call("pay", json!({}))
        .say("done");
    let desk = agent! {
        "desk": String -> String;
        model model.clone();
        compaction Compaction::trim();
        /// Read.
        tool read() -> String { "long ".repeat(10_000) }
        /// Look.
        tool look() -> agent_core::Media { png() }
        /// Pay.
        tool pay() -> agent_core::Media { pdf() }
        hook tool_call(pay) |_| Decision::ask("money");
    }
    .durable(&store, "desk");
    store
        .approve(asked(start(&desk).await).id(), "ada")
        .await
        .unwrap();
    assert_eq!(done(start(&desk).await), "done");
    let [.., whole, before, after] = &model.requests()[..] else {
        panic!("too few requests")
    };
    assert_ne!(whole.messages, before.messages);
    assert_eq!(before.messages[..], after.messages[..before.messages.len()]);
    assert!(
        after
            .messages
            .iter()
            .any(|message| message.content().media() == [png()])
    );
}

async fn a_dropped_caller_lets_the_tool_finish_and_hands_the_run_back(store: Store) {
    let (log, release) = (Log::default(), CancellationToken::new());
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({})));
        clone log, release;
        /// Pay.
        tool pay() -> u8 { log.add("paying"); release.cancelled().await; 1 }
    }
    .durable(&store, "desk");
    let pages = observed(desk.agent());
    tokio::select! {
        ended = start(&desk) => panic!("{ended:?}"),
        () = until(async || !log.lines().is_empty()) => {}
    }
    release.cancel();
    until(async || desk.status("key").await.unwrap().state == RunState::Ready).await;
    assert_eq!(done(start(&desk).await), "go|1");
    assert_eq!((log.lines().len(), pages.lines().len()), (1, 0));
}

async fn a_drain_waits_for_the_tool_of_a_dropped_caller_or_worker(store: Store) {
    let log = Log::default();
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({})));
        clone log;
        /// Pay.
        tool pay() { log.add("paying"); sleep(1).await }
    }
    .durable(&store, "desk");
    for (paid, key) in ["caller", "worker"].into_iter().enumerate() {
        desk.submit(key, "go".to_owned()).await.unwrap();
        tokio::select! {
            ended = desk.resume(key), if key == "caller" => panic!("{ended:?}"),
            ended = desk.work().until(CancellationToken::new()), if key == "worker" => panic!("{ended:?}"),
            () = until(async || log.lines().len() > paid) => {}
        }
        desk.agent().drain().await;
        assert_eq!(desk.status(key).await.unwrap().state, RunState::Ready);
    }
}

async fn a_worker_takes_new_and_answered_runs(store: Store) {
    let (log, shutdown) = (Log::default(), CancellationToken::new());
    let desk = asking(&log).durable(&store, "desk");
    let worker = tokio::spawn(desk.work().concurrency(4).until(shutdown.clone()));
    for key in 0..20 {
        desk.submit(&key.to_string(), "go".to_owned())
            .await
            .unwrap();
    }
    until(async || store.approvals().await.unwrap().len() == 20).await;
    for approval in store.approvals().await.unwrap() {
        store.approve(approval.id(), "ada").await.unwrap();
    }
    for key in 0..20 {
        assert_eq!(desk.result(&key.to_string()).await.unwrap(), "go|paid");
    }
    shutdown.cancel();
    worker.await.unwrap().unwrap();
    assert_eq!(log.lines().len(), 20);
}

async fn a_pruned_key_can_run_again(store: Store) {
    let log = Log::default();
    let desk = payer(&log).durable(&store, "desk");
    done(start(&desk).await);
    asked(start(&asking(&log).durable(&store, "other")).await);
    assert_eq!(store.prune(secs(3600)).await.unwrap(), 0);
    assert_eq!(store.prune(Duration::ZERO).await.unwrap(), 1);
    done(start(&desk).await);
    assert_eq!(
        (log.lines().len(), store.approvals().await.unwrap().len()),
        (2, 1)
    );
}

async fn validators_and_hand_offs_do_not_run_again(store: Store) {
    let log = Log::default();
    let model = script().say("no").call("payer", json!({"input": "inner"}));
    let desk = agent! {
        "desk": String -> String;
        model model.by_turn();
        clone log;
        #[finishes]
        tools asking(&log).as_tool("Pays.");
        validate |answer| {
            log.add(format!("checked {answer}"));
            if answer == "no" { Check::fail("try again") } else { Check::pass() }
        };
    };
    let desk = desk.then(asking(&log)).durable(&store, "desk");
    for _ in 0..2 {
        store
            .approve(asked(start(&desk).await).id(), "ada")
            .await
            .unwrap();
    }
    assert_eq!(done(start(&desk).await), "inner|paid|paid");
    assert_eq!(
        log.lines(),
        ["checked no", "paid 10", "checked inner|paid", "paid 10"]
    );
}

async fn a_route_a_branch_and_a_loop_go_on_where_they_were(store: Store) {
    let log = Log::default();
    let inner = asking(&log);
    let routed: Agent<String, String> = agent! {
        clone log;
        /// Pay.
        #[repeatable]
        skill pay async |text| Ok(inner.run(text).await?);
        /// Do nothing.
        #[repeatable]
        skill idle |text| text;
        route |_| { log.add("routed"); "pay" };
    };
    let rounds = routed.repeat_until(5, |text| text.matches("paid").count() == 2);
    let desk = branch(move |text| rounds.run(text)).durable(&store, "desk");
    for _ in 0..2 {
        store
            .approve(asked(start(&desk).await).id(), "ada")
            .await
            .unwrap();
    }
    assert_eq!(done(start(&desk).await), "go|paid|paid");
    assert_eq!(log.lines(), ["routed", "paid 10", "routed", "paid 10"]);
}
