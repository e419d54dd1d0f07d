use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "a": String -> String;
        model ScriptedModel::new();
        /// Count.
        skill count |input| input.len();
        /// A number.
        knowledge answer || 42;
        route |input| input.is_empty();
        on_tool_error |failure| eprintln!("{failure}");
        hook tool_call |call| call.tool() != "bash";
        hook tool_call |_| Decision::patch("not an object");
        hook output async |_| Ok(Recovery::fail());
    };
}
