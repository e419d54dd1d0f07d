//! The actions, each of which acts once and is kept with who took it.

use super::*;

async fn asking(site: &Site, script: &str) -> String {
    site.run("k1", script).await;
    format!("/approvals/{}", site.approval().await)
}

#[tokio::test(start_paused = true)]
async fn a_denial_and_an_answer_reach_the_model_and_the_tool_does_not_run() {
    for (action, told) in [
        ("deny", "The call was refused: not\nnow"),
        ("answer", "|not\nnow"),
    ] {
        let site = Site::new();
        let grace = site.browser("grace approve");
        let form = grace
            .form(&asking(&site, &format!("{REFUND}\nrecite")).await, "Deny")
            .await;
        assert_eq!(
            grace
                .post(&form, &format!("action={action}&text=+"))
                .await
                .0,
            400
        );
        grace
            .post(&form, &format!("action={action}&text=not%0D%0Anow"))
            .await;
        assert!(site.desk.result("k1").await.unwrap().ends_with(told));
        assert!(site.effects().is_empty());
        assert_refused(
            grace.post(&form, "action=approve").await,
            409,
            "this already, and only that answer counts",
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_changed_argument_keeps_its_type_and_the_others_keep_their_values() {
    let site = Site::new();
    let grace = site.browser("grace approve");
    let path = asking(
        &site,
        r#"call refund {"cents": 90, "note": "a\r\nb\u202e"}"#,
    )
    .await;
    let form = grace.form(&format!("{path}?change"), "as changed").await;
    for bad in [
        "field-0=7,000",
        "field-0=",
        "field-0=%2270%22",
        "field-1=no+quotes",
    ] {
        assert_refused(
            grace.post(&form, &format!("action=change&{bad}")).await,
            400,
            "Nothing was approved",
        );
    }
    grace
        .post(
            &form,
            r"action=change&field-0=+70&field-1=%22a\r\nb\u202e%22",
        )
        .await;
    let answered = site.desk.status("k1").await.unwrap().answered.remove(0);
    assert_eq!(
        answered.approved_arguments(),
        Some(&json!({"cents": 70, "note": "a\r\nb\u{202e}"}))
    );
}

#[tokio::test(start_paused = true)]
async fn arguments_that_are_not_shown_whole_say_so_and_can_be_read_whole() {
    let site = Site::new();
    let path = asking(
        &site,
        &format!(
            r#"call refund {{"cents": 90, "note": "{}tail"}}"#,
            "x".repeat(60_000)
        ),
    )
    .await;
    let (grace, run) = (site.browser("grace approve"), site.at_rest("k1").await);
    assert_has(&grace.read(&path).await, "too long to show whole");
    assert_has(&grace.read(&(path_of(&run) + "/json")).await, "xtail");
}

#[tokio::test(start_paused = true)]
async fn an_answer_to_an_approval_that_was_withdrawn_is_not_used() {
    let site = Site::new();
    let (boss, path) = (
        site.browser("boss approve mend"),
        asking(&site, REFUND).await,
    );
    let (approve, cancel) = (
        boss.form(&path, "Approve").await,
        boss.form(&path_of(&site.at_rest("k1").await), "Cancel")
            .await,
    );
    boss.post(&cancel, "action=cancel").await;
    assert_refused(
        boss.post(&cancel, "action=cancel").await,
        409,
        "cancelled already",
    );
    site.at_rest("k1").await;
    assert_refused(
        boss.post(&approve, "action=approve").await,
        409,
        "Your answer was not used",
    );
    let page = boss.read(&path).await;
    assert_has(&page, ">Cancelled<");
    assert_eq!(page.matches("cancelled the run").count(), 1);
    assert_has(&boss.read("").await, "Nothing needs you");
}

#[tokio::test(start_paused = true)]
async fn a_message_that_is_sent_twice_reaches_the_model_once() {
    let site = Site::new();
    let (ada, run) = (
        site.browser("ada mend"),
        site.run("k1", &format!("{REFUND}\nrecite")).await,
    );
    let form = ada.form(&path_of(&run), "Send").await;
    assert_eq!(ada.post(&form, "action=send&text=Hurry").await.0, 200);
    assert_eq!(ada.post(&form, "action=send&text=Hurry").await.0, 409);
    site.store
        .approve(&site.approval().await, "grace")
        .await
        .unwrap();
    assert_eq!(
        site.desk
            .result("k1")
            .await
            .unwrap()
            .matches("Hurry")
            .count(),
        1
    );
}

#[tokio::test(start_paused = true)]
async fn a_retry_or_a_repeat_that_is_sent_again_after_the_next_failure_does_nothing() {
    let site = Site::new();
    let (ada, failed, cut_off) = (
        site.browser("ada mend"),
        site.run("k1", RECEIPT).await,
        site.run("k2", CUT_OFF).await,
    );
    let actions = [
        (path_of(&failed) + "/retry", "Retry", "action=retry"),
        (group_of(&failed), "Retry", "action=retry"),
        (path_of(&cut_off), "Settle", "found=repeat"),
    ];
    for (path, words, fields) in actions {
        let (form, before) = (ada.form(&path, words).await, site.effects().len());
        for _ in 0..2 {
            ada.post(&form, fields).await;
            sleep(Duration::from_secs(5)).await;
            assert_eq!(site.effects().len(), before + 1, "{path}");
        }
    }
    assert_eq!(
        ada.read(&path_of(&failed))
            .await
            .matches("retried the run")
            .count(),
        2
    );
}

#[tokio::test(start_paused = true)]
async fn a_group_is_retried_without_the_runs_that_failed_after_its_preview() {
    let site = Site::new();
    let (ada, first) = (site.browser("ada mend"), site.run("k1", "fail 1").await);
    let form = ada.form(&group_of(&first), "Retry 1 run").await;
    assert_eq!(site.run("k2", "fail 2").await.group, first.group);
    assert_has(&ada.post(&form, "action=retry").await.1, "Reopened 1 run.");
    site.at_rest("k1").await;
    assert_eq!(site.states().await, [RunState::Done, RunState::Failed]);
}
