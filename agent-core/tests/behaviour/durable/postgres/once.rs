//! A tool's writes to the user's own database (P18).

use agent_core::postgres;

use super::bank::{assert_transfers, move_a_cent, open_accounts, teller};
use super::proxy::Proxy;
use super::*;

/// A plain agent whose one call does `work`, and is retried once.
fn calling(
    pool: &PgPool,
    work: impl for<'a> Fn(&'a PgPool, &'a ToolContext) -> Work<'a> + Send + Sync + 'static,
) -> Chat {
    let work = std::sync::Arc::new(work);
    agent! {
        model then_recite(script().call("transfer", json!({})));
        clone pool, work;
        /// Transfer.
        #[idempotent]
        tool transfer(#[context] cx: &ToolContext) -> Result<i64, BoxError> { work(&pool, cx).await }
        on_tool_error |_| Recovery::retry(1);
    }
}

type Work<'a> = futures_util::future::BoxFuture<'a, Result<i64, BoxError>>;

async fn bank() -> (Database, PgPool) {
    let database = Database::new().await;
    open_accounts(&database).await;
    let pool = database.pool(8).await;
    (database, pool)
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_attempts_side_by_side_write_once_in_a_database_that_has_no_store() {
    let (database, pool) = bank().await;
    let agent = calling(&pool, |pool, cx| {
        let attempt =
            move |name| postgres::once(pool, cx, name, async move |tx| move_a_cent(tx, name).await);
        Box::pin(async move {
            let all = futures_util::future::try_join_all(["first"; 6].map(attempt)).await?;
            assert_eq!(all, [1; 6]);
            attempt("second").await
        })
    });
    assert_eq!(agent.run("go").await.unwrap(), "go|2");
    assert_transfers(&database, 2).await;
    assert_eq!(
        postgres::prune_receipts(&pool, Duration::MAX)
            .await
            .unwrap(),
        0
    );
    assert_eq!(
        postgres::prune_receipts(&pool, Duration::ZERO)
            .await
            .unwrap(),
        2
    );
    database.store().await;
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_work_that_fails_or_passes_over_an_error_leaves_no_write_and_no_receipt() {
    let (database, pool) = bank().await;
    let agent = calling(&pool, |pool, cx| {
        let is_first = cx.attempt() == 1;
        Box::pin(postgres::once(pool, cx, "transfer", async move |tx| {
            let balance = move_a_cent(tx, "lost").await?;
            if is_first {
                return Err(DbDown.into());
            }
            drop(sqlx::query("SELECT 1 / 0").execute(tx).await);
            Ok(balance)
        }))
    });
    let error = agent.run("go").await.unwrap_err();
    assert_has(&error, "transaction is aborted");
    assert!(error.unknown_calls().is_empty());
    assert_transfers(&database, 0).await;
    assert_eq!(
        postgres::prune_receipts(&pool, Duration::ZERO)
            .await
            .unwrap(),
        0
    );
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_a_commit_whose_answer_is_lost_gives_its_result_from_the_receipt() {
    let (database, _) = bank().await;
    database.store().await;
    let proxy = Proxy::to(&database).await;
    let agent = calling(&proxy.database.pool(1).await, |pool, cx| {
        assert_eq!(cx.attempt(), 1);
        Box::pin(postgres::once(pool, cx, "transfer", async |tx| {
            move_a_cent(tx, "one").await
        }))
    });
    proxy.cut_after(0);
    assert_eq!(agent.run("go").await.unwrap(), "go|1");
    assert!(proxy.has_cut());
    assert_transfers(&database, 1).await;
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p18_whichever_commit_of_a_run_loses_its_answer_nothing_is_done_twice_or_lost() {
    let (database, _) = bank().await;
    let (proxy, mut runs) = (Proxy::to(&database).await, 0);
    let store = proxy
        .database
        .store()
        .await
        .lease(Duration::from_millis(600));
    let desk = teller(&proxy.database.pool(2).await).durable(&store, "desk");
    while proxy.has_cut() {
        proxy.cut_after(runs.try_into().unwrap());
        let key = runs.to_string();
        let ended = match desk.run(&key, key.clone()).await {
            Err(error) if error.stage() == Stage::StoreFailed => desk.run(&key, key.clone()).await,
            ended => ended,
        };
        assert_eq!(done(ended), "done");
        runs += 1;
    }
    assert!(runs > 10, "{runs}");
    assert_transfers(&database, 3 * runs).await;
}

#[tokio::test]
#[ignore = "needs `scripts/postgres start`"]
async fn p14_a_tool_that_holds_a_pools_only_connection_and_its_thread_loses_no_lease() {
    let (database, log) = (Database::new().await, Log::default());
    let pool = database.pool(1).await;
    let store = Store::postgres_on(&pool).await.unwrap().lease(secs(1));
    let agent: Agent<String, String> = agent! {
        model then_recite(script().call("hog", json!({})));
        clone pool, log;
        /// Hog.
        #[idempotent]
        tool hog(#[context] cx: &ToolContext) -> Result<u8, BoxError> {
            log.add("began");
            postgres::once(&pool, cx, "hog", async |_| { std::thread::sleep(secs(2)); Ok(1) }).await
        }
    };
    let (desk, rival) = (
        agent.durable(&store, "desk"),
        database.store().await.lease(secs(1)),
    );
    let (rival, shutdown) = (agent.durable(&rival, "desk"), CancellationToken::new());
    let (stop, began) = (shutdown.clone(), log.clone());
    let thread = std::thread::spawn(move || {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            until(async || !began.lines().is_empty()).await;
            rival.work().until(stop).await.unwrap();
        });
    });
    assert_eq!(done(unless_stuck(start(&desk)).await), "go|1");
    shutdown.cancel();
    thread.join().unwrap();
    assert_eq!(log.lines(), ["began"]);
}
