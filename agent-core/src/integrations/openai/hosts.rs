//! Tests of what goes to each host. No request is sent, since a host's name cannot be given to a
//! loopback server.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::OpenAi;
use super::chat::Chat;
use crate::integrations::provider::request::Outgoing;
use crate::integrations::provider::wire::Wire;
use crate::{Agent, Model, ModelError, Reply, Request};

struct Unsent(OpenAi, Arc<Mutex<Value>>);

impl Model for Unsent {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let chat = Chat(&self.0.settings);
        let (body, _) = chat.prepare(&Outgoing::new(request, "", chat.family(), None));
        *self.1.lock().unwrap() = body;
        Ok(Reply::text("1"))
    }
}

fn at(host: &str, name: &str) -> OpenAi {
    OpenAi::new(name)
        .base_url(format!("https://{host}/v1"))
        .max_tokens(9)
        .streaming(true)
}

#[tokio::test]
async fn each_host_gets_the_cap_the_format_and_the_options_that_it_takes() {
    let (old, new) = ("max_tokens", "max_completion_tokens");
    for (host, name, cap, format, has_options) in [
        ("api.openai.com", "m", new, "json_schema", true),
        ("eu.api.openai.com", "m", new, "json_schema", true),
        ("acme.openai.azure.com", "m", new, "json_schema", true),
        (
            "acme.openai.azure.com",
            "Mistral-Large",
            old,
            "json_schema",
            false,
        ),
        ("api.deepseek.com", "m", old, "json_object", true),
        ("api.mistral.ai", "m", old, "json_schema", false),
        (
            "api.openai.com.example",
            "mistral",
            old,
            "json_schema",
            true,
        ),
    ] {
        let body = Arc::<Mutex<Value>>::default();
        let agent = Agent::<&str, u8>::builder("a").model(Unsent(at(host, name), body.clone()));
        agent.build().unwrap().run("go").await.unwrap();
        let body = body.lock().unwrap();
        let sent = (
            &body[cap],
            &body["response_format"]["type"],
            body["stream_options"].is_object(),
        );
        assert_eq!(
            sent,
            (&json!(9), &json!(format), has_options),
            "{host}: {body}"
        );
    }
}

#[test]
fn azure_gets_a_key_in_its_own_header_and_a_token_as_a_bearer() {
    for (host, key, header) in [
        ("acme.openai.azure.com", "k", ("api-key", "k")),
        (
            "acme.openai.azure.com",
            "eyJ0",
            ("authorization", "Bearer eyJ0"),
        ),
        ("api.openai.com", "k", ("authorization", "Bearer k")),
    ] {
        let headers = Chat(&at(host, "m").settings).headers(Some(key));
        assert_eq!(headers, [(header.0, header.1.to_owned())]);
    }
}
