use rig::AgentBuilder;
use rig::providers::openai::OpenAI;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let greeter = AgentBuilder::new(OpenAI::from_env()?.chat("gpt-5.4-mini"))
        .preamble("Be brief.")
        .build();
    println!("{}", greeter.prompt("Hello!").await?);
    Ok(())
}
