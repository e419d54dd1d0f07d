//! What an operator may see and do.

use super::*;

/// A site with one of each thing that needs a person, with the addresses that show them and every action.
struct Troubled {
    site: Site,
    paths: Vec<String>,
    approving: Vec<(Form, &'static str)>,
    mending: Vec<(Form, &'static str)>,
}

impl Troubled {
    async fn new() -> Self {
        let site = Site::new();
        refuse_pages(&site);
        let (waiting, cut_off, failed) = (
            site.run("k1", REFUND).await,
            site.run("k2", CUT_OFF).await,
            site.run("k3", RECEIPT).await,
        );
        wait_until_pages_are_given_up().await;
        let (boss, approval) = (
            site.browser("boss approve mend"),
            format!("/approvals/{}", site.approval().await),
        );
        let call = site.store.unsettled().await.unwrap().remove(0);
        let ids = [
            &site.approval().await,
            call.idempotency_key(),
            &failed.error.as_ref().unwrap().id,
            &waiting.run_id,
        ];
        let found = ids
            .iter()
            .flat_map(|id| [format!("/find/{id}"), format!("/find?q={id}")]);
        let of_run = ["", "/json", "/retry"].map(|rest| path_of(&failed) + rest);
        let paths = found
            .chain(of_run)
            .chain([approval.clone(), group_of(&failed), "/find?q=k1".to_owned()])
            .collect();
        let answer = boss.form(&approval, "Approve").await;
        let approving = [
            "action=approve",
            "action=change&field-0=5",
            "action=deny&text=no",
            "action=answer&text=no",
        ];
        let mending = vec![
            (
                boss.form(&path_of(&waiting), "Cancel").await,
                "action=cancel",
            ),
            (
                boss.form(&path_of(&waiting), "Send").await,
                "action=send&text=hello",
            ),
            (
                boss.form(&path_of(&cut_off), "Settle").await,
                "found=repeat",
            ),
            (
                boss.form(&(path_of(&failed) + "/retry"), "Retry").await,
                "action=retry",
            ),
            (
                boss.form(&path_of(&failed), "Dismiss").await,
                "action=dismiss",
            ),
            (boss.form(&group_of(&failed), "Retry").await, "action=retry"),
            (
                boss.form(&group_of(&failed), "Retry").await,
                "action=dismiss",
            ),
            (boss.form("", "Dismiss those").await, ""),
        ];
        Self {
            site,
            paths,
            approving: approving.map(|fields| (answer.clone(), fields)).into(),
            mending,
        }
    }

    fn actions(&self) -> impl Iterator<Item = &(Form, &'static str)> {
        self.approving.iter().chain(&self.mending)
    }

    async fn state(&self) -> String {
        let (store, mut steps) = (&self.site.store, Vec::new());
        for key in ["k1", "k2", "k3"] {
            steps.push(store.steps("desk", key).await.unwrap());
        }
        format!(
            "{steps:?} {}",
            store.unsent_pages(Filter::new()).await.unwrap().items.len()
        )
    }
}

#[tokio::test(start_paused = true)]
async fn each_action_needs_its_right() {
    let troubled = Troubled::new().await;
    let before = troubled.state().await;
    for (operator, actions) in [
        ("eve mend", &troubled.approving),
        ("eve approve", &troubled.mending),
    ] {
        for (form, fields) in actions {
            assert_refused(
                troubled.site.browser(operator).post(form, fields).await,
                403,
                "nothing was done",
            );
        }
    }
    for path in &troubled.paths {
        assert!(
            !troubled
                .site
                .browser("eve")
                .read(path)
                .await
                .contains("method=\"post\"")
        );
    }
    assert_eq!(troubled.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn an_operator_of_another_tenant_gets_nothing_by_any_route() {
    let troubled = Troubled::new().await;
    let (site, before) = (&troubled.site, troubled.state().await);
    let stranger = site.browser("eve approve mend only=globex");
    for path in &troubled.paths {
        site.browser("ada only=acme").read(path).await;
        assert_eq!(stranger.get(path).await.0, 404, "{path}");
    }
    assert_has(&stranger.read("").await, "Nothing needs you");
    for query in [
        "",
        "label=tenant%3Dacme",
        "key=k1",
        "state=failed",
        "agent=desk&stage=tool_failed",
    ] {
        assert_has(
            &site
                .browser("ada only=acme")
                .read(&format!("/runs?{query}"))
                .await,
            "/runs/",
        );
        assert!(
            !stranger
                .read(&format!("/runs?{query}"))
                .await
                .contains("/runs/"),
            "{query}"
        );
    }
    for (form, fields) in troubled.actions() {
        stranger.post(form, fields).await;
    }
    let own = Submission::new().label("tenant", "globex");
    site.desk
        .submit_with("own", "say Hi.".into(), own)
        .await
        .unwrap();
    let action = format!("/eu/agents{}/settle", path_of(&site.at_rest("own").await));
    let settle = Form {
        action,
        ..troubled.mending[2].0.clone()
    };
    assert_eq!(stranger.post(&settle, "found=repeat").await.0, 404);
    assert_eq!(troubled.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn a_run_without_the_label_is_hidden_from_a_tenants_operator() {
    let site = Site::new();
    site.desk.submit("k1", REFUND.into()).await.unwrap();
    let run = site.at_rest("k1").await;
    assert_eq!(
        site.browser("ada only=acme").get(&path_of(&run)).await.0,
        404
    );
}

#[tokio::test(start_paused = true)]
async fn no_action_is_taken_from_another_origin_a_get_or_a_stranger() {
    let troubled = Troubled::new().await;
    let (boss, before) = (
        troubled.site.browser("boss approve mend"),
        troubled.state().await,
    );
    let same_site = [
        ("origin", "http://desk.example"),
        ("sec-fetch-site", "same-site"),
    ];
    for (form, fields) in troubled.actions() {
        for headers in [
            &[][..],
            &[("origin", "http://evil.example")],
            &[("origin", "null")],
            &same_site,
        ] {
            assert_refused(
                boss.post_with(form, fields, headers).await,
                403,
                "another site",
            );
        }
        boss.send(
            Request::get(format!("{}?{}{fields}", form.action, form.fields)),
            String::new(),
        )
        .await;
        assert_eq!(
            troubled
                .site
                .browser(" approve mend")
                .post(form, fields)
                .await
                .0,
            401
        );
    }
    assert_eq!(troubled.state().await, before);
}

#[tokio::test(start_paused = true)]
async fn every_response_forbids_frames_other_scripts_and_caches() {
    let site = Site::new();
    for (operator, path) in [
        ("ada", ""),
        ("ada", "/runs/none"),
        ("ada", "/find"),
        ("", ""),
    ] {
        let response = site
            .browser(operator)
            .send(Request::get(format!("/eu/agents{path}")), String::new())
            .await;
        let policy = response.headers()["content-security-policy"]
            .to_str()
            .unwrap();
        assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"));
        assert_has(policy, "frame-ancestors 'none'");
        assert_eq!(response.headers()["cache-control"], "no-store");
    }
}

#[tokio::test(start_paused = true)]
async fn the_console_can_be_the_whole_server() {
    let site = Site::new();
    let run = site.run("k1", "say Hi.").await;
    let browser = Browser {
        router: console(&site.store).router(),
        operator: "ada",
    };
    let (_, page) = browser
        .page(browser.send(Request::get("/runs"), String::new()).await)
        .await;
    assert_has(&page, "href=\"/\"");
    assert_has(&page, &format!("href=\"{}\"", path_of(&run)));
}
