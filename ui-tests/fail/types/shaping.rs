use agent_core::{Check, prelude::*};

fn main() {
    let _ = agent! {
        "a": String -> u32;
        model ScriptedModel::new();
        prompt |run| run.turn();
        check_bounds;
        validate |number| *number > 0;
        /// Close.
        #[finishes]
        tool close() -> Result<String, std::io::Error> { Ok(String::new()) }
        /// Dump.
        #[max_output("20 kB")]
        tool dump() {}
    };
}

fn unshareable() {
    let _ = agent! {
        "a": String -> std::cell::Cell<u8>;
        model ScriptedModel::new();
        validate async |_| Check::pass();
    };
}
