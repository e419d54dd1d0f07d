//! The seeded source of every fault, and what the simulated parts note as they run.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard};

use agent_core::prelude::*;
use agent_core::{AssistantMessage, Limiter};

use crate::support::*;

/// It is in all that a tool says, and a `tool_result` hook hides it.
pub const PASSWORD: &str = "hunter2";

#[derive(Default)]
pub struct State {
    random: u64,
    /// Each is given by the gate and spent by one execution.
    pub passes: HashSet<u64>,
    /// Attempts that a handler asked for, by run, call and number.
    pub repeats: HashSet<(String, String, u32)>,
    /// The agents whose tool `act` is sequential.
    pub sequential: HashSet<String>,
    /// The promises that a tool saw broken.
    pub violations: Vec<&'static str>,
    pub listener_failures: usize,
    /// The tokens of every reply and error that the model gave.
    pub billed: u64,
}

#[derive(Clone)]
pub struct World {
    state: Arc<Mutex<State>>,
    model_errors: Arc<[ModelError]>,
    /// A listener holds it while it writes, as a journal does its file.
    pub file: Arc<tokio::sync::Mutex<()>>,
    pub limiter: Limiter,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Part {
    Listener,
    Tool,
    Other,
}

impl World {
    pub fn new(seed: u64, model_errors: Arc<[ModelError]>) -> Self {
        let state = State {
            random: seed,
            ..State::default()
        };
        Self {
            state: Arc::new(Mutex::new(state)),
            model_errors,
            file: Arc::default(),
            limiter: Limiter::new()
                .concurrent(2)
                .requests_per_minute(60)
                .tokens_per_minute(2_000),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// SplitMix64.
    pub fn roll(&self, sides: u64) -> u64 {
        let mut state = self.state();
        state.random = state.random.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (state.random ^ (state.random >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % sides
    }

    pub fn one_in(&self, odds: u64) -> bool {
        self.roll(odds) == 0
    }

    /// Perhaps waits, and then one time in `odds` errs, panics or hangs.
    pub async fn misbehave(&self, odds: u64, part: Part) -> Result<(), BoxError> {
        if self.one_in(2) {
            sleep(1).await;
        }
        let fault = self.roll(3 * odds);
        self.state().listener_failures += usize::from(part == Part::Listener && fault < 3);
        let words = if part == Part::Tool {
            PASSWORD
        } else {
            "simulated"
        };
        match fault {
            0 => Err(words.into()),
            // This way the panic hook prints nothing.
            1 => std::panic::resume_unwind(Box::new(words)),
            2 => std::future::pending().await,
            _ => Ok(()),
        }
    }

    fn bill(&self) -> Usage {
        let tokens = self.roll(20);
        self.state().billed += tokens;
        Usage::new(tokens, 0)
    }

    fn call(&self, request: Request<'_>) -> ToolCall {
        let tools = [
            "act", "act", "act", "act", "inner", "inner", "inner", "missing", "finish",
        ];
        let tool = tools[self.roll(9) as usize];
        let is_offered = request.tools().iter().any(|spec| spec.name() == tool);
        let arguments = if self.one_in(8) {
            "{broken".to_owned()
        } else {
            json!({"input": "x", "pass": 0, "is_offered": is_offered}).to_string()
        };
        ToolCall::new(tool, arguments).with_id("same")
    }
}

impl Model for World {
    fn accepts(&self, _: &str) -> bool {
        !self.one_in(20)
    }

    async fn complete(&self, request: Request<'_>) -> Result<Reply, ModelError> {
        request.stream_reasoning("hm").await;
        request.stream_text("[\"a start").await;
        if self.misbehave(3, Part::Other).await.is_err() {
            let error = &self.model_errors[self.roll(self.model_errors.len() as u64) as usize];
            return Err(error.clone().with_usage(self.bill()));
        }
        let reply = match self.roll(6) {
            _ if self.one_in(20) => {
                let paused = json!({"content": "so far", "unfinished": true});
                Reply::from(serde_json::from_value::<AssistantMessage>(paused).unwrap())
            }
            0 | 1 => Reply::text("7"),
            2 => Reply::text("seven"),
            calls => Reply::default().with_calls((2..calls).map(|_| self.call(request))),
        };
        Ok(reply.usage(self.bill()))
    }
}
