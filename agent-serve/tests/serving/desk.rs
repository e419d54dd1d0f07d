//! The agent behind the chats and the consoles under test. A message is the script of its model.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use agent_core::prelude::*;
use agent_core::{Check, Content, Durable, Model, OutcomeUnknown, Request, Store, Value};
use agent_serve::{Chat, ChatInput, Console, Operator, Visitor};
use axum::http::request::Parts;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::sleep;

/// It is in every error, and in all else that a visitor must not see.
pub const SECRET: &str = "s3cret";

/// Acts out the user's last message, which has a line for each turn. A line's parts are joined by `&`:
///
/// | Part | The model |
/// |---|---|
/// | `say WORDS`, `think WORDS` | streams them as text or as reasoning, a word in 60 ms |
/// | `call TOOL JSON` | calls the tool |
/// | `stumble`, `fail` | fails here the first time that it acts this script, for a moment or for good |
/// | `recite` | says all that it has been sent |
#[derive(Clone, Default)]
pub struct Actor {
    failed_scripts: Arc<Mutex<HashSet<String>>>,
}

impl Model for Actor {
    fn name(&self) -> &str {
        "actor"
    }

    fn accepts(&self, _: &str) -> bool {
        true
    }

    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        let messages = request.messages();
        let is_script = |message: &Message| {
            let first = message.content().text().split([' ', '\n']).next();
            matches!(message, Message::User(_))
                && matches!(first, Some("say" | "think" | "call" | "fail" | "recite"))
        };
        let script_at = messages
            .iter()
            .rposition(is_script)
            .expect("no message is a script");
        let replies = messages[script_at..]
            .iter()
            .filter(|it| matches!(it, Message::Assistant(_)));
        let line = messages[script_at]
            .content()
            .text()
            .lines()
            .nth(replies.count());
        let (mut said, mut calls) = (String::new(), Vec::new());
        for part in line.unwrap_or("say Done.").split(" & ") {
            let (verb, rest) = part.split_once(' ').unwrap_or((part, ""));
            let fails = || {
                self.failed_scripts
                    .lock()
                    .unwrap()
                    .insert(messages[script_at].content().to_string())
            };
            match verb {
                "say" | "think" => {
                    for word in rest.split_inclusive(' ') {
                        if verb == "say" {
                            request.stream_text(word).await;
                            said += word;
                        } else {
                            request.stream_reasoning(word).await;
                        }
                        sleep(Duration::from_millis(60)).await;
                    }
                }
                "call" => calls.push(rest.split_once(' ').unwrap_or((rest, "{}"))),
                "stumble" if fails() => {
                    return Err(ModelError::new(ModelErrorKind::Overloaded, SECRET));
                }
                "fail" if fails() => return Err(ModelError::new(ModelErrorKind::Quota, SECRET)),
                "recite" => said = recital(messages),
                _ => {}
            }
        }
        let with_call = |reply: Reply, (tool, json): (&str, &str)| {
            reply.and_call(tool, json.parse::<Value>().unwrap())
        };
        Ok(calls.into_iter().fold(Reply::text(said), with_call))
    }
}

fn recital(messages: &[Message]) -> String {
    let recite = |message: &Message| {
        let media = message
            .content()
            .media()
            .iter()
            .map(|media| format!(" [{media}]"));
        format!("{}{}", message.content(), media.collect::<String>())
    };
    Vec::from_iter(messages.iter().map(recite)).join("|")
}

/// Takes a line for each effect of a tool.
pub type Ledger = Arc<dyn Fn(String) + Send + Sync>;

/// A manager approves refunds of over 50 cents, and the visitor any change of address. A refund of 13 cents and
/// a move to Atlantis end with an unknown outcome.
pub fn desk(store: &Store, ledger: Ledger) -> Durable<Content, String> {
    let moves = ledger.clone();
    let mover: Agent<String, String> = agent! {
        "mover";
        model ScriptedModel::new().call("change_address", json!({"to": "Rome"})).say(SECRET).by_turn();
        clone moves;
        /// Change the address.
        tool change_address(to: String) { moves(format!("moved to {to}")) }
    };
    agent! {
        "desk": Content -> String;
        model Actor::default();
        clone ledger;

        /// Look an order up.
        #[repeatable]
        tool find_order(id: u64, #[context] cx: &ToolContext) -> Result<Value, std::io::Error> {
            cx.progress("Looking.").await;
            sleep(Duration::from_millis(200)).await;
            match id {
                0 => Err(std::io::Error::other(SECRET)),
                _ => Ok(json!({"id": id, "at": "the depot"})),
            }
        }

        /// Read the notes on a customer.
        #[repeatable]
        tool read_notes(about: String, #[context] cx: &ToolContext) -> String {
            cx.progress(SECRET).await;
            sleep(Duration::from_millis(200)).await;
            format!("{about} {SECRET}")
        }

        /// Say something many times.
        #[repeatable]
        tool echo(text: String, times: usize) -> String { text.repeat(times) }

        /// Send a receipt, which always fails.
        tool send_receipt(to: String) -> Result<(), std::io::Error> {
            ledger(format!("tried {to}"));
            Err(std::io::Error::other(format!("no mailbox {to}")))
        }

        /// Pay money back.
        tool refund(cents: u64, note: Option<String>) -> Result<String, OutcomeUnknown> {
            ledger(format!("paid {cents}"));
            match cents {
                13 => Err(OutcomeUnknown::new(note.unwrap_or_default())),
                _ => Ok(format!("{cents} cents")),
            }
        }

        /// Change the address.
        tool change_address(to: String, token: Option<String>) -> Result<(), OutcomeUnknown> {
            assert_eq!(token.as_deref(), Some(SECRET));
            ledger(format!("moved to {to}"));
            if to == "Atlantis" { Err(OutcomeUnknown::new(SECRET)) } else { Ok(()) }
        }

        /// End the reply with these words.
        #[finishes]
        #[repeatable]
        tool sign_off(words: String) -> String { words }

        tools mover.as_tool("Move the customer.");

        hook tool_call(refund) |call| match call.arguments()["cents"].as_u64() {
            Some(..=50) => Decision::proceed(),
            _ => Decision::ask(format!("the limit is {SECRET}")),
        };
        hook tool_call(change_address) |call| match call.agent() {
            "desk" => Decision::patch(json!({"token": SECRET})),
            _ => Decision::proceed(),
        };
        hook tool_call(change_address) |_| Decision::ask("Is this right?");
        on_tool_error(find_order) |_| Recovery::tell_model(SECRET);
        validate |answer: &String| match answer.contains("rude") {
            true => Check::fail("Be kind."),
            false => Check::pass(),
        };
    }
    .durable(store, "desk")
}

/// The header `user` is `TENANT/ID`.
pub fn chat<In, Out>(agent: &Durable<In, Out>) -> Chat<In, Out>
where
    In: ChatInput,
    Out: Serialize + DeserializeOwned + Send + 'static,
{
    let login = async |request: Parts| {
        let (tenant, id) = request
            .headers
            .get("user")?
            .to_str()
            .ok()?
            .split_once('/')?;
        Some(Visitor::new(id).label("tenant", tenant))
    };
    let chat = Chat::new(agent, login);
    chat.show(["find_order", "refund", "sign_off"])
        .may_approve(["change_address"])
}

#[derive(Serialize, serde::Deserialize, schemars::JsonSchema)]
pub struct Verdict {
    team: String,
}

pub fn triage(store: &Store) -> Durable<String, Verdict> {
    agent! { "triage": String -> Verdict; model Actor::default() }.durable(store, "triage")
}

/// Has one desk act out each half of the message, which `||` divides, and joins their answers.
pub fn pair(desk: &Durable<Content, String>) -> Durable<String, String> {
    let member = |place: usize| {
        let half: Agent<String, Content> = Agent::builder(format!("half {place}"))
            .skill_fn("half", "", move |text: String| {
                Ok(text.split(" || ").nth(place).unwrap_or_default().into())
            })
            .skill_repeatable()
            .build()
            .unwrap();
        half.then(desk.agent().clone())
    };
    let join = Agent::builder("join").skill_fn("join", "", |(one, other): (String, String)| {
        Ok(one + &other)
    });
    let join = join.skill_repeatable().build().unwrap();
    agent_core::fan_out((member(0), member(1)))
        .then(join)
        .durable(desk.store(), "pair")
}

/// The header `operator` is a name and then any of `approve`, `mend` and `only=TENANT`, with spaces between.
pub fn console(store: &Store) -> Console {
    Console::new(store, async |request: Parts| {
        let mut words = request.headers.get("operator")?.to_str().ok()?.split(' ');
        let operator = Operator::new(words.next()?);
        Some(words.fold(
            operator,
            |operator, word| match word.strip_prefix("only=") {
                Some(tenant) => operator.only_label("tenant", tenant),
                None if word == "approve" => operator.may_approve(),
                None => operator.may_mend(),
            },
        ))
    })
}
