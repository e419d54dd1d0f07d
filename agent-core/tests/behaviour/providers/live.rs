//! Against real servers: `scripts/local-model start`, then `eval "$(scripts/local-model env)"`, then `-- --ignored live`.
//!
//! The model is tiny, so these check the mechanics and not its wisdom.

use super::*;

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see the top of {}", file!()))
}

fn live(server: &str) -> OpenAi {
    OpenAi::new(variable("LIVE_MODEL")).base_url(variable(server) + "/v1").temperature(0.0).max_tokens(300)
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
    assert_eq!(log.lines().first().map(String::as_str), Some("add 17 25"), "{report:#?}");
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
async fn ollama_gives_typed_output() {
    #[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
    #[serde(rename_all = "lowercase")]
    enum Team {
        Billing,
        Shipping,
    }
    let agent: Agent<&str, Team> = agent! { model live("LIVE_OLLAMA_URL"); prompt "Route the ticket to a team." };
    let report = agent.run("My card was charged twice.").report().await;
    assert!(report.result.is_ok() && report.turns == 1, "{report:#?}");
}

#[tokio::test]
#[ignore = "needs Ollama"]
async fn ollama_tells_of_an_unknown_model_in_its_own_words() {
    let error = failure_on(OpenAi::new("no-such-model").base_url(variable("LIVE_OLLAMA_URL") + "/v1")).await;
    assert_eq!(error.stage(), Stage::LlmCallFailed);
    assert_has(error, "model 'no-such-model' not found");
}
