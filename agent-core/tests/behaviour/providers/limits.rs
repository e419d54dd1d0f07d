//! What a server means by a 429.

use ModelErrorKind::*;
use agent_core::Limiter;

use super::wires::*;
use super::*;

async fn first_failure(model: AnyModel) -> ModelError {
    let agent: Chat = agent! { model model; retry RetryPolicy::none() };
    model_failure(&agent.run("go").await.unwrap_err()).clone()
}

#[tokio::test]
async fn a_wait_that_a_stream_asks_for_in_words_is_the_errors_delay() {
    for (words, millis) in [
        (
            "Rate limit reached. Please try again in 4 seconds.",
            Some(4_000),
        ),
        ("Please try again in 1.5s. Visit our site.", Some(1_500)),
        ("Please try again in 250ms.", Some(250)),
        ("Try again in 1m30s", Some(90_000)),
        ("Please retry after 2 minutes.", Some(120_000)),
        ("Please retry in 7s.", Some(7_000)),
        ("Please try again in a while.", None),
        ("Please try again in 3 months.", None),
    ] {
        for route in own_routes().filter(|route| route.streaming) {
            let error = json!({"code": "rate_limit_exceeded", "message": words});
            let reply = route.stream_of(&[json!({"type": "error", "error": error})]);
            let server = Server::start([reply]).await;
            let error = first_failure(route.model(&server)).await;
            assert_eq!(
                (error.kind(), error.retry_after()),
                (RateLimit, millis.map(Duration::from_millis)),
                "{words} on {route:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_request_over_a_whole_minutes_tokens_is_compacted_and_sent_at_once() {
    let words = "Request too large for m in organization org-1 on tokens per min (TPM): Limit \
                 3000, Requested 5012. The input or output tokens must be reduced.";
    for route in routes() {
        let replies = [refusal(429, words), route.reply(&Said::text("ok"))];
        let server = route.serve_canned(replies).await;
        let key = Limiter::new().tokens_per_minute(3_000);
        let agent: Chat = agent! {
            model route.model(&server).limited(&key);
            budget Budget::new().time(secs(10));
        };
        let history = [
            Message::user("old ".repeat(5_000)),
            Message::assistant("Yes."),
        ];
        let answer = agent.run("go").history(history).await;
        assert_eq!(answer.unwrap(), "ok", "{route:?}");
        assert!(!server.requests()[1].text.contains("old old"), "{route:?}");
    }
}

#[tokio::test]
async fn anthropics_spending_cap_is_a_quota_and_is_not_retried() {
    for route in routes().filter(|route| route.wire == Wire::Messages) {
        for (code, kind, requests) in [
            (Some("enforced_spend_limit_reached"), Quota, 1),
            (Some("contract_spend_limit_reached"), Quota, 1),
            (None, RateLimit, 3),
        ] {
            let error = json!({
                "type": "rate_limit_error",
                "message": "No more for now.",
                "details": {"error_code": code}
            });
            let reply = Canned::json(429, json!({"type": "error", "error": error}));
            let server = Server::start([reply]).await;
            let error = failure_on(route.model(&server)).await;
            let seen = (model_failure(&error).kind(), server.requests().len());
            assert_eq!(seen, (kind, requests), "{code:?} on {route:?}");
        }
    }
}
