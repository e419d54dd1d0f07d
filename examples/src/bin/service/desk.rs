//! The agent that the service runs: a help desk with one tool and one inner agent.

use agent_core::prelude::*;
use examples::printable;

pub fn agent(real: Option<OpenAi>) -> Agent<String, String> {
    let model = |script: ScriptedModel| {
        real.clone()
            .map_or_else(|| AnyModel::new(script.repeat()), AnyModel::new)
    };
    let returns = agent! {
        "returns": String -> String;
        model model(ScriptedModel::new().say("It can be returned within 30 days."));
        prompt "Answer from this policy: any order can be returned within 30 days.";
    };
    agent! {
        "desk": String -> String;
        // One step that reads the request, since concurrent runs would share their place in a
        // longer script.
        model model(
            ScriptedModel::new().reply_with(|request| Ok(scripted_reply(request.messages())))
        );
        prompt "Tell customers where their order is and whether they can return it.";
        budget Budget::new().turns(8).time(Duration::from_secs(120));
        tools returns.as_tool("Ask about the returns policy.");

        /// Look up an order.
        #[repeatable]
        tool find_order(id: u64) -> Result<String, BoxError> {
            tokio::time::sleep(Duration::from_millis(if id == 99 { 60_000 } else { 50 })).await;
            if id == 13 {
                Err("the order database is down".into())
            } else {
                Ok(format!("Order {id} has shipped."))
            }
        }

        on_error |e| println!("error {} at {}: {}", e.id(), e.stage(), printable(e));
    }
}

fn scripted_reply(messages: &[Message]) -> Reply {
    if let [question] = messages {
        let question = question.content().text();
        let id = question
            .split(|c: char| !c.is_ascii_digit())
            .find_map(|digits| digits.parse::<u64>().ok());
        let Some(id) = id else {
            return Reply::text("What is the number of the order?");
        };
        return Reply::call("find_order", json!({"id": id}))
            .and_call("returns", json!({"input": question}));
    }
    let results = messages
        .iter()
        .filter(|message| matches!(message, Message::Tool(_)));
    Reply::text(
        results
            .map(|result| result.content().text())
            .collect::<Vec<_>>()
            .join(" "),
    )
}
