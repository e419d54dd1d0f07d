//! A call of a server's tool has one effect.

use super::scripted::*;
use super::*;

const PAY: &str = "echo paid >>ledger";

#[cfg(feature = "durable")]
#[tokio::test]
async fn p17_a_retry_does_not_repeat_a_call_whose_server_died_before_it_answered() {
    let (sample, store) = (Scripted::new(), agent_core::Store::memory());
    let desk = async || {
        let server = sample.spawn().await;
        let agent: Agent<String, String> = agent! {
            model script().call("act", doing(&format!("{PAY}; exit 1"))).by_turn();
            tools server.tools().timeout(secs(10));
        };
        agent.durable(&store, "desk")
    };
    desk().await.run("key", "go".to_owned()).await.unwrap_err();
    let restarted = desk().await;
    restarted.retry("key").await.unwrap();
    let error = restarted.resume("key").await.unwrap_err();
    assert_eq!(sample.lines("ledger"), ["paid"]);
    assert_eq!(error.stage(), Stage::ToolFailed);
}

#[tokio::test]
async fn arguments_that_do_not_fit_the_schema_are_not_sent_to_a_lenient_server() {
    let schema = json!({"type": "object", "properties": {"account": {"type": "string"}}});
    let sample = Scripted::new().with_schema(schema);
    let paying = |account: Value, answer: &str| {
        let mut arguments = doing(&format!("{PAY}; {answer}"));
        arguments["account"] = account;
        arguments
    };
    let model = script()
        .call("act", paying(json!(7), "say 'no receipt was printed' true"))
        .call("act", paying(json!("7"), "say sent"))
        .say("done");
    let server = sample.spawn().await;
    let agent: Chat = agent! { model model; tools server.tools().timeout(secs(10)) };
    let report = agent.run("go").report().await;
    assert_eq!(sample.lines("ledger"), ["paid"]);
    assert_eq!(result_texts(&report.messages)[1], "sent");
    assert_eq!(report.result.unwrap(), "done");
}
