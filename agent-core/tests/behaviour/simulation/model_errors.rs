//! The errors that the simulated model gives.

use agent_core::prelude::*;

use crate::support::*;

/// No part of this may show anywhere.
pub const SECRET: &str = "Zq81hTr0Lm44wXyA9b2C";

pub fn model_errors() -> Vec<ModelError> {
    let plain = [
        ModelErrorKind::Transport,
        ModelErrorKind::ContextOverflow,
        ModelErrorKind::Quota,
        ModelErrorKind::RateLimit,
    ]
    .map(model_error);
    #[cfg(all(feature = "openai", feature = "anthropic"))]
    let plain = plain.into_iter().chain(from_providers::errors());
    Vec::from_iter(plain)
}

/// Sockets would make a seed unrepeatable, so the real clients meet their faults once, before the
/// first seed.
#[cfg(all(feature = "openai", feature = "anthropic"))]
mod from_providers {
    use super::*;
    use crate::support::server::{Canned, Ending, Server};

    #[tokio::main(flavor = "current_thread")]
    pub async fn errors() -> Vec<ModelError> {
        let key = format!("sk-{SECRET}");
        let error = |words: &str| {
            json!({
                "type": "error",
                "error": {"message": format!("{words} for {key}")}
            })
        };
        let stream = |body: String| Canned::new(200, "text/event-stream", body);
        let faults = [
            Canned::json(401, error("no access")),
            Canned::json(429, error("too many requests"))
                .header("retry-after", "3")
                .header("x-request-id", &key),
            Canned::json(400, error("prompt is too long")),
            Canned::new(200, "text/html", format!("<p>Sign in, {key}</p>")),
            stream(format!("event: error\ndata: {}\n\n", error("overloaded"))),
            stream(format!("data: {{\"id\": \"{key}")).ending(Ending::Cut),
            stream(format!("data: {{\"id\": \"{key}")),
        ];
        let mut errors = Vec::new();
        for fault in faults {
            let server = Server::start([fault]).await;
            let openai = OpenAi::new("m")
                .base_url(&server.url)
                .api_key(&key)
                .streaming(true);
            let anthropic = Anthropic::new("m")
                .base_url(&server.url)
                .api_key(&key)
                .streaming(true);
            for model in [AnyModel::new(openai), AnyModel::new(anthropic)] {
                let agent: Chat = agent! { model model; retry RetryPolicy::none() };
                errors.push(
                    agent
                        .run("go")
                        .await
                        .unwrap_err()
                        .find_source::<ModelError>()
                        .unwrap()
                        .clone(),
                );
            }
        }
        errors
    }
}
