//! Histories that servers would refuse as they are, and the prefix that they bill less for. The
//! servers here answer 400 to a request that breaks a rule.

use agent_core::Dialect;

use super::wires::*;
use super::*;

#[tokio::test]
async fn a_session_goes_on_after_an_empty_answer_to_a_tools_result() {
    for route in routes() {
        for empty in ["", " \n"] {
            let replies = [Said::add("c1"), Said::text(empty), Said::text("now")];
            let server = route.serve(replies).await;
            let agent = with_tools(route.model(&server), Budget::new(), &Log::default());
            let mut chat = agent.session();
            assert_eq!(chat.run("first").await.unwrap().trim(), "", "{route:?}");
            let answer = chat.run("second").await.map_err(|error| error.to_string());
            assert_eq!(answer, Ok("now".to_owned()), "{route:?}");
            assert_eq!(chat.messages()[3].content().text().trim(), "");
        }
    }
}

#[tokio::test]
async fn a_session_goes_on_after_a_run_that_ended_at_a_failed_tool() {
    for route in routes() {
        let server = route
            .serve([Said::call("c1", "broken", json!({})), Said::text("now")])
            .await;
        let mut chat = with_tools(route.model(&server), Budget::new(), &Log::default()).session();
        assert_eq!(
            chat.run("first").await.unwrap_err().stage(),
            Stage::ToolFailed
        );
        let answer = chat.run("second").await.map_err(|error| error.to_string());
        assert_eq!(answer, Ok("now".to_owned()), "{route:?}");
        assert_eq!(chat.messages().len(), 5);
    }
}

#[tokio::test]
async fn roles_alternate_around_a_summary() {
    for route in routes() {
        let [answer, summary] = ["answer", "the gist"].map(|text| route.reply(&Said::text(text)));
        let mut replies = vec![answer.clone(); 4];
        replies.extend([refusal(400, "prompt is too long"), summary, answer]);
        let server = route.serve_canned(replies).await;
        let agent: Agent<String, String> = agent! {
            model route.model(&server);
            compaction Compaction::summarize();
        };
        let mut chat = agent.session();
        for _ in 0..5 {
            let answer = chat
                .run("word ".repeat(200))
                .await
                .map_err(|error| error.to_string());
            assert_eq!(answer, Ok("answer".to_owned()), "{route:?}");
        }
        assert_has(&route.asked(&server)[6].body, "the gist");
    }
}

fn is_mistrals(id: &str) -> bool {
    id.len() == 9 && id.chars().all(|c| c.is_ascii_alphanumeric())
}

/// A model whose history has these ids by the time that it fails.
fn leaving_ids(ids: &[&str]) -> ScriptedModel {
    let call = |id: &&str| ToolCall::new("add", one_and_two().to_string()).with_id(*id);
    let reply = Reply::default().with_calls(ids.iter().map(call));
    script()
        .reply(reply)
        .fail(model_error(ModelErrorKind::Quota))
}

#[tokio::test]
async fn mistral_gets_distinct_ids_of_its_own_form_and_keeps_those_that_have_it() {
    for route in routes().filter(|route| route.wire == Wire::Chat) {
        let route = Route {
            name: "mistral-large-latest",
            ..route
        };
        let server = route.serve([Said::text("done")]).await;
        let ids = [
            "toolu_01AAAAAAAAAA1",
            "toolu_01AAAAAAAAAA2",
            "Abc123Xyz",
            "x",
        ];
        let report = run_on(leaving_ids(&ids).or(route.model(&server)), &Log::default()).await;
        assert_eq!(report.result.unwrap(), "done");
        let asked = route.asked(&server).remove(0);
        assert!(asked.call_ids().into_iter().all(is_mistrals), "{asked:?}");
        assert_eq!(asked.call_ids()[2], "Abc123Xyz");
        assert_eq!(report.messages[1].tool_calls()[0].id(), ids[0]);
    }
}

#[tokio::test]
async fn mistral_under_another_name_is_known_by_its_refusal() {
    let route = Wire::Chat.whole();
    let server = Server::answering(|request| {
        if Asked::read(Wire::Chat, &request.body)
            .call_ids()
            .into_iter()
            .all(is_mistrals)
        {
            says("done")
        } else {
            refusal(
                400,
                "Tool call id was call_1 but must be a-z, A-Z, 0-9, with a length of 9.",
            )
        }
    })
    .await;
    let model = route.model(&server);
    for requests in [2, 3] {
        let report = run_on(leaving_ids(&["call_1"]).or(model.clone()), &Log::default()).await;
        assert_eq!(
            (report.result.unwrap().as_str(), server.requests().len()),
            ("done", requests)
        );
    }
}

#[tokio::test]
async fn ids_are_cut_or_escaped_for_the_servers_that_limit_them() {
    let long = ["1", "2"].map(|end| "x".repeat(80) + end);
    for (wire, length) in [
        (Wire::Chat, 40),
        (Wire::Responses, 64),
        (Wire::Messages, 64),
    ] {
        let route = Route {
            dialect: Dialect::Official,
            ..wire.whole()
        };
        let server = route.serve([Said::text("done")]).await;
        let model = leaving_ids(&[&long[0], &long[1], "a.b", "a_2eb"]).or(route.model(&server));
        run_on(model, &Log::default()).await.result.unwrap();
        let asked = route.asked(&server).remove(0);
        assert!(
            asked.call_ids().iter().all(|id| id.len() <= length),
            "{asked:?}"
        );
        assert_eq!(asked.call_ids().contains(&"a.b"), wire != Wire::Messages);
    }
}

#[tokio::test]
async fn gemini_over_chat_completions_gets_a_signature_on_the_first_call_of_another_model() {
    let route = Route {
        name: "google/gemini-3.8-flash",
        ..Wire::Chat.whole()
    };
    let server = route.serve([Said::text("done")]).await;
    let model = leaving_ids(&["a", "b"]).or(route.model(&server));
    run_on(model, &Log::default()).await.result.unwrap();
    let calls = &route.asked(&server)[0].history[1]["tool_calls"];
    let signature = |call: &Value| call["extra_content"]["google"]["thought_signature"].clone();
    assert_eq!(signature(&calls[0]), "skip_thought_signature_validator");
    assert_eq!(signature(&calls[1]), Value::Null);
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Verdict {
    #[allow(dead_code, reason = "only its schema matters")]
    fine: bool,
}

#[tokio::test]
async fn each_request_of_a_session_begins_with_the_whole_of_the_one_before() {
    let setups = [
        ("m", Dialect::Compatible, None),
        ("m", Dialect::Official, Some(ToolChoice::RequiredFirstTurn)),
        ("mistral-small", Dialect::Official, None),
    ];
    for (route, (name, dialect, tool_choice)) in
        routes().flat_map(|route| setups.clone().map(|setup| (route.clone(), setup)))
    {
        let route = Route {
            name,
            dialect,
            tool_choice,
            ..route
        };
        let verdict = Said::text(r#"{"fine": true}"#);
        let server = route
            .serve([
                Said::add("c1")
                    .and_call("c2", "no such tool", json!({}))
                    .after_reasoning(),
                Said::text("Once more.").and_call("c1", "add", json!({"b": 1, "a": 2.0})),
                verdict.clone().after_reasoning(),
                Said::call("", "broken", json!({})),
                Said::add("c3"),
                verdict,
            ])
            .await;
        let agent: Agent<&str, Verdict> = agent! {
            model route.model(&server);
            prompt "Judge.";
            /// Add two numbers.
            tool add(a: i64, b: i64) -> i64 { a + b }
            /// Fail.
            tool broken() -> Result<(), DbDown> { Err(DbDown) }
        };
        let mut chat = agent.session();
        chat.run("first").await.unwrap();
        chat.run("second").await.unwrap_err();
        agent
            .resume(chat.save())
            .unwrap()
            .run("third")
            .await
            .unwrap();

        let asked = route.asked(&server);
        assert_eq!(asked.len(), 6, "{route:?}");
        for pair in asked.windows(2) {
            let [earlier, later] = [&pair[0], &pair[1]].map(prefix);
            assert!(
                later.starts_with(&earlier),
                "{route:?}\n{earlier:#?}\n{later:#?}"
            );
        }
    }
}

/// What a server caches, piece by piece. Anthropic's last message may gain blocks.
fn prefix(asked: &Asked) -> Vec<String> {
    let pieces = asked
        .history
        .iter()
        .flat_map(|item| match item["content"].as_array() {
            Some(blocks) => blocks
                .iter()
                .map(|block| format!("{}{block}", item["role"]))
                .collect(),
            None => vec![item.to_string()],
        });
    let fixed = [asked.body["tools"].to_string(), asked.system.clone()];
    fixed.into_iter().chain(pieces).collect()
}
