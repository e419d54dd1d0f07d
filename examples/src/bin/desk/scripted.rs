//! A stand-in for a model, which goes by a few words in the customer's message.

use agent_core::prelude::*;
use agent_core::{Request, ToolResult, Value};

const HELP: &str = "I am a scripted model. I can find an order, refund one, or send your parcels to \
    another address.";

pub struct Scripted;

impl Model for Scripted {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let messages = request.messages();
        let asked = messages.iter().rfind(|it| matches!(it, Message::User(_)));
        let asked = asked.map_or("", |message| message.content().text());
        let reply = match messages.last() {
            Some(Message::Tool(result)) => after_call(asked, result),
            _ => first_reply(asked),
        };
        for word in reply.message().content().text().split_inclusive(' ') {
            request.stream_text(word).await;
            tokio::time::sleep(Duration::from_millis(60)).await;
        }
        Ok(reply)
    }
}

fn first_reply(asked: &str) -> Reply {
    let mut numbers = asked.split(|c: char| !c.is_ascii_digit());
    match (
        asked.split_once(" to "),
        numbers.find_map(|it| it.parse::<u64>().ok()),
    ) {
        (Some((before, address)), _) if before.contains("parcels") => {
            let address = address.trim_end_matches('.');
            Reply::call("change_address", json!({"address": address}))
        }
        (_, Some(id)) => {
            Reply::text("Let me look that up.").and_call("find_order", json!({"id": id}))
        }
        _ => Reply::text(HELP),
    }
}

fn after_call(asked: &str, result: &ToolResult) -> Reply {
    let text = result.content().text();
    if result.is_error() {
        return Reply::text("I have not done that. Is there anything else?");
    }
    let Ok(order) = text.parse::<Value>() else {
        return Reply::text(text.lines().next().unwrap_or_default());
    };
    let field = |name| order[name].as_str().unwrap_or_default();
    match asked.to_lowercase().contains("refund") {
        true => Reply::text(format!("I am sorry about the {}.", field("item"))).and_call(
            "refund",
            json!({"order": order["id"], "cents": order["paid_cents"]}),
        ),
        false => Reply::text(format!(
            "Your {} is at {}, and should be with you tomorrow before noon.",
            field("item"),
            field("place")
        )),
    }
}
