use agent_core::prelude::*;

fn main() {
    let _ = agent! {
        "a": String -> String;
        modle ScriptedModel::new();
        system_prompt "Be brief.";
        onError |e| eprintln!("{e}");
        onToolUse |used| eprintln!("{}", used.tool());
        onToolError |_| Recovery::fail();
        tool_call |_| Decision::proceed();
        temperature 0.2;
    };
}
