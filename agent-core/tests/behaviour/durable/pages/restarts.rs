//! The receiver is down while the process ends.

use super::*;

#[tokio::test]
async fn p15_an_error_is_paged_by_a_worker_after_a_restart() {
    let site = Site::new().await;
    let hooks = site.hook("error", "/s3cret");
    let error = site.fails_and_ends(hooks.clone()).await;
    assert_has(&suppressed(&error)[0], "the page is stored");
    let of_run = r#"value ->> '$.run' = '{"agent":"desk","key":"key"}'"#;
    assert_eq!(
        (site.count(of_run), site.count("value LIKE '%s3cret%'")),
        (1, 0)
    );

    site.comes_up();
    site.work_off(&site.failing_desk(hooks).await).await;
    let [(_, page)] = &site.pages()[..] else {
        panic!("{:?}", site.pages())
    };
    assert_eq!(
        json!([page["event"], page["id"], page["key"]]),
        json!(["error", error.id(), "key"])
    );
}

#[tokio::test]
async fn p15_a_nested_request_for_approval_is_sent_after_a_restart_by_a_file_attached_late() {
    let site = Site::new().await;
    let agent = || asking(&Log::default()).then(failing());
    let hooks = |site: &Site| site.file(site.hook("approval_requested", "/manager"));
    let asks = async move |site: Site| {
        let desk = site.desk(&agent()).await;
        desk.agent().attach(hooks(&site));
        asked(start(&desk).await)
    };
    let approval = site.process(asks).await;

    site.comes_up();
    let desk = site.desk(&agent()).await;
    let attach = async { drop(desk.agent().attach(hooks(&site))) };
    tokio::join!(biased; site.work_off(&desk), attach);
    let [(_, page)] = &site.pages()[..] else {
        panic!("{:?}", site.pages())
    };
    assert_eq!(
        json!([page["event"], page["id"], page["arguments"]]),
        json!(["approval_requested", approval.id(), {"cents": 10}])
    );
}

#[tokio::test]
async fn a_process_that_only_resumes_and_drains_sends_what_was_left() {
    let site = Site::new().await;
    site.fails_and_ends(site.hook("error", "/pager")).await;
    site.comes_up();
    // The second try is due within a second of the first.
    sleep(1).await;
    site.process(async |site| {
        let desk = site.failing_desk(site.hook("error", "/pager")).await;
        desk.resume("key").await.unwrap_err();
        desk.agent().drain().await;
    })
    .await;
    assert_eq!(site.paths(), ["/pager"]);
}

#[tokio::test]
async fn files_on_a_member_and_on_an_agent_as_a_tool_are_found_after_a_restart() {
    fn agent(site: &Site) -> Agent<String, String> {
        let inner = failing();
        inner.attach(site.file(site.hook("error", "/tool")));
        let member: Agent<String, String> = agent! {
            "member";
            model script().call("clerk", json!({"input": "go"}));
            tools inner.as_tool("Ask the clerk.");
        };
        member.attach(site.file(site.hook("error", "/member")));
        member.then(failing()).within(Budget::new())
    }
    let site = Site::new().await;
    site.process(async |site| start(&site.desk(&agent(&site)).await).await.unwrap_err())
        .await;

    site.comes_up();
    site.work_off(&site.desk(&agent(&site)).await).await;
    assert_eq!(site.paths(), ["/member", "/tool"]);
    assert!(site.pages().iter().all(|(_, page)| page["key"] == "key"));
}

#[tokio::test]
async fn a_failure_from_outside_the_loop_is_paged_after_a_restart() {
    let site = Site::new().await;
    site.process(async |site| {
        let desk = site.failing_desk(site.hook("error", "/pager")).await;
        let desk = desk.prepare(|_, _| Err(DbDown.into()));
        start(&desk).await.unwrap_err()
    })
    .await;

    site.comes_up();
    let desk = site.desk(&payer(&Log::default())).await;
    desk.agent().attach(site.file(site.hook("error", "/pager")));
    site.work_off(&desk).await;
    let page = &site.pages()[0].1;
    assert_eq!(
        json!([page["stage"], page["key"]]),
        json!(["resume_failed", "key"])
    );
}

#[tokio::test]
async fn the_errors_of_an_open_group_go_as_a_group_after_a_restart() {
    let site = Site::new().await;
    let hooks = |site: &Site| site.hook("error", "/up") + "action.group_ms = 2000";
    let storm = async move |site: Site| {
        let (desk, mut ids) = (site.failing_desk(hooks(&site)).await, Vec::new());
        for key in 0..6 {
            let error = desk.run(&key.to_string(), "go".into()).await.unwrap_err();
            ids.push(json!(error.id()));
        }
        ids
    };
    let mut ids = site.process(storm).await;
    assert_eq!(site.pages().len(), 1);

    site.work_off(&site.failing_desk(hooks(&site)).await).await;
    let (first, groups) = (ids.remove(0), site.pages().split_off(1));
    assert!(groups.len() < 5 && groups.iter().all(|(_, page)| page["group"] == first));
    let of_group = |(_, page): &(_, Value)| page["ids"].as_array().unwrap().clone();
    let sent = Vec::from_iter(groups.iter().flat_map(of_group));
    assert!(
        sent.len() == 5 && ids.iter().all(|id| sent.contains(id)),
        "{sent:?}"
    );
}

#[tokio::test]
async fn a_group_that_found_the_receiver_down_is_one_page_after_a_restart() {
    let site = Site::new().await;
    let hooks = |site: &Site| site.hook("error", "/pager") + "action.group_ms = 600000";
    site.process(async move |site| {
        let desk = site.failing_desk(hooks(&site)).await;
        for key in ["a", "b", "c"] {
            desk.run(key, "go".into()).await.unwrap_err();
        }
        let has_failed = "value ->> '$.error.count' = 2 AND value ->> '$.tries' > 0";
        tokio::select! {
            () = desk.agent().drain() => panic!("nothing can have been sent"),
            () = until(async || site.count(has_failed) == 1 && site.count("is_sent") == 2) => {}
        }
    })
    .await;

    site.comes_up();
    site.work_off(&site.failing_desk(hooks(&site)).await).await;
    let mut counts = Vec::from_iter(site.pages().iter().map(|(_, page)| page["count"].as_u64()));
    counts.sort();
    assert_eq!(counts, [None, Some(2)]);
}
