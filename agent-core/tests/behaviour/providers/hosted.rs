//! A smoke test for anyone who has a key. Each costs a few requests:
//!
//! `cargo test -p agent-core --all-features --test behaviour -- --ignored hosted::anthropic`
//!
//! `SMOKE_MODEL` names another model. The maintainers have not run these.

use super::*;

#[derive(Debug, serde::Deserialize, schemars::JsonSchema)]
struct Stock {
    count: u32,
}

fn name(default: &str) -> String {
    std::env::var("SMOKE_MODEL").unwrap_or(default.to_owned())
}

/// A tool call, a typed answer, and a second run from the saved session.
async fn smoke(models: [impl Model; 2]) {
    for model in models {
        let agent: Agent<&str, Stock> = agent! {
            model model;
            /// How many of an item are in stock.
            tool stock(item: String) -> u32 { if item.contains("bolt") { 4817 } else { 92 } }
        };
        let mut chat = agent.session();
        let report = chat.run("How many bolts are in stock?").report().await;
        assert_eq!(report.result.unwrap().count, 4817);
        assert!(report.usage.input_tokens > 0 && report.usage.output_tokens > 0);
        let mut chat = agent.resume(chat.save()).unwrap();
        assert_eq!(chat.run("And washers?").await.unwrap().count, 92);
    }
}

#[tokio::test]
#[ignore = "needs OPENAI_API_KEY"]
async fn openai_chat_completions_works() {
    let model = OpenAi::from_env(name("gpt-5.4-mini")).unwrap();
    smoke([model.clone(), model.streaming(true)]).await;
}

#[tokio::test]
#[ignore = "needs OPENAI_API_KEY"]
async fn openai_responses_works() {
    let model = OpenAi::from_env(name("gpt-6-luna")).unwrap().responses();
    smoke([model.clone(), model.streaming(true)]).await;
}

#[tokio::test]
#[ignore = "needs ANTHROPIC_API_KEY"]
async fn anthropic_works() {
    let model = Anthropic::from_env(name("claude-sonnet-5-5")).unwrap();
    smoke([model.clone(), model.streaming(true)]).await;
}

#[tokio::test]
#[ignore = "needs GEMINI_API_KEY"]
async fn gemini_works() {
    let model = agent_core::Gemini::from_env(name("gemini-3.8-flash")).unwrap();
    smoke([model.clone(), model.streaming(true)]).await;
}

#[cfg(feature = "genai")]
#[tokio::test]
#[ignore = "needs SMOKE_MODEL, and the key that genai reads for it"]
async fn genai_works() {
    let client = agent_core::Genai::client_builder()
        .unwrap()
        .build()
        .unwrap();
    let model = agent_core::Genai::new(client, std::env::var("SMOKE_MODEL").expect("SMOKE_MODEL"));
    smoke([model.clone(), model.streaming(true)]).await;
}
