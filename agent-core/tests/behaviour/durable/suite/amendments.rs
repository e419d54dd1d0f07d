//! Approving other arguments than those that were asked about.

use agent_core::Value;

use super::*;

on_every_store! {
    p16_the_amount_that_a_person_gives_is_what_runs_and_the_model_is_told,
    p7_a_block_wins_over_the_arguments_that_a_person_gives,
    p16_arguments_that_do_not_fit_bring_a_new_approval_that_says_so,
    p16_arguments_that_a_hook_changes_bring_a_new_approval_that_says_so,
    p16_a_later_attempt_keeps_the_amount_that_a_person_gave,
    an_answer_needs_a_name_and_an_object,
    an_approval_names_the_agents_down_to_the_one_that_asks,
}

/// Approves the run's one open approval with these arguments, and resumes the run.
async fn amend(store: &Store, desk: &Desk, given: Value) -> Result<Progress<String>, AgentError> {
    let approval = asked(start(desk).await);
    store
        .approve_with(approval.id(), "ada", given)
        .await
        .unwrap();
    start(desk).await
}

async fn p16_the_amount_that_a_person_gives_is_what_runs_and_the_model_is_told(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    let answer = done(amend(&store, &desk, json!({"cents": 7})).await);
    assert_has(answer, r#"The call was made with {"cents":7}"#);
    assert_eq!(log.lines(), ["paid 7"]);
    let kept = desk.status("key").await.unwrap().answered.remove(0);
    assert_eq!(kept.arguments(), &json!({"cents": 10}));
    assert_eq!(kept.approved_arguments(), Some(&json!({"cents": 7})));
}

async fn p7_a_block_wins_over_the_arguments_that_a_person_gives(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |call| match call.arguments()["cents"].as_u64() {
            Some(..=100) => Decision::proceed(),
            _ => Decision::block("too much"),
        }
    });
    assert_has(
        done(amend(&store, &desk, json!({"cents": 500})).await),
        "too much",
    );
    assert!(log.lines().is_empty());
}

async fn p16_arguments_that_do_not_fit_bring_a_new_approval_that_says_so(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    for (given, why) in [
        (json!({"cents": "some"}), "invalid type"),
        (json!({"cents": 7, "dry_run": true}), "dry_run"),
    ] {
        let again = asked(amend(&store, &desk, given).await);
        let reason = again.reasons().last().unwrap();
        assert_has(reason, "the arguments that ada gave cannot be used");
        assert_has(reason, why);
        assert_eq!(again.arguments(), &json!({"cents": 10}));
    }
    assert!(log.lines().is_empty());
    done(amend(&store, &desk, json!({"cents": 7})).await);
    assert_eq!(log.lines(), ["paid 7"]);
}

async fn p16_arguments_that_a_hook_changes_bring_a_new_approval_that_says_so(store: Store) {
    let log = Log::default();
    let desk = asking(&log).durable(&store, "desk");
    desk.agent().attach(listeners! {
        hook tool_call |call| Decision::patch(json!({"cents": call.arguments()["cents"].as_u64().unwrap() + 1}))
    });
    let again = asked(amend(&store, &desk, json!({"cents": 7})).await);
    assert_has(
        again.reasons().join("; "),
        "a hook has changed the arguments that ada gave",
    );
    assert_eq!(
        (again.arguments(), log.lines().len()),
        (&json!({"cents": 8}), 0)
    );
    store.approve(again.id(), "ada").await.unwrap();
    done(start(&desk).await);
    assert_eq!(log.lines(), ["paid 8"]);
}

async fn p16_a_later_attempt_keeps_the_amount_that_a_person_gave(store: Store) {
    let log = Log::default();
    let desk = agent! {
        "desk": String -> String;
        model then_recite(script().call("pay", json!({"cents": 10})));
        clone log;
        /// Pay.
        tool pay(cents: u64) -> Result<(), DbDown> { log.add(cents); Err(DbDown) }
        hook tool_call |_| Decision::ask("money");
        on_tool_error |_| Recovery::retry(1);
    }
    .durable(&store, "desk");
    amend(&store, &desk, json!({"cents": 7})).await.unwrap_err();
    desk.retry("key").await.unwrap();
    start(&desk).await.unwrap_err();
    assert_eq!(log.lines(), ["7"; 4]);
}

async fn an_answer_needs_a_name_and_an_object(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    let approval = asked(start(&desk).await);
    for refused in [
        store.approve(approval.id(), " ").await,
        store.approve_with(approval.id(), "ada", json!(7)).await,
    ] {
        assert_eq!(refused.unwrap_err().kind(), StoreErrorKind::Invalid);
    }
    assert_eq!(asked(start(&desk).await).id(), approval.id());
}

async fn an_approval_names_the_agents_down_to_the_one_that_asks(store: Store) {
    let boss: Agent<String, String> = agent! {
        "boss";
        model then_recite(script().call("payer", json!({"input": "inner"})));
        tools asking(&Log::default()).within(Budget::new()).as_tool("Pays.");
    };
    let approval = asked(start(&boss.durable(&store, "desk")).await);
    assert_eq!(approval.asked_by(), ["boss", "payer"]);
}
