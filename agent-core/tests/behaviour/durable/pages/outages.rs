//! A store or a receiver that refuses a page while the process lives.

use super::*;

const REFUSE_PAGES: &str = "CREATE TRIGGER refuse BEFORE INSERT ON pages \
    BEGIN SELECT RAISE(ABORT, 'the disk is full'); END";

#[tokio::test]
async fn a_page_that_the_store_refuses_is_sent_from_memory_until_it_arrives() {
    let site = Site::new().await;
    let desk = site.failing_desk(site.hook("error", "/pager")).await;
    site.database().execute_batch(REFUSE_PAGES).unwrap();
    let error = start(&desk).await.unwrap_err();
    assert_has(&suppressed(&error)[0], "could not be stored");

    site.comes_up();
    assert_eq!(desk.agent().drain_within(secs(20)).await, 0);
    assert_eq!((site.pages().len(), site.count("true")), (1, 0));
}

#[tokio::test]
async fn p15_a_request_for_approval_counts_as_announced_only_once_it_is_stored() {
    let site = Site::new().await;
    let desk = site.desk(&asking(&Log::default())).await;
    let hooks = site.file(site.hook("approval_requested", "/manager"));
    desk.agent().attach(hooks);
    site.database().execute_batch(REFUSE_PAGES).unwrap();
    let waits = async {
        asked(start(&desk).await);
        site.count("NOT is_sent")
    };
    let store_recovers = async {
        until(async || site.server.requests().len() >= 3).await;
        let database = site.database();
        database.execute_batch("DROP TRIGGER refuse").unwrap();
    };
    let (stored_by_then, ()) = tokio::join!(waits, store_recovers);
    assert_eq!(stored_by_then, 1);
}

#[tokio::test]
async fn drain_waits_for_a_stored_page_whose_receiver_comes_back() {
    let site = Site::new().await;
    let desk = site.failing_desk(site.hook("error", "/pager")).await;
    start(&desk).await.unwrap_err();
    site.comes_up();
    assert_eq!(desk.agent().drain_within(secs(20)).await, 0);
    assert_eq!(site.paths(), ["/pager"]);
}

#[tokio::test]
async fn a_page_that_no_try_can_help_or_whose_time_is_up_stays_listed_and_is_not_repeated() {
    let site = Site::new().await;
    let hooks = site.hook("error", "/gone") + &site.hook("error", "/down") + "action.retry_ms = 0";
    let error = site.fails_and_ends(hooks).await;
    assert_has(&suppressed(&error)[0], "404");
    assert_eq!(site.count("NOT is_sent AND due_at IS NULL"), 2);
}
