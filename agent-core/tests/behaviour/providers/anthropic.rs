//! What `Anthropic` sends and reads, and what providers want back.

use super::*;

fn text(text: &str) -> Canned {
    blocks(json!([{"type": "text", "text": text}]), "end_turn")
}

fn tool_use(id: &str) -> Value {
    json!({"type": "tool_use", "id": id, "name": "add", "input": one_and_two()})
}

fn thought(signature: &str) -> Value {
    json!({"type": "thinking", "thinking": "", "signature": signature})
}

fn bad_request(message: &str) -> Canned {
    Canned::json(
        400,
        json!({"type": "error", "error": {"type": "invalid_request_error", "message": message}}),
    )
}

#[tokio::test]
async fn thinking_goes_back_unchanged_and_in_place_and_results_share_one_message() {
    let content = json!([
        thought("s1"), tool_use("t1"), {"type": "redacted_thinking", "data": "xyz"}, tool_use("t2")
    ]);
    let server = Server::start([blocks(content.clone(), "tool_use"), text("3")]).await;
    run_on(claude(&server).api_key(KEY).thinking(2000), &Log::default())
        .await
        .result
        .unwrap();
    let sent = &server.requests()[1];
    assert_eq!(
        (
            &*sent.path,
            &*sent.headers["x-api-key"],
            &*sent.headers["anthropic-version"]
        ),
        ("/v1/messages", KEY, "2023-06-01")
    );
    assert_eq!(
        json!([sent.body["thinking"], sent.body["max_tokens"]]),
        json!([{"type": "enabled", "budget_tokens": 2000}, 10192])
    );
    let result =
        |id| json!({"type": "tool_result", "tool_use_id": id, "content": "3", "is_error": false});
    assert_eq!(
        sent.body["messages"][1],
        json!({"role": "assistant", "content": content})
    );
    assert_eq!(
        sent.body["messages"][2],
        json!({"role": "user", "content": [result("t1"), result("t2")]})
    );
}

#[tokio::test]
async fn thinking_survives_a_save_but_not_a_compaction_of_what_it_is_signed_over() {
    let answer = |signature| {
        blocks(
            json!([thought(signature), {"type": "text", "text": "ok"}]),
            "end_turn",
        )
    };
    let replies = [
        answer("s1"),
        answer("s2"),
        bad_request("prompt is too long"),
        answer("s3"),
        text("ok"),
    ];
    let server = Server::start(replies).await;
    let agent: Chat = agent! { model claude(&server) };
    let mut chat = agent.session();
    for input in ["a long first input", "second", "third", "fourth"] {
        chat.run(input).await.unwrap();
        chat = agent.resume(chat.save()).unwrap();
    }
    let signatures = |request: usize| {
        ["s1", "s2", "s3"].map(|name| server.requests()[request].text.contains(name))
    };
    assert_eq!(
        [signatures(2), signatures(3), signatures(4)],
        [[true, true, false], [false; 3], [false, false, true]]
    );
    assert_has(&server.requests()[3].text, "second");
}

#[tokio::test]
async fn what_a_provider_wants_back_goes_only_to_it() {
    let function = json!({"name": "add", "arguments": one_and_two().to_string()});
    let call = json!({
        "id": "functions.add:0",
        "function": function,
        "extra_content": {"signature": "g1"}
    });
    let reasoned = completion(
        json!({"reasoning_content": "hmm", "tool_calls": [call]}),
        "tool_calls",
    );
    let (first, second) = (
        Server::start([reasoned, bad_request("down")]).await,
        Server::start([bad_request("down")]).await,
    );
    let third = Server::start([text("3")]).await;
    run_on(
        openai(&first).or(openai(&second)).or(claude(&third)),
        &Log::default(),
    )
    .await
    .result
    .unwrap();
    let back = &first.requests()[1].body["messages"][1];
    assert_eq!(
        json!([
            back["reasoning_content"],
            back["tool_calls"][0]["extra_content"]
        ]),
        json!(["hmm", {"signature": "g1"}])
    );
    for other in [&second, &third].map(|server| server.requests().remove(0).text) {
        assert!(!other.contains("hmm") && !other.contains("g1"), "{other}");
    }
    assert_eq!(
        third.requests()[0].body["messages"][1]["content"],
        json!([tool_use("functions_2eadd_3a0")])
    );
}

#[tokio::test]
async fn caching_marks_the_prompt_and_the_end_of_the_history_and_counts_as_input() {
    let usage = json!({
        "input_tokens": 1,
        "cache_creation_input_tokens": 20,
        "cache_read_input_tokens": 300,
        "output_tokens": 4
    });
    let server = Server::start([Canned::json(
        200,
        json!({"content": [], "stop_reason": "stop_sequence", "usage": usage}),
    )])
    .await;
    let agent: Chat = agent! { model claude(&server).prompt_caching(true); prompt "Be brief." };
    let mut chat = agent.session();
    let report = chat.run("one").report().await;
    assert_eq!(
        (
            &*report.result.unwrap(),
            report.usage.input_tokens,
            report.usage.cached_input_tokens
        ),
        ("", 321, 300)
    );
    chat.run("two").await.unwrap();
    let marked =
        |text| json!({"type": "text", "text": text, "cache_control": {"type": "ephemeral"}});
    let body = &server.requests()[1].body;
    assert_eq!(body["system"], json!([marked("Be brief.")]));
    assert_eq!(
        body["messages"],
        json!([{"role": "user", "content": [{"type": "text", "text": "one"}, marked("two")]}])
    );
}

#[tokio::test]
async fn a_cut_or_refused_reply_is_an_error_after_one_request() {
    for (reason, kind) in [
        ("max_tokens", ModelErrorKind::Truncated),
        ("refusal", ModelErrorKind::Refused),
    ] {
        let (server, log) = (
            Server::start([blocks(json!([tool_use("t1")]), reason)]).await,
            Log::default(),
        );
        assert_eq!(
            model_failure(&run_on(claude(&server), &log).await.result.unwrap_err()).kind(),
            kind
        );
        assert_eq!((server.requests().len(), log.lines().len()), (1, 0));
    }
}
