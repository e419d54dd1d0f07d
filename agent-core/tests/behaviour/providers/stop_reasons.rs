//! A 200 can be a failure, and only its stop reason says so.

use ModelErrorKind::*;

use super::wires::*;
use super::*;

/// Each wire's reasons, the kind that they give, and the requests that are made.
const FAILURES: &[(Wire, &str, ModelErrorKind, usize)] = &[
    (Wire::Chat, "length,model_length", Truncated, 1),
    (
        Wire::Chat,
        "content_filter,content_filter: RECITATION,sensitive",
        Refused,
        1,
    ),
    (
        Wire::Chat,
        "function_call_filter: MALFORMED_FUNCTION_CALL",
        MalformedReply,
        3,
    ),
    (
        Wire::Chat,
        "error,insufficient_system_resource,aborted,network_error",
        Overloaded,
        3,
    ),
    (Wire::Responses, "max_output_tokens", Truncated, 1),
    (Wire::Responses, "content_filter", Refused, 1),
    (Wire::Responses, "moon_phase", MalformedReply, 1),
    (
        Wire::Messages,
        "max_tokens,model_context_window_exceeded",
        Truncated,
        1,
    ),
    (Wire::Messages, "refusal", Refused, 1),
    (
        Wire::Messages,
        "schema_enforcement_failed",
        MalformedReply,
        3,
    ),
    (Wire::Messages, "server_timeout", Overloaded, 3),
    (Wire::Gemini, "MAX_TOKENS,CONTINUATION", Truncated, 1),
    (
        Wire::Gemini,
        "SAFETY,RECITATION,LANGUAGE,BLOCKLIST,PROHIBITED_CONTENT,SPII",
        Refused,
        1,
    ),
    (
        Wire::Gemini,
        "MODEL_ARMOR,ESCALATION,PUP_LIMITED_DISABLED,IMAGE_SAFETY",
        Refused,
        1,
    ),
    (
        Wire::Gemini,
        "IMAGE_PROHIBITED_CONTENT,IMAGE_RECITATION",
        Refused,
        1,
    ),
    (
        Wire::Gemini,
        "MALFORMED_FUNCTION_CALL,MALFORMED_RESPONSE",
        MalformedReply,
        3,
    ),
    (Wire::Gemini, "UNEXPECTED_TOOL_CALL", MalformedReply, 3),
    (
        Wire::Gemini,
        "OTHER,MISSING_THOUGHT_SIGNATURE,TOO_MANY_TOOL_CALLS",
        MalformedReply,
        1,
    ),
    (Wire::Gemini, "NO_IMAGE,IMAGE_OTHER", MalformedReply, 1),
];

#[tokio::test]
async fn a_reply_that_failed_names_its_reason_runs_no_call_and_is_charged() {
    for &(wire, reasons, kind, attempts) in FAILURES {
        for route in routes().filter(|route| route.wire == wire) {
            for reason in reasons.split(',') {
                let said = Said::text("so far").and_call("c1", "add", one_and_two());
                let (server, log) = (route.serve([said.stop(reason)]).await, Log::default());
                let report = run_on(route.model(&server), &log).await;
                let error = report.result.unwrap_err();
                let failure = model_failure(&error);
                let seen = (failure.kind(), server.requests().len(), log.lines());
                assert_eq!(
                    seen,
                    (kind, attempts, vec![]),
                    "{reason} on {route:?}: {error}"
                );
                assert_eq!(
                    failure.partial_text(),
                    Some("so far"),
                    "{reason} on {route:?}"
                );
                assert_eq!(
                    report.usage.total_tokens(),
                    120 * attempts as u64,
                    "{route:?}"
                );
                assert_has(error, reason);
            }
        }
    }
}

#[tokio::test]
async fn a_failure_needs_no_message_or_content() {
    for (wire, body, kind) in [
        (
            Wire::Chat,
            json!({"choices": [{"finish_reason": "content_filter"}]}),
            Refused,
        ),
        (Wire::Messages, json!({"stop_reason": "refusal"}), Refused),
        (
            Wire::Gemini,
            json!({"candidates": [{"finishReason": "MAX_TOKENS"}]}),
            Truncated,
        ),
        (
            Wire::Gemini,
            json!({"promptFeedback": {"blockReason": "OTHER"}}),
            Refused,
        ),
        (
            Wire::Responses,
            json!({"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}),
            Truncated,
        ),
    ] {
        for route in routes().filter(|route| route.wire == wire && !route.streaming) {
            let server = Server::start([Canned::json(200, body.clone())]).await;
            let error = failure_on(route.model(&server)).await;
            assert_eq!(model_failure(&error).kind(), kind, "{route:?}: {error}");
        }
    }
}

#[tokio::test]
async fn an_unlisted_reason_is_kept_beside_an_answer_and_is_an_error_without_one() {
    for route in routes().filter(|route| route.wire != Wire::Responses) {
        let replies = ["fine", ""].map(|text| Said::text(text).stop("moon_phase"));
        let server = route.serve(replies).await;
        let agent: Chat = agent! { model route.model(&server) };
        let mut ends = agent.events().only([EventKind::MessageEnd]);
        assert_eq!(agent.run("go").await.unwrap(), "fine");
        assert_eq!(
            payload(&ends.try_recv().unwrap())["stop_reason"],
            "moon_phase",
            "{route:?}"
        );
        assert_has(agent.run("go").await.unwrap_err(), "moon_phase");
    }
}

#[tokio::test]
async fn a_paused_reply_runs_no_call_and_goes_back_unchanged_to_be_continued() {
    for route in own_routes().filter(|route| route.wire == Wire::Messages) {
        for reason in ["pause_turn", "compaction"] {
            let said = Said::text("searching").and_call("c1", "add", one_and_two());
            let paused = said.after_reasoning().stop(reason);
            let replies = [&paused, &Said::text("found")].map(|said| route.reply(said));
            let (server, log) = (Server::start(replies).await, Log::default());
            let agent = with_tools(route.model(&server), Budget::new(), &log);
            let mut chat = agent.session();
            assert_eq!(chat.run("go").await.unwrap(), "found");
            agent
                .resume(chat.save())
                .unwrap()
                .run("more")
                .await
                .unwrap();
            let asked = route.asked(&server);
            assert_eq!(
                asked[1].history[1]["content"],
                route.forms(&paused).0["content"]
            );
            assert_eq!((asked[2].fault(route.wire), log.lines()), (None, vec![]));
        }
    }
}

#[tokio::test]
async fn a_model_that_always_pauses_runs_out_of_turns() {
    let route = Wire::Messages.whole();
    let server = Server::start([route.reply(&Said::text("wait").stop("pause_turn"))]).await;
    let agent = with_tools(
        route.model(&server),
        Budget::new().turns(3),
        &Log::default(),
    );
    assert_eq!(
        agent.run("go").await.unwrap_err().stage(),
        Stage::BudgetExceeded
    );
    assert_eq!(server.requests().len(), 3);
}

#[tokio::test]
async fn a_fallback_is_not_asked_to_continue_another_models_pause() {
    let route = Wire::Messages.whole();
    let paused = route.reply(&Said::text("wait").stop("pause_turn"));
    for second in routes() {
        let primary = Server::start([paused.clone(), refusal(503, "down")]).await;
        let fallback = second.serve([Said::text("done")]).await;
        let model = route.model(&primary).or(second.model(&fallback));
        assert_eq!(run_on(model, &Log::default()).await.result.unwrap(), "done");
        assert_eq!(
            second.asked(&fallback)[0].turns,
            [Turn::User("go".to_owned())]
        );
    }
}

/// A reply with no text, in which the model wrote no stop sequence either.
fn empty_reply(route: &Route) -> Canned {
    let mut reply = route.reply(&Said::text(""));
    let body = String::from_utf8(reply.body).unwrap();
    reply.body = body
        .replace(r#""completion_tokens":20"#, r#""completion_tokens":5"#)
        .replace(r#""total_tokens":120"#, r#""total_tokens":105"#)
        .into();
    reply
}

#[tokio::test]
async fn an_empty_reply_to_the_user_is_retried_and_is_never_the_answer() {
    for route in routes() {
        let empty = empty_reply(&route);
        let replies = [empty.clone(), route.reply(&Said::text("now"))];
        let server = route.serve_canned(replies).await;
        let report = run_on(route.model(&server), &Log::default()).await;
        assert_eq!(report.result.unwrap(), "now", "{route:?}");

        let server = route.serve_canned([empty]).await;
        let error = failure_on(route.model(&server)).await;
        let seen = (model_failure(&error).kind(), server.requests().len());
        assert_eq!(seen, (MalformedReply, 3), "{route:?}");
    }
}
