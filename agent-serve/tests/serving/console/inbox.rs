//! What the inbox lists, and how it is emptied.

use super::*;

#[tokio::test(start_paused = true)]
async fn approvals_come_oldest_first_and_twenty_at_a_time() {
    let site = Site::new();
    for cents in 101..=121 {
        site.run(
            &format!("k{cents}"),
            &format!(r#"call refund {{"cents": {cents}}}"#),
        )
        .await;
    }
    let (ada, amounts) = (site.browser("ada"), |page: &str| {
        Vec::from_iter(
            page.split("= 1.")
                .skip(1)
                .map(|it| it[..2].parse::<u8>().unwrap()),
        )
    });
    let first = ada.read("").await;
    assert_eq!(amounts(&first), Vec::from_iter(1..=20));
    assert_has(&first, "20+");
    let query = first
        .split("href=\"?")
        .nth(1)
        .unwrap()
        .split('#')
        .next()
        .unwrap();
    assert_eq!(amounts(&ada.read(&format!("?{query}")).await), [21]);
}

#[tokio::test(start_paused = true)]
async fn a_failure_whose_conversation_has_gone_on_can_only_be_dismissed() {
    let site = Site::new();
    for (key, script) in [("k1", RECEIPT), ("k2", "say Hi.")] {
        site.desk
            .submit_with(key, script.into(), Submission::new().session("chat"))
            .await
            .unwrap();
    }
    let (ada, failed) = (site.browser("ada mend"), site.at_rest("k1").await);
    assert_has(
        &ada.read(&(path_of(&failed) + "/retry")).await,
        "cannot be retried, since the later run",
    );
    assert!(
        !ada.read(&group_of(&failed))
            .await
            .contains("value=\"retry\"")
    );
    let (_, inbox) = ada
        .post(
            &ada.form(&group_of(&failed), "Dismiss").await,
            "action=dismiss",
        )
        .await;
    assert_has(&inbox, "Dismissed 1 run.");
    assert_has(&inbox, "Nothing needs you");
    assert_has(&ada.read(&path_of(&failed)).await, "dismissed the failure");
    assert_has(&ada.read("/find?q=chat").await, ">k2<");
}

#[tokio::test(start_paused = true)]
async fn a_run_that_no_longer_fits_the_code_is_listed_with_the_reason_until_the_rollback() {
    let store = Store::memory();
    let old = desk(&store, Arc::new(drop));
    old.run("k1", REFUND.into()).await.unwrap();
    store
        .approve(store.approvals().await.unwrap()[0].id(), "grace")
        .await
        .unwrap();
    let new = agent! { "desk": agent_core::Content -> String; model ScriptedModel::new() };
    new.durable(&store, "desk").resume("k1").await.unwrap_err();
    let ada = Browser::on(&store, "ada mend");
    let inbox = ada.read("").await;
    assert_has(&inbox, "1 run of desk cannot go on");
    assert_has(&inbox, "its tool `refund` is gone");
    old.resume("k1").await.unwrap();
    assert_has(&ada.read("").await, "Nothing needs you");
}

#[tokio::test(start_paused = true)]
async fn a_page_is_listed_while_it_is_tried_and_can_be_dismissed_once_it_is_given_up() {
    let site = Site::new();
    refuse_pages(&site);
    site.run("k1", RECEIPT).await;
    let ada = site.browser("ada mend only=acme");
    let inbox = ada.read("").await;
    assert!(inbox.contains("the pager is down") && !inbox.contains("Dismiss those"));
    wait_until_pages_are_given_up().await;
    let (_, inbox) = ada.post(&ada.form("", "Dismiss those").await, "").await;
    assert!(inbox.contains("1 run of desk has failed") && !inbox.contains("the pager is down"));
}

#[tokio::test(start_paused = true)]
async fn a_filter_that_cannot_be_used_says_why() {
    let ada = Site::new().browser("ada");
    for (query, why) in [
        ("state=odd", "`state`"),
        ("label=acme", "name=value"),
        ("last=1y", "`last`"),
        ("after=x", "not a cursor"),
    ] {
        assert_refused(ada.get(&format!("/runs?{query}")).await, 400, why);
    }
    assert_has(
        &ada.read("/runs?state=&agent=+").await,
        "There are no runs yet.",
    );
}

#[cfg(feature = "postgres")]
#[tokio::test]
#[ignore = "needs the variables of scripts/postgres env"]
async fn a_store_on_postgres_that_is_down_is_no_empty_inbox() {
    use tokio::net::{TcpListener, TcpStream};

    let url = std::env::var("POSTGRES_URL").unwrap();
    let server = url
        .rsplit('@')
        .next()
        .unwrap()
        .split('/')
        .next()
        .unwrap()
        .to_owned();
    let relay = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = url.replace(&server, &relay.local_addr().unwrap().to_string());
    let relaying = tokio::spawn(async move {
        let mut connections = tokio::task::JoinSet::new();
        while let Ok((mut client, _)) = relay.accept().await {
            let mut server = TcpStream::connect(&server).await.unwrap();
            connections.spawn(async move {
                tokio::io::copy_bidirectional(&mut client, &mut server).await
            });
        }
    });
    let store = Store::postgres(&url).await.unwrap();
    for path in [
        "/find?q=%00",
        "/runs/%00",
        "/failures/%00",
        "/runs?agent=%00",
        "?approvals=1_%00",
    ] {
        assert!(
            Browser::on(&store, "ada")
                .get(path)
                .await
                .0
                .is_client_error(),
            "{path}"
        );
    }
    assert_has(
        &Browser::on(&store, "ada only=nobody").read("").await,
        "Nothing needs you",
    );
    relaying.abort();
    for (operator, sees_address) in [("ada", true), ("ada only=acme", false)] {
        let (status, page) = Browser::on(&store, operator).get("").await;
        assert_eq!(page.contains("127.0.0.1"), sees_address);
        assert_refused((status, page), 503, "The store is down");
    }
}
