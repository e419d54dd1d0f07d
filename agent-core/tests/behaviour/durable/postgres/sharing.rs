//! What many processes, and the user's own transactions, do to one store at once.

use agent_core::{Filter, Settlement, Submission, Value};
use futures_util::future::join_all;

use super::*;

fn noter(store: &Store) -> Desk {
    agent! { "desk": String -> String; model script().say("noted").repeat() }.durable(store, "desk")
}

fn chat() -> Submission {
    Submission::new().session("chat")
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_run_that_is_submitted_in_a_transaction_exists_only_if_that_commits() {
    let database = Database::new().await;
    let (store, pool) = (database.store().await, database.pool(1).await);
    let desk = noter(&store);
    let _worker = working(&desk);
    for commits in [false, true] {
        let mut tx = pool.begin().await.unwrap();
        for key in ["first", "second"] {
            desk.submit_in(&mut tx, key, key.to_owned(), chat())
                .await
                .unwrap();
        }
        let again = desk.submit_in(&mut tx, "first", "other".to_owned(), chat());
        assert_eq!(again.await.unwrap_err().kind(), StoreErrorKind::Conflict);
        assert!(store.runs(Filter::new()).await.unwrap().items.is_empty());
        done(desk.run("alone", "go".to_owned()).await);
        store.erase("desk", "alone").await.unwrap();
        if commits {
            tx.commit().await.unwrap();
        }
    }
    desk.result("second").await.unwrap();
    let history = desk.history("chat").await.unwrap();
    let texts = Vec::from_iter(history.iter().map(|message| message.content().text()));
    assert_eq!(texts, ["first", "noted", "second", "noted"]);
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_transaction_in_another_database_is_refused_and_can_go_on() {
    let (own, other) = (Database::new().await, Database::new().await);
    let desk = noter(&own.store().await);
    for _ in 0..2 {
        let mut tx = other.pool(1).await.begin().await.unwrap();
        let refused = desk
            .submit_in(&mut tx, "key", "go".to_owned(), chat())
            .await;
        assert_has(refused.unwrap_err(), "another database");
        sqlx::query("SELECT 1").execute(&mut *tx).await.unwrap();
        tx.commit().await.unwrap();
        other.store().await;
    }
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn replicas_that_submit_cancel_retry_and_work_at_once_keep_a_sessions_turns() {
    let database = Database::new().await;
    let desks = join_all([(); 3].map(async |()| noter(&database.store().await))).await;
    let (pages, _workers): (Vec<_>, Vec<_>) = desks
        .iter()
        .map(|it| (observed(it.agent()), working(it)))
        .unzip();
    let meddle = async |desk: &Desk| {
        for number in 0..40 {
            let key = number.to_string();
            desk.submit_with(&key, key.clone(), chat()).await.unwrap();
            let earlier = (number / 2).to_string();
            for acted in [desk.cancel(&earlier).await, desk.retry(&earlier).await] {
                assert!(acted.is_ok() || acted.unwrap_err().kind() == StoreErrorKind::Conflict);
            }
        }
    };
    join_all(desks.iter().map(meddle)).await;
    unless_stuck(desks[0].work().until_idle()).await.unwrap();
    let history = desks[0].history("chat").await.unwrap();
    let said = history
        .iter()
        .filter_map(|it| it.content().text().parse().ok());
    let said: Vec<u32> = said.collect();
    assert!(said.is_sorted_by(|one, next| one < next), "{said:?}");
    assert!(said.ends_with(&Vec::from_iter(20..40)), "{said:?}");
    assert!(
        pages
            .iter()
            .flat_map(Log::lines)
            .all(|stage| stage == "cancelled")
    );
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn of_people_who_answer_or_settle_at_once_exactly_one_is_heard() {
    let (database, log) = (Database::new().await, Log::default());
    let stores = join_all([(); 4].map(|()| database.store())).await;
    cut_off(&stores[0], payer(&log)).await;
    let desk = asking(&log).durable(&stores[0], "desk");
    let error = start(&desk).await.unwrap_err();
    let (key, approval) = (
        error.unknown_calls()[0].idempotency_key(),
        asked(desk.run("other", "go".to_owned()).await),
    );
    let settled = join_all(
        stores
            .iter()
            .map(|it| it.settle(key, "ada", Settlement::done("1"))),
    );
    let answered = join_all(stores.iter().map(|it| it.approve(approval.id(), "ada")));
    let (settled, answered) = tokio::join!(settled, answered);
    for heard in [settled, answered] {
        let refused = heard.iter().filter_map(|it| it.as_ref().err());
        assert_eq!(
            Vec::from_iter(refused.map(|it| it.kind())),
            [StoreErrorKind::Conflict; 3]
        );
    }
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn text_that_jsonb_would_refuse_or_rewrite_comes_back_as_it_was() {
    let database = Database::new().await;
    let (store, odd) = (
        database.store().await,
        r#"{"z":1e2,"a":-0.0,"nul":"\u0000"}"#,
    );
    let (lone, log) = (r#"["\ud800",1e2,-0.0]"#, Log::default());
    let model = script().call("keep", json!({"value": odd.parse::<Value>().unwrap()}));
    let desk = agent! {
        "desk": String -> String;
        model then_recite(model);
        clone log;
        /// Keep.
        tool keep(value: Value) { log.add(value) }
        hook tool_call |_| Decision::ask("\0");
    }
    .durable(&store, "desk");
    let input = format!("\0 {lone}");
    let approval = asked(desk.run(lone, input.clone()).await);
    store.approve(approval.id(), "\0").await.unwrap();
    assert!(done(desk.resume(lone).await).starts_with(&input));
    assert_eq!(log.lines(), [odd.parse::<Value>().unwrap().to_string()]);

    type Raw = Box<serde_json::value::RawValue>;
    let echo = agent! {
        "echo": Raw -> Raw;
        /// Echo.
        #[repeatable]
        skill echo |input| Ok(input);
    };
    let input = serde_json::from_str(lone).unwrap();
    let ended = echo.durable(&store, "echo").run("key", input).await;
    assert!(
        matches!(&ended, Ok(Progress::Done(raw)) if raw.get() == lone),
        "{ended:?}"
    );

    for (key, why) in [
        ("a\0b".to_owned(), "NUL"),
        ("k".repeat(5_000), "1000 bytes"),
    ] {
        assert_has(desk.submit(&key, "go".to_owned()).await.unwrap_err(), why);
    }
    assert_has(desk.status("a\0b").await.unwrap_err(), "NUL");
}
