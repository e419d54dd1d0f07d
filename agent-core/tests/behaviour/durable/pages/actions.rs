//! Which action a stored page goes to.

use super::*;

#[tokio::test]
async fn each_unnamed_action_gets_its_own_page_and_gets_it_once() {
    async fn desk(site: &Site) -> Desk {
        let first = site.hook("error", "/up") + &site.hook("error", "/second");
        let desk = site.failing_desk(first).await;
        desk.agent().attach(site.file(site.hook("error", "/third")));
        desk
    }
    let site = Site::new().await;
    site.process(async |site| start(&desk(&site).await).await.unwrap_err())
        .await;
    site.comes_up();
    site.work_off(&desk(&site).await).await;
    assert_eq!(site.paths(), ["/second", "/third", "/up"]);
}

#[tokio::test]
async fn a_page_follows_its_actions_name_to_another_place_and_url() {
    let site = Site::new().await;
    let named = |path| site.hook("error", path) + "name = 'pager'\n";
    site.fails_and_ends(named("/old")).await;
    site.comes_up();
    let hooks = site.hook("error", "/other") + &named("/new");
    site.work_off(&site.failing_desk(hooks).await).await;
    assert_eq!(site.paths(), ["/new"]);
}

#[tokio::test]
async fn a_page_that_no_action_claims_after_a_reload_goes_to_those_that_have_not_had_it() {
    let site = Site::new().await;
    let desk = site.desk(&failing()).await;
    let kept = site.hook("error", "/up") + "name = 'kept'\n";
    let before = kept.clone() + &site.hook("error", "/old") + "name = 'pager'";
    let hooks = desk.agent().attach(site.file(before));
    start(&desk).await.unwrap_err();

    let after = [
        kept,
        site.hook("error", "/a"),
        site.hook("error", "/b"),
        site.hook("error", "/filtered") + "stage = 'cancelled'\n",
        site.hook("approval_requested", "/manager"),
    ];
    hooks.replace(site.file(after.concat()));
    site.comes_up();
    assert_eq!(desk.agent().drain_within(secs(20)).await, 0);
    assert_eq!(site.paths(), ["/a", "/b", "/up"]);
}

#[tokio::test]
async fn a_file_that_prepare_attaches_gets_its_own_pages_and_no_other_tenants() {
    async fn desk(site: &Site) -> Desk {
        let (folder, site) = (site.folder.clone(), site.clone());
        site.desk(&failing()).await.prepare(move |setup, tenant| {
            let path = folder.path().join(tenant);
            let hooks = site.hook("error", &format!("/{tenant}")) + "name = 'pager'";
            std::fs::write(&path, hooks)?;
            Ok(setup.attach(HookFile::load(path)?))
        })
    }
    let site = Site::new().await;
    site.process(async |site| desk(&site).await.run("1", "acme".into()).await.unwrap_err())
        .await;

    site.comes_up();
    let desk = desk(&site).await;
    desk.run("2", "zenith".into()).await.unwrap_err();
    until(async || site.count("value LIKE '%is not attached%'") == 1).await;
    desk.run("3", "acme".into()).await.unwrap_err();
    site.work_off(&desk).await;
    let pages = site.pages().into_iter();
    let mut pages = Vec::from_iter(pages.map(|(path, page)| format!("{path} {}", page["key"])));
    pages.sort();
    assert_eq!(pages, [r#"/acme "1""#, r#"/acme "3""#, r#"/zenith "2""#]);
}

#[tokio::test]
async fn a_named_action_sends_what_the_first_release_left_in_the_outbox_of_that_name() {
    let site = Site::new().await;
    let sample = include_str!("../../../samples/store-v1.sql");
    site.database().execute_batch(sample).unwrap();
    let desk = site.failing_desk(site.hook("error", "/up") + "name = 'pager'");
    let desk = desk.await;
    desk.resume("failed").await.unwrap_err();
    desk.agent().drain().await;
    assert_eq!(site.pages()[0].1["id"], "e7816b360475ed42eec979");
}

#[tokio::test]
async fn slack_and_pagerduty_show_the_runs_key_and_the_key_of_each_unknown_call() {
    let site = Site::new().await;
    let calls = Reply::call("pay", json!({"cents": 1})).and_call("pay", json!({"cents": 2}));
    let agent: Agent<String, String> = agent! {
        model script().reply(calls);
        /// Fail, perhaps after paying.
        tool pay(cents: u8) -> Result<(), agent_core::OutcomeUnknown> {
            tokio::task::yield_now().await;
            Err(agent_core::OutcomeUnknown::new("€<".repeat(5000 * usize::from(cents))))
        }
    };
    let slack = site.hook("error", "/up") + "action.format = 'slack'\n";
    let pagerduty = "action.format = 'pagerduty'\naction.routing_key = 'k'";
    agent.attach(site.file(slack + &site.hook("error", "/up") + pagerduty));
    let desk = site.desk(&agent).await;
    let error = desk.run("ticket-88", "go".into()).await.unwrap_err();

    assert_eq!(error.unknown_calls().len(), 2);
    for (place, text, limit) in [(0, "/text", 4000), (1, "/payload/summary", 1024)] {
        let page = site.pages().remove(place).1;
        let text = page.pointer(text).unwrap().as_str().unwrap();
        assert!(text.len() <= limit);
        assert_has(text, "key ticket-88");
        for call in error.unknown_calls() {
            assert_has(text, call.idempotency_key());
        }
    }
}
