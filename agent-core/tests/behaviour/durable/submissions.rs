//! What is known of a run beside its input.

use std::time::SystemTime;

use agent_core::{RunState, Sandbox, Submission};

use super::*;

on_every_store! {
    labels_reach_prepare_and_approvals_and_never_the_model,
    the_same_key_with_another_session_or_other_labels_is_a_conflict,
    a_key_is_the_text_that_it_prints,
    an_empty_key_or_session_id_is_refused,
    prepare_can_replace_a_tool,
    prepare_can_keep_a_run_from_its_real_tools,
    a_run_goes_on_from_the_history_that_it_was_first_given,
    a_history_that_prepare_gives_becomes_that_of_the_session,
    a_history_that_cannot_be_used_leaves_the_run_as_it_was,
    a_scheduled_run_holds_up_no_other_and_starts_at_its_time,
    a_scheduled_run_can_be_cancelled_at_once_and_a_retry_keeps_its_time,
    a_run_that_is_cancelled_in_the_queue_ends_at_once_and_passes_no_turn,
}

fn chat() -> Submission {
    Submission::new().session("chat-4").label("tenant", "acme")
}

fn reciter(store: &Store) -> Desk {
    let model = then_recite(then_recite(script().say("first")));
    agent! { "desk": String -> String; model model }.durable(store, "desk")
}

async fn labels_reach_prepare_and_approvals_and_never_the_model(store: Store) {
    let (seen, desk) = (
        Log::default(),
        asking(&Log::default()).durable(&store, "desk"),
    );
    let log = seen.clone();
    let desk = desk.session_of(|_| "unused").prepare(move |setup, _| {
        log.add(json!([
            setup.label("tenant"),
            setup.label("plan"),
            setup.session()
        ]));
        setup
    });
    desk.submit_with("key", "go".to_owned(), chat())
        .await
        .unwrap();
    let approval = asked(desk.resume("key").await);
    assert_eq!(approval.label("tenant"), Some("acme"));
    assert_eq!(seen.lines(), [r#"["acme",null,"chat-4"]"#]);
    store.approve(approval.id(), "ada").await.unwrap();
    assert_eq!(done(desk.resume("key").await), "go|paid");
}

async fn a_key_is_the_text_that_it_prints(store: Store) {
    let ledger = Log::default();
    let desk = payer(&ledger).durable(&store, "desk");
    let first = done(desk.run(88, "go".to_owned()).await);
    let paid = ledger.lines();
    assert_eq!(paid.len(), 1);
    assert_eq!(done(desk.run("88", "go".to_owned()).await), first);
    assert_eq!(desk.result(String::from("88")).await.unwrap(), first);
    assert_eq!(ledger.lines(), paid);
    assert_eq!(
        store.status("desk", 88).await.unwrap().state,
        RunState::Done
    );
    let listed = store.runs(agent_core::Filter::new().key(88)).await.unwrap();
    assert_eq!(listed.items.len(), 1);
}

async fn an_empty_key_or_session_id_is_refused(store: Store) {
    let (desk, shared) = (reciter(&store), reciter(&store).session_of(|_| ""));
    for (refused, why) in [
        (desk.submit("", "go".to_owned()).await, "key is empty"),
        (shared.submit("key", "go".to_owned()).await, "id is empty"),
    ] {
        assert_has(refused.unwrap_err(), why);
    }
}

async fn prepare_can_replace_a_tool(store: Store) {
    let ledger = Log::default();
    let desk = payer(&ledger).durable(&store, "desk").prepare(|setup, _| {
        setup.replace_tools(tools! {
            /// Pay nothing.
            tool pay(cents: u64) -> String { format!("would pay {cents}") }
        })
    });
    assert_has(done(start(&desk).await), "would pay");
    assert!(ledger.lines().is_empty());
}

async fn prepare_can_keep_a_run_from_its_real_tools(store: Store) {
    let (ledger, stages) = (Log::default(), Log::default());
    let seen = stages.clone();
    let desk = payer(&ledger).durable(&store, "desk");
    let desk = desk.prepare(move |setup, _| {
        let seen = seen.clone();
        (setup.sandbox(Sandbox::new())).on_error(move |error| seen.add(error.stage()))
    });
    start(&desk).await.unwrap_err();
    assert_eq!(stages.lines(), ["permission_denied"]);
    assert!(ledger.lines().is_empty());
}

fn starting_from(desk: Desk, text: &'static str) -> Desk {
    desk.prepare(move |setup, _| setup.history([Message::user(text)]))
}

async fn a_run_goes_on_from_the_history_that_it_was_first_given(store: Store) {
    let desk = asking(&Log::default()).durable(&store, "desk");
    let deploys = [starting_from(desk.clone(), "changed"), desk.clone()];
    for (key, later) in deploys.into_iter().enumerate() {
        let first = starting_from(desk.clone(), "earlier");
        let approval = asked(first.run(key, "go".to_owned()).await);
        store.approve(approval.id(), "ada").await.unwrap();
        assert_eq!(done(later.resume(key).await), "earlier|go|paid");
    }
}

async fn a_history_that_prepare_gives_becomes_that_of_the_session(store: Store) {
    let desk = reciter(&store).session_of(|_| "chat");
    let importing = starting_from(desk.clone(), "earlier");
    done(importing.run("one", "go".to_owned()).await);
    let answer = done(desk.run("two", "more".to_owned()).await);
    assert_eq!(answer, "earlier|go|first|more");
}

async fn a_history_that_cannot_be_used_leaves_the_run_as_it_was(store: Store) {
    let whole = payer(&Log::default()).run("go".to_owned()).report().await;
    let desk = reciter(&store);
    let cut = (desk.clone()).prepare(move |setup, _| setup.history(&whole.messages[..2]));
    let error = start(&cut).await.unwrap_err();
    assert_eq!(error.stage(), Stage::ResumeFailed);
    assert_has(error, "`Setup::history`");
    assert_eq!(done(desk.resume("key").await), "first");
}

async fn the_same_key_with_another_session_or_other_labels_is_a_conflict(store: Store) {
    let desk = reciter(&store);
    let submit = async |submission| desk.submit_with("key", "go".to_owned(), submission).await;
    submit(chat()).await.unwrap();
    submit(chat().not_before(SystemTime::now())).await.unwrap();
    for (other, why) in [
        (chat().session("chat-5"), "another session"),
        (chat().label("tenant", "other"), "other labels"),
        (chat().session(""), "is empty"),
        (chat().label("note", "x".repeat(300)), "256 bytes"),
    ] {
        assert_has(submit(other).await.unwrap_err(), why);
    }
}

async fn a_scheduled_run_holds_up_no_other_and_starts_at_its_time(store: Store) {
    let (desk, later) = (reciter(&store), SystemTime::now() + secs(2));
    let reminder = chat().not_before(later);
    desk.submit_with("reminder", "ping".to_owned(), reminder)
        .await
        .unwrap();
    assert!(matches!(
        desk.resume("reminder").await,
        Ok(Progress::Scheduled(_))
    ));
    desk.submit_with("key", "go".to_owned(), chat())
        .await
        .unwrap();
    assert_eq!(done(desk.resume("key").await), "first");

    let _worker = working(&desk);
    assert_eq!(desk.result("reminder").await.unwrap(), "go|first|ping");
    let began = store.steps("desk", "reminder").await.unwrap()[0].at();
    assert!(began + Duration::from_millis(1) >= later);
}

async fn a_scheduled_run_can_be_cancelled_at_once_and_a_retry_keeps_its_time(store: Store) {
    let desk = reciter(&store);
    let tomorrow = chat().not_before(SystemTime::now() + secs(86_400));
    desk.submit_with("key", "go".to_owned(), tomorrow)
        .await
        .unwrap();
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Scheduled);
    desk.cancel("key").await.unwrap();
    assert_eq!(
        desk.resume("key").await.unwrap_err().stage(),
        Stage::Cancelled
    );

    desk.retry("key").await.unwrap();
    assert_eq!(desk.status("key").await.unwrap().state, RunState::Scheduled);
    desk.submit_with("next", "go".to_owned(), chat())
        .await
        .unwrap();
    assert_eq!(done(desk.resume("next").await), "first");
}

async fn a_run_that_is_cancelled_in_the_queue_ends_at_once_and_passes_no_turn(store: Store) {
    let desk = reciter(&store);
    for key in ["one", "two", "three"] {
        desk.submit_with(key, key.to_owned(), chat()).await.unwrap();
    }
    desk.cancel("two").await.unwrap();
    desk.resume("two").await.unwrap_err();
    assert_eq!(desk.status("three").await.unwrap().state, RunState::Queued);
    desk.retry("two").await.unwrap();
    assert_eq!(
        done(desk.resume("three").await),
        "one|first|two|one|first|two|three"
    );
}
