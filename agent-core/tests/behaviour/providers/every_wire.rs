//! What holds on every wire, whole and streamed, and through genai.

use ModelErrorKind::*;
use agent_core::Dialect;

use super::wires::*;
use super::*;
use crate::support::server::Ending;

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    sum: u32,
}

#[tokio::test]
async fn tools_run_and_their_results_go_back_in_order() {
    for route in routes() {
        let calls = Said::add("c1").and_call("c2", "add", json!({"a": 3, "b": 4}));
        let (server, log) = (
            route.serve([calls, Said::text("3 and 7")]).await,
            Log::default(),
        );
        let report = run_on(route.model(&server), &log).await;
        assert_eq!(
            report.result.map_err(|e| e.to_string()),
            Ok("3 and 7".to_owned()),
            "{route:?}"
        );
        assert_eq!(log.lines(), ["add 1 2", "add 3 4"], "{route:?}");
        let asked = route.asked(&server);
        assert_eq!(asked[1].results(), ["3", "7"], "{route:?}");
        assert_eq!(
            asked[0].tools[0].1["required"],
            json!(["a", "b"]),
            "{route:?}"
        );
    }
}

#[tokio::test]
async fn usage_counts_the_cache_in_the_input_and_reasoning_in_the_output() {
    for route in routes() {
        let server = route.serve([Said::add("c1"), Said::text("3")]).await;
        let usage = run_on(route.model(&server), &Log::default()).await.usage;
        let counts = (
            usage.input_tokens,
            usage.cached_input_tokens,
            usage.output_tokens,
        );
        assert_eq!(counts, (200, 80, 40), "{route:?}");
        // genai does not read Anthropic's count of thinking.
        if !(route.through_genai && route.wire == Wire::Messages) {
            assert_eq!(usage.reasoning_tokens, 10, "{route:?}");
        }
    }
}

#[tokio::test]
async fn a_typed_answer_is_asked_for_and_repaired_with_no_setting_for_tools_left_over() {
    for route in routes() {
        for dialect in [Dialect::Official, Dialect::Compatible, Dialect::Basic] {
            let route = Route {
                dialect,
                tool_choice: Some(ToolChoice::Auto),
                extra_body: Some(("parallel_tool_calls", false.into())),
                ..route.clone()
            };
            let replies = [
                Said::add("c1"),
                Said::text("three"),
                Said::text(r#"{"sum": 3}"#),
            ];
            let server = route.serve(replies).await;
            let agent: Agent<&str, Sum> = agent! {
                model route.model(&server);
                /// Add two numbers.
                tool add(a: i64, b: i64) -> i64 { a + b }
            };
            let sum = agent.run("go").await.map_err(|error| error.to_string());
            assert_eq!(sum, Ok(Sum { sum: 3 }), "{route:?}");
            let asked = route.asked(&server);
            assert_has(&asked[0].body, "sum");
            assert!(route.through_genai || asked[0].body["parallel_tool_calls"] == false);
        }
    }
}

#[tokio::test]
async fn streamed_text_reaches_subscribers_and_reasoning_does_not() {
    for route in routes().filter(|route| route.streaming) {
        let server = route
            .serve([Said::text("one two three").after_reasoning()])
            .await;
        let agent: Chat = agent! { model route.model(&server) };
        let mut updates = agent.events().only([EventKind::MessageUpdate]);
        assert_eq!(agent.run("go").await.unwrap(), "one two three");
        let deltas: Vec<_> = waiting(&mut updates)
            .iter()
            .map(|e| payload(e)["delta"].take())
            .collect();
        assert_eq!(deltas, ["one ", "two ", "three"], "{route:?}");
    }
}

#[tokio::test]
async fn reasoning_goes_back_in_the_next_turn_and_from_a_saved_session() {
    for route in routes() {
        let replies = [Said::add("c1").after_reasoning(), Said::text("3")];
        let server = route.serve(replies).await;
        let agent = with_tools(route.model(&server), Budget::new(), &Log::default());
        let mut chat = agent.session();
        chat.run("go").await.unwrap();
        agent
            .resume(chat.save())
            .unwrap()
            .run("again")
            .await
            .unwrap();
        let signed: Vec<_> = route
            .asked(&server)
            .iter()
            .map(Asked::has_signature)
            .collect();
        assert_eq!(signed, [false, true, true], "{route:?}");
    }
}

#[tokio::test]
async fn any_wire_takes_over_from_any_other_in_the_middle_of_a_tool_loop() {
    for first in routes() {
        for second in routes().filter(|second| second.streaming == first.streaming) {
            let called = first.reply(&Said::add("call:1/é").after_reasoning());
            let primary = first.serve_canned([called, refusal(503, "down")]).await;
            let fallback = second.serve([Said::add("c2"), Said::text("done")]).await;
            let (model, log) = (
                first.model(&primary).or(second.model(&fallback)),
                Log::default(),
            );
            let result = run_on(model, &log)
                .await
                .result
                .map_err(|error| error.to_string());
            assert_eq!(result, Ok("done".to_owned()), "{first:?} to {second:?}");
            assert_eq!(log.lines(), ["add 1 2", "add 1 2"]);
            let asked = second.asked(&fallback);
            assert_eq!(asked[1].results(), ["3", "3"], "{first:?} to {second:?}");
            assert!(
                !asked.iter().any(Asked::has_signature),
                "{first:?} to {second:?}"
            );
        }
    }
}

#[tokio::test]
async fn a_failure_has_its_kind_and_is_retried_only_if_it_may_pass() {
    for route in routes() {
        for (status, words, kind, attempts) in [
            (400, "no such field", BadRequest, 1),
            (400, "Incorrect API key provided", Authentication, 1),
            (401, "who are you", Authentication, 1),
            (402, "pay up", Quota, 1),
            (429, "slow down", RateLimit, 3),
            (503, "try later", Overloaded, 3),
            (413, "too big", ContextOverflow, 1),
            (
                400,
                "Input is too long for requested model",
                ContextOverflow,
                1,
            ),
            (
                400,
                "This model's maximum prompt length is 9",
                ContextOverflow,
                1,
            ),
            (
                400,
                "tokens to keep is greater than the context length",
                ContextOverflow,
                1,
            ),
            (
                400,
                "input is longer than the model's context length",
                ContextOverflow,
                1,
            ),
        ] {
            let server = Server::start([refusal(status, words)]).await;
            let error = failure_on(route.model(&server)).await;
            let failure = model_failure(&error);
            let seen = (failure.kind(), failure.status(), server.requests().len());
            assert_eq!(seen, (kind, Some(status), attempts), "{route:?}: {error}");
            assert_has(error, words);
        }
    }
}

#[tokio::test]
async fn the_servers_delay_reaches_the_error() {
    for route in routes() {
        let server = Server::start([refusal(429, "wait").header("retry-after", "90")]).await;
        let error = failure_on(route.model(&server)).await;
        assert_eq!(
            model_failure(&error).retry_after(),
            Some(secs(90)),
            "{route:?}"
        );
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn an_error_in_a_200_is_classified_by_its_body() {
    for route in routes() {
        let error = json!({"type": "error", "error": {"message": "pay up", "code": 402}});
        let mut events = route.events(&Said::text("a b"));
        events.truncate(2);
        events.push(error.clone());
        let reply = if route.streaming {
            route.stream_of(&events)
        } else {
            Canned::json(200, error)
        };
        let error = failure_on(route.model(&Server::start([reply]).await)).await;
        assert_eq!(model_failure(&error).kind(), Quota, "{route:?}: {error}");
    }
}

#[tokio::test]
async fn no_tool_runs_from_a_stream_that_ends_before_its_stop_reason() {
    for route in routes().filter(|route| route.streaming) {
        let events = route.events(&Said::add("c1"));
        let signs = [
            "finish_reason",
            "stop_reason",
            "finishReason",
            "response.completed",
        ];
        let is_end = |event: &Value| signs.iter().any(|sign| event.to_string().contains(sign));
        for length in 0..=events.iter().position(is_end).unwrap() {
            for ending in [Ending::Clean, Ending::Cut] {
                let cut = route.stream_of(&events[..length]).ending(ending);
                let server = Server::start([cut, route.reply(&Said::text("retried"))]).await;
                let log = Log::default();
                let result = run_on(route.model(&server), &log).await.result;
                let seen = (result.map_err(|error| error.to_string()), log.lines());
                assert_eq!(
                    seen,
                    (Ok("retried".to_owned()), vec![]),
                    "{route:?} at {length}"
                );
            }
        }
    }
}

#[tokio::test]
async fn a_stream_reads_the_same_a_byte_at_a_time() {
    for route in routes().filter(|route| route.streaming) {
        let server = Server::start([route.reply(&Said::text("né 日本 🦀")).bytewise()]).await;
        let result = run_on(route.model(&server), &Log::default()).await.result;
        assert_eq!(result.unwrap(), "né 日本 🦀", "{route:?}");
    }
}

#[tokio::test]
async fn a_gateways_413_in_html_is_mended_by_compaction() {
    for route in routes() {
        let replies = [Said::call("c1", "read", json!({})), Said::text("done")];
        let mut replies = replies.map(|said| route.reply(&said)).into_iter();
        let server = Server::answering(move |request| match request.text.len() {
            ..20_000 => replies.next().unwrap(),
            _ => Canned::new(413, "text/html", "<html><h1>413</h1>nginx</html>"),
        })
        .await;
        let agent: Chat = agent! {
            model route.model(&server);
            /// Read the file.
            tool read() -> String { "x".repeat(29_000) }
        };
        let seen = observed(&agent);
        assert_eq!(agent.run("go").await.unwrap(), "done", "{route:?}");
        assert_eq!((server.requests().len(), seen.lines().len()), (3, 0));
    }
}

#[tokio::test]
async fn a_total_beyond_its_parts_is_charged() {
    for route in routes() {
        let (mut whole, _) = route.forms(&Said::add("c1"));
        match route.wire {
            _ if route.streaming => continue,
            Wire::Messages if route.through_genai => continue,
            Wire::Gemini => whole["usageMetadata"]["totalTokenCount"] = 900.into(),
            _ => whole["usage"]["total_tokens"] = 900.into(),
        }
        let (server, log) = (
            Server::start([Canned::json(200, whole)]).await,
            Log::default(),
        );
        let agent = with_tools(route.model(&server), Budget::new().tokens(500), &log);
        let report = agent.run("go").report().await;
        assert_eq!(
            (report.usage.total_tokens(), log.lines()),
            (900, vec![]),
            "{route:?}"
        );
        assert_eq!(report.result.unwrap_err().stage(), Stage::BudgetExceeded);
    }
}

#[tokio::test]
async fn p11_the_key_is_sent_and_reaches_no_error_event_or_debug_output() {
    for route in routes() {
        let echo = format!("the key {KEY} is wrong");
        let in_a_200 = Canned::json(200, json!({"error": {"message": echo}}));
        for reply in [
            refusal(401, &echo),
            in_a_200,
            Canned::new(200, "text/html", echo),
        ] {
            let server = Server::start([reply]).await;
            let model = route.model(&server);
            let agent: Chat = agent! { model model.clone(); retry RetryPolicy::none() };
            let mut events = agent.events();
            let error = agent.run("go").await.unwrap_err();
            let shown = format!(
                "{error} {error:?} {model:?} {}",
                json!(waiting(&mut events))
            );
            assert!(!shown.contains(&KEY[8..]), "{route:?}: {shown}");
            let sent = server.requests().remove(0);
            assert!(
                sent.headers.values().any(|value| value.ends_with(KEY)),
                "{route:?}"
            );
        }
    }
}
