//! What is particular to the Responses API.

use ModelErrorKind::*;
use agent_core::Dialect;

use super::wires::*;
use super::*;

fn completed(output: Value) -> Value {
    json!({"status": "completed", "output": output})
}

fn message(phase: &str, text: &str) -> Value {
    let part = json!({"type": "output_text", "text": text, "annotations": []});
    json!({
        "type": "message", "role": "assistant", "id": "msg_1", "phase": phase, "content": [part]
    })
}

fn reasoning(id: &str, encrypted: Option<&str>) -> Value {
    json!({"type": "reasoning", "id": id, "summary": [], "encrypted_content": encrypted})
}

fn call() -> Value {
    let arguments = one_and_two().to_string();
    json!({
        "type": "function_call", "id": "fc_1", "call_id": "c1", "name": "add",
        "arguments": arguments
    })
}

/// What goes back of `output`, between the user's message and the call's result.
async fn sent_back(output: Value) -> Vec<Value> {
    let route = Wire::Responses.whole();
    let replies = [
        Canned::json(200, completed(output)),
        route.reply(&Said::text("done")),
    ];
    let server = route.serve_canned(replies).await;
    run_on(route.model(&server), &Log::default())
        .await
        .result
        .unwrap();
    let history = route.asked(&server).remove(1).history;
    history[1..history.len() - 1].to_vec()
}

#[tokio::test]
async fn a_request_stores_nothing_and_says_whether_each_tool_is_strict() {
    for (dialect, strict) in [(Dialect::Official, true), (Dialect::Compatible, false)] {
        let tool_choice = Some(ToolChoice::NamedFirstTurn("add".to_owned()));
        let route = Route {
            dialect,
            tool_choice,
            max_tokens: Some(50),
            ..Wire::Responses.whole()
        };
        let server = route.serve([Said::text("done")]).await;
        run_on(route.model(&server), &Log::default())
            .await
            .result
            .unwrap();
        let mut sent = server.requests().remove(0);
        let tool = sent.body["tools"][0].take();
        assert_eq!(
            (sent.path.as_str(), &tool["name"], &tool["strict"]),
            ("/responses", &json!("add"), &json!(strict))
        );
        let expected = json!({
            "model": "m",
            "store": false,
            "include": ["reasoning.encrypted_content"],
            "input": [{"type": "message", "role": "user", "content": "go"}],
            "tools": [null],
            "tool_choice": {"type": "function", "name": "add"},
            "max_output_tokens": 50
        });
        assert_eq!(sent.body, expected);
    }
}

#[tokio::test]
async fn the_400_that_refuses_tools_over_chat_completions_names_the_way_out() {
    let words = "Function tools with reasoning_effort are not supported for gpt-6.2-sol";
    let error = failure_on(openai(&Server::start([refusal(400, words)]).await)).await;
    assert_has(error, ".responses()");
}

#[tokio::test]
async fn items_go_back_unchanged_and_in_order() {
    let output = json!([
        reasoning("rs_1", Some("x")),
        message("commentary", "Adding."),
        call()
    ]);
    assert_eq!(json!(sent_back(output.clone()).await), output);
}

#[tokio::test]
async fn reasoning_never_goes_back_bare_or_without_the_item_that_followed_it() {
    let mut unnamed = call();
    unnamed.as_object_mut().unwrap().remove("id");
    let search = json!({"type": "web_search_call", "id": "ws_1", "content": 7});
    for output in [
        json!([reasoning("rs_1", None), call()]),
        json!([reasoning("rs_1", Some("x")), search, call()]),
    ] {
        assert_eq!(sent_back(output).await, [unnamed.clone()]);
    }
    assert_eq!(
        sent_back(json!([call(), reasoning("rs_1", Some("x"))])).await,
        [call()]
    );
}

#[tokio::test]
async fn commentary_is_not_the_answer() {
    let [aside, answer] = [
        message("commentary", "Let me see."),
        message("final_answer", "42"),
    ];
    for outputs in [
        vec![json!([aside, answer])],
        vec![json!([aside]), json!([answer])],
    ] {
        let replies = outputs
            .into_iter()
            .map(|output| Canned::json(200, completed(output)));
        let server = Server::start(replies.collect::<Vec<_>>()).await;
        let report = run_on(Wire::Responses.whole().model(&server), &Log::default()).await;
        assert_eq!(report.result.unwrap(), "42");
    }
}

#[tokio::test]
async fn a_failure_is_classified_by_its_code_wherever_it_stands() {
    for (code, kind, attempts) in [
        ("server_error", Overloaded, 3),
        ("rate_limit_exceeded", RateLimit, 3),
        ("context_length_exceeded", ContextOverflow, 1),
        ("invalid_prompt", BadRequest, 1),
    ] {
        let error = json!({"code": code, "message": "words"});
        let failed = json!({"status": "failed", "error": error, "output": []});
        for reply in [
            stream(sse(&[
                json!({"type": "response.failed", "response": failed}),
            ])),
            stream(sse(&[
                json!({"type": "error", "code": code, "message": "words"}),
            ])),
            stream(sse(&[json!({"type": "error", "error": error})])),
            Canned::json(200, failed),
        ] {
            let server = Server::start([reply]).await;
            let error = failure_on(Wire::Responses.streamed().model(&server)).await;
            assert_eq!(
                (model_failure(&error).kind(), server.requests().len()),
                (kind, attempts),
                "{error}"
            );
            assert_has(error, "words");
        }
    }
}

#[tokio::test]
async fn a_refusal_part_is_a_refusal() {
    let item = json!({"type": "message", "content": [{"type": "refusal", "refusal": "I won't."}]});
    let server = Server::start([Canned::json(200, completed(json!([item])))]).await;
    let error = failure_on(Wire::Responses.whole().model(&server)).await;
    assert_eq!(model_failure(&error).kind(), Refused);
    assert_has(error, "I won't");
}

#[tokio::test]
async fn a_stream_is_built_from_its_whole_items_however_its_deltas_are_numbered() {
    let delta =
        |id| json!({"type": "response.function_call_arguments.delta", "item_id": id, "delta": "{"});
    let events = [
        json!({"type": "response.output_item.added", "item": reasoning("rs_1", Some("early"))}),
        json!({"type": "response.output_item.done", "item": reasoning("rs_1", Some("whole"))}),
        delta("one"),
        delta("another"),
        json!({"type": "response.novelty", "delta": {"item": 1}}),
        json!({"type": "response.output_item.done", "item": call()}),
        json!({"type": "response.completed", "response": completed(json!([]))}),
        json!("[DONE]"),
    ];
    let (route, log) = (Wire::Responses.streamed(), Log::default());
    let server = Server::start([stream(sse(&events)), route.reply(&Said::text("done"))]).await;
    run_on(route.model(&server), &log).await.result.unwrap();
    assert_eq!(log.lines(), ["add 1 2"]);
    assert_eq!(
        route.asked(&server)[1].history[1],
        reasoning("rs_1", Some("whole"))
    );
}

#[tokio::test]
async fn done_does_not_end_a_stream_that_never_completed() {
    let events = [
        json!({"type": "response.output_item.done", "item": call()}),
        json!("[DONE]"),
    ];
    let server = Server::start([stream(sse(&events))]).await;
    let error = failure_on(Wire::Responses.streamed().model(&server)).await;
    assert_eq!(
        (model_failure(&error).kind(), server.requests().len()),
        (Transport, 3)
    );
}

#[tokio::test]
async fn a_local_server_that_calls_a_cut_reply_completed_is_not_believed() {
    for (cap, expected) in [(20, Err(Truncated)), (21, Ok("so far".to_owned()))] {
        let route = Route {
            max_tokens: Some(cap),
            ..Wire::Responses.whole()
        };
        let server = route.serve([Said::text("so far")]).await;
        let result = run_on(route.model(&server), &Log::default()).await.result;
        assert_eq!(
            result.map_err(|error| model_failure(&error).kind()),
            expected
        );
    }
}

#[tokio::test]
async fn a_list_of_what_to_include_still_asks_for_the_reasoning() {
    let (ours, logprobs) = (
        "reasoning.encrypted_content",
        "message.output_text.logprobs",
    );
    for given in [json!([logprobs]), json!([logprobs, ours])] {
        let route = Route {
            extra_body: Some(("include", given)),
            ..Wire::Responses.whole()
        };
        let server = route.serve([Said::text("done")]).await;
        run_on(route.model(&server), &Log::default())
            .await
            .result
            .unwrap();
        assert_eq!(
            server.requests()[0].body["include"],
            json!([ours, logprobs])
        );
    }
}
