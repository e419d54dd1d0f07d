//! What a call is charged when the server does not say, or says it in an unusual place.

use agent_core::{Cost, Price};

use super::wires::*;
use super::*;
use crate::support::server::Ending;

fn remove_usage(value: &mut Value) {
    if let Some(fields) = value.as_object_mut() {
        fields.retain(|name, _| !name.starts_with("usage"));
        fields.values_mut().for_each(remove_usage);
    }
}

fn uncounted(route: &Route, said: &Said) -> Canned {
    let (mut whole, mut events) = route.forms(said);
    events.iter_mut().chain([&mut whole]).for_each(remove_usage);
    if route.streaming {
        route.stream_of(&events)
    } else {
        Canned::json(200, whole)
    }
}

#[tokio::test]
async fn a_reply_with_no_usage_is_estimated_and_counts_against_the_budget() {
    for route in routes() {
        let server = Server::start([uncounted(&route, &Said::text("Twelve bytes"))]).await;
        let agent: Agent<String, String> = agent! {
            model route.model(&server).priced(Price::per_million(1.0, 1.0));
            budget Budget::new().cost(Cost::dollars(0.01));
        };
        let report = agent.run("x".repeat(79_999)).report().await;
        let stage = report.result.map_err(|error| error.stage());
        assert_eq!(stage, Err(Stage::BudgetExceeded), "{route:?}");
        assert_eq!(report.usage.cost, Some(Cost::dollars(0.020_003)));
        assert!(report.usage.is_estimated());
    }
}

#[tokio::test]
async fn usage_that_a_server_or_a_script_gave_is_no_estimate() {
    for route in routes() {
        let server = route.serve([Said::text("done")]).await;
        let usage = run_on(route.model(&server), &Log::default()).await.usage;
        assert_eq!((usage.total_tokens(), usage.is_estimated()), (120, false));
    }
    let usage = run_on(script().say("done"), &Log::default()).await.usage;
    assert_eq!(usage, Usage::default());
}

#[tokio::test]
async fn a_reply_that_is_cut_off_with_no_usage_is_estimated_and_a_refused_request_is_free() {
    let route = Wire::Chat.streamed();
    let said = Said::text("Twelve bytes");
    for (reply, written) in [
        (uncounted(&route, &said.clone().stop("length")), 3),
        (route.stream_of(&route.events(&said)[..2]), 3),
        (refusal(400, "no"), 0),
    ] {
        let server = Server::start([reply]).await;
        let agent: Chat = agent! { model route.model(&server); retry RetryPolicy::none() };
        let usage = agent.run("Seven b").report().await.usage;
        let read = if written > 0 { 2 } else { 0 };
        assert_eq!((usage.input_tokens, usage.output_tokens), (read, written));
    }
}

#[tokio::test]
async fn a_call_that_is_dropped_in_flight_is_charged_for_its_request() {
    for route in routes().filter(|route| route.streaming) {
        let events = route.events(&Said::text("So far so good"));
        let begun = events
            .iter()
            .position(|event| event.to_string().contains(r#""far ""#));
        let reply = route.stream_of(&events[..=begun.unwrap()]);
        let server = Server::start([reply.ending(Ending::Silent)]).await;
        let agent: Chat = agent! { model route.model(&server) };
        let token = CancellationToken::new();
        let mut updates = agent.events().only([EventKind::MessageUpdate]);
        let run = agent.run("Seven b").cancel_on(token.clone()).report();
        let cancel = async {
            updates.recv().await;
            token.cancel();
        };
        let (report, ()) = tokio::join!(run, cancel);
        assert_eq!(report.usage.input_tokens, 2, "{route:?}");
        assert!(report.usage.is_estimated());
    }
}

#[tokio::test]
async fn usage_inside_a_streams_choice_is_read() {
    let usage = json!({"prompt_tokens": 19, "completion_tokens": 13, "cached_tokens": 7});
    let events = [
        json!({"choices": [{"index": 0, "delta": {"content": "Hi."}}]}),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": "stop", "usage": usage}]}),
        json!("[DONE]"),
    ];
    for route in routes().filter(|route| route.wire == Wire::Chat && route.streaming) {
        let server = Server::start([route.stream_of(&events)]).await;
        let usage = run_on(route.model(&server), &Log::default()).await.usage;
        let mut counted = Usage::new(19, 13);
        counted.cached_input_tokens = 7;
        assert_eq!(usage, counted, "{route:?}");
    }
}
