use agent_core::prelude::*;

async fn count() -> Result<String, AgentError> {
    let agent = agent! { "count": String -> u32; model ScriptedModel::new() };
    let _ = agent.run(7);
    agent.run(String::new()).await
}

fn main() {}
