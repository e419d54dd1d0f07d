use agent_core::prelude::*;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let greeter = agent! {
        "greeter": &str -> String;
        model OpenAi::from_env("gpt-5.4-mini")?;
        prompt "Be brief."
    };
    println!("{}", greeter.run("Hello!").await?);
    Ok(())
}
