//! Requests that a user makes or changes.

use agent_core::prelude::*;
use agent_core::{Cost, Limiter, Price, ToolSpec};
use tokio::time::Instant;

use super::{billed, texts};
use crate::support::*;

#[tokio::test]
async fn a_model_gets_all_the_parts_of_a_request_that_is_made_with_no_agent() {
    let model = script().reply_with(|request| Ok(Reply::text(*request.context::<&str>().unwrap())));
    let schema = json!({"type": "object"});
    let request = Request::builder()
        .prompt("Be brief.")
        .messages([Message::user("Hello.")])
        .tools([ToolSpec::new("look", "Look.", schema.clone())])
        .output_schema(Some(schema.clone()))
        .context("acme");
    let reply = model.complete(request.build()).await.unwrap();
    assert_eq!(reply.message().content(), "acme");

    let got = model.requests().remove(0);
    assert!(got.system.starts_with("Be brief.") && got.system.ends_with(&schema.to_string()));
    assert_eq!(texts(&got.messages), ["Hello."]);
    assert_eq!(
        (got.tools[0].name(), got.output_schema),
        ("look", Some(schema))
    );
}

#[tokio::test(start_paused = true)]
async fn a_failover_a_price_and_a_limiter_work_with_no_agent() {
    let down = script().fail(model_error(ModelErrorKind::Quota));
    let up = script().reply(billed(Reply::text("done")));
    let key = Limiter::new().requests_per_minute(6);
    let model = down
        .or(up)
        .priced(Price::per_million(1.0, 10.0))
        .limited(&key);
    let (request, start) = (Request::builder(), Instant::now());
    let reply = model.complete(request.build()).await.unwrap();
    assert_eq!(reply.message().content(), "done");
    assert_eq!(reply.spent().cost, Some(Cost::dollars(0.002)));
    assert_eq!(start.elapsed().as_secs(), 10);
}

/// Passes on only the latest message, under a prompt of its own.
struct Forgetful<M>(M);

impl<M: Model> Model for Forgetful<M> {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let latest = request.messages().last().cloned();
        let changed = request.to_builder().prompt("Forget.").messages(latest);
        self.0.complete(changed.build()).await
    }
}

#[tokio::test]
async fn a_changed_request_stays_in_its_run_and_keeps_what_was_not_changed() {
    let inner = script().reply(billed(Reply::text(r#"{"value": 7}"#)));
    let agent: Agent<&str, u8> = agent! {
        model Forgetful(inner.clone().priced(Price::per_million(1.0, 10.0)));
        prompt "Remember.";
        /// Add two numbers.
        tool add(a: i64, b: i64) -> i64 { a + b }
    };
    let mut bills = agent.events().only([EventKind::Usage]);
    let history = [Message::user("old"), Message::assistant("yes")];
    let report = agent.run("new").history(history).report().await;
    assert_eq!((report.result.unwrap(), report.messages.len()), (7, 4));
    assert_eq!(waiting(&mut bills).len(), 1);
    assert_eq!(report.usage.cost, Some(Cost::dollars(0.002)));

    let got = inner.requests().remove(0);
    assert!(got.system.starts_with("Forget.") && got.system.contains("schema"));
    assert_eq!((texts(&got.messages), got.tools.len()), (vec!["new"], 1));
}
