//! A reply that Gemini writes over several requests.

use agent_core::{Cost, Price};

use super::wires::*;
use super::*;

fn gemini_routes() -> [Route; 2] {
    [Wire::Gemini.whole(), Wire::Gemini.streamed()]
}

fn paused(route: &Route, text: &str, token: &str) -> Canned {
    let (mut whole, mut events) = route.forms(&Said::text(text).stop("CONTINUATION"));
    for last in [&mut whole, events.last_mut().unwrap()] {
        last["candidates"][0]["continuationToken"] = token.into();
    }
    if route.streaming {
        route.stream_of(&events)
    } else {
        Canned::json(200, whole)
    }
}

#[tokio::test]
async fn a_continuation_is_resumed_with_its_token_and_each_request_is_billed_by_itself() {
    for route in gemini_routes() {
        let replies = [
            paused(&route, "", "t1"),
            paused(&route, "One and ", "t2"),
            route.reply(&Said::text("two.")),
        ];
        let server = route.serve_canned(replies).await;
        let price = Price::per_million(1.0, 0.0).above(150, Price::per_million(9.0, 0.0));
        let agent: Chat = agent! { model route.model(&server).priced(price) };
        let mut updates = agent.events().only([EventKind::MessageUpdate]);
        let report = agent.run("go").report().await;
        assert_eq!(report.result.unwrap(), "One and two.");
        assert_eq!(report.usage.total_tokens(), 360);
        assert_eq!(report.usage.cost, Some(Cost::dollars(0.000_3)));

        let delta = |event: &Event| payload(event)["delta"].as_str().unwrap().to_owned();
        let streamed: String = waiting(&mut updates).iter().map(delta).collect();
        assert_eq!(streamed, if route.streaming { "One and two." } else { "" });
        let requests = server.requests();
        for (request, token) in requests[1..].iter().zip(["t1", "t2"]) {
            let mut expected = requests[0].body.clone();
            expected["continuationToken"] = token.into();
            assert_eq!(request.body, expected);
        }
    }
}

#[tokio::test]
async fn a_continuation_without_end_stops_at_the_budget_or_is_truncated() {
    let route = Wire::Gemini.whole();
    for (budget, stage, requests) in [
        (Budget::new().tokens(200), Stage::BudgetExceeded, 2),
        (Budget::new(), Stage::LlmCallFailed, 64),
    ] {
        let server = Server::start([paused(&route, "more ", "t")]).await;
        let agent = with_tools(route.model(&server), budget, &Log::default());
        let report = agent.run("go").report().await;
        assert_eq!(report.result.unwrap_err().stage(), stage);
        assert_eq!(server.requests().len(), requests);
        assert_eq!(report.usage.total_tokens(), 120 * requests as u64);
    }
}
