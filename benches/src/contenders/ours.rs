use agent_core::prelude::*;

use crate::job::{self, Contender, Script};

pub struct Ours(Agent<&'static str, String>);

impl Ours {
    pub fn scripted(script: Script) -> Self {
        Self::on(script.turns(), script)
    }

    pub fn over_http(base_url: &str) -> Self {
        Self::on(2, OpenAi::new("bench").base_url(base_url).api_key("none"))
    }

    pub fn with_idle_hooks(self) -> Self {
        self.0.attach(listeners! {
            hook model_request |_| Decision::proceed();
            hook tool_call |_| Decision::proceed();
            on_tool_use |_| ();
            on_error |_| ();
        });
        self
    }

    pub fn with_idle_event_listener(self) -> Self {
        self.0.on_event(|_| ());
        self
    }

    fn on(turns: usize, model: impl Model) -> Self {
        Self(agent! {
            model model;
            prompt job::PROMPT;
            budget Budget::new().turns(turns as u32);

            /// Add two numbers.
            tool add(a: i64, b: i64) -> i64 {
                job::add(a, b)
            }
        })
    }
}

impl Contender for Ours {
    async fn ask(&self) -> String {
        self.0.run(job::QUESTION).await.unwrap()
    }
}

impl Model for Script {
    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        Ok(match self.next_call(request.messages().len()).await {
            Some(id) => Reply::default().with_calls([ToolCall::new("add", job::ARGUMENTS).with_id(id)]),
            None => Reply::text(job::ANSWER),
        })
    }
}
