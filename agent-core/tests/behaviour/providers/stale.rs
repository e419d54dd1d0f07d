//! Something old in a history that a server refuses. No session or stored run is stuck on it.

use agent_core::Media;

use super::wires::*;
use super::*;

const EXPIRED: &str = "https://files.example/expired.png?sig=Zk3v9QpL0a";
const FRESH: &str = "https://files.example/fresh.png?sig=Hb7w2MxN4c";

/// Gives `replies` in order, and `refused` to any request that has `stale` in it.
async fn refusing(route: &Route, stale: &'static str, refused: Canned, replies: &[Said]) -> Server {
    let replies: Vec<Canned> = replies.iter().map(|said| route.reply(said)).collect();
    let (wire, mut count) = (route.wire, 0);
    Server::answering(move |request| {
        assert_eq!(Asked::read(wire, &request.body).fault(wire), None);
        if request.text.contains(stale) {
            return refused.clone();
        }
        count += 1;
        replies[count.min(replies.len()) - 1].clone()
    })
    .await
}

fn cannot_decrypt() -> Canned {
    let error = json!({
        "message": "The encrypted content gAAA...DQ== could not be verified.",
        "type": "invalid_request_error",
        "code": "invalid_encrypted_content"
    });
    Canned::json(400, json!({"error": error}))
}

fn photo(url: &str) -> Content {
    Content::from("See.").with(Media::url(url, "image/png"))
}

fn media_counts(messages: &[Message]) -> Vec<usize> {
    let count = |message: &Message| message.content().media().len();
    messages.iter().map(count).collect()
}

#[tokio::test]
async fn a_session_goes_on_without_reasoning_that_the_server_cannot_open() {
    for route in routes().filter(|route| !route.through_genai || route.wire != Wire::Responses) {
        let replies = [Said::add("c1").after_reasoning(), Said::text("3")];
        let server = refusing(&route, SIGNATURE, cannot_decrypt(), &replies).await;
        let log = Log::default();
        let agent = with_tools(route.model(&server), Budget::new(), &log);
        let mut retries = agent.events().only([EventKind::Retry]);
        let mut chat = agent.session();
        assert_eq!(chat.run("first").await.unwrap(), "3", "{route:?}");
        let mut chat = agent.resume(chat.save()).unwrap();
        assert_eq!(chat.run("second").await.unwrap(), "3", "{route:?}");
        let seen = (server.requests().len(), waiting(&mut retries).len());
        assert_eq!((seen, log.lines().len()), ((4, 1), 1), "{route:?}");
    }
}

#[tokio::test]
async fn a_note_stands_for_an_image_whose_url_has_expired_and_the_other_media_stays() {
    let refusals = [
        refusal(400, &format!("Error while downloading {EXPIRED}.")),
        refusal(400, "Request contains an invalid argument."),
        refusal(403, "You do not have permission to access the File abc."),
    ];
    for route in own_routes() {
        for refused in refusals.clone() {
            let server = refusing(&route, "expired.png", refused, &[Said::text("ok")]).await;
            let agent = looking(route.model(&server));
            let mut retries = agent.events().only([EventKind::Retry]);
            let history = [png().into(), photo(EXPIRED), photo(FRESH)]
                .map(|content: Content| [Message::user(content), Message::assistant("Seen.")]);
            let run = agent.run("And?".into()).history(history.concat());
            let report = run.report().await;
            assert_eq!(report.result.unwrap(), "ok", "{route:?}");
            assert_eq!(media_counts(&report.messages), [1, 0, 0, 0, 1, 0, 0, 0]);
            assert_has(&server.requests()[1].text, "at a URL, is left out");
            let retry = payload(&retries.try_recv().unwrap()).to_string();
            assert!(!retry.contains("Zk3v9QpL0a"), "{retry}");
        }
    }
}

#[tokio::test]
async fn a_session_goes_on_with_a_model_that_does_not_take_its_old_media() {
    let mut chat = looking(script().say("Seen.")).session();
    let gif = Media::new(*b"GIF89a pixels", "image/gif");
    let both = Content::from(png()).with(gif);
    chat.run(both).await.unwrap();

    let route = Wire::Gemini.whole();
    let server = route.serve([Said::text("ok")]).await;
    let mut chat = looking(route.model(&server)).resume(chat.save()).unwrap();
    assert_eq!(chat.run("And?".into()).await.unwrap(), "ok");
    assert_eq!(chat.messages()[0].content().media(), [png()]);
    assert_has(chat.messages()[0].content(), "image/gif, 13 bytes, is left");
}

#[tokio::test]
async fn a_refusal_that_is_not_for_anything_old_fails_the_run_and_loses_nothing() {
    let route = Wire::Responses.whole();
    let refused = refusal(400, "Error while downloading the image.");
    let server = refusing(&route, "expired.png", refused, &[Said::text("ok")]).await;
    let mut chat = looking(route.model(&server)).session();
    chat.run(photo(FRESH)).await.unwrap();
    let before = chat.messages().to_vec();
    let error = chat.run(photo(EXPIRED)).await.unwrap_err();
    assert_eq!(model_failure(&error).status(), Some(400));
    assert_eq!(chat.messages().to_vec(), before);
}

#[tokio::test]
async fn an_outage_does_not_cost_a_session_the_media_that_its_fallback_cannot_take() {
    let outage = model_error(ModelErrorKind::Quota);
    let seeing = script().say("Seen.").fail(outage).repeat();
    let route = Wire::Gemini.whole();
    let server = route.serve([Said::text("guess")]).await;
    let mut chat = looking(seeing.or(route.model(&server))).session();
    let gif = Media::new(*b"GIF89a pixels", "image/gif");
    chat.run(gif.into()).await.unwrap();
    chat.run("And?".into()).await.unwrap_err();
    assert_eq!(media_counts(&chat.messages()), [1, 0]);
}

#[cfg(feature = "durable")]
#[tokio::test]
async fn a_stored_run_keeps_the_history_that_the_server_took() {
    let route = Wire::Responses.whole();
    let replies = [
        route.reply(&Said::add("c1").after_reasoning()),
        cannot_decrypt(),
        route.reply(&Said::add("c2")),
        refusal(402, "no credit"),
        route.reply(&Said::text("3")),
    ];
    let (server, log) = (route.serve_canned(replies).await, Log::default());
    let agent: Agent<String, String> = agent! {
        model route.model(&server);
        clone log;
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { log.add("add"); a + b }
    };
    let desk = agent.durable(&agent_core::Store::memory(), "desk");
    desk.run("key", "go".to_owned()).await.unwrap_err();
    desk.retry("key").await.unwrap();
    desk.run("key", "go".to_owned()).await.unwrap();
    let has_reasoning = |request: &server::Received| request.text.contains(SIGNATURE);
    let sent: Vec<bool> = server.requests().iter().map(has_reasoning).collect();
    assert_eq!(sent, [false, true, false, false, false]);
    assert_eq!(log.lines().len(), 2);
}

#[tokio::test]
async fn deepseek_takes_over_in_the_middle_of_a_tool_loop_under_any_name() {
    for route in routes().filter(|route| route.wire == Wire::Chat) {
        for (name, requests) in [("deepseek-v4-pro", 1), ("our-gateway", 2)] {
            let route = Route {
                name,
                ..route.clone()
            };
            let done = route.reply(&Said::text("done"));
            let server = Server::answering(move |request| {
                let lacks = |message: &Value| {
                    let reasoning = message["reasoning_content"].as_str();
                    message["role"] == "assistant" && reasoning.is_none_or(str::is_empty)
                };
                if request.body["messages"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(lacks)
                {
                    let words = "The `reasoning_content` in the thinking mode must be passed back \
                                 to the API.";
                    return refusal(400, words);
                }
                done.clone()
            })
            .await;
            let down = model_error(ModelErrorKind::Quota);
            let primary = script().call("add", one_and_two()).fail(down);
            let report = run_on(primary.or(route.model(&server)), &Log::default()).await;
            assert_eq!(report.result.unwrap(), "done", "{route:?}");
            assert_eq!(server.requests().len(), requests, "{route:?}");
        }
    }
}
