//! Who may approve a call, and what the visitor sees meanwhile.

use super::*;

const MOVE: &str = r#"call change_address {"to": "Oslo"}"#;
const REFUND: &str = r#"call refund {"cents": 90}"#;

#[tokio::test(start_paused = true)]
async fn a_visitor_sees_what_they_approve_but_for_what_a_hook_has_added() {
    let site = Site::new();
    let chunks = chunks(site.window().send("m1", MOVE).await).await;
    let shown = of_type(&chunks, "tool-input-available").pop().unwrap();
    assert_eq!(
        shown["input"],
        json!({"to": "Oslo", "token": "(not shown)"})
    );
    let request = of_type(&chunks, "tool-approval-request")[0];
    assert_eq!(
        (&request["reason"], &request["isAutomatic"]),
        (&json!("Is this right?"), &json!(false))
    );
    assert_eq!(chunks.last().unwrap()["finishReason"], "tool-calls");
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_is_sent_twice_acts_once_and_the_first_counts() {
    let site = Site::new();
    let window = site.window();
    window.send("m1", MOVE).await;
    let id = site.approval().await;
    for approved in [true, true, false] {
        let chunks = chunks(window.answer("m1", &[(&id, approved)]).await).await;
        assert_eq!(
            of_type(&chunks, "tool-approval-response")[0]["approved"],
            true
        );
    }
    assert_eq!(site.effects(), ["moved to Oslo"]);
    let key = site
        .store
        .runs(Filter::new())
        .await
        .unwrap()
        .items
        .remove(0)
        .key;
    let answered = site.desk.status(&key).await.unwrap().answered;
    assert_eq!(answered[0].answered_by().unwrap().0, "visitor ada");
}

#[tokio::test(start_paused = true)]
async fn the_stream_waits_for_a_manager_and_shows_the_amount_that_ran() {
    let site = Site::new();
    let mut body = site
        .window()
        .send("m1", REFUND)
        .await
        .into_body()
        .into_data_stream();
    let sent = sent_so_far(&mut body).await;
    assert!(
        sent.contains(r#""isAutomatic":true"#) && sent.ends_with(":\n\n"),
        "{sent}"
    );
    let smaller = json!({"cents": 70});
    site.store
        .approve_with(&site.approval().await, "grace", smaller.clone())
        .await
        .unwrap();
    let rest = chunks(Response::new(Body::from_stream(body))).await;
    assert_eq!(text(&rest), "Done.");
    let reply = &site.window().messages().await[1];
    assert_eq!(reply["parts"][1]["input"], smaller);
    assert_eq!(reply["parts"][1]["output"], "70 cents");
    assert!(!reply.to_string().contains("grace"));
}

#[tokio::test(start_paused = true)]
async fn a_visitor_cannot_answer_for_a_manager_not_even_beside_an_approval_of_their_own() {
    let site = Site::new();
    let window = site.window();
    window.send("m1", &format!("{REFUND} & {MOVE}")).await;
    sleep(Duration::from_secs(5)).await;
    let mut open = site.store.approvals().await.unwrap();
    open.sort_by_key(|it| it.tool().to_owned());
    let (own, managers) = (open[0].id(), open[1].id());
    for answers in [
        &[(managers, true)][..],
        &[(managers, false)],
        &[(own, true), (managers, true)],
        &[("made-up", true)],
    ] {
        assert_refused(
            whole(window.answer("m1", answers).await).await,
            403,
            "not yours",
        );
    }
    assert_refused(
        whole(window.answer("m1", &[(own, false), (own, true)]).await).await,
        400,
        "twice",
    );
    assert_eq!(site.store.approvals().await.unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_approval_cannot_be_answered_from_another_visitor_chat_or_message() {
    let site = Site::new();
    let window = site.window();
    chunks(window.send("m0", "say Hi.").await).await;
    window.send("m1", MOVE).await;
    let id = site.approval().await;
    assert_eq!(window.answer("m0", &[(&id, true)]).await.status(), 403);
    let other_chat = Window {
        chat_id: "c2",
        ..window.clone()
    };
    for other in [window.of("acme/eve"), window.of("evil/ada"), other_chat] {
        assert_eq!(other.answer("m1", &[(&id, true)]).await.status(), 404);
        chunks(other.send("m1", "say Hi.").await).await;
        assert_eq!(other.answer("m1", &[(&id, true)]).await.status(), 403);
    }
    assert_eq!(site.approval().await, id);
}

#[tokio::test(start_paused = true)]
async fn a_visitor_can_neither_approve_nor_retry_what_may_repeat_an_unsettled_call() {
    let (site, script) = (Site::new(), r#"call change_address {"to": "Atlantis"}"#);
    let window = site.window();
    window.send("m1", script).await;
    let cut_off = chunks(window.answer("m1", &[(&site.approval().await, true)]).await).await;
    assert_eq!(
        of_type(&cut_off, "tool-output-error")[0]["errorText"],
        "The call has no result."
    );
    assert_refused(
        whole(window.regenerate("m1", script).await).await,
        409,
        "A person must",
    );

    let mut body = window.send("m2", MOVE).await.into_body().into_data_stream();
    let sent = sent_so_far(&mut body).await;
    assert!(
        sent.contains(r#""isAutomatic":true"#) && !sent.contains("Oslo"),
        "{sent}"
    );
    assert!(site.store.approvals().await.unwrap()[0].may_repeat_effect());
    assert_eq!(
        window
            .answer("m2", &[(&site.approval().await, true)])
            .await
            .status(),
        403
    );
    assert_eq!(site.effects(), ["moved to Atlantis"]);
}

#[tokio::test(start_paused = true)]
async fn another_message_declines_a_question_to_the_visitor_but_not_one_to_a_manager() {
    let site = Site::new();
    let window = site.window();
    window
        .send("m1", &format!("say Wait. & {MOVE}\n{REFUND}"))
        .await;
    let reading = tokio::spawn(chunks(window.send("m2", "recite").await));
    site.store
        .approve(&site.approval().await, "grace")
        .await
        .unwrap();
    assert!(text(&reading.await.unwrap()).contains("has sent another message"));
    assert_eq!(site.effects(), ["paid 90"]);
}

#[tokio::test(start_paused = true)]
async fn an_amended_call_in_an_earlier_step_is_ended_and_shown_anew() {
    let site = Site::new();
    let window = site.window();
    chunks(
        window
            .send(
                "m1",
                &format!("{REFUND} & call mover {{\"input\": \"go\"}}"),
            )
            .await,
    )
    .await;
    for approval in site.store.approvals().await.unwrap() {
        let arguments = if approval.tool() == "refund" {
            json!({"cents": 70})
        } else {
            approval.arguments().clone()
        };
        site.store
            .approve_with(approval.id(), "grace", arguments)
            .await
            .unwrap();
    }
    chunks(window.route("GET", "stream").await).await;
    let reply = &window.messages().await[1];
    let refunds = reply["parts"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|it| it["type"] == "tool-refund");
    let refunds =
        Vec::from_iter(refunds.map(|it| format!("{} {}", it["input"]["cents"], it["state"])));
    assert_eq!(
        refunds,
        [r#"90 "output-error""#, r#"70 "output-available""#]
    );
}
