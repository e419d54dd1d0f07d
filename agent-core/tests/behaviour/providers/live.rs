//! Against real servers: `scripts/local-model start`, then `eval "$(scripts/local-model env)"`,
//! then `-- --ignored live`.
//!
//! The model is tiny, so these check the mechanics and not its wisdom.

use super::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see the top of {}", file!()))
}

fn live(server: &str) -> OpenAi {
    OpenAi::new(variable("LIVE_MODEL"))
        .base_url(variable(server) + "/v1")
        .temperature(0.0)
        .max_tokens(300)
}

fn llama() -> OpenAi {
    live("LIVE_LLAMA_URL").extra_body("parallel_tool_calls", false)
}

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Sum {
    sum: i64,
}

async fn adds_with_a_tool(model: impl Model) {
    let log = Log::default();
    let agent: Agent<&str, Sum> = agent! {
        model model;
        clone log;
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { log.add(format!("add {a} {b}")); a + b }
    };
    let report = agent.run("Add 17 and 25.").report().await;
    assert_eq!(
        log.lines().first().map(String::as_str),
        Some("add 17 25"),
        "{report:#?}"
    );
    assert!(report.usage.input_tokens > 0 && report.usage.output_tokens > 0);
    println!("the model's sum: {}", report.result.unwrap().sum);
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn llama_calls_a_tool_and_gives_a_typed_answer() {
    adds_with_a_tool(llama().tool_choice(ToolChoice::RequiredFirstTurn)).await;
}

#[tokio::test]
#[ignore = "needs Ollama"]
async fn ollama_gives_typed_output_in_both_formats() {
    routes_a_ticket(live("LIVE_OLLAMA_URL")).await;
    routes_a_ticket(live("LIVE_OLLAMA_URL").responses()).await;
}

async fn routes_a_ticket(model: impl Model) {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Team {
        Billing,
        Shipping,
    }
    let agent: Agent<&str, Team> = agent! { model model; prompt "Route the ticket to a team." };
    let report = agent.run("My card was charged twice.").report().await;
    assert!(report.result.is_ok() && report.turns == 1, "{report:#?}");
}

#[tokio::test]
#[ignore = "needs Ollama"]
async fn ollama_tells_of_an_unknown_model_in_its_own_words() {
    let error =
        failure_on(OpenAi::new("no-such-model").base_url(variable("LIVE_OLLAMA_URL") + "/v1"))
            .await;
    assert_eq!(error.stage(), Stage::LlmCallFailed);
    assert_has(error, "model 'no-such-model' not found");
}

fn llama_messages() -> Anthropic {
    Anthropic::new(variable("LIVE_MODEL"))
        .base_url(variable("LIVE_LLAMA_URL"))
        .temperature(0.0)
        .max_tokens(300)
}

/// Left to itself, the tiny model would call its tool for ever.
struct CallThenAnswer(AnyModel, AnyModel);

impl Model for CallThenAnswer {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        if request.is_first_turn() {
            &self.0
        } else {
            &self.1
        }
        .complete(request)
        .await
    }
}

/// Three wire formats, whole and streamed.
fn every_way(with_tools: bool) -> impl Iterator<Item = AnyModel> {
    [false, true].into_iter().flat_map(move |streaming| {
        let (chat, responses) = (
            llama().streaming(streaming),
            llama().responses().streaming(streaming),
        );
        let messages = llama_messages().streaming(streaming);
        if with_tools {
            [
                AnyModel::new(chat.tool_choice(ToolChoice::Required)),
                AnyModel::new(responses.tool_choice(ToolChoice::Required)),
                AnyModel::new(messages.tool_choice(ToolChoice::Required)),
            ]
        } else {
            // llama.cpp's Messages API ignores a `tool_choice` of none.
            [
                AnyModel::new(chat.extra_body("tools", ())),
                AnyModel::new(responses.extra_body("tools", ())),
                AnyModel::new(messages.extra_body("tools", ())),
            ]
        }
    })
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn llama_runs_a_tool_in_every_format_streamed_and_whole() {
    for (calling, answering) in every_way(true).zip(every_way(false)) {
        runs_a_tool(CallThenAnswer(calling, answering)).await;
    }
}

async fn runs_a_tool(model: impl Model) {
    let log = Log::default();
    let agent: Chat = agent! {
        model model;
        clone log;
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { log.add(a + b); a + b }
    };
    let report = agent.run("Add 17 and 25.").report().await;
    assert!(
        report.result.is_ok() && log.lines().first().is_some_and(|sum| sum == "42"),
        "{report:#?}"
    );
    assert!(report.usage.input_tokens > 0 && report.usage.output_tokens > 0);
}

#[cfg(feature = "genai")]
#[tokio::test]
#[ignore = "needs llama.cpp and Ollama"]
async fn the_genai_adapter_runs_a_tool_on_llama_and_gives_typed_output_on_ollama() {
    use genai::adapter::AdapterKind;
    let on = |url: String, kind| {
        super::adapter::pointed_at(&url, kind, &variable("LIVE_MODEL"))
            .temperature(0.0)
            .max_tokens(300)
    };
    for streaming in [false, true] {
        let calling = on(variable("LIVE_LLAMA_URL") + "/v1", AdapterKind::OpenAI);
        let calling = calling
            .tool_choice(ToolChoice::Required)
            .streaming(streaming);
        let answering = llama().extra_body("tools", ());
        runs_a_tool(CallThenAnswer(
            AnyModel::new(calling),
            AnyModel::new(answering),
        ))
        .await;
        routes_a_ticket(
            on(variable("LIVE_OLLAMA_URL") + "/v1", AdapterKind::OpenAI).streaming(streaming),
        )
        .await;
    }
}

#[tokio::test]
#[ignore = "needs llama.cpp and Ollama"]
async fn responses_keeps_a_conversation_and_knows_a_cut_reply_on_both_servers() {
    for server in ["LIVE_LLAMA_URL", "LIVE_OLLAMA_URL"] {
        for streaming in [false, true] {
            let model = live(server).responses().streaming(streaming);
            let agent: Chat = agent! { model model.clone() };
            // The first reply is another model's, so it goes back as plain text.
            let messages = [Message::user("Hello."), Message::assistant("Hello!")];
            let mut chat = agent.resume(saved(&messages)).unwrap();
            assert_has(
                chat.run("What is the capital of France?").await.unwrap(),
                "Paris",
            );
            assert_has(
                chat.run("What is the capital of Italy?").await.unwrap(),
                "Rome",
            );

            let agent: Chat = agent! { model model.max_tokens(5) };
            let error = agent.run("Tell a long story.").await.unwrap_err();
            assert_eq!(model_failure(&error).kind(), ModelErrorKind::Truncated);
        }
    }
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn llamas_cache_serves_nearly_all_of_the_request_before() {
    let (field, steady) = ("chat_template_kwargs", json!({"steady": true}));
    let chat = llama()
        .tool_choice(ToolChoice::Required)
        .extra_body(field, steady.clone());
    let messages = llama_messages()
        .tool_choice(ToolChoice::Required)
        .extra_body(field, steady);
    for model in [
        AnyModel::new(chat.clone()),
        AnyModel::new(chat.responses()),
        AnyModel::new(messages),
    ] {
        let agent: Agent<String, String> = agent! {
            model model;
            budget Budget::new().turns(2);
            /// Add two numbers.
            tool add(a: i64, b: i64) -> i64 { a + b }
        };
        let (mut chat, mut billed) = (agent.session(), agent.events().only([EventKind::Usage]));
        for sum in ["17 and 25", "3 and 4"] {
            let report = chat
                .run(format!("Add {sum}. Reply with a <tool_call>."))
                .report()
                .await;
            assert_eq!(report.turns, 2, "{report:#?}");
        }
        let usages: Vec<_> = waiting(&mut billed)
            .iter()
            .map(|e| payload(e)["usage"].take())
            .collect();
        assert_eq!(usages.len(), 4);
        for pair in usages.windows(2) {
            let [read, cached] = [&pair[0]["input_tokens"], &pair[1]["cached_input_tokens"]];
            println!("{cached} cached of the {read} before");
            assert!(
                cached.as_f64().unwrap() >= 0.9 * read.as_f64().unwrap(),
                "{usages:?}"
            );
        }
    }
}

fn saved(messages: &[Message]) -> String {
    let turns = messages.len() / 2;
    json!({
        "format": "agent-core session", "version": 1, "id": "s", "turns": turns,
        "messages": messages
    })
    .to_string()
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn a_real_overflow_is_mended_unless_the_input_alone_is_too_large() {
    let old_turn = [
        Message::user("I walked the dog today. ".repeat(40)),
        Message::assistant("Noted."),
    ];
    let messages: Vec<_> = old_turn.iter().cycle().take(12).cloned().collect();
    for model in every_way(false) {
        let agent: Agent<String, String> = agent! { model model };
        let (seen, mut compactions) = (
            observed(&agent),
            agent.events().only([EventKind::Compaction]),
        );
        let mut chat = agent.resume(saved(&messages)).unwrap();
        chat.run("What is the capital of France?".to_owned())
            .await
            .unwrap();
        assert!(compactions.try_recv().is_some() && seen.lines().is_empty());

        let (before, error) = (
            chat.messages(),
            chat.run("word ".repeat(3000)).await.unwrap_err(),
        );
        assert_eq!(
            model_failure(&error).kind(),
            ModelErrorKind::ContextOverflow
        );
        assert_eq!(
            (seen.lines(), chat.messages()),
            (vec!["llm_call_failed".to_owned()], before)
        );
    }
}

struct KillOnDrop(std::process::Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = (self.0.kill(), self.0.wait());
    }
}

/// A llama.cpp server of this test's own, to kill.
async fn own_server() -> (KillOnDrop, String) {
    let url = crate::support::server::dead_port().0;
    let mut command = std::process::Command::new(variable("LIVE_LLAMA_SERVER"));
    command.args([
        "-m",
        &variable("LIVE_GGUF"),
        "--host",
        "127.0.0.1",
        "--port",
        url.rsplit(':').next().unwrap(),
    ]);
    let quiet = std::process::Stdio::null;
    let server = KillOnDrop(
        command
            .args(["-c", "1024", "-t", "1", "--offline"])
            .stdout(quiet())
            .stderr(quiet())
            .spawn()
            .unwrap(),
    );
    let patience = RetryPolicy::new()
        .retries(200)
        .backoff(Duration::from_millis(250), Duration::from_millis(250));
    let probe: Chat = agent! {
        model OpenAi::new("m").base_url(format!("{url}/v1")).max_tokens(1);
        retry patience
    };
    assert_eq!(
        model_failure(&probe.run("Tell a story.").await.unwrap_err()).kind(),
        ModelErrorKind::Truncated
    );
    (server, url)
}

#[tokio::test]
#[ignore = "needs llama.cpp"]
async fn a_server_killed_mid_stream_gives_an_error_or_a_failover_and_never_half_an_answer() {
    for with_fallback in [false, true] {
        let (server, url) = own_server().await;
        let server = std::sync::Mutex::new(Some(server));
        let model = if with_fallback {
            AnyModel::new(
                Anthropic::new("m")
                    .base_url(url)
                    .streaming(true)
                    .or(script().say("the fallback's answer")),
            )
        } else {
            AnyModel::new(OpenAi::new("m").base_url(url + "/v1").streaming(true))
        };
        let agent: Chat = agent! {
            model model;
            retry RetryPolicy::none();
            on_event(message_update) |_| drop(server.lock().unwrap().take());
        };
        match agent.run("Tell a long story about a dragon.").await {
            Ok(answer) => assert_eq!(answer, "the fallback's answer"),
            Err(error) => {
                assert_eq!(
                    (with_fallback, model_failure(&error).kind()),
                    (false, ModelErrorKind::Transport)
                );
                assert_ne!(model_failure(&error).partial_text().unwrap(), "");
            }
        }
    }
}

#[tokio::test]
#[ignore = "needs llama.cpp with a vision model"]
async fn a_vision_model_reads_a_receipt() {
    let receipt = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/receipts/cafe.png");
    let receipt = agent_core::Media::read(receipt).unwrap();
    let question = Content::from("What is the total on this receipt?").with(receipt);
    let agent = agent! { "reader": Content -> String; model live("LIVE_VISION_URL") };
    assert_has(agent.run(question).await.unwrap(), "7.75");
}
