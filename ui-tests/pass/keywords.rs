// Every keyword as the name of a module, type, variable, function, parameter, tool and skill.

#![deny(warnings, clippy::pedantic)]
#![allow(non_camel_case_types)]

use std::sync::atomic::{AtomicUsize, Ordering};

use agent_core::prelude::*;

static USES: AtomicUsize = AtomicUsize::new(0);

fn expect_three(used: &agent_core::ToolUse) {
    assert_eq!(used.content(), "3");
    USES.fetch_add(1, Ordering::Relaxed);
}

type Second<A, B> = <(A, B) as Pair>::Second;

trait Pair {
    type Second;
}

impl<A, B> Pair for (A, B) {
    type Second = B;
}

macro_rules! in_every_place {
    ($($word:ident)*) => {
        $(mod $word {
            pub type Text = String;
            pub type Error = std::io::Error;
            pub(crate) use super::expect_three;
        })*

        async fn as_paths_and_variables() {$({
            let (other, $word) = (1, String::from(stringify!($word)));
            let script = ScriptedModel::new()
                .call(stringify!($word), json!({ stringify!($word): 2 }))
                .say("done");
            let agent = agent! {
                "a": Second<u8, $word::Text> -> Second<u8, $word::Text>;
                clone other, $word;
                model script;
                prompt Second::<u8, $word::Text>::from("Be brief.");

                /// Add.
                tool $word($word: u8) -> Result<u8, $word::Error> { Ok($word + other) }
                /// Spare.
                tool spare() {}
                /// Work.
                skill $word { prompt $word.as_str(); uses spare, $word, spare }

                route |_| stringify!($word);
                on_tool_use($word) $word::expect_three;
            };
            assert_eq!(agent.run($word).await.unwrap(), "done");
            assert_eq!(USES.swap(0, Ordering::Relaxed), 1);
        })*}

        // Unlike a variable, a unit struct is not hidden from the expansion's own variables.
        async fn as_types() {$({
            #[derive(serde::Serialize)]
            struct $word;

            let agent = agent! {
                "a": &'static $word -> String;
                model ScriptedModel::new().say("done");
                /// Give.
                tool give() -> &'static $word { &$word }
                /// Work.
                skill work { uses give }
                on_error async |e| panic!("{e}");
            };
            assert_eq!(agent.run(&$word).await.unwrap(), "done");
        })*}
    };
}

// A test in agent-macros holds this list to the grammar's.
in_every_place! {
    model prompt budget retry compaction clone tool tools skill knowledge route uses hook
    on_error on_tool_use on_tool_error on_event on_skill_chosen on_knowledge_used
    input model_request tool_call tool_result output
    timeout name fail_open last context
    validate check_bounds finishes sequential max_output repeatable idempotent recorded allow_streaming
    output_validator validator
    system system_prompt preamble instructions llm on_failure on_err on_tool_call
    pre_tool_use post_tool_use user_prompt_submit
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    as_paths_and_variables().await;
    as_types().await;
}
