//! The job that every contender does: call `add` some number of times, then answer.

use std::cell::Cell;

pub const PROMPT: &str = "You add numbers.";
pub const QUESTION: &str = "What is 1 + 2?";
pub const ARGUMENTS: &str = r#"{"a":1,"b":2}"#;
pub const ANSWER: &str = "3";

thread_local!(static TOTAL: Cell<i64> = const { Cell::new(0) });

/// The tool. It keeps a total, by which a measure checks that it really ran.
pub fn add(a: i64, b: i64) -> i64 {
    TOTAL.set(TOTAL.get() + a + b);
    a + b
}

#[track_caller]
pub fn assert_tool_ran(times: usize) {
    assert_eq!(TOTAL.take(), 3 * times as i64, "the tool must run once for each tool turn");
}

/// What an in-process model does. It reads its place from the history, so it cannot finish unless it is shown one.
#[derive(Clone)]
pub struct Script {
    call_ids: Vec<String>,
    stalls: bool,
}

impl Script {
    pub fn tool_turns(turns: usize) -> Self {
        Self { call_ids: (0..turns).map(|turn| format!("call_{turn}")).collect(), stalls: false }
    }

    pub fn stalling() -> Self {
        Self { call_ids: Vec::new(), stalls: true }
    }

    pub fn turns(&self) -> usize {
        self.call_ids.len() + 1
    }

    /// The id of the call to make next, or `None` to answer. A system prompt among the messages does not matter.
    pub async fn next_call(&self, messages: usize) -> Option<&str> {
        if self.stalls {
            std::future::pending::<()>().await;
        }
        self.call_ids.get((messages - 1) / 2).map(String::as_str)
    }
}

/// An agent that is built and ready.
pub trait Contender: Send + Sync + 'static {
    fn ask(&self) -> impl Future<Output = String> + Send;
}
