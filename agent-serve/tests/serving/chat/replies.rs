//! What a visitor gets of a run.

use agent_core::__private::{Fate, with_faults};

use super::*;
use crate::desk::{Actor, triage};

#[tokio::test(start_paused = true)]
async fn text_arrives_in_pieces_and_the_stream_ends_with_finish() {
    let response = Site::new().window().send("m1", "say one two three").await;
    assert_eq!(response.headers()["x-vercel-ai-ui-message-stream"], "v1");
    assert_eq!(response.headers()["content-type"], "text/event-stream");
    let chunks = chunks(response).await;
    assert!(of_type(&chunks, "text-delta").len() > 1);
    assert_eq!(text(&chunks), "one two three");
    assert_eq!(
        chunks.last(),
        Some(&json!({"type": "finish", "finishReason": "stop"}))
    );
}

#[tokio::test(start_paused = true)]
async fn only_the_tools_that_are_shown_give_their_arguments_progress_and_results() {
    let window = Site::new().window();
    let script =
        format!(r#"call find_order {{"id": 7}} & call read_notes {{"about": "{SECRET}"}}"#);
    let chunks = chunks(window.send("m1", &script).await).await;
    let [progress] = of_type(&chunks, "data-progress")[..] else {
        panic!("{chunks:?}")
    };
    assert_eq!(progress["data"]["text"], "Looking.");
    let parts = &window.messages().await[1]["parts"];
    assert_eq!(parts[1]["input"], json!({"id": 7}));
    assert_eq!(parts[1]["output"], json!({"id": 7, "at": "the depot"}));
    assert_eq!(parts[2]["type"], "tool-read_notes");
    assert_eq!(
        (&parts[2]["input"], &parts[2]["output"]),
        (&json!({}), &Value::Null)
    );
}

#[tokio::test(start_paused = true)]
async fn a_shown_tool_does_not_give_the_words_of_its_error() {
    let chunks = chunks(
        Site::new()
            .window()
            .send("m1", r#"call find_order {"id": 0}"#)
            .await,
    )
    .await;
    assert_eq!(
        of_type(&chunks, "tool-output-error")[0]["errorText"],
        "The call failed."
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_run_ends_with_an_error_that_has_its_id_and_none_of_its_words() {
    let site = Site::new();
    let chunks = chunks(site.window().send("m1", "say half of it & fail").await).await;
    let run = site
        .store
        .runs(Filter::new())
        .await
        .unwrap()
        .items
        .remove(0);
    let error = run.error.unwrap();
    assert!(error.message.contains(SECRET) && of_type(&chunks, "finish").is_empty());
    let text = format!("The reply failed (error {}).", error.id);
    assert_eq!(
        chunks.last(),
        Some(&json!({"type": "error", "errorText": text}))
    );
    let reply = &site.window().messages().await[1];
    assert_eq!(
        reply["metadata"],
        json!({"state": "failed", "steps": 0, "errorId": error.id})
    );
    assert!(outline(reply).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_answer_that_a_validator_refused_is_taken_back() {
    let window = Site::new().window();
    let chunks = chunks(window.send("m1", "say How rude.\nsay How kind.").await).await;
    assert_eq!(of_type(&chunks, "reset-step").len(), 1);
    assert_eq!(outline(&window.messages().await[1]), ["How kind."]);
}

#[tokio::test(start_paused = true)]
async fn reasoning_is_stored_and_sent_only_if_asked_for() {
    let site = Site::new();
    let (plain, thinking) = (
        site.window(),
        Window::on(site.chat().show_reasoning().router()),
    );
    chunks(plain.send("m1", &format!("think {SECRET} & say Hi.")).await).await;
    let chunks = chunks(
        thinking
            .send("m2", "think let me see & stumble & say Hi.")
            .await,
    )
    .await;
    assert!(of_type(&chunks, "reasoning-delta").len() > 2);
    let messages = thinking.messages().await;
    assert_eq!(outline(&messages[1]), ["Hi."]);
    assert_eq!(outline(&messages[3]), ["reasoning done", "Hi."]);
    assert_eq!(messages[3]["parts"][1]["text"], "let me see");
    assert_eq!(outline(&plain.messages().await[3]), ["Hi."]);
}

#[tokio::test(start_paused = true)]
async fn a_typed_answer_is_data_and_its_json_is_no_text() {
    let triage = triage(&Store::memory());
    tokio::spawn(triage.work().until(CancellationToken::new()));
    let window = Window::on(chat(&triage).router());
    let chunks = chunks(window.send("m1", r#"say {"team": "billing"}"#).await).await;
    assert_eq!(text(&chunks), "");
    assert_eq!(
        of_type(&chunks, "data-answer")[0]["data"],
        json!({"team": "billing"})
    );
}

#[tokio::test(start_paused = true)]
async fn a_composed_agent_shows_its_answer_and_nothing_that_its_members_wrote() {
    let drafter = agent! { "drafter": String -> String; model Actor::default() };
    let editor = agent! { "editor": String -> String; model ScriptedModel::new().say("Edited.") };
    let desk = drafter.then(editor).durable(&Store::memory(), "desk");
    tokio::spawn(desk.work().until(CancellationToken::new()));
    let response = Window::on(chat(&desk).router())
        .send("m1", &format!("say {SECRET} and so on"))
        .await;
    assert_eq!(text(&chunks(response).await), "Edited.");
}

#[tokio::test(start_paused = true)]
async fn the_same_post_twice_is_one_run_and_another_text_under_its_id_is_refused() {
    let (site, script) = (Site::new(), r#"call refund {"cents": 5}"#);
    let window = site.window();
    let (first, second) = tokio::join!(window.send("m1", script), window.send("m1", script));
    for response in [first, second, window.send("m1", script).await] {
        assert_eq!(text(&chunks(response).await), "Done.");
    }
    assert_eq!(site.effects(), ["paid 5"]);
    assert_refused(
        whole(window.send("m1", "say Else.").await).await,
        409,
        "cannot be changed",
    );
}

#[tokio::test(start_paused = true)]
async fn two_messages_at_once_keep_their_order() {
    let window = Site::new().window();
    let (_, second) = tokio::join!(
        window.send("z", "say a slow reply"),
        window.send("a", "recite")
    );
    assert_eq!(
        text(&chunks(second).await),
        "say a slow reply|a slow reply|recite"
    );
    let ids = Vec::from_iter(window.messages().await.iter().map(|it| it["id"].clone()));
    assert_eq!(ids, ["z", "reply-z", "a", "reply-a"]);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_leaves_or_does_not_read_holds_up_no_run() {
    let site = Site::new();
    drop(site.window().send("m1", "say one two three").await);
    let unread = site.window().send("m2", "say four five six").await;
    sleep(Duration::from_secs(2)).await;
    assert_eq!(site.states().await, [RunState::Done; 2]);
    assert_eq!(text(&chunks(unread).await), "four five six");
}

#[tokio::test(start_paused = true)]
async fn a_client_that_comes_back_gets_the_open_replies_or_else_the_last_whole() {
    let window = Site::new().window();
    assert_eq!(window.route("GET", "stream").await.status(), 204);
    window.send("m1", "say one two three").await;
    window.send("m2", "say four").await;
    assert_eq!(
        text(&chunks(window.route("GET", "stream").await).await),
        "one two threefour"
    );
    sleep(Duration::from_secs(60)).await;
    assert_eq!(
        text(&chunks(window.route("GET", "stream").await).await),
        "four"
    );
}

#[tokio::test(start_paused = true)]
async fn stop_cancels_the_reply_and_those_behind_it_and_is_no_success() {
    let site = Site::new();
    let window = site.window();
    let first = window.send("m1", r#"call refund {"cents": 90}"#).await;
    let second = window.send("m2", r#"call refund {"cents": 5}"#).await;
    site.approval().await;
    assert_eq!(window.route("POST", "stop").await.status(), 204);
    for response in [first, second] {
        let last = chunks(response).await.pop().unwrap();
        assert!(
            last["errorText"]
                .as_str()
                .unwrap()
                .starts_with("The reply was stopped")
        );
    }
    let reply = &window.messages().await[1];
    assert_eq!(reply["metadata"]["state"], "cancelled");
    assert_eq!(outline(reply), ["tool-refund output-denied"]);
    assert!(reply.to_string().contains("The question was withdrawn."));
    assert!(site.effects().is_empty());
}

#[tokio::test(start_paused = true)]
async fn regenerating_goes_on_with_a_failed_run_and_repeats_no_call() {
    let (site, script) = (Site::new(), "call refund {\"cents\": 5}\nfail & say Paid.");
    let window = site.window();
    assert_eq!(
        of_type(&chunks(window.send("m1", script).await).await, "error").len(),
        1
    );
    assert_eq!(
        text(&chunks(window.regenerate("m1", script).await).await),
        "Paid."
    );
    assert_refused(
        whole(window.regenerate("m1", script).await).await,
        409,
        "only if it has failed",
    );
    assert_eq!(site.effects(), ["paid 5"]);
}

#[tokio::test(start_paused = true)]
async fn regenerating_is_refused_behind_a_later_message_and_sends_one_that_never_arrived() {
    let window = Site::new().window();
    chunks(window.send("m1", "fail").await).await;
    assert_eq!(
        text(&chunks(window.regenerate("m2", "say Hi.").await).await),
        "Hi."
    );
    assert_refused(
        whole(window.regenerate("m1", "fail").await).await,
        409,
        "Only the last",
    );
}

#[tokio::test(start_paused = true)]
async fn a_shutdown_ends_an_open_stream_with_an_error_and_the_run_goes_on() {
    let (site, shutdown) = (Site::new(), CancellationToken::new());
    let window = Window::on(site.chat().until(shutdown.clone()).router());
    let reading = chunks(window.send("m1", "say one two three four").await);
    let (chunks, ()) = tokio::join!(reading, async {
        sleep(Duration::from_millis(150)).await;
        shutdown.cancel();
    });
    assert!(text(&chunks).starts_with("one") && of_type(&chunks, "finish").is_empty());
    assert!(
        chunks.last().unwrap()["errorText"]
            .as_str()
            .unwrap()
            .contains("restarting")
    );
    sleep(Duration::from_secs(1)).await;
    assert_eq!(site.states().await, [RunState::Done]);
}

#[tokio::test(start_paused = true)]
async fn a_store_that_is_down_is_a_503_without_its_words() {
    let down = with_faults(&Store::memory(), || Fate::Refused);
    let window = Window::on(chat(&desk(&down, Arc::new(drop))).router());
    let refusal = whole(window.send("m1", "say Hi.").await).await;
    assert_eq!(
        refusal,
        (
            StatusCode::SERVICE_UNAVAILABLE,
            "The chat is unavailable. Try again in a moment.".to_owned()
        )
    );
}

#[tokio::test(start_paused = true)]
async fn a_message_from_an_operator_keeps_an_answer_unless_that_was_refused() {
    for (first, expected) in [
        ("fine", &["That is fine.", "Noted."][..]),
        ("rude", &["Noted."]),
    ] {
        let site = Site::new();
        let response = site
            .window()
            .send("m1", &format!("say That is {first}.\nsay Noted."))
            .await;
        sleep(Duration::from_millis(100)).await;
        let key = site
            .store
            .runs(Filter::new())
            .await
            .unwrap()
            .items
            .remove(0)
            .key;
        site.desk.send(&key, SECRET).await.unwrap();
        chunks(response).await;
        assert_eq!(outline(&site.window().messages().await[1]), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_finishing_result_that_a_validator_refused_is_an_error() {
    let window = Site::new().window();
    let script = "call sign_off {\"words\": \"rude\"}\ncall sign_off {\"words\": \"Bye.\"}";
    chunks(window.send("m1", script).await).await;
    let reply = &window.messages().await[1];
    assert_eq!(
        outline(reply),
        [
            "tool-sign_off output-error",
            "tool-sign_off output-available",
            "Bye."
        ]
    );
}
