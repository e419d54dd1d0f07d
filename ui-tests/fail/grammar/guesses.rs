use agent_core::{Check, prelude::*};

fn main() {
    let _: Agent<String, String> = agent! {
        model ScriptedModel::new();
        durable store;
        /// Pay.
        #[requires_approval]
        tool pay() {}
        /// Look.
        #[repeatable(true)]
        tool look() {}
        /// Close.
        #[finishes = true]
        tool close() -> String { String::new() }
        #[repeatable]
        on_tool_error |_| Recovery::decline();
        validator |_| Check::pass();
        validate |input, answer, run| Check::pass();
        on_approval |_| ();
        price 0.25;
    };
    let _ = listeners! {
        validate |_| Check::pass();
    };
    let _ = tools! {
        prompt |_| "Be brief.";
    };
}
