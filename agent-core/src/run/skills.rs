//! Choosing a skill for an input, and running it.

use std::sync::Arc;

use serde_json::json;

use super::Work;
use super::answer::{AnswerRules, Validators};
use super::callback::{Callback, RunContext};
use super::checkpoint::{Patched, Route};
use super::delivery::emit;
use super::exit::Failure;
use super::history::Conversation;
use super::input::pass_input_hooks;
use super::model::{ModelSettings, RequestTemplate, followed_by};
use super::prompt::Prompt;
use super::rust_skill::RustSkill;
use super::state::RunState;
use super::step::{Key, Step, StepKind};
use super::turn::{ask_for_skill, converse};
use crate::slots::notices::SkillChoice;
use crate::vocabulary::comparable::{Comparable, Compare};
use crate::vocabulary::content::Content;
use crate::vocabulary::error::{Cause, ErrorKind, Fault, Suppressed};
use crate::vocabulary::format::{InputFormat, extract_json};
use crate::vocabulary::panics::Contained;
use crate::vocabulary::sync::boxed;
use crate::vocabulary::text::Name;

/// A model, and how this agent's input and output pass to and from it.
pub(crate) struct TypedModel<In, Out> {
    pub(crate) settings: ModelSettings,
    pub(crate) input: InputFormat<In>,
    pub(crate) answer: AnswerRules<Out>,
}

pub(crate) struct Skill<In, Out> {
    pub(crate) name: Name,
    pub(crate) description: Content,
    pub(crate) body: SkillBody<In, Out>,
}

pub(crate) enum SkillBody<In, Out> {
    Rust(RustSkill<In, Out>),
    /// The model performs the skill, with the skill's own prompt. The template holds only the
    /// prompts that are fixed, and not those that are made for each run.
    Model(Arc<TypedModel<In, Out>>, Box<RequestTemplate>, Prompt),
}

pub(crate) enum Routing<In, Out> {
    /// The agent has no skills. Its prompt and tools act as a single skill, whose choice is not
    /// announced.
    NoSkills,
    OnlySkill,
    Router(Callback<In, Name>),
    Model(Arc<TypedModel<In, Out>>, Box<RequestTemplate>),
}

impl<In, Out> Routing<In, Out> {
    pub(crate) fn by_model(
        model: Arc<TypedModel<In, Out>>,
        prompt: &str,
        skills: &[Skill<In, Out>],
    ) -> Self {
        let names: Vec<_> = skills.iter().map(|skill| &skill.name).collect();
        let schema = json!({
            "type": "object",
            "properties": {"skill": {"type": "string", "enum": names}},
            "required": ["skill"],
        });
        let mut task = "Choose the skill that should handle the user's latest message.".to_owned();
        for skill in skills {
            task += &format!("\n- {}: {}", skill.name, skill.description);
        }
        let template = RequestTemplate::for_task(prompt, &task, Some(schema));
        Self::Model(model, Box::new(template))
    }
}

/// The work of an agent that is not composed. `skills` is never empty.
pub(crate) struct Skills<In, Out> {
    pub(crate) prompt: Prompt,
    pub(crate) skills: Vec<Skill<In, Out>>,
    pub(crate) routing: Routing<In, Out>,
    pub(crate) validators: Arc<Validators<Out>>,
    pub(crate) compare: Compare<In>,
}

/// The run's input, with what routing has already made of it. Functions take it as `&mut` only so
/// that `In` need not be `Sync`.
struct Input<In> {
    value: Contained<In>,
    /// The input's text, if it passed the `input` hooks during routing. It is kept so that the
    /// hooks see it only once.
    admitted: Option<Content>,
    /// The agent's prompt, if it was made during routing. It is kept so that it is made only once.
    prompt: Option<Content>,
}

impl<In> Input<In> {
    async fn admit(
        &mut self,
        run: &RunState,
        format: &InputFormat<In>,
    ) -> Result<Content, Failure> {
        if let Some(text) = self.admitted.take() {
            return Ok(text);
        }
        let step = Step::open(run, Key::Input.into(), StepKind::Input);
        let cause = match step.call_sync(|| format.write(&self.value)) {
            Ok(Ok(text)) => {
                let judging = async {
                    let judged = pass_input_hooks(run, text.clone()).await;
                    judged.map(|judged| Patched::between(&text, judged))
                };
                return Ok(run.once(Key::Input, judging).await?.applied_to(text));
            }
            Ok(Err(error)) => Cause::new(error),
            Err(fault) => Cause::new(format!("its `Serialize` {fault}")),
        };
        Err(ErrorKind::Input { cause }.into())
    }
}

impl<In: Send + 'static, Out: Send + 'static> Work<In, Out> for Skills<In, Out> {
    async fn perform(
        &self,
        input: Contained<In>,
        run: &RunState,
        conversation: &mut Conversation,
    ) -> Result<Out, Failure> {
        let mut input = Input {
            value: input,
            admitted: None,
            prompt: None,
        };
        let skill = match self.routing {
            Routing::NoSkills => &self.skills[0],
            _ => boxed(|| self.choose(&mut input, run, conversation)).await?,
        };
        match &skill.body {
            SkillBody::Model(model, template, own_prompt) => {
                let text = input.admit(run, &model.input).await?;
                if let Err(fault) = input.value.dispose() {
                    run.delivery
                        .report(Suppressed::new("the destructor of the input", fault));
                }
                let mut made = None;
                if self.prompt.is_made() || own_prompt.is_made() {
                    let prompt =
                        boxed(|| self.make_prompt(run, input.prompt, own_prompt, &skill.name))
                            .await?;
                    made = Some(Box::new(template.with_prompt(prompt.text())));
                }
                let template = made.as_ref().unwrap_or(template);
                converse(
                    run,
                    conversation,
                    &model.settings,
                    template,
                    &model.answer,
                    text,
                )
                .await
            }
            SkillBody::Rust(body) => {
                let (name, is_recorded) = (&skill.name, body.recorded.is_some());
                let output = boxed(|| body.run(run, name, input.value)).await?;
                boxed(|| self.validators.check_skill(run, name, is_recorded, output)).await
            }
        }
    }

    fn comparable(&self, input: &In) -> Option<Comparable> {
        (self.compare)(input)
    }
}

impl<In: Send + 'static, Out: Send + 'static> Skills<In, Out> {
    async fn choose(
        &self,
        input: &mut Input<In>,
        run: &RunState,
        conversation: &mut Conversation,
    ) -> Result<&Skill<In, Out>, Failure> {
        let choosing = self.route(input, run, conversation);
        let Route { skill, turn } = run.once(Key::Route, choosing).await?;
        if let Some(turn) = turn {
            conversation.set_turns(turn);
            run.lineage.set_turn(turn);
        }
        match self.skills.iter().find(|known| known.name == skill) {
            Some(skill) => Ok(skill),
            None => Err(run
                .mismatch(format!("its skill `{skill}` is gone"))
                .await
                .into()),
        }
    }

    async fn route(
        &self,
        input: &mut Input<In>,
        run: &RunState,
        conversation: &mut Conversation,
    ) -> Result<Route, Failure> {
        let choice = match &self.routing {
            Routing::NoSkills | Routing::OnlySkill => self.skills[0].name.clone(),
            Routing::Router(router) => self.ask_router(router, input, run).await?,
            Routing::Model(model, template) => {
                let text = input.admit(run, &model.input).await?;
                input.admitted = Some(text.clone());
                let mut made = None;
                if self.prompt.is_made() {
                    let prompt = input.prompt.insert(self.prompt.make(run, None).await?);
                    made = Some(template.with_prompt(prompt.text()));
                }
                let template = made.as_ref().unwrap_or(template);
                let answer = ask_for_skill(run, conversation, &model.settings, template, text);
                named_in(answer.await?.text())
            }
        };
        if self.skills.iter().all(|skill| skill.name != choice) {
            return Err(self.routing_failed(Some(choice.to_string()), None).into());
        }
        emit!(
            run.delivery,
            SkillChosen {
                skill: choice.clone()
            }
        );
        let notice = || SkillChoice {
            run: run.lineage.info(),
            skill: choice.clone(),
        };
        run.delivery.notify("", notice, || ()).await;
        Ok(Route {
            skill: choice,
            turn: matches!(self.routing, Routing::Model(..)).then(|| conversation.turns()),
        })
    }

    async fn ask_router(
        &self,
        router: &Callback<In, Name>,
        input: &mut Input<In>,
        run: &RunState,
    ) -> Result<Name, Failure> {
        let step = Step::begin(run, Key::Route.into(), StepKind::Routing).await?;
        let context = RunContext::of(run);
        let routing = router.call(&step, &input.value, &context);
        routing.await.map_err(|fault| {
            step.failure("the router", fault, |fault| {
                self.routing_failed(None, Some(fault))
            })
        })
    }

    /// The agent's prompt, which may have been made already, followed by the skill's.
    async fn make_prompt(
        &self,
        run: &RunState,
        of_agent: Option<Content>,
        of_skill: &Prompt,
        skill: &Name,
    ) -> Result<Content, Failure> {
        let of_agent = match of_agent {
            Some(made) => made,
            None => self.prompt.make(run, None).await?,
        };
        let of_skill = of_skill.make(run, Some(skill)).await?;
        Ok(followed_by(of_agent.text(), of_skill.text()))
    }

    fn routing_failed(&self, choice: Option<String>, fault: Option<Fault>) -> ErrorKind {
        let skills = self.skills.iter().map(|skill| skill.name.clone()).collect();
        ErrorKind::Routing {
            choice,
            fault,
            skills,
        }
    }
}

/// Reads a skill's name from the model's answer, which is either `{"skill": "name"}` as was asked,
/// or the name alone.
fn named_in(answer: &str) -> Name {
    let json = extract_json(answer).unwrap_or_default();
    json["skill"]
        .as_str()
        .or(json.as_str())
        .unwrap_or(answer.trim())
        .into()
}
