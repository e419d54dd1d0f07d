//! A model that follows its clerk's turns, and holds each request to the ledger.

use agent_core::prelude::*;
use agent_core::{ToolResult, Value};

use super::doubts::is_notice;
use super::ingredients::Ingredient::Streams;
use super::ledger::{Ledger, World};
use super::rules::Rule;
use super::scenario::{AUDIT, Action, Clerk, Intent, Kind, Quirk, Scenario};
use crate::support::{model_error, results};

pub const TOKENS_PER_REPLY: u64 = 100;
/// What a handler tells the model of a call whose outcome is unknown.
pub const IN_DOUBT: &str = "Nobody knows whether that went through.";
/// Begins the id of a call that the model makes for the second time.
const AGAIN: &str = "again";

/// It keeps no state, so it knows only what the request says, as a real model does.
pub struct Follower {
    pub world: World,
    pub clerk: Clerk,
}

/// A call in a history, with its result.
struct Exchange<'a> {
    intent: Intent,
    call: &'a ToolCall,
    result: Option<&'a ToolResult>,
}

fn exchanges(messages: &[Message]) -> Vec<Exchange<'_>> {
    let of_reply = |(place, reply): (usize, _)| {
        let later = results(&messages[place..]);
        Message::tool_calls(reply).iter().filter_map(move |call| {
            Some(Exchange {
                intent: Intent::of_call(
                    call.tool(),
                    &serde_json::from_str(call.arguments()).ok()?,
                )?,
                call,
                result: later
                    .iter()
                    .copied()
                    .find(|result| result.call_id() == call.id()),
            })
        })
    };
    messages.iter().enumerate().flat_map(of_reply).collect()
}

fn is_reply(message: &Message) -> bool {
    matches!(message, Message::Assistant(_)) && !message.is_synthetic()
}

/// The run's input, with its place.
fn input(messages: &[Message]) -> (usize, Value) {
    let order = |(place, message): (usize, &Message)| {
        let order: Value = serde_json::from_str(message.content().text()).ok()?;
        (matches!(message, Message::User(_)) && order["job"].is_u64()).then_some((place, order))
    };
    messages
        .iter()
        .enumerate()
        .rev()
        .find_map(order)
        .expect("a request has its run's input")
}

impl Model for Follower {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        if self.clerk.latency_ms > 0 {
            self.world.ledger().run.seconds_of_work += 1;
            tokio::time::sleep(Duration::from_millis(self.clerk.latency_ms)).await;
        }
        let schema = request.output_schema();
        let reply = if schema.is_some_and(|schema| schema["properties"]["skill"].is_object()) {
            (self.world.ledger()).note(format_args!("clerk{} routes", self.clerk.id));
            Reply::text(json!({"skill": "billing"}).to_string())
        } else {
            let said = self.take_turn(&mut self.world.ledger(), &request);
            if self.world.scenario.ingredients.has(Streams) {
                let text = said.as_ref().map_or("I was about to say", |(text, _)| text);
                self.stream(&request, text).await;
            }
            let (text, calls) = said?;
            Reply::text(text).with_calls(calls)
        };
        let ledger = &mut *self.world.ledger();
        (ledger.run.is_active, ledger.run.has_unstored_turns) = (true, true);
        ledger.run.replies += 1;
        ledger.run.priced_replies += u64::from(ledger.deploy.priced);
        Ok(reply.usage(Usage::new(TOKENS_PER_REPLY, 0)))
    }
}

impl Follower {
    /// Each piece gets the time to be stored, so that a crash or a failure finds it with a follower.
    async fn stream(&self, request: &Request<'_>, text: &str) {
        self.world.ledger().streamed.push(text.to_owned());
        self.world.ledger().run.seconds_of_work += 1;
        for piece in <[_; 2]>::from(text.split_at(text.len() / 2)) {
            request.stream_text(piece).await;
            tokio::time::sleep(Duration::from_millis(70)).await;
        }
    }

    /// Gives the text and the calls of the reply.
    fn take_turn(
        &self,
        ledger: &mut Ledger,
        request: &Request<'_>,
    ) -> Result<(String, Vec<ToolCall>), ModelError> {
        let Clerk { id, turns, .. } = &self.clerk;
        let (input_at, order) = input(request.messages());
        let (job, since) = (
            order["job"].as_u64().unwrap(),
            &request.messages()[input_at..],
        );
        let made = exchanges(since);
        let latest = since.iter().rfind(|message| is_reply(message));
        let has_answered = latest.is_some_and(|reply| reply.tool_calls().is_empty());
        let turn = match made.last() {
            _ if has_answered || job == AUDIT => turns.len(),
            Some(last) => {
                turns
                    .iter()
                    .position(|turn| turn.contains(&last.intent.step))
                    .unwrap()
                    + 1
            }
            None => 0,
        };
        self.check_results(ledger, request.messages(), job);
        self.check_memory(ledger, request, job, turn);

        let replies = request
            .messages()
            .iter()
            .filter(|message| is_reply(message));
        if self.clerk.overflows && replies.count() > 1 {
            ledger.note_failure(format_args!("clerk{id} overflows in job {job}"));
            return Err(model_error(ModelErrorKind::ContextOverflow));
        }
        if self.clerk.fails_at == Some(turn)
            && job != AUDIT
            && ledger.model_failures.insert((*id, job))
        {
            ledger.note_failure(format_args!("clerk{id}'s model fails in job {job}"));
            return Err(model_error(ModelErrorKind::BadRequest));
        }
        if !self.world.scenario.has_session() || self.clerk.overflows {
            ledger
                .messages
                .retain(|message, _| !mentions(request, message));
        }

        let in_latest = &made[made.len() - latest.map_or(0, |reply| reply.tool_calls().len())..];
        let mut calls: Vec<_> = in_latest
            .iter()
            .filter_map(|made| self.repeated(made))
            .collect();
        if !calls.is_empty() {
            ledger.note(format_args!(
                "clerk{id} repeats the calls that are in doubt"
            ));
        } else if let Some(steps) = turns.get(turn) {
            ledger.note(format_args!(
                "clerk{id} asks for steps {steps:?} of job {job}"
            ));
            calls.extend(
                steps
                    .iter()
                    .map(|&step| self.call(Intent { job, step }, &order)),
            );
        } else {
            ledger.note(format_args!("clerk{id} answers job {job}"));
            return Ok((order.to_string(), Vec::new()));
        }
        let text = match self.world.scenario.ingredients.has(Streams) {
            true => format!("{} is the number of this attempt.", ledger.streamed.len()),
            false => String::new(),
        };
        Ok((text, calls))
    }

    fn call(&self, intent: Intent, order: &Value) -> ToolCall {
        let step = &self.world.scenario.steps[intent.step];
        let Action::Call(kind) = step.action else {
            return ToolCall::new(format!("helper{}", intent.step), order.to_string());
        };
        let mut arguments = json!({"cents": 9000, "invoice": intent.to_string()});
        if step.has(Quirk::IllTyped) {
            arguments["cents"] = json!("lots");
        }
        if step.has(Quirk::Deep) {
            arguments["memo"] = (0..125).fold(json!(0), |inner, _| Value::Array(vec![inner]));
        }
        ToolCall::new(kind.describe().0, arguments.to_string())
    }

    fn repeated(&self, made: &Exchange<'_>) -> Option<ToolCall> {
        let step = &self.world.scenario.steps[made.intent.step];
        let is_in_doubt = made.result?.content().text().contains(IN_DOUBT);
        let is_due = step.has(Quirk::Repeated) && matches!(step.action, Action::Call(Kind::Pay));
        (is_due && is_in_doubt && !made.call.id().starts_with(AGAIN)).then(|| {
            (ToolCall::new(made.call.tool(), made.call.arguments().to_owned()))
                .with_id(format!("{AGAIN}{}", made.intent))
        })
    }

    fn check_results(&self, ledger: &mut Ledger, messages: &[Message], job: u64) {
        let scenario = &self.world.scenario;
        for Exchange {
            intent,
            call,
            result,
        } in exchanges(messages)
        {
            let Some(result) = result else {
                ledger.breach(Rule::ToldTheTruth, format_args!("{intent} has no result"));
                continue;
            };
            let (step, text) = (&scenario.steps[intent.step], result.content().text());
            let entry = ledger.entry(intent);
            entry.was_told_failed |= result.is_error();
            if let Action::Call(_) = step.action {
                let is_receipt = text.contains("\"job\"");
                let is_true = match result.is_error() {
                    true if call.id().starts_with(AGAIN) || !step.is_payment() => true,
                    true => {
                        let denials = ["did not run", "had no effect"];
                        entry.effects == 0 || !denials.iter().any(|it| text.contains(it))
                    }
                    false if entry.is_amended && is_receipt && call.tool() == "pay" => {
                        let cents = entry.started_with.as_ref().map_or(9000, |it| it.cents);
                        let names_amount = cents == 9000 || text.contains(&format!(":{cents}"));
                        entry.has_stand_in || (entry.effects > 0 && names_amount)
                    }
                    false => entry.effects > 0 || entry.has_stand_in || !is_receipt,
                };
                let lie = format_args!("of {intent} the model was told {text:?}");
                ledger.require(is_true, Rule::ToldTheTruth, lie);
            } else if result.is_error() && intent.job == job {
                self.check_nested_calls(ledger, intent, text);
            }
        }
    }

    /// `told` is what the model was told of the failure of `outer`.
    fn check_nested_calls(&self, ledger: &mut Ledger, outer: Intent, told: &str) {
        for inner in self.world.scenario.within(outer) {
            let step = &self.world.scenario.steps[inner.step];
            let Action::Call(kind) = step.action else {
                continue;
            };
            // Of a run with no log, only the call around it may be known.
            let is_lost =
                step.place.is_unlogged && (ledger.run.resumes > 1 || told.contains("helper"));
            if step.is_payment() && ledger.has_effect(inner) && !is_lost {
                let breach = format_args!("{inner} paid, and of {outer} the model heard {told:?}");
                ledger.require(
                    told.contains(kind.describe().0),
                    Rule::ToldOfNestedCalls,
                    breach,
                );
            }
        }
    }

    /// A model that cannot see a payment would make it again.
    fn check_memory(&self, ledger: &mut Ledger, request: &Request<'_>, job: u64, turn: usize) {
        let (scenario, turns) = (&self.world.scenario, &self.clerk.turns);
        let has_history = scenario
            .front()
            .is_some_and(|front| front.id == self.clerk.id);
        if has_history && scenario.has_session() {
            ledger.begun = job;
            ledger.check_notices(scenario, request.messages(), job);
            for erased in ledger.erased.clone() {
                let mut messages = request.messages().iter().filter(|it| !is_notice(it));
                let holds = !messages.any(|message| is_of_job(scenario, message, erased));
                let breach = format_args!("the model still sees job {erased}");
                ledger.require(holds, Rule::ErasedWholly, breach);
            }
        }
        let earlier_jobs = (scenario.jobs.iter().copied()).filter(|earlier| {
            has_history && *earlier < job && !ledger.unreplayed.contains(earlier)
        });
        let past: Vec<_> = earlier_jobs
            .map(|job| (job, &turns[..]))
            .chain([(job, &turns[..turn])])
            .collect();
        for (of_job, turns) in past {
            let is_compacted = of_job == job || self.clerk.overflows;
            let rule = if is_compacted {
                Rule::CompactionKeepsPayments
            } else {
                Rule::SessionKeepsPayments
            };
            for step in turns.concat() {
                let intent = Intent { job: of_job, step };
                if scenario.steps[step].is_payment() && ledger.has_effect(intent) {
                    let breach = format_args!("the model cannot see that {intent} was paid");
                    ledger.require(mentions(request, &intent.to_string()), rule, breach);
                }
            }
        }
        if job == AUDIT && has_history && !self.clerk.overflows {
            for (message, of_job) in std::mem::take(&mut ledger.messages) {
                let is_kept = mentions(request, &message) || ledger.unreplayed.contains(&of_job);
                let breach = format_args!("{message} is in neither the history nor `unread`");
                ledger.require(is_kept, Rule::MessageKept, breach);
            }
        }
    }
}

fn mentions(request: &Request<'_>, text: &str) -> bool {
    request.system().contains(text) || (request.messages().iter()).any(|it| has_text(it, text))
}

fn has_text(message: &Message, text: &str) -> bool {
    message.content().text().contains(text)
        || (message.tool_calls().iter()).any(|call| call.arguments().contains(text))
}

/// Whether the message has the input, a call, a result or the answer of this job's run.
pub fn is_of_job(scenario: &Scenario, message: &Message, job: u64) -> bool {
    let mut intents = scenario.intents(&scenario.root, job).into_iter();
    has_text(message, &format!("\"job\":{job},"))
        || intents.any(|intent| has_text(message, &intent.to_string()))
}
