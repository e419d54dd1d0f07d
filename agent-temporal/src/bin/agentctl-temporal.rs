//! `agentctl store`, for a store on Temporal.

use std::process::ExitCode;

use agent_core::__private::{StoreCommand, exit_code};
use agent_core::BoxError;
use agent_temporal::__private::as_operator;
use agent_temporal::Options;
use clap::Parser;

/// Look into durable runs on Temporal, and answer their approvals.
///
/// TLS and an API key come from Temporal's own variables, such as TEMPORAL_API_KEY.
#[derive(Parser)]
#[command(name = "agentctl-temporal", version)]
struct Command {
    /// The server, in place of TEMPORAL_ADDRESS.
    #[arg(long, global = true)]
    address: Option<String>,
    /// In place of TEMPORAL_NAMESPACE.
    #[arg(long, global = true)]
    namespace: Option<String>,
    /// In place of TEMPORAL_TASK_QUEUE.
    #[arg(long, global = true)]
    task_queue: Option<String>,
    #[command(flatten)]
    command: StoreCommand,
}

impl Command {
    async fn run(self) -> Result<(), BoxError> {
        let mut options = as_operator(Options::from_env()?);
        if let Some(address) = self.address {
            options = options.address(address);
        }
        if let Some(namespace) = self.namespace {
            options = options.namespace(namespace);
        }
        if let Some(task_queue) = self.task_queue {
            options = options.task_queue(task_queue);
        }
        let store = agent_temporal::connect(options).await?;
        self.command.run(&store).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    exit_code(Command::parse().run().await)
}
