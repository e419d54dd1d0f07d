//! Runs that are submitted in the user's own transaction.

use std::time::Instant;

use agent_core::{Filter, RunState, Submission};
use futures_util::FutureExt as _;

use super::sharing::{chat, noter};
use super::*;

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
async fn a_connection_that_is_in_no_transaction_is_refused() {
    let database = Database::new().await;
    let desk = noter(&database.store().await);
    let mut connection = database.pool(1).await.acquire().await.unwrap();
    let refused = desk.submit_in(&mut connection, "key", "go".to_owned(), chat());
    assert_has(refused.await.unwrap_err(), "in a transaction");
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn a_submit_that_is_dropped_at_any_point_leaves_the_transaction_and_the_run_whole() {
    let database = Database::new().await;
    let (store, pool) = (database.store().await, database.pool(1).await);
    let desk = noter(&store);
    execute(&database.url, "CREATE TABLE orders (n bigint)").await;
    let (mut rounds, mut polls, mut has_finished, mut was_cut_off) = (0, 0, false, false);
    while !(has_finished && was_cut_off) {
        // On a busy machine every answer may be there at the first poll, and then the drops begin again.
        polls = if has_finished { 1 } else { polls + 1 };
        (rounds, has_finished) = (rounds + 1, false);
        assert!(rounds < 100, "no submit was cut off, or none finished");
        let (mut tx, key) = (pool.begin().await.unwrap(), rounds.to_string());
        let order = || sqlx::query("INSERT INTO orders VALUES (1)");
        order().execute(&mut *tx).await.unwrap();
        let submission = chat().label("tenant", "acme");
        let mut submitting = Box::pin(desk.submit_in(&mut tx, &key, key.clone(), submission));
        for _ in 0..polls {
            has_finished = has_finished || submitting.as_mut().now_or_never().is_some();
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        drop(submitting);
        order().execute(&mut *tx).await.unwrap();
        tx.commit().await.unwrap();
        was_cut_off |= desk.status(key).await.is_err();
    }
    let orders = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM orders");
    assert_eq!(orders.fetch_one(&pool).await.unwrap(), 2 * rounds);

    unless_stuck(desk.work().until_idle()).await.unwrap();
    let all = store.runs(Filter::new()).await.unwrap().items;
    let labelled = store.runs(Filter::new().label("tenant", "acme")).await;
    assert_eq!(labelled.unwrap().items.len(), all.len());
    assert!(all.iter().all(|run| run.state == RunState::Done));
    assert!((1..rounds).contains(&(all.len() as i64)), "of {rounds}");
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn to_submit_a_key_again_holds_up_neither_its_run_nor_its_session() {
    let database = Database::new().await;
    let desk = noter(&database.store().await);
    desk.submit_with("key", "go".to_owned(), chat())
        .await
        .unwrap();
    let mut tx = database.pool(1).await.begin().await.unwrap();
    let again = desk.submit_in(&mut tx, "key", "go".to_owned(), chat());
    again.await.unwrap();
    assert_eq!(done(unless_stuck(desk.resume("key")).await), "noted");
    tx.commit().await.unwrap();
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn sessions_that_a_transaction_holds_keep_no_other_run_waiting() {
    let database = Database::new().await;
    let desk = noter(&database.store().await);
    let of = |session: u32| Submission::new().session(session.to_string());
    let mut tx = database.pool(1).await.begin().await.unwrap();
    for session in 0..12 {
        let key = format!("held {session}");
        let submitting = desk.submit_in(&mut tx, &key, "go".to_owned(), of(session));
        submitting.await.unwrap();
    }
    let behind = futures_util::future::join_all((0..12).map(async |session| {
        let key = format!("behind {session}");
        desk.submit_with(&key, "go".to_owned(), of(session)).await
    }));
    let beside = async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let began = Instant::now();
        done(desk.run("alone", "go".to_owned()).await);
        let took = began.elapsed();
        tx.commit().await.unwrap();
        took
    };
    let (behind, took) = tokio::join!(behind, beside);
    assert!(behind.iter().all(Result::is_ok), "{behind:?}");
    assert!(took < secs(4), "{took:?}");
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn an_error_after_which_the_transaction_must_start_again_has_its_sqlstate() {
    let database = Database::new().await;
    let desk = noter(&database.store().await);
    let mut tx = database.pool(1).await.begin().await.unwrap();
    let snapshot = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT 1";
    sqlx::raw_sql(snapshot).execute(&mut *tx).await.unwrap();
    desk.submit_with("first", "go".to_owned(), chat())
        .await
        .unwrap();
    let refused = desk.submit_in(&mut tx, "second", "go".to_owned(), chat());
    assert_eq!(refused.await.unwrap_err().sqlstate(), Some("40001"));
}
